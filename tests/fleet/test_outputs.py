"""The orders' table and the calendars."""

import dataclasses
import datetime
import shutil

import icalendar
import pytest

from maintlog import InputError
from maintlog.fleet import Order
from maintlog.fleet.inputs.clock import Clock
from maintlog.fleet.orders.files import protect_outputs, whole_jobs
from maintlog.fleet.orders.ics import calendar_files, write_calendars
from maintlog.io.spreadsheets.zones import Zone

CLOCK = Clock(
    datetime.datetime(2026, 3, 1, tzinfo=datetime.UTC).timestamp(), True, 86_400, 1, "days"
)
TEXT = "a, b; c\r\nEND:VEVENT"
JOB = Order("T1", TEXT, "repair", "2026-03-02T08:35", "worn", 0, 1, order="WO-00001", priority=1)
JOB = dataclasses.replace(JOB, end="2026-03-02T12:00")


def events(file):
    return icalendar.Calendar.from_ical(file.read_bytes()).walk("VEVENT")


def test_a_long_job_is_one_row():
    later = dataclasses.replace(JOB, order="WO-00001/2", end="2026-03-04T09:00", period=2)
    other = dataclasses.replace(JOB, order="WO-00002")
    whole = dataclasses.replace(JOB, end=later.end, periods=3)
    assert whole_jobs([JOB, other, later]) == [whole, other]


@pytest.mark.parametrize(
    ("hours", "expected"),
    [
        ((2, 1), ["2026-03-02T07:35+00:00", "2026-03-30T06:35+00:00"]),
        ((1,), ["2026-03-02T07:35+00:00", "2026-03-30T08:35"]),  # Berlin, or Lagos?
    ],
)
def test_a_job_after_a_change_of_clocks_keeps_its_local_time(tmp_path, hours, expected):
    autumn = datetime.datetime(2025, 10, 26, 6, tzinfo=datetime.UTC).timestamp()
    zone = Zone((autumn,) * (len(hours) - 1), tuple(3600 * ahead for ahead in hours))
    later = dataclasses.replace(JOB, start="2026-03-30T08:35", end="2026-03-30T12:00")
    write_calendars(tmp_path, ["T1"], [JOB, later], CLOCK._replace(zone=zone))
    starts = [event.start.isoformat(timespec="minutes") for event in events(tmp_path / "T1.ics")]
    assert starts == expected


def test_an_event_keeps_its_uid_and_its_text_and_is_in_the_readings_zone(tmp_path):
    write_calendars(tmp_path, ["T1", "T2"], [JOB], CLOCK)
    (local,) = events(tmp_path / "T1.ics")
    assert local.start == datetime.datetime(2026, 3, 2, 8, 35)
    assert local["location"] == TEXT.replace("\r", "")
    moved = dataclasses.replace(JOB, engineer="T2", start="2026-03-02T09:10")
    write_calendars(tmp_path, ["T1", "T2"], [moved], CLOCK._replace(zone=Zone((), (9 * 3600,))))
    (zoned,) = events(tmp_path / "T2.ics")
    assert zoned.start == datetime.datetime(2026, 3, 2, 0, 10, tzinfo=datetime.UTC)
    assert (zoned["uid"], events(tmp_path / "T1.ics")) == (local["uid"], [])


def test_any_id_gives_a_file_of_its_own_in_the_folder(tmp_path):
    ids = ["../up", "a/b", "a b", "A B", "nul", "..", "?", "x" * 300, "x" * 301, "Équipe 1"]
    files = calendar_files(tmp_path, ids)
    assert len({file.name.casefold() for file in files}) == len(ids)
    assert all(file.parent == tmp_path and file.name[0].isalnum() for file in files)
    assert "nul.ics" not in [file.name for file in files]
    write_calendars(tmp_path, ids, [], CLOCK)
    assert set(tmp_path.iterdir()) == set(files)


def test_only_our_own_stale_calendars_are_removed(tmp_path):
    write_calendars(tmp_path, ["T1", "T2"], [JOB], CLOCK)
    shutil.copy(tmp_path / "T2.ics", tmp_path / "kept.ics")
    (tmp_path / "T3.ics").write_text("BEGIN:VCALENDAR\nEND:VCALENDAR\n")
    write_calendars(tmp_path, ["T1"], [JOB], CLOCK)
    assert sorted(file.stem for file in tmp_path.iterdir()) == ["T1", "T3", "kept"]
    protect_outputs(tmp_path, [], ["T1", "T2"])
    with pytest.raises(InputError, match=r"T3\.ics: was not written by maintlog"):
        protect_outputs(tmp_path, [], ["T1", "T3"])
