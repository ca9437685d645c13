"""The chain as a planner uses it. One short demo is fitted, and the tests plan from its files."""

import csv
import dataclasses
import shutil

import pytest
from playwright.sync_api import sync_playwright

from maintlog import InputError, fleet, rul
from maintlog.core import mesh
from maintlog.fleet.inputs.clock import Clock
from maintlog.fleet.orders import fitted
from maintlog.fleet.validation import folds, simulator
from maintlog.io.spreadsheets.output import write_table

SAMPLES = 100_000  # As for the fixture `demo`, whose model these plans then find.
SENSORS = ("wind", "air_temp", "power", "oil_temp", "bearing_temp", "vibration", "particles")
FILES = " ".join(f"--{name} farm/{name}.csv" for name in ("history", "readings", "events", "sites"))
PLAN = f"plan {FILES} --speed 12 --samples {SAMPLES} --out farm --crews farm/crews.csv"

pytestmark = pytest.mark.xdist_group("farm")


def edit(file, change):
    file.write_text("".join(map(change, file.read_text().splitlines(keepends=True))))


def test_the_demo_plans_from_now_and_its_orders_can_be_carried_out(demo):
    folder, plan = demo
    rows = list(csv.DictReader((folder / "orders.csv").read_text().splitlines()))
    assert [row["start"] for row in rows] == [order.start for order in plan.orders]
    assert [(one.engineer, one.start) for one in plan.orders[:2]] == [
        ("Barge A", "2026-06-01"),
        ("Barge B", "2026-06-01"),
    ]
    places, free = {"Barge A": "WT03", "Barge B": "WT12"}, {"Barge A": 0, "Barge B": 2}
    for order in plan.orders:
        assert order.action == "travel" or order.asset == places[order.engineer]
        assert order.action == "wait" or order.period >= free[order.engineer]
        places[order.engineer], free[order.engineer] = order.asset, order.period + order.periods
    repaired = [order.asset for order in plan.orders if order.action == "repair"]
    assert len(repaired) == len(set(repaired))
    assert {one.asset for one in plan.assets if one.risk > 0.95} <= set(repaired)
    assert not {one.asset for one in plan.assets if one.risk < 0.001} & set(repaired)
    assert "it has failed" in next(one.reason for one in plan.orders if one.asset == "WT09")
    cost = {one.policy: one.cost for one in plan.results}
    assert cost["planner"] < 0.8 * min(cost["age-based"], cost["reactive"])


def test_a_plan_as_of_a_day_ignores_later_readings_and_reuses_what_was_fitted(farm, answer):
    line = f"{PLAN} --as-of 2026-06-01"
    (farm / "last-plan.json").unlink()
    before = answer(line)
    with (farm / "readings.csv").open("a") as readings, (farm / "events.csv").open("a") as events:
        worn = "WT01,2026-06-0{0},9,9,2100,58.{0},62.{0},4.{0},6{0}\n"
        readings.writelines(map(worn.format, range(2, 9)))
        events.write("WT02,2026-06-02,failure\n")
    assert answer(line) == before
    later = answer(PLAN)
    assert not later["refitted"]
    assets = {one["asset"]: one for one in later["assets"]}
    assert assets["WT01"]["rul"] < before["assets"][0]["rul"] - 20
    assert assets["WT02"]["status"] == "failed"
    assert "WT03: stale: no readings since 2026-06-01" in later["notes"]


