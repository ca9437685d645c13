"""Discrete soft actor-critic on a window of recent inputs, with a replay of whole episodes."""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax import Array

from maintlog.agents.optimiser import Adam, Objective, choose_optimiser
from maintlog.core import mesh, rollout
from maintlog.core.environment import Environment, PyTree
from maintlog.core.keys import unrolled
from maintlog.core.learner import Learner, LearnerState, Metrics
from maintlog.core.policy import Policy
from maintlog.core.replay_buffer import ReplayBuffer
from maintlog.core.settings import Count, Fraction, NonNegative, Settings, Size


@dataclasses.dataclass(frozen=True)
class SAC(Settings):
    """Settings of soft actor-critic. An update plays one episode, and then learns.

    Attributes:
        window: The latest inputs that the networks see.
        steps: Gradient steps in an update.
        batch: Episodes in each of them.
        capacity: The episodes that the replay buffer keeps.
        discount: Per step.
        temperature: The weight of the policy's entropy, α.
        trace: The λ of the critics' Q(λ) targets; 0 gives one-step targets. Where the window
            hides part of the state, one step credits an action only with what shows at once.
        pull: The weight of a cross-entropy toward the policy that the critics imply. It has the
            actor's own optimum, but unlike the actor's loss it revives an action that has died out.
        keep: The share of a target network that each step leaves as it was, τ.
        adam: The optimiser.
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
    """Turns one episode's observations into a network's inputs.

    Attributes:
        read: `(memory, observation) -> ([F] inputs, memory)`.
        start: `() -> memory` before the first observation. By default there is none.
    """

    read: Callable[[PyTree, PyTree], tuple[Array, PyTree]]
    start: Callable[[], PyTree] = tuple


class _Episodes(NamedTuple):
    inputs: Array
    action: Array
    reward: Array


class _Memory(NamedTuple):
    """The `[B, window, F]` latest inputs, with zeros before the first, and the encoder's memory."""

    windows: Array
    encoder: PyTree


def initial_weights(network: nn.Module, window: Array, key: Array) -> PyTree:
    """An actor and two critics. Each maps `[window, B, F]` to `[B, actions]`."""
    actor, *critics = (network.init(own_key, window) for own_key in jax.random.split(key, 3))
    return {"actor": actor, "critics": critics}


def windowed_policy(
    name: str,
    network: nn.Module,
    encoder: ObservationEncoder,
    window: int,
    weights: PyTree,
    greedy: bool,
) -> Policy:
    """The actor as a policy, which takes its likeliest action if `greedy`, and else samples."""

    def start(weights: PyTree, params: PyTree, observation: PyTree) -> _Memory:
        def blank(observation: PyTree) -> _Memory:
            inputs, _ = encoder.read(encoder.start(), observation)
            return _Memory(jnp.zeros((window, len(inputs))), encoder.start())

        return jax.vmap(blank)(observation)

    def act(
        weights: PyTree, params: PyTree, memory: _Memory, observation: PyTree, keys: Array
    ) -> tuple[Array, _Memory]:
        inputs, encoder_memory = jax.vmap(encoder.read)(memory.encoder, observation)
        windows = jnp.concatenate([memory.windows[:, 1:], inputs[:, None]], axis=1)
        logits: PyTree = network.apply(weights["actor"], windows.swapaxes(0, 1))
        if greedy:
            action = logits.argmax(axis=-1)
        else:
            action = jax.vmap(jax.random.categorical)(unrolled(keys), logits)
        return action[:, None], _Memory(windows, encoder_memory)

    return Policy(name, act, start=start, weights=weights, batched=True)


