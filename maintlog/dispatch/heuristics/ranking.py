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

_DEFAULT_RANKINGS = "FTC"
_LEAST_INDEX_BITS = 10  # Seeded results depend on it.
_MEAN_RESOLUTION = 256  # Steps in a period, so that means that differ by float error tie.


def unclaimed(observation: Observation, engineer: Array) -> Array:
    """`bool[M]`: the assets that no other engineer is at or heading to, and the engineer's own."""
    assets = jnp.arange(len(observation.status))
    claimed = jnp.any(observation.location[:, None] == assets, axis=0)
    return (assets == observation.location[engineer]) | ~claimed


def serve(target: Array, here: Array, assets: int, wanted: Array) -> Array:
    """The pick that travels to `target`, or repairs it if it is `here`; a wait unless `wanted`."""
    return jnp.where(wanted, jnp.where(target == here, assets, target), here)


def ranking_policy(name: str) -> Policy:
    """`greedy` serves alerts and failures, `reactive` failures only.

    The name may end in the rankings to apply, as in `greedy:TCF`; the default is `FTC`. F puts
    the earliest expected failure first, T the nearest asset, and C the largest saving. Ties that
    are left are broken at random. Without F the policy is at level L0, else at L1.
    """
    family, colon, rankings = name.partition(":")
    rankings = rankings.upper() if colon else _DEFAULT_RANKINGS
    if not rankings or not set(rankings) <= _RANKS.keys() or len(set(rankings)) < len(rankings):
        raise InputError(
            f"{name}: after the colon give the rankings F, T and C in any order, each at most once"
        )
    serves_alerts = family == "greedy"

    def act(
        weights: PyTree, params: Params, memory: PyTree, observation: Observation, key: Array
    ) -> tuple[Array, PyTree]:
        assets = len(observation.status)
        index_bits = max(_LEAST_INDEX_BITS, assets.bit_length())
        tie_breaks = _tie_breaks(key, assets, index_bits)

        def choose(current: Observation, engineer: Array) -> Array:
            here = current.location[engineer]
            due = (current.status == FAILED) | ((current.status == ALERT) & serves_alerts)
            candidates = due & unclaimed(current, engineer)
            for ranking in rankings:
                ranks = jnp.where(candidates, _RANKS[ranking](params, current, here), jnp.inf)
                candidates &= ranks == ranks.min()
            winner = jnp.max(jnp.where(candidates, tie_breaks, -1))
            target = winner & (2**index_bits - 1)
            return serve(target, here, assets, wanted=winner >= 0)

        action, _ = in_turn(params, observation, choose)
        return action, memory

    return Policy(name, act, level=Level.MOMENTS if "F" in rankings else Level.OBSERVED)


def _tie_breaks(key: Array, assets: int, index_bits: int) -> Array:
    """Each asset's index in the low bits, under random ones, so that a maximum draws an asset.

    That is several times faster than an argmax over a draw for each asset.
    """
    offset = jax.random.bits(unrolled(key), (), jnp.uint32)
    words = scramble(offset + jnp.arange(assets, dtype=jnp.uint32))
    random_bits = words >> (index_bits + 1)  # One more keeps the sign bit clear.
    return (random_bits << index_bits).astype(jnp.int32) | jnp.arange(assets)


def _rank_by_failure(params: Params, observation: Observation, here: Array) -> Array:
    """Equation 7.12: the periods to the expected failure. Failed assets come first."""
    mean_life = jnp.round(params.degradation.mean * _MEAN_RESOLUTION) / _MEAN_RESOLUTION
    periods_left = jnp.maximum(mean_life - observation.periods, 0)
    return jnp.where(observation.status == FAILED, -1, periods_left)


def _rank_by_travel(params: Params, observation: Observation, here: Array) -> Array:
    return params.travel[here]


def _rank_by_saving(params: Params, observation: Observation, here: Array) -> Array:
    """Minus what is at stake: a failure's premium, or a failed asset's downtime until it works."""
    longer_downtime = (params.cm_time - params.pm_time) * params.downtime_cost
    failure_premium = params.cm_cost - params.pm_cost + longer_downtime
    downtime = (params.travel[here] + params.cm_time) * params.downtime_cost
    return -jnp.where(observation.status == FAILED, downtime, failure_premium)


# Each gives `[M]` ranks, of which the lowest is served first.
_RANKS = {"F": _rank_by_failure, "T": _rank_by_travel, "C": _rank_by_saving}
