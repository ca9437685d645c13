"""The travelling maintainer problem with alerts (thesis section 7.3): `M` assets, `K` engineers.

An action holds a pick for each engineer: an asset's index to travel there, or to wait if that is
where they stand, or `M` to repair the asset where they stand.
"""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from maintlog.core.environment import Level, PyTree, Step
from maintlog.dispatch.problem.network import Network
from maintlog.dispatch.wear.degradation import FAILED, REPAIRING
from maintlog.dispatch.wear.hidden_chain import hidden_chain


class Params(NamedTuple):
    """A network as arrays: `travel` is `[M, M]`, `start` is `[K]`, costs and times are `[M]`.

    `degradation` is a `Degradation`. A policy at level L2 finds its `Model` there, at L1 only
    its `Moments`, and at L0 nothing.
    """

    travel: Array
    pm_cost: Array
    cm_cost: Array
    downtime_cost: Array
    pm_time: Array
    cm_time: Array
    start: Array
    travel_cost: Array
    discount: Array
    degradation: PyTree


class Observation(NamedTuple):
    """What is seen at the start of a period.

    Attributes:
        status: `[M]`, one of `HEALTHY`, `ALERT`, `FAILED` and `REPAIRING`.
        periods: `[M]`, whole periods spent in that status.
        location: `[K]`, the asset where each engineer stands, or is heading.
        busy: `[K]`, periods until each is free.
        repairing: `bool[K]`, whether that is for a repair, and not a journey.
        wear: The hidden state at level L3, else None.
        signal: `[M]`, a predictive model's view of each asset, where there is one.
    """

    status: Array
    periods: Array
    location: Array
    busy: Array
    repairing: Array
    wear: PyTree = None
    signal: Array | None = None


class State(NamedTuple):
    full: Observation
    period: Array


class Ledger(NamedTuple):
    """A period's costs by kind, the assets down and the engineers busy.

    `[M]`: the repairs `begun`, and `by_asset`, the costs but for travel.
    """

    preventive: Array
    corrective: Array
    downtime: Array
    travel: Array
    assets_down: Array
    engineers_busy: Array
    begun: Array
    by_asset: Array


def make_params(network: Network, degradation: PyTree = None) -> Params:
    """The network's arrays, in NumPy. A `degradation` replaces its assets' own chains."""

    def column(name: str, dtype: type) -> np.ndarray:
        return np.array([getattr(asset, name) for asset in network.assets], dtype)

    fields: list[PyTree] = [
        network.travel_times,
        *(column(name, np.float32) for name in ("pm_cost", "cm_cost", "downtime_cost")),
        *(column(name, np.int32) for name in ("pm_time", "cm_time")),
        network.locations(),
        np.float32(network.travel_cost),
        np.float32(network.discount),
        degradation or hidden_chain(network.assets),
    ]
    return Params(*fields)


def allowed(observation: Observation, engineer: Array) -> Array:
    """`bool[M + 1]`: what the engineer may pick. A busy one may only carry on."""
    picks, here = jnp.arange(len(observation.status) + 1), observation.location[engineer]
    possible = (picks < picks[-1]) | (observation.status[here] != REPAIRING)
    return jnp.where(observation.busy[engineer] == 0, possible, picks == here)


def after_pick(params: Params, seen: Observation, engineer: Array, pick: Array) -> Observation:
    """The immediate effect of one pick (section 7.3.6). One that is not allowed is a wait."""
    count, here, free = len(seen.status), seen.location[engineer], seen.busy[engineer] == 0
    repair = free & (pick == count) & (seen.status[here] != REPAIRING)
    journey = free & (pick >= 0) & (pick < count) & (pick != here)
    there = jnp.where(journey, pick, here)
    repair_time = jnp.where(seen.status[here] == FAILED, params.cm_time[here], params.pm_time[here])
    starts = (jnp.arange(len(seen.busy)) == engineer) & free
    opened = jnp.arange(count) == jnp.where(repair, here, -1)
    return seen._replace(
        status=jnp.where(opened, REPAIRING, seen.status),
        periods=jnp.where(opened, 0, seen.periods),
        location=jnp.where(starts, there, seen.location),
        busy=jnp.where(
            starts, jnp.where(repair, repair_time, params.travel[here, there]), seen.busy
        ),
        repairing=jnp.where(starts, repair, seen.repairing),
    )