def test_odd_assets_are_named_and_the_page_fits_any_screen(farm, answer, tmp_path):
    def rename(line):
        return line.replace("WT09", "=1+1").replace("WT06", "<b>")

    for name in ("sites", "readings", "events", "history", "status"):
        edit(farm / f"{name}.csv", rename)
    for name in ("readings", "events", "history"):
        edit(farm / f"{name}.csv", lambda line: line.replace("WT20", "stray"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(simulator, "_WANTED_LIVES", 1)
        plan = answer(f"{PLAN} --status farm/status.csv")
    assert "readings with no site, which are not planned: stray" in plan["notes"]
    assert any(
        note.startswith("sites with no readings") and "WT20" in note for note in plan["notes"]
    )
    assert ",'=1+1,repair," in (farm / "orders.csv").read_text()
    assert len(list((farm / "fitted").glob("costs-*"))) == 1
    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("the page is not tested, as no Chromium is installed")
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program)
        for width in (1280, 360):
            page, fetched = browser.new_page(viewport={"width": width, "height": 700}), []
            page.on("request", lambda request, fetched=fetched: fetched.append(request.url))
            page.goto((farm / "report.html").as_uri())
            assert fetched == [page.url]
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            now = page.locator("#now")
            assert now.bounding_box()["y"] < 250
            assert plan["orders"][0]["asset"] in now.inner_text()
            assert "<b>" in page.locator("#assets").inner_text()
            assert page.locator("b").count() == 0
            assert page.locator("#map circle").count() == 20
            assert page.locator("#assets polygon").count() == 19
            assert page.locator("#costs tbody tr").count() == 5


@pytest.mark.slow
def test_a_given_model_is_kept_and_the_learned_planner_serves_a_failure(farm, answer, monkeypatch):
    monkeypatch.setattr(simulator, "_WANTED_LIVES", 1)
    monkeypatch.setattr(rul, "train", pytest.fail)
    (model,) = (farm / "fitted").glob("model-*")
    plan = answer(f"{PLAN} --status farm/status.csv --model {model} --policy planner")
    assert model.exists()
    assert ("repair", "WT09") in [(one["action"], one["asset"]) for one in plan["orders"]]
    cost = {one["policy"]: one["cost"] for one in plan["results"]}
    assert cost["clairvoyant"] < cost["planner"] < cost["reactive"]


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("events", "failure", "preventive", "0 failures are too few"),
        ("readings", "WT", "T", "none of its units .* is among the sites' assets"),
        ("readings", "vibration", "noise", "the column 'vibration' is missing"),
        ("crews", "WT03", "port", "crews.csv: line 2: at: unknown asset 'port'"),
        ("crews", "2026-06-03", "5", "crews.csv: line 3: free_from must be a date"),
        ("status", "failed", "tired", "status.csv: line 2: status of 'WT09' must be one of"),
    ],
)
def test_bad_input_leaves_the_last_plan_as_it_was(farm, name, old, new, message):
    edit(farm / f"{name}.csv", lambda line: line.replace(old, new))
    before = {file: file.read_bytes() for file in farm.rglob("*") if file.is_file()}
    with pytest.raises(InputError, match=message):
        fleet.demo(farm, samples=SAMPLES)
    assert {file: file.read_bytes() for file in before} == before


def test_cross_fitting_never_trains_on_a_replayed_asset(demo, monkeypatch):
    folder, seen = demo[0], []
    lives = rul.read_lives(folder / "history.csv", rul.Layout(events=folder / "events.csv"))
    model = rul.restore(next((folder / "fitted").glob("model-*")))
    monkeypatch.setattr(rul, "fit", lambda data, **_: seen.append(set(data.units)) or model)
    with mesh.confined([0]):  # One lane, so that `seen` is in the order of the folds.
        made, names = folds.cross_fit(lives, 1.0, 0, None), sorted(set(lives.units))
    for trained, fold in zip(seen, made, strict=True):
        replayed = {names[unit] for unit in fold.assets}
        assert not trained & replayed
        assert trained | replayed == set(names)
    assert sum(len(fold.assets) for fold in made) >= lives.failed.sum()


def test_backtest_compares_policies_and_crews(demo, farm, answer, command, monkeypatch):
    model = rul.restore(next((farm / "fitted").glob("model-*")))
    monkeypatch.setattr(rul, "fit", lambda data, **_: model)
    monkeypatch.setattr(simulator, "_WANTED_LIVES", 1)
    files = "--history farm/history.csv --events farm/events.csv --sites farm/sites.csv"
    line = f"backtest {files} --speed 12 --engineers 2 2 --plot costs.svg"
    replays, backtest = [], fleet.backtest

    def replay_once(*arguments, **options):
        if not replays:
            replays.append(backtest(*arguments, **options))
        return replays[0]

    monkeypatch.setattr(fleet, "backtest", replay_once)
    found = answer(line)
    status, table, _ = command(line)
    assert (status, table.count("planner"), "distance" in table) == (0, 1 + 3, False)
    names = [one["policy"] for one in found["results"]]
    assert names == ["planner", "reactive", "age-based", "on-alert", "clairvoyant"]
    assert [one["engineers"] for one in found["crews"]] == [1, 2, 3]
    assert found["crews"][0]["utilisation"] > found["crews"][2]["utilisation"]
    assert found["replayed"] == found["lives"] == demo[1].lives


@pytest.mark.parametrize(
    ("heading", "ends", "now"),
    [("day", (30, 200, 90), None), ("day", (199, 200, 90), 200), ("cycle", (200, 200, 90), None)],
)
def test_numbers_are_one_clock_only_if_they_are_no_ages_and_end_together(heading, ends, now):
    rows = [(unit, time + 1) for unit, end in enumerate(ends) for time in range(end)]
    lives = rul.read_lives(dict(zip(("unit", heading), zip(*rows, strict=True), strict=True)))
    assert Clock.of(lives, None, 1.0).now == now


def change_readings(farm, turbine, days, **values):
    """Writes `values` in a turbine's last rows."""
    rows = list(csv.DictReader((file := farm / "readings.csv").read_text().splitlines()))
    for row in [row for row in rows if row["turbine"] == turbine][-days:]:
        row.update(values)
    write_table(file, list(rows[0]), [list(row.values()) for row in rows])


def replan(farm):
    plan = fleet.demo(farm, samples=SAMPLES)
    return plan, {one.asset: one for one in plan.assets}


