"""Tables as other systems export them."""

import datetime
import gzip

import numpy as np
import polars as pl
import pytest
import xlsxwriter

import maintlog
from maintlog import InputError
from maintlog.io import files
from maintlog.io.spreadsheets import dates, joining
from maintlog.io.spreadsheets.tables import named, read_table

ROWS = [["id", "x"], ["a", 1], ["b", 2]]


def read(source, **options):
    table = read_table(source, named("id", "x"), ["id", "x"], 1000, **options)
    return table.text("id"), table.numbers("x")[:, 0].tolist()


def workbook(path, sheets, edit=lambda book: None):
    with xlsxwriter.Workbook(path) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
        edit(book)
    return path


def times(columns, **options):
    roles = {"time": ["when", "time", "date", "cycle"], "clock": ["start"]}
    return read_table(columns, roles, ["time"], 1000).times("time", clock="clock", **options)


def utc(*stamps):
    return np.array(stamps, "datetime64[s]").astype(float).tolist()


@pytest.mark.parametrize(
    ("ids", "encoding"),
    [
        (["Unit №1", "B"], "utf-8"),
        ([f"Ü{number}" for number in range(1, 25)], "utf-8"),
        ([f"Ü{number}" for number in range(1, 25)], "utf-8-sig"),
        (["Ä1"], "cp1252"),
        (["Łódź", "東京"], "utf-16"),
    ],
)
def test_short_ids_keep_their_letters(tmp_path, ids, encoding):
    text = "id,x\n" + "".join(f"{name},1\n" for name in ids)
    (file := tmp_path / "a.csv").write_bytes(text.encode(encoding))
    assert read(file)[0] == ids


def test_all_visible_sheets_with_the_headings_are_joined(tmp_path):
    sheets = {
        "old": [["id", "x"], ["stale", 9]],
        "Jan": ROWS,
        "About": [["An export"]],
        "Feb": [["February"], ["X", "ID"], [3, "c"]],
        "Mar": ROWS[:1],
        "Log": [["id", "x", "kind"], ["a", 7, "failure"]],
    }

    def hide(book):
        book.get_worksheet_by_name("Jan").activate()
        book.get_worksheet_by_name("old").hide()

    with maintlog.reading() as account:
        assert read(workbook(tmp_path / "a.xlsx", sheets, hide)) == (["a", "b", "c"], [1, 2, 3])
    assert account.notes[-2].endswith("are not read: About")
    assert account.notes[-1].endswith("a.xlsx, sheet Log")


def test_a_refusal_names_the_sheet(tmp_path):
    file = workbook(tmp_path / "a.xlsx", {"Jan": ROWS, "Feb": [["id", "x"], ["c", "many"]]})
    with pytest.raises(InputError, match="sheet Feb: line 2: x is not a number"):
        read(file)


def test_merged_cells_are_filled_and_error_cells_refused(tmp_path):
    file = tmp_path / "a.xlsx"
    rows = [["id", "x"], ["", 1], ["", 2]]
    workbook(file, {"S": rows}, lambda book: book.worksheets()[0].merge_range("A2:A3", "a"))
    assert read(file) == (["a", "a"], [1, 2])
    for error in ("#DIV/0!", "#N/A"):
        with xlsxwriter.Workbook(file) as book:
            sheet = book.add_worksheet()
            sheet.write_row(0, 0, ["id", "x"])
            sheet.write(1, 0, "a")
            sheet.write_formula(1, 1, "=1/0", None, error)
        with pytest.raises(InputError, match=f"line 2: x is not a number: '{error}'"):
            read_table(file, named("x"), ["x"], 9).numbers("x", blank=np.nan)


def test_parquet_gzip_and_broken_lines_in_headings(tmp_path):
    pl.DataFrame({"id": ["a", "b"], "x": [1.0, 2], "more": [[1], []]}).write_parquet(
        tmp_path / "a [1].parquet"
    )
    (tmp_path / "b.csv.gz").write_bytes(gzip.compress(b"id,x\na,1\nb,2\n"))
    (tmp_path / "c.csv").write_text('id,"x\n(km)"\na,1\nb,2\n')
    for file in tmp_path.iterdir():
        assert read(file) == (["a", "b"], [1, 2])
        if file.suffix != ".csv":
            file.write_bytes(file.read_bytes()[:-9])
            with pytest.raises(InputError, match=file.suffix):
                read(file)


def test_a_gzip_file_is_held_to_the_limit_once_unpacked(tmp_path):
    (file := tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"id,x\n" + b" " * 2_000_000))
    with pytest.raises(InputError, match="limit of 1 MB"):
        read(file, most_megabytes=1)


def test_many_files_by_folder_or_pattern(tmp_path):
    (folder := tmp_path / "Plant [2026]").mkdir()
    (folder / "a.csv").write_text("x,y\n1,0\n")
    (folder / "b.csv").write_text("Exported;today\nx;y\n2;0\n")
    (folder / "readme.md").write_text("Two pumps")
    for source in (folder, folder / "*.csv"):
        assert read(source, named_by_file="id") == (["a", "b"], [1, 2])
    with pytest.raises(InputError, match=r"a\.csv: no header row"):
        read(folder)
    (folder / "c.csv").write_text("x (m),y\n3,0\n")
    with pytest.raises(InputError, match=r"has 'x \(m\)' where .* has 'x'"):
        read(folder, named_by_file="id")
    for source in (folder, tmp_path / "*" / "*.csv"):
        with pytest.raises(InputError, match="is an input"):
            files.protect([folder / "a.csv"], [source])
    with pytest.raises(InputError, match="no such file"):
        read(folder / "*.tsv")


