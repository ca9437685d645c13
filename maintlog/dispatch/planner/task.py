"""What the planner is trained on: the environment, with minus regret as its reward."""

from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from maintlog.agents.on_policy import Task
from maintlog.core.environment import Environment, Level, PyTree, Step
from maintlog.core.errors import InputError
from maintlog.core.keys import unrolled
from maintlog.core.xla.compiling import quick_jit
from maintlog.dispatch.planner.actor import planner_actor
from maintlog.dispatch.planner.inputs import ABSENT
from maintlog.dispatch.planner.static_features import StaticFeatures, static_features
from maintlog.dispatch.problem import generator
from maintlog.dispatch.problem.environment import Observation, Params, State
from maintlog.dispatch.problem.variants import with_horizon
from maintlog.dispatch.timing.regret import Regrets, make_regrets, regret, variant_regret


class _Instance(NamedTuple):
    """A network to train on. The names of the fields are checkpoint keys.

    Attributes:
        briefing: Its static features.
        regrets: Its tables of regret.
        crew: How many of its engineers are on the crew. The others are padding.
    """

    briefing: StaticFeatures
    regrets: Regrets
    crew: Array

    @property
    def params(self) -> Params:
        return self.briefing.exact


class _RegretEnvironment(Environment):
    """The stock environment or a variant, with regret in the network's cost unit as the cost."""

    def __init__(self, env: Environment | None, horizon: int, pads_crew: bool) -> None:
        self.env = with_horizon(env, horizon)
        self.is_variant = env is not None
        self.pads_crew = pads_crew

    def reset(self, params: _Instance, key: Array) -> PyTree:
        state = self.env.reset(params.params, key)
        return _park_absent_engineers(state, params.crew) if self.pads_crew else state

    def step(self, params: _Instance, state: PyTree, action: Array, key: Array) -> Step:
        observation = self.observe(params, state, Level.MODEL)
        step = self.env.step(params.params, state, action, key)
        if self.is_variant:
            following = self.observe(params, step.state, Level.MODEL)
            cost = variant_regret(params.params, params.regrets, observation, step, following)
        else:
            cost = regret(params.params, params.regrets, observation, step.info)
        return step._replace(reward=-cost / params.briefing.unit)

    def observe(self, params: _Instance, state: PyTree, level: Level) -> Observation:
        return self.env.observe(params.params, state, level)

    def reveal(self, params: _Instance, level: Level) -> StaticFeatures:
        return params.briefing

    def stages(self, params: _Instance) -> int:
        return self.env.stages(params.params)

    def mask(
        self, params: _Instance, observation: Observation, picks: Array, stage: int | Array
    ) -> Array:
        return self.env.mask(params.params, observation, picks, stage)


def network_task(
    module: nn.Module, env: Environment | None, horizon: int, params: Params, stride: int
) -> Task:
    """Training on one network, in the variant `env` if there is one."""
    make_instance = quick_jit(_make_instance, static_argnums=(2, 3))
    instance = make_instance(params, len(params.start), stride, env is not None)
    return Task(
        planner_actor(module, learning=True),
        _RegretEnvironment(env, horizon, pads_crew=False),
        params=jax.device_get(instance),
    )


def generated_task(
    module: nn.Module,
    env: Environment | None,
    horizon: int,
    networks: int,
    assets: int,
    engineers: int,
) -> Task:
    """Training on a pool of `networks`, each with at most so many `assets` and `engineers`."""
    pool = generator.random_pool(networks, assets, engineers)

    def generate(key: Array) -> _Instance:
        index = jax.random.randint(unrolled(key), (), 0, networks)
        params, crew = jax.tree.map(lambda leaf: jnp.asarray(leaf)[index], pool)
        return _make_instance(params, crew, 1, env is not None)

    return Task(
        planner_actor(module, learning=True),
        _RegretEnvironment(env, horizon, pads_crew=engineers > 1),
        generate,
    )


def _make_instance(params: Params, crew: Array, stride: int, for_variant: bool) -> _Instance:
    return _Instance(static_features(params, stride), make_regrets(params, for_variant), crew)


def _park_absent_engineers(state: PyTree, crew: Array) -> PyTree:
    """Those not on the crew spend the episode repairing the last asset, which is padding."""

    def is_stock_state(node: PyTree) -> bool:
        return isinstance(node, State)

    def park(node: PyTree) -> PyTree:
        if not is_stock_state(node):
            return node
        full = node.full
        absent = jnp.arange(len(full.busy)) >= crew
        location = jnp.where(absent, len(full.status) - 1, full.location)
        # Twice the mark, so that it is never counted down to below it.
        busy = 2 * ABSENT * absent
        return node._replace(full=full._replace(location=location, busy=busy, repairing=absent))

    if not any(map(is_stock_state, jax.tree.leaves(state, is_leaf=is_stock_state))):
        raise InputError(
            "env: to train on generated networks with several engineers, "
            "a variant's state must hold the dispatch.State of the environment that it wraps"
        )
    return jax.tree.map(park, state, is_leaf=is_stock_state)
