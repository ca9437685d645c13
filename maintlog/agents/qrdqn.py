"""n-step quantile-regression double Q-learning (thesis Algorithm 3), all of it inside jit."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Annotated, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import optax
from annotated_types import Ge, Le
from jax import Array

from maintlog.agents.optimiser import Adam, choose_optimiser, differentiate
from maintlog.core import mesh, rollout
from maintlog.core.environment import Environment, Instances, Level, PyTree
from maintlog.core.keys import unrolled
from maintlog.core.learner import Learner, LearnerState, Metrics
from maintlog.core.policy import Policy
from maintlog.core.replay_buffer import ReplayBuffer, pack, unpack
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
        epsilon_end: That chance at the end of exploration; it falls linearly.
        exploration: The fraction of the run over which it falls.
        target_period: Updates between moves of the target network.
        target_step: How far it then moves to the online network; 1 copies it.
        centring: The rate at which the mean reward is tracked and subtracted. That shifts all
            values alike, and spares the network learning a large constant. 0 turns it off.
        adam: The optimiser.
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


class _Transition(NamedTuple):
    """A stored step. `discount` is 0 after termination, and `ended` also marks truncation."""

    observation: PyTree
    action: Array
    reward: Array
    discount: Array
    ended: Array
    next_observation: PyTree


class _Return(NamedTuple):
    """A term of the loss: a sum of rewards, where it leads, and the discount of what follows."""

    reward: Array
    discount: Array
    next_observation: PyTree
    weight: float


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
    """The ε-greedy policy of a quantile network.

    Args:
        name: The label in results.
        env: It gives the masks. Its actions have one stage.
        quantiles: `(weights, observation) -> [quantiles, actions]` returns.
        weights: For `quantiles`.
        epsilon: The chance of a random action; by default none.

    Returns:
        A policy that takes the allowed action of highest mean return.
    """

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
    total = rewards[0]
    discount = discounts[0]
    last = jnp.int32(0)
    going = ~ended[0]
    for step in range(1, len(rewards)):
        total += jnp.where(going, discount * rewards[step], 0)
        discount = jnp.where(going, discount * discounts[step], discount)
        last += going
        going &= ~ended[step]
    return total, discount, last


def qrdqn(
    env: Environment,
    params: PyTree,
    quantiles: Quantiles,
    config: QRDQN,
    discount: float,
    reward_scale: float = 1.0,
    optimiser: optax.GradientTransformation | None = None,
) -> Learner:
    """n-step quantile-regression double Q-learning (thesis Algorithm 3).

    It sees `Level.OBSERVED`, and bootstraps through truncation.

    Args:
        env: Its actions have one stage.
        params: The one instance that is learned.
        quantiles: `(weights, observation) -> [quantiles, actions]` returns.
        config: The settings.
        discount: Per step.
        reward_scale: Rewards are multiplied by this.
        optimiser: One of optax's, in place of `config.adam`.

    Returns:
        A learner whose metrics are `loss`, `epsilon`, and `reward` in the environment's units.
    """
    instances = Instances.shared(params)
    environments = config.environments
    buffer = ReplayBuffer(config.memory // environments, per_environment=True)
    descent = choose_optimiser(optimiser, config.adam)
    allowed = functools.partial(_allowed, env, instances.params)

    def record(transition: rollout.Transition) -> _Transition:
        step = transition.step
        return _Transition(
            observation=transition.observation,
            action=transition.action[:, 0],
            reward=reward_scale * step.reward,
            discount=discount * ~step.terminated,
            ended=step.terminated | step.truncated,
            next_observation=rollout.observe(env, instances, step.state, Level.OBSERVED),
        )

    def collect(
        weights: PyTree, state: PyTree, keys: Array, epsilon: Array
    ) -> tuple[PyTree, _Transition]:
        policy = q_policy("training", env, quantiles, weights, epsilon)
        state, transitions = rollout.rollout(env, policy, instances, state, keys, 1, record)
        transition = jax.tree.map(lambda leaf: leaf[0], transitions)
        first_states = rollout.reset(env, instances, keys)
        return select_rows(transition.ended, first_states, state), transition

    def init(weights: PyTree, key: Array) -> LearnerState:
        keys = mesh.row_keys(key, environments)
        state = rollout.reset(env, instances, keys)
        packed = jax.eval_shape(lambda: pack(collect(weights, state, keys, jnp.float32(0))[1]))
        shared = _Shared(weights, descent.init(weights), jnp.int32(0), jnp.float32(0))
        return LearnerState(weights, shared, _Rows(state, buffer.empty(packed)))

    def update(state: LearnerState, key: Array, progress: Array) -> tuple[LearnerState, Metrics]:
        play_key, sample_key = jax.random.split(unrolled(key))
        shared = state.shared
        explored = jnp.minimum(progress / config.exploration, 1)
        epsilon = config.epsilon_start + explored * (config.epsilon_end - config.epsilon_start)
        play_keys = mesh.row_keys(play_key, environments)
        env_state, transition = collect(state.weights, state.rows.state, play_keys, epsilon)

        ring = buffer.add(state.rows.ring, pack(transition), shared.written)
        written = shared.written + 1
        sample_keys = mesh.row_keys(sample_key, environments)
        count = config.batch // environments
        sequences = unpack(
            buffer.sample(ring, sample_keys, written, count, config.n_steps), transition
        )

        loss = functools.partial(_loss, quantiles, allowed, config, shared, sequences)
        objective, grads = differentiate(loss, state.weights)
        grads = optax.tree.scale(written >= config.n_steps, grads)
        grads, reward = mesh.average((grads, transition.reward.mean()))
        weights, moments = descent.step(state.weights, shared.optimiser, grads, progress, objective)

        target_step = config.target_step * (written % config.target_period == 0)
        shared = _Shared(
            target=optax.incremental_update(weights, shared.target, target_step),
            optimiser=moments,
            written=written,
            mean_reward=shared.mean_reward + config.centring * (reward - shared.mean_reward),
        )
        metrics = {"loss": objective.value, "reward": reward / reward_scale, "epsilon": epsilon}
        return LearnerState(weights, shared, _Rows(env_state, ring)), metrics

    least_environments = math.ceil(_LEAST_BATCH * environments / config.batch)
    return Learner(init, update, environments, mesh.even_split(environments, least_environments))


def _loss(
    quantiles: Quantiles,
    allowed: Callable[[PyTree], Array],
    config: QRDQN,
    shared: _Shared,
    sequences: _Transition,
    weights: PyTree,
) -> Array:
    """Equation 7.21, on `[B, n_steps]` transitions."""
    import rlax  # Slow to import, and inference does not need it.

    first = jax.tree.map(lambda leaf: leaf[:, 0], sequences)
    rewards = sequences.reward - shared.mean_reward
    returns = [_Return(rewards[:, 0], first.discount, first.next_observation, 1.0)]
    if config.n_step_weight:
        total, discount, last = jax.vmap(n_step_returns)(
            rewards, sequences.discount, sequences.ended
        )
        rows = jnp.arange(len(last))
        reached = jax.tree.map(lambda leaf: leaf[rows, last], sequences.next_observation)
        returns.append(_Return(total, discount, reached, config.n_step_weight))

    # The one-step and n-step terms share one pass of each network.
    batched = jax.vmap(quantiles, (None, 0))
    next_observations = [term.next_observation for term in returns]
    o_t = jax.tree.map(lambda *parts: jnp.concatenate(parts), *next_observations)
    online_q_t = batched(jax.lax.stop_gradient(weights), o_t)
    selector_q_t = jnp.where(jax.vmap(allowed)(o_t)[:, None], online_q_t, -jnp.inf)
    target_q_t = batched(shared.target, o_t)
    q_tm1 = batched(weights, first.observation)

    midpoints = (jnp.arange(q_tm1.shape[1]) + 0.5) / q_tm1.shape[1]
    quantile_loss = jax.vmap(
        functools.partial(rlax.quantile_q_learning, huber_param=config.huber),
        in_axes=(0, None, 0, 0, 0, 0, 0),
    )
    selectors = jnp.split(selector_q_t, len(returns))
    targets = jnp.split(target_q_t, len(returns))
    terms = []
    for term, selector, target in zip(returns, selectors, targets, strict=True):
        losses = quantile_loss(
            q_tm1, midpoints, first.action, term.reward, term.discount, selector, target
        )
        terms.append(term.weight * losses.mean())
    return jnp.stack(terms).sum()


def _allowed(env: Environment, params: PyTree, observation: PyTree) -> Array:
    return env.mask(params, observation, jnp.zeros(1, jnp.int32), 0)
