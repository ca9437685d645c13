"""The paper's learner: soft actor-critic on a window of measurements."""

import dataclasses
from typing import Annotated, Literal

import chex
import jax
import jax.numpy as jnp
import optax
from annotated_types import MaxLen, MinLen
from flax import nnx
from jax import Array

from maintlog.agents import sac
from maintlog.core.environment import PyTree
from maintlog.core.learner import Phase
from maintlog.core.modules import OwnModule, as_linen
from maintlog.core.policy import Policy
from maintlog.core.settings import Count, Positive, Settings, Width
from maintlog.io.runs.trainable import Trainable
from maintlog.railway.learners.networks import Stack
from maintlog.railway.learners.scenario import Scenario
from maintlog.railway.learners.units import ScaledReward, Units
from maintlog.railway.pomdp.belief import Model, Seen
from maintlog.railway.pomdp.environment import make_params

_SCALAR_INPUTS = 2
_EXAMPLE_BATCH = 2  # More than 1, so that a module which loses the batch axis is caught.


@dataclasses.dataclass(frozen=True)
class SacConfig(Settings):
    """Discrete soft actor-critic with LSTM networks: Arcieri et al.'s Algorithm 1.

    It sees the latest measurements and their times.

    Attributes:
        method: Names this learner in a config file.
        samples: The default budget, in decisions.
        widths: Of the LSTM layers of `Stack`.
        actions: Whether it also sees its past actions.
        beliefs: Whether it also sees the Bayes filter's beliefs, for which it needs the model.
            Of a posterior it uses the mean.
        reward_scale: Rewards are divided by the order of magnitude of the problem's costs, and
            then multiplied by this.
        unscaled: If true, the measurement, the period's number and the reward enter as they are,
            as in the authors' code. Only `reward_scale` still applies.
        learner: The settings of soft actor-critic, with the length of the window.
    """

    method: Literal["sac"] = "sac"
    samples: Count = 3_000_000
    widths: Annotated[tuple[Width, ...], MinLen(1), MaxLen(8)] = (100, 100, 100)
    actions: bool = False
    beliefs: bool = False
    reward_scale: Positive = 1.0
    unscaled: bool | None = None  # A run records no None, so one without this key can resume.
    learner: sac.SAC = sac.SAC()


class SacTrainable(Trainable[Policy]):
    """Soft actor-critic, set up for one scenario."""

    def __init__(self, config: SacConfig, scenario: Scenario, module: OwnModule | None) -> None:
        self._config = config
        self._scenario = scenario
        self._problem = scenario.problem
        self._actions = len(self._problem.actions)
        self._units = Units.of(self._problem)
        self._network = Stack(config.widths, self._actions) if module is None else as_linen(module)
        self._copies_start_equal = isinstance(module, nnx.Module)

    def initial_weights(self, key: Array) -> PyTree:
        windows = jnp.zeros((self._config.learner.window, _EXAMPLE_BATCH, self._features()))
        weights = sac.initial_weights(self._network, windows, key)
        outputs = jax.eval_shape(self._network.apply, weights["actor"], windows)
        chex.assert_shape(outputs, (_EXAMPLE_BATCH, self._actions))
        if self._copies_start_equal:
            # Equal critics would stay equal, and their minimum would correct no overestimate.
            first, second = weights["critics"]
            weights["critics"] = [first, _shuffle_kernels(second, key)]
        return weights

    def phases(self, optimiser: optax.GradientTransformation | None) -> list[Phase]:
        unit = 1.0 if self._config.unscaled else self._units.reward
        env = ScaledReward(self._scenario.env, unit / self._config.reward_scale)
        learner = sac.sac(
            env,
            make_params(self._problem),
            self._problem.horizon,
            self._network,
            self._encoder(),
            self._config.learner,
            optimiser,
        )
        return [Phase(learner)]

    def restored(self, name: str, weights: PyTree) -> Policy:
        """The policy that takes the actor's likeliest action."""
        window = self._config.learner.window
        return sac.windowed_policy(
            name, self._network, self._encoder(), window, weights, greedy=True
        )

    def _features(self) -> int:
        """The length of the input that `_encoder` makes."""
        features = _SCALAR_INPUTS + self._scenario.extra_features
        if self._config.actions:
            features += self._actions
        if self._config.beliefs:
            features += self._problem.states
        return features

    def _encoder(self) -> sac.ObservationEncoder:
        """Makes the inputs that `Stack` lists. Its memory is the belief, if that is one of them."""
        model = Model.of(self._problem) if self._config.beliefs else None

        def encode(belief: PyTree, observation: Seen) -> tuple[Array, PyTree]:
            parts = [self._measurement_and_time(observation)]
            if self._config.actions:
                parts.append(jax.nn.one_hot(observation.last_action, self._actions))
            if model is not None:
                belief = model.update(belief, observation)
                parts.append(belief)
            parts.append(self._scenario.extra_inputs(observation))
            return jnp.concatenate(parts), belief

        if model is None:
            return sac.ObservationEncoder(encode)
        return sac.ObservationEncoder(encode, model.start)

    def _measurement_and_time(self, observation: Seen) -> Array:
        if self._config.unscaled:
            return jnp.stack([observation.measurement, observation.time])
        share_left = 1 - observation.time / self._problem.horizon
        return jnp.stack([self._units.squash(observation.measurement), share_left])


def _shuffle_kernels(weights: PyTree, key: Array) -> PyTree:
    """Permutes the rows of each matrix, which makes another draw of any usual initialiser."""
    leaves, structure = jax.tree.flatten(weights)
    shuffled = [
        jax.random.permutation(own_key, leaf, axis=-2) if leaf.ndim > 1 else leaf
        for own_key, leaf in zip(jax.random.split(key, len(leaves)), leaves, strict=True)
    ]
    return jax.tree.unflatten(structure, shuffled)
