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

from maintlog.core.environment import Environment, Level, PyTree, Step
from maintlog.core.errors import InputError
from maintlog.dispatch.problem.network import Network
from maintlog.dispatch.wear.degradation import FAILED, REPAIRING
from maintlog.dispatch.wear.hidden_chain import hidden_chain

_NO_ASSET = -1


class Params(NamedTuple):
    """A network of `M` assets and `K` engineers, as arrays. `make_params` builds it.

    Attributes:
        travel: `int32[M, M]`, the periods from one asset to another.
        pm_cost: `[M]`, the cost of a preventive repair.
        cm_cost: `[M]`, the cost of a corrective repair.
        downtime_cost: `[M]`, the cost of each period spent failed or under repair.
        pm_time: `int32[M]`, the periods that a preventive repair takes.
        cm_time: `int32[M]`, the periods that a corrective repair takes.
        start: `int32[K]`, the asset where each engineer begins.
        travel_cost: The cost of each period that an engineer spends travelling.
        discount: The discount factor per period.
        degradation: A `Degradation`. A policy at level L2 finds its `Model` here, at L1 only its
            `Moments`, and at L0 None.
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

    A variant of the environment shows more by filling `extra`, or by returning a named tuple of
    its own that has these fields and others.

    Attributes:
        status: `int32[M]`, one of `HEALTHY`, `ALERT`, `FAILED` and `REPAIRING`.
        periods: `int32[M]`, whole periods spent in that status.
        location: `int32[K]`, the asset where each engineer stands, or is heading.
        busy: `int32[K]`, periods until each is free.
        repairing: `bool[K]`, whether that is for a repair, and not a journey.
        wear: The hidden state at level L3, else None.
        signal: `[M]`, a predictive model's view of each asset, where there is one.
        extra: Any tree of arrays that a variant adds. `features` appends its numbers.
    """

    status: Array
    periods: Array
    location: Array
    busy: Array
    repairing: Array
    wear: PyTree = None
    signal: Array | None = None
    extra: PyTree = None


class State(NamedTuple):
    """The state of `Maintenance`. A variant may hold it inside a state of its own.

    Attributes:
        full: The observation with the hidden `wear`, but without `signal`.
        period: The periods since the episode began.
    """

    full: Observation
    period: Array


class Ledger(NamedTuple):
    """What one period cost and what was done in it: the `info` of a step. Nothing is discounted.

    Attributes:
        preventive: The cost of the preventive repairs that began.
        corrective: The cost of the corrective repairs that began.
        downtime: The cost of the assets that were failed or under repair.
        travel: The cost of the engineers who were travelling.
        assets_down: The number of assets that were failed or under repair.
        engineers_busy: The number of engineers who were travelling or repairing.
        begun: `bool[M]`, the assets whose repair began.
        by_asset: `[M]`, each asset's repair and downtime costs.
    """

    preventive: Array
    corrective: Array
    downtime: Array
    travel: Array
    assets_down: Array
    engineers_busy: Array
    begun: Array
    by_asset: Array

    @property
    def cost(self) -> Array:
        """The sum of the four kinds of cost, which is minus the reward of `Maintenance`."""
        return self.preventive + self.corrective + self.downtime + self.travel


def make_params(network: Network, degradation: PyTree = None) -> Params:
    """Turns a network into the arrays that `Maintenance` takes.

    Args:
        network: As `load_network` gives it.
        degradation: Replaces the hidden chains of the network's assets.

    Returns:
        NumPy arrays. To index them with traced values, map `jnp.asarray` over them.
    """

    def column(name: str, dtype: type) -> np.ndarray:
        return np.array([getattr(asset, name) for asset in network.assets], dtype)

    fields: dict[str, PyTree] = {
        "travel": network.travel_times,
        "pm_cost": column("pm_cost", np.float32),
        "cm_cost": column("cm_cost", np.float32),
        "downtime_cost": column("downtime_cost", np.float32),
        "pm_time": column("pm_time", np.int32),
        "cm_time": column("cm_time", np.int32),
        "start": network.locations(),
        "travel_cost": np.float32(network.travel_cost),
        "discount": np.float32(network.discount),
        "degradation": degradation or hidden_chain(network.assets),
    }
    return Params(**fields)


