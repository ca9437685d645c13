"""Decisions for the planner to imitate: those of exact solutions, and its own earlier ones."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from maintlog.agents.actor import MASKED
from maintlog.agents.on_policy import Task
from maintlog.core.environment import Level, PyTree
from maintlog.dispatch.exact.chains import Chain, count_conditions
from maintlog.dispatch.exact.value_iteration import relative_advantages
from maintlog.dispatch.planner.actor import pick_mask
from maintlog.dispatch.planner.inputs import Inputs, make_inputs
from maintlog.dispatch.planner.static_features import StaticFeatures, static_features
from maintlog.dispatch.problem import generator
from maintlog.dispatch.problem.environment import (
    Maintenance,
    Observation,
    Params,
    State,
    after_pick,
    make_params,
)
from maintlog.dispatch.problem.network import Network
from maintlog.dispatch.wear import sojourns
from maintlog.dispatch.wear.degradation import ALERT, FAILED, HEALTHY

ALERT_AGES = {3: (24, 18, 12), 4: (18, 14, 10, 8), 5: (12, 10, 8, 6, 4), 6: (9, 8, 6, 5, 4, 3)}
"""By the size of a solved network: the ages of an alert that are told apart, from the asset with
the longest warning to that with the shortest. These keep a solution to about a second."""

_PERIODS = 120  # Of an episode.
_SPACING = 5  # Periods between the decisions that are kept, as neighbours are much alike.
_SOLVED_EPISODES = 24  # For each solved network.
_EXPLORATION = 0.05  # The temperature at which a solution is played, in periods' costs.
_BLOCK = 64  # Episodes of generated networks that are played at a time.

_Teacher: TypeAlias = Callable[[Observation, Array], tuple[Array, Array]]
"""`(observation, the planner's logits) -> (scores to record, logits to play by)`"""


class Demonstrations(NamedTuple):
    """`B` decisions of free engineers.

    Attributes:
        inputs: What the planner's network is shown.
        scores: `[B, M + 1]`, higher for better picks, and `MASKED` for those not allowed.
    """

    inputs: Inputs
    scores: Array


def solved_demonstrations(
    module: nn.Module, weights: PyTree, assets: int, networks: int, seed: int = 0
) -> Demonstrations:
    """Decisions on so many `generator.BUSY` networks, scored by minus `relative_advantages`.

    The planner with these `weights` plays a part, so that its own mistakes are among them.
    """
    rng = np.random.default_rng([assets, seed])
    parts = []
    for _ in range(networks):
        network = generator.random_network(rng, assets, 1, generator.BUSY)
        network, chains = _lumped(network)
        advantages = relative_advantages(network, chains)
        sizes = tuple(map(count_conditions, chains))
        key = jax.random.key(rng.integers(2**31))
        params = _lumped_params(network, chains)
        parts.append(_of_free(*_play_solved(module, sizes, weights, params, advantages, key)))
    return _joined(parts)


def own_demonstrations(
    module: nn.Module, weights: PyTree, task: Task, episodes: int
) -> Demonstrations:
    """The planner's decisions in a `generated_task`, scored by its logits."""

    def play_episode(key: Array) -> tuple[Demonstrations, Array]:
        assert task.generate is not None
        instance_key, play_key = jax.random.split(key)
        instance = task.generate(instance_key)
        state = task.env.reset(instance, play_key)
        return _play(
            module, weights, instance.briefing, state, lambda _, logits: (logits, logits), play_key
        )

    play_block = jax.jit(jax.vmap(play_episode))
    blocks = math.ceil(episodes / _BLOCK)
    keys = jax.random.split(jax.random.key(0), (blocks, _BLOCK))
    return _joined([_of_free(*play_block(block_keys)) for block_keys in keys])


def _lumped(network: Network) -> tuple[Network, list[Chain]]:
    """Moves the longest warnings to the first places, and gives chains with the `ALERT_AGES`."""
    stays = [asset.observed_stays() for asset in network.assets]
    order = np.argsort([-sojourns.moments(alert)[0] for _, alert in stays], kind="stable")
    ages = ALERT_AGES[len(order)]
    chains = [
        [stays[asset][0], sojourns.lump(stays[asset][1], count)]
        for asset, count in zip(order, ages, strict=True)
    ]
    assets = tuple(network.assets[asset] for asset in order)
    return dataclasses.replace(network, assets=assets), chains


