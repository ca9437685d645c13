"""Policies by name, and from run directories."""

from pathlib import Path

import flax.linen as nn
import jax

from maintlog.core.errors import InputError
from maintlog.core.keys import seed_key
from maintlog.core.policy import Policy
from maintlog.io.files import PathLike
from maintlog.io.run import Run
from maintlog.routing.actors import initial_weights, make_actor
from maintlog.routing.config import RoutingConfig
from maintlog.routing.environment import TwoOpt
from maintlog.routing.experts import EXPERTS, expert

SHIPPED: dict[PathLike, Path] = {"paper": Path(__file__).parent / "weights" / "paper"}


def restore(workdir: PathLike, module: nn.Module | None = None) -> Policy:
    """The policy of a run directory, or a shipped one. Give `module` if the run had its own."""
    run = Run(SHIPPED.get(workdir, workdir), "routing")
    run.check_module(module)
    config = run.config(RoutingConfig)
    network = module or config.model.build()
    shapes = jax.eval_shape(lambda: initial_weights(network, config.nodes, seed_key(0)))
    return make_actor(network, TwoOpt()).policy(str(workdir), run.weights(shapes))


def load_policy(source: Policy | PathLike) -> Policy:
    """A policy as it is, by its built-in name, or from a run directory."""
    if isinstance(source, Policy):
        return source
    if source in EXPERTS:
        return expert(str(source), TwoOpt())
    if source in SHIPPED or Path(source).exists():
        return restore(source)
    names = ", ".join(map(str, [*SHIPPED, *EXPERTS]))
    raise InputError(f"{source}: no such run directory or policy; the policies are {names}")
