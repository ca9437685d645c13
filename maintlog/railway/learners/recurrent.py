"""The default learner: an LSTM actor-critic that knows no model."""

import dataclasses
from typing import Literal

import chex
import jax
import jax.numpy as jnp
import optax
from jax import Array

from maintlog.agents.actor import Actor, Decision, sample_stages
from maintlog.agents.actor_critic import ActorCritic, actor_critic
from maintlog.agents.on_policy import Task
from maintlog.agents.optimiser import Adam
from maintlog.core.environment import PyTree
from maintlog.core.learner import Phase
from maintlog.core.modules import OwnModule, as_linen
from maintlog.core.policy import Policy
from maintlog.core.settings import Count, Settings, Width
from maintlog.io.runs.trainable import Trainable
from maintlog.railway.learners.networks import Memory
from maintlog.railway.learners.scenario import Scenario
from maintlog.railway.learners.units import ScaledReward, Units
from maintlog.railway.pomdp.belief import NO_ACTION, Seen
from maintlog.railway.pomdp.environment import make_params

_SCALAR_INPUTS = 5
# One input is this to the power of the periods left. It tells the last few apart, in which repairs
# stop paying.
_ENDING_DECAY = 0.7
# A whole episode's return is about this many units of reward, so the network's output stays near 1.
_VALUE_SCALE = 10


@dataclasses.dataclass(frozen=True)
class RecurrentConfig(Settings):
    """The default learner: advantage actor-critic with an LSTM, trained on whole episodes.

    It sees measurements, its own actions and the time, and is given no model.

    Attributes:
        method: Names this learner in a config file.
        samples: The default budget, in decisions.
        width: Of each layer of `Memory`.
        learner: The actor-critic's settings. Its `discount` multiplies the problem's, and its
            `window` is not used, as an update plays whole episodes.
    """

    method: Literal["recurrent"] = "recurrent"
    samples: Count = 200_000_000
    width: Width = 32
    learner: ActorCritic = ActorCritic(
        batch=256,
        discount=1.0,
        trace=0.85,
        huber=100.0,
        entropy_weight=0.06,
        entropy_decay=0.05,
        adam=Adam(0.01, 0.03, max_norm=1.0),
    )


class RecurrentTrainable(Trainable[Policy]):
    """The recurrent actor-critic, set up for one scenario."""

    def __init__(
        self, config: RecurrentConfig, scenario: Scenario, module: OwnModule | None
    ) -> None:
        self._config = config
        self._scenario = scenario
        self._problem = scenario.problem
        self._actions = len(self._problem.actions)
        self._units = Units.of(self._problem)
        self._network = Memory(config.width, self._actions) if module is None else as_linen(module)

    def initial_weights(self, key: Array) -> PyTree:
        features = _SCALAR_INPUTS + self._actions + self._scenario.extra_features
        inputs = jnp.zeros((1, features))
        weights = self._network.init(key, inputs, None)
        jax.eval_shape(self._apply, weights, inputs, None)  # Refuses a module of other shapes.
        return weights

    def phases(self, optimiser: optax.GradientTransformation | None) -> list[Phase]:
        env = ScaledReward(self._scenario.env, self._units.reward)
        task = Task(self._actor(greedy=False), env, params=make_params(self._problem))
        settings = dataclasses.replace(
            self._config.learner,
            window=self._problem.horizon + 1,  # A window's last step only bootstraps.
            discount=self._config.learner.discount * self._problem.discount,
        )
        return [Phase(actor_critic(task, settings, optimiser))]

    def restored(self, name: str, weights: PyTree) -> Policy:
        """The policy that takes the actor's likeliest action."""
        return self._actor(greedy=True).policy(name, weights)

    def _actor(self, greedy: bool) -> Actor:
        """Its memory is the network's state."""

        def start(weights: PyTree, params: PyTree, observations: Seen) -> PyTree:
            _, _, state_shapes = jax.eval_shape(self._forward, weights, None, observations)
            return jax.tree.map(jnp.zeros_like, state_shapes)

        def decide(
            weights: PyTree,
            params: PyTree,
            state: PyTree,
            observations: Seen,
            keys: Array,
            forced: Array | None,
        ) -> tuple[Decision, PyTree]:
            logits, value, state = self._forward(weights, state, observations)
            if greedy:
                forced = logits.argmax(axis=-1)[:, None]
            allowed = jnp.ones(logits.shape, bool)
            decision = sample_stages(1, lambda *_: logits, lambda *_: allowed, keys, forced, value)
            return decision, state

        return Actor(decide, start=start)

    def _forward(
        self, weights: PyTree, state: PyTree, observations: Seen
    ) -> tuple[Array, Array, PyTree]:
        """`[B, A]` logits, `[B]` values and the network's next state."""
        share_left = 1 - observations.time / self._problem.horizon
        inputs = self._inputs(observations, share_left)
        logits, raw_value, state = self._apply(weights, inputs, state)
        # The value shrinks with the time left, and is exactly 0 at the horizon.
        value = _VALUE_SCALE * raw_value * jnp.sqrt(jnp.maximum(share_left, 0))
        return logits, value, state

    def _apply(self, weights: PyTree, inputs: Array, state: PyTree) -> tuple[Array, Array, PyTree]:
        """The network's outputs, which must have the shapes that `Memory` states."""
        outputs: PyTree = self._network.apply(weights, inputs, state)
        logits, raw_value, state = outputs
        chex.assert_shape(logits, (len(inputs), self._actions))
        chex.assert_shape(raw_value, (len(inputs),))
        chex.assert_tree_shape_prefix(state, (len(inputs),))
        return logits, raw_value, state

    def _inputs(self, observations: Seen, share_left: Array) -> Array:
        """`[B, F]`, as `Memory` lists them."""
        has_previous = observations.last_action != NO_ACTION
        change = (observations.measurement - observations.previous) * has_previous
        periods_left = self._problem.horizon - observations.time
        scalars = [
            self._units.squash(observations.measurement),
            self._units.squash(observations.previous),
            jnp.arcsinh(change / self._units.wear) / 2,
            share_left,
            _ENDING_DECAY**periods_left,
        ]
        last_action = jax.nn.one_hot(observations.last_action, self._actions)
        extra = jax.vmap(self._scenario.extra_inputs)(observations)
        return jnp.concatenate([jnp.stack(scalars, axis=-1), last_action, extra], axis=-1)
