"""Policies by name, and from run directories."""

from pathlib import Path
from typing import Any

import flax.linen as nn
import jax

from maintlog.core.errors import InputError
from maintlog.core.keys import seed_key
from maintlog.core.policy import Policy
from maintlog.dispatch.exact.policy import Exact
from maintlog.dispatch.heuristics.ranking import ranking_policy
from maintlog.dispatch.heuristics.scheduler import scheduler_policy
from maintlog.dispatch.heuristics.tmh import tmh_policy
from maintlog.dispatch.planner.training import SHIPPED, Planning
from maintlog.dispatch.problem.network import Network
from maintlog.dispatch.problem.network_files import load_network
from maintlog.dispatch.qrdqn.training import QLearning
from maintlog.io.config import as_dict, first_difference
from maintlog.io.files import PathLike
from maintlog.io.runs.directory import Run

DEFAULT_POLICIES = ("planner", "tmh", "greedy", "reactive")

METHODS: tuple[type[Planning | QLearning | Exact], ...] = (Planning, QLearning, Exact)


def describe_problem(network: Network | None) -> dict[str, Any]:
    """What a run directory records of its network."""
    return {"generated": True} if network is None else as_dict(network)


def restore(
    workdir: PathLike, network: Network | PathLike, module: nn.Module | None = None
) -> Policy:
    """The policy of a run directory, for `network`. Give `module` if the run had its own.

    A planner serves any network. Other policies serve the one they were made for, wherever its
    engineer starts.
    """
    network = load_network(network)
    run = Run(SHIPPED if workdir == "planner" else workdir, "dispatch")
    run.check_module(module)
    config: Any = run.config(METHODS)
    if not isinstance(config, Planning):
        saved, given = (
            {**problem, "start": []}
            for problem in (run.identity.problem, describe_problem(network))
        )
        if difference := first_difference(saved, given):
            raise InputError(f"{workdir}: a checkpoint of another problem: {difference}")
    module = module or config.module()
    shapes = jax.eval_shape(lambda: config.initial_weights(network, module, seed_key(0)))
    return config.policy(str(workdir), network, module, run.weights(shapes))


def load_policy(source: Policy | PathLike, network: Network | PathLike) -> Policy:
    """A policy as it is, by its built-in name, or from a run directory."""
    if isinstance(source, Policy):
        return source
    kind = source.partition(":")[0] if isinstance(source, str) else None
    if kind in ("greedy", "reactive"):
        return ranking_policy(str(source))
    if source == "scheduler":
        return scheduler_policy(str(source), load_network(network))
    if kind == "tmh":
        return tmh_policy(str(source), load_network(network))
    if source == "planner" or Path(source).exists():
        return restore(source, network)
    names = ", ".join([*DEFAULT_POLICIES, "scheduler"])
    raise InputError(f"{source}: no such run directory or policy; the policies are {names}")
