"""Rows of a published table, beside what is measured here."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from maintlog.core.errors import InputError
from maintlog.io.files import PathLike


@dataclasses.dataclass(frozen=True)
class Row:
    """One figure of a published table, beside its measurement.

    Attributes:
        case: Words that name the figure, such as a data set and a method.
        published: The original, or None for a case that the table lacks.
        measured: Ours, or None if its model is missing.
        ci95: The half-width of the 95% interval of `measured`.
        samples: The training behind `measured`.
        command: Trains the model, if that is missing.
    """

    case: str
    published: float | None
    measured: float | None
    ci95: float | None = None
    samples: int | None = None
    command: str | None = None


def data_folder(data: PathLike, name: str) -> Path:
    """The folder of that name in `data`, if there is one, and else `data` itself."""
    inner = Path(data, name)
    return inner if inner.is_dir() else Path(data)


def chosen(cases: Sequence[str], only: Sequence[str] | None) -> list[str]:
    """The cases that match one of the patterns in `only`, or all if there are none."""
    patterns = only or [""]
    found = [case for case in cases if any(_matches(case, pattern) for pattern in patterns)]
    if not found:
        raise InputError(f"no case matches {' or '.join(patterns)}; the first is {cases[0]!r}")
    return found


def _matches(case: str, pattern: str) -> bool:
    """Whether each word of the pattern starts a word of the case."""

    def starts_a_word(prefix: str) -> bool:
        return any(word.startswith(prefix) for word in case.split())

    return all(map(starts_a_word, pattern.split()))