def sac(
    env: Environment,
    params: PyTree,
    horizon: int,
    network: nn.Module,
    encoder: ObservationEncoder,
    config: SAC,
    optimiser: optax.GradientTransformation | None = None,
) -> Learner:
    """Discrete soft actor-critic with twin critics (Arcieri et al., Algorithm 1).

    Args:
        env: Its episodes terminate after `horizon` steps, with one unmasked pick in each.
        params: The one instance that is learned.
        horizon: Steps in an episode.
        network: Maps `[window, B, F]` inputs to `[B, actions]`; see `initial_weights`.
        encoder: Makes those inputs.
        config: The settings.
        optimiser: One of optax's, in place of `config.adam`.

    Returns:
        A learner whose metrics are `loss`, `entropy` and `reward`.
    """
    descent = choose_optimiser(optimiser, config.adam)
    buffer = ReplayBuffer(config.capacity)

    def play(weights: PyTree, key: Array) -> _Episodes:
        policy = windowed_policy("training", network, encoder, config.window, weights, greedy=False)
        played = rollout.from_start(env, policy, params, key[None], horizon)
        return _Episodes(
            inputs=played.memory.windows[:, 0, -1],
            action=played.action[:, 0, 0],
            reward=played.step.reward[:, 0],
        )

    def init(weights: PyTree, key: Array) -> LearnerState:
        ring = buffer.empty(jax.eval_shape(play, weights, key))
        shared = descent.init(weights), weights["critics"], ring, jnp.int32(0)
        return LearnerState(weights, shared, ())

    def update(state: LearnerState, key: Array, progress: Array) -> tuple[LearnerState, Metrics]:
        moments, targets, ring, written = state.shared
        play_key, learn_key = jax.random.split(unrolled(key))
        episode = play(state.weights, play_key)
        ring = buffer.add(ring, episode, written)
        written += 1

        def gradient_step(carry: PyTree, key: Array) -> tuple[PyTree, Metrics]:
            weights, moments, targets = carry
            sampled = buffer.sample(ring, mesh.row_keys(key, config.batch), written)
            batch = jax.tree.map(lambda column: column[:, 0], sampled)
            loss = functools.partial(_loss, network, config, targets, batch)
            (value, entropy), grads = jax.value_and_grad(loss, has_aux=True)(weights)
            objective = Objective(value, lambda weights: loss(weights)[0])
            grads = mesh.average(grads)
            weights, moments = descent.step(weights, moments, grads, progress, objective)
            targets = optax.incremental_update(weights["critics"], targets, 1 - config.keep)
            return (weights, moments, targets), {"loss": value, "entropy": entropy}

        keys = jax.random.split(learn_key, config.steps)
        carry, metrics = jax.lax.scan(gradient_step, (state.weights, moments, targets), keys)
        weights, moments, targets = carry
        means = jax.tree.map(jnp.mean, metrics | {"reward": episode.reward})
        return LearnerState(weights, (moments, targets, ring, written), ()), means

    return Learner(init, update, horizon, mesh.even_split(config.batch, 1))


def _loss(
    network: nn.Module, config: SAC, targets: PyTree, batch: _Episodes, weights: PyTree
) -> tuple[Array, Array]:
    """The sum of the critics' and the actor's losses on `[B, T]` steps, and the mean entropy."""
    import rlax  # Slow to import, and inference does not need it.

    episodes, horizon = batch.action.shape
    padded = jnp.pad(batch.inputs, ((0, 0), (config.window - 1, 0), (0, 0)))
    lagged = [padded[:, lag : lag + horizon] for lag in range(config.window)]
    windows = jnp.stack([jax.lax.collapse(inputs, 0, 2) for inputs in lagged])

    def by_action(weights: PyTree) -> Array:
        outputs: PyTree = network.apply(weights, windows)
        return outputs.reshape(episodes, horizon, -1)

    log_probs = jax.nn.log_softmax(by_action(weights["actor"]))
    twin_q = [by_action(critic) for critic in weights["critics"]]
    min_q = jax.lax.stop_gradient(jnp.minimum(*twin_q))
    target_q = jnp.minimum(*(by_action(target) for target in targets))
    taken = jax.nn.one_hot(batch.action, log_probs.shape[-1])

    def soft_value(q: Array) -> Array:
        return jnp.sum(jnp.exp(log_probs) * (q - config.temperature * log_probs), axis=-1)

    q_t = jnp.sum(target_q * taken, axis=-1)[:, 1:]
    v_t = jax.lax.stop_gradient(soft_value(target_q))[:, 1:]
    v_t = jnp.pad(v_t, ((0, 0), (0, 1)))  # Nothing follows the last step.
    discounts = jnp.full(horizon, config.discount)
    traces = jnp.full(horizon - 1, config.trace)
    lambda_returns = jax.vmap(rlax.general_off_policy_returns_from_q_and_v, (0, 0, 0, None, None))
    returns = lambda_returns(q_t, v_t, batch.reward, discounts, traces)
    critic_loss = sum(optax.l2_loss(jnp.sum(q * taken, axis=-1), returns).mean() for q in twin_q)

    actor_loss = -soft_value(min_q).mean()
    if config.pull:
        implied_policy = jax.nn.softmax(min_q / (config.temperature + 1e-6))
        actor_loss -= config.pull * jnp.sum(implied_policy * log_probs, axis=-1).mean()
    entropy = -jnp.sum(jnp.exp(log_probs) * log_probs, axis=-1).mean()
    return critic_loss + actor_loss, entropy
