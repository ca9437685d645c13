"""The Bayes filter over a track's hidden condition (the paper's equation 1)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from maintlog.railway.pomdp import student
from maintlog.railway.pomdp.problem import Problem

FIRST = -1
"""Stands for the last action at a section's first measurement."""


class Seen(NamedTuple):
    """What a track's owner knows. `condition` is for `Level.FULL` alone."""

    measurement: Array
    previous: Array
    last_action: Array
    time: Array
    condition: Array | None = None


class Model(NamedTuple):
    """A problem's chances as arrays, for `S` states and `A` actions.

    Attributes:
        moves: `[1 + A, S, S]`, by the last action plus one. In the first, each row is the
            initial distribution.
        carry: `[1 + A]`, likewise: the share of the previous measurement in the centre.
        loc, scale, df: `[3, S]`, at first, after doing nothing, and after a repair.
        masses: The `student.mass_table` of `df`.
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
        moves = jnp.concatenate([jnp.broadcast_to(initial, transition[:1].shape), transition])
        return Model(moves, jnp.append(jnp.arange(2.0), k), loc, scale, df, student.mass_table(df))

    @staticmethod
    def of(problem: Problem) -> "Model":
        cases = vars(problem.observation).values()
        shapes = (
            np.array([getattr(case, name) for case in cases], float)
            for name in ("loc", "scale", "df")
        )
        return jax.device_get(
            Model.build(*problem.chances(), np.array(problem.observation.repair.k, float), *shapes)
        )

    def shape(
        self, last_action: Array, previous: Array, state: Array
    ) -> tuple[Array, Array, Array]:
        """Of the next measurement in `state`: its distribution's number, its centre and scale."""
        which = jnp.minimum(last_action + 1, 2) * self.loc.shape[1] + state
        centre = jnp.asarray(self.carry)[last_action + 1] * previous + jnp.ravel(self.loc)[which]
        return which, centre, jnp.ravel(self.scale)[which]

    def log_likelihood(self, seen: Seen) -> Array:
        """`[S]`. The truncation's normaliser depends on the state, and so is part of it."""
        which, centre, scale = self.shape(
            seen.last_action, seen.previous, jnp.arange(self.loc.shape[1])
        )
        kernel = student.log_kernel((seen.measurement - centre) / scale, jnp.ravel(self.df)[which])
        return (
            kernel
            - jnp.log(scale)
            - student.log_mass(jnp.asarray(self.masses), which, -centre / scale)
        )

    def start(self) -> Array:
        """Any belief will do before the first measurement."""
        return jnp.asarray(self.moves)[0, 0]

    def weigh(
        self, belief: Array, last_action: Array, log_likelihood: Array
    ) -> tuple[Array, Array]:
        """The belief after a measurement, and that measurement's log-density."""
        moves = jnp.asarray(self.moves)[last_action + 1]
        prior = sum(chance * row for chance, row in zip(belief, moves, strict=True))
        joint = jnp.log(prior + 1e-30) + log_likelihood
        evidence = jax.nn.logsumexp(joint)
        return jax.nn.softmax(joint), evidence

    def update(self, belief: Array, seen: Seen) -> Array:
        return self.weigh(belief, seen.last_action, self.log_likelihood(seen))[0]
