"""Gives a table's columns their roles, and keeps the account of what each was taken for."""

import contextlib
import contextvars
import dataclasses
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from maintlog.core.errors import InputError, listing
from maintlog.io.spreadsheets import units

Columns: TypeAlias = Mapping[str, Sequence[str]]
"""The roles of interest, each with the headings that it may have, in order of preference."""

IGNORE, INPUT = "ignore", "input"
"""Roles that keep a column from every other: to be left unused, or to be a model's input."""

_BRACKETED_UNIT = r"[(\[]([^(\[]*)[)\]]\s*$"
_LONGEST_UNIT = 3  # Words, as in `EUR per hour`.


@dataclasses.dataclass
class TableAccount:
    """What became of the columns of one table.

    Attributes:
        file: Its name.
        headings: As the file has them.
        roles: What each column that was used was taken for, by its position.
        remarks: On units that were converted, sheets that were joined, and the like.
    """

    file: str
    headings: list[str]
    roles: dict[int, str] = dataclasses.field(default_factory=dict)
    remarks: list[str] = dataclasses.field(default_factory=list)

    @property
    def used(self) -> dict[str, str]:
        """The role of each heading that was used."""
        return {self.headings[place]: role for place, role in sorted(self.roles.items())}

    @property
    def unused(self) -> list[str]:
        """The other headings."""
        return [one for place, one in enumerate(self.headings) if one and place not in self.roles]

    @property
    def notes(self) -> list[str]:
        """All of this in words."""
        by_role: dict[str, list[str]] = {}
        for heading, role in self.used.items():
            by_role.setdefault(role, []).append(heading)
        uses = [
            headings[0] if headings == [role] else f"{listing(headings)} as {role}"
            for role, headings in by_role.items()
        ]
        lines = [f"used {'; '.join(uses)}"] if uses else []
        if self.unused:
            lines.append(f"unused: {listing(self.unused, most=50)}")
        return [f"{self.file}: {line}" for line in (*lines, *dict.fromkeys(self.remarks))]

    def as_dict(self) -> dict[str, Any]:
        """`file`, `used` and `unused`, as in a command's JSON."""
        return {"file": self.file, "used": self.used, "unused": self.unused}


class Reading:
    """The account of all tables that are read within a `reading` block."""

    def __init__(
        self, choices: list[tuple[str, str]], expected: Sequence[str], outer: "Reading | None"
    ) -> None:
        self._accounts: list[TableAccount] = []
        self._outer = outer
        self._choices: list[tuple[str, str]] = choices + (outer._choices if outer else [])
        self._unmet = list(choices)
        self._expected = list(expected)
        self._known_roles = dict.fromkeys([IGNORE, INPUT])

    @property
    def tables(self) -> list[TableAccount]:
        """One for each, in the order of reading. A table that was read twice has all its uses."""
        merged: dict[tuple[str, ...], TableAccount] = {}
        for one in self._accounts:
            table = merged.setdefault(
                (one.file, *one.headings), TableAccount(one.file, one.headings)
            )
            table.roles |= one.roles
            table.remarks += one.remarks
        return list(merged.values())

    @property
    def notes(self) -> list[str]:
        """Which columns were used for what, and which were not, in words."""
        return list(dict.fromkeys(note for table in self.tables for note in table.notes))

    def _add(self, account: TableAccount, columns: Columns) -> None:
        self._accounts.append(account)
        if self._outer:
            self._outer._add(account, columns)
        self._known_roles |= dict.fromkeys(columns)
        self._unmet = [one for one in self._unmet if not _chosen([one], account.headings, columns)]
        if account.file in self._expected:
            self._expected.remove(account.file)
            if not self._expected:
                self._check()

    def _check(self) -> None:
        for role, heading in self._unmet:
            if not any(position(table.headings, heading) is not None for table in self.tables):
                raise InputError(f"--column {role}={heading}: no table has the column {heading!r}")
            roles = ", ".join(self._known_roles)
            raise InputError(
                f"--column {role}={heading}: the table with that column has no role {role!r}; "
                f"the roles here are {roles}"
            )


_current: contextvars.ContextVar[Reading | None] = contextvars.ContextVar("reading", default=None)


