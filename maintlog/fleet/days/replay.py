"""Replays lives day by day. Each morning a policy prices the jobs, and the route search plans.

Only the first day of each plan is carried out. All of it runs in one compiled program.
"""

import functools
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from maintlog.core.xla import sequential
from maintlog.fleet.days.costs import (
    UNPLANNED,
    Curves,
    DayCosts,
    Prices,
    day_costs,
    last_day,
    with_moves,
)
from maintlog.fleet.orders.changes import NEAR_PERIODS
from maintlog.fleet.validation.folds import GROUPS
from maintlog.routing.solver import subproblems
from maintlog.routing.solver.subproblems import LEFT_OUT, Driving, Roadmap, Routes, Selection

_HEAT = np.array([0.15, 0.01], np.float32)  # Each morning's temperatures, in usual trips.
_MOST_ITERATIONS_A_JOB = 12  # A morning with few jobs needs no more.
_MUST_GO = 4  # A rule's job is worth so many trips of its own, which outweighs any detour.
_RANK_SHARE = 0.01  # Of that, for each step by which it is past its threshold.


class Work(NamedTuple):
    """The jobs at `M` parts, for `K` engineers. An axis of 2 is for a renewal, and a failure.

    Attributes:
        place: `[M]`, in the roadmap's problem.
        machine: `[M]`, the same number below `M` for the parts of one asset.
        opens: `[M]`, the earliest start.
        closes: `[M]`, the latest end.
        cost: `[M, 2]`.
        hours: `[M, 2]`.
        first_stretch: `[M, 2]`, those of them that are routed.
        may_take: `bool[M, 2, K]`.
        further_days: `[M, 2, K]`, for which a long job takes up its engineer.
        further_trips: `[M, 2, K]`, what those cost above the least that they can.
        round_trip: `[M, K]`, the distance on each of them.
        driving: `[M, K]`, its hours.
        distance_cost: `[K]`.
        fixed_cost: `[K]`, for each day with a route.
        is_working: `bool[days, K]`, a calendar that repeats.
    """

    place: Any
    machine: Any
    opens: Any
    closes: Any
    cost: Any
    hours: Any
    first_stretch: Any
    may_take: Any
    further_days: Any
    further_trips: Any
    round_trip: Any
    driving: Any
    distance_cost: Any
    fixed_cost: Any
    is_working: Any


class Stock(NamedTuple):
    """`L` whole lives, end to end, from `F` folds of each component.

    Attributes:
        bins: `[P]`, that of the forecast on each day.
        start: `[L]`, where each life begins among those.
        length: `[L]`, in days.
        fold: `[L]`.
        group: `[L]`, of lives that are one observation.
        draws: `[M, D]`, the lives that each part leads in turn, whatever the policy.
    """

    bins: Any
    start: Any
    length: Any
    fold: Any
    group: Any
    draws: Any


class Morning(NamedTuple):
    """What a policy knows of the `[M]` parts.

    Attributes:
        fold: That of its life, whose model forecasts it.
        bin: Of today's forecast.
        age: In days.
        days_down: Since it failed, counting today; 0 if it has not.
        planned_day: In yesterday's plan, from today; or `UNPLANNED`.
    """

    fold: Array
    bin: Array
    age: Array
    days_down: Array
    planned_day: Array


class DayPolicy(Protocol):
    """A tree of arrays that prices jobs."""

    def costs(self, morning: Morning, prices: Prices, days: int) -> DayCosts:
        """For each of so many days."""


class Planner(NamedTuple):
    """As in `plan`.

    Attributes:
        curves: `[F, bins, G]`.
        worth: `[F, M]`, of a day of running.
    """

    curves: Curves
    worth: Any

    def costs(self, morning: Morning, prices: Prices, days: int) -> DayCosts:
        curves = Curves._make(table[morning.fold, morning.bin] for table in self.curves)
        worth = self.worth[morning.fold, jnp.arange(len(morning.fold))]
        costs = day_costs(curves, prices, worth, morning.days_down > 0, days)
        return with_moves(costs, prices.moving, morning.planned_day)


class Thresholds(NamedTuple):
    """A rule that looks at today alone. It serves failures first, and then the most overdue.

    Attributes:
        by_age: Whether its thresholds are ages, and not bins.
        must: `[F]`, from which on a part is renewed at once.
        may: `[F]`, from which on it is renewed if that adds little to a route.
        detour: How little, in the part's usual shares of a trip.
    """

    by_age: Any
    must: Any
    may: Any
    detour: Any

    def costs(self, morning: Morning, prices: Prices, days: int) -> DayCosts:
        signal = jnp.where(self.by_age, morning.age, morning.bin)
        overdue, nearly = signal - self.must[morning.fold], signal - self.may[morning.fold]
        needed = _MUST_GO * prices.lone_trip + prices.renewal
        # The ranks decide where not all jobs fit, or have room in the selection.
        prize = jnp.select(
            [morning.days_down > 0, overdue >= 0, nearly >= 0],
            [
                3 * needed + prices.downtime * morning.days_down,
                needed * jnp.minimum(1 + _RANK_SHARE * overdue, 2),
                self.detour * prices.trip * (1 + _RANK_SHARE**2 * nearly),
            ],
        )
        return DayCosts(jnp.zeros((len(prize), days)), prize, prize)


