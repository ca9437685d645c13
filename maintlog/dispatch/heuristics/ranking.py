"""Greedy and Reactive (thesis section 7.4.1)."""

import jax
import jax.numpy as jnp
from jax import Array

from maintlog.core.environment import Level, PyTree
from maintlog.core.errors import InputError
from maintlog.core.keys import scramble, unrolled
from maintlog.core.policy import Policy
from maintlog.dispatch.problem.environment import Observation, Params, in_turn
from maintlog.dispatch.wear.degradation import ALERT, FAILED


def unclaimed(seen: Observation, engineer: Array) -> Array:
    """`bool[M]`: the assets that no other engineer is at or heading to, and the engineer's own."""
    assets = jnp.arange(len(seen.status))
    return (assets == seen.location[engineer]) | ~jnp.any(seen.location[:, None] == assets, axis=0)


def ranking_policy(name: str) -> Policy:
    """`greedy` serves alerts and failures, `reactive` failures only.

    The name may end in the rankings to apply, as in `greedy:TCF`; the default is `FTC`. F puts
    the earliest expected failure first, T the nearest asset, and C the largest saving. Ties that
    are left are broken at random. Without F the policy is at level L0, else at L1.
    """
    kind, colon, order = name.partition(":")
    order = order.upper() if colon else "FTC"
    if not order or not set(order) <= set("FTC") or len(set(order)) < len(order):
        raise InputError(
            f"{name}: after the colon give the rankings F, T and C in any order, each at most once"
        )

    def act(
        weights: PyTree, params: Params, memory: PyTree, observation: Observation, key: Array
    ) -> tuple[Array, PyTree]:
        count = len(observation.status)
        lots = _lots(key, count)

        def choose(seen: Observation, engineer: Array) -> Array:
            here = seen.location[engineer]
            due = (seen.status == FAILED) | ((seen.status == ALERT) & (kind == "greedy"))
            left = due & unclaimed(seen, engineer)
            for ranking in order:
                ranks = jnp.where(left, _rank(ranking, params, seen, here), jnp.inf)
                left &= ranks == ranks.min()
            drawn = jnp.max(jnp.where(left, lots, -1))
            target = drawn & 1023
            return jnp.where(drawn >= 0, jnp.where(target == here, count, target), here)

        return in_turn(params, observation, choose)[0], memory

    return Policy(name, act, level=Level.MOMENTS if "F" in order else Level.OBSERVED)


def _lots(key: Array, count: int) -> Array:
    """Each asset's index in the low ten bits, under random ones, so that a maximum draws an asset.

    That is several times faster than an argmax over a draw for each asset.
    """
    offset = jax.random.bits(unrolled(key), (), jnp.uint32)
    lots = scramble(offset + jnp.arange(count, dtype=jnp.uint32))
    return (lots >> 11 << 10).astype(jnp.int32) | jnp.arange(count)


def _rank(ranking: str, params: Params, seen: Observation, here: Array) -> Array:
    """`[M]`: lower is served sooner."""
    failed = seen.status == FAILED
    if ranking == "T":
        return params.travel[here]
    if ranking == "F":
        # Equation 7.12. Rounding lets means that are equal but for float error tie.
        return jnp.where(
            failed,
            -1,
            jnp.maximum(jnp.round(params.degradation.mean * 256) / 256 - seen.periods, 0),
        )
    prevented = (
        params.cm_cost - params.pm_cost + (params.cm_time - params.pm_time) * params.downtime_cost
    )
    return -jnp.where(
        failed, (params.travel[here] + params.cm_time) * params.downtime_cost, prevented
    )
