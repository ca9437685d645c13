"""What the planner's network is shown: a row for each asset, from one engineer's point of view.

Of an asset's condition it knows only the chance of failing in each coming period, as an
`TimingCosts`. No input grows with the number of assets or engineers, and costs are in a unit that
the network sets, so one set of weights serves any network.
"""

import itertools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from maintlog.dispatch.problem.environment import Observation, Params
from maintlog.dispatch.timing.repair_costs import RepairCosts
from maintlog.dispatch.timing.timing_costs import TimingCosts, at, make_outlook
from maintlog.dispatch.wear.degradation import FAILED, REPAIRING
from maintlog.dispatch.wear.sojourns import MOST_AGES

ABSENT = 10**8
"""An engineer who is busy for this long is not on the crew."""

_MOST_URGENT, _MOST_ORDERED = 6, 3
_MOST_ANCHORS = 40
_LOOK_AHEAD = 32


class Briefing(NamedTuple):
    """What is worked out once for a network.

    Attributes:
        exact: The network.
        params: The same, with times in strides of `stride` periods, as all that follows has.
        outlook: With costs in `unit`.
        profile: `[M, C, features]`, a summary of each condition.
        unit: A typical cost of a period's delay.
        exposure: `[M]`, how much it matters to be near each asset in the long run.
        workload: `[M]`, the share of an engineer's time that keeping each asset going takes.
        present: `bool[M]`, whether an asset has any cost. Others are never visited.
        anchors: `[M, A]`, the travel to a sample of assets, which stand for all in `exposure`.
    """

    exact: Params
    params: Params
    stride: Array
    outlook: TimingCosts
    profile: Array
    unit: Array
    exposure: Array
    workload: Array
    present: Array
    anchors: Array


class Inputs(NamedTuple):
    """One decision.

    Attributes:
        rows: `[M, features]`.
        crew: `[features]`, on the workload.
        here: `bool[M]`, where the engineer stands.
        present: `bool[M]`, the assets that count.
        sizes: `[M, 2]`, the costs at stake now and in the long run, for the critic.
    """

    rows: Array
    crew: Array
    here: Array
    present: Array
    sizes: Array


def blank_inputs() -> Inputs:
    """A batch of one decision on one asset, for making weights."""
    flags = jnp.zeros((1, 1), bool)
    return Inputs(jnp.zeros((1, 1, 43)), jnp.zeros((1, 8)), flags, flags, jnp.zeros((1, 1, 2)))


def choose_stride(params: Params) -> int:
    """How many periods the planner takes for one, to bring times into the range it has learned."""
    warning = np.minimum(np.median(params.degradation.residual.mean), MOST_AGES)
    return math.ceil(
        max(np.percentile(params.travel, 90) / 12, np.median(params.cm_time) / 6, warning / 40)
    )


def brief(exact: Params, stride: int = 1) -> Briefing:
    stakes = RepairCosts.of(exact)
    new = exact.degradation.new_value(stakes)
    stakes = stakes.every(stride)
    times = {
        name: _strides(getattr(exact, name), stride) for name in ("travel", "pm_time", "cm_time")
    }
    params = exact._replace(**times, travel_cost=stride * exact.travel_cost)
    renew, failed = stakes.renewals(new)
    penalty, idle = failed - renew, stakes.downtime - (1 - stakes.discount) * failed
    weight = jnp.maximum(penalty, 0) / 8 + idle
    unit = jnp.maximum(weight @ weight / (weight.sum() + 1e-30), 1e-20)
    risk, late, early = make_outlook(stakes, params.degradation.forecasts(_LOOK_AHEAD, stride), new)
    outlook = TimingCosts(risk, late / unit, early / unit)
    present = params.pm_cost + params.cm_cost + params.downtime_cost > 0
    failure_rate = risk[:, 0, -1] / jnp.sum(1 - risk[:, 0], axis=1)
    workload = failure_rate * (
        present @ params.travel / jnp.maximum(present.sum() - 1, 1) + params.pm_time
    )
    fixed = [
        *map(
            _cost, (penalty / unit / 4, idle / unit, workload, idle / unit / (16 * workload + 0.1))
        ),
        *map(_time, (params.pm_time, params.cm_time)),
        risk[:, 0, 8],
    ]
    columns = [
        *(risk[..., ahead] for ahead in (0, 1, 3, 8, 32)),
        *(_cost(outlook.late[..., ahead] / ahead**0.5) for ahead in (1, 2, 4, 8, 16, 32)),
        *(_cost(outlook.early[..., ahead]) for ahead in (0, 2, 6)),
        *(jnp.broadcast_to(column[:, None], risk.shape[:2]) for column in fixed),
    ]
    exposure, anchors = weight / unit * risk[:, 0, -1], params.travel[:, _anchors(len(new))]
    return Briefing(
        exact=exact,
        params=params,
        stride=jnp.int32(stride),
        outlook=outlook,
        profile=jnp.stack(columns, -1),
        unit=unit,
        exposure=exposure,
        workload=workload,
        present=present,
        anchors=anchors,
    )


