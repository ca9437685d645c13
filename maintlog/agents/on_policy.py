"""The frame of on-policy learners: play a short window of many episodes, then take one step.

The window is played inside the loss, so the network runs once for acting and for learning.
"""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
from jax import Array

from maintlog.agents.actor import Actor, Decision
from maintlog.agents.optimiser import Objective, Optimiser
from maintlog.core import mesh
from maintlog.core.environment import Environment, Instances, PyTree, Step
from maintlog.core.keys import ordinary, unrolled
from maintlog.core.learner import Learner, LearnerState, Metrics
from maintlog.core.policy import Policy
from maintlog.core.rollout import Transition, call, prepare_revealed, reset, rollout
from maintlog.core.xla.rows import resample_if, select_rows

Loss: TypeAlias = Callable[[Decision, Step, Array], tuple[Array, Metrics]]
"""`(decisions, steps, progress) -> (loss, metrics)`, over `[window, B]`. Steps hold no state."""

_LEAST_ROWS = 8  # With fewer episodes each, devices lose more by waiting than they gain.


@dataclasses.dataclass(frozen=True)
class Task:
    """An actor, its environment, and what to train on.

    Attributes:
        actor: What is trained.
        env: Where it acts.
        generate: `key -> params`, a new instance for each episode.
        params: Or one instance for all episodes.
        overlap: Whether the next window plays the last step of this one again. A learner that only
            bootstraps from that step would otherwise miss a reward that always falls there.
    """

    actor: Actor
    env: Environment
    generate: Callable[[Array], PyTree] | None = None
    params: PyTree = None
    overlap: bool = False

    def instances(self, generated: PyTree) -> Instances:
        """Those that were `generated`, or the shared one."""
        return Instances(generated, 0) if self.generate else Instances.shared(self.params)


class _Rows(NamedTuple):
    params: PyTree
    state: PyTree


class _Window(NamedTuple):
    """What playing a window leaves: states to go on from, `bool[B]` ended episodes, metrics."""

    state: PyTree
    ended: Array
    metrics: Metrics


def on_policy_learner(
    task: Task,
    loss: Loss,
    optimiser: Optimiser,
    batch: int,
    window: int,
    teacher: Policy | None = None,
) -> Learner:
    """Minimises `loss`. An episode that ends is replaced by a new instance after the window.

    With a `teacher`, which must need no memory, its actions are played in place of the actor's.
    """

    def new_episodes(key: Array) -> _Rows:
        instance_key, reset_key = jax.random.split(unrolled(key))
        params = ()
        if task.generate:
            params = jax.vmap(task.generate)(ordinary(mesh.row_keys(instance_key, batch)))
        state = reset(task.env, task.instances(params), mesh.row_keys(reset_key, batch))
        return _Rows(params, state)

    def init(weights: PyTree, key: Array) -> LearnerState:
        return LearnerState(weights, optimiser.init(weights), new_episodes(key))

    def record(transition: Transition) -> tuple[Decision, Step]:
        _, terms = transition.memory
        state = transition.step.state if task.overlap else ()
        return Decision(transition.action, *terms), transition.step._replace(state=state, info=())

    def update(state: LearnerState, key: Array, progress: Array) -> tuple[LearnerState, Metrics]:
        play_key, reset_key = jax.random.split(unrolled(key))
        instances = task.instances(state.rows.params)

        def play(weights: PyTree) -> tuple[Array, _Window]:
            policy = _accounting_policy(task.actor, weights, teacher, instances.axis)
            keys = mesh.row_keys(play_key, batch)
            last_state, (decisions, steps) = rollout(
                task.env, policy, instances, state.rows.state, keys, window, record
            )
            value, metrics = loss(decisions, steps._replace(state=()), progress)
            ends = steps.terminated | steps.truncated
            if task.overlap:
                last_state = jax.tree.map(lambda states: states[-2], steps.state)
                ends = ends[:-1]
            return value, _Window(last_state, ends.any(axis=0), {"loss": value, **metrics})

        grads, played = jax.grad(play, has_aux=True)(state.weights)

        def replace_ended(key: Array, rows: _Rows) -> _Rows:
            return select_rows(played.ended, new_episodes(key), rows)

        rows = _Rows(state.rows.params, played.state)
        rows = resample_if(played.ended.any(), replace_ended, reset_key, rows)
        objective = Objective(played.metrics["loss"], lambda weights: play(weights)[0])
        weights, moments = optimiser.step(
            state.weights, state.shared, mesh.average(grads), progress, objective
        )
        return LearnerState(weights, moments, rows), played.metrics

    return Learner(init, update, batch * window, mesh.even_split(batch, _LEAST_ROWS))


def _accounting_policy(
    actor: Actor, weights: PyTree, teacher: Policy | None, axis: int | None
) -> Policy:
    """The actor's policy, with the terms of its last decision kept beside its memory."""

    def prepare(weights: PyTree, params: PyTree) -> PyTree:
        teacher_context = teacher and prepare_revealed(teacher, Instances(params, axis))
        return actor.prepare(weights, params), teacher_context

    def start(weights: PyTree, context: PyTree, observation: PyTree) -> PyTree:
        actor_context, _ = context
        zeros = jnp.zeros(len(jax.tree.leaves(observation)[0]))
        return actor.start(weights, actor_context, observation), (zeros, zeros, zeros)

    def act(
        weights: PyTree, context: PyTree, memory: PyTree, observation: PyTree, keys: Array
    ) -> tuple[Array, PyTree]:
        actor_context, teacher_context = context
        actor_memory, _ = memory
        forced = None
        if teacher is not None:
            forced, _ = call(teacher, teacher.act, teacher_context, (), observation, keys)
        decision, actor_memory = actor.decide(
            weights, actor_context, actor_memory, observation, keys, forced
        )
        terms = decision.log_prob, decision.entropy, decision.value
        return decision.action, (actor_memory, terms)

    return Policy("training", act, prepare, start, weights, actor.level, batched=True)
