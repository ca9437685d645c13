"""The railway POMDP of Arcieri et al."""

import dataclasses
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from maintlog.core.environment import Environment, Level, Step
from maintlog.core.errors import InputError
from maintlog.core.keys import unrolled
from maintlog.railway.pomdp import student
from maintlog.railway.pomdp.belief import NO_ACTION, Model, Seen
from maintlog.railway.pomdp.problem import Problem

_MODEL_STREAM = 1  # Keeps the draw of an episode's model apart from that of its first state.


class Posterior(NamedTuple):
    """The `model` and the `quantiles` of `Params`, with a leading axis of the posterior's."""

    model: Model
    quantiles: Array | np.ndarray


class Params(NamedTuple):
    """A problem as the arrays that `Track` reads.

    Attributes:
        model: The transitions and the measurements' distributions.
        reward: `[A, S]`, by action and state.
        quantiles: The `student.quantile_table` of the model's `df`.
        posterior: If the problem has one, episodes follow its models, of which `model` is the mean.
    """

    model: Model
    reward: Array | np.ndarray
    quantiles: Array | np.ndarray
    posterior: Posterior | None = None


def make_params(problem: Problem, reward_scale: float = 1.0) -> Params:
    """The `params` that `Track` takes.

    Args:
        problem: The model and the rewards.
        reward_scale: The problem's rewards are divided by this.

    Returns:
        NumPy arrays: the `model`, the `[A, S]` `reward`, a table for drawing measurements, and the
        models of any `posterior`.
    """
    model = Model.of(problem)
    reward = np.array(problem.reward, np.float32) / np.float32(reward_scale)
    posterior = None
    if problem.posterior:
        models = Model.stacked(problem)
        posterior = Posterior(models, student.quantile_table(np.array(models.df, float)))
    return Params(model, reward, student.quantile_table(np.array(model.df, float)), posterior)


@dataclasses.dataclass(frozen=True)
class Track(Environment):
    """One section of track, whose condition is hidden (Arcieri et al.).

    A step collects the reward of the action in the present condition, draws the next condition,
    and then draws its measurement. The reward gives the condition away, so no policy is shown it.
    If the problem has a posterior, each episode follows one of its models, which is hidden too.

    A variant is a `core.Wrapper` of it. It may change the reward or the dynamics, keep a state of
    its own type, and observe more: in `Seen.extra`, or as a NamedTuple with `Seen`'s fields and
    others. Its episodes must last the horizon, and allow every action.

    Attributes:
        horizon: The decisions in an episode.
        actions: How many actions there are.
    """

    horizon: int
    actions: int

    @staticmethod
    def of(problem: Problem) -> "Track":
        """The environment of a problem.

        Args:
            problem: Gives the horizon and the number of actions.

        Returns:
            The environment, to use with `make_params(problem)`.
        """
        return Track(problem.horizon, len(problem.actions))

    def reset(self, params: Params, key: Array) -> Seen:
        """Draws the first condition and its measurement.

        Args:
            params: From `make_params`.
            key: For both draws, and for that of the model if there is a posterior.

        Returns:
            The state at time 0: a `Seen` with its `condition`.
        """
        before_start = Seen(
            measurement=jnp.float32(0),
            previous=jnp.float32(0),
            last_action=jnp.int32(NO_ACTION),
            time=jnp.int32(-1),
            condition=jnp.int32(0),
        )
        if params.posterior is not None:
            model_key = jax.random.fold_in(unrolled(key), _MODEL_STREAM)
            model = jax.random.randint(model_key, (), 0, len(params.posterior.quantiles))
            before_start = before_start._replace(model=model)
        return _next_state(params, before_start, jnp.int32(NO_ACTION), key)

    def step(self, params: Params, state: Seen, action: Array, key: Array) -> Step:
        """Takes an action and lets one period pass.

        Args:
            params: From `make_params`.
            state: A `Seen` with its `condition`. Any `extra` is carried over as it is.
            action: `int32[1]`, the action's number.
            key: For the next condition and its measurement.

        Returns:
            A step that terminates at the horizon. Its `info` is the condition that it began in.
        """
        chex.assert_shape(action, (1,))
        next_state = _next_state(params, state, action[0], key)
        reward = jnp.asarray(params.reward)[action[0], state.condition]
        terminated = next_state.time >= self.horizon
        return Step(next_state, reward, terminated, jnp.bool_(False), info=state.condition)

    def observe(self, params: Params, state: Seen, level: Level) -> Seen:
        """The state, without its `condition` and `model` below `Level.FULL`."""
        return state if level == Level.FULL else state._replace(condition=None, model=None)

    def reveal(self, params: Params, level: Level) -> Params | None:
        """All of `params` from `Level.MODEL` up, and None below."""
        return params if level >= Level.MODEL else None

    def mask(self, params: Params, observation: Seen, picks: Array, stage: int | Array) -> Array:
        """`bool[actions]`, all true: any action may be taken at any time."""
        return jnp.ones(self.actions, bool)


def choose_environment(problem: Problem, env: Environment | None) -> Environment:
    """A researcher's variant, which must fit the problem, or else the problem's own `Track`."""
    track = Track.of(problem)
    if env is None:
        return track
    if isinstance(env, type) or not hasattr(env, "step"):
        raise InputError(f"env: expected an instance of an environment, not {env!r}")
    for name, expected in vars(track).items():
        found = getattr(env, name, expected)
        if found != expected:
            raise InputError(f"env: has {name} {found}, but the problem has {expected}")
    return env


def _followed_model(params: Params, state: Seen) -> tuple[Model, Array | np.ndarray, Array | int]:
    """The episode's model, the quantile table, and where its distributions start in the tables.

    The tables of a posterior stay whole, as a copy for each episode would be slow.
    """
    if params.posterior is None:
        return params.model, params.quantiles, 0
    models, quantiles = params.posterior
    model = jax.tree.map(lambda stacked: jnp.asarray(stacked)[state.model], models)
    return model._replace(masses=models.masses), quantiles, state.model * model.df.size


def _next_state(params: Params, state: Seen, action: Array, key: Array) -> Seen:
    """Draws the next condition and then its measurement, each by inverting its CDF."""
    model, quantiles, first_distribution = _followed_model(params, state)
    uniforms = jax.random.uniform(unrolled(key), (2,))

    condition_cdf = jnp.cumsum(jnp.asarray(model.moves), axis=-1)[action + 1, state.condition]
    # Comparisons one by one fuse with the rest of the step, which a reduction does not.
    passed = (jnp.int32(uniforms[0] >= edge) for edge in condition_cdf[:-1])
    condition = sum(passed, jnp.int32(0))

    distribution, centre, scale = model.measurement_distribution(
        action, state.measurement, condition
    )
    noise = student.sample_truncated(
        jnp.asarray(model.masses),
        jnp.asarray(quantiles),
        first_distribution + distribution,
        bound=-centre / scale,
        uniform=uniforms[1],
    )
    return state._replace(
        measurement=jnp.minimum(centre + scale * noise, 0),
        previous=state.measurement,
        last_action=action,
        time=state.time + 1,
        condition=condition,
    )
