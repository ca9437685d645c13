"""Discrete soft actor-critic on a window of recent inputs, with a replay of whole episodes."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax import Array

from maintlog.agents.optimiser import Adam, choose_optimiser
from maintlog.agents.supervised import draw
from maintlog.core import mesh, rollout
from maintlog.core.environment import Environment, PyTree
from maintlog.core.learner import Learner, LearnerState, Metrics
from maintlog.core.policy import Policy
from maintlog.core.settings import Count, Fraction, NonNegative, Settings, Size


@dataclasses.dataclass(frozen=True)
class SAC(Settings):
    """An update plays one episode, then takes `steps` gradient steps on `batch` episodes each.

    Attributes:
        window: The latest inputs that the networks see.
        capacity: The episodes that the replay keeps.
        temperature: The weight of the policy's entropy, α.
        trace: The λ of the critics' Q(λ) targets; 0 gives one-step targets. Where the window
            hides part of the state, one step credits an action only with what shows at once.
        pull: The weight of a cross-entropy toward the policy that the critics imply. It has the
            actor's own optimum, but unlike the actor's loss it revives an action that has died out.
        keep: The share of a target network that each step leaves as it was, τ.
    """

    window: Size = 5
    steps: Size = 10
    batch: Size = 2
    capacity: Count = 20_000
    discount: Fraction = 0.99
    temperature: NonNegative = 0.1
    trace: Fraction = 0.0
    pull: NonNegative = 1.0
    keep: Fraction = 0.995
    adam: Adam = Adam()


class ObservationEncoder(NamedTuple):
    """`read` maps its own memory and an observation to an input vector and the next memory."""

    read: Callable[[PyTree, PyTree], tuple[Array, PyTree]]
    start: Callable[[], PyTree] = tuple


class _Episodes(NamedTuple):
    inputs: Array
    action: Array
    reward: Array


def initial_weights(network: nn.Module, window: Array, key: Array) -> PyTree:
    """An actor and two critics. Each maps `[window, B, F]` to `[B, actions]`."""
    actor, *critics = (network.init(own, window) for own in jax.random.split(key, 3))
    return {"actor": actor, "critics": critics}


def windowed_policy(
    name: str,
    network: nn.Module,
    senses: ObservationEncoder,
    window: int,
    weights: PyTree,
    greedy: bool,
) -> Policy:
    """Its memory is the `[B, window, F]` inputs, zeros before the first, and that of the senses."""

    def start(weights: PyTree, params: PyTree, observation: PyTree) -> PyTree:
        def blank(observation: PyTree) -> PyTree:
            inputs, _ = senses.read(senses.start(), observation)
            return jnp.zeros((window, len(inputs))), senses.start()

        return jax.vmap(blank)(observation)

    def act(
        weights: PyTree, params: PyTree, memory: PyTree, observation: PyTree, keys: Array
    ) -> tuple[Array, PyTree]:
        inputs, sensed = jax.vmap(senses.read)(memory[1], observation)
        windows = jnp.concatenate([memory[0][:, 1:], inputs[:, None]], axis=1)
        logits: PyTree = network.apply(weights["actor"], windows.swapaxes(0, 1))
        action = (
            logits.argmax(axis=-1) if greedy else jax.vmap(jax.random.categorical)(keys, logits)
        )
        return action[:, None], (windows, sensed)

    return Policy(name, act, start=start, weights=weights, batched=True)


def sac(
    env: Environment,
    params: PyTree,
    horizon: int,
    network: nn.Module,
    senses: ObservationEncoder,
    config: SAC,
    optimiser: optax.GradientTransformation | None = None,
) -> Learner:
    """For episodes that terminate after `horizon` steps, with one unmasked pick in each."""
    import rlax  # Slow to import, and inference does not need it.

    descent = choose_optimiser(optimiser, config.adam)

    def play(weights: PyTree, key: Array) -> _Episodes:
        policy = windowed_policy("training", network, senses, config.window, weights, greedy=False)
        played = rollout.from_start(env, policy, params, key[None], horizon)
        return _Episodes(
            played.memory[0][:, 0, -1], played.action[:, 0, 0], played.step.reward[:, 0]
        )

    def loss(weights: PyTree, targets: PyTree, batch: _Episodes) -> tuple[Array, Array]:
        padded = jnp.pad(batch.inputs, ((0, 0), (config.window - 1, 0), (0, 0)))
        windows = jnp.stack(
            [jax.lax.collapse(padded[:, lag : lag + horizon], 0, 2) for lag in range(config.window)]
        )

        def apply(own: PyTree) -> Array:
            return jnp.reshape(network.apply(own, windows), (*batch.action.shape, -1))  # type: ignore[arg-type]

        log_probs = jax.nn.log_softmax(apply(weights["actor"]))
        values = list(map(apply, weights["critics"]))

        def soft_value(pair: list[Array]) -> Array:
            worth = jax.lax.stop_gradient(jnp.minimum(*pair)) - config.temperature * log_probs
            return jnp.sum(jnp.exp(log_probs) * worth, axis=-1)

        taken, judged = jax.nn.one_hot(batch.action, log_probs.shape[-1]), list(map(apply, targets))
        aim = jax.vmap(rlax.general_off_policy_returns_from_q_and_v, (0, 0, 0, None, None))(
            jnp.sum(jnp.minimum(*judged) * taken, axis=-1)[:, 1:],
            jnp.pad(jax.lax.stop_gradient(soft_value(judged))[:, 1:], ((0, 0), (0, 1))),
            batch.reward,
            jnp.full(horizon, config.discount),
            jnp.full(horizon - 1, config.trace),
        )
        error = sum(optax.l2_loss(jnp.sum(own * taken, axis=-1), aim).mean() for own in values)
        if config.pull:
            implied = jax.lax.stop_gradient(jnp.minimum(*values)) / (config.temperature + 1e-6)
            error -= config.pull * jnp.sum(jax.nn.softmax(implied) * log_probs, axis=-1).mean()
        entropy = -jnp.sum(jnp.exp(log_probs) * log_probs, axis=-1).mean()
        return error - soft_value(values).mean(), entropy

    def init(weights: PyTree, key: Array) -> LearnerState:
        shapes = jax.eval_shape(play, weights, key)
        replay = jax.tree.map(
            lambda one: jnp.zeros((config.capacity, *one.shape), one.dtype), shapes
        )
        return LearnerState(
            weights, (descent.init(weights), weights["critics"], replay, jnp.int32(0)), ()
        )

    def update(state: LearnerState, key: Array, progress: Array) -> tuple[LearnerState, Metrics]:
        optimiser, targets, replay, played = state.shared
        play_key, learn_key = jax.random.split(key)
        episode = play(state.weights, play_key)
        replay = jax.tree.map(
            lambda all, one: all.at[played % config.capacity].set(one), replay, episode
        )
        held = jnp.minimum(played + 1, config.capacity).astype(jnp.uint32)

        def step(carry: PyTree, key: Array) -> tuple[PyTree, Metrics]:
            weights, optimiser, targets = carry
            rows = draw(mesh.row_keys(key, config.batch), held)
            batch = jax.tree.map(lambda column: column[rows], replay)
            (value, entropy), grads = jax.value_and_grad(loss, has_aux=True)(
                weights, targets, batch
            )
            weights, optimiser = descent.step(weights, optimiser, mesh.average(grads), progress)
            targets = optax.incremental_update(weights["critics"], targets, 1 - config.keep)
            return (weights, optimiser, targets), {"loss": value, "entropy": entropy}

        first = state.weights, optimiser, targets
        (weights, *kept), metrics = jax.lax.scan(
            step, first, jax.random.split(learn_key, config.steps)
        )
        means = jax.tree.map(jnp.mean, metrics | {"reward": episode.reward})
        return LearnerState(weights, (*kept, replay, played + 1), ()), means

    return Learner(init, update, horizon, mesh.even_split(config.batch, 1))