def in_turn(
    params: Params, observation: Observation, choose: Callable[[Observation, Array], Array]
) -> tuple[Array, Observation]:
    """Lets engineers pick in index order, each seeing what those before have started.

    `choose(observation, engineer)` gives a pick; a busy engineer's is replaced by carrying on.

    Returns:
        The action, and the observation once all of it has started.
    """

    def turn(seen: Observation, engineer: Array) -> tuple[Observation, Array]:
        pick = jnp.where(seen.busy[engineer] == 0, choose(seen, engineer), seen.location[engineer])
        return after_pick(params, seen, engineer, pick), pick

    after, action = jax.lax.scan(turn, observation, jnp.arange(len(observation.busy)))
    return action, after


@dataclasses.dataclass(frozen=True)
class Maintenance:
    """The environment. The reward is minus the period's cost, and `info` is a `Ledger`.

    An asset pays downtime while failed and in every period of a repair, and is new afterwards.

    Attributes:
        horizon: The periods after which an episode is truncated.
    """

    horizon: int = 500

    def reset(self, params: Params, key: Array) -> State:
        wear, idle = params.degradation.new(key), jnp.zeros_like(params.start)
        status = params.degradation.status(wear)
        full = Observation(status, jnp.zeros_like(status), params.start, idle, idle > 0, wear)
        return State(full, jnp.int32(0))

    def step(self, params: Params, state: State, action: Array, key: Array) -> Step:
        before = state.full
        now = in_turn(params, before, lambda _, engineer: action[engineer])[1]
        opened, down = now.repairing & ~before.repairing, now.status >= FAILED
        late = before.status[now.location] == FAILED
        begun = now.status != before.status
        bills = jnp.where(before.status == FAILED, params.cm_cost, params.pm_cost)
        ledger = Ledger(
            preventive=jnp.sum(params.pm_cost[now.location] * (opened & ~late)),
            corrective=jnp.sum(params.cm_cost[now.location] * (opened & late)),
            downtime=jnp.sum(params.downtime_cost * down),
            travel=params.travel_cost * jnp.sum((now.busy > 0) & ~now.repairing),
            assets_down=down.sum(),
            engineers_busy=jnp.sum(now.busy > 0),
            begun=begun,
            by_asset=bills * begun + params.downtime_cost * down,
        )
        busy = jnp.maximum(now.busy - 1, 0)
        repairing = now.repairing & (busy > 0)
        unfinished = jnp.any(
            jnp.where(repairing, now.location, -1)[:, None] == jnp.arange(len(down)), axis=0
        )
        wear = params.degradation.advance(now.wear, now.status == REPAIRING, key)
        status = jnp.where(unfinished, REPAIRING, params.degradation.status(wear))
        periods = jnp.where(status == now.status, now.periods + 1, 0)
        after = State(
            Observation(status, periods, now.location, busy, repairing, wear), state.period + 1
        )
        cost = ledger.preventive + ledger.corrective + ledger.downtime + ledger.travel
        return Step(after, -cost, jnp.bool_(False), after.period >= self.horizon, ledger)

    def observe(self, params: Params, state: State, level: Level) -> Observation:
        seen = state.full._replace(signal=params.degradation.signal(state.full.wear))
        return seen if level == Level.FULL else seen._replace(wear=None)

    def reveal(self, params: Params, level: Level) -> Params:
        model = params.degradation.model
        known = {Level.OBSERVED: None, Level.MOMENTS: model.residual}.get(level, model)
        return params._replace(degradation=known)

    def stages(self, params: Params) -> int:
        return len(params.start)

    def mask(
        self, params: Params, observation: Observation, picks: Array, stage: int | Array
    ) -> Array:
        if len(picks) > 1:
            so_far = jnp.where(jnp.arange(len(picks)) < stage, picks, observation.location)
            observation = in_turn(params, observation, lambda _, engineer: so_far[engineer])[1]
        return allowed(observation, jnp.asarray(stage))