def allowed_picks(observation: Observation, engineer: Array) -> Array:
    """`bool[M + 1]`: what the engineer may pick. A busy one may only carry on."""
    picks = jnp.arange(len(observation.status) + 1)
    here = observation.location[engineer]
    is_asset = picks < picks[-1]
    if_free = is_asset | (observation.status[here] != REPAIRING)
    return jnp.where(observation.busy[engineer] == 0, if_free, picks == here)


def after_pick(
    params: Params, observation: Observation, engineer: Array, pick: Array
) -> Observation:
    """The immediate effect of one pick (section 7.3.6). One that is not allowed is a wait."""
    assets = len(observation.status)
    here = observation.location[engineer]
    is_free = observation.busy[engineer] == 0
    status_here = observation.status[here]
    repairs = is_free & (pick == assets) & (status_here != REPAIRING)
    travels = is_free & (pick >= 0) & (pick < assets) & (pick != here)
    destination = jnp.where(travels, pick, here)
    repair_time = jnp.where(status_here == FAILED, params.cm_time[here], params.pm_time[here])
    duration = jnp.where(repairs, repair_time, params.travel[here, destination])

    acting = (jnp.arange(len(observation.busy)) == engineer) & is_free
    begun = jnp.arange(assets) == jnp.where(repairs, here, _NO_ASSET)
    return observation._replace(
        status=jnp.where(begun, REPAIRING, observation.status),
        periods=jnp.where(begun, 0, observation.periods),
        location=jnp.where(acting, destination, observation.location),
        busy=jnp.where(acting, duration, observation.busy),
        repairing=jnp.where(acting, repairs, observation.repairing),
    )


def in_turn(
    params: Params, observation: Observation, choose: Callable[[Observation, Array], Array]
) -> tuple[Array, Observation]:
    """Lets engineers pick in index order, each seeing what those before have started.

    `choose(observation, engineer)` gives a pick; a busy engineer's is replaced by carrying on.

    Returns:
        The action, and the observation once all of it has started.
    """

    def turn(current: Observation, engineer: Array) -> tuple[Observation, Array]:
        is_free = current.busy[engineer] == 0
        pick = jnp.where(is_free, choose(current, engineer), current.location[engineer])
        return after_pick(params, current, engineer, pick), pick

    started, action = jax.lax.scan(turn, observation, jnp.arange(len(observation.busy)))
    return action, started


def after_action(params: Params, observation: Observation, action: Array) -> Observation:
    """The immediate effect of every engineer's pick, before any time passes."""
    return in_turn(params, observation, lambda _, engineer: action[engineer])[1]


def asset_costs(params: Params, status: Array, begun: Array, down: Array) -> Array:
    """`[M]`: a period's repair and downtime costs, from the statuses at its start."""
    repair_cost = jnp.where(status == FAILED, params.cm_cost, params.pm_cost)
    return repair_cost * begun + params.downtime_cost * down


