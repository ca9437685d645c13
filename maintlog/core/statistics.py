"""Means with confidence intervals, paired comparisons, and survival curves."""

import dataclasses

import numpy as np


@dataclasses.dataclass(frozen=True)
class Comparison:
    """A policy's mean cost. Intervals are half-widths at 95%, and None from one episode.

    Attributes:
        policy: Its name.
        cost: The mean over the episodes.
        ci95: The interval of `cost`.
        difference: The mean excess over the first policy, on common random numbers.
        difference_ci95: The interval of `difference`, from the paired episodes.
        steps_per_second: Of all episodes together, without compilation.
    """

    policy: str
    cost: float
    ci95: float | None
    difference: float
    difference_ci95: float | None
    steps_per_second: float


def interval(values: np.ndarray) -> tuple[float, float | None]:
    """The mean of independent `values`, and the half-width of its 95% Student interval."""
    from scipy.special import stdtrit  # Slow to import.

    values = np.asarray(values, np.float64)
    count = len(values)
    if count < 2:
        return float(values.mean()), None
    half_width = stdtrit(count - 1, 0.975) * values.std(ddof=1) / count**0.5
    return float(values.mean()), float(half_width)


def kaplan_meier(values: np.ndarray, exact: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values in order, and the chance of exceeding each. One not `exact` is a lower bound."""
    order = np.lexsort((~exact, values))
    at_risk = np.arange(len(order), 0, -1)
    return values[order], np.cumprod(1 - exact[order] / at_risk)


def compare(
    policy: str, costs: np.ndarray, first_costs: np.ndarray, steps_per_second: float
) -> Comparison:
    """Summarises a policy's costs, episode by episode beside those of the first policy."""
    return Comparison(policy, *interval(costs), *interval(costs - first_costs), steps_per_second)
