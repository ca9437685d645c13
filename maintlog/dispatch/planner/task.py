"""What the planner is trained on: the environment, rewarded by regret in place of cost."""

import dataclasses
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from maintlog.agents.on_policy import Task
from maintlog.core.environment import Level, Step
from maintlog.core.keys import unrolled
from maintlog.core.xla.compiling import quick_jit
from maintlog.dispatch.planner.actor import planner_actor
from maintlog.dispatch.planner.inputs import ABSENT, Briefing, brief
from maintlog.dispatch.problem import generator
from maintlog.dispatch.problem.environment import Maintenance, Observation, Params, State
from maintlog.dispatch.timing.regret import Regrets, make_regrets, regret


class _Lesson(NamedTuple):
    """A network with its tables, and how many of its engineers are on the crew."""

    briefing: Briefing
    regrets: Regrets
    crew: Array


@dataclasses.dataclass(frozen=True)
class _RegretMaintenance:
    env: Maintenance

    def reset(self, params: _Lesson, key: Array) -> State:
        state = self.env.reset(params.briefing.exact, key)
        seen = state.full
        # Those not on the crew spend the episode repairing the last asset, which is padding.
        absent = jnp.arange(len(seen.busy)) >= params.crew
        location = jnp.where(absent, len(seen.status) - 1, seen.location)
        return state._replace(
            full=seen._replace(location=location, busy=2 * ABSENT * absent, repairing=absent)
        )

    def step(self, params: _Lesson, state: State, action: Array, key: Array) -> Step:
        step = self.env.step(params.briefing.exact, state, action, key)
        return step._replace(
            reward=-regret(params.briefing.exact, params.regrets, state.full, step.info)
            / params.briefing.unit
        )

    def observe(self, params: _Lesson, state: State, level: Level) -> Observation:
        return self.env.observe(params.briefing.exact, state, level)

    def reveal(self, params: _Lesson, level: Level) -> Briefing:
        return params.briefing

    def stages(self, params: _Lesson) -> int:
        return self.env.stages(params.briefing.exact)

    def mask(
        self, params: _Lesson, observation: Observation, picks: Array, stage: int | Array
    ) -> Array:
        return self.env.mask(params.briefing.exact, observation, picks, stage)


def network_task(module: nn.Module, horizon: int, params: Params, stride: int) -> Task:
    lesson = quick_jit(_lesson, static_argnums=2)(params, len(params.start), stride)
    return Task(
        planner_actor(module, learning=True),
        _RegretMaintenance(Maintenance(horizon)),
        params=jax.device_get(lesson),
    )


def general_task(
    module: nn.Module, horizon: int, networks: int, assets: int, engineers: int
) -> Task:
    pool = generator.random_pool(networks, assets, engineers)

    def generate(key: Array) -> _Lesson:
        index = jax.random.randint(unrolled(key), (), 0, networks)
        params, crew = jax.tree.map(lambda leaf: jnp.asarray(leaf)[index], pool)
        return _lesson(params, crew, 1)

    return Task(
        planner_actor(module, learning=True), _RegretMaintenance(Maintenance(horizon)), generate
    )


def _lesson(params: Params, crew: Array, stride: int) -> _Lesson:
    return _Lesson(brief(params, stride), make_regrets(params), crew)
