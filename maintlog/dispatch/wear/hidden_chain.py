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
_TOLERANCE = 1e-5
_IMPROVEMENTS = 12
_MOST_FORECASTS = 10**8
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
        alert_state: `[M]`.
        failed_state: `[M]`.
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
        count, _, ages = self.hazards.shape
        chance = (
            jnp.asarray(self.hazards)
            .at[jnp.arange(count), wear.state, jnp.minimum(wear.age, ages - 1)]
            .get(mode="promise_in_bounds", wrap_negative_indices=False)
        )
        moved = jax.random.uniform(unrolled(key), (count,)) < chance
        return Wear(
            jnp.where(renewed, 0, wear.state + moved), jnp.where(renewed | moved, 0, wear.age + 1)
        )

    def status(self, wear: Wear) -> Array:
        return (wear.state >= self.alert_state).astype(jnp.int32) + (
            wear.state >= self.failed_state
        )

    def signal(self, wear: Wear) -> None:
        return None

    def conditions(self, seen: Any) -> Array:
        """The healthy ages come first, then the alert's, then failed. Under repair is as new."""
        status, periods = seen.status, seen.periods
        healthy, alerted = self.healthy_hazards.shape[1], self.alert_hazards.shape[1]
        working = jnp.where(
            status == ALERT,
            healthy + jnp.minimum(periods, alerted - 1),
            jnp.minimum(periods, healthy - 1),
        )
        return jnp.where(status == FAILED, healthy + alerted, working * (status != REPAIRING))

    def expect(self, values: Array) -> Array:
        """`[M, C]`: the mean of `values` a period later, if left alone."""
        healthy, alerted, failed = jnp.split(
            values, [self.healthy_hazards.shape[1], values.shape[1] - 1], axis=1
        )

        def stay(hazards: Array, own: Array, following: Array) -> Array:
            older = jnp.concatenate([own[:, 1:], own[:, -1:]], axis=1)
            return older + hazards * (following[:, :1] - older)

        return jnp.concatenate(
            [
                stay(self.healthy_hazards, healthy, alerted),
                stay(self.alert_hazards, alerted, failed),
                failed,
            ],
            axis=1,
        )

    def forecasts(self, count: int, stride: int = 1) -> Array:
        working = jnp.zeros(
            (len(self.hazards), self.healthy_hazards.shape[1] + self.alert_hazards.shape[1])
        )
        if working.size * count > _MOST_FORECASTS:
            raise InputError(
                "assets, their ages and the periods ahead multiply to more than the limit of "
                f"{_MOST_FORECASTS:,} forecasts; use a longer period"
            )
        now = jnp.pad(working, ((0, 0), (0, 1)), constant_values=1)

        def further(failed: Array, _: None) -> tuple[Array, Array]:
            return jax.lax.fori_loop(
                0, stride, lambda _, sooner: self.expect(sooner), failed
            ), failed

        return jnp.moveaxis(jax.lax.scan(further, now, length=count + 1)[1], 0, -1)

    def new_value(self, stakes: RepairCosts) -> Array:
        return self.values(stakes)[:, 0]

    def running_worth(self, stakes: RepairCosts) -> Array:
        """`[M, C]`. Where it is best to wait for the alert, no renewal is due before it.

        A forecast knows nothing of that alert. By it alone, an asset as good as new would always
        be due in a few periods, and would be renewed over and over.
        """
        values, healthy_ages = self.values(stakes), self.healthy_hazards.shape[1]
        renewal, _ = stakes.stopping_values(values[:, 0])
        waits_for_alert = jnp.all(values[:, :healthy_ages] <= _TIE * renewal[:, None], axis=1)
        not_due = waits_for_alert[:, None] & (jnp.arange(values.shape[1]) < healthy_ages)
        cost_rate = values[:, :1] * (1 - stakes.discount)
        return jnp.where(not_due, _NOT_DUE_WORTH * stakes.corrective[:, None], cost_rate)

    def values(self, stakes: RepairCosts) -> Array:
        """`[M, C]`: each asset's least expected cost, with an engineer of its own."""

        def given(new: Array) -> Array:
            renew, failed = stakes.stopping_values(new)

            def stay(hazards: Array, following: Array) -> Array:
                def younger(older: Array, hazard: Array) -> tuple[Array, Array]:
                    value = jnp.minimum(
                        renew, stakes.discount * (older + hazard * (following - older))
                    )
                    return value, value

                oldest = jnp.minimum(renew, stakes.waiting_value(hazards[:, -1], following))
                return jax.lax.scan(younger, oldest, hazards.T, reverse=True)[1].T

            alerted = stay(self.alert_hazards, failed)
            return jnp.concatenate(
                [stay(self.healthy_hazards, alerted[:, 0]), alerted, failed[:, None]], axis=1
            )

        def improve(values: Array, _: None) -> tuple[Array, Array]:
            # Newton's method on the value of a new asset, which is policy iteration.
            table, slopes = jax.jvp(given, (values,), (jnp.ones_like(values),))
            return values + (table[:, 0] - values) / (1 - slopes[:, 0]), table

        return jax.lax.scan(improve, jnp.zeros(len(self.hazards)), length=_IMPROVEMENTS)[1][-1]


def hidden_chain(assets: Sequence[Asset]) -> HiddenChain:
    """The chain of these assets, as NumPy arrays."""
    kinds = {(asset.advance, asset.alert_state): asset for asset in assets}
    places = {kind: place for place, kind in enumerate(kinds)}
    kind_of = [places[asset.advance, asset.alert_state] for asset in assets]
    hidden = [asset.hidden_stays() for asset in kinds.values()]
    healthy, alerted = zip(*(asset.observed_stays() for asset in kinds.values()), strict=True)
    states = 1 + max(map(len, hidden))
    hazards = _stack(
        [stay for stays in hidden for stay in [*stays, *[np.zeros(1)] * (states - len(stays))]]
    )
    fields: list[PyTree] = [
        hazards.reshape(len(kinds), states, -1),
        np.array([asset.alert_state for asset in kinds.values()], np.int32),
        np.array([len(stays) for stays in hidden], np.int32),
        *(
            _stack([sojourns.shorten(stay, _TOLERANCE) for stay in stays])
            for stays in (healthy, alerted)
        ),
        Moments(*np.array([sojourns.moments(stay) for stay in alerted], np.float32).T),
    ]
    return jax.tree.map(lambda field: field[kind_of], HiddenChain(*fields))


def _stack(stays: Sequence[np.ndarray]) -> np.ndarray:
    ages = max(map(len, stays))
    return np.array([sojourns.pad(stay, ages) for stay in stays], np.float32)
