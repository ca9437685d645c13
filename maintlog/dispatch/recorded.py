"""The other way for assets to wear: recorded lives, watched by a model that predicts their ends."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from maintlog.core.keys import fold_rows, scramble
from maintlog.dispatch.degradation import ALERT, FAILED, HEALTHY, REPAIRING, Moments
from maintlog.dispatch.stakes import Stakes

NEVER = 2**30
"""A condition or an age that is never reached."""


class Prognosis(NamedTuple):
    """A `Model` whose conditions are an observed signal. The first is new, and the last failed.

    Attributes:
        failing: `[C, periods]`, the chance of being failed 0, 1, ... periods on, if left alone.
        life: `[M]`, the usual periods from one renewal to the next.
        residual: Of the life left when it is time to plan a repair.
    """

    failing: Array
    life: Array
    residual: Moments

    def conditions(self, seen: Any) -> Array:
        working = seen.signal * (seen.status != REPAIRING)
        return jnp.where(seen.status == FAILED, len(self.failing) - 1, working)

    def forecasts(self, count: int, stride: int = 1) -> Array:
        ahead = jnp.minimum(stride * jnp.arange(count + 1), self.failing.shape[1] - 1)
        return jnp.tile(jnp.asarray(self.failing)[:, ahead], (len(self.life), 1, 1))

    def new_value(self, stakes: Stakes) -> Array:
        """As if every life had the usual length, and ended in the cheaper kind of repair."""
        wait = stakes.discount**self.life
        preventive = wait * stakes.preventive / (1 - wait * stakes.after_preventive)
        corrective = wait * stakes.corrective / (1 - wait * stakes.after_corrective)
        return jnp.minimum(preventive, corrective)


class Ages(NamedTuple):
    """`[M]`. `charged` is the life that the last period's costs belong to."""

    life: Array
    charged: Array
    age: Array
    renewals: Array
    alerted: Array
    keys: Array


class RecordedLives(NamedTuple):
    """A `Degradation` in which each repair starts one of `L` recorded lives, drawn at random.

    An asset's nth life is the same under every policy.

    Attributes:
        signals: The condition that a model saw in each period of each life, end to end.
        starts: `[L]`, where each life begins in `signals`.
        lengths: `[L]`, the age at which it fails.
        pool: The first of the lives that a repair may start, and their number.
        first: `[M]`, the lives to begin with; None draws them.
        alert_condition: The alert is raised at this condition,
        alert_age: or at this age.
        model: All that a policy is told.
    """

    signals: Array
    starts: Array
    lengths: Array
    pool: Array
    first: Array | None
    alert_condition: Array
    alert_age: Array
    model: Prognosis

    def new(self, key: Array) -> Ages:
        zeros = jnp.zeros(len(self.model.life), jnp.int32)
        keys = jax.random.key_data(fold_rows(key, jnp.arange(len(zeros))))[:, 0]
        life = self._draw(keys, zeros) if self.first is None else self.first
        return Ages(life, life, zeros, zeros, zeros > 0, keys)

    def advance(self, wear: Ages, renewed: Array, key: Array) -> Ages:
        # A repair of several periods renews in each of them, but counts once.
        renewals = wear.renewals + (renewed & (wear.age > 0))
        after = wear._replace(
            life=jnp.where(renewed, self._draw(wear.keys, renewals), wear.life),
            charged=jnp.where(renewed & (wear.age == 0), wear.charged, wear.life),
            age=jnp.where(renewed, 0, wear.age + 1),
            renewals=renewals,
        )
        due = (self.signal(after) >= self.alert_condition) | (after.age >= self.alert_age)
        return after._replace(alerted=(wear.alerted | due) & ~renewed)

    def status(self, wear: Ages) -> Array:
        working = jnp.where(wear.alerted, ALERT, HEALTHY)
        return jnp.where(wear.age >= jnp.asarray(self.lengths)[wear.life], FAILED, working)

    def signal(self, wear: Ages) -> Array:
        start, length = (jnp.asarray(column)[wear.life] for column in (self.starts, self.lengths))
        return jnp.asarray(self.signals)[start + jnp.minimum(wear.age, length - 1)].astype(int)

    def _draw(self, keys: Array, renewals: Array) -> Array:
        lots = scramble(keys + renewals.astype(jnp.uint32))
        return self.pool[0] + (lots >> 1).astype(jnp.int32) % self.pool[1]
