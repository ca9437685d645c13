"""Trains a model-free policy for a track, and restores it."""

from collections.abc import Mapping
from typing import Any, Unpack

from maintlog.core.environment import Environment
from maintlog.core.errors import InputError
from maintlog.core.modules import OwnModule
from maintlog.core.policy import Policy
from maintlog.io.config import read_config, validate_method
from maintlog.io.files import PathLike
from maintlog.io.runs.directory import Run
from maintlog.io.runs.trainable import Experiment, Trainable, TrainOptions
from maintlog.io.runs.training import Trained, restore_run, train_run
from maintlog.railway.learners.recurrent import RecurrentConfig, RecurrentTrainable
from maintlog.railway.learners.sac import SacConfig, SacTrainable
from maintlog.railway.learners.scenario import Scenario
from maintlog.railway.pomdp.environment import Track
from maintlog.railway.pomdp.problem import Problem, load_problem

METHODS: tuple[type[RecurrentConfig | SacConfig], ...] = (RecurrentConfig, SacConfig)


def train(
    problem: Problem | PathLike | None,
    workdir: PathLike,
    config: RecurrentConfig | SacConfig | PathLike = "recurrent",
    overrides: Mapping[str, Any] | None = None,
    *,
    module: OwnModule | None = None,
    env: Environment | None = None,
    **options: Unpack[TrainOptions],
) -> Trained:
    """Learns a policy from measurements and rewards, or resumes the same run.

    The methods are a recurrent actor-critic (`RecurrentConfig`) and Arcieri et al.'s soft
    actor-critic (`SacConfig`). A sample is one decision. If the problem has a posterior, each
    episode follows one of its models, and the learner is not told which.

    Args:
        problem: A problem or its file; None for the built-in one.
        workdir: The run directory.
        config: The preset `recurrent`, `sac` or `sac-paper`, a TOML file, or a config.
        overrides: Changes to the config, such as `{"learner.batch": 64}`.
        module: Your own network, Linen or NNX, in place of `Memory`, or with SAC of `Stack`. Their
            docstrings say how it is called.
        env: Your own variant of `Track.of(problem)`, as `Track` describes. The learner maximises
            its reward, which is in the problem's units, and reads all that it observes.
        **options: `samples` or `minutes`, `seed`, `optimiser`, `start_from`, `save_seconds` and
            `on_progress`, as `TrainOptions` describes them.

    Returns:
        The run's totals of samples, updates and seconds.

    Raises:
        InputError: If an argument cannot be used, or `workdir` holds another run.
        DivergedError: If the loss or a weight stops being finite.
    """
    problem = load_problem(problem)
    values, origin = read_config("railway", config, overrides)
    settings = validate_method(METHODS, values, origin)
    scenario = Scenario.of(problem, env)
    experiment = Experiment(
        domain="railway",
        problem=scenario.record(),
        config=settings,
        trainable=_trainable(settings, scenario, module),
        samples=settings.samples,
        module=module,
        env=env,
    )
    return train_run(workdir, experiment, **options)


def restore(
    workdir: PathLike,
    problem: Problem | PathLike | None = None,
    module: OwnModule | None = None,
    *,
    env: Environment | None = None,
) -> Policy:
    """The trained policy of a run directory.

    Args:
        workdir: A run directory of `train`.
        problem: One that the policy is to face, which is checked to have the same number of
            actions and the same horizon as the run's own.
        module: The one that `train` was given, if any.
        env: A variant that the policy is to face, which is checked to observe all that the policy
            reads. A policy that was trained without extra features ignores any.

    Returns:
        A batched policy that takes the likeliest action, named after `workdir`.

    Raises:
        InputError: If the run cannot be read, or `problem`, `module` or `env` does not fit it.
    """
    run = Run(workdir, "railway")
    module = run.own_module(module)
    trained_on = Scenario.of_run(run)
    track = Track.of(trained_on.problem)
    if problem is not None and Track.of(load_problem(problem)) != track:
        raise InputError(
            f"{workdir}: was trained for {track.actions} actions and a horizon of {track.horizon}"
        )
    if env is not None:
        trained_on.check_extra_features(Scenario.of(trained_on.problem, env).extra_features)
    trainable = _trainable(run.config(METHODS), trained_on, module)
    return restore_run(run, trainable, str(workdir))


def _trainable(
    config: RecurrentConfig | SacConfig, scenario: Scenario, module: OwnModule | None
) -> Trainable[Policy]:
    if isinstance(config, SacConfig):
        return SacTrainable(config, scenario, module)
    return RecurrentTrainable(config, scenario, module)
