"""What the planner's network is shown: a row for each asset, from one engineer's point of view.

Of an asset's condition it knows only the chance of failing in each coming period, through its
timing costs. No input grows with the number of assets or engineers, and costs are in a unit that
the network sets, so one set of weights serves any network. `feature_names` says what each means.
The constants here are part of the shipped weights, which must be trained again if one changes.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from maintlog.core.errors import InputError
from maintlog.dispatch.planner.feature_names import (
    ASSET_FEATURES,
    COST_FEATURES,
    CREW_FEATURES,
    SITUATION_FEATURES,
)
from maintlog.dispatch.planner.static_features import (
    StaticFeatures,
    anchor_assets,
    squash_cost,
    squash_time,
    to_strides,
)
from maintlog.dispatch.problem.environment import Observation
from maintlog.dispatch.timing.timing_costs import look_up
from maintlog.dispatch.timing.visit_orders import all_orders, likely_repair_time, timetable
from maintlog.dispatch.wear.degradation import FAILED, REPAIRING

ABSENT = 10**8
"""An engineer who is busy for this long is not on the crew."""

_MOST_URGENT = 6  # Assets whose delay by a detour is counted.
_MOST_ORDERED = 3  # Of those, the ones whose every order is tried. The work is its factorial.
_URGENCY_STRIDES = 6  # An asset's urgency is the cost of putting it off by so long.
_LEAST_URGENCY = 0.02  # A route leaves out an asset that is less urgent.
_VISIT_OVERHEAD = 4  # Strides added to a journey in ranking, so that nearness is not everything.
_DETOUR_SLACK = 4  # Strides by which colleagues are held up, in the `_slack` features.
_ROUTE_SLACK = 2  # Strides by which a colleague is held up before taking over a route's visit.
_SUM_SCALE = 4  # Brings sums of costs over the assets to about the size of the other features.


class Inputs(NamedTuple):
    """What the planner's network is shown for a batch of `B` decisions, each by one engineer.

    Times are in strides of one period or more, and costs in a typical cost of a stride's delay.
    Both are squashed, so that they stay small on any network.

    Attributes:
        rows: `[B, M, 43]`, the `ASSET_FEATURES` of each asset.
        crew: `[B, 8]`, the `CREW_FEATURES`, which sum up the workload.
        here: `bool[B, M]`, where the engineer stands.
        present: `bool[B, M]`, the assets that count. The others are padding, or cost nothing.
        sizes: `[B, M, 2]`, each asset's cost at stake now and in the long run, for the critic.
    """

    rows: Array
    crew: Array
    here: Array
    present: Array
    sizes: Array

    def feature(self, name: str) -> Array:
        """Looks up one column of `rows`.

        Args:
            name: A key of `ASSET_FEATURES`.

        Returns:
            `[B, M]`, that feature of each asset.

        Raises:
            InputError: If no feature has that name.
        """
        return _column(self.rows, name)


def blank_inputs() -> Inputs:
    """A batch of one decision on one asset, for making weights."""
    flags = jnp.zeros((1, 1), bool)
    return Inputs(
        rows=jnp.zeros((1, 1, len(ASSET_FEATURES))),
        crew=jnp.zeros((1, len(CREW_FEATURES))),
        here=flags,
        present=flags,
        sizes=jnp.zeros((1, 1, 2)),
    )


class _Viewpoint:
    """The assets as one engineer finds them. Its arrays are `[M]`, and its times are in strides.

    Attributes:
        arrival: When this engineer could be at each asset.
        colleague_arrival: When the nearest other could.
        attended: Whether a colleague stands there, or is heading there.
        arrival_risk: The chance of being failed at `arrival`.
        arrival_lateness: The lateness then.
        repair_time: The likely duration of a repair that starts then.
        urgency: The cost of a delay to whoever could be first.
        urgent: The indices of the few assets that matter most to this engineer, in order.
    """

    def __init__(self, static: StaticFeatures, observation: Observation, engineer: Array) -> None:
        params = static.params
        self.static = static
        self.assets = jnp.arange(len(observation.status))
        self.here = observation.location[engineer]
        self.conditions = params.degradation.conditions(observation)

        is_colleague = jnp.arange(len(observation.busy)) != engineer
        free_at = to_strides(observation.busy, static.stride)
        arrivals = free_at[:, None] + params.travel[observation.location]
        never = static.outlook.late.shape[-1] - 1
        colleague_arrivals = jnp.where(is_colleague[:, None], arrivals, never)
        self.arrival = arrivals[engineer]
        self.colleague_arrival = jnp.min(colleague_arrivals, axis=0, initial=never)
        on_crew = is_colleague & (observation.busy < ABSENT)
        is_at = observation.location[:, None] == self.assets
        self.attended = jnp.any(is_at & on_crew[:, None], axis=0)

        self.arrival_risk = look_up(static.outlook.risk, self.assets, self.conditions, self.arrival)
        self.arrival_lateness = self.lateness(self.arrival)
        self.repair_time = likely_repair_time(self.arrival_risk, params.pm_time, params.cm_time)
        first_arrival = jnp.minimum(self.arrival, self.colleague_arrival)
        put_off = self.lateness(first_arrival + _URGENCY_STRIDES)
        self.urgency = put_off - self.lateness(first_arrival)
        # An asset that a colleague attends counts half.
        priority = self.urgency * (1 - self.attended / 2) / (_VISIT_OVERHEAD + self.arrival)
        _, self.urgent = jax.lax.top_k(priority, min(_MOST_URGENT, len(self.assets)))

    def lateness(self, time: Array, assets: Array | None = None) -> Array:
        """The extra cost of `assets`, by default all, if no repair can start before `time`."""
        if assets is None:
            return look_up(self.static.outlook.late, self.assets, self.conditions, time)
        return look_up(self.static.outlook.late, assets, self.conditions[assets], time)

    def detour_cost(self, departure: Array, slack: int) -> Array:
        """What leaving each asset at `departure` adds to the lateness of the urgent others.

        Each of those then waits for whoever is first, if colleagues come `slack` strides late.
        """
        urgent = self.urgent[:, None]
        onward = self.static.params.travel[:, self.urgent].T
        fallback = self.colleague_arrival + slack
        by_detour = jnp.minimum(departure + onward, fallback[urgent]) + slack // 2
        direct = jnp.minimum(self.arrival, fallback)[urgent] + slack // 2
        added = self.lateness(by_detour, urgent) - self.lateness(direct, urgent)
        return jnp.sum(added * (urgent != self.assets), axis=0)

    def route_cost(self, departure: Array, repaired: bool) -> Array:
        """The lateness of the most urgent few, visited in their best order from each asset.

        If the asset that the route leaves at `departure` was `repaired`, it is not visited again.
        """

        def is_wanted(asset: Array) -> Array:
            is_urgent = self.urgency[asset] > _LEAST_URGENCY
            return is_urgent & (asset != self.assets) if repaired else is_urgent

        visits = timetable(
            self.static.params.travel,
            orders=all_orders(self.urgent[:_MOST_ORDERED])[..., None],
            place=self.assets[None],
            time=departure[None],
            is_wanted=is_wanted,
            repair_time=lambda asset, arrival: self.repair_time[asset],
        )
        total = jnp.zeros(())
        for visit in visits:
            fallback = self.colleague_arrival[visit.asset] + _ROUTE_SLACK
            total += visit.made * self.lateness(jnp.minimum(visit.arrival, fallback), visit.asset)
        return total.min(axis=0)

    def distance_to_alerts(self) -> Array:
        """How far the crew would be from the alerts to come, with the engineer at each asset."""
        anchors = anchor_assets(len(self.assets))
        exposure = self.static.exposure[anchors]
        shares = exposure / (exposure.sum() + 1e-9)
        return jnp.minimum(self.static.anchors, self.colleague_arrival[anchors]) @ shares


def make_inputs(static: StaticFeatures, observation: Observation, engineer: Array) -> Inputs:
    """One decision, with no batch axis: the engineer's, once those before have picked."""
    view = _Viewpoint(static, observation, engineer)
    is_here = view.assets == view.here
    colleague_lateness = view.lateness(view.colleague_arrival)
    costs, best_route = _cost_features(view, colleague_lateness)
    situation = {
        "arrival_risk": view.arrival_risk,
        "is_here": is_here,
        "is_attended": view.attended,
        "is_under_repair": observation.status == REPAIRING,
        "arrival_time": squash_time(view.arrival),
        "colleague_arrival_time": squash_time(view.colleague_arrival),
        "lead_time": squash_time(view.colleague_arrival - view.arrival),
    }
    blocks = [
        static.profile[view.assets, view.conditions],
        squash_cost(jnp.stack([costs[name] for name in COST_FEATURES], -1)),
        jnp.stack([situation[name] for name in SITUATION_FEATURES], -1),
    ]
    rows = jnp.concatenate(blocks, -1)
    at_stake_now = jnp.minimum(view.arrival_lateness, colleague_lateness) + view.urgency / 2
    return Inputs(
        rows=rows,
        crew=_crew_features(view, observation, rows, best_route),
        here=is_here,
        present=static.present | is_here,
        sizes=jnp.stack([at_stake_now, static.exposure], -1),
    )