def test_faulty_readings_change_no_order(demo, farm):
    working = sorted((one.rul, one.asset) for one in demo[1].assets if one.status == "working")
    (_, worn), (_, next_worn), (_, healthy) = *working[:2], working[-1]
    change_readings(farm, worn, 1, vibration=-999)
    change_readings(farm, healthy, 1, vibration=9999)
    change_readings(farm, next_worn, 5, **dict.fromkeys(SENSORS[3:], 0))
    plan, assets = replan(farm)
    for before in demo[1].assets:
        assert assets[before.asset].rul == pytest.approx(before.rul, abs=2, rel=0.1)
        assert ("faulty" in (assets[before.asset].note or "")) == (
            before.asset in (worn, next_worn, healthy)
        )
    assert {worn, next_worn} <= {order.asset for order in plan.orders}


def test_blank_rows_are_as_if_absent(farm):
    change_readings(farm, "WT06", 45, **dict.fromkeys(SENSORS, ""))
    blank = replan(farm)[0]
    edit(farm / "readings.csv", lambda line: line * (",,," not in line))
    assert replan(farm)[0] == dataclasses.replace(blank, changes=[])
    assert "WT06: stale: no readings since 2026-04-17" in blank.notes


def test_a_failure_is_down_until_a_repair_is_logged_or_it_runs(farm):
    log = (farm / "events.csv").read_text() + "WT02,2026-05-27,failure\n"
    (farm / "events.csv").write_text(log)
    assert replan(farm)[1]["WT02"].status == "working"
    change_readings(farm, "WT02", 5, power=0)
    plan, assets = replan(farm)
    assert "power has stood at zero" in assets["WT02"].note
    assert {one.asset for one in plan.down} == {"WT02", "WT09"}
    (farm / "events.csv").write_text(log + "WT02,2026-06-01,repair\n")
    assert replan(farm)[1]["WT02"].status == "working"


def test_neither_a_date_in_the_future_nor_the_order_of_sites_changes_the_plan(demo, farm):
    header, *rows = (farm / "sites.csv").read_text().splitlines()
    (farm / "sites.csv").write_text("\n".join([header, *rows[::-1]]))
    with (farm / "events.csv").open("a") as events:
        events.write("WT04,2026-09-01,preventive\nWT05,2062-05-01,failure\n")
    plan = replan(farm)[0]
    assert (plan.as_of, plan.orders, plan.assets) == ("2026-06-01", demo[1].orders, demo[1].assets)
    assert any("(2026-09-01)" in note and "(2062-05-01)" in note for note in plan.notes)


def test_a_site_without_readings_is_planned_by_its_logged_age(farm):
    edit(farm / "readings.csv", lambda line: line * ("WT06" not in line))
    plan, assets = replan(farm)
    assert "planned by its age since" in assets["WT06"].note
    assert ("repair", "WT06") in [(order.action, order.asset) for order in plan.orders]


def test_what_is_down_comes_first_with_the_reason_for_its_wait(demo):
    (down,), page = demo[1].down, (demo[0] / "report.html").read_text()
    repair = next(one for one in demo[1].orders if (one.asset, one.action) == ("WT09", "repair"))
    assert (down.asset, down.start) == ("WT09", repair.start)
    assert down.reason.startswith(repair.engineer)
    assert "travels for" in down.reason
    assert page.index("WT09 is down") < page.index("Barge A:")


def test_records_are_refused_unless_something_says_how_they_end(farm, command):
    status, _, errors = command(PLAN.replace("--events farm/events.csv", ""))
    assert status == 2
    assert all(way_out in errors for way_out in ("--failed", "--failed all", "--events"))


@pytest.mark.usefixtures("short_replays")
def test_new_sites_are_priced_without_training_or_forecasting_the_history(demo, farm, monkeypatch):
    rows = list(csv.DictReader((farm / "sites.csv").read_text().splitlines()))
    dearer = [row | {"pm_cost": 2 * float(row["pm_cost"])} for row in rows]
    write_table(farm / "sites.csv", list(rows[0]), [list(row.values()) for row in dearer])
    monkeypatch.setattr(rul, "train", pytest.fail)
    monkeypatch.setattr(fitted, "record_forecasts", pytest.fail)
    plan = replan(farm)[0]
    assert plan.refitted
    assert plan.results[0].cost > 1.3 * demo[1].results[0].cost
    kept = sorted(path.name.partition("-")[0] for path in (farm / "fitted").glob("*-*"))
    assert kept == ["costs", "forecasts", "model"]


@pytest.mark.slow
@pytest.mark.usefixtures("short_replays")
def test_kept_forecasts_give_the_same_costs_and_damaged_ones_are_made_again(demo, farm):
    (archive,) = (farm / "fitted").glob("forecasts-*")
    for content in (archive.read_bytes(), archive.read_bytes()[:1000]):
        archive.write_bytes(content)
        next((farm / "fitted").glob("costs-*")).unlink()
        assert replan(farm)[0].results == demo[1].results


def test_a_replay_that_is_too_long_is_refused(farm, command):
    status, _, errors = command(f"{PLAN} --replay-lives 20001")
    assert (status, "the lives to replay" in errors) == (2, True)
