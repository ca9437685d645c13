"""Policies by name, from problem files and from run directories."""

import itertools
import math
import os
from collections.abc import Sequence
from pathlib import Path

from maintlog.core.errors import InputError
from maintlog.core.policy import Policy
from maintlog.io.files import PathLike
from maintlog.io.runs.directory import Run
from maintlog.railway.learners.scenario import Scenario
from maintlog.railway.pomdp import baselines
from maintlog.railway.pomdp.environment import Track
from maintlog.railway.pomdp.problem import Problem, find_action, load_problem

_NAMES = (
    "mdp, qmdp, threshold, threshold:LEVEL,LEVEL, always-ACTION, or a problem file for its QMDP"
)
_DEFAULT_LEVELS = "-0.1,-1.5"  # Tamp below the first and renew below the second.


def choose_problem(
    given: Problem | PathLike | None, policies: Sequence[Policy | PathLike]
) -> Problem:
    """The problem on which to run some policies.

    Args:
        given: A problem or its file, if the user has named one.
        policies: As `load_policy` takes them.

    Returns:
        The `given` problem; else that of the first run directory or problem file among
        `policies`; else the built-in one.

    Raises:
        InputError: If that file or run directory cannot be read.
    """
    if given is not None:
        return load_problem(given or None)
    paths = [Path(source) for source in policies if isinstance(source, str | os.PathLike)]
    for path in paths:
        if path.suffix == ".json" and path.is_file():
            return load_problem(path)
        if (path / "run.json").exists():
            return Scenario.of_run(Run(path, "railway")).problem
    return load_problem(None)


def load_policy(source: Policy | PathLike, problem: Problem) -> Policy:
    """The policy that a name, a file or a run directory stands for.

    Args:
        source: A `Policy`, which is returned as it is; a run directory; a problem file, for QMDP
            on that model; or `mdp`, `qmdp`, `threshold`, `threshold:LEVEL,LEVEL` or
            `always-ACTION`.
        problem: The one that the policy is to face.

    Returns:
        The policy, named after `source`.

    Raises:
        InputError: If there is no such policy, or it is for other actions or another horizon.
    """
    if isinstance(source, Policy):
        return source
    name = str(source)
    if name == "mdp":
        return baselines.mdp(problem)
    if name == "qmdp":
        return baselines.qmdp(problem)
    action = fixed_action(source, problem)
    if action is not None:
        return baselines.always(name, action)
    if name.partition(":")[0] == "threshold":
        return baselines.threshold(name, _parse_levels(name, most=len(problem.actions) - 1))
    if Path(name).is_file():
        assumed = load_problem(name)
        if Track.of(assumed) != Track.of(problem):
            raise InputError(f"{name}: has another number of actions, or another horizon")
        return baselines.qmdp(assumed, name)
    if Path(name).is_dir():
        from maintlog.railway.training import restore  # It imports Flax, which is slow.

        return restore(name, problem)
    raise InputError(f"{name}: no such run directory or policy; the policies are {_NAMES}")


def fixed_action(source: Policy | PathLike, problem: Problem) -> int | None:
    """The action of a policy named `always-ACTION`, and None for any other policy."""
    if not (isinstance(source, str) and source.startswith("always-")):
        return None
    action = find_action(problem.actions, source.removeprefix("always-"))
    if action is None:
        raise InputError(f"{source}: the actions are {', '.join(problem.actions)}")
    return action


def _parse_levels(name: str, most: int) -> list[float]:
    """The levels of `threshold:LEVEL,LEVEL`, or a default one for each repair."""
    given = name.partition(":")[2]
    try:
        levels = [float(level) for level in (given or _DEFAULT_LEVELS).split(",")]
    except ValueError:
        levels = [math.nan]
    neighbours = itertools.pairwise([baselines.ABOVE_ANY_MEASUREMENT, *levels])
    falling = all(higher > lower for higher, lower in neighbours)
    if not falling or (given and len(levels) > most):
        raise InputError(
            f"{name}: give up to {most} falling levels, as in threshold:{_DEFAULT_LEVELS}"
        )
    return levels[:most]
