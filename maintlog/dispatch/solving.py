"""Solves a small network exactly, and saves the policy."""

import dataclasses
import time

import numpy as np

from maintlog.core.errors import InputError
from maintlog.core.evaluator import OnProgress
from maintlog.core.loop import Clock
from maintlog.dispatch.exact.chains import Chain, choose_chains
from maintlog.dispatch.exact.policy import Exact
from maintlog.dispatch.exact.value_iteration import value_iteration
from maintlog.dispatch.policies import describe_problem
from maintlog.dispatch.problem.network import Network
from maintlog.dispatch.problem.network_files import load_network
from maintlog.io.config import validate
from maintlog.io.files import PathLike
from maintlog.io.runs.directory import Identity, Run
from maintlog.io.runs.lock import lock_run
from maintlog.io.runs.training import Trained


@dataclasses.dataclass(frozen=True)
class Solved(Trained):
    """The totals of an exact solution.

    Attributes:
        workdir: The run directory.
        samples: 0, as nothing is sampled.
        updates: The iterations of value iteration.
        seconds: The time that they took.
        compile_seconds: The time spent on compilation.
        information: `alerts` or `full`.
        cost: The optimal expected discounted cost from the start.
        states: The number of entries in the policy's table.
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
    """Computes the optimal policy of a small network, unless `workdir` already holds it.

    The method is relative value iteration, stopped by MacQueen's bounds. High ages are lumped
    together, the more coarsely the larger the network.

    Args:
        network: A network with one engineer, a preset's name or a file.
        workdir: Becomes a run directory that `evaluate` and `next_orders` accept.
        information: `alerts`, or `full` to see the hidden states too (level L3).
        on_progress: Is told the fraction done after each iteration.

    Returns:
        The optimal cost, and the work that it took.

    Raises:
        InputError: If the network is too large or has several engineers, or `workdir` holds
            another run.
    """
    network = load_network(network)
    config = validate(Exact, {"information": information}, "solve")
    chains = choose_chains(network, information)
    if network.engineers > 1:
        raise InputError(
            f"an exact solution is for one engineer, not {network.engineers}; use dispatch train"
        )
    ages = tuple(tuple(map(len, chain)) for chain in chains)
    config = dataclasses.replace(config, ages=ages)
    with lock_run(workdir, Identity("dispatch", describe_problem(network)), config) as run:
        if not run.checkpoints():
            _solve_and_save(run, network, chains, on_progress)
        parts, clock = run.load("result")
    if not parts["result"]:
        raise InputError(f"{workdir}: holds an exported policy; use a new --workdir")
    cost, states = parts["result"]["array"].tolist()
    return Solved(
        workdir=str(workdir),
        samples=clock.samples,
        updates=clock.updates,
        seconds=clock.seconds,
        compile_seconds=clock.compile_seconds,
        information=information,
        cost=cost,
        states=int(states),
    )


def _solve_and_save(
    run: Run, network: Network, chains: list[Chain], on_progress: OnProgress | None
) -> None:
    started = time.perf_counter()
    optimum = value_iteration(network, chains, on_progress)
    seconds = time.perf_counter() - started - optimum.compile_seconds
    clock = Clock(0, optimum.iterations, seconds, optimum.compile_seconds)
    result = np.array([optimum.cost, optimum.actions.size])
    run.log(dataclasses.asdict(clock) | {"cost": optimum.cost, "error": optimum.error})
    run.save({"weights": {"actions": optimum.actions}, "result": result}, clock)
