"""A track's condition, its measurements and the costs of work on it, as a problem file has them."""

import dataclasses
import json
import re
from typing import Annotated, Any, TypeAlias

import numpy as np
from annotated_types import Ge, Gt, Le, MaxLen, MinLen

from maintlog.core.errors import InputError
from maintlog.core.settings import Fraction, Settings
from maintlog.io.config import as_dict, validate
from maintlog.io.files import PathLike, read_text, write_text

MOST_STATES = 64

_Number: TypeAlias = Annotated[float, Ge(-1e12), Le(1e12)]


@dataclasses.dataclass(frozen=True)
class StudentT(Settings):
    """For each state, a Student t that is conditioned on being at most 0."""

    loc: tuple[Annotated[float, Ge(-1e6), Le(1e6)], ...]
    scale: tuple[Annotated[float, Ge(1e-6), Le(1e6)], ...]
    df: tuple[Annotated[float, Ge(1), Le(1000)], ...]


@dataclasses.dataclass(frozen=True)
class Repair(StudentT):
    """`k[a - 1]` is the share of the last measurement that is left after action `a`."""

    k: tuple[Annotated[float, Ge(-10), Le(10)], ...]


@dataclasses.dataclass(frozen=True)
class Measurements(Settings):
    """The first is centred on `loc`; one after doing nothing on the last one plus `loc`."""

    initial: StudentT
    deterioration: StudentT
    repair: Repair


@dataclasses.dataclass(frozen=True)
class Problem(Settings):
    """States run from best to worst, and the first action is to do nothing.

    Attributes:
        reward: `[action][state]`; a cost is negative.
        transition: `[action][from][to]`.
        horizon: The decisions in an episode.
    """

    actions: Annotated[tuple[str, ...], MinLen(2), MaxLen(MOST_STATES)]
    reward: tuple[tuple[_Number, ...], ...]
    initial_distribution: Annotated[tuple[Fraction, ...], MinLen(1), MaxLen(MOST_STATES)]
    transition: tuple[tuple[tuple[Fraction, ...], ...], ...]
    observation: Measurements
    horizon: Annotated[int, Ge(1), Le(10_000)] = 50
    discount: Annotated[float, Gt(0), Le(1)] = 1.0

    def __post_init__(self) -> None:
        actions, states = len(self.actions), self.states
        if len({name.casefold() for name in self.actions}) < actions:
            raise ValueError("actions: a name is given twice")
        shapes: dict[str, Any] = {
            "reward": (self.reward, actions, states),
            "transition": (self.transition, actions, states, states),
        }
        for case, parts in vars(self.observation).items():
            for name, values in vars(parts).items():
                shapes[f"observation.{case}.{name}"] = (
                    values,
                    actions - 1 if name == "k" else states,
                )
        for name, (values, *shape) in shapes.items():
            _check_shape(name, values, shape)
        rows = {
            f"transition[{a}][{s}]": self.transition[a][s] for a, s in np.ndindex(actions, states)
        }
        for name, row in ({"initial_distribution": self.initial_distribution} | rows).items():
            if abs(sum(row) - 1) > 2e-3:
                raise ValueError(f"{name} sums to {sum(row):.4g}, not 1")

    @property
    def states(self) -> int:
        return len(self.initial_distribution)

    def chances(self) -> tuple[np.ndarray, np.ndarray]:
        """The initial distribution and the transitions, with each row's rounding taken out."""
        initial, transition = np.array(self.initial_distribution), np.array(self.transition)
        return initial / initial.sum(), transition / transition.sum(axis=-1, keepdims=True)

    def write(self, path: PathLike) -> None:
        text = json.dumps(as_dict(self), indent=1)
        write_text(
            path,
            re.sub(r"\[[-+\d\s.,e]+\]", lambda row: json.dumps(json.loads(row[0])), text) + "\n",
        )


def _check_shape(name: str, values: object, shape: list[int]) -> None:
    if isinstance(values, tuple | list):
        if len(values) != shape[0]:
            raise ValueError(f"{name} has {len(values)} entries, not {shape[0]}")
        for index, part in enumerate(values):
            _check_shape(f"{name}[{index}]", part, shape[1:])


def find_action(actions: tuple[str, ...], text: str) -> int | None:
    """The action with that number or name, or the only one with a word that starts so."""
    names, text = [name.casefold() for name in actions], text.casefold().removesuffix(".0")
    if text in names:
        return names.index(text)
    if (aside := re.fullmatch(r".+\((.+)\)", text)) and aside[1] in names:
        return names.index(aside[1])  # As in "minor repair (tamping)".
    if text.isdecimal():
        return int(text) if int(text) < len(names) else None
    found = [
        index
        for index, name in enumerate(names)
        if len(text) > 2 and re.search(rf"\b{re.escape(text)}", name)
    ]
    return found[0] if len(found) == 1 else 0 if text in ("none", "nothing", "do nothing") else None


BUILT_IN = Problem(
    actions=("nothing", "tamping", "renewal"),
    reward=((-100, -200, -1000, -8000), (-150, -250, -1050, -8050), (-2150, -2910, -4370, -12050)),
    initial_distribution=(0.4, 0.35, 0.2, 0.05),
    transition=(
        ((0.9, 0.08, 0.015, 0.005), (0, 0.95, 0.045, 0.005), (0, 0, 0.92, 0.08), (0, 0, 0, 1)),
        (
            (0.97, 0.025, 0.005, 0),
            (0.25, 0.72, 0.025, 0.005),
            (0.1, 0.3, 0.55, 0.05),
            (0.05, 0.15, 0.35, 0.45),
        ),
        ((0.98, 0.02, 0, 0), (0.9, 0.1, 0, 0), (0.7, 0.25, 0.05, 0), (0.5, 0.3, 0.15, 0.05)),
    ),
    observation=Measurements(
        StudentT((-0.1, -0.4, -0.8, -1.2), (0.1, 0.2, 0.4, 0.5), (8, 8, 8, 8)),
        StudentT((-0.01, -0.04, -0.12, -0.25), (0.01, 0.03, 0.06, 0.15), (5, 4, 4, 3)),
        Repair((-0.05, -0.25, -0.4, -0.5), (0.05, 0.15, 0.25, 0.4), (8, 8, 8, 8), (0.25, 0.1)),
    ),
)
"""The form and the costs of Arcieri et al.'s model. All other figures are invented."""


def load_problem(source: Problem | PathLike | None) -> Problem:
    """A problem as it is, from a JSON file, or the built-in one."""
    if source is None or isinstance(source, Problem):
        return source or BUILT_IN
    try:
        return validate(Problem, json.loads(read_text(source, 20)), source)
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{source}: not valid JSON: {error}") from error
