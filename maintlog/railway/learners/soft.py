"""The paper's learner: soft actor-critic on a window of measurements."""

import dataclasses
from typing import Annotated, Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
from annotated_types import MaxLen, MinLen
from jax import Array

from maintlog.agents import sac
from maintlog.agents.layers import Recurrent
from maintlog.core.environment import PyTree
from maintlog.core.learner import Learner
from maintlog.core.policy import Policy
from maintlog.core.settings import Count, Positive, Settings, Width
from maintlog.railway.learners.units import Units
from maintlog.railway.pomdp.belief import Model, Seen
from maintlog.railway.pomdp.environment import Track, make_params
from maintlog.railway.pomdp.problem import Problem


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
    widths: Annotated[tuple[Width, ...], MinLen(1), MaxLen(8)] = (100, 100, 100)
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

    def _senses(self, problem: Problem) -> sac.ObservationEncoder:
        unit = Units.of(problem).measurement
        model = Model.of(problem) if self.beliefs else None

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

        return sac.ObservationEncoder(read, model.start if model else tuple)
