"""A track's condition, its measurements and the costs of work on it, as a problem file has them."""

import dataclasses
import json
import re
from collections.abc import Sequence
from typing import Annotated, Any, TypeAlias

import numpy as np
from annotated_types import Ge, Gt, Le, MaxLen, MinLen

from maintlog.core.errors import InputError, check_range
from maintlog.core.settings import Fraction, Settings
from maintlog.io.config import as_dict, validate
from maintlog.io.files import PathLike, read_text, write_text

MOST_STATES = 64
MOST_ACTIONS = 64
MOST_MODELS = 256

_MOST_MEGABYTES = 20
_SUM_TOLERANCE = 2e-3  # Lets through probabilities that were rounded to three decimals.
_MEAN_TOLERANCE = 1e-3  # Relative; it lets through a posterior's mean of four digits.
_LEAST_PREFIX = 3  # Letters; a shorter start of a word could name an action by accident.
_WORDS_FOR_NOTHING = ("none", "nothing", "do nothing")
_LIST_OF_NUMBERS = r"\[[-+\d\s.,e]+\]"

_Reward: TypeAlias = Annotated[float, Ge(-1e12), Le(1e12)]


@dataclasses.dataclass(frozen=True)
class StudentT(Settings):
    """For each state, a Student t that is conditioned on being at most 0.

    Attributes:
        loc: The locations.
        scale: The scales.
        df: The degrees of freedom.
    """

    loc: tuple[Annotated[float, Ge(-1e6), Le(1e6)], ...]
    scale: tuple[Annotated[float, Ge(1e-6), Le(1e6)], ...]
    df: tuple[Annotated[float, Ge(1), Le(1000)], ...]


@dataclasses.dataclass(frozen=True)
class Repair(StudentT):
    """The measurement after a repair.

    Attributes:
        k: `k[a - 1]` is the share of the last measurement that is left after action `a`.
    """

    k: tuple[Annotated[float, Ge(-10), Le(10)], ...]


@dataclasses.dataclass(frozen=True)
class Measurements(Settings):
    """The distribution of a measurement in each of three regimes.

    Attributes:
        initial: Of a section's first, centred on `loc`.
        deterioration: After doing nothing, centred on the last measurement plus `loc`.
        repair: After any other action, centred on `k` times the last measurement plus `loc`.
    """

    initial: StudentT
    deterioration: StudentT
    repair: Repair


@dataclasses.dataclass(frozen=True)
class Dynamics(Settings):
    """One model of how a track wears and is measured: the part of a `Problem` that a log tells.

    Attributes:
        initial_distribution: `[state]`, the probabilities of the first state.
        transition: `[action][from][to]` probabilities.
        observation: The distribution of a measurement in each state.
    """

    initial_distribution: tuple[Fraction, ...]
    transition: tuple[tuple[tuple[Fraction, ...], ...], ...]
    observation: Measurements


@dataclasses.dataclass(frozen=True)
class Problem(Settings):
    """The POMDP of a section of track (Arcieri et al.). States run from best to worst.

    Attributes:
        actions: Their names. The first is to do nothing.
        reward: `[action][state]`; a cost is negative.
        initial_distribution: `[state]`, the probabilities of the first state.
        transition: `[action][from][to]` probabilities.
        observation: The distribution of a measurement in each state.
        horizon: The decisions in an episode.
        discount: Per period.
        posterior: Equally likely models, where the true one is uncertain. Policies then plan on all
            of them, and each simulated section follows one. `initial_distribution`, `transition`
            and `observation` must be their mean, which `with_posterior` sees to.
    """

    actions: Annotated[tuple[str, ...], MinLen(2), MaxLen(MOST_ACTIONS)]
    reward: tuple[tuple[_Reward, ...], ...]
    initial_distribution: Annotated[tuple[Fraction, ...], MinLen(1), MaxLen(MOST_STATES)]
    transition: tuple[tuple[tuple[Fraction, ...], ...], ...]
    observation: Measurements
    horizon: Annotated[int, Ge(1), Le(10_000)] = 50
    discount: Annotated[float, Gt(0), Le(1)] = 1.0
    posterior: Annotated[tuple[Dynamics, ...], MinLen(1), MaxLen(MOST_MODELS)] | None = None

    def __post_init__(self) -> None:
        actions = len(self.actions)
        states = self.states
        if len({name.casefold() for name in self.actions}) < actions:
            raise ValueError("actions: a name is given twice")

        _check_shape("reward", self.reward, [actions, states])
        _check_shape("transition", self.transition, [actions, states, states])
        for regime, distribution in vars(self.observation).items():
            for name, values in vars(distribution).items():
                length = actions - 1 if name == "k" else states
                _check_shape(f"observation.{regime}.{name}", values, [length])

        _check_sum("initial_distribution", self.initial_distribution)
        for action, state in np.ndindex(actions, states):
            _check_sum(f"transition[{action}][{state}]", self.transition[action][state])

        if self.posterior:
            self.models()  # Checks each of them.
            _check_mean(self, self.posterior)

    @property
    def states(self) -> int:
        """The number of hidden states."""
        return len(self.initial_distribution)

    def models(self) -> list["Problem"]:
        """Each model of the posterior as a problem of its own, with this one's costs.

        Returns:
            Problems without a posterior. If this one has none, it is the only entry.
        """
        if not self.posterior:
            return [self]
        models = []
        for number, dynamics in enumerate(self.posterior):
            try:
                _check_shape("initial_distribution", dynamics.initial_distribution, [self.states])
                models.append(dataclasses.replace(self, **vars(dynamics), posterior=None))
            except ValueError as error:
                raise ValueError(f"posterior[{number}].{error}") from None
        return models

    def with_posterior(self, models: Sequence["Problem | Dynamics"]) -> "Problem":
        """This problem's actions and costs, with uncertainty over several models of the track.

        Args:
            models: Equally likely, and each with this problem's numbers of states and actions.

        Returns:
            A problem whose `posterior` they are, and whose own figures are their mean.

        Raises:
            InputError: If there are none or too many, or one has another shape.
        """
        check_range("the number of models", len(models), 1, MOST_MODELS)
        posterior = [as_dict(_dynamics(model)) for model in models]
        try:
            mean = _mean(posterior)
        except ValueError:
            raise InputError("the models differ in their numbers of states or actions") from None
        return validate(Problem, as_dict(self) | mean | {"posterior": posterior}, "the models")

    def probabilities(self) -> tuple[np.ndarray, np.ndarray]:
        """The problem's distributions as arrays, with each normalised to sum to exactly 1.

        Returns:
            The `[S]` initial distribution and the `[A, S, S]` transitions.
        """
        initial = np.array(self.initial_distribution)
        transition = np.array(self.transition)
        return initial / initial.sum(), transition / transition.sum(axis=-1, keepdims=True)

    def write(self, path: PathLike) -> None:
        """Saves the problem as JSON, with each list of numbers on one line.

        Args:
            path: The file, which `load_problem` reads back.
        """

        def on_one_line(numbers: re.Match[str]) -> str:
            return json.dumps(json.loads(numbers[0]))

        text = json.dumps(as_dict(self), indent=1)
        write_text(path, re.sub(_LIST_OF_NUMBERS, on_one_line, text) + "\n")


