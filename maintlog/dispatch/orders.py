"""What each engineer should do now."""

import dataclasses
import functools
from collections.abc import Callable, Hashable, Mapping, Sequence
from pathlib import Path

import jax
import numpy as np
from jax import Array

from maintlog.core import rollout
from maintlog.core.environment import Instances, Level, PyTree
from maintlog.core.errors import InputError, check_range
from maintlog.core.keys import seed_key
from maintlog.core.policy import Policy
from maintlog.core.xla.compiling import in_background, quick_jit
from maintlog.dispatch.policies import load_policy
from maintlog.dispatch.problem.environment import (
    Maintenance,
    Observation,
    Params,
    in_turn,
    make_params,
)
from maintlog.dispatch.problem.network import Network
from maintlog.dispatch.problem.network_files import load_network
from maintlog.dispatch.problem.status import Status, status_arrays, unknown_asset
from maintlog.dispatch.wear.degradation import REPAIRING
from maintlog.io.files import PathLike

_MOST_BUSY_PERIODS = 10**6
_CACHED_POLICIES = 8


@dataclasses.dataclass(frozen=True)
class Order:
    """What one engineer should do now.

    Attributes:
        engineer: Their number, counted from 1.
        action: `travel` to the asset, `repair` it, or `wait` there.
        asset: The asset's name.
        periods: How long the action takes; for a busy engineer, who waits, until they are free.
    """

    engineer: int
    action: str
    asset: str
    periods: int


def next_orders(
    network: Network | PathLike,
    status: Status | PathLike,
    policy: Policy | PathLike = "planner",
    *,
    at: Sequence[str] | None = None,
    busy: Mapping[int, int] | None = None,
    seed: int = 0,
) -> list[Order]:
    """Asks a policy what each engineer should do now.

    The policy is compiled once, so later calls with the same network and policy are quick.

    Args:
        network: A network, a preset's name or a file.
        status: A table's file, or `{asset: (status, periods)}`. Every asset must be listed.
        policy: A built-in name, a run directory or a policy.
        at: The asset where each engineer is, or is heading; their number sets the crew's size.
            By default the network's `start`.
        busy: For engineers who are not free, counted from 1, the periods until they are.
        seed: Breaks a heuristic's last ties.

    Returns:
        One order for each engineer, in their order.

    Raises:
        InputError: If an asset or a status is unknown or missing, or the policy needs more than
            statuses.
    """
    network = load_network(network)
    for name in at or ():
        if name not in network.positions:
            raise InputError(f"--at: {unknown_asset(network, name)}")
    if at and len(at) != network.engineers:
        network = load_network(network, engineers=len(at))
    statuses, periods = status_arrays(status, network)
    location = network.locations(at)
    observation = _observation(statuses, periods, location, _busy_periods(network, busy or {}))

    source = policy if isinstance(policy, Policy | str) else Path(policy)
    decide = _compiled_policy(network, source, _version(policy))
    action, durations = jax.device_get(decide(observation, seed_key(seed)))
    rows = zip(action.tolist(), location.tolist(), durations.tolist(), strict=True)
    return [_order(network, engineer, *row) for engineer, row in enumerate(rows, 1)]


def _busy_periods(network: Network, busy: Mapping[int, int]) -> np.ndarray:
    periods_left = np.zeros(network.engineers, np.int32)
    for engineer, periods in busy.items():
        check_range("--busy: the engineer", engineer, 1, network.engineers)
        check_range("--busy: the periods", periods, 0, _MOST_BUSY_PERIODS)
        periods_left[engineer - 1] = periods
    return periods_left


def _observation(status: PyTree, periods: PyTree, location: PyTree, busy: PyTree) -> Observation:
    """A busy engineer at an asset that is under repair is taken to be repairing it."""
    repairing = (busy > 0) & (status[location] == REPAIRING)
    return Observation(status, periods, location, busy, repairing)


def _order(network: Network, engineer: int, pick: int, here: int, duration: int) -> Order:
    periods = max(duration, 1)
    if pick == len(network.assets):
        return Order(engineer, "repair", network.names[here], periods)
    action = "wait" if pick == here else "travel"
    return Order(engineer, action, network.names[pick], periods)


def _version(policy: Policy | PathLike) -> Hashable:
    """Changes whenever a run directory gains a checkpoint or is replaced."""
    if isinstance(policy, Policy):
        return None
    folders = Path(policy).glob("checkpoints")
    return frozenset((folder.absolute(), folder.stat().st_mtime_ns) for folder in folders)


@functools.lru_cache(maxsize=_CACHED_POLICIES)
def _compiled_policy(
    network: Network, source: Policy | str | Path, version: Hashable
) -> Callable[[Observation, Array], tuple[Array, Array]]:
    """`(observation, key) -> (action, each pick's duration)`. `version` only keys the cache."""
    policy = load_policy(source, network)
    if policy.level == Level.FULL:
        raise InputError(
            f"{policy.name}: needs hidden states, which a status table does not hold; "
            "solve with --information alerts"
        )
    params = make_params(network)
    revealed = Instances(Maintenance().reveal(params, policy.level), None)

    @quick_jit
    def prepare(weights: PyTree, revealed: Instances) -> Instances:
        return rollout.prepare_revealed(policy.with_weights(weights), revealed)

    @quick_jit
    def decide(
        weights: PyTree, params: Params, context: Instances, observation: Observation, key: Array
    ) -> tuple[Array, Array]:
        acting = policy.with_weights(weights)
        batch, keys = jax.tree.map(lambda leaf: leaf[None], (observation, key))
        memory = rollout.call(acting, acting.start, context, batch)
        actions, _ = rollout.call(acting, acting.act, context, memory, batch, keys)
        picks = actions[0]
        action, started = in_turn(params, observation, lambda _, engineer: picks[engineer])
        return action, started.busy

    weights, params = jax.device_put((policy.weights, params))
    by_asset = np.zeros(len(network.assets), np.int32)
    by_engineer = np.zeros(network.engineers, np.int32)
    blank = _observation(by_asset, by_asset, by_engineer, by_engineer)
    lowered_prepare = prepare.lower(weights, revealed)
    compiling_prepare = in_background(lowered_prepare)
    lowered_decide = decide.lower(weights, params, lowered_prepare.out_info, blank, seed_key(0))
    compiled_decide = lowered_decide.compile()
    context = compiling_prepare.result()(weights, revealed)
    return functools.partial(compiled_decide, weights, params, context)
