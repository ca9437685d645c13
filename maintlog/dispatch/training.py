"""Trains a dispatch policy."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Unpack

from maintlog.core.environment import Environment
from maintlog.core.errors import InputError
from maintlog.dispatch.exact.policy import NOT_TRAINED, Exact
from maintlog.dispatch.planner.config import Planning
from maintlog.dispatch.planner.training import PlannerMethod
from maintlog.dispatch.policies import METHODS, describe_problem
from maintlog.dispatch.problem.network import Network
from maintlog.dispatch.problem.network_files import load_network
from maintlog.dispatch.qrdqn.config import QLearning
from maintlog.dispatch.qrdqn.training import QLearningMethod
from maintlog.io.config import read_config, validate_method
from maintlog.io.files import PathLike
from maintlog.io.runs.trainable import Experiment, Trainable, TrainOptions
from maintlog.io.runs.training import Trained, train_run

if TYPE_CHECKING:
    from maintlog.core.modules import OwnModule


def train(
    network: Network | PathLike | None,
    workdir: PathLike,
    config: Planning | QLearning | PathLike | None = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    module: "OwnModule | None" = None,
    env: Environment | None = None,
    **options: Unpack[TrainOptions],
) -> Trained:
    """Trains a policy in `workdir`, or resumes the same run there.

    The planner learns by actor-critic on regret, by default from the shipped weights. `qrdqn` is
    nQR-DDQN (thesis Algorithm 3), which knows no model and learns for one engineer.

    Args:
        network: A network, a preset's name or a file. None trains a planner on varied generated
            networks.
        workdir: The run directory.
        config: A preset's name, a TOML file or a config. By default `planner`, or with a
            `module`, `qrdqn`.
        overrides: Changes to it, such as `{"learner.batch": 128}`.
        module: Your own Flax module, Linen or NNX. For `qrdqn` it maps one observation to
            `[quantiles, M + 1]` returns. For `planner` it maps a batch of `Inputs` to `[B, M + 1]`
            logits and `[B]` values, as `PlannerNetwork` does.
        env: Your own variant of `Maintenance`, usually a `Wrapper` of it. `qrdqn` learns from its
            reward, and the planner adds its extra cost to the regret. The config's `horizon`
            replaces its own.
        **options: `samples` (periods, over all episodes) or `minutes`, `seed`, `optimiser`,
            `start_from`, `save_seconds` and `on_progress`; see `TrainOptions`.

    Returns:
        The run's totals. `restore` gives its policy, and `evaluate` accepts `workdir`.

    Raises:
        InputError: If a setting cannot be used, or `workdir` holds another run.
        DivergedError: If the loss or a weight stops being finite.
    """
    network = None if network is None else load_network(network)
    default_config = "planner" if module is None else "qrdqn"
    values, origin = read_config("dispatch", config or default_config, overrides)
    settings = validate_method(METHODS, values, origin)
    if isinstance(settings, Exact):
        raise InputError(NOT_TRAINED)
    method: Trainable
    if isinstance(settings, Planning):
        method = PlannerMethod(settings, network, module, env)
    else:
        method = QLearningMethod(settings, network, module, env)
    experiment = Experiment(
        domain="dispatch",
        problem=describe_problem(network),
        config=settings,
        trainable=method,
        samples=settings.samples,
        module=module,
        env=env,
    )
    return train_run(workdir, experiment, **options)
