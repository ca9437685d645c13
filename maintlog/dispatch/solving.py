"""Solves a small network exactly, and saves the policy."""

import dataclasses
import time

import numpy as np

from maintlog.core.errors import InputError
from maintlog.core.evaluator import OnProgress
from maintlog.core.loop import Clock
from maintlog.dispatch.exact.policy import Exact, choose_chains
from maintlog.dispatch.exact.value_iteration import value_iteration
from maintlog.dispatch.policies import describe_problem
from maintlog.dispatch.problem.network import Network
from maintlog.dispatch.problem.network_files import load_network
from maintlog.io.config import validate
from maintlog.io.files import PathLike
from maintlog.io.runs.directory import Identity
from maintlog.io.runs.lock import lock_run
from maintlog.io.runs.old_training import Trained


@dataclasses.dataclass(frozen=True)
class Solved(Trained):
    """`cost` is the optimum from the start, and `states` counts the table's entries.

    `updates` counts iterations. Nothing is sampled.
    """

    information: str
    cost: float
    states: int


def solve(
    network: Network | PathLike,
    workdir: PathLike,
    *,
    information: str = "alerts",
    on_progress: OnProgress | None = None,
) -> Solved:
    """Computes the optimal policy, unless `workdir` already holds it.

    Args:
        network: With one engineer.
        workdir: Becomes a run directory that `evaluate` and `next_orders` accept.
        information: `alerts`, or `full` to see the hidden states too (level L3).
        on_progress: Is called after each iteration.
    """
    network = load_network(network)
    config = validate(Exact, {"information": information}, "solve")
    chains = choose_chains(network, information)
    if network.engineers > 1:
        raise InputError(
            f"an exact solution is for one engineer, not {network.engineers}; use dispatch train"
        )
    config = dataclasses.replace(config, ages=tuple(tuple(map(len, own)) for own in chains))
    with lock_run(workdir, Identity("dispatch", describe_problem(network)), config) as run:
        if not run.checkpoints():
            started = time.perf_counter()
            optimum = value_iteration(network, chains, on_progress)
            seconds = time.perf_counter() - started - optimum.compile_seconds
            clock = Clock(0, optimum.iterations, seconds, optimum.compile_seconds)
            result = np.array([optimum.cost, optimum.actions.size])
            run.log({**dataclasses.asdict(clock), "cost": optimum.cost, "error": optimum.error})
            run.save({"weights": {"actions": optimum.actions}, "result": result}, clock)
        parts, clock = run.load("result")
    if not parts["result"]:
        raise InputError(f"{workdir}: holds an exported policy; use a new --workdir")
    cost, states = parts["result"]["array"].tolist()
    return Solved(
        **vars(Trained.of(workdir, clock)), information=information, cost=cost, states=int(states)
    )
