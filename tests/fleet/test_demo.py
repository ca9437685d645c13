"""The simulated region, and the report of a plan with shifts."""

import csv
import shutil

import icalendar
import pytest
from playwright.sync_api import sync_playwright

from maintlog import InputError, fleet, rul


def test_the_regions_history_is_mostly_censored_and_its_files_are_kept(tmp_path):
    (tmp_path / "leave.csv").write_text("id,from,to\n")
    files = fleet.simulate_region(tmp_path)
    assert files["leave"].read_text() == "id,from,to\n"
    history = rul.read_components(files["history"], rul.Layout(events=files["events"]))
    assert list(history) == ["filter", "pump"]
    assert all(30 < lives.failed.sum() < len(lives) / 3 for lives in history.values())
    with pytest.raises(InputError, match="holds the region's files"):
        fleet.demo(tmp_path, wind_farm=True)


@pytest.mark.slow
def test_the_demos_report_table_and_calendars_agree_on_any_screen(tmp_path):
    plan = fleet.demo(tmp_path)
    assert [down.label for down in plan.down] == ["PS037 (pump)"]
    assert any(change.reason == "it has failed" for change in plan.changes)
    rows = list(csv.DictReader((tmp_path / "orders.csv").read_text().splitlines()))
    assert len({row["order"] for row in rows}) == len(rows) == len(plan.orders)
    for name in ("T1", "T2", "T3"):
        calendar = icalendar.Calendar.from_ical((tmp_path / f"{name}.ics").read_bytes())
        starts = [event.start.isoformat(timespec="minutes") for event in calendar.walk("VEVENT")]
        assert starts == [row["start"] for row in rows if row["engineer"] == name]

    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("the page is not tested, as no Chromium is installed")
    today = [order.order for order in plan.orders if order.start.startswith("2026-06-01")]
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program)
        for width in (1280, 360):
            page = browser.new_page(viewport={"width": width, "height": 700})
            page.goto((tmp_path / "report.html").as_uri())
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            assert page.locator("h2").all_inner_texts()[:4] == [
                *("Down", "Changed since the last plan", "Today's routes", "Calendar")
            ]
            assert all(name in page.locator("#today").inner_text() for name in today)
            assert page.locator(".map").count() == len({route.day for route in plan.routes})
            assert page.locator("#calendar td div div").count() == len(plan.orders)
            assert page.locator(".asset").count() == len(plan.assets)
            assert "vibration" in page.locator("#a0").inner_text()
