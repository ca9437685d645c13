import pytest

import maintlog
from maintlog import InputError
from maintlog.io.spreadsheets import units
from maintlog.io.spreadsheets.tables import read_table

ROLES = {"unit": ("unit", "asset"), "service": ("service",), "cost": ("cost",)}


def read(columns):
    return read_table(columns, ROLES, ["unit"], 10, measured=["service", "cost"])


def test_only_a_column_that_was_read_counts_as_used():
    with maintlog.reading() as account:
        table = read({"Asset": ["a"], "service": [1], "colour": ["red"], "heat": [3]})
        table.ids("unit")
        assert table.is_numeric("service")
        table.use(3, "sensor")
    (found,) = account.tables
    assert (found.used, found.unused) == (
        {"Asset": "unit", "heat": "sensor"},
        ["service", "colour"],
    )
    assert account.notes == [
        "the data: used Asset as unit; heat as sensor",
        "the data: unused: service, colour",
    ]


def test_a_named_column_prevails_in_the_tables_that_have_it():
    with maintlog.reading({"asset": "Equipment", "ignore": ["service"]}):
        named = read({"unit": ["plant"], "Equipment": ["pump"], "service": [1]})
        usual = read({"unit": ["fan"]})
    assert (named.ids("unit"), usual.ids("unit")) == (["pump"], ["fan"])
    assert (list(named.columns), named.others()) == (["unit"], [0])


@pytest.mark.parametrize(
    ("columns", "message"),
    [({"unit": "Equipment"}, "no table has the column"), ({"aset": "unit"}, "no role 'aset'")],
)
def test_a_slip_in_naming_is_refused_as_soon_as_the_files_are_read(columns, message):
    with maintlog.reading(), pytest.raises(InputError, match=message), maintlog.reading(columns):
        read({"unit": ["a"]})
    with pytest.raises(InputError, match=message), maintlog.reading(columns, ["the data"]):  # noqa: PT012
        read({"unit": ["a"]})
        pytest.fail("the work went on")


@pytest.mark.parametrize(
    ("heading", "cells"),
    [
        ("service", ["90", "30"]),
        ("Service (h)", ["1.5", "0.5"]),
        ("service_hours", ["1.5", "30 min"]),
        ("service in seconds", ["5400", "0:30"]),
    ],
)
def test_units_of_headings_and_cells_are_converted(heading, cells):
    assert read({"unit": ["a", "b"], heading: cells}).amounts("service", "min").tolist() == [90, 30]


@pytest.mark.parametrize("heading", ["cost (kEUR/h)", "cost_k€_per_hour"])
def test_a_rate_is_converted(heading):
    assert read({"unit": ["a"], heading: [2]}).amounts("cost", "EUR/d") == pytest.approx([48_000])


@pytest.mark.parametrize(
    ("given", "target", "value"),
    [("8h", "min", 480), ("50/h", "km/min", 50 / 60), ("36 km/h", "m/s", 10), (7, "d", 7)],
)
def test_amounts_in_flags(given, target, value):
    assert units.quantity(given).to(target) == pytest.approx(value)


@pytest.mark.parametrize(
    ("given", "target"), [("8km", "min"), ("8h", "km/h"), ("3 EUR", "USD"), ("8 parsecs", "m")]
)
def test_unlike_units_are_refused(given, target):
    with pytest.raises(InputError):
        units.quantity(given).to(target)
