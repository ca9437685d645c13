"""Trains a 2-opt policy."""

from collections.abc import Mapping
from typing import Any

import flax.linen as nn

from maintlog.agents.cloning import cloning
from maintlog.agents.on_policy import Task
from maintlog.agents.policy_gradient import policy_gradient
from maintlog.core.evaluator import OnProgress
from maintlog.core.learner import Phase
from maintlog.io.config import read_config, validate_method
from maintlog.io.files import PathLike
from maintlog.io.runs.directory import Identity
from maintlog.io.runs.old_training import (
    SAVE_SECONDS,
    Trained,
    choose_budget,
    starting_weights,
    train_in,
)
from maintlog.routing.baselines.experts import expert
from maintlog.routing.learned_gls.config import LightConfig, light_phases
from maintlog.routing.pointer.actor import make_actor
from maintlog.routing.pointer.config import RoutingConfig
from maintlog.routing.policies import METHODS, initial_weights, locate
from maintlog.routing.two_opt.environment import TwoOpt


def train(
    workdir: PathLike,
    config: LightConfig | RoutingConfig | PathLike = "light",
    overrides: Mapping[str, Any] | None = None,
    *,
    samples: int | None = None,
    minutes: float | None = None,
    seed: int = 0,
    module: nn.Module | None = None,
    start_from: PathLike | None = None,
    save_seconds: float = SAVE_SECONDS,
    on_progress: OnProgress | None = None,
) -> Trained:
    """Trains in `workdir`, or resumes the same run there.

    Args:
        workdir: The run directory.
        config: A preset's name, a TOML file or a config.
        overrides: Changes to it, such as `{"cloning.share": 0.5}`.
        samples: A budget of moves, over all instances. By default the config's.
        minutes: A budget of training time instead.
        seed: Decides the first weights, the instances and the moves.
        module: Your own network; see `actors.make_actor` and `light.EdgeNetwork`.
        start_from: A run directory, `light` or `paper`, whose weights training starts from.
        save_seconds: Training time between checkpoints.
        on_progress: Is called after each chunk of updates.
    """
    settings = validate_method(METHODS, *read_config("routing", config, overrides))
    budget = choose_budget(samples, minutes, settings.samples)
    identity = Identity.of("routing", {"kind": settings.problem}, seed, budget, module, start_from)
    network = module or settings.network()
    weights = starting_weights(
        lambda key: initial_weights(settings, network, key),
        seed,
        locate(start_from, settings.problem) if start_from else None,
        new=["embed_demand"],
    )
    return train_in(
        workdir, identity, settings, _phases(settings, network), weights, save_seconds, on_progress
    )


def _phases(config: LightConfig | RoutingConfig, network: nn.Module) -> list[Phase]:
    if isinstance(config, LightConfig):
        return light_phases(config, network)
    env = TwoOpt(config.horizon)
    task = Task(make_actor(network, env, config.teacher_forcing), env, config.generate)
    return [
        cloning(task, expert(f"{config.expert}-restarts", env), config.cloning),
        *policy_gradient(task, config.policy_gradient, 1 - config.cloning.share),
    ]