@dataclasses.dataclass(frozen=True)
class Maintenance(Environment):
    """The travelling maintainer problem with alerts (thesis section 7.3), as an environment.

    An asset pays downtime while failed and in every period of a repair, and is new afterwards.
    The methods take one episode, so `vmap` them for a batch. To change the problem, subclass
    `maintlog.core.Wrapper` and pass it as `env=` to `train` and `evaluate`.

    Attributes:
        horizon: The periods after which an episode is truncated. It never terminates.
    """

    horizon: int = 500

    def reset(self, params: Params, key: Array) -> State:
        """Starts an episode.

        Args:
            params: The network.
            key: For a degradation that starts at random.

        Returns:
            The state in which every asset is new, and every engineer is free at their start.
        """
        wear = params.degradation.new(key)
        status = params.degradation.status(wear)
        busy = jnp.zeros_like(params.start)
        full = Observation(status, jnp.zeros_like(status), params.start, busy, busy > 0, wear)
        return State(full, jnp.int32(0))

    def step(self, params: Params, state: State, action: Array, key: Array) -> Step:
        """Starts the engineers' journeys and repairs, and lets one period pass.

        Args:
            params: The network.
            state: At the start of the period.
            action: `int32[K]`, for each engineer an asset to travel to or wait at, or `M` to
                repair where they stand. A pick that `mask` forbids is a wait.
            key: Decides how the assets wear.

        Returns:
            The step, whose reward is minus the period's cost and whose `info` is a `Ledger`.

        Raises:
            InputError: If the action does not hold one pick for each engineer.
        """
        if jnp.shape(action) != jnp.shape(params.start):
            raise InputError(
                f"an action holds a pick for each engineer: its shape must be "
                f"{jnp.shape(params.start)}, not {jnp.shape(action)}"
            )
        started = after_action(params, state.full, action)
        ledger = _make_ledger(params, state.full, started)
        next_state = State(_pass_period(params, started, key), state.period + 1)
        truncated = next_state.period >= self.horizon
        return Step(next_state, -ledger.cost, jnp.bool_(False), truncated, ledger)

    def observe(self, params: Params, state: State, level: Level) -> Observation:
        """Shows the state to a policy.

        Args:
            params: The network.
            state: At the start of a period.
            level: The policy's information level.

        Returns:
            The observation, which holds `wear` only at `Level.FULL`.
        """
        observation = state.full._replace(signal=params.degradation.signal(state.full.wear))
        return observation if level == Level.FULL else observation._replace(wear=None)

    def reveal(self, params: Params, level: Level) -> Params:
        """Shows the network to a policy.

        Args:
            params: The network.
            level: The policy's information level.

        Returns:
            `params`, with as much of the degradation as that level knows.
        """
        model = params.degradation.model
        known = {Level.OBSERVED: None, Level.MOMENTS: model.residual}.get(level, model)
        return params._replace(degradation=known)

    def stages(self, params: Params) -> int:
        """Counts the picks in an action.

        Args:
            params: The network.

        Returns:
            `K`, the number of engineers.
        """
        return len(params.start)

    def mask(
        self, params: Params, observation: Observation, picks: Array, stage: int | Array
    ) -> Array:
        """Says what one engineer may pick, once those before have picked.

        Args:
            params: The network.
            observation: At the start of the period.
            picks: `int32[K]`, of which those before `stage` count.
            stage: The engineer's index.

        Returns:
            `bool[M + 1]`. A busy engineer may only carry on, and no asset is repaired by two.
        """
        if len(picks) > 1:
            has_picked = jnp.arange(len(picks)) < stage
            picks_so_far = jnp.where(has_picked, picks, observation.location)
            observation = after_action(params, observation, picks_so_far)
        return allowed_picks(observation, jnp.asarray(stage))


def _make_ledger(params: Params, before: Observation, started: Observation) -> Ledger:
    """The ledger of a period, from its observation before and after the action has started."""
    starts_repair = started.repairing & ~before.repairing
    at_failed = before.status[started.location] == FAILED
    travelling = (started.busy > 0) & ~started.repairing
    begun = started.status != before.status
    down = started.status >= FAILED
    return Ledger(
        preventive=jnp.sum(params.pm_cost[started.location] * (starts_repair & ~at_failed)),
        corrective=jnp.sum(params.cm_cost[started.location] * (starts_repair & at_failed)),
        downtime=jnp.sum(params.downtime_cost * down),
        travel=params.travel_cost * jnp.sum(travelling),
        assets_down=down.sum(),
        engineers_busy=jnp.sum(started.busy > 0),
        begun=begun,
        by_asset=asset_costs(params, before.status, begun, down),
    )


def _pass_period(params: Params, started: Observation, key: Array) -> Observation:
    """The full observation a period later: work has gone on, and the assets have worn."""
    busy = jnp.maximum(started.busy - 1, 0)
    repairing = started.repairing & (busy > 0)
    repair_sites = jnp.where(repairing, started.location, _NO_ASSET)
    under_repair = jnp.any(repair_sites[:, None] == jnp.arange(len(started.status)), axis=0)
    wear = params.degradation.advance(started.wear, started.status == REPAIRING, key)
    status = jnp.where(under_repair, REPAIRING, params.degradation.status(wear))
    periods = jnp.where(status == started.status, started.periods + 1, 0)
    return Observation(status, periods, started.location, busy, repairing, wear)
