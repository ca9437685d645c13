"""Measures of censored lives, against brute force."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from maintlog.rul.measures import bin_risks, censoring_weights, score_risks


@given(st.integers(0, 1000))
def test_scores_are_their_definitions(seed):
    random = np.random.default_rng(seed)
    risk, remaining = random.integers(0, 6, 80) / 5, random.integers(1, 12, 80)
    failed = random.random(80) < 0.7
    found = score_risks(risk, remaining, failed, 5)

    def ordered(pairs):
        return np.mean([(risk[i] > risk[j]) + (risk[i] == risk[j]) / 2 for i, j in pairs])

    fails = failed & (remaining <= 5)
    hits, misses = np.flatnonzero(fails), np.flatnonzero(~fails & (remaining >= 5))
    assert found.auc == pytest.approx(ordered((i, j) for i in hits for j in misses))
    above = [[np.sum(risk[rows] >= risk[i]) for rows in (hits, misses)] for i in hits]
    assert found.average_precision == pytest.approx(np.mean([a / (a + b) for a, b in above]))
    pairs = [(i, j) for i in np.flatnonzero(failed) for j in range(80)]
    comparable = [(i, j) for i, j in pairs if remaining[i] < remaining[j]]
    assert found.concordance == pytest.approx(ordered(comparable))


def test_censoring_changes_neither_the_brier_skill_nor_the_observed_risks():
    random = np.random.default_rng(0)
    rate = random.uniform(0, 0.2, 100_000)
    life, watched, risk = (
        random.exponential(1 / rate),
        random.uniform(0, 15, 100_000),
        1 - np.exp(-8 * rate),
    )
    remaining, failed = np.minimum(life, watched), life <= watched
    uncensored = 1 - np.mean((risk - (life <= 8)) ** 2) / np.var(life <= 8)
    assert score_risks(risk, remaining, failed, 8).brier_skill == pytest.approx(
        uncensored, abs=0.01
    )
    assert censoring_weights(remaining, failed, 8).mean() == pytest.approx(1, abs=0.01)
    for one in bin_risks(risk, remaining, failed, 8):
        assert one.observed == pytest.approx(one.predicted, abs=2 * one.rows**-0.5)
