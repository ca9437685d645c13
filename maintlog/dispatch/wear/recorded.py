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

_POOL_BITS = 12  # A pool holds fewer lives than this many bits count.


class Rule(NamedTuple):
    """When `alert_policy` raises an alert, and which it serves first.

    Attributes:
        age: An alert is raised at this age.
        risk: An alert is raised at this level of `Prognosis.risk`.
        weight: Each period that an alert has stood makes up for this many periods of travel.
        failure_bonus: A failure makes up for this many periods of travel.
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
        rule: For `alert_policy`. Its fields may be `[M]`.
        site: `[M]`, where assets are parts of machines: the same number for those of one.
    """

    times: Array
    failure_cdf: Array
    risk: Array
    pace: Array
    cost_rate: Array
    worth: Array
    residual: Moments
    rule: Rule
    site: Array | None = None

    def conditions(self, observation: Any) -> Array:
        if_working = observation.signal * (observation.status != REPAIRING)
        return jnp.where(observation.status == FAILED, self.risk.shape[1] - 1, if_working)

    def risks(self, observation: Any) -> Array:
        """`[M]`: each working asset's `risk`."""
        rows = jnp.arange(len(self.risk)) if len(self.risk) > 1 else 0
        return jnp.asarray(self.risk)[rows, observation.signal]

    def forecasts(self, count: int, stride: int = 1) -> Array:
        """Interpolates linearly between `times`."""
        times = jnp.asarray(self.times)
        table = jnp.asarray(self.failure_cdf)
        position = jnp.interp(stride * jnp.arange(count + 1), times, jnp.arange(len(times)))
        before = jnp.minimum(position.astype(int), len(times) - 2)
        earlier, later = table[..., before], table[..., before + 1]
        failure_cdf = earlier + (position - before) * (later - earlier)
        return jnp.broadcast_to(failure_cdf, (len(self.worth), *failure_cdf.shape[1:]))

    def new_value(self, costs: RepairCosts) -> Array:
        return self.cost_rate / (1 - costs.discount)

    def running_worth(self, costs: RepairCosts) -> Array:
        return self.worth[:, None] * self.pace


class Ages(NamedTuple):
    """The hidden wear of `RecordedLives`.

    Attributes:
        life: `[M]`, the recorded life that each asset is living.
        charged: `[M]`, the life that the last period's costs belong to.
        age: `[M]`, the periods since it began.
        renewals: `[M]`, how many lives have ended.
        seeds: `uint32[M]`, which decide each asset's series of lives.
    """

    life: Array
    charged: Array
    age: Array
    renewals: Array
    seeds: Array


class RecordedLives(NamedTuple):
    """A `Degradation` in which each repair starts one of `L` recorded lives, drawn at random.

    An asset's nth life is the same under every policy.

    Attributes:
        signals: The condition that a model saw in each period of each life, end to end.
        starts: `[L]`, where each life begins in `signals`.
        lengths: `[L]`, the age at which it fails.
        pool: The first of the lives that a repair may start, and their number, below 4,096. It is
            `[2]`, or `[2, M]` where assets have lives of different kinds.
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
        asset_keys = fold_rows(key, jnp.arange(len(zeros)))
        seeds = jax.random.key_data(asset_keys)[:, 0]
        life = self._draw(seeds, zeros) if self.first is None else self.first
        return Ages(life=life, charged=life, age=zeros, renewals=zeros, seeds=seeds)

    def advance(self, wear: Ages, renewed: Array, key: Array) -> Ages:
        # A repair of several periods renews in each of them, but counts once.
        renewals = wear.renewals + (renewed & (wear.age > 0))
        repair_goes_on = renewed & (wear.age == 0)
        return wear._replace(
            life=jnp.where(renewed, self._draw(wear.seeds, renewals), wear.life),
            charged=jnp.where(repair_goes_on, wear.charged, wear.life),
            age=jnp.where(renewed, 0, wear.age + 1),
            renewals=renewals,
        )

    def status(self, wear: Ages) -> Array:
        length = jnp.asarray(self.lengths)[wear.life]
        return jnp.where(wear.age >= length, FAILED, HEALTHY)

    def signal(self, wear: Ages) -> Array:
        start = jnp.asarray(self.starts)[wear.life]
        length = jnp.asarray(self.lengths)[wear.life]
        return jnp.asarray(self.signals)[start + jnp.minimum(wear.age, length - 1)].astype(int)

    def _draw(self, seeds: Array, renewals: Array) -> Array:
        """`int32[M]`: the life from the pool that follows so many `renewals`."""
        words = scramble(seeds + renewals.astype(jnp.uint32))
        first_life, pool_size = self.pool[0], self.pool[1].astype(jnp.uint32)
        # A fraction in fixed point, of the high bits: successive draws' low bits are correlated.
        fraction = words >> _POOL_BITS
        offset = (fraction * pool_size) >> (32 - _POOL_BITS)
        return first_life + offset.astype(jnp.int32)
