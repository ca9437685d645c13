"""The other way for assets to wear: recorded lives, watched by a model that predicts their ends."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from maintlog.core.keys import fold_rows, scramble
from maintlog.dispatch.timing.repair_costs import RepairCosts
from maintlog.dispatch.wear.degradation import FAILED, HEALTHY, REPAIRING, Moments

NEVER = 2**30
"""A risk or an age that is never reached."""


class Rule(NamedTuple):
    """When `alert_policy` raises an alert, and which it serves first.

    Attributes:
        age: An alert is raised at this age,
        risk: or at this one of `Prognosis.risk`.
        weight: Each period that an alert has stood makes up for this many of travel.
        failure_bonus: And a failure for this many.
    """

    age: float = NEVER
    risk: float = NEVER
    weight: float = 0.0
    failure_bonus: float = 0.0


class Prognosis(NamedTuple):
    """A `Model` whose `C` conditions are an observed signal. The last is that of a failed asset.

    Tables by condition have a row for each asset, or one row for all.

    Attributes:
        times: `[T]` periods ahead.
        failure_cdf: `[1 or M, C, T]`, the chance of being failed by then, if left alone.
        risk: `[1 or M, C]`, one number for how soon a failure looms.
        pace: `[1 or M, C]`, how fast an asset with those attributes uses up its lives.
        cost_rate: `[M]`, the long-run cost per period.
        worth: `[M]`, that of a period of running, for the timing of renewals.
        residual: Of the life left when it is time to plan a repair.
        rule: For `alert_policy`.
    """

    times: Array
    failure_cdf: Array
    risk: Array
    pace: Array
    cost_rate: Array
    worth: Array
    residual: Moments
    rule: Rule

    def conditions(self, seen: Any) -> Array:
        working = seen.signal * (seen.status != REPAIRING)
        return jnp.where(seen.status == FAILED, self.risk.shape[1] - 1, working)

    def risks(self, seen: Any) -> Array:
        """`[M]`: each working asset's `risk`."""
        row = jnp.arange(len(self.risk)) if len(self.risk) > 1 else 0
        return jnp.asarray(self.risk)[row, seen.signal]

    def forecasts(self, count: int, stride: int = 1) -> Array:
        times, table = jnp.asarray(self.times), jnp.asarray(self.failure_cdf)
        place = jnp.interp(stride * jnp.arange(count + 1), times, jnp.arange(len(times)))
        before = jnp.minimum(place.astype(int), len(times) - 2)
        earlier, later = table[..., before], table[..., before + 1]
        found = earlier + (place - before) * (later - earlier)
        return jnp.broadcast_to(found, (len(self.worth), *found.shape[1:]))

    def new_value(self, stakes: RepairCosts) -> Array:
        return self.cost_rate / (1 - stakes.discount)

    def running_worth(self, stakes: RepairCosts) -> Array:
        return self.worth[:, None] * self.pace


class Ages(NamedTuple):
    """`[M]`. `charged` is the life that the last period's costs belong to."""

    life: Array
    charged: Array
    age: Array
    renewals: Array
    keys: Array


class RecordedLives(NamedTuple):
    """A `Degradation` in which each repair starts one of `L` recorded lives, drawn at random.

    An asset's nth life is the same under every policy.

    Attributes:
        signals: The condition that a model saw in each period of each life, end to end.
        starts: `[L]`, where each life begins in `signals`.
        lengths: `[L]`, the age at which it fails.
        pool: The first of the lives that a repair may start, and their number, below 4,096.
        first: `[M]`, the lives to begin with; None draws them.
        model: All that a policy is told.
    """

    signals: Array
    starts: Array
    lengths: Array
    pool: Array
    first: Array | None
    model: Prognosis

    def new(self, key: Array) -> Ages:
        zeros = jnp.zeros(len(self.model.worth), jnp.int32)
        keys = jax.random.key_data(fold_rows(key, jnp.arange(len(zeros))))[:, 0]
        life = self._draw(keys, zeros) if self.first is None else self.first
        return Ages(life, life, zeros, zeros, keys)

    def advance(self, wear: Ages, renewed: Array, key: Array) -> Ages:
        # A repair of several periods renews in each of them, but counts once.
        renewals = wear.renewals + (renewed & (wear.age > 0))
        return wear._replace(
            life=jnp.where(renewed, self._draw(wear.keys, renewals), wear.life),
            charged=jnp.where(renewed & (wear.age == 0), wear.charged, wear.life),
            age=jnp.where(renewed, 0, wear.age + 1),
            renewals=renewals,
        )

    def status(self, wear: Ages) -> Array:
        return jnp.where(wear.age >= jnp.asarray(self.lengths)[wear.life], FAILED, HEALTHY)

    def signal(self, wear: Ages) -> Array:
        start, length = (jnp.asarray(column)[wear.life] for column in (self.starts, self.lengths))
        return jnp.asarray(self.signals)[start + jnp.minimum(wear.age, length - 1)].astype(int)

    def _draw(self, keys: Array, renewals: Array) -> Array:
        lots = scramble(keys + renewals.astype(jnp.uint32))
        # By the high bits: the low ones of successive draws are correlated.
        count = self.pool[1].astype(jnp.uint32)
        return self.pool[0] + ((lots >> 12) * count >> 20).astype(jnp.int32)
