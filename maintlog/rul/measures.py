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
    """`[N]` inverse-probability-of-censoring weights; 0 where the outcome by then is unknown."""
    known = failed | (remaining >= horizon)
    # A failure is seen although watching would have ended at the same time.
    ends = np.where(failed, np.nextafter(remaining, 0), remaining)
    times, still_followed = kaplan_meier(ends, ~failed)
    needed = np.minimum(remaining, horizon)
    chance = np.append(1, still_followed)[np.searchsorted(times, needed)]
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
    known = weight > 0
    positive = failed & (remaining <= within)
    concordance = _concordance(risk, remaining, failed)
    if not 0 < positive.sum() < known.sum():
        return RiskScores(None, None, None, concordance)

    # By falling risk, with ties together.
    _, rank = np.unique(-risk[known], return_inverse=True)
    positives = np.bincount(rank, positive[known])
    negatives = np.bincount(rank, ~positive[known])
    precision = positives.cumsum() / (positives + negatives).cumsum()
    ordered_pairs = negatives @ (positives.cumsum() - positives / 2)
    brier_score = np.average((risk - positive) ** 2, weights=weight)
    base_rate = np.average(positive, weights=weight)
    return RiskScores(
        auc=float(ordered_pairs / (positives.sum() * negatives.sum())),
        average_precision=float(positives @ precision / positives.sum()),
        brier_skill=float(1 - brier_score / (base_rate * (1 - base_rate))),
        concordance=concordance,
    )


def bin_risks(
    risk: np.ndarray, remaining: np.ndarray, failed: np.ndarray, within: float
) -> list[RiskBin]:
    """Predicted against observed risk, in bins that narrow towards the highest."""
    bins = np.searchsorted(np.quantile(risk, _RISK_LEVELS), risk)
    found = []
    for number in np.unique(bins):
        own = bins == number
        times, survival = kaplan_meier(remaining[own], failed[own])
        observed = 1 - survival[times <= within].min(initial=1)
        found.append(RiskBin(float(risk[own].mean()), float(observed), int(own.sum())))
    return found


def _concordance(risk: np.ndarray, remaining: np.ndarray, failed: np.ndarray) -> float | None:
    generator = np.random.default_rng(0)
    first = generator.permutation(np.flatnonzero(failed))[:_MOST_COMPARED]
    second = generator.permutation(np.arange(len(risk)))[:_MOST_COMPARED]
    comparable = remaining[first, None] < remaining[second]
    if not comparable.any():
        return None
    concordant = (risk[first, None] > risk[second])[comparable]
    discordant = (risk[first, None] < risk[second])[comparable]
    return float(0.5 + (concordant.mean() - discordant.mean()) / 2)
