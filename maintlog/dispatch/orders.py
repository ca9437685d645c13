"""What each engineer should do now."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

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
from maintlog.dispatch.problem.environment import Maintenance, Observation, in_turn, make_params
from maintlog.dispatch.problem.network import Network
from maintlog.dispatch.problem.network_files import load_network
from maintlog.dispatch.problem.status import Status, status_arrays, unknown_asset
from maintlog.dispatch.wear.degradation import REPAIRING
from maintlog.io.files import PathLike


@dataclasses.dataclass(frozen=True)
class Order:
    """`action` is `travel` to `asset`, `repair` it, or `wait` there. Engineers count from 1.

    Attributes:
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
    """One order for each engineer. Later calls with the same network and policy are quick.

    Args:
        network: A network, a preset's name or a file.
        status: A table's file, or `{asset: (status, periods)}`.
        policy: A built-in name, a run directory or a policy.
        at: The asset where each engineer is, or is heading; their number sets the crew's size.
            By default the network's `start`.
        busy: For engineers who are not free, the periods until they are.
        seed: Breaks a heuristic's last ties.
    """
    network = load_network(network)
    if unknown := [name for name in at or () if name not in network.positions]:
        raise InputError(f"--at: {unknown_asset(network, unknown[0])}")
    if at and len(at) != network.engineers:
        network = load_network(network, engineers=len(at))
    codes, periods = status_arrays(status, network)
    location = network.locations(at)
    waits = np.zeros_like(location)
    for engineer, wait in (busy or {}).items():
        check_range("--busy: the engineer", engineer, 1, network.engineers)
        check_range("--busy: the periods", wait, 0, 10**6)
        waits[engineer - 1] = wait
    seen = Observation._make(
        [codes, periods, location, waits, (waits > 0) & (codes[location] == REPAIRING), None, None]
    )
    source = policy if isinstance(policy, Policy | str) else Path(policy)
    action, durations = jax.device_get(
        _adviser(network, source, _version(policy))(seen, seed_key(seed))
    )
    orders = []
    for engineer, (pick, here, duration) in enumerate(
        zip(action.tolist(), location.tolist(), durations.tolist(), strict=True), 1
    ):
        kind = "repair" if pick == len(codes) else "wait" if pick == here else "travel"
        orders.append(
            Order(
                engineer, kind, network.names[here if kind == "repair" else pick], max(duration, 1)
            )
        )
    return orders


def _version(policy: Policy | PathLike) -> Any:
    """Changes whenever a run directory gains a checkpoint or is replaced."""
    if isinstance(policy, Policy):
        return None
    return frozenset(
        (path.absolute(), path.stat().st_mtime_ns) for path in Path(policy).glob("checkpoints")
    )


@functools.lru_cache(maxsize=8)
def _adviser(
    network: Network, source: Policy | str | Path, version: Any
) -> Callable[[Observation, Array], PyTree]:
    policy, params = load_policy(source, network), make_params(network)
    if policy.level == Level.FULL:
        raise InputError(
            f"{policy.name}: needs hidden states, which a status table does not hold; "
            "solve with --information alerts"
        )
    revealed = Instances(Maintenance().reveal(params, policy.level), None)

    @quick_jit
    def prepare(weights: PyTree, revealed: Instances) -> Instances:
        return rollout.prepare_revealed(policy.with_weights(weights), revealed)

    @quick_jit
    def advise(
        weights: PyTree, params: PyTree, context: Instances, seen: Observation, key: Array
    ) -> PyTree:
        acting = policy.with_weights(weights)
        batch, keys = jax.tree.map(lambda leaf: leaf[None], (seen, key))
        memory = rollout.call(acting, acting.start, context, batch)
        action = rollout.call(acting, acting.act, context, memory, batch, keys)[0][0]
        action, after = in_turn(params, seen, lambda _, engineer: action[engineer])
        return action, after.busy

    weights, params = jax.device_put((policy.weights, params))
    assets, crew = np.zeros(len(network.assets), np.int32), np.zeros(network.engineers, np.int32)
    blank = Observation._make([assets, assets, crew, crew, crew > 0, None, None])
    preparing = prepare.lower(weights, revealed)
    prepared = in_background(preparing)
    adviser = advise.lower(weights, params, preparing.out_info, blank, seed_key(0)).compile()
    return functools.partial(adviser, weights, params, prepared.result()(weights, revealed))