class Tally(NamedTuple):
    """Sums over the days that count.

    Attributes:
        costs: `[M]`, each part's, with an equal share of the driving.
        group_costs: `[GROUPS]`, the same by the lives that were being replayed.
        group_days: `[GROUPS]`, the days of parts that were so charged.
        failures: How many there were.
        distance: Driven.
        days_down: Of whole assets.
        hours_busy: With driving and with jobs.
        near_jobs: In each morning's last plan, within `NEAR_PERIODS`.
        moved_jobs: Those of them that the new plan has on another day, or not at all.
    """

    costs: Any
    group_costs: Any
    group_days: Any
    failures: Any = 0.0
    distance: Any = 0.0
    days_down: Any = 0.0
    hours_busy: Any = 0.0
    near_jobs: Any = 0.0
    moved_jobs: Any = 0.0


class State(NamedTuple):
    """Between two days.

    Attributes:
        day: The next one's number.
        lives_led: `[M]`, before each part's present one.
        age: `[M]`, of that life. It goes on counting after the failure.
        routes: `[M]`, what is left of the last plan. Vehicles go by day, and then by engineer.
        booked: `[K]`, the coming working days that long jobs have taken.
        repairer: `[M]`, the engineer of a long job.
        unfinished: `[M]`, their working days until it is done.
        tally: So far.
    """

    day: Any
    lives_led: Any
    age: Any
    routes: Routes
    booked: Any
    repairer: Any
    unfinished: Any
    tally: Tally

    @staticmethod
    def first(ages: np.ndarray, engineers: int) -> "State":
        """With parts of these `[M]` ages, and no plan."""
        zeros = np.zeros(len(ages), np.int32)
        by_group = np.zeros(GROUPS, np.float32)
        return State(
            day=np.int32(0),
            lives_led=zeros,
            age=ages.astype(np.int32),
            routes=Routes(zeros + LEFT_OUT, zeros),
            booked=np.zeros(engineers, np.int32),
            repairer=zeros,
            unfinished=zeros,
            tally=jax.tree.map(np.float32, Tally(zeros, by_group, by_group)),
        )


class Setting(NamedTuple):
    """All that stays the same from day to day.

    Attributes:
        roadmap: For the search.
        work: The jobs and the calendar.
        prices: Of the parts.
        stock: The lives.
        warm_up: The first days, which do not count.
        iterations: The most in each morning's search.
        seed: Of the searches.
    """

    roadmap: Roadmap
    work: Work
    prices: Prices
    stock: Stock
    warm_up: Any
    iterations: Any
    seed: Any


@functools.partial(
    jax.jit, static_argnames=("days", "room"), compiler_options=sequential.COMPILER_OPTIONS
)
def play(
    setting: Setting, policy: DayPolicy, state: State, until: Array, *, days: int, room: int
) -> State:
    """Goes on to the day `until`, with plans of so many `days` and `room` for so many jobs."""
    step = functools.partial(_one_day, setting, policy, days=days, room=room)
    reached = lax.while_loop(lambda state: state.day < until, step, state)
    return jax.tree.map(lambda new, old: new.astype(old.dtype), reached, state)  # No weak types.


def _one_day(setting: Setting, policy: DayPolicy, state: State, days: int, room: int) -> State:
    work, stock = setting.work, setting.stock
    parts, engineers = jnp.arange(len(state.age)), len(state.booked)
    life = stock.draws[parts, state.lives_led % stock.draws.shape[1]]
    length = stock.length[life]
    days_down = jnp.maximum(state.age + 1 - length, 0)
    morning = Morning(
        fold=stock.fold[life],
        bin=jnp.int32(stock.bins[stock.start[life] + jnp.minimum(state.age, length - 1)]),
        age=state.age,
        days_down=days_down,
        planned_day=_day_of(state.routes, engineers),
    )
    costs = policy.costs(morning, setting.prices, days)
    routes, driving = _plan(setting, state, morning, costs, room)

    is_served = _day_of(routes, engineers) == 0
    repairer = jnp.where(is_served, routes.vehicle, state.repairer)
    further_days = is_served * work.further_days[parts, jnp.sign(days_down), repairer]
    works_today = work.is_working[state.day % len(work.is_working)]
    booked = jnp.maximum(state.booked - works_today, 0).at[repairer].add(further_days)
    unfinished = jnp.maximum(state.unfinished - works_today[repairer], 0)
    unfinished = jnp.where(further_days > 0, booked[repairer], unfinished)
    following = State(
        day=state.day + 1,
        lives_led=state.lives_led + is_served,
        age=jnp.where(is_served, 0, state.age) + (unfinished == 0),
        routes=routes._replace(vehicle=jnp.maximum(routes.vehicle - engineers, LEFT_OUT)),
        booked=booked,
        repairer=repairer,
        unfinished=unfinished,
        tally=state.tally,
    )
    today = _tally(setting, following, morning, life, routes, driving)
    counts = state.day >= setting.warm_up
    tally = jax.tree.map(lambda total, figure: total + counts * figure, state.tally, today)
    return following._replace(tally=tally)


