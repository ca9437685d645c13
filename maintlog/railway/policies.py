"""Policies by name, from problem files and from run directories."""

import math
import os
from collections.abc import Sequence
from pathlib import Path

from maintlog.core.errors import InputError
from maintlog.core.policy import Policy
from maintlog.io.config import validate
from maintlog.io.files import PathLike
from maintlog.io.runs.directory import Run
from maintlog.railway.pomdp import baselines
from maintlog.railway.pomdp.environment import Track
from maintlog.railway.pomdp.problem import Problem, find_action, load_problem

NAMES = "mdp, qmdp, threshold, threshold:LEVEL,LEVEL, always-ACTION, or a problem file for its QMDP"

_LEVELS = "-0.1,-1.5"


def choose_problem(
    given: Problem | PathLike | None, policies: Sequence[Policy | PathLike]
) -> Problem:
    """The given one; else that of the first run directory or problem file; else built in."""
    paths = [Path(one) for one in policies if isinstance(one, str | os.PathLike)]
    runs = [
        one
        for one in paths
        if (one / "run.json").exists() or (one.suffix == ".json" and one.is_file())
    ]
    if given is not None or not runs or runs[0].is_file():
        return load_problem(given or next(iter(runs), None))
    return validate(Problem, Run(runs[0], "railway").identity.problem, runs[0])


def fixed_action(source: Policy | PathLike, problem: Problem) -> int | None:
    """The action of a policy named `always-ACTION`."""
    if not (isinstance(source, str) and source.startswith("always-")):
        return None
    if (action := find_action(problem.actions, source.removeprefix("always-"))) is None:
        raise InputError(f"{source}: the actions are {', '.join(problem.actions)}")
    return action


def load_policy(source: Policy | PathLike, problem: Problem) -> Policy:
    """A policy as it is, a run directory, or one of `NAMES`."""
    if isinstance(source, Policy):
        return source
    name = str(source)
    if name in ("mdp", "qmdp"):
        return (baselines.mdp if name == "mdp" else baselines.qmdp)(problem)
    if (action := fixed_action(source, problem)) is not None:
        return baselines.threshold(name, [1.0] * action)
    if name.partition(":")[0] == "threshold":
        return baselines.threshold(name, _levels(name, len(problem.actions) - 1))
    if Path(name).is_file():
        if Track.of(believed := load_problem(name)) != Track.of(problem):
            raise InputError(f"{name}: has another number of actions, or another horizon")
        return baselines.qmdp(believed, name)
    if Path(name).is_dir():
        from maintlog.railway.training import restore  # It imports Flax, which is slow.

        return restore(name, problem)
    raise InputError(f"{name}: no such run directory or policy; the policies are {NAMES}")


def _levels(name: str, most: int) -> list[float]:
    given = name.partition(":")[2]
    try:
        levels = [float(level) for level in (given or _LEVELS).split(",")]
    except ValueError:
        levels = [math.nan]
    if (given and len(levels) > most) or not all(
        a > b for a, b in zip([1, *levels], levels, strict=False)
    ):
        raise InputError(f"{name}: give up to {most} falling levels, as in threshold:{_LEVELS}")
    return levels[:most]
