"""The railway POMDP of Arcieri et al."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from maintlog.core.environment import Level, Step
from maintlog.core.keys import unrolled
from maintlog.railway.pomdp import student
from maintlog.railway.pomdp.belief import FIRST, Model, Seen
from maintlog.railway.pomdp.problem import Problem


class Params(NamedTuple):
    """`reward` is `[A, S]`; `quantiles` is the `student.quantile_table` of the model's `df`."""

    model: Model
    reward: Array
    quantiles: Array


def make_params(problem: Problem, reward_scale: float = 1.0) -> Params:
    model = Model.of(problem)
    reward = np.array(problem.reward, np.float32) / np.float32(reward_scale)
    return Params(model, reward, student.quantile_table(np.array(model.df, float)))  # type: ignore[arg-type]


@dataclasses.dataclass(frozen=True)
class Track:
    """The state is `Seen` with its `condition`. A step's `info` is the condition that it began in.

    The reward gives the condition away, so no policy is shown it.
    """

    horizon: int
    actions: int

    @staticmethod
    def of(problem: Problem) -> "Track":
        return Track(problem.horizon, len(problem.actions))

    def reset(self, params: Params, key: Array) -> Seen:
        before = Seen(jnp.float32(0), jnp.float32(0), jnp.int32(FIRST), jnp.int32(-1), jnp.int32(0))
        return _advance(params, before, jnp.int32(FIRST), key)

    def step(self, params: Params, state: Seen, action: Array, key: Array) -> Step:
        after = _advance(params, state, action[0], key)
        reward = jnp.asarray(params.reward)[action[0], state.condition]
        return Step(after, reward, after.time >= self.horizon, jnp.bool_(False), state.condition)

    def observe(self, params: Params, state: Seen, level: Level) -> Seen:
        return state if level == Level.FULL else state._replace(condition=None)

    def reveal(self, params: Params, level: Level) -> Params | None:
        return params if level >= Level.MODEL else None

    def stages(self, params: Params) -> int:
        return 1

    def mask(self, params: Params, observation: Seen, picks: Array, stage: int | Array) -> Array:
        return jnp.ones(self.actions, bool)


def _advance(params: Params, state: Seen, action: Array, key: Array) -> Seen:
    model, luck = params.model, jax.random.uniform(unrolled(key), (2,))
    edges = jnp.cumsum(jnp.asarray(model.moves), axis=-1)[action + 1, state.condition]
    condition = sum((jnp.int32(luck[0] >= edge) for edge in edges[:-1]), jnp.int32(0))
    which, centre, scale = model.shape(action, state.measurement, condition)
    tables = jnp.asarray(model.masses), jnp.asarray(params.quantiles)
    noise = student.draw_below(*tables, which, -centre / scale, luck[1])
    return Seen(
        jnp.minimum(centre + scale * noise, 0), state.measurement, action, state.time + 1, condition
    )
