"""Rolls a policy forward from now, in a future where nothing fails and nothing new is read."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from maintlog.core import rollout
from maintlog.core.environment import Instances, PyTree
from maintlog.core.keys import seed_key
from maintlog.core.policy import Policy
from maintlog.core.xla.compiling import quick_jit
from maintlog.dispatch import FAILED, Network, Params, make_params
from maintlog.dispatch.heuristics.visit_costs import choose_strides, choose_visits, visit_costs
from maintlog.dispatch.wear.recorded import Prognosis, RecordedLives, Rule
from maintlog.fleet.forecasts.timescale import CostRates, Timescale
from maintlog.fleet.inputs.crews import Crew
from maintlog.fleet.inputs.parts import environment, join_prognoses
from maintlog.fleet.inputs.situation import Situation
from maintlog.fleet.orders.results import REPAIR, TRAVEL

# Up to so many periods times engineers squared, optimising the program takes longer than it saves.
_SHORT_ROLLOUT = 1000
# A forecast is moved on period by period at first, and then in a fixed number of steps.
_DENSE_STEPS = 48
_SPARSE_STEPS = 64
_NEXT_LIFE_STEPS = 16  # Of the forecast after a repair.
_OVERRUN = 4  # Periods past the look-ahead, beside two journeys: an early arrival and its repair.
_WORKING, _DOWN, _RENEWED = range(3)  # The recorded lives of a projection.


class Outlook(NamedTuple):
    """The assets of one component, and what `Timescale.prognosis` is to tell a policy of them."""

    situation: Situation
    scale: Timescale
    rates: CostRates
    rule: Rule


class Job(NamedTuple):
    """A journey, a repair or other work. Jobs sort by their start.

    Attributes:
        period: When it starts, from now.
        periods: How long it takes.
        asset: The index of its destination, or of what is worked on.
        action: As in `Order`.
    """

    period: int
    periods: int
    asset: int
    action: str


def projected_periods(network: Network, look_ahead: int) -> int:
    """A little past the look-ahead, which shows what a journey at its end is for."""
    overrun = 2 * int(network.travel_times.max()) + _OVERRUN
    return look_ahead + min(overrun, look_ahead)


def start_costs(
    network: Network, outlooks: Sequence[Outlook], periods: int
) -> tuple[np.ndarray, float]:
    """The scheduler's `[M, periods]` costs of each repair by its start, and its toll on travel."""
    now, no_steps = np.zeros(1), np.zeros(0)
    model = join_prognoses(network, [_prognosis(one, no_steps, now) for one in outlooks])
    params = make_params(network, model)
    stride, far_stride = choose_strides(network, choose_visits(network), span=periods)

    def tables(params: Params) -> tuple[Array, Array]:
        costs = visit_costs(params, stride, far_stride)
        return costs.cost, costs.toll

    by_condition, toll = jax.device_get(quick_jit(tables)(params))
    has_failed = [one.status == "failed" for own in outlooks for one in own.situation.assets]
    by_stride = np.where(np.array(has_failed)[:, None], by_condition[:, -1], by_condition[:, 0])
    times = stride * np.arange(by_stride.shape[1])
    return np.array([np.interp(np.arange(periods), times, row) for row in by_stride]), float(toll)


