"""Means with confidence intervals, paired comparisons, and survival curves."""

import dataclasses

import numpy as np


@dataclasses.dataclass(frozen=True)
class Comparison:
    """A policy's mean cost. Intervals are half-widths at 95%, and None from one episode.

    Attributes:
        difference: The mean excess over the first policy, on the same random numbers.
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

    values, count = np.asarray(values, np.float64), len(values)
    if count < 2:
        return float(values.mean()), None
    return float(values.mean()), float(stdtrit(count - 1, 0.975) * values.std(ddof=1) / count**0.5)


def kaplan_meier(values: np.ndarray, exact: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values in order, and the chance of exceeding each. One not `exact` is a lower bound."""
    order = np.lexsort((~exact, values))
    return values[order], np.cumprod(1 - exact[order] / np.arange(len(order), 0, -1))


def compare(
    policy: str, costs: np.ndarray, first_costs: np.ndarray, steps_per_second: float
) -> Comparison:
    """Summarises a policy's costs, episode by episode beside those of the first policy."""
    return Comparison(policy, *interval(costs), *interval(costs - first_costs), steps_per_second)
