"""Trains a 2-opt policy."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Unpack

from maintlog.core.environment import Environment
from maintlog.io.config import read_config, validate_method
from maintlog.io.files import PathLike
from maintlog.io.runs.trainable import Experiment, TrainOptions
from maintlog.io.runs.training import Trained, train_run
from maintlog.routing.learned_gls.config import LightConfig
from maintlog.routing.pointer.config import RoutingConfig
from maintlog.routing.policies import METHODS, make_trainable

if TYPE_CHECKING:
    from maintlog.core.modules import OwnModule


def train(
    workdir: PathLike,
    config: LightConfig | RoutingConfig | PathLike = "light",
    overrides: Mapping[str, Any] | None = None,
    *,
    module: "OwnModule | None" = None,
    env: Environment | None = None,
    **options: Unpack[TrainOptions],
) -> Trained:
    """Trains a 2-opt policy on generated instances, or resumes the same run.

    A `LightConfig` trains guided local search's edge penalties by evolution strategies. A
    `RoutingConfig` trains the thesis's network by behaviour cloning and policy gradient.

    Args:
        workdir: The run directory.
        config: A preset's name, a TOML file or a config.
        overrides: Changes to it, such as `{"cloning.share": 0.5}`.
        module: Your own network, Linen or NNX. With a `RoutingConfig` it maps one `Instance` and
            `Search` to `[n, n]` logits of moves and a scalar value. With a `LightConfig` it is
            called as `EdgeNetwork` is.
        env: A variant of `TwoOpt`, such as a `Wrapper` of it, whose reward is learned and whose
            mask is obeyed. Its observation must have the fields of `Search`. Episodes last for
            the config's `horizon`. Cloning imitates an expert that knows only lengths.
        **options: `samples` (moves, over all instances) or `minutes`, `seed`, `optimiser`,
            `start_from` (a run directory, `light` or `paper`), `save_seconds` and `on_progress`.

    Returns:
        The run's totals. `restore` gives its policy.

    Raises:
        InputError: If the config is not valid, or the directory holds another run.
        DivergedError: If the loss or a weight stops being finite.
    """
    settings = validate_method(METHODS, *read_config("routing", config, overrides))
    experiment = Experiment(
        domain="routing",
        problem={"kind": settings.problem},
        config=settings,
        trainable=make_trainable(settings, module, env),
        samples=settings.samples,
        module=module,
        env=env,
    )
    return train_run(workdir, experiment, **options)