def rounded(values: np.ndarray) -> list:
    """Nested lists of six significant digits, which is about all that float32 has."""
    return np.vectorize(lambda value: float(f"{value:.6g}"))(values).tolist()


def _dynamics(model: Problem | Dynamics) -> Dynamics:
    return Dynamics(model.initial_distribution, model.transition, model.observation)


def _mean(parts: Sequence[Any]) -> Any:
    """Of pieces of plain data with the same keys and shapes."""
    if isinstance(parts[0], dict):
        return {key: _mean([part[key] for part in parts]) for key in parts[0]}
    return rounded(np.mean(parts, axis=0))


def _check_mean(problem: Problem, posterior: Sequence[Dynamics]) -> None:
    """Refuses an edit of the problem's own figures, which would be ignored in planning."""

    def compare(name: str, stated: Any, mean: Any) -> None:
        if isinstance(mean, dict):
            for key in mean:
                compare(f"{name}.{key}".lstrip("."), stated[key], mean[key])
        elif not np.allclose(stated, mean, rtol=_MEAN_TOLERANCE, atol=0):
            raise ValueError(
                f"{name} is not the mean of the models in posterior; to plan on these figures "
                "alone, remove posterior"
            )

    compare("", as_dict(_dynamics(problem)), _mean([as_dict(model) for model in posterior]))


def _check_shape(name: str, values: object, shape: list[int]) -> None:
    """Refuses nested sequences of another shape, and names the first that is wrong."""
    if isinstance(values, tuple | list):
        if len(values) != shape[0]:
            raise ValueError(f"{name} has {len(values)} entries, not {shape[0]}")
        for index, part in enumerate(values):
            _check_shape(f"{name}[{index}]", part, shape[1:])


def _check_sum(name: str, probabilities: Sequence[float]) -> None:
    total = sum(probabilities)
    if abs(total - 1) > _SUM_TOLERANCE:
        raise ValueError(f"{name} sums to {total:.4g}, not 1")


def find_action(actions: tuple[str, ...], text: str) -> int | None:
    """The action with that name or number, or the only one with a word that starts so."""
    names = [name.casefold() for name in actions]
    text = text.casefold().removesuffix(".0")
    if text in names:
        return names.index(text)
    bracketed = re.fullmatch(r".+\((.+)\)", text)  # As in "minor repair (tamping)".
    if bracketed and bracketed[1] in names:
        return names.index(bracketed[1])
    if text.isdecimal():
        return int(text) if int(text) < len(names) else None
    if len(text) >= _LEAST_PREFIX:
        word_start = re.compile(rf"\b{re.escape(text)}")
        matches = [index for index, name in enumerate(names) if word_start.search(name)]
        if len(matches) == 1:
            return matches[0]
    return 0 if text in _WORDS_FOR_NOTHING else None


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
    """Reads and checks a problem.

    Args:
        source: A JSON file, a problem to return as it is, or None for the built-in one. That has
            the form and the costs of Arcieri et al.'s model, and invented probabilities.

    Returns:
        The problem.

    Raises:
        InputError: If the file cannot be read, or a key in it is missing or wrong.
    """
    if source is None:
        return BUILT_IN
    if isinstance(source, Problem):
        return source
    try:
        values = json.loads(read_text(source, _MOST_MEGABYTES))
        return validate(Problem, values, source)
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{source}: not valid JSON: {error}") from error
