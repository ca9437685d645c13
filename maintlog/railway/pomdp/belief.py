"""The Bayes filter over a track's hidden condition (the paper's equation 1)."""

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from maintlog.core.environment import PyTree
from maintlog.railway.pomdp import student
from maintlog.railway.pomdp.problem import Problem

NO_ACTION = -1
"""Stands for the last action at a section's first measurement."""

INITIAL, DETERIORATION, REPAIR = range(3)
"""The regimes of a measurement: the first, one after doing nothing, and one after a repair."""

LEAST_PROBABILITY = 1e-30
"""Keeps the logarithm of an impossible state, and its gradient, finite."""


class Seen(NamedTuple):
    """The observation of one section of track, and with its `condition` the state.

    Attributes:
        measurement: The latest, at most 0.
        previous: The measurement before it, or 0 at the first.
        last_action: The number of the action between the two, or -1 at the first.
        time: The decisions made so far.
        condition: The hidden state, from 0 for the best. None below `Level.FULL`.
        extra: Any arrays that a variant of the environment adds. The built-in learners append
            them to their inputs, unscaled, and the other built-in policies ignore them.
        model: Which model of the problem's posterior this section follows. None below `Level.FULL`,
            and for a problem without one.
    """

    measurement: Array
    previous: Array
    last_action: Array
    time: Array
    condition: Array | None = None
    extra: PyTree = None
    model: Array | None = None