def make_inputs(briefing: Briefing, seen: Observation, engineer: Array) -> Inputs:
    """For the engineer about to choose, once those before have."""
    params, outlook = briefing.params, briefing.outlook
    assets, here = jnp.arange(len(seen.status)), seen.location[engineer]
    conditions = params.degradation.conditions(seen)
    never = outlook.late.shape[-1] - 1

    def late(periods: Array) -> Array:
        return at(outlook.late, assets, conditions, periods)

    # When this engineer could be at each asset, and when the nearest other could.
    others = jnp.arange(len(seen.busy)) != engineer
    arrivals = _strides(seen.busy, briefing.stride)[:, None] + params.travel[seen.location]
    mine = arrivals[engineer]
    theirs = jnp.min(jnp.where(others[:, None], arrivals, never), axis=0, initial=never)
    attended = jnp.any(
        (seen.location[:, None] == assets) & (others & (seen.busy < ABSENT))[:, None], axis=0
    )
    risk = at(outlook.risk, assets, conditions, mine)
    on_arrival = late(mine)
    theirs_late = late(theirs)
    work = jnp.where(risk > 0.5, params.cm_time, params.pm_time)
    pressing = late(jnp.minimum(mine, theirs) + 6) - late(jnp.minimum(mine, theirs))

    # What going to each asset does to the most urgent others, who then wait for whoever is first.
    _, urgent = jax.lax.top_k(
        pressing * (1 - attended / 2) / (4 + mine), min(_MOST_URGENT, len(assets))
    )
    onward = params.travel[:, urgent].T

    def delay(leaving: Array, slack: int) -> Array:
        reached = jnp.minimum(leaving + onward, theirs[urgent, None] + slack) + slack // 2
        costs = at(outlook.late, urgent[:, None], conditions[urgent, None], reached)
        floor = at(
            outlook.late,
            urgent,
            conditions[urgent],
            jnp.minimum(mine, theirs + slack)[urgent] + slack // 2,
        )
        return jnp.sum((costs - floor[:, None]) * (urgent[:, None] != assets), axis=0)

    def queue(leaving: Array, served: bool) -> Array:
        """The lateness of the most urgent few, when visited from each asset in their best order."""
        orders = urgent[
            np.array(list(itertools.permutations(range(min(_MOST_ORDERED, len(assets)))))).T
        ]
        place, time, total = assets[None], leaving[None], jnp.zeros(())
        for visit in orders[..., None]:
            wanted = (pressing[visit] > 0.02) & ~(served & (visit == assets))
            reached = time + params.travel[place, visit]
            cost = at(
                outlook.late, visit, conditions[visit], jnp.minimum(reached, theirs[visit] + 2)
            )
            total += wanted * cost
            time = jnp.where(wanted, reached + work[visit], time)
            place = jnp.where(wanted, visit, place)
        return total.min(axis=0) + served * on_arrival

    visited, repaired = queue(jnp.maximum(mine, 1), False), queue(mine + work, True)
    best = jnp.min(jnp.where(briefing.present, jnp.minimum(visited, repaired), visited[here]))

    # How far the crew would then be from the alerts to come.
    anchors = _anchors(len(assets))
    shares = briefing.exposure[anchors] / (briefing.exposure[anchors].sum() + 1e-9)
    reach = jnp.minimum(briefing.anchors, theirs[anchors]) @ shares

    costs = [
        on_arrival,
        late(mine + 1) - on_arrival,
        late(mine + 3) - on_arrival,
        at(outlook.early, assets, conditions, mine),
        theirs_late - on_arrival,
        late(theirs + 3) - theirs_late,
        visited - best,
        repaired - best,
        repaired - visited + at(outlook.early, assets, conditions, mine),
        reach - reach[here],
        params.travel_cost * params.travel[here] / briefing.unit,
        *(
            delay(leaving, slack)
            for leaving in (jnp.maximum(mine, 1), mine + work)
            for slack in (0, 4)
        ),
    ]
    flags = [
        risk,
        assets == here,
        attended,
        seen.status == REPAIRING,
        _time(mine),
        _time(theirs),
        _time(theirs - mine),
    ]
    rows = jnp.concatenate(
        [briefing.profile[assets, conditions], _cost(jnp.stack(costs, -1)), jnp.stack(flags, -1)],
        -1,
    )
    crew = jnp.sum(seen.busy < ABSENT)
    totals = [
        pressing.sum() / 4,
        jnp.sum(seen.status == FAILED),
        jnp.sum(rows[:, 3] * briefing.present),
        briefing.exposure.sum() / 4,
        briefing.workload @ (seen.status != FAILED),
        best,
    ]
    summary = jnp.stack(
        [*(_cost(total / crew / 2) for total in totals), 1 / crew, jnp.sum(seen.busy == 0) / crew]
    )
    sizes = jnp.stack([jnp.minimum(on_arrival, theirs_late) + pressing / 2, briefing.exposure], -1)
    return Inputs(rows, summary, assets == here, briefing.present | (assets == here), sizes)


def _strides(periods: Array, stride: Array | int) -> Array:
    """Rounds to whole strides, but never to none."""
    return jnp.maximum((periods + stride // 2) // stride, periods > 0)


def _anchors(count: int) -> np.ndarray:
    """A fixed sample, which keeps a decision's work in proportion to the number of assets."""
    return np.sort(np.random.RandomState(0).permutation(count)[:_MOST_ANCHORS])


def _cost(cost: Array) -> Array:
    """Keeps small costs apart, and large ones in range."""
    return 4 * cost * jax.lax.rsqrt(1 + 16 * jnp.abs(cost))


def _time(periods: Array) -> Array:
    return 2 * periods / (jnp.abs(periods) + 4)
