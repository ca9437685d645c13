"""The demo's farm, as a planner's systems would export it."""

import shutil

import numpy as np
import polars as pl
import pytest
import xlsxwriter

import maintlog
from maintlog import InputError, fleet, rul
from maintlog.fleet.inputs.sites import load_sites

pytestmark = pytest.mark.xdist_group("farm")


def as_monthly_workbook(file, folder):
    table = pl.read_csv(file, try_parse_dates=True)
    with xlsxwriter.Workbook(target := folder / f"{file.stem}.xlsx") as book:
        book.add_worksheet("About").write(0, 0, "Daily means")
        for (month,), rows in table.sort("date").group_by(pl.col("date").dt.strftime("%b %Y")):
            rows.write_excel(book, month)
    return target


def as_historian_export(file, folder):
    """A row for each tag, read at a time of its own within a minute of midnight; a file a year."""
    table = pl.read_csv(file, try_parse_dates=True).unpivot(index=["turbine", "date"])
    seconds = pl.Series(np.random.default_rng(0).integers(-5, 60, len(table)))
    table = table.select(
        Tag=pl.col("turbine") + "." + pl.col("variable"),
        Timestamp=pl.col("date").cast(pl.Datetime) + pl.duration(seconds=seconds),
        Value="value",
        Quality=pl.lit("Good"),
    )
    (target := folder / file.stem).mkdir()
    for (year,), rows in table.group_by(pl.col("Timestamp").dt.year()):
        rows.write_csv(target / f"{year}.csv.gz", compression="gzip")
    return target


def as_sap_list(file, folder):
    """With a deleted breakdown and an open overhaul for each turbine, which must not count."""
    lines = [
        "Order;Description;Equipment;Description;Functional Loc.;Description;Order Type;Breakdown;"
        "Malfunct. start;Start Malfn (T);Actual Finish;System status"
    ]

    def add(asset, kind, mark, start, finish, status):
        names = f"{4000 + len(lines)};Gearbox;{asset};Turbine;NS-{asset};North Sea"
        lines.append(f"{names};{kind};{mark};{start};00:00:00;{finish};{status}")

    events = pl.read_csv(file, try_parse_dates=True)
    for asset, day, kind in events.rows():
        if kind == "failure":
            add(asset, "PM01", "X", f"{day:%d.%m.%Y}", f"{day:%d.%m.%Y}", "TECO CNF PRC")
        else:
            add(asset, "PM02", "", "00.00.0000", f"{day:%d.%m.%Y}", "CLSD CNF")
    for asset in events["asset"].unique(maintain_order=True):
        add(asset, "PM01", "X", "14.05.2026", "15.05.2026", "CRTD DLFL")
        add(asset, "PM02", "", "20.05.2026", "", "REL PRC")
    (target := folder / "orders.csv").write_text("\n".join(lines))
    return target


@pytest.mark.parametrize(
    ("export", "log"), [(as_monthly_workbook, shutil.copy), (as_historian_export, as_sap_list)]
)
def test_an_export_gives_the_forecasts_of_the_clean_files(demo, tmp_path, export, log):
    folder, _ = demo
    clean = rul.Layout(events=folder / "events.csv")
    exported = rul.Layout(events=log(folder / "events.csv", tmp_path))
    history = rul.read_lives(export(folder / "history.csv", tmp_path), exported)
    expected = rul.read_lives(folder / "history.csv", clean)
    # The digest is of all that training sees, so either file would train this same model.
    assert (history.digest(), history.schema.inputs) == (expected.digest(), expected.schema.inputs)
    (model,) = folder.glob("fitted/model-*")
    forecasts = rul.predict(export(folder / "readings.csv", tmp_path), model, exported)
    assert forecasts == rul.predict(folder / "readings.csv", model, clean)


SITES = {
    "turbine": ["A", "B"],
    "x (m)": [0, 3000],
    "y (km)": [0, 4],
    "PM cost (kEUR)": [14, 9],
    "CM cost (EUR)": [80_000, 48_000],
    "downtime cost (EUR/h)": [90, 50],
    "PM time (hours)": [8, 48],
    "cm_time_days": [5, 4],
}


def test_units_of_sites_and_speeds_are_converted_to_the_period():
    with maintlog.reading() as account:
        sites = load_sites(SITES, "0.1 km/h", "10/h", "1d")
    costs = [(one.pm_cost, one.cm_cost, one.downtime_cost) for one in sites.assets]
    assert costs == [(14_000, 80_000, 2160), (9000, 48_000, 1200)]
    assert [(one.pm_time, one.cm_time) for one in sites.assets] == [(1, 5), (2, 4)]
    assert (sites.travel_times[0, 1], sites.travel_cost) == (3, 240)  # 5 km at 2.4 a day.
    assert "the data: PM time (hours) is rounded up to whole periods" in account.notes
    with pytest.raises(InputError, match="different units of time"):
        load_sites(SITES, 1, 0)


@pytest.mark.slow
def test_plan_learns_again_what_is_damaged(demo, tmp_path, short_replays):
    folder = shutil.copytree(demo[0], tmp_path / "farm")
    (file,) = folder.glob("fitted/*.json")
    file.write_text("{}")
    again = fleet.demo(folder, samples=100_000)
    assert (again.refitted, again.orders) == (True, demo[1].orders)


def test_plan_keeps_files_that_are_not_its_own(tmp_path):
    files = fleet.simulate_wind_farm(tmp_path)
    for name in ("orders.csv", "report.html"):
        (tmp_path / name).write_text("part,quantity\nbearing,4\n")
        with pytest.raises(InputError, match=f"{name}: was not written by maintlog"):
            fleet.plan(files["history"], files["readings"], files["sites"], tmp_path)
        assert "bearing" in (tmp_path / name).read_text()
        (tmp_path / name).unlink()
