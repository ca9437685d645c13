"""The two model-free learners: a recurrent actor-critic, and the paper's SAC."""

import dataclasses
import functools
from typing import Annotated, Any, Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from annotated_types import Ge, Le, MaxLen, MinLen
from jax import Array

from maintlog.agents import sac
from maintlog.agents.actor import Actor, Decision, pick_stages
from maintlog.agents.actor_critic import ActorCritic, actor_critic
from maintlog.agents.optimiser import Adam
from maintlog.agents.recurrent import Recurrent
from maintlog.agents.windows import Task
from maintlog.core.environment import PyTree
from maintlog.core.learner import Learner
from maintlog.core.lstm import cell_step
from maintlog.core.matmul import dense_product
from maintlog.core.policy import Policy
from maintlog.core.settings import Count, Positive, Settings
from maintlog.io.config import validate
from maintlog.io.files import PathLike
from maintlog.railway.belief import FIRST, Seen
from maintlog.railway.environment import Track, make_params
from maintlog.railway.problem import Problem

_Width = Annotated[int, Ge(1), Le(2048)]
_dense = functools.partial(nn.Dense, dot_general=dense_product)


@dataclasses.dataclass(frozen=True)
class Units:
    """Usual sizes, which only bring a network's inputs and rewards near 1."""

    measurement: float
    reward: float

    @staticmethod
    def of(problem: Problem) -> "Units":
        """The order of magnitude of a period's wear, and of a cost."""
        sizes = (
            np.median(problem.observation.deterioration.scale),
            np.abs(problem.reward).mean() or 1,
        )
        return Units(*(float(10 ** np.floor(np.log10(size))) for size in sizes))


class Memory(nn.Module):
    """An LSTM cell. Maps `[B, F]` inputs and its state to logits, a value and the next state."""

    width: int
    actions: int

    @nn.compact
    def __call__(self, inputs: Array, state: PyTree) -> tuple[Array, Array, PyTree]:
        if state is None:
            state = (jnp.zeros((len(inputs), self.width)),) * 2
        seen = nn.relu(_dense(self.width)(inputs))
        state = cell_step(_dense(4 * self.width)(jnp.concatenate([seen, state[0]], -1)), state[1])
        hidden = nn.relu(_dense(self.width)(jnp.concatenate([seen, state[0]], -1)))
        outputs = _dense(self.actions + 1, kernel_init=nn.initializers.zeros)(hidden)
        return outputs[:, 1:], outputs[:, 0], state


@dataclasses.dataclass(frozen=True)
class RecurrentConfig(Settings):
    """The default learner. It sees measurements, its own actions and the time.

    An update plays whole episodes, so `learner.window` is not used.
    """

    method: Literal["recurrent"] = "recurrent"
    samples: Count = 200_000_000
    width: _Width = 32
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
        return pick_stages(
            1, lambda *_: logits, lambda *_: jnp.ones(logits.shape, bool), keys, forced, value
        ), state

    return Actor(decide, start=start)


class Stack(nn.Module):
    """The paper's network: LSTM layers with ReLU. Maps `[window, B, F]` to `[B, actions]`."""

    widths: tuple[int, ...]
    actions: int

    @nn.compact
    def __call__(self, windows: Array) -> Array:
        for width in self.widths:
            windows = nn.relu(Recurrent(width)(windows))
        return nn.Dense(self.actions)(windows[-1])


@dataclasses.dataclass(frozen=True)
class SacConfig(Settings):
    """The paper's Algorithm 1. It sees the latest measurements and their times.

    Attributes:
        actions: Whether it also sees its past actions.
        beliefs: Whether it also sees the Bayes filter's beliefs, for which it needs the model.
        reward_scale: Rewards are multiplied by this, after `Units.reward` has divided them.
    """

    method: Literal["sac"] = "sac"
    samples: Count = 3_000_000
    widths: Annotated[tuple[_Width, ...], MinLen(1), MaxLen(8)] = (100, 100, 100)
    actions: bool = False
    beliefs: bool = False
    reward_scale: Positive = 1.0
    learner: sac.SAC = sac.SAC()

    def network(self, track: Track) -> nn.Module:
        return Stack(self.widths, track.actions)

    def initial_weights(self, problem: Problem, network: nn.Module, key: Array) -> PyTree:
        inputs = 2 + self.actions * len(problem.actions) + self.beliefs * problem.states
        return sac.initial_weights(network, jnp.zeros((self.learner.window, 1, inputs)), key)

    def policy(self, name: str, problem: Problem, network: nn.Module, weights: PyTree) -> Policy:
        return sac.windowed_policy(
            name, network, self._senses(problem), self.learner.window, weights, greedy=True
        )

    def build(self, problem: Problem, network: nn.Module) -> Learner:
        params = make_params(problem, Units.of(problem).reward / self.reward_scale)
        return sac.sac(
            Track.of(problem), params, problem.horizon, network, self._senses(problem), self.learner
        )

    def _senses(self, problem: Problem) -> sac.Senses:
        unit, model = (
            Units.of(problem).measurement,
            make_params(problem).model if self.beliefs else None,
        )

        def read(belief: PyTree, seen: Seen) -> tuple[Array, PyTree]:
            parts = [
                jnp.stack(
                    [jnp.arcsinh(seen.measurement / (10 * unit)), 1 - seen.time / problem.horizon]
                )
            ]
            if self.actions:
                parts.append(jax.nn.one_hot(seen.last_action, len(problem.actions)))
            if model:
                parts.append(belief := model.update(belief, seen))
            return jnp.concatenate(parts), belief

        return sac.Senses(read, model.start if model else tuple)


def validate_config(values: dict[str, Any], origin: PathLike) -> RecurrentConfig | SacConfig:
    kind: Any = SacConfig if values.get("method") == "sac" else RecurrentConfig
    return validate(kind, values, origin)
