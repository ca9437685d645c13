"""From files to lives."""

import http.server
import io
import threading
import zipfile

import numpy as np
import pytest

from maintlog import InputError, rul
from maintlog.rul.data.cmapss import SHA256


def read(tmp_path, text, events=None, **layout):
    (file := tmp_path / "readings.csv").write_text(text)
    if events:
        (tmp_path / "events.csv").write_text(events)
    return rul.read_lives(file, rul.Layout(events=events and tmp_path / "events.csv", **layout))


DATED = "asset,date,heat,oil\n" + "".join(
    f"pump,2026-03-{day:02} {hour:02}:00,{day + hour / 6},{'Thin' if day < 5 else 'thick'}\n"
    for day in range(1, 10)
    for hour in (0, 12)
)
EVENTS = """asset,time,kind
pump,2026-03-03 12:00,BRK
pump,2026-03-07 18:00,preventive
fan,2026-03-02,failure"""


def test_a_log_cuts_dated_readings_into_failed_and_censored_lives(tmp_path):
    lives = read(tmp_path, DATED, EVENTS, period="1d", kinds={"brk": "failure"})
    assert lives.counts() == {"lives": 3, "failures": 1, "censored": 2}
    assert lives.age[lives.starts[1] :].tolist() == [1, 2, 3, 4, 0.75, 1.75]
    assert (lives.end[1], lives.age_known.tolist()) == (4.25, [False, True, True])
    assert lives.values[0].tolist() == [2, 0, 1]
    assert lives.notes == ["logged assets without readings: fan"]


@pytest.mark.parametrize(
    ("heading", "flags"),
    [("event", "0 1 0 0"), ("Failure", "0.00 1.00 0.00 0.00"), ("censored", "no no yes yes")],
)
def test_usual_names_say_how_records_end(tmp_path, heading, flags):
    rows = zip("aabb", (1, 2, 1, 2), flags.split(), strict=True)
    text = "".join(f"\n{unit},{cycle},{flag}" for unit, cycle, flag in rows)
    lives = read(tmp_path, f"unit,cycle,{heading}{text}")
    assert (lives.failed.tolist(), lives.schema.inputs) == ([True, False], ())


def test_rows_whose_dates_cannot_be_right_are_left_out_and_named(tmp_path):
    days = [f"{asset},2026-03-{day:02},1" for asset in ("pump", "fan") for day in range(1, 29)]
    days[5] = "pump,2062-03-06,1"
    log = "asset,time,kind\nfan,2026-03-30,failure\npump,2026-06-28,preventive"
    lives = read(tmp_path, "\n".join(["asset,date,heat", *days]), log)
    assert (len(lives.age), lives.end.tolist()) == (55, [30, 28])
    assert [note.rpartition(": ")[2] for note in lives.notes] == [
        "line 7 (2062-03-06)",
        "line 3 (2026-06-28)",
    ]


def test_a_no_break_space_does_not_split_a_unit(tmp_path):
    (file := tmp_path / "readings.csv").write_bytes("unit,cycle\npump 1,1\npump\xa01,2".encode())
    assert rul.read_lives(file).units.tolist() == ["pump 1"]


@pytest.mark.parametrize("slip", ["acme.", "\uff41cme", "ac me"])
def test_categories_that_look_like_one_are_pointed_out(slip):
    table = {"time": [5, 6, 7, 8], "event": [1, 0, 1, 1], "make": ["Acme", slip, "Borg", "ACME"]}
    (note,) = rul.read_lives(table).notes
    assert repr(slip) in note
    assert note.endswith("count as different values")


@pytest.mark.parametrize(
    ("kind", "message"), [("", "kind is empty"), ('"seized\nup"', r"--kind 'seized\\nup=ignore'")]
)
def test_an_unclear_kind_of_event_is_refused_in_one_line(tmp_path, kind, message):
    with pytest.raises(InputError, match=f"line 2: .*{message}$"):
        read(tmp_path, DATED, f"asset,time,kind\npump,2026-03-03,{kind}")


def test_nothing_after_until_is_read(tmp_path):
    lives = read(tmp_path, DATED, EVENTS, kinds={"brk": "failure"}, until="2026-03-03")
    assert (lives.counts()["failures"], len(lives.age)) == (0, 5)
    lives = read(tmp_path, "unit,cycle,s\na,1,0\na,2,0\nb,1,0\nb,3,0\nc,3,0", until=2, failed="all")
    assert (lives.units.tolist(), lives.failed.tolist()) == (["a", "b"], [True, False])


def test_lives_joined_end_to_end_with_events_are_the_same_lives(fleet):
    columns, left = fleet(0, ends=False)
    clock = np.arange(len(left)) + 1
    events = {"asset": ["one"] * 40, "time": clock[left == 0], "kind": ["failure"] * 40}
    joined = columns | {"unit": ["one"] * len(left), "cycle": clock}
    apart = rul.read_lives(columns, rul.Layout(failed="all"))
    together = rul.read_lives(joined, rul.Layout(events=events))
    assert apart.canonical().digest() == together.canonical().digest()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("unit,cycle,s\na,1,1\na,1,2", "line 3: cycle 1 of unit 'a' is also on line 2"),
        ("unit,cycle,s\na,1,1\na,2,2\na,3,1..5", "line 4: s is not a number: '1..5'"),
        ("unit,date,s\na,03/04/2026,1\na,04/04/2026,1", "line 2: date is ambiguous"),
        ("unit,cycle,s,failed\na,1,1,1\na,2,2,0", "line 2: unit 'a' is marked as failed"),
        ("unit,cycle,s,failed\na,1,1,0\na,2,2,0", "no unit has failed"),
        ("unit,cycle,s\na,1,1\na,2,2", "--failed COLUMN.*--failed all.*--events"),
        ("unit,cycle,event\na,1,start\na,2,stop", "does not say how its records end"),
    ],
)
def test_faulty_readings_are_refused_with_their_column_and_line(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        rul.train(read(tmp_path, text), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_column_that_is_the_answer_is_refused_by_name(fleet, tmp_path, request):
    columns, left = fleet(0)
    with pytest.raises(InputError, match="the column odometer gives the time to failure"):
        rul.train(columns | {"odometer": 7 - 3 * left}, tmp_path)
    filters = request.getfixturevalue("data") / "filter-clogging" / "Train_Data_CSV.csv"
    with pytest.raises(InputError, match="the column Dust_feed"):
        rul.train(filters, tmp_path)


def test_download_checks_hashes(data, tmp_path):
    def archive(spoil):
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as file:
            for name in SHA256:
                file.writestr(name, (data / "cmapss" / name).read_bytes() + b" " * spoil)
        return buffer.getvalue()

    class Mirror(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(archive(self.path == "/spoilt"))

    with http.server.HTTPServer(("127.0.0.1", 0), Mirror) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        spoilt, sound = (f"http://127.0.0.1:{server.server_port}/{one}" for one in ("spoilt", "ok"))
        with pytest.raises(OSError, match="wrong hash"):
            rul.download(tmp_path, [spoilt])
        assert not list(tmp_path.iterdir())
        assert len(rul.download(tmp_path, [spoilt, sound])) == 12
        server.shutdown()
    assert rul.read_lives(tmp_path / "train_FD001.txt").counts()["lives"] == 100
