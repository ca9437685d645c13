"""Runs a batch of episodes of any environment under any policy."""

import functools
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
from jax import Array

from maintlog.core.environment import Environment, Instances, Level, PyTree, Step
from maintlog.core.keys import fold_each, ordinary
from maintlog.core.policy import Policy

_RESET, _NOISE, _POLICY = range(3)


class Episodes(NamedTuple):
    """A batch of `B` episodes under way.

    The environment and the policy draw from separate keys, folded with the period, so all
    policies meet common random numbers.
    """

    state: PyTree
    memory: PyTree
    noise_keys: Array
    policy_keys: Array


class Transition(NamedTuple):
    """One period of a batch: what was seen, what was done, the memory after, and the outcome."""

    observation: PyTree
    action: Array
    memory: PyTree
    step: Step


Record: TypeAlias = Callable[[Transition], PyTree]


def reset(env: Environment, instances: Instances, keys: Array) -> PyTree:
    """`[B, ...]` first states, one for each of `[B]` `keys`."""
    return instances.map(env.reset, ordinary(fold_each(keys, _RESET)))


def observe(env: Environment, instances: Instances, state: PyTree, level: Level) -> PyTree:
    """Observations of a batch of states."""
    return instances.map(lambda params, state: env.observe(params, state, level), state)


def prepare(env: Environment, policy: Policy, instances: Instances) -> Instances:
    """The policy's context, from what its level reveals of each instance."""
    revealed = instances.apply(lambda params: env.reveal(params, policy.level))
    return prepare_revealed(policy, revealed)


def prepare_revealed(policy: Policy, revealed: Instances) -> Instances:
    """Calls the policy's `prepare` on a batch."""
    bound = functools.partial(policy.prepare, policy.weights)
    if policy.batched:
        return Instances(bound(revealed.params), revealed.axis)
    return revealed.apply(bound)


def begin(
    env: Environment,
    policy: Policy,
    instances: Instances,
    context: Instances,
    state: PyTree,
    keys: Array,
) -> Episodes:
    """Episodes that go on from `state`, with fresh memory."""
    observation = observe(env, instances, state, policy.level)
    memory = call(policy, policy.start, context, observation)
    return Episodes(state, memory, fold_each(keys, _NOISE), fold_each(keys, _POLICY))


def advance(
    env: Environment,
    policy: Policy,
    instances: Instances,
    context: Instances,
    episodes: Episodes,
    period: Array,
) -> tuple[Episodes, Transition]:
    """Plays one period."""
    observation = observe(env, instances, episodes.state, policy.level)
    policy_keys = ordinary(fold_each(episodes.policy_keys, period))
    noise_keys = ordinary(fold_each(episodes.noise_keys, period))
    action, memory = call(policy, policy.act, context, episodes.memory, observation, policy_keys)
    step = instances.map(env.step, episodes.state, action, noise_keys)
    transition = Transition(observation, action, memory, step)
    return episodes._replace(state=step.state, memory=memory), transition


def rollout(
    env: Environment,
    policy: Policy,
    instances: Instances,
    state: PyTree,
    keys: Array,
    steps: int,
    record: Record = lambda transition: transition,
) -> tuple[PyTree, PyTree]:
    """Plays `steps` periods from a batch of states. Nothing is reset on the way.

    Args:
        env: The environment.
        policy: It starts with fresh memory.
        instances: The episodes' `params`.
        state: `[B, ...]`, from `reset` or an earlier rollout.
        keys: `[B]`, one for each episode.
        steps: How many periods to play.
        record: What to keep of each transition.

    Returns:
        The last states, and `record` of each transition, stacked to `[steps, B, ...]`.
    """
    context = prepare(env, policy, instances)

    def body(episodes: Episodes, period: Array) -> tuple[Episodes, PyTree]:
        episodes, transition = advance(env, policy, instances, context, episodes, period)
        return episodes, record(transition)

    first = begin(env, policy, instances, context, state, keys)
    last, records = jax.lax.scan(body, first, jnp.arange(steps))
    return last.state, records


def from_start(
    env: Environment,
    policy: Policy,
    params: PyTree,
    keys: Array,
    steps: int,
    record: Record = lambda transition: transition,
) -> PyTree:
    """The records of a `rollout` of new episodes on one instance, one for each of `keys`."""
    instances = Instances.shared(params)
    state = reset(env, instances, keys)
    _, records = rollout(env, policy, instances, state, keys, steps, record)
    return records


def call(
    policy: Policy, function: Callable[..., PyTree], context: Instances, *rows: PyTree
) -> PyTree:
    """Calls the policy's `start` or `act` on a batch."""
    bound = functools.partial(function, policy.weights)
    return bound(context.params, *rows) if policy.batched else context.map(bound, *rows)
