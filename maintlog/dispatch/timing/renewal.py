"""From a survival curve and costs to the cost of renewing at each time, and the best one.

With survival `S` from now, waiting until `t` and then renewing, unless it has failed, costs

    V(t) = premium * (1 - S(t)) - rate * (the integral of S from 0 to t)

more than renewing now. `premium` is what a failure costs above a renewal, and `rate` is what a
period of running is worth: the long-run cost per period of the asset's later lives. The last time
of a curve stands for never. All functions take NumPy's and JAX's arrays alike.
"""

from typing import Any

import numpy as np

_LEAST_GAIN = 1e-3  # As a share of the premium. A renewal that saves less does not pay.


def repair_costs(sites: Any, response: Any = 0, trip: Any = 0) -> tuple[Any, Any]:
    """The whole cost of a renewal, and the premium of a failure.

    Args:
        sites: Has `pm_cost`, `cm_cost`, `downtime_cost`, `pm_time` and `cm_time`, each `[M]`.
        response: The periods for which a failed asset waits for an engineer.
        trip: The cost of getting there, for either kind of repair.

    Returns:
        Two `[M]` arrays, which are not discounted.
    """
    renewal = sites.pm_cost + sites.downtime_cost * sites.pm_time
    failure = sites.cm_cost + sites.downtime_cost * (sites.cm_time + response)
    return renewal + trip, failure - renewal


def usual_journey(travel: Any) -> Any:
    """`[M]`: the mean periods of travel to each asset, from `[M, M]` times."""
    return travel.mean(axis=0)


def running_time(times: np.ndarray, failure_cdf: Any) -> Any:
    """`[..., T]`: the expected time that an asset runs before each of `times`."""
    xp = failure_cdf.__array_namespace__()
    survival = 1 - (failure_cdf[..., 1:] + failure_cdf[..., :-1]) / 2
    trapezoids = survival * np.diff(times).astype(np.float32)
    at_start = xp.zeros_like(trapezoids[..., :1])
    return xp.concatenate([at_start, xp.cumsum(trapezoids, axis=-1)], axis=-1)


def waiting_costs(times: np.ndarray, failure_cdf: Any, premium: Any, rate: Any) -> Any:
    """`[..., T]`: `V` at each of `times`.

    Args:
        times: `[T]` periods from now, rising from 0 to where a curve no longer matters.
        failure_cdf: `[..., T]`, the chance of having failed by then.
        premium: `[...]`, what a failure costs above a renewal.
        rate: `[...]`, what a period of running is worth.
    """
    return premium[..., None] * failure_cdf - rate[..., None] * running_time(times, failure_cdf)


def best_time(times: np.ndarray, waiting: Any, premium: Any) -> Any:
    """`[...]`: the one of `times` with the least `waiting_costs`; infinite if none beats never."""
    xp = waiting.__array_namespace__()
    pays = waiting[..., -1] - waiting.min(axis=-1) > _LEAST_GAIN * abs(premium)
    return xp.where(pays, xp.asarray(times)[waiting.argmin(axis=-1)], xp.inf)


def hazard_index(times: np.ndarray, failure_cdf: Any) -> Any:
    """`[...]`: renewing now is best exactly where this is at least `rate / premium`.

    It is the least mean hazard over any wait, so a hazard that is high but will fall counts little.
    """
    return (failure_cdf[..., 1:] / running_time(times, failure_cdf)[..., 1:]).min(axis=-1)
