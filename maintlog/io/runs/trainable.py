"""The one protocol behind every domain's `train` and `restore`."""

import dataclasses
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypedDict, TypeVar

import jax
from jax import Array

from maintlog.core.environment import Environment, PyTree
from maintlog.core.evaluator import OnProgress
from maintlog.core.keys import seed_key
from maintlog.core.learner import Phase
from maintlog.core.settings import Settings
from maintlog.io.files import PathLike

if TYPE_CHECKING:
    import optax

    from maintlog.core.modules import OwnModule

Restored_co = TypeVar("Restored_co", covariant=True)


class Trainable(Protocol[Restored_co]):
    """A method, set up for one problem: what to train, and what its weights become.

    A subclass defines the first three functions, and overrides the others where it needs to.
    """

    def initial_weights(self, key: Array) -> PyTree:
        """Fresh weights. It is jitted."""

    def phases(self, optimiser: "optax.GradientTransformation | None") -> Sequence[Phase]:
        """What the training loop runs. An `optimiser` takes the place of the config's."""

    def restored(self, name: str, weights: PyTree) -> Restored_co:
        """The policy or model of trained weights. `name` is its label in results."""

    def start(self, weights: PyTree) -> PyTree:
        """Adds to the first weights what is fitted without gradients."""
        return weights

    def finish(self, weights: PyTree) -> PyTree:
        """The weights of the last checkpoint, from those that were trained."""
        return weights

    def saved_shapes(self) -> PyTree:
        """The shapes and types of what `finish` gives."""
        return jax.eval_shape(self.initial_weights, seed_key(0))

    def optional_weights(self) -> Collection[str]:
        """The names of layers that may be in just one of this model and the one it starts from."""
        return ()

    def starting_run(self, start_from: PathLike | None) -> PathLike | None:
        """The run directory whose weights training starts from, given the user's `start_from`."""
        return start_from


@dataclasses.dataclass(frozen=True)
class Experiment:
    """What a domain asks to have trained.

    Attributes:
        domain: The name that the run records, and by which other domains refuse it.
        problem: Plain data that tells this problem from another.
        config: It is saved as `config.toml`.
        trainable: The method, set up for the problem with `module` and `env`.
        samples: The budget where the user gives none.
        module: A researcher's own network, as it was given.
        env: A researcher's own environment.
    """

    domain: str
    problem: dict[str, Any]
    config: Settings
    trainable: Trainable[Any]
    samples: int
    module: "OwnModule | None" = None
    env: Environment | None = None


class TrainOptions(TypedDict, total=False):
    """The keyword arguments that every `train` shares.

    Attributes:
        samples: The budget, in steps of one environment or in examples. By default the config's.
        minutes: A budget of training time instead, which leaves out compilation.
        seed: Decides the first weights and all random numbers. By default 0.
        optimiser: Any of optax's, in place of the config's. Its schedules count gradient steps.
        start_from: A run directory whose weights training starts from.
        save_seconds: Training time between checkpoints. By default 20.
        on_progress: Is told the fraction done and the metrics, after each chunk of updates.
    """

    samples: int | None
    minutes: float | None
    seed: int
    optimiser: "optax.GradientTransformation | None"
    start_from: PathLike | None
    save_seconds: float
    on_progress: OnProgress | None