class Model(NamedTuple):
    """A problem's probabilities as arrays, for `S` states and `A` actions, and its Bayes filter.

    The filter is `b'(s') ∝ p(z' | s', z, a) Σ_s b(s) T(s' | s, a)`. Its methods take one section.

    Attributes:
        moves: `[1 + A, S, S]` transition matrices, indexed by the last action plus one. In the
            first, each row is the initial distribution.
        carry: `[1 + A]`, indexed in the same way: the autoregressive coefficient, which is the
            share of the previous measurement in the centre of the next.
        loc: `[3, S]` locations of a measurement: at first, after doing nothing, and after a repair.
        scale: `[3, S]` scales, in the same order.
        df: `[3, S]` degrees of freedom, in the same order.
        masses: A table of those distributions' CDFs, for the truncation at 0.
    """

    moves: Array
    carry: Array
    loc: Array
    scale: Array
    df: Array
    masses: Array

    @staticmethod
    @jax.jit
    def build(
        initial: Array, transition: Array, k: Array, loc: Array, scale: Array, df: Array
    ) -> "Model":
        """The model of given parameters, in which it is differentiable.

        Args:
            initial: `[S]`, the distribution of the first state.
            transition: `[A, S, S]`, by action, from and to.
            k: `[A - 1]`, the share of the previous measurement that each repair leaves.
            loc: `[3, S]`, as in the attributes.
            scale: `[3, S]`, as in the attributes.
            df: `[3, S]`, as in the attributes.

        Returns:
            A model of JAX arrays.
        """
        states = len(initial)
        chex.assert_shape(transition, (len(k) + 1, states, states))
        chex.assert_shape([loc, scale, df], (3, states))
        first_moves = jnp.broadcast_to(initial, (1, states, states))
        moves = jnp.concatenate([first_moves, transition])
        # Nothing carries into the first measurement, and everything through doing nothing.
        carry = jnp.append(jnp.arange(2.0), k)
        return Model(moves, carry, loc, scale, df, student.mass_table(df))

    @staticmethod
    def of(problem: Problem) -> "Model":
        """The model of a problem.

        Args:
            problem: Gives the transitions and the measurements' distributions. Of a posterior,
                these are the mean.

        Returns:
            A model of NumPy arrays.
        """
        measurements = problem.observation
        regimes = (measurements.initial, measurements.deterioration, measurements.repair)
        initial, transition = problem.probabilities()
        model = Model.build(
            initial,
            transition,
            np.array(measurements.repair.k, float),
            np.array([regime.loc for regime in regimes], float),
            np.array([regime.scale for regime in regimes], float),
            np.array([regime.df for regime in regimes], float),
        )
        return jax.device_get(model)

    @staticmethod
    def stacked(problem: Problem) -> "Model":
        """All of `problem.models()`, to use under `jax.vmap`.

        Args:
            problem: With or without a posterior.

        Returns:
            A model of NumPy arrays, each with a leading axis of the models.
        """
        return jax.tree.map(lambda *parts: np.stack(parts), *map(Model.of, problem.models()))

    def measurement_distribution(
        self, last_action: Array, previous: Array, state: Array
    ) -> tuple[Array, Array, Array]:
        """The Student t of the next measurement, before its truncation at 0.

        Args:
            last_action: The action just taken, or -1 before the first measurement.
            previous: The measurement before that action.
            state: The state after it, or an array of states.

        Returns:
            Its index into the flattened `[3, S]` arrays, its centre and its scale, each shaped
            like `state`.
        """
        regime = jnp.minimum(last_action + 1, REPAIR)
        distribution = regime * self.loc.shape[1] + state
        carried = jnp.asarray(self.carry)[last_action + 1] * previous
        centre = carried + jnp.ravel(self.loc)[distribution]
        return distribution, centre, jnp.ravel(self.scale)[distribution]

    def log_likelihood(self, seen: Seen) -> Array:
        """The log-density of a measurement in each state.

        The truncation's normaliser depends on the state, and so is part of it.

        Args:
            seen: One observation, of scalars.

        Returns:
            `[S]` log-densities.
        """
        chex.assert_rank([seen.measurement, seen.previous, seen.last_action], 0)
        states = jnp.arange(self.loc.shape[1])
        distribution, centre, scale = self.measurement_distribution(
            seen.last_action, seen.previous, states
        )
        standardised = (seen.measurement - centre) / scale
        log_kernel = student.log_kernel(standardised, jnp.ravel(self.df)[distribution])
        unnormalised = log_kernel - jnp.log(scale)
        log_normaliser = student.log_mass(jnp.asarray(self.masses), distribution, -centre / scale)
        return unnormalised - log_normaliser

    def start(self) -> Array:
        """A belief from which to `update` with a section's first measurement.

        Returns:
            `[S]`, the initial distribution.
        """
        return jnp.asarray(self.moves)[0, 0]

    def filter_step(
        self, belief: Array, last_action: Array, log_likelihood: Array
    ) -> tuple[Array, Array]:
        """Predicts the state after an action, and corrects that by a measurement.

        Args:
            belief: `[S]` probabilities, before the action.
            last_action: The action, or -1 at a first measurement, which discards `belief`.
            log_likelihood: `[S]`, of the measurement.

        Returns:
            The `[S]` posterior, and the log-density of the measurement given all before it.
        """
        chex.assert_shape([belief, log_likelihood], (self.loc.shape[1],))
        transition = jnp.asarray(self.moves)[last_action + 1]
        # Under vmap this sum fuses with its neighbours, which so small a matrix product does not.
        prior = sum(probability * row for probability, row in zip(belief, transition, strict=True))
        log_joint = jnp.log(prior + LEAST_PROBABILITY) + log_likelihood
        log_evidence = jax.nn.logsumexp(log_joint)
        return jax.nn.softmax(log_joint), log_evidence

    def update(self, belief: Array, seen: Seen) -> Array:
        """The belief after an observation.

        Args:
            belief: `[S]` probabilities, from `start` or the last `update`.
            seen: One observation, of scalars.

        Returns:
            `[S]` probabilities.
        """
        posterior, _ = self.filter_step(belief, seen.last_action, self.log_likelihood(seen))
        return posterior


@jax.jit
def filter_sequences(model: Model, sequences: Seen) -> tuple[Array, Array]:
    """Filters `[T, columns]` observations, in which each first measurement starts a section.

    Returns:
        `[T, columns, S]` beliefs, and each measurement's log-density given those before it.
    """

    def step(beliefs: Array, seen: Seen) -> tuple[Array, tuple[Array, Array]]:
        log_likelihoods = jax.vmap(model.log_likelihood)(seen)
        beliefs, evidence = jax.vmap(model.filter_step)(beliefs, seen.last_action, log_likelihoods)
        return beliefs, (beliefs, evidence)

    columns = sequences.measurement.shape[1]
    _, filtered = jax.lax.scan(step, jnp.tile(model.start(), (columns, 1)), sequences)
    return filtered