def _lumped_params(network: Network, chains: list[Chain]) -> Params:
    """The network with assets that wear just as `chains` say, so that their solution is exact."""
    params = make_params(network)
    ages = max(len(alert) for _, alert in chains)
    failed = np.zeros(1)
    hazards = np.array(
        [[sojourns.pad(stay, ages) for stay in (*chain, failed)] for chain in chains], np.float32
    )
    states = np.ones(len(chains), np.int32)
    wear = params.degradation._replace(
        hazards=hazards,
        alert_state=states,
        failed_state=states + 1,
        healthy_hazards=hazards[:, HEALTHY, :1],
        alert_hazards=hazards[:, ALERT],
    )
    return params._replace(degradation=wear)


@functools.partial(jax.jit, static_argnums=(0, 1))
def _play_solved(
    module: nn.Module,
    sizes: tuple[int, ...],
    weights: PyTree,
    params: Params,
    advantages: Array,
    key: Array,
) -> tuple[Demonstrations, Array]:
    """Episodes of one network, of which the solution plays two in three, and the planner one."""
    static = static_features(params)
    last_conditions = np.array(sizes) - 1

    def play_episode(key: Array, planner_plays: Array) -> tuple[Demonstrations, Array]:
        def teacher(observation: Observation, logits: Array) -> tuple[Array, Array]:
            status = observation.status
            if_alert = jnp.minimum(1 + observation.periods, last_conditions - 1)
            if_working = jnp.where(status == ALERT, if_alert, 0)
            conditions = jnp.where(status == FAILED, last_conditions, if_working)
            column = jnp.ravel_multi_index(tuple(conditions), sizes, mode="clip")
            scores = -advantages[observation.location[0], :, column]
            return scores, jnp.where(planner_plays, logits, scores / _EXPLORATION)

        return _play(module, weights, static, Maintenance().reset(params, key), teacher, key)

    keys = jax.random.split(key, _SOLVED_EPISODES)
    return jax.vmap(play_episode)(keys, jnp.arange(_SOLVED_EPISODES) % 3 == 0)


def _play(
    module: nn.Module,
    weights: PyTree,
    static: StaticFeatures,
    state: State,
    teacher: _Teacher,
    key: Array,
) -> tuple[Demonstrations, Array]:
    """An episode's decisions by period and engineer, and whether that engineer was free."""
    env = Maintenance()
    engineers = jnp.arange(len(static.exact.start))

    def turn(observation: Observation, given: tuple[Array, Array]) -> tuple[Observation, PyTree]:
        engineer, key = given
        inputs = make_inputs(static, observation, engineer)
        observations, batch = jax.tree.map(lambda leaf: leaf[None], (observation, inputs))
        (allowed,) = pick_mask(observations, batch, engineer)
        (logits,), _ = module.apply(weights, batch)
        scores, played = (jnp.where(allowed, row, MASKED) for row in teacher(observation, logits))
        pick = jax.random.categorical(key, played)
        record = Demonstrations(inputs, scores), observation.busy[engineer] == 0
        return after_pick(static.exact, observation, engineer, pick), (pick, record)

    def period(state: State, key: Array) -> tuple[State, PyTree]:
        keys = jax.random.split(key, 1 + len(engineers))
        observation = env.observe(static.exact, state, Level.MODEL)
        _, (action, records) = jax.lax.scan(turn, observation, (engineers, keys[1:]))
        return env.step(static.exact, state, action, keys[0]).state, records

    def spaced_periods(state: State, keys: Array) -> tuple[State, PyTree]:
        state, records = jax.lax.scan(period, state, keys)
        return state, jax.tree.map(lambda leaf: leaf[-1], records)

    keys = jax.random.split(key, (_PERIODS // _SPACING, _SPACING))
    return jax.lax.scan(spaced_periods, state, keys)[1]


def _of_free(decisions: Demonstrations, is_free: Array) -> Demonstrations:
    return jax.tree.map(lambda leaf: np.asarray(leaf)[np.asarray(is_free)], decisions)


def _joined(parts: list[Demonstrations]) -> Demonstrations:
    return jax.tree.map(lambda *leaves: np.concatenate(leaves), *parts)