@contextlib.contextmanager
def reading(
    columns: Mapping[str, str | Sequence[str]] | None = None, files: Sequence[str] = ()
) -> Iterator[Reading]:
    """Names columns for any calls within the block, and tells what they made of each table.

    Args:
        columns: For each role, its heading or headings, as in `{"asset": "Equipment"}`. This holds
            in every table that has both. The role `ignore` leaves a column unused.
        files: The tables that will be read, if known. A heading that none of them has is then
            refused once they are read, and not at the end of the block.

    Yields:
        The account, which grows as tables are read.

    Raises:
        InputError: If no table has one of the `columns`.
    """
    choices = [
        (role, heading)
        for role, headings in (columns or {}).items()
        for heading in ([headings] if isinstance(headings, str) else headings)
    ]
    account = Reading(choices, files, _current.get())
    token = _current.set(account)
    try:
        yield account
    finally:
        _current.reset(token)
    account._check()


@contextlib.contextmanager
def unaccounted() -> Iterator[None]:
    """For a look at a table that is not its reading. The user's choices still hold."""
    block = _current.get()
    token = _current.set(Reading(block._choices if block else [], (), None))
    try:
        yield
    finally:
        _current.reset(token)


def current() -> Reading | None:
    """The account of the innermost `reading` block."""
    return _current.get()


def open_account(file: str, headings: list[str], columns: Columns) -> TableAccount:
    """A new table's account, which is entered in the `reading` block if there is one."""
    account = TableAccount(file, headings)
    if block := _current.get():
        block._add(account, columns)
    return account


def chosen(header: Sequence[str], columns: Columns) -> dict[int, str]:
    """The roles that the user has given to positions in this header."""
    block = _current.get()
    return _chosen(block._choices, header, columns) if block else {}


def find_columns(
    header: Sequence[str], columns: Columns, measured: Sequence[str] = ()
) -> dict[str, int]:
    """Each role's position: the user's choice, or else its most preferred heading that is free.

    The heading of a `measured` role may end in a unit, as `service_min` does.
    """
    taken = chosen(header, columns)
    found = {role: place for place, role in reversed(taken.items()) if role in columns}
    plain_header = [plain(heading) for heading in header]
    for role, spellings in columns.items():
        forms = [plain_header]
        if role in measured:
            forms.append([plain(split_unit(heading)[0]) for heading in header])
        places = (
            place
            for form in forms
            for spelling in map(plain, spellings)
            for place, heading in enumerate(form)
            if heading == spelling and place not in taken
        )
        if role not in found and (place := next(places, None)) is not None:
            found[role], taken[place] = place, role
    return found


def position(header: Sequence[str], heading: str) -> int | None:
    """The first column with that heading, or else with one much like it."""
    for form in (str.strip, plain):
        forms = [form(one) for one in header]
        if form(heading) and form(heading) in forms:
            return forms.index(form(heading))
    return None


def plain(heading: str) -> str:
    """A heading without what may differ between files: case, spacing and a unit in brackets."""
    without_unit = re.sub(_BRACKETED_UNIT, "", heading)
    return re.sub(r"[\W_]+", "", without_unit).casefold()


def split_unit(heading: str) -> tuple[str, str]:
    """The name and the unit: whatever is in brackets, or a known unit that is the last word."""
    if match := re.search(_BRACKETED_UNIT, heading):
        return heading[: match.start()], match[1].strip()
    words = re.split(r"[\s_]+", heading.strip())
    for start in range(max(1, len(words) - _LONGEST_UNIT), len(words)):
        if units.terms(unit := " ".join(words[start:])):
            return " ".join(words[:start]), unit
    return heading, ""


def _chosen(
    choices: Sequence[tuple[str, str]], header: Sequence[str], columns: Columns
) -> dict[int, str]:
    """A role may be called by any of its usual headings, so that `asset` names a `unit`."""
    names = {plain(one): role for role in reversed(list(columns)) for one in columns[role]}
    names = {"sensor": INPUT} | names
    names |= {plain(role): role for role in (*columns, IGNORE, INPUT)}
    roles: dict[int, str] = {}
    for name, heading in choices:
        if plain(name) in names and (place := position(header, heading)) is not None:
            roles.setdefault(place, names[plain(name)])
    return roles
