"""Measures of a forecast risk that suit censored lives."""

import dataclasses

import numpy as np

from maintlog.core.statistics import kaplan_meier

_MOST_COMPARED = 4000  # Rows on each side of the pairs that concordance counts.
_RISK_LEVELS = (0.2, 0.4, 0.6, 0.8, 0.9, 0.95, 0.98, 0.995)  # Quantiles that part the bins.


@dataclasses.dataclass(frozen=True)
class RiskScores:
    """Of the risk of failing within a horizon. Each is None where the rows cannot tell.

    Attributes:
        auc: The chance that a row which fails within it has a higher risk than one that does not.
        average_precision: The area under the curve of precision against recall.
        brier_skill: The share of the squared error of one constant risk that is saved.
        concordance: Harrell's: the chance that of two rows the one to fail first has more risk.
    """

    auc: float | None
    average_precision: float | None
    brier_skill: float | None
    concordance: float | None


@dataclasses.dataclass(frozen=True)
class RiskBin:
    """Rows of like risk: their mean risk, and the Kaplan-Meier share that failed in the horizon."""

    predicted: float
    observed: float
    rows: int


def censoring_weights(remaining: np.ndarray, failed: np.ndarray, horizon: float) -> np.ndarray:
    """`[N]`: one over the chance that a row is followed to its failure or the horizon; else 0."""
    known = failed | (remaining >= horizon)
    # A failure is seen although watching would have ended at the same time.
    times, followed = kaplan_meier(np.where(failed, np.nextafter(remaining, 0), remaining), ~failed)
    needed = np.minimum(remaining, horizon)
    chance = np.append(1, followed)[np.searchsorted(times, needed)]
    return known / np.maximum(chance, 1e-9)


def score_risks(
    risk: np.ndarray, remaining: np.ndarray, failed: np.ndarray, within: float
) -> RiskScores:
    """Rows whose outcome is unknown are left out; the Brier score weighs the rest up for them.

    Args:
        risk: `[N]`, of failing within the horizon.
        remaining: `[N]`, the time to the end of each row's life.
        failed: `bool[N]`, whether that end is a failure.
        within: The horizon.
    """
    weight = censoring_weights(remaining, failed, within)
    fails, known = failed & (remaining <= within), weight > 0
    concordance = _concordance(risk, remaining, failed)
    if not 0 < fails.sum() < known.sum():
        return RiskScores(None, None, None, concordance)
    # By falling risk, with ties together.
    level = np.unique(-risk[known], return_inverse=True)[1]
    hits, misses = (np.bincount(level, own[known]) for own in (fails, ~fails))
    precision = hits.cumsum() / (hits + misses).cumsum()
    rate = np.average(fails, weights=weight)
    return RiskScores(
        auc=float(misses @ (hits.cumsum() - hits / 2) / (hits.sum() * misses.sum())),
        average_precision=float(hits @ precision / hits.sum()),
        brier_skill=float(
            1 - np.average((risk - fails) ** 2, weights=weight) / (rate * (1 - rate))
        ),
        concordance=concordance,
    )


def bin_risks(
    risk: np.ndarray, remaining: np.ndarray, failed: np.ndarray, within: float
) -> list[RiskBin]:
    """Predicted against observed risk, in bins that narrow towards the highest."""
    bins, found = np.searchsorted(np.quantile(risk, _RISK_LEVELS), risk), []
    for number in np.unique(bins):
        own = bins == number
        times, survival = kaplan_meier(remaining[own], failed[own])
        observed = 1 - survival[times <= within].min(initial=1)
        found.append(RiskBin(float(risk[own].mean()), float(observed), int(own.sum())))
    return found


def _concordance(risk: np.ndarray, remaining: np.ndarray, failed: np.ndarray) -> float | None:
    generator = np.random.default_rng(0)
    first, second = (
        generator.permutation(rows)[:_MOST_COMPARED]
        for rows in (np.flatnonzero(failed), np.arange(len(risk)))
    )
    comparable = remaining[first, None] < remaining[second]
    if not comparable.any():
        return None
    higher, lower = risk[first, None] > risk[second], risk[first, None] < risk[second]
    return float(0.5 + (higher[comparable].mean() - lower[comparable].mean()) / 2)
