import pytest

from maintlog import InputError, dispatch
from maintlog.dispatch import Asset, Network
from maintlog.dispatch.problem.status import status_arrays


@pytest.fixture
def plant(root):
    return (root / "examples" / "plant.toml").read_text()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_network_file_reads_the_same_in_any_encoding(tmp_path, plant, encoding):
    (file := tmp_path / "plant.toml").write_text(
        plant.replace("crane", "Kühler"), encoding, newline="\r\n"
    )
    assert dispatch.load_network(file).names == ["boiler", "chiller", "Kühler"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "0.05,",
            "1.05,",
            r"assets\[0\].advance\[0\].probability: .* less than or equal to 1, not 1.05",
        ),
        ("[1, 0, 2]", "[1, 0]", r"ragged: travel\[1\] has 2 entries for 3 assets"),
        ("  [2, 2, 0],\n", "", "travel has 2 rows for 3 assets"),
        ("[1, 0, 2]", "[1, 0, 2.5]", r"travel\[1\]\[2\]: .*integer"),
        ("[1, 0, 2]", "[1, 4, 2]", r"travel\[1\]\[1\] must be 0"),
        ("pm_cost = 2", "pm_cots = 2", r"assets\[0\].pm_cots: unknown key"),
        ("pm_cost = 2", "pm_cost = nan", r"assets\[0\].pm_cost: .*finite"),
        ("cm_time = 3", "alert_state = 3", "alert_state of 'boiler' must be from 1 to 2"),
        ('"crane"', '"boiler"', "two assets are named 'boiler'"),
        ("engineers = 1", 'start = "attic"', "unknown asset 'attic'"),
        ("0.4, 0.3]", "0.4]", "pmf sums to 0.7"),
        ("scale = 9", "scale = 90000", "limit of 5,000 periods"),
        ("discount = 0.99", "discount = 1", "discount: "),
        ("discount = 0.99", "discount = ", "not valid TOML.*line 2"),
    ],
)
def test_a_faulty_network_is_refused_with_its_cause(tmp_path, plant, old, new, message):
    (file := tmp_path / "plant.toml").write_text(plant.replace(old, new, 1))
    with pytest.raises(InputError, match=rf"plant\.toml: .*{message}"):
        dispatch.load_network(file)


def test_a_table_of_assets_with_latitudes(tmp_path):
    (file := tmp_path / "assets.csv").write_text(
        "Asset;Latitude;Longitude;PM cost;CM cost;Downtime cost;advance\n"
        "London;51,5074;-0,1278;1;5;2;0,1 0,3\n"
        "Paris;48,8566;2,3522;1;5;2,5;[0.1, 0.2, 0.2]\n"
    )
    network = dispatch.load_network(file, speed=10, engineers=2)
    assert network.travel_times.tolist() == [[0, 35], [35, 0]]  # 343.6 km.
    assert [asset.advance for asset in network.assets] == [(0.1, 0.3), (0.1, 0.2, 0.2)]
    with pytest.raises(InputError, match="needs --speed"):
        dispatch.load_network(file)


def test_travel_is_rounded_up_but_not_by_float_error():
    assets = tuple(
        Asset(str(row), (0.1, 0.1), 1, 2, 1, x=x, y=0) for row, x in enumerate([0, 0, 2.1, 2.11])
    )
    assert Network(assets, speed=0.7).travel_times[0].tolist() == [0, 1, 3, 4]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("M1,healthy,1\nM3,alert,2", "line 3: unknown asset 'M3'"),
        ("M1,healthy,1", "no status for M2"),
        ("M1,broken,1\nM2,alert,2", "line 2: status of 'M1' must be one of"),
        ("M1,healthy,\nM2,alert,", "line 3: .* an alert needs its age"),
        ("M1,healthy,1\nM2,alert,2.5", "line 3: .* whole number"),
        ("M1,healthy,1\nM1,alert,2", "also on line 2"),
    ],
)
def test_a_faulty_status_is_refused_with_its_cause(tmp_path, rows, message):
    (file := tmp_path / "status.csv").write_text(f"asset,status,periods\n{rows}\n")
    with pytest.raises(InputError, match=rf"status\.csv: .*{message}"):
        status_arrays(file, dispatch.load_network("M2-Q2Q3-C1"))


def test_a_status_may_be_in_any_order_and_case(tmp_path):
    (file := tmp_path / "status.csv").write_text("Periods;Status;Asset\n;FAILED;M2\n4,0;Alert;M1\n")
    codes, periods = status_arrays(file, dispatch.load_network("M2-Q2Q3-C1"))
    assert (codes.tolist(), periods.tolist()) == ([dispatch.ALERT, dispatch.FAILED], [4, 0])
