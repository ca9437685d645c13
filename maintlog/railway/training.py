"""Trains a model-free policy for a track."""

from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax

from maintlog.core.errors import InputError
from maintlog.core.evaluator import OnProgress
from maintlog.core.keys import seed_key
from maintlog.core.learner import Phase
from maintlog.core.policy import Policy
from maintlog.io.config import as_dict, read_config, validate, validate_method
from maintlog.io.files import PathLike
from maintlog.io.runs.directory import Identity, Run
from maintlog.io.runs.old_training import (
    SAVE_SECONDS,
    Trained,
    choose_budget,
    starting_weights,
    train_in,
)
from maintlog.railway.learners.recurrent import RecurrentConfig
from maintlog.railway.learners.soft import SacConfig
from maintlog.railway.pomdp.environment import Track
from maintlog.railway.pomdp.problem import Problem, load_problem

METHODS: tuple[type[RecurrentConfig | SacConfig], ...] = (RecurrentConfig, SacConfig)


def train(
    problem: Problem | PathLike | None,
    workdir: PathLike,
    config: RecurrentConfig | SacConfig | PathLike = "recurrent",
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
    """Trains in `workdir`, or resumes the same run there. A sample is one decision.

    `problem` is by default the built-in one. A `module` stands in for `recurrent.Memory`, or with
    SAC for `soft.Stack`. The other arguments are as in `routing.train`.
    """
    problem = load_problem(problem)
    settings = validate_method(METHODS, *read_config("railway", config, overrides))
    budget = choose_budget(samples, minutes, settings.samples)
    identity = Identity.of("railway", as_dict(problem), seed, budget, module, start_from)
    network = module or settings.network(Track.of(problem))
    weights = starting_weights(
        lambda key: settings.initial_weights(problem, network, key), seed, start_from
    )
    phases = [Phase(settings.build(problem, network))]
    return train_in(workdir, identity, settings, phases, weights, save_seconds, on_progress)


def restore(
    workdir: PathLike, problem: Problem | PathLike | None = None, module: nn.Module | None = None
) -> Policy:
    """The policy of a run directory. It may face a `problem` with the same actions and horizon."""
    run = Run(workdir, "railway")
    run.check_module(module)
    own = validate(Problem, run.identity.problem, run.path / "run.json")
    if problem is not None and Track.of(load_problem(problem)) != Track.of(own):
        raise InputError(
            f"{workdir}: was trained for {len(own.actions)} actions and a horizon of {own.horizon}"
        )
    config = run.config(METHODS)
    network = module or config.network(Track.of(own))
    shapes = jax.eval_shape(lambda: config.initial_weights(own, network, seed_key(0)))
    return config.policy(str(workdir), own, network, run.weights(shapes))
