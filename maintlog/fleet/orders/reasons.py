"""The words of an order: who does it, and why an asset is to be renewed on that date."""

import numpy as np

from maintlog.fleet.inputs.clock import Clock, rough
from maintlog.fleet.inputs.situation import Health, Situation
from maintlog.rul import Forecast

_PROBABLY = 0.5


def renewal_reason(situation: Situation, asset: int, periods: float, clock: Clock) -> str:
    """The life that a working asset will have left so many `periods` on, and its risk until then.

    `asset` is its position in the `situation`. The life left is given that it still runs by then.
    """
    health, row = situation.assets[asset], situation.row[asset]
    if health.rul is None:
        return "it will be near the end of a usual life"
    if row < 0:
        return f"by its age it has about {clock.duration(health.rul)} left now"
    now = situation.forecast.take(np.array([row])).after(situation.elapsed[[row]])
    wait = np.array([periods * clock.period], float)
    risk = float(now.risk(wait)[0]) if periods else 0.0
    if risk > _PROBABLY:
        reason = f"{_life_left(now, clock, 'now')}, so it will probably have failed by then"
    elif periods:
        reason = _life_left(now.after(wait), clock, "by then")
        reason += f", {chance(risk)} chance of failing first"
    else:
        reason = _life_left(now, clock, "now")
    return reason + _signs_of_wear(health)


def engineer_name(engineer: int | str) -> str:
    """What to call one who may have only a number."""
    return f"Engineer {engineer}" if isinstance(engineer, int) else engineer


def engineer_in_text(engineer: int | str) -> str:
    """The same, within a sentence."""
    return f"engineer {engineer}" if isinstance(engineer, int) else engineer


def chance(probability: float) -> str:
    """A percentage that claims no certainty."""
    if probability > 0.99:
        return "over 99%"
    return "under 1%" if probability < 0.01 else f"{probability:.0%}"


def _life_left(forecast: Forecast, clock: Clock, when: str) -> str:
    (low,), (high,) = forecast.interval()
    interval = f"{rough(low)} to {rough(high)}{' or more' if high >= forecast.cap else ''}"
    return f"about {clock.duration(forecast.rul[0])} left {when} ({interval})"


def _signs_of_wear(health: Health) -> str:
    return f"; wear shows in {', '.join(health.drivers)}" if health.drivers else ""
