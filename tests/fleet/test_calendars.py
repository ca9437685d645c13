"""Leave, working days, jobs, and the comparison of plans."""

import dataclasses
import math

import pytest

from maintlog.core.errors import InputError
from maintlog.fleet import Order
from maintlog.fleet.inputs.calendars import read_leave, read_working_days
from maintlog.fleet.inputs.clock import Clock
from maintlog.fleet.inputs.jobs import read_jobs
from maintlog.fleet.orders.changes import FILE_NAME, LastPlan, stretch_id
from maintlog.io.spreadsheets.tables import named, read_table

DAY = 86_400
MONDAY = 20_514 * DAY  # 2 March 2026.
CLOCK = Clock(MONDAY, True, DAY, 1, "days")
PARTS = {"pump": ["A", "B"], "fan": ["A"]}


def working_days(cell):
    table = read_table({"id": ["T1"], "days": [cell]}, named("id", "days"), ["id"], 9)
    return "".join(str(int(works)) for works in read_working_days(table)[0])


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("Mon-Fri", "1111100"),
        ("sat to Tuesday", "1100011"),
        ("Mo, We; Thurs-Fri", "1011100"),
        ("weekends", "0000011"),
        ("", "1111111"),
    ],
)
def test_working_days(cell, expected):
    assert working_days(cell) == expected


@pytest.mark.parametrize("cell", ["5", "T", "Mon-Wed-Fri", "Mon-Fry"])
def test_unclear_days_are_refused(cell):
    with pytest.raises(InputError, match="line 2: days is"):
        working_days(cell)


def test_leave_includes_both_days():
    table = {"id": ["T2", "All"], "from": ["2026-03-03", "2026-03-09"], "to": ["2026-03-04", ""]}
    found = read_leave(table, ["T1", "T2"], CLOCK)
    in_days = [(who, (start - MONDAY) / DAY, (end - MONDAY) / DAY) for who, start, end in found]
    assert in_days == [(1, 1, 3), (0, 7, 8), (1, 7, 8)]
    with pytest.raises(InputError, match="line 2: there is no engineer 'T2'"):
        read_leave(table, ["T1"], CLOCK)


def test_jobs_pin_hold_and_add():
    table = {
        "asset": ["A", "B", "B"],
        "kind": ["Renewal", "renewal", "Inspection"],
        "earliest": ["2026-03-03", "2026-03-05", ""],
        "latest": ["2026-03-03", "", ""],
        "engineer": ["T2", "", ""],
        "hours": ["", "", "30 min"],
    }
    pump, fan, held, added = read_jobs(table, PARTS, ["T1", "T2"], CLOCK)
    assert pump == ("A", "pump", "repair", MONDAY + DAY, MONDAY + 2 * DAY, 1, None)
    assert fan == pump._replace(component="fan")
    assert [job.is_hold for job in (pump, held, added)] == [False, True, False]
    assert added == ("B", None, "Inspection", -math.inf, math.inf, None, 0.5)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"asset": "C"}, "unknown asset 'C'"),
        ({"component": "fan"}, "has no component 'fan'"),
        ({"asset": "A"}, "also on line 2"),
        ({"kind": ""}, "kind is empty"),
        ({"engineer": "T9"}, "no engineer 'T9'"),
        ({"hours": "0"}, "hours must be above 0"),
        ({"earliest": "2026-03-05", "latest": "2026-03-04"}, "latest is before earliest"),
    ],
)
def test_faulty_jobs_are_refused(row, cause):
    first, second = {"asset": "A", "kind": "renewal"}, {"asset": "B", "kind": "renewal"} | row
    table = {heading: [first.get(heading, ""), cell] for heading, cell in second.items()}
    with pytest.raises(InputError, match=f"line 3: .*{cause}"):
        read_jobs(table, PARTS, ["T1"], CLOCK)


def follow(last, **starts):
    orders = [Order("T1", name, "repair", start, "", 0, 1) for name, start in starts.items()]
    plan, changes = last.followed_by(orders, None, lambda old, new: "")
    ids = {order.asset: int(order.order[3:]) for order in plan.orders}
    return plan, ids, [(change.asset, change.was, change.now) for change in changes]


def test_ids_last_and_are_never_used_twice(tmp_path):
    plan, ids, changes = follow(LastPlan.read(tmp_path), A="2026-03-02T08:00", B="2026-03-03", C=5)
    assert (ids, changes) == ({"A": 1, "B": 2, "C": 3}, [])
    plan.write(tmp_path)

    plan, ids, changes = follow(LastPlan.read(tmp_path), D=1, C=6, A="2026-03-02T11:00")
    assert ids == {"D": 4, "C": 3, "A": 1}
    assert changes == [("D", None, 1), ("C", 5, 6), ("B", "2026-03-03", None)]

    _, ids, changes = follow(plan.without(lambda order: order.asset in "AD"), A=9, B=9, C=6)
    assert ids == {"A": 5, "B": 2, "C": 3}
    assert changes == [("A", None, 9), ("B", None, 9)]


def test_a_long_job_has_one_id():
    first = Order("T1", "A", "repair", 0, "", 0, 1)
    second = dataclasses.replace(first, start=1, order=stretch_id("", 2))
    plan, _ = LastPlan().followed_by([first, second], None, lambda old, new: "")
    assert [order.order for order in plan.orders] == ["WO-00001", "WO-00001/2"]


@pytest.mark.parametrize("text", ["{", "[]", '{"mine": 1}', '{"issued": 1, "orders": [{}]}'])
def test_a_damaged_last_plan_is_refused(tmp_path, text):
    (tmp_path / FILE_NAME).write_text(text)
    with pytest.raises(InputError, match="move it away"):
        LastPlan.read(tmp_path)