def project_jobs(
    network: Network, policy: Policy, outlooks: Sequence[Outlook], crew: Crew, look_ahead: int
) -> list[list[Job]]:
    """Each engineer's jobs in order, over the `projected_periods`."""
    periods = projected_periods(network, look_ahead)
    params = make_params(network, _uneventful_lives(network, outlooks, periods))
    params = params._replace(start=crew.location)  # type: ignore[arg-type]
    ages = np.concatenate([one.situation.age / one.scale.period for one in outlooks])
    ages = np.nan_to_num(ages).astype(np.int32)
    seen, action, begun = _roll_out(network, policy, params, crew.busy, ages, periods)

    rounds: list[list[Job]] = [[] for _ in crew.ids]
    starts_something = (seen.busy == 0) & (action != seen.location)
    for period, engineer in np.argwhere(starts_something).tolist():
        here, pick = int(seen.location[period, engineer]), int(action[period, engineer])
        if pick < len(network.assets):
            journey = int(params.travel[here, pick])
            if network.assets[pick].name != network.assets[here].name:
                rounds[engineer].append(Job(period, journey, pick, TRAVEL))
            if journey:
                continue
            here = pick  # A part that is no periods away is repaired at once.
        if begun[period, here]:
            repair_time = params.cm_time if seen.status[period, here] == FAILED else params.pm_time
            rounds[engineer].append(Job(period, int(repair_time[here]), here, REPAIR))
    return rounds


def _uneventful_lives(network: Network, outlooks: Sequence[Outlook], periods: int) -> RecordedLives:
    """A life in which a forecast only ages, one that has failed, and one for after a repair.

    Each asset has conditions of its own: the steps of its next life, and then those of this one.
    """
    dense = min(_DENSE_STEPS, periods)
    steps = np.union1d(np.arange(dense), np.linspace(dense, periods, _SPARSE_STEPS).round())
    next_steps = np.linspace(0, periods, _NEXT_LIFE_STEPS).round()
    prognoses = [_prognosis(outlook, next_steps, steps) for outlook in outlooks]

    length = periods + 2  # It outlasts the rollout.
    this_life = _NEXT_LIFE_STEPS + np.searchsorted(steps, np.arange(length), "right") - 1
    next_life = np.searchsorted(next_steps, np.arange(length), "right") - 1
    assets = [health for outlook in outlooks for health in outlook.situation.assets]
    first = [_DOWN if health.status == "failed" else _WORKING for health in assets]
    return RecordedLives(
        signals=_integers(np.append(this_life, next_life)),
        starts=_integers([0, 0, length]),
        lengths=_integers([length, 0, length]),
        pool=_integers([_RENEWED, 1]),
        first=_integers(first),
        model=join_prognoses(network, prognoses),
    )


def _prognosis(outlook: Outlook, next_steps: np.ndarray, steps: np.ndarray) -> Prognosis:
    situation, scale, rates, rule = outlook
    failure_cdfs = [
        scale.failure_cdf_by_age(np.full(len(situation.pace), step * scale.period), situation.pace)
        for step in next_steps
    ]
    failure_cdfs += [situation.failure_cdf(scale, step) for step in steps]
    pace = np.repeat(situation.pace[:, None], len(failure_cdfs), axis=1)
    return scale.prognosis(np.stack(failure_cdfs, axis=1), pace, rates, rule)


def _integers(values: Any) -> Any:
    return np.array(values, np.int32)


def _roll_out(
    network: Network,
    policy: Policy,
    params: Params,
    busy: np.ndarray,
    ages: np.ndarray,
    periods: int,
) -> PyTree:
    """By period: the observations, the `[K]` actions and the `bool[M]` repairs begun."""
    env = environment(network)

    def play(weights: PyTree, instances: Instances, busy: np.ndarray, ages: np.ndarray) -> PyTree:
        keys = seed_key(0)[None]
        state = rollout.reset(env, instances, keys)
        state = state._replace(full=state.full._replace(busy=busy[None], periods=ages[None]))
        acting = policy.with_weights(weights)
        _, transitions = rollout.rollout(env, acting, instances, state, keys, periods)
        seen = transitions.observation._replace(signal=None)
        wanted = seen, transitions.action, transitions.step.info.begun
        return jax.tree.map(lambda by_episode: by_episode[:, 0], wanted)

    jit = quick_jit if periods * len(busy) ** 2 <= _SHORT_ROLLOUT else jax.jit
    return jax.device_get(jit(play)(policy.weights, Instances(params, None), busy, ages))
