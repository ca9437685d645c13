"""n-step quantile-regression double Q-learning (thesis Algorithm 3), all of it inside jit."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Annotated, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import optax
from annotated_types import Ge, Le
from jax import Array

from maintlog.agents.optimiser import Adam, choose_optimiser
from maintlog.core import mesh, rollout
from maintlog.core.environment import Environment, Instances, Level, PyTree
from maintlog.core.keys import unrolled
from maintlog.core.learner import Learner, LearnerState, Metrics
from maintlog.core.policy import Policy
from maintlog.core.replay_buffer import Replay
from maintlog.core.settings import Count, Fraction, NonNegative, Positive, Settings, Size
from maintlog.core.xla.rows import select_rows

Quantiles: TypeAlias = Callable[[PyTree, PyTree], Array]
"""`(weights, observation) -> [quantiles, actions]`: returns, for one observation."""

# Below this many sampled transitions each, devices lose more by waiting than they gain.
_LEAST_BATCH = 64


@dataclasses.dataclass(frozen=True)
class QRDQN(Settings):
    """Settings of Algorithm 3. The defaults are Table 7.3's.

    Attributes:
        environments: Each takes one step for each update.
        batch: Transitions in an update; a multiple of `environments`.
        memory: Transitions kept, over all environments.
        n_steps: The length of the multi-step return.
        n_step_weight: The weight of its loss, beside the one-step loss.
        huber: The Huber threshold, in units of reward.
        epsilon_start: The chance of a random action, at first.
        epsilon_end: And after `exploration` of the run; it falls linearly.
        target_period: Updates between moves of the target network.
        target_step: How far it then moves to the online network; 1 copies it.
        centring: The rate at which the mean reward is tracked and subtracted. That shifts all
            values alike, and spares the network learning a large constant. 0 turns it off.
    """

    environments: Size = 1
    batch: Size = 32
    memory: Annotated[int, Ge(1), Le(10**8)] = 100_000
    n_steps: Size = 5
    n_step_weight: NonNegative = 1.0
    huber: NonNegative = 1.0
    epsilon_start: Fraction = 0.1
    epsilon_end: Fraction = 0.005
    exploration: Positive = 0.9
    target_period: Count = 15_000
    target_step: Fraction = 1.0
    centring: Fraction = 0.0
    adam: Adam = Adam(5e-4)

    def __post_init__(self) -> None:
        if self.batch % self.environments:
            raise ValueError("batch must be a multiple of environments")
        if self.memory < self.environments * self.n_steps:
            raise ValueError("memory must hold n_steps of every environment")


class _Stored(NamedTuple):
    observation: PyTree
    action: Array
    reward: Array
    discount: Array
    ended: Array
    after: PyTree


class _Shared(NamedTuple):
    target: PyTree
    optimiser: optax.OptState
    written: Array
    mean_reward: Array


class _Rows(NamedTuple):
    state: PyTree
    ring: Array


def q_policy(
    name: str, env: Environment, quantiles: Quantiles, weights: PyTree, epsilon: Array | None = None
) -> Policy:
    """Takes the allowed action of highest mean return, or with chance `epsilon` a random one."""

    def act(
        weights: PyTree, params: PyTree, memory: PyTree, observation: PyTree, key: Array
    ) -> tuple[Array, PyTree]:
        values = quantiles(weights, observation).mean(axis=0)
        if epsilon is not None:
            draws = jax.random.uniform(unrolled(key), (len(values) + 1,))
            values = jnp.where(draws[0] < epsilon, draws[1:], values)
        values = jnp.where(_allowed(env, params, observation), values, -jnp.inf)
        return jnp.argmax(values)[None], memory

    return Policy(name, act, weights=weights)


def n_step_returns(rewards: Array, discounts: Array, ended: Array) -> tuple[Array, Array, Array]:
    """Equation 7.14 for `[n]` steps, cut short where an episode ends.

    Returns:
        The discounted sum, the discount of what follows, and the index of the last step used.
    """
    total, carried, last, going = rewards[0], discounts[0], jnp.int32(0), ~ended[0]
    for step in range(1, len(rewards)):
        total += jnp.where(going, carried * rewards[step], 0)
        carried, last = jnp.where(going, carried * discounts[step], carried), last + going
        going &= ~ended[step]
    return total, carried, last


def qrdqn(
    env: Environment,
    params: PyTree,
    quantiles: Quantiles,
    config: QRDQN,
    discount: float,
    reward_scale: float = 1.0,
    optimiser: optax.GradientTransformation | None = None,
) -> Learner:
    """A learner for one instance of an environment whose actions have one stage.

    It sees `Level.OBSERVED`, and bootstraps through truncation. Rewards are multiplied by
    `reward_scale`.
    """
    import rlax  # Slow to import, and inference does not need it.

    instances = Instances.shared(params)
    environments = config.environments
    batched = jax.vmap(quantiles, (None, 0))

    def record(transition: rollout.Transition) -> _Stored:
        step = transition.step
        after = rollout.observe(env, instances, step.state, Level.OBSERVED)
        going, ended = discount * ~step.terminated, step.terminated | step.truncated
        return _Stored(
            transition.observation,
            transition.action[:, 0],
            reward_scale * step.reward,
            going,
            ended,
            after,
        )

    def collect(
        weights: PyTree, state: PyTree, keys: Array, epsilon: Array
    ) -> tuple[PyTree, _Stored]:
        policy = q_policy("training", env, quantiles, weights, epsilon)
        state, stored = rollout.rollout(env, policy, instances, state, keys, 1, record)
        stored = jax.tree.map(lambda leaf: leaf[0], stored)
        return select_rows(stored.ended, rollout.reset(env, instances, keys), state), stored

    def memory(stored: _Stored) -> Replay:
        return Replay(stored, config.memory // environments)

    def init(weights: PyTree, key: Array) -> LearnerState:
        keys = mesh.row_keys(key, environments)
        state = rollout.reset(env, instances, keys)
        ring = memory(jax.eval_shape(collect, weights, state, keys, 0.0)[1]).empty()
        return LearnerState(
            weights,
            _Shared(
                weights,
                choose_optimiser(optimiser, config.adam).init(weights),
                jnp.int32(0),
                jnp.float32(0),
            ),
            _Rows(state, ring),
        )

    def loss(weights: PyTree, shared: _Shared, runs: _Stored) -> Array:
        first = jax.tree.map(lambda leaf: leaf[:, 0], runs)
        rewards = runs.reward - shared.mean_reward
        terms = [(rewards[:, 0], first.discount, first.after, 1.0)]
        if config.n_step_weight:
            total, carried, last = jax.vmap(n_step_returns)(rewards, runs.discount, runs.ended)
            reached = jax.tree.map(lambda leaf: leaf[jnp.arange(len(last)), last], runs.after)
            terms.append((total, carried, reached, config.n_step_weight))
        # Equation 7.21's one-step and n-step terms share one pass of each network.
        after = jax.tree.map(lambda *parts: jnp.concatenate(parts), *[term[2] for term in terms])
        allowed = jax.vmap(functools.partial(_allowed, env, instances.params))(after)
        selector = jnp.where(
            allowed[:, None], batched(jax.lax.stop_gradient(weights), after), -jnp.inf
        )
        target, predicted = batched(shared.target, after), batched(weights, first.observation)
        levels = (jnp.arange(predicted.shape[1]) + 0.5) / predicted.shape[1]
        error = jax.vmap(
            functools.partial(rlax.quantile_q_learning, huber_param=config.huber),
            (0, None, 0, 0, 0, 0, 0),
        )
        parts = zip(
            terms, jnp.split(selector, len(terms)), jnp.split(target, len(terms)), strict=True
        )
        return jnp.stack(
            [
                weight
                * error(predicted, levels, first.action, reward, going, chooser, judge).mean()
                for (reward, going, _, weight), chooser, judge in parts
            ]
        ).sum()

    def update(state: LearnerState, key: Array, progress: Array) -> tuple[LearnerState, Metrics]:
        play_key, sample_key = jax.random.split(key)
        shared, explored = state.shared, jnp.minimum(progress / config.exploration, 1)
        epsilon = config.epsilon_start + explored * (config.epsilon_end - config.epsilon_start)
        playing, stored = collect(
            state.weights, state.rows.state, mesh.row_keys(play_key, environments), epsilon
        )
        ring = memory(stored).add(state.rows.ring, stored, shared.written)
        written = shared.written + 1
        runs = memory(stored).sample(
            ring,
            mesh.row_keys(sample_key, environments),
            written,
            config.batch // environments,
            config.n_steps,
        )
        value, grads = jax.value_and_grad(loss)(state.weights, shared, runs)
        grads = optax.tree.scale(written >= config.n_steps, grads)
        grads, reward = mesh.average((grads, stored.reward.mean()))
        weights, moments = choose_optimiser(optimiser, config.adam).step(
            state.weights, shared.optimiser, grads, progress
        )
        target = optax.incremental_update(
            weights, shared.target, config.target_step * (written % config.target_period == 0)
        )
        mean_reward = shared.mean_reward + config.centring * (reward - shared.mean_reward)
        after = LearnerState(
            weights, _Shared(target, moments, written, mean_reward), _Rows(playing, ring)
        )
        return after, {"loss": value, "reward": reward / reward_scale, "epsilon": epsilon}

    least = -(-_LEAST_BATCH * environments // config.batch)
    return Learner(init, update, environments, mesh.even_split(environments, least))


def _allowed(env: Environment, params: PyTree, observation: PyTree) -> Array:
    return env.mask(params, observation, jnp.zeros(1, jnp.int32), 0)
