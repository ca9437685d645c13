"""The thesis's way for assets to wear: a chain of hidden states, one of which alerts."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from maintlog.core.environment import PyTree
from maintlog.core.errors import InputError
from maintlog.core.keys import unrolled
from maintlog.dispatch.problem.network import Asset
from maintlog.dispatch.timing.repair_costs import RepairCosts
from maintlog.dispatch.wear import sojourns
from maintlog.dispatch.wear.degradation import ALERT, FAILED, REPAIRING, Moments

# The chance misplaced by lumping high ages together, in what policies are told of the model.
_LUMPING_TOLERANCE = 1e-5
_POLICY_ITERATIONS = 12  # Newton's method converges in fewer.
_MOST_FORECASTS = 10**8  # Numbers in one table, which bounds the memory.
_TIE = 1 - 1e-5  # Waiting must cost at most this share of renewing, to be cheaper past rounding.
_NOT_DUE_WORTH = 1e3  # Failures' costs. No hazard outweighs a period of running worth so many.


class Wear(NamedTuple):
    """`int32[M]`: each asset's hidden state, and the periods it has spent there."""

    state: Array
    age: Array


class HiddenChain(NamedTuple):
    """A `Degradation` that is also its own `Model` (section 7.3.2).

    Attributes:
        hazards: `[M, states, ages]`, as in `sojourns`; zero once failed.
        alert_state: `int32[M]`, the first state in which the alert is up.
        failed_state: `int32[M]`, the last state.
        healthy_hazards: `[M, ages]`, of the alert, by the periods spent healthy.
        alert_hazards: `[M, ages]`, of the failure, by the periods since the alert.
        residual: The moments of the time between the two.
    """

    hazards: Array
    alert_state: Array
    failed_state: Array
    healthy_hazards: Array
    alert_hazards: Array
    residual: Moments

    @property
    def model(self) -> "HiddenChain":
        return self

    def new(self, key: Array) -> Wear:
        return Wear(jnp.zeros_like(self.alert_state), jnp.zeros_like(self.alert_state))

    def advance(self, wear: Wear, renewed: Array, key: Array) -> Wear:
        assets, _, ages = self.hazards.shape
        entries = jnp.arange(assets), wear.state, jnp.minimum(wear.age, ages - 1)
        hazards = jnp.asarray(self.hazards)
        hazard = hazards.at[entries].get(mode="promise_in_bounds", wrap_negative_indices=False)
        moves_on = jax.random.uniform(unrolled(key), (assets,)) < hazard
        state = jnp.where(renewed, 0, wear.state + moves_on)
        age = jnp.where(renewed | moves_on, 0, wear.age + 1)
        return Wear(state, age)

    def status(self, wear: Wear) -> Array:
        has_alerted = wear.state >= self.alert_state
        has_failed = wear.state >= self.failed_state
        return has_alerted.astype(jnp.int32) + has_failed

    def signal(self, wear: Wear) -> None:
        return None

    def conditions(self, observation: Any) -> Array:
        """The healthy ages come first, then the alert's, then failed. Under repair is as new."""
        status = observation.status
        healthy_ages = self.healthy_hazards.shape[1]
        alert_ages = self.alert_hazards.shape[1]
        if_alert = healthy_ages + jnp.minimum(observation.periods, alert_ages - 1)
        if_healthy = jnp.minimum(observation.periods, healthy_ages - 1)
        if_working = jnp.where(status == ALERT, if_alert, if_healthy) * (status != REPAIRING)
        return jnp.where(status == FAILED, healthy_ages + alert_ages, if_working)

    def expect(self, values: Array) -> Array:
        """`[M, C]`: the mean of `values` a period later, if left alone."""
        boundaries = [self.healthy_hazards.shape[1], values.shape[1] - 1]
        healthy, alert, failed = jnp.split(values, boundaries, axis=1)

        def expect_in_status(hazards: Array, own: Array, next_status: Array) -> Array:
            one_period_older = jnp.concatenate([own[:, 1:], own[:, -1:]], axis=1)
            return one_period_older + hazards * (next_status[:, :1] - one_period_older)

        from_healthy = expect_in_status(self.healthy_hazards, healthy, alert)
        from_alert = expect_in_status(self.alert_hazards, alert, failed)
        return jnp.concatenate([from_healthy, from_alert, failed], axis=1)

    def forecasts(self, count: int, stride: int = 1) -> Array:
        assets = len(self.hazards)
        working_conditions = self.healthy_hazards.shape[1] + self.alert_hazards.shape[1]
        if assets * working_conditions * count > _MOST_FORECASTS:
            raise InputError(
                "assets, their ages and the periods ahead multiply to more than the limit of "
                f"{_MOST_FORECASTS:,} forecasts; use a longer period"
            )
        working = jnp.zeros((assets, working_conditions))
        failed_now = jnp.pad(working, ((0, 0), (0, 1)), constant_values=1)

        def one_stride_further(failure_cdf: Array, _: None) -> tuple[Array, Array]:
            later = jax.lax.fori_loop(0, stride, lambda _, sooner: self.expect(sooner), failure_cdf)
            return later, failure_cdf

        _, by_time = jax.lax.scan(one_stride_further, failed_now, length=count + 1)
        return jnp.moveaxis(by_time, 0, -1)

    def new_value(self, costs: RepairCosts) -> Array:
        return self.values(costs)[:, 0]

    def running_worth(self, costs: RepairCosts) -> Array:
        """`[M, C]`. Where it is best to wait for the alert, no renewal is due before it.

        A forecast knows nothing of that alert. By it alone, an asset as good as new would always
        be due in a few periods, and would be renewed over and over.
        """
        values = self.values(costs)
        healthy_ages = self.healthy_hazards.shape[1]
        renewal, _ = costs.stopping_values(values[:, 0])
        waits_for_alert = jnp.all(values[:, :healthy_ages] <= _TIE * renewal[:, None], axis=1)
        not_due = waits_for_alert[:, None] & (jnp.arange(values.shape[1]) < healthy_ages)
        cost_rate = values[:, :1] * (1 - costs.discount)
        return jnp.where(not_due, _NOT_DUE_WORTH * costs.corrective[:, None], cost_rate)

    def values(self, costs: RepairCosts) -> Array:
        """`[M, C]`: each asset's least expected cost, with an engineer of its own.

        It is found by Newton's method on the value of a new asset, which is policy iteration.
        """

        def stopping_values(new_asset_value: Array) -> Array:
            renewal_value, failure_value = costs.stopping_values(new_asset_value)
            alert = _values_by_age(costs, self.alert_hazards, renewal_value, failure_value)
            healthy = _values_by_age(costs, self.healthy_hazards, renewal_value, alert[:, 0])
            return jnp.concatenate([healthy, alert, failure_value[:, None]], axis=1)

        def newton_step(guess: Array, _: None) -> tuple[Array, Array]:
            values, slopes = jax.jvp(stopping_values, (guess,), (jnp.ones_like(guess),))
            return guess + (values[:, 0] - guess) / (1 - slopes[:, 0]), values

        first_guess = jnp.zeros(len(self.hazards))
        _, by_iteration = jax.lax.scan(newton_step, first_guess, length=_POLICY_ITERATIONS)
        return by_iteration[-1]


