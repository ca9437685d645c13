"""Policies by name, and from run directories."""

from pathlib import Path
from typing import TYPE_CHECKING

import flax.linen as nn

from maintlog.core.environment import Environment
from maintlog.core.errors import InputError
from maintlog.core.keys import seed_key
from maintlog.core.policy import Policy
from maintlog.io.files import PathLike
from maintlog.io.runs.directory import Run
from maintlog.io.runs.trainable import Trainable
from maintlog.io.runs.training import restore_run
from maintlog.io.runs.user_code import describe
from maintlog.routing.baselines.experts import EXPERTS, expert
from maintlog.routing.baselines.guided_local_search import GUIDED, guided_local_search
from maintlog.routing.learned_gls.config import LightConfig
from maintlog.routing.learned_gls.training import LightTrainable
from maintlog.routing.pointer.config import RoutingConfig
from maintlog.routing.pointer.training import PointerTrainable
from maintlog.routing.shipped import SHIPPED, locate_run
from maintlog.routing.two_opt.environment import TwoOpt

if TYPE_CHECKING:
    from maintlog.core.modules import OwnModule

METHODS: tuple[type[RoutingConfig | LightConfig], ...] = (RoutingConfig, LightConfig)
UNTRAINED = "light-untrained"


def make_trainable(
    config: LightConfig | RoutingConfig, module: "OwnModule | None", env: Environment | None
) -> Trainable[Policy]:
    """The config's method, with a researcher's own module and environment where given."""
    network: nn.Module
    if module is None:
        network = config.network()
    else:
        from maintlog.core.modules import as_linen  # It imports NNX, which is slow.

        network = as_linen(module)
    if isinstance(config, LightConfig):
        return LightTrainable(config, network, env)
    return PointerTrainable(config, network, env)


def restore(
    workdir: PathLike,
    module: "OwnModule | None" = None,
    kind: str = "tsp",
    *,
    nodes: int | None = None,
    env: Environment | None = None,
) -> Policy:
    """Loads a trained 2-opt policy from the newest checkpoint of a run.

    Args:
        workdir: A run directory, or the shipped weights `light` or `paper`.
        module: The module that the run was trained with, if it had its own.
        kind: Which shipped weights to take: those for the `tsp`, `mtsp` or `cvrp`.
        nodes: And those trained on about this many stops; by default, on the fewest.
        env: The variant of `TwoOpt` whose mask the policy obeys, and whose observations `module`
            reads. It need not be the one of training.

    Returns:
        A policy for instances of any size, named after `workdir`.

    Raises:
        InputError: If this is not a run of routing, was trained with another module, or needs
            an observation that `env` does not give.
    """
    run = Run(locate_run(workdir, kind, nodes), "routing")
    module = run.own_module(module)
    env = run.own_env(env)
    trainable = make_trainable(run.config(METHODS), module, env)
    if module is not None and run.identity.env not in ("", describe(env)):
        _check_observation(run, trainable)
    return restore_run(run, trainable, str(workdir))


def load_policy(
    source: Policy | PathLike,
    kind: str = "tsp",
    *,
    nodes: int | None = None,
    env: Environment | None = None,
) -> Policy:
    """Finds a 2-opt policy by its built-in name, or in a run directory.

    Args:
        source: A run directory; `light`, `light-untrained`, `paper` or `guided-local-search`; or
            `best-improvement` or `first-improvement`, each also with `-restarts`. A `Policy` is
            returned as it is.
        kind: Which shipped weights to take: those for the `tsp`, `mtsp` or `cvrp`.
        nodes: And those trained on about this many stops; by default, on the fewest.
        env: The variant of `TwoOpt` whose mask the policy obeys.

    Returns:
        The policy.

    Raises:
        InputError: If there is no such policy or run.
    """
    if isinstance(source, Policy):
        return source
    rules = TwoOpt() if env is None else env
    if source in EXPERTS:
        return expert(str(source), rules)
    if source == GUIDED:
        return guided_local_search(rules)
    if source == UNTRAINED:
        shipped = Run(locate_run("light", kind, nodes), "routing")
        trainable = make_trainable(shipped.config(METHODS), None, env)
        return trainable.restored(UNTRAINED, trainable.initial_weights(seed_key(0)))
    if source in SHIPPED or Path(source).exists():
        return restore(source, kind=kind, nodes=nodes, env=env)
    names = ", ".join([*SHIPPED, UNTRAINED, GUIDED, *EXPERTS])
    raise InputError(f"{source}: no such run directory or policy; the policies are {names}")


def _check_observation(run: Run, trainable: Trainable[Policy]) -> None:
    """Refuses an environment that lacks what the module read from the variant it was trained on."""
    try:
        trainable.saved_shapes()
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{run.path}: its module cannot read this environment's observation ({error}). It was "
            f"trained on {run.identity.env}; give that with env= or --env"
        ) from error
