import contextlib
import csv
import unicodedata

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from maintlog import InputError
from maintlog.io.files import replacing
from maintlog.io.spreadsheets import dates, numerals
from maintlog.io.spreadsheets.output import write_table
from maintlog.io.spreadsheets.tables import named, read_table

CLEAN = "id,x,y\n007,1.5,2\nPompe à café,-0.25,1200\n"
SAVED = {
    "clean": CLEAN.encode(),
    "separate accents": unicodedata.normalize("NFD", CLEAN).encode(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "Windows-1252 and CRLF": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "carriage returns": CLEAN.replace("\n", "\r").encode(),
    "decimal commas": "sep=;\nid;x;y\n007;1,5;2\nPompe à café;-0,25;1.200\n".encode(),
    "quoted": '"id","x","y"\n"007","1.5","2"\n"Pompe à café","-0.25","1,200"'.encode(),
    "title and gaps": b"Stops, by x\n\n,,\n ID , X (km), y ,\n\n007, 1.5, 2,\n,,\n"
    + "Pompe à café,-0.25,1200\n\n".encode(),
    "more columns": 'y|note|Name|x\n2|"two\nlines"|007|1.5\n1.2e3||Pompe à café|-.25\n'.encode(),
}


def read(path, most_rows=10):
    table = read_table(path, {"id": ("id", "name"), **named("x", "y")}, ("id", "x", "y"), most_rows)
    return table.ids("id"), table.numbers("x", "y").tolist()


@pytest.mark.parametrize("form", SAVED)
def test_every_way_of_saving_reads_the_same(tmp_path, form):
    (file := tmp_path / "stops.csv").write_bytes(SAVED[form])
    assert read(file) == (["007", "Pompe à café"], [[1.5, 2], [-0.25, 1200]])


def test_a_workbook_is_searched_for_its_table(tmp_path):
    with xlsxwriter.Workbook(file := tmp_path / "stops.xlsx") as book:
        book.add_worksheet().write(0, 0, "Notes")
        sheet = book.add_worksheet()
        for number, row in enumerate(
            [["Stops"], [], ["ID", "x", "y"], ["007", 1.234, 2], [12, 5, 6]]
        ):
            sheet.write_row(number + 1, 1, row)
    assert read(file) == (["007", "12"], [[1.234, 2], [5, 6]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header row"),
        ("id,x\na,1", "missing: y"),
        ("id,x,y\n", "no rows"),
        ("id,x,y,X\na,1,2,3", "line 1: two columns are named"),
        ("id,x,y\na,1,5,2,5", "line 2: more cells"),
        ("id,x,y\n\na,1,2\nb,3", "line 4: y is empty"),
        ("id,x,y\na,1,2\na,3,4", "line 3: id 'a' is also on line 2"),
        ("id,x,y\na,1,2\nTotal:,1,2", "line 3: .* row of totals"),
        ("id,x,y\na,nan,2", "line 2: x is not a number"),
        ("id;x;y\na;1.234;2", "line 2: x is ambiguous"),
        ('id,x,y\na,"1,234",2', "line 2: x is ambiguous"),
        ("id;x;y\na;1,5;2.5", "another decimal mark"),
        ('id,x,y,note\na,1,2,"open\nb,3,4,\n', "line 2: a quotation mark"),
        ('id,x,y,note\na,1,2,"open\nb,3,4,', "line 2: a quotation mark"),
        ("id,x,y\n" + "".join(f"{row},1,2\n" for row in range(11)), "limit of 10 rows"),
    ],
)
def test_a_faulty_table_is_refused_with_its_cause(tmp_path, text, message):
    (file := tmp_path / "stops.csv").write_text(text)
    with pytest.raises(InputError, match=rf"stops\.csv: .*{message}"):
        read(file)


@given(
    st.binary(max_size=40) | st.text('idxy,;"\n\r\t 1.\0', max_size=40).map(str.encode),
    st.sampled_from([".csv", ".xlsx"]),
)
def test_any_bytes_give_a_table_or_a_refusal(tmp_path_factory, content, suffix):
    for head in (b"", b"id,x,y\n"):
        (file := tmp_path_factory.getbasetemp() / f"fuzz{suffix}").write_bytes(head + content)
        with contextlib.suppress(InputError):
            ids, numbers = read(file)
            assert len(ids) == len(numbers) > 0


@given(
    st.lists(st.integers(-(10**9), 10**9), min_size=1, max_size=5),
    st.sampled_from([".,", ",.", ", ", ".'"]),
)
def test_grouped_numbers_are_read_in_any_locale(cents, marks):
    cells = [f"{cent / 100:,.2f}".translate(str.maketrans(".,", marks)) for cent in cents]
    np.testing.assert_array_equal(
        numerals.parse(pl.DataFrame(cells), ";")[:, 0], np.array(cents) / 100
    )


def test_written_text_stays_text(tmp_path):
    rows = [["=1+1", 1.5, 2], ["{=A1}", -3, 4], ["007", 0, 0]]
    write_table(tmp_path / "out.xlsx", ["id", "x", "y"], rows)
    assert read(tmp_path / "out.xlsx") == ([row[0] for row in rows], [row[1:] for row in rows])
    write_table(tmp_path / "out.csv", ["id", "x", "y"], rows)
    written = list(csv.reader((tmp_path / "out.csv").read_text().splitlines()))
    assert written[1:3] == [["'=1+1", "1.5", "2"], ["{=A1}", "-3", "4"]]


@pytest.mark.parametrize("rows", [[[1]] * 1_048_576, [["x" * 32_768]]], ids=["rows", "text"])
def test_what_a_sheet_cannot_hold_is_refused(tmp_path, rows):
    with pytest.raises(InputError, match=r"write a \.csv"):
        write_table(tmp_path / "out.xlsx", ["a"], rows)
    assert not list(tmp_path.iterdir())


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (file := tmp_path / "out.csv").write_text("old")
    with pytest.raises(InputError, match="No space"), replacing(file) as draft:  # noqa: PT012
        draft.write_text("half")
        raise OSError(28, "No space left on device")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out.csv", "old")]


@pytest.mark.parametrize(
    "cells",
    [
        ["2026-03-04", "2026-03-25 13:30"],
        ["2026-03-04T01:00:00+01:00", "2026-03-25T13:30:00.000Z"],
        ["04/03/2026", "25/03/2026 13:30"],
        ["3/4/26 12:00 AM", "3/25/26 1:30:00 pm"],
        ["04.03.2026 00:00", "25.03.2026 13:30"],
        ["4 Mar 2026 00:00 GMT", "25 March 2026 08:00 -0530"],
    ],
)
def test_dates_are_read_in_their_usual_forms(cells):
    expected = np.array(["2026-03-04", "2026-03-25T13:30"] * 2, "datetime64[s]").astype(float)
    np.testing.assert_array_equal(dates.parse(pl.Series(cells * 2)).values, expected)


@pytest.mark.parametrize(
    ("cell", "message"),
    [("03/04/2026", "line 3: t is ambiguous"), ("soon", "line 3: t is neither")],
)
def test_a_doubtful_date_is_refused(tmp_path, cell, message):
    (file := tmp_path / "log.csv").write_text(f"t\n01/01/2026\n{cell}\n")
    with pytest.raises(InputError, match=message):
        read_table(file, named("t"), ["t"], 9).times("t")
