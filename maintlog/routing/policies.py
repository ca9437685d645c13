"""Policies by name, and from run directories."""

from pathlib import Path

import flax.linen as nn
import jax
from jax import Array

from maintlog.core.environment import PyTree
from maintlog.core.errors import InputError
from maintlog.core.keys import seed_key
from maintlog.core.policy import Policy
from maintlog.io.files import PathLike
from maintlog.io.runs.directory import Run
from maintlog.routing.baselines.experts import EXPERTS, expert
from maintlog.routing.baselines.guided_local_search import GUIDED, guided_local_search
from maintlog.routing.learned_gls import policy as light
from maintlog.routing.learned_gls.config import LightConfig
from maintlog.routing.pointer import actor as actors
from maintlog.routing.pointer.config import RoutingConfig
from maintlog.routing.two_opt.environment import TwoOpt

METHODS: tuple[type[RoutingConfig | LightConfig], ...] = (RoutingConfig, LightConfig)
SHIPPED = ("light", "paper")
UNTRAINED = "light-untrained"

_WEIGHTS = Path(__file__).parent / "weights"


def locate(source: PathLike, kind: str) -> PathLike:
    """A run directory. A shipped name gives its weights for that kind of problem, or the TSP's."""
    if source not in SHIPPED:
        return source
    return own if (own := _WEIGHTS / f"{source}-{kind}").exists() else _WEIGHTS / source


def initial_weights(config: LightConfig | RoutingConfig, network: nn.Module, key: Array) -> PyTree:
    if isinstance(config, LightConfig):
        return light.initial_weights(network, key)
    return actors.initial_weights(network, config.generate(key), key)


def restore(workdir: PathLike, module: nn.Module | None = None, kind: str = "tsp") -> Policy:
    """The policy of a run directory, or a shipped one for `kind`: `tsp`, `mtsp` or `cvrp`.

    Give `module` if the run had its own.
    """
    run = Run(locate(workdir, kind), "routing")
    run.check_module(module)
    config = run.config(METHODS)
    network = module or config.network()
    weights = run.weights(jax.eval_shape(lambda: initial_weights(config, network, seed_key(0))))
    if isinstance(config, LightConfig):
        return light.light_policy(str(workdir), network, weights)
    return actors.make_actor(network, TwoOpt()).policy(str(workdir), weights)


def load_policy(source: Policy | PathLike, kind: str = "tsp") -> Policy:
    """A policy as it is, by its built-in name, or from a run directory."""
    if isinstance(source, Policy):
        return source
    if source in EXPERTS:
        return expert(str(source), TwoOpt())
    if source == GUIDED:
        return guided_local_search(TwoOpt())
    if source == UNTRAINED:
        network = light.EdgeNetwork()
        return light.light_policy(UNTRAINED, network, light.initial_weights(network, seed_key(0)))
    if source in SHIPPED or Path(source).exists():
        return restore(source, kind=kind)
    names = ", ".join([*SHIPPED, UNTRAINED, GUIDED, *EXPERTS])
    raise InputError(f"{source}: no such run directory or policy; the policies are {names}")
