"""Evolution strategies, for small policies whose choices pay off hundreds of steps later."""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.flatten_util import ravel_pytree

from maintlog.agents.optimiser import Adam, choose_optimiser
from maintlog.core import mesh
from maintlog.core.environment import PyTree
from maintlog.core.keys import fold_each
from maintlog.core.learner import Learner, LearnerState, Metrics
from maintlog.core.settings import Positive, Settings, Size


@dataclasses.dataclass(frozen=True)
class Evolution(Settings):
    """Settings of the learner.

    Attributes:
        pairs: In each update, this many pairs of opposite changes to the weights are tried.
        spread: The changes' standard deviation.
    """

    pairs: Size = 16
    spread: Positive = 0.1
    adam: Adam = Adam(learning_rate=0.03, decay=0.2)


def evolution(
    cost: Callable[[PyTree, Array], Array],
    steps: int,
    config: Evolution,
    optimiser: optax.GradientTransformation | None = None,
) -> Learner:
    """Minimises `cost(weights, key)`, an episode of `steps` steps. A pair shares its key."""

    def init(weights: PyTree, key: Array) -> LearnerState:
        return LearnerState(weights, choose_optimiser(optimiser, config.adam).init(weights), ())

    def update(state: LearnerState, key: Array, progress: Array) -> tuple[LearnerState, Metrics]:
        flat, unravel = ravel_pytree(state.weights)
        keys = mesh.row_keys(key, config.pairs)
        changes = jax.vmap(lambda key: jax.random.normal(key, flat.shape))(fold_each(keys, 0))
        tried = flat + config.spread * jnp.concatenate([changes, -changes])
        episodes = jnp.tile(fold_each(keys, 1), 2)
        up, down = jax.vmap(lambda row, key: cost(unravel(row), key))(tried, episodes).reshape(
            2, -1
        )
        # Squashed, so that one bad episode does not decide the step.
        worse = jnp.tanh((up - down) / (2 * mesh.average(jnp.abs(up - down).mean()) + 1e-12))
        grads = unravel(mesh.average(worse @ changes / len(changes)))
        stepped = choose_optimiser(optimiser, config.adam).step(
            state.weights, state.shared, grads, progress
        )
        return LearnerState(*stepped, ()), {"loss": jnp.mean(up + down) / 2}

    return Learner(init, update, 2 * config.pairs * steps, mesh.even_split(config.pairs, 1))