def hidden_chain(assets: Sequence[Asset]) -> HiddenChain:
    """The chain of these assets, as NumPy arrays. Assets that wear alike are worked out once."""
    kinds = {(asset.advance, asset.alert_state): asset for asset in assets}
    kind_numbers = {kind: number for number, kind in enumerate(kinds)}
    kind_of_asset = [kind_numbers[asset.advance, asset.alert_state] for asset in assets]

    hidden = [asset.hidden_stays() for asset in kinds.values()]
    states = 1 + max(map(len, hidden))
    never_left = np.zeros(1)
    padded = [stay for stays in hidden for stay in stays + [never_left] * (states - len(stays))]
    healthy, alert = zip(*(asset.observed_stays() for asset in kinds.values()), strict=True)
    residual_moments = np.array([sojourns.moments(stay) for stay in alert], np.float32)
    by_kind: dict[str, PyTree] = {
        "hazards": _stack(padded).reshape(len(kinds), states, -1),
        "alert_state": np.array([asset.alert_state for asset in kinds.values()], np.int32),
        "failed_state": np.array([len(stays) for stays in hidden], np.int32),
        "healthy_hazards": _stack([sojourns.shorten(stay, _LUMPING_TOLERANCE) for stay in healthy]),
        "alert_hazards": _stack([sojourns.shorten(stay, _LUMPING_TOLERANCE) for stay in alert]),
        "residual": Moments(*residual_moments.T),
    }
    return jax.tree.map(lambda table: table[kind_of_asset], HiddenChain(**by_kind))


def _values_by_age(
    costs: RepairCosts, hazards: Array, renewal_value: Array, next_status_value: Array
) -> Array:
    """`[M, ages]`: the least cost from each age of a status on, by optimal stopping."""

    def one_period_younger(older_value: Array, hazard: Array) -> tuple[Array, Array]:
        wait = costs.discount * (older_value + hazard * (next_status_value - older_value))
        value = jnp.minimum(renewal_value, wait)
        return value, value

    wait_for_ever = costs.waiting_value(hazards[:, -1], next_status_value)
    oldest_value = jnp.minimum(renewal_value, wait_for_ever)
    _, by_age = jax.lax.scan(one_period_younger, oldest_value, hazards.T, reverse=True)
    return by_age.T


def _stack(stays: Sequence[np.ndarray]) -> np.ndarray:
    ages = max(map(len, stays))
    return np.array([sojourns.pad(stay, ages) for stay in stays], np.float32)