@pytest.mark.parametrize(("separator", "mark"), [(",", "."), (";", ",")])
def test_a_long_table_is_held_as_numbers_and_reads_the_same(tmp_path, monkeypatch, separator, mark):
    monkeypatch.setattr(files, "_BLOCK_BYTES", 200)
    monkeypatch.setattr(joining, "_MOST_TEXT_CELLS", 100)
    heat = np.arange(300) / 8
    cells = [str(value).replace(".", mark) for value in heat]
    cells[7] = cells[250] = "Bad"
    heat[[7, 250]] = np.nan
    lines = [["id", "heat", "late", "note"]]
    lines += [
        ["a", cell, "5" * (row > 200), '"x\ny"' * (row % 3 == 0)] for row, cell in enumerate(cells)
    ]
    (file := tmp_path / "a.csv").write_text("\n".join(map(separator.join, lines)))
    table = read_table(file, named("id"), ["id"], 1000, is_sensor=lambda heading: True)
    assert table.cells.dtypes == [pl.String, pl.Float64, pl.Float64, pl.String]
    late = np.where(np.arange(300) > 200, 5, np.nan)
    np.testing.assert_array_equal(table.readings(1, 2), np.c_[heat, late])
    assert table.account.remarks == ["heat: 2 cells are read as missing: 'Bad'"]
    assert table.lines[-1] == 401


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["$1,400.00", "-$8,000.50", "$210"], [1400, -8000.5, 210]),
        (["($1,400.00)", "210.5-"], [-1400, -210.5]),
        (["$1,400", "$210"], [1400, 210]),
        (["1.400,50 €", "210 EUR"], [1400.5, 210]),
        (["51%", "7.5 %"], [0.51, 0.075]),
    ],
)
def test_currency_and_percentages_are_numbers(cells, numbers):
    assert read({"id": cells, "x": cells})[1] == numbers


def test_two_currencies_are_refused():
    with pytest.raises(InputError, match="another currency"):
        read({"id": ["a", "b"], "x": ["$5", "£5"]})


@pytest.mark.parametrize(
    "columns",
    [
        {"date": ["20250330 06:30", "20250401"]},
        {"when": [20250330063000, 20250401000000]},
        {"date": [45746.2708333, 45748]},
        {"when": [1743316200, 1743465600]},
        {"when": [1743316200000, 1743465600000]},
        {"date": ["2025-03-30", "2025-04-01"], "time": ["06:30", "00:00"]},
        {"date": ["30.03.2025", "31.03.2025"], "start": ["063000", "24:00:00"]},
        {"date": [20250330, 20250401], "Time of day": ["6:30 AM", "12:00 AM"]},
        {"when": ["2025-03-30 08:30 CEST", "2025-04-01 01:00 CET"]},
        {"when": ["2025-03-30 15:30 GMT+9", "2025-04-01T09:00+09:00[Asia/Tokyo]"]},
        {"when": ["30/03/25 06:30", "01/04/25"]},
        pl.DataFrame(
            {"when": [datetime.datetime(2025, 3, 30, 6, 30), datetime.datetime(2025, 4, 1)]}
        ),
    ],
)
def test_times_in_every_form(columns):
    found = times(columns)
    assert found.dated
    assert found.values.tolist() == utc("2025-03-30T06:30", "2025-04-01")


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["25-03-14", "25-03-15"], "ambiguous"),
        (["25/03/14", "25/04/15"], "ambiguous"),
        (["250314", "250315"], "ambiguous"),
        (["2025-03-14 10:00 IST", "2025-03-14 10:00 CET"], "zone that is unclear"),
    ],
)
def test_doubtful_times_are_refused(cells, message):
    with pytest.raises(InputError, match=f"line 2: date .*{message}"):
        times({"date": cells})


def test_counts_are_no_dates_and_a_date_may_be_blank():
    assert not times({"cycle": [1743316200, 1743465600]}).dated
    assert not times({"when": [20250330]}, dated=False).dated
    assert times({"date": [20250330]}).values.tolist() == utc("2025-03-30")
    found = times({"date": ["00.00.0000", "30.03.2025", ""], "start": ["00:00"] * 3}, blank=True)
    np.testing.assert_array_equal(found.values, [np.nan, *utc("2025-03-30"), np.nan])


def test_a_zone_follows_its_clock_changes():
    zone = times({"when": ["2025-01-01 12:00+01:00", "2025-06-01 12:00+02:00"]}).zone
    local = times({"when": ["2025-02-01", "2025-07-01"]}, zone=zone).values
    assert local.tolist() == utc("2025-01-31T23:00", "2025-06-30T22:00")
    shown = [dates.show(time, zone) for time in local]
    assert shown == ["2025-02-01 00:00:00+01:00", "2025-07-01 00:00:00+02:00"]
