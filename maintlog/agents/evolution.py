"""Evolution strategies, for small policies whose choices pay off hundreds of steps later."""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.flatten_util import ravel_pytree

from maintlog.agents.optimiser import Adam, Objective, choose_optimiser
from maintlog.core import mesh
from maintlog.core.environment import PyTree
from maintlog.core.keys import fold_each, ordinary
from maintlog.core.learner import Learner, LearnerState, Metrics
from maintlog.core.settings import Positive, Settings, Size

_PERTURBATION_STREAM, _EPISODE_STREAM = range(2)


@dataclasses.dataclass(frozen=True)
class Evolution(Settings):
    """Settings of evolution strategies.

    Attributes:
        pairs: In each update, this many pairs of opposite perturbations of the weights are tried.
        spread: The perturbations' standard deviation.
        adam: The optimiser.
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
    """Evolution strategies with antithetic sampling (Salimans et al., 2017).

    The two episodes of a pair have common random numbers.

    Args:
        cost: `(weights, key) -> scalar`, the cost of one episode, which need have no gradient.
        steps: The samples that an episode counts for.
        config: The settings.
        optimiser: One of optax's, in place of `config.adam`.

    Returns:
        A learner whose `loss` is the mean cost of the perturbed weights.
    """
    descent = choose_optimiser(optimiser, config.adam)

    def init(weights: PyTree, key: Array) -> LearnerState:
        return LearnerState(weights, descent.init(weights), ())

    def update(state: LearnerState, key: Array, progress: Array) -> tuple[LearnerState, Metrics]:
        centre, unravel = ravel_pytree(state.weights)
        keys = mesh.row_keys(key, config.pairs)
        noise_keys = fold_each(keys, _PERTURBATION_STREAM)
        noise = jax.vmap(lambda key: jax.random.normal(key, centre.shape))(noise_keys)
        perturbations = config.spread * jnp.concatenate([noise, -noise])
        episode_keys = ordinary(jnp.tile(fold_each(keys, _EPISODE_STREAM), 2))

        def costs_around(weights: PyTree) -> Array:
            population = jax.vmap(unravel)(ravel_pytree(weights)[0] + perturbations)
            return jax.vmap(cost)(population, episode_keys)

        costs = costs_around(state.weights)
        differences = jnp.subtract(*costs.reshape(2, -1))
        typical_difference = mesh.average(jnp.abs(differences).mean())
        # Squashed, so that one bad episode does not decide the step.
        shaped = jnp.tanh(differences / (2 * typical_difference + 1e-12))
        grads = unravel(mesh.average(shaped @ noise / len(noise)))
        objective = Objective(costs.mean(), lambda weights: costs_around(weights).mean())
        weights, moments = descent.step(state.weights, state.shared, grads, progress, objective)
        return LearnerState(weights, moments, ()), {"loss": objective.value}

    return Learner(init, update, 2 * config.pairs * steps, mesh.even_split(config.pairs, 1))
