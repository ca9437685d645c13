"""Trains a stock learner on a researcher's environment, and restores its policy."""

from collections.abc import Mapping
from typing import Any, TypeAlias, Unpack

from maintlog.core.environment import Environment, PyTree
from maintlog.core.errors import InputError
from maintlog.core.modules import OwnModule, as_linen
from maintlog.core.policy import Policy
from maintlog.custom.actor_critic import ActorCriticConfig, ActorCriticMethod
from maintlog.custom.problem import Problem, Record, make_problem
from maintlog.custom.qrdqn import QRDQNConfig, QRDQNMethod
from maintlog.io.config import as_dict, read_config, validate, validate_method
from maintlog.io.files import PathLike
from maintlog.io.runs.directory import Run
from maintlog.io.runs.trainable import Experiment, Trainable, TrainOptions
from maintlog.io.runs.training import Trained, restore_run, train_run
from maintlog.io.runs.user_code import find

Config: TypeAlias = ActorCriticConfig | QRDQNConfig

_DOMAIN = "custom"
_CONFIGS: tuple[type[Config], ...] = (ActorCriticConfig, QRDQNConfig)


def train(
    env: Environment,
    workdir: PathLike,
    config: Config | PathLike = "actor-critic",
    overrides: Mapping[str, Any] | None = None,
    *,
    params: PyTree = None,
    horizon: int | None = None,
    discount: float | None = None,
    module: OwnModule | None = None,
    **options: Unpack[TrainOptions],
) -> Trained:
    """Trains a policy for your own environment in `workdir`, or resumes the same run there.

    The policy maximises the sum of `discount**t * reward` over `horizon` steps, or until the
    episode terminates. It sees the observation at `Level.OBSERVED`, and the time. Batches are
    split over all devices.

    Args:
        env: The rules. Its `truncated` flag is not used.
        workdir: The run directory.
        config: `actor-critic`, `qrdqn`, a TOML file or a config.
        overrides: Changes to it, such as `{"learner.batch": 256}`.
        params: The arrays that the functions of `env` are given.
        horizon: Steps in an episode. By default `env.horizon`.
        discount: Per step. By default `env.discount`, or else 1.
        module: Your own Linen or NNX network; see `ActorCriticConfig` and `QRDQNConfig`.
        **options: The budget, the seed and the rest of `maintlog.TrainOptions`.

    Returns:
        The run's totals.

    Raises:
        InputError: If `env` gives the wrong shapes, or `workdir` holds another run.
    """
    problem = make_problem(env, params, horizon, discount)
    settings = validate_method(_CONFIGS, *read_config(_DOMAIN, config, overrides))
    method = _method(settings, problem, module)
    record = as_dict(problem.record)
    experiment = Experiment(_DOMAIN, record, settings, method, settings.samples, module, env)
    return train_run(workdir, experiment, **options)


def restore(
    workdir: PathLike,
    env: Environment | None = None,
    *,
    params: PyTree = None,
    module: OwnModule | None = None,
) -> Policy:
    """The policy of a run directory.

    Inside `maintlog.importing`, what is not given is looked for in the imported code.

    Args:
        workdir: A directory of `train`.
        env: The one that it was trained on, or another with the same observations and actions.
        params: The arrays that the functions of `env` are given.
        module: The network that it was trained with, if that was your own.

    Returns:
        A policy for `evaluate` or `core.rollout`. Its memory is the number of steps taken.

    Raises:
        InputError: If the run needs code that is not at hand, or does not fit `env`.
    """
    run = Run(workdir, _DOMAIN)
    problem = trained_problem(workdir, env, params)
    method = _method(run.config(_CONFIGS), problem, run.own_module(module))
    return restore_run(run, method, str(workdir))


def trained_problem(workdir: PathLike, env: Environment | None, params: PyTree) -> Problem:
    """The problem of a run, with `env` and `params` in place of its own where they are given."""
    run = Run(workdir, _DOMAIN)
    record = validate(Record, run.identity.problem, run.path / "run.json")
    env = run.own_env(env)
    params = find(record.params) if params is None else params
    for name, needed, found in (("env", run.identity.env, env), ("params", record.params, params)):
        if needed and found is None:
            raise InputError(
                f"{workdir}: trained on {needed}; restore it with {name}=, "
                "or name the code that defines it with --import"
            )
    return make_problem(env, params, record.horizon, record.discount)


def _method(config: Config, problem: Problem, module: OwnModule | None) -> Trainable[Policy]:
    own = None if module is None else as_linen(module)
    if isinstance(config, QRDQNConfig):
        return QRDQNMethod(config, problem, own)
    return ActorCriticMethod(config, problem, own)
