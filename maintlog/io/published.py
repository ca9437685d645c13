"""Rows of a published table, beside what is measured here."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from maintlog.core.errors import InputError
from maintlog.io.files import PathLike


@dataclasses.dataclass(frozen=True)
class Row:
    """One cell. `samples` is the training behind it; `command` trains a model that is missing."""

    case: str
    published: float | None
    measured: float | None
    ci95: float | None = None
    samples: int | None = None
    command: str | None = None


def data_folder(data: PathLike, name: str) -> Path:
    """`data`, or its folder of that name."""
    return inner if (inner := Path(data, name)).is_dir() else Path(data)


def chosen(cases: Sequence[str], only: Sequence[str] | None) -> list[str]:
    """The cases that have all the words of one of `only`, each as the start of one of theirs."""
    found = [
        case
        for case in cases
        if any(
            all(any(own.startswith(word) for own in case.split()) for word in wanted.split())
            for wanted in only or [""]
        )
    ]
    if not found:
        raise InputError(f"no case matches {' or '.join(only or ())}; the first is {cases[0]!r}")
    return found
