"""Work orders: what the planner does now, and next if nothing fails and nothing new is read."""

import itertools
from typing import Any, NamedTuple

import jax
import numpy as np

from maintlog.core import rollout
from maintlog.core.environment import Instances, PyTree
from maintlog.core.errors import listing
from maintlog.core.keys import seed_key
from maintlog.core.policy import Policy
from maintlog.core.xla.compiling import quick_jit
from maintlog.dispatch import FAILED, Maintenance, Network, Params, make_params
from maintlog.dispatch.wear.recorded import NEVER, RecordedLives, Rule
from maintlog.fleet.forecasts.timescale import Timescale
from maintlog.fleet.inputs.clock import Clock, rough
from maintlog.fleet.inputs.crews import Crew
from maintlog.fleet.inputs.situation import Health, Situation
from maintlog.fleet.orders.results import Down, Order

_FEW_DECISIONS = 1000  # Weighted by the crew, as each one then takes longer.
_EVERY_PERIOD, _LATER = (
    48,
    64,
)  # Forecasts are moved on period by period, and then in so many steps.
_NEXT_LIFE = 16  # Steps of the forecast after a repair.


class Strategy(NamedTuple):
    """What makes the orders: a policy, with the arguments of `Timescale.prognosis` for it."""

    policy: Policy
    scale: Timescale
    rates: tuple[np.ndarray, np.ndarray]
    rule: Rule


class _Job(NamedTuple):
    period: int
    periods: int
    asset: int
    repair: bool


def make_orders(
    network: Network,
    strategy: Strategy,
    situation: Situation,
    crew: Crew,
    clock: Clock,
    look_ahead: int,
) -> tuple[list[Order], list[Down]]:
    """The orders by time, of which each engineer has one for now; and the assets that are down."""
    scale = strategy.scale
    # A little further, to see what a journey at the end of the look-ahead is for.
    periods = look_ahead + min(2 * int(network.travel_times.max()) + 4, look_ahead)
    params = make_params(network, _expected_lives(strategy, situation, periods))
    ages = np.nan_to_num(situation.age / scale.period).astype(np.int32)
    rounds = _jobs(strategy.policy, params._replace(start=crew.location), crew.busy, ages, periods)  # type: ignore[arg-type]
    first_repair = {job.asset: job for job in sorted(itertools.chain(*rounds))[::-1] if job.repair}
    failure_cdf = situation.failure_cdf(scale, 0)

    def why(job: _Job) -> str:
        if job.period > first_repair[job.asset].period:
            return "its next life will be near its end"
        risk = float(np.interp(job.period, scale.times, failure_cdf[job.asset]))
        return _reason(situation.assets[job.asset], network, risk, job, clock)

    orders = []
    for name, here, busy, jobs in zip(*crew, rounds, strict=True):

        def order(asset: int, action: str, reason: str, *times: int, name: Any = name) -> Order:
            return Order(name, network.names[asset], action, clock.after(times[0]), reason, *times)

        if not jobs or jobs[0].period:
            reason = "not free yet" if busy else "nothing is due yet"
            idle = min(jobs[0].period, look_ahead) if jobs else look_ahead
            orders.append(order(here, "wait", reason, 0, idle))
        for job, following in zip(jobs, [*jobs[1:], None], strict=False):
            if job.period >= look_ahead:
                break
            if job.repair:
                reason = why(job)
            elif following and following.repair:
                reason = f"to repair it at {clock.after(following.period)}: {why(following)}"
            else:
                reason = "to be near the next repair"
            action = "repair" if job.repair else "travel"
            orders.append(order(job.asset, action, reason, job.period, job.periods))

    failed = [place for place, one in enumerate(situation.assets) if one.status == "failed"]
    failed.sort(key=lambda place: first_repair[place].period if place in first_repair else NEVER)
    down = [_down(place, network, crew, rounds, clock) for place in failed]
    names = {one.asset for one in down}
    return sorted(orders, key=lambda order: (order.period, order.asset not in names)), down


def _down(asset: int, network: Network, crew: Crew, rounds: list[list[_Job]], clock: Clock) -> Down:
    """Says what holds up the repair."""
    repairs = [
        (job, engineer)
        for engineer, jobs in enumerate(rounds)
        for job in jobs
        if job.repair and job.asset == asset
    ]
    if not repairs:
        return Down(network.names[asset], None, "no engineer gets to it within the look-ahead")
    repair, engineer = min(repairs)
    earlier = [job for job in rounds[engineer] if job.period < repair.period]
    others = [network.names[job.asset] for job in earlier if job.repair]
    travel = sum(job.periods for job in earlier if not job.repair)
    causes = [
        f"is not free until {clock.after(int(crew.busy[engineer]))}" * bool(crew.busy[engineer]),
        f"first repairs {listing(others, 5)}, which cannot wait as cheaply" * bool(others),
        f"travels for {rough(travel * clock.period)} {clock.words}" * bool(travel),
    ]
    who = f"engineer {name}" if isinstance(name := crew.ids[engineer], int) else name
    reason = f"{who} {', and '.join(filter(None, causes)) or 'is there'}"
    return Down(network.names[asset], clock.after(repair.period), reason)