def _day_of(routes: Routes, engineers: int) -> Array:
    return jnp.where(routes.vehicle == LEFT_OUT, UNPLANNED, routes.vehicle // engineers)


def _plan(
    setting: Setting, state: State, morning: Morning, costs: DayCosts, room: int
) -> tuple[Routes, Driving]:
    """Routes the jobs that have most to gain. Gives `[M]` routes, and today's `[K]` driving."""
    work, (parts, days), engineers = setting.work, costs.by_day.shape, len(state.booked)
    least = costs.by_day.min(axis=1)
    can_be_done = work.may_take[jnp.arange(parts), jnp.sign(morning.days_down)].any(axis=1)
    gain = (costs.left_out - least) * (can_be_done & (state.unfinished == 0))
    prize, job = lax.top_k(jnp.pad(gain, (0, max(room - parts, 0))), room)
    is_job = prize > 0

    kind = jnp.sign(morning.days_down[job])
    by_engineer = jnp.where(work.may_take[job, kind], work.further_trips[job, kind], jnp.inf)
    by_day = costs.by_day[job] - least[job, None]
    is_working = work.is_working[(state.day + jnp.arange(days)) % len(work.is_working)]
    service = work.first_stretch[job, kind]
    selection = Selection(
        stops=work.place[job],
        selected=is_job.sum(),
        service=service,
        earliest=work.opens[job],
        latest=work.closes[job] - service,
        prize=prize,
        costs=(by_day[:, :, None] + by_engineer[:, None]).reshape(room, -1),
        crew=jnp.tile(jnp.arange(engineers), days),
        is_open=(is_working & (is_working.cumsum(axis=0) > state.booked)).ravel(),
    )
    # A job that has just become a failure takes longer, and may no longer fit where it was.
    vehicle = jnp.where(morning.days_down == 1, LEFT_OUT, state.routes.vehicle)
    start = Routes(vehicle[job], state.routes.position[job])
    temperatures = _HEAT * setting.prices.trip.mean()
    found, driving = subproblems.solve(
        setting.roadmap,
        selection,
        start,
        jnp.minimum(setting.iterations, _MOST_ITERATIONS_A_JOB * selection.selected),
        temperatures,
        setting.seed + state.day,
    )
    rows = jnp.where(is_job, job, parts)
    routes = Routes._make(jnp.full(parts, LEFT_OUT).at[rows].set(x, mode="drop") for x in found)
    return routes, Driving._make(totals[:engineers] for totals in driving)


def _tally(
    setting: Setting, evening: State, morning: Morning, life: Array, routes: Routes, today: Driving
) -> Tally:
    """One day's figures. A long job's further trips and hours count on its first day."""
    work, parts, engineers = setting.work, jnp.arange(len(life)), len(evening.booked)
    day, kind, repairer = _day_of(routes, engineers), jnp.sign(morning.days_down), evening.repairer
    is_served, is_down = day == 0, morning.days_down > 0
    further_days = is_served * work.further_days[parts, kind, repairer]
    hours = is_served * work.hours[parts, kind]
    days_down = last_day(hours, further_days) + (is_down & ~is_served) + (evening.unfinished > 0)

    distance = today.distance.at[repairer].add(further_days * work.round_trip[parts, repairer])
    outings = jnp.zeros(engineers, int).at[repairer].max(jnp.int32(is_served))
    outings = outings.at[repairer].add(further_days)
    travel = distance @ work.distance_cost + outings @ work.fixed_cost
    costs = is_served * work.cost[parts, kind] + setting.prices.downtime * days_down
    costs += travel / len(parts)
    group = setting.stock.group[life]
    is_near = (morning.planned_day != UNPLANNED) & (morning.planned_day < NEAR_PERIODS)
    return Tally(
        costs=costs,
        group_costs=jnp.bincount(group, costs, length=GROUPS),
        group_days=jnp.bincount(group, length=GROUPS),
        failures=jnp.sum(morning.days_down == 1),
        distance=distance.sum(),
        days_down=jnp.zeros(len(parts)).at[work.machine].max(days_down).sum(),
        hours_busy=today.time.sum() + hours.sum() + further_days @ work.driving[parts, repairer],
        near_jobs=is_near.sum(),
        moved_jobs=jnp.sum(is_near & (day != morning.planned_day)),
    )
