"""Finds the header in each file and sheet of a source."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from maintlog.core.errors import InputError, listing
from maintlog.io.spreadsheets.cells import Candidate, Sheet
from maintlog.io.spreadsheets.columns import Columns, chosen, find_columns, plain
from maintlog.io.spreadsheets.joining import Part
from maintlog.io.spreadsheets.sources import Source, describe, is_many, list_files, open_sheets

FILE_NAME, SHEET_NAME = OWN_NAMES = ("the file's name", "the sheet's name")
"""The headings of a column that has each row's file or sheet."""


class Wanted(NamedTuple):
    """What a header must have, as `read_table` describes it."""

    columns: Columns
    required: Sequence[str]
    instead: Sequence[Sequence[str]]
    measured: Sequence[str]
    headless: Sequence[str]
    named_by_file: str | None
    advice: str

    def suffice(self, roles: set[str]) -> bool:
        """Whether a header with these roles will do."""
        return any(roles >= set(names) for names in (self.required, *self.instead) if names)


class Header(NamedTuple):
    """A sheet's best row, and the roles in it."""

    sheet: str
    candidate: Candidate | None
    columns: dict[str, int]


def find_parts(
    source: Source, wanted: Wanted, most_megabytes: int, remarks: list[str]
) -> Iterator[Part]:
    """Each file's sheets that have the header; `remarks` names the rest. A file must have one."""
    files = list_files(describe(source)).items() if is_many(source) else [(source, "")]
    for file, short_name in files:
        sheets = open_sheets(file, most_megabytes, wanted.headless)
        headers = [best_header(sheet, wanted) for sheet in sheets]
        yield from _parts_of_file(describe(file), short_name, headers, wanted, remarks)


def make_part(name: str, candidate: Candidate, wanted: Columns, columns: dict[str, int]) -> Part:
    """Checks a header. A column of interest may be there twice only if the user has named it."""
    header = [" ".join(heading.split("\n")).strip() for heading in candidate.header]
    while not header[-1]:
        header.pop()
    plain_header = [plain(heading) for heading in header]
    settled = chosen(header, wanted)
    for role, place in columns.items():
        if place not in settled and plain_header.count(plain_header[place]) > 1:
            raise InputError(
                f"{name}: line {candidate.line}: two columns are named {header[place]!r}; "
                f"rename one, or take the first with --column '{role}={header[place]}'"
            )
    return Part(name, candidate, header, columns, {})


def best_header(sheet: Sheet, wanted: Wanted) -> Header:
    """The first row that will do; or else that with the most roles, and then the most cells."""
    best, best_rank = Header(sheet.name, None, {}), (0, 0)
    for candidate in sheet.candidates():
        found = find_columns(candidate.header, wanted.columns, wanted.measured)
        if wanted.suffice(set(found)):
            return Header(sheet.name, candidate, found)
        if (rank := (len(found), sum(map(bool, candidate.header)))) > best_rank:
            best, best_rank = Header(sheet.name, candidate, found), rank
    return best


def _parts_of_file(
    file: str, short_name: str, headers: list[Header], wanted: Wanted, remarks: list[str]
) -> Iterator[Part]:
    """`short_name` is empty unless the file is one of several."""
    role = wanted.named_by_file
    found = [header for header in headers if wanted.suffice(set(header.columns))]
    if role and not any(role in header.columns for header in found):
        nameless = [header for header in headers if wanted.suffice({role, *header.columns})]
        if short_name or len(nameless) > 1:
            found = nameless
    if not found:
        closest = max((header.columns for header in headers), key=len, default={})
        needed = ", ".join(wanted.columns[name][0] for name in wanted.required)
        missing = [wanted.columns[name][0] for name in wanted.required if name not in closest]
        raise InputError(
            f"{file}: no header row with the columns {needed}; missing: {', '.join(missing)}; "
            f"{wanted.advice or 'name yours with --column ROLE=HEADING'}"
        )
    if skipped := [header.sheet for header in headers if header not in found]:
        remarks.append(f"sheets without these headings are not read: {listing(skipped)}")
    for sheet, candidate, columns in found:
        assert candidate is not None
        name = f"{file}, sheet {sheet}" if len(found) > 1 else file
        part = make_part(name, candidate, wanted.columns, columns)
        if role and role not in columns and (short_name or len(found) > 1):
            own_name = (FILE_NAME, short_name) if short_name else (SHEET_NAME, sheet)
            part = part._replace(constants={role: own_name})
        yield part