def _cost_features(view: _Viewpoint, colleague_lateness: Array) -> tuple[dict[str, Array], Array]:
    """The `COST_FEATURES` before they are squashed, and the cost of the best route of all."""
    static = view.static
    lateness = view.arrival_lateness
    earliness = look_up(static.outlook.early, view.assets, view.conditions, view.arrival)
    visit_end = jnp.maximum(view.arrival, 1)  # Waiting in place takes a stride too.
    repair_end = view.arrival + view.repair_time
    after_visit = view.route_cost(visit_end, repaired=False)
    after_repair = view.route_cost(repair_end, repaired=True) + lateness
    cheaper = jnp.minimum(after_visit, after_repair)
    best_route = jnp.min(jnp.where(static.present, cheaper, after_visit[view.here]))
    distance = view.distance_to_alerts()
    costs = {
        "arrival_lateness": lateness,
        "delay_cost_1": view.lateness(view.arrival + 1) - lateness,
        "delay_cost_3": view.lateness(view.arrival + 3) - lateness,
        "arrival_earliness": earliness,
        "colleague_lateness": colleague_lateness - lateness,
        "colleague_delay_cost": view.lateness(view.colleague_arrival + 3) - colleague_lateness,
        "route_after_visit": after_visit - best_route,
        "route_after_repair": after_repair - best_route,
        "repair_over_visit": after_repair - after_visit + earliness,
        "coverage": distance - distance[view.here],
        "travel_cost": static.params.travel_cost * static.params.travel[view.here] / static.unit,
        "detour_by_visit": view.detour_cost(visit_end, 0),
        "detour_by_visit_slack": view.detour_cost(visit_end, _DETOUR_SLACK),
        "detour_by_repair": view.detour_cost(repair_end, 0),
        "detour_by_repair_slack": view.detour_cost(repair_end, _DETOUR_SLACK),
    }
    return costs, best_route


def _crew_features(
    view: _Viewpoint, observation: Observation, rows: Array, best_route: Array
) -> Array:
    static = view.static
    engineers = jnp.sum(observation.busy < ABSENT)
    totals = {
        "urgency": view.urgency.sum() / _SUM_SCALE,
        "failed": jnp.sum(observation.status == FAILED),
        "at_risk": jnp.sum(_column(rows, "risk_8") * static.present),
        "exposure": static.exposure.sum() / _SUM_SCALE,
        "workload": static.workload @ (observation.status != FAILED),
        "best_route": best_route,
    }
    crew = {name: squash_cost(total / engineers / 2) for name, total in totals.items()}
    crew["inverse_size"] = 1 / engineers
    crew["free_share"] = jnp.sum(observation.busy == 0) / engineers
    return jnp.stack([crew[name] for name in CREW_FEATURES])


def _column(rows: Array, name: str) -> Array:
    if name not in ASSET_FEATURES:
        raise InputError(f"{name}: no such feature; dispatch.ASSET_FEATURES lists them")
    return rows[..., list(ASSET_FEATURES).index(name)]