def _reason(health: Health, network: Network, risk: float, job: _Job, clock: Clock) -> str:
    if health.status == "failed":
        cost = network.assets[job.asset].downtime_cost
        return f"it has failed, and costs {cost:,g} for each period that it is down"
    if health.rul is None:
        return "it will be near the end of a usual life"
    rul, low, high = (rough(value or 0) for value in (health.rul, health.low, health.high))
    left = f"about {rul} {clock.words} left ({low} to {high})"
    if risk > 0.5:
        outlook = ", so it will probably have failed before anyone can be there"
    else:
        chance = f"{risk:.0%}" if risk >= 0.01 else "under 1%"
        outlook = f", {chance} chance of failing first" * (job.period > 0)
    signs = f"; wear shows in {', '.join(health.drivers)}" * bool(health.drivers)
    return left + outlook + signs


def _expected_lives(strategy: Strategy, situation: Situation, periods: int) -> RecordedLives:
    """A life for each asset in which its forecast only ages, and a new one for after a repair.

    Each asset has conditions of its own: the steps of its next life, and then those of this one.
    """
    scale, count = strategy.scale, len(situation.assets)
    later = np.linspace(min(_EVERY_PERIOD, periods), periods, _LATER).round()
    steps = np.union1d(np.arange(min(_EVERY_PERIOD, periods)), later)
    next_steps = np.linspace(0, periods, _NEXT_LIFE).round()
    curves = [
        scale.failure_cdf_by_age(np.full(count, step * scale.period), situation.pace)
        for step in next_steps
    ]
    curves += [situation.failure_cdf(scale, step) for step in steps]
    pace = np.repeat(situation.pace[:, None], len(curves), axis=1)
    model = scale.prognosis(np.stack(curves, axis=1), pace, strategy.rates, strategy.rule)

    elapsed = np.arange(periods + 2)
    this_life, next_life = (
        np.searchsorted(own, elapsed, "right") - 1 for own in (steps, next_steps)
    )
    lives: Any = {
        "signals": np.append(_NEXT_LIFE + this_life, next_life),
        "starts": [0, 0, len(elapsed)],
        "lengths": [
            len(elapsed),
            0,
            len(elapsed),
        ],  # Of a working asset, a failed one and a new one.
        "pool": [2, 1],
        "first": [one.status == "failed" for one in situation.assets],
    }
    lives = {name: np.array(part, np.int32) for name, part in lives.items()}
    return RecordedLives(**lives, model=model)


def _jobs(
    policy: Policy, params: Params, busy: np.ndarray, ages: np.ndarray, periods: int
) -> list[list[_Job]]:
    """Each engineer's journeys and repairs, for assets of these `ages` in periods."""
    env = Maintenance()

    @(quick_jit if periods * len(busy) ** 2 <= _FEW_DECISIONS else jax.jit)
    def play(weights: PyTree, instances: Instances, busy: np.ndarray, ages: np.ndarray) -> PyTree:
        keys = seed_key(0)[None]
        state = rollout.reset(env, instances, keys)
        state = state._replace(full=state.full._replace(busy=busy[None], periods=ages[None]))
        acting = policy.with_weights(weights)
        played = rollout.rollout(env, acting, instances, state, keys, periods)[1]
        seen = played.observation._replace(signal=None)
        return jax.tree.map(lambda leaf: leaf[:, 0], (seen, played.action, played.step.info.begun))

    seen, action, begun = jax.device_get(play(policy.weights, Instances(params, None), busy, ages))
    rounds: list[list[_Job]] = [[] for _ in busy]
    for period, engineer in np.argwhere((seen.busy == 0) & (action != seen.location)).tolist():
        here, pick = int(seen.location[period, engineer]), int(action[period, engineer])
        if pick < len(params.travel):
            rounds[engineer].append(_Job(period, int(params.travel[here, pick]), pick, False))
        elif begun[period, here]:
            failed = bool(seen.status[period, here] == FAILED)
            time = int((params.cm_time if failed else params.pm_time)[here])
            rounds[engineer].append(_Job(period, time, here, True))
    return rounds
