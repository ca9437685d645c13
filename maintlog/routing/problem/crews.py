"""Who drives the routes: from where, when, and at what cost."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from maintlog.core.errors import InputError

ANYWHERE = -1
"""The `end` of an open route, which finishes at its last stop."""

_POSITIONS = ("start", "end")
_FINITE = ("shift_start", "fixed_cost", "distance_cost", "break_length", "break_earliest")
_LIMITS = ("shift_end", "max_duration", "max_distance", "capacity", "break_latest")
_ARRAYS = (*_POSITIONS, *_FINITE, *_LIMITS)


@dataclasses.dataclass(frozen=True)
class Crews:
    """`K` crews or vehicles, each of which drives at most one route.

    Give each attribute as one number for all, or as `[K]`; it is stored as `[K]`. Times and
    distances are in the stops' units, and a limit that does not apply is infinite.

    Attributes:
        ids: Their names.
        start: The position in the stops of the place where each begins.
        end: That where it finishes, or -1 for its last stop. By default it returns to `start`.
        shift_start: The earliest that it may begin.
        shift_end: The latest that it may finish.
        max_duration: The longest from beginning to finish, with waiting and the break.
        max_distance: The farthest that it may drive.
        capacity: The most demand on its route.
        fixed_cost: What it costs if it serves any stop.
        distance_cost: What it costs for each unit of distance.
        break_length: Of its one break, which falls between jobs; 0 for none.
        break_earliest: The earliest start of the break.
        break_latest: Its latest start. A route that has finished by then needs no break.
        skills: Each one's skills as text, such as `gas; electric`, or None if they do not count.
    """

    ids: Sequence[int] | Sequence[str]
    start: Any = 0
    end: Any = None
    shift_start: Any = 0.0
    shift_end: Any = np.inf
    max_duration: Any = np.inf
    max_distance: Any = np.inf
    capacity: Any = np.inf
    fixed_cost: Any = 0.0
    distance_cost: Any = 1.0
    break_length: Any = 0.0
    break_earliest: Any = 0.0
    break_latest: Any = np.inf
    skills: Sequence[str] | None = None

    def __post_init__(self) -> None:
        if not len(self):
            raise InputError("there are no crews")
        if self.skills is not None and len(self.skills) != len(self):
            raise InputError("the crews' skills must be a text for each crew")
        if self.end is None:
            object.__setattr__(self, "end", self.start)
        for name in _ARRAYS:
            values = np.asarray(getattr(self, name), int if name in _POSITIONS else float)
            if values.shape not in ((), (len(self),)):
                raise InputError(f"the crews' {name} must be one number, or one for each crew")
            object.__setattr__(self, name, np.full(len(self), values))
        for name in (*_FINITE, *_LIMITS):
            self._require(getattr(self, name) >= 0, f"its {name} is negative or not a number")
        for name in _FINITE:
            self._require(getattr(self, name) < np.inf, f"its {name} is infinite")
        self._require(self.shift_start <= self.shift_end, "its shift ends before it starts")
        self._require(
            self.break_earliest <= self.break_latest, "its break's latest start is too early"
        )

    def __len__(self) -> int:
        return len(self.ids)

    def kinds(self) -> np.ndarray:
        """Groups the crews that differ only in name and skills.

        Returns:
            `[K]`, the position of the first crew that is like each.
        """
        terms = np.column_stack([getattr(self, name) for name in _ARRAYS])
        if (terms == terms[0]).all():
            return np.zeros(len(self), int)
        _, first, kind = np.unique(terms, axis=0, return_index=True, return_inverse=True)
        return first[kind.ravel()]

    def _require(self, is_valid: np.ndarray, cause: str) -> None:
        if not is_valid.all():
            raise InputError(f"crew {self.ids[int(is_valid.argmin())]!r}: {cause}")
