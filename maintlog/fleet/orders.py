"""Work orders: what the planner does now, and next if every asset wears as it is expected to."""

import dataclasses
import itertools
from typing import Any, NamedTuple

import jax
import numpy as np

from maintlog.core import rollout
from maintlog.core.compiling import quick_jit
from maintlog.core.environment import Instances, PyTree
from maintlog.core.keys import seed_key
from maintlog.core.policy import Policy
from maintlog.dispatch import FAILED, Maintenance, Network, Params, make_params
from maintlog.dispatch.recorded import NEVER, RecordedLives
from maintlog.fleet.calibration import Calibration
from maintlog.fleet.clock import Clock, rough
from maintlog.fleet.crews import Crew
from maintlog.fleet.situation import Health, Situation

_FEW_DECISIONS = 1000  # Weighted by the crew, as each one then takes longer.


@dataclasses.dataclass(frozen=True)
class Order:
    """`action` is `travel` to `asset`, `repair` it, or `wait` there.

    Attributes:
        start: A date or a time on the readings' clock; where they have none, the time from now.
        period: The same, in periods from now.
        periods: How long it takes.
    """

    engineer: int | str
    asset: str
    action: str
    start: str | float
    reason: str
    period: int
    periods: int


class _Job(NamedTuple):
    period: int
    periods: int
    asset: int
    repair: bool
    failed: bool


def make_orders(
    network: Network,
    policy: Policy,
    calibration: Calibration,
    situation: Situation,
    crew: Crew,
    clock: Clock,
    look_ahead: int,
) -> list[Order]:
    """In order of time. Each engineer has one for now."""
    params = make_params(network, _expected_lives(calibration, situation, look_ahead))
    rounds = _jobs(policy, params._replace(start=crew.location), crew.busy, look_ahead)  # type: ignore[arg-type]
    first_repair = {job.asset: job for job in sorted(itertools.chain(*rounds))[::-1] if job.repair}
    risks = calibration.failing[calibration.grade(situation.signal)]

    def why(job: _Job) -> str:
        if job.period > first_repair[job.asset].period:
            return "its next life will be near its end"
        risk = risks[job.asset, min(job.period, risks.shape[1] - 1)]
        return _reason(situation.assets[job.asset], network, risk, job, clock)

    orders = []
    for name, here, busy, jobs in zip(*crew, rounds, strict=True):

        def order(asset: int, action: str, reason: str, *times: int, name: Any = name) -> Order:
            return Order(name, network.names[asset], action, clock.after(times[0]), reason, *times)

        if not jobs or jobs[0].period:
            reason = "not free yet" if busy else "nothing is due yet"
            orders.append(order(here, "wait", reason, 0, jobs[0].period if jobs else look_ahead))
        for job, following in zip(jobs, [*jobs[1:], None], strict=False):
            if job.repair:
                reason = why(job)
            elif following and following.repair:
                reason = f"to repair it at {clock.after(following.period)}: {why(following)}"
            else:
                reason = "to be near the next repair"
            action = "repair" if job.repair else "travel"
            orders.append(order(job.asset, action, reason, job.period, job.periods))
    return sorted(orders, key=lambda order: order.period)


def _reason(health: Health, network: Network, risk: float, job: _Job, clock: Clock) -> str:
    if health.status == "failed":
        cost = network.assets[job.asset].downtime_cost
        return f"it has failed, and costs {cost:,g} for each period that it is down"
    if health.low is None:
        return "it will be near the end of a usual life"
    rul, low, high = (rough(value or 0) for value in (health.rul, health.low, health.high))
    left = f"about {rul} {clock.words} left ({low} to {high})"
    if job.failed:
        outlook = ", so it will probably have failed before anyone can be there"
    else:
        chance = f"{risk:.0%}" if risk >= 0.01 else "under 1%"
        outlook = f", {chance} chance of failing first" * (job.period > 0)
    signs = f"; wear shows in {', '.join(health.drivers)}" * bool(health.drivers)
    return left + outlook + signs


def _expected_lives(calibration: Calibration, situation: Situation, periods: int) -> RecordedLives:
    """A life for each asset that ends at its median, and a usual one for after a repair."""
    signal, median = (np.append(own, calibration.life)[:, None] for own in situation[1:3])
    signal, median = np.minimum(signal, NEVER), np.clip(median, 1, NEVER)
    # As the end nears, the forecast narrows and the signal closes in on the median.
    grades = calibration.grade(signal * np.maximum(1 - np.arange(periods + 1) / median, 0))
    failed = [*(one.status == "failed" for one in situation.assets), False]
    count = len(situation.assets)
    whole: Any = {
        "signals": grades.ravel(),
        "starts": np.arange(count + 1) * (periods + 1),
        "lengths": np.where(failed, 0, np.ceil(np.minimum(median[:, 0], periods + 1))),
        "pool": [count, 1],
        "first": np.arange(count),
        "alert_condition": NEVER,
        "alert_age": NEVER,
    }
    whole = {name: np.array(part, np.int32) for name, part in whole.items()}
    return RecordedLives(**whole, model=calibration.prognosis(count))


def _jobs(policy: Policy, params: Params, busy: np.ndarray, periods: int) -> list[list[_Job]]:
    """Each engineer's journeys and repairs."""
    env = Maintenance()

    @(quick_jit if periods * len(busy) ** 2 <= _FEW_DECISIONS else jax.jit)
    def play(weights: PyTree, instances: Instances, busy: np.ndarray) -> PyTree:
        keys = seed_key(0)[None]
        state = rollout.reset(env, instances, keys)
        state = state._replace(full=state.full._replace(busy=busy[None]))
        acting = policy.with_weights(weights)
        played = rollout.rollout(env, acting, instances, state, keys, periods)[1]
        seen = played.observation._replace(signal=None)
        return jax.tree.map(lambda leaf: leaf[:, 0], (seen, played.action, played.step.info.begun))

    seen, action, begun = jax.device_get(play(policy.weights, Instances(params, None), busy))
    rounds: list[list[_Job]] = [[] for _ in busy]
    for period, engineer in np.argwhere((seen.busy == 0) & (action != seen.location)).tolist():
        here, pick = int(seen.location[period, engineer]), int(action[period, engineer])
        if pick < len(params.travel):
            rounds[engineer].append(
                _Job(period, int(params.travel[here, pick]), pick, False, False)
            )
        elif begun[period, here]:
            failed = bool(seen.status[period, here] == FAILED)
            time = int((params.cm_time if failed else params.pm_time)[here])
            rounds[engineer].append(_Job(period, time, here, True, failed))
    return rounds
