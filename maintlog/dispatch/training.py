"""Trains a dispatch policy."""

from collections.abc import Mapping
from typing import Any

import flax.linen as nn

from maintlog.core.errors import InputError
from maintlog.core.evaluator import OnProgress
from maintlog.dispatch.exact.policy import Exact
from maintlog.dispatch.planner.training import SHIPPED, Planning
from maintlog.dispatch.policies import METHODS, describe_problem
from maintlog.dispatch.problem.network import Network
from maintlog.dispatch.problem.network_files import load_network
from maintlog.dispatch.qrdqn.training import QLearning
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


def train(
    network: Network | PathLike | None,
    workdir: PathLike,
    config: Planning | QLearning | PathLike | None = None,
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
        network: None trains a planner on varied generated networks.
        workdir: The run directory.
        config: A preset's name, a TOML file or a config. By default `planner`, or with a
            `module`, `qrdqn`.
        overrides: Changes to it, such as `{"learner.batch": 128}`.
        samples: A budget of periods, over all episodes. By default the config's.
        minutes: A budget of training time instead.
        seed: Decides the first weights and the luck.
        module: Your own network. For `qrdqn` it maps an `Observation` to `[quantiles, M + 1]`
            returns; for `planner` it stands in for `PlannerNetwork`.
        start_from: A run directory whose weights training starts from.
        save_seconds: Training time between checkpoints.
        on_progress: Is called after each chunk of updates.
    """
    network = None if network is None else load_network(network)
    preset = config or ("qrdqn" if module else "planner")
    settings = validate_method(METHODS, *read_config("dispatch", preset, overrides))
    if isinstance(settings, Exact):
        raise InputError("an exact policy is not trained; use dispatch solve")
    budget = choose_budget(samples, minutes, settings.samples)
    identity = Identity.of("dispatch", describe_problem(network), seed, budget, module, start_from)
    if isinstance(settings, Planning) and not (settings.fresh or module or start_from):
        start_from = SHIPPED
    module = module or settings.module()
    phases = settings.phases(network, module)
    weights = starting_weights(
        lambda key: settings.initial_weights(network, module, key), seed, start_from
    )
    return train_in(workdir, identity, settings, phases, weights, save_seconds, on_progress)
