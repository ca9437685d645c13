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
from maintlog.agents.optimiser import Optimiser
from maintlog.core import mesh
from maintlog.core.environment import Environment, Instances, PyTree, Step
from maintlog.core.learner import Learner, LearnerState, Metrics
from maintlog.core.policy import Policy
from maintlog.core.rollout import Transition, call, prepare_revealed, reset, rollout
from maintlog.core.xla.rows import resample_if, select_rows

Loss: TypeAlias = Callable[[Decision, Step, Array], tuple[Array, Metrics]]
"""`(decisions, steps, progress) -> (loss, metrics)`, over `[window, B]`. Steps hold no state."""

_LEAST_ROWS = 8


@dataclasses.dataclass(frozen=True)
class Task:
    """An actor, its environment, and what to train on.

    Attributes:
        generate: `key -> params`, a new instance for each episode.
        params: Or one instance for all episodes.
    """

    actor: Actor
    env: Environment
    generate: Callable[[Array], PyTree] | None = None
    params: PyTree = None

    def instances(self, generated: PyTree) -> Instances:
        return Instances(generated, 0) if self.generate else Instances.shared(self.params)


class _Rows(NamedTuple):
    params: PyTree
    state: PyTree


def on_policy_learner(
    task: Task, loss: Loss, adam: Optimiser, batch: int, window: int, teacher: Policy | None = None
) -> Learner:
    """Minimises `loss`. An episode that ends is replaced by a new instance after the window.

    With a `teacher`, which must need no memory, its actions are played in place of the actor's.
    """

    def fresh(key: Array) -> _Rows:
        instance_key, reset_key = jax.random.split(key)
        params = (
            jax.vmap(task.generate)(mesh.row_keys(instance_key, batch)) if task.generate else ()
        )
        return _Rows(
            params, reset(task.env, task.instances(params), mesh.row_keys(reset_key, batch))
        )

    def init(weights: PyTree, key: Array) -> LearnerState:
        return LearnerState(weights, adam.init(weights), fresh(key))

    def record(transition: Transition) -> tuple[Decision, Step]:
        terms = transition.memory[1]
        return Decision(transition.action, *terms), transition.step._replace(state=(), info=())

    def update(state: LearnerState, key: Array, progress: Array) -> tuple[LearnerState, Metrics]:
        play_key, fresh_key = jax.random.split(key)
        instances = task.instances(state.rows.params)

        def objective(weights: PyTree) -> tuple[Array, PyTree]:
            policy = _accounting_policy(task.actor, weights, teacher, instances.axis)
            keys = mesh.row_keys(play_key, batch)
            last, (decisions, steps) = rollout(
                task.env, policy, instances, state.rows.state, keys, window, record
            )
            value, metrics = loss(decisions, steps, progress)
            ended = jnp.any(steps.terminated | steps.truncated, axis=0)
            return value, (last, ended, {"loss": value, **metrics})

        grads, (last, ended, metrics) = jax.grad(objective, has_aux=True)(state.weights)
        rows = resample_if(
            ended.any(),
            lambda key, old: select_rows(ended, fresh(key), old),
            fresh_key,
            _Rows(state.rows.params, last),
        )
        stepped = adam.step(state.weights, state.shared, mesh.average(grads), progress)
        return LearnerState(*stepped, rows), metrics

    return Learner(init, update, batch * window, mesh.even_split(batch, _LEAST_ROWS))


def _accounting_policy(
    actor: Actor, weights: PyTree, teacher: Policy | None, axis: int | None
) -> Policy:
    """The actor's policy, with the terms of its last decision kept beside its memory."""

    def prepare(weights: PyTree, params: PyTree) -> PyTree:
        return actor.prepare(weights, params), teacher and prepare_revealed(
            teacher, Instances(params, axis)
        )

    def start(weights: PyTree, context: PyTree, observation: PyTree) -> PyTree:
        zeros = jnp.zeros(len(jax.tree.leaves(observation)[0]))
        return actor.start(weights, context[0], observation), (zeros,) * 3

    def act(
        weights: PyTree, context: PyTree, memory: PyTree, observation: PyTree, keys: Array
    ) -> tuple[Array, PyTree]:
        forced = None
        if teacher is not None:
            forced, _ = call(teacher, teacher.act, context[1], (), observation, keys)
        decision, memory = actor.decide(weights, context[0], memory[0], observation, keys, forced)
        return decision.action, (memory, decision[1:])

    return Policy("training", act, prepare, start, weights, actor.level, batched=True)
