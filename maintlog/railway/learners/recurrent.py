"""The default learner: an LSTM actor-critic that knows no model."""

import dataclasses
from typing import Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from maintlog.agents.actor import Actor, Decision, sample_stages
from maintlog.agents.actor_critic import ActorCritic, actor_critic
from maintlog.agents.layers import Dense
from maintlog.agents.on_policy import Task
from maintlog.agents.optimiser import Adam
from maintlog.core.environment import PyTree
from maintlog.core.learner import Learner
from maintlog.core.policy import Policy
from maintlog.core.settings import Count, Settings, Width
from maintlog.core.xla.lstm import cell_step
from maintlog.railway.learners.units import Units
from maintlog.railway.pomdp.belief import FIRST, Seen
from maintlog.railway.pomdp.environment import Track, make_params
from maintlog.railway.pomdp.problem import Problem


class Memory(nn.Module):
    """An LSTM cell. Maps `[B, F]` inputs and its state to logits, a value and the next state."""

    width: int
    actions: int

    @nn.compact
    def __call__(self, inputs: Array, state: PyTree) -> tuple[Array, Array, PyTree]:
        if state is None:
            state = (jnp.zeros((len(inputs), self.width)),) * 2
        seen = nn.relu(Dense(self.width)(inputs))
        state = cell_step(Dense(4 * self.width)(jnp.concatenate([seen, state[0]], -1)), state[1])
        hidden = nn.relu(Dense(self.width)(jnp.concatenate([seen, state[0]], -1)))
        outputs = Dense(self.actions + 1, kernel_init=nn.initializers.zeros)(hidden)
        return outputs[:, 1:], outputs[:, 0], state


@dataclasses.dataclass(frozen=True)
class RecurrentConfig(Settings):
    """The default learner. It sees measurements, its own actions and the time.

    An update plays whole episodes, so `learner.window` is not used.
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

    def network(self, track: Track) -> nn.Module:
        return Memory(self.width, track.actions)

    def initial_weights(self, problem: Problem, network: nn.Module, key: Array) -> PyTree:
        return network.init(key, jnp.zeros((1, 5 + len(problem.actions))), None)

    def policy(self, name: str, problem: Problem, network: nn.Module, weights: PyTree) -> Policy:
        """It takes its likeliest action."""
        actor = _actor(problem, network, greedy=True)
        return actor.policy(name, weights)

    def build(self, problem: Problem, network: nn.Module) -> Learner:
        params = make_params(problem, Units.of(problem).reward)
        task = Task(_actor(problem, network, greedy=False), Track.of(problem), params=params)
        discount = self.learner.discount * problem.discount
        return actor_critic(
            task, dataclasses.replace(self.learner, window=problem.horizon + 1, discount=discount)
        )


def _actor(problem: Problem, network: nn.Module, greedy: bool) -> Actor:
    unit, actions = Units.of(problem).measurement, len(problem.actions)

    def think(weights: PyTree, state: PyTree, seen: Seen) -> PyTree:
        change = (seen.measurement - seen.previous) * (seen.last_action != FIRST)
        left = 1 - seen.time / problem.horizon
        sizes = [jnp.arcsinh(one / (10 * unit)) for one in (seen.measurement, seen.previous)]
        columns = [
            *sizes,
            jnp.arcsinh(change / unit) / 2,
            left,
            0.7 ** (problem.horizon - seen.time),
        ]
        inputs = jnp.concatenate(
            [jnp.stack(columns, -1), jax.nn.one_hot(seen.last_action, actions)], -1
        )
        outputs: PyTree = network.apply(weights, inputs, state)
        return outputs[0], 10 * outputs[1] * jnp.sqrt(jnp.maximum(left, 0)), outputs[2]

    def start(weights: PyTree, params: PyTree, seen: Seen) -> PyTree:
        return jax.tree.map(jnp.zeros_like, jax.eval_shape(think, weights, None, seen)[2])

    def decide(
        weights: PyTree,
        params: PyTree,
        state: PyTree,
        seen: Seen,
        keys: Array,
        forced: Array | None,
    ) -> tuple[Decision, PyTree]:
        logits, value, state = think(weights, state, seen)
        forced = logits.argmax(axis=-1)[:, None] if greedy else forced
        return sample_stages(
            1, lambda *_: logits, lambda *_: jnp.ones(logits.shape, bool), keys, forced, value
        ), state

    return Actor(decide, start=start)
