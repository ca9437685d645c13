"""The environment, the filter and the exact values, against the paper's model and SciPy."""

import dataclasses
import itertools
import json

import numpy as np
import pytest
from scipy import stats

from maintlog import InputError, railway
from maintlog.io.config import as_dict

BUILT_IN = railway.load_problem(None)


@pytest.fixture(scope="module")
def paper(data):
    return railway.load_problem(data / "railway" / "arcieri-means.json")


def log_of(problem, measurements, actions):
    rows = len(measurements)
    columns = {"section": ["a"] * rows, "time": range(rows), "measurement": measurements}
    return railway.read_log(columns | {"action": [*actions, ""]}, problem.actions)


def test_the_exact_values_are_the_references(paper):
    assert railway.exact_reward(paper) == pytest.approx(-13_317.8, abs=0.05)
    assert railway.exact_reward(paper, always=1) == pytest.approx(-17_143.0, abs=0.05)


def test_the_mdps_optimum_is_the_best_of_all_policies():
    problem, best = dataclasses.replace(BUILT_IN, horizon=2), -np.inf
    reward, (initial, moves) = np.array(problem.reward), problem.probabilities()
    rules, states = list(itertools.product(range(3), repeat=4)), np.arange(4)
    for first, second in itertools.product(rules, rules):
        total = reward[first, states] + moves[first, states] @ reward[second, states]
        best = max(best, initial @ total)
    assert railway.exact_reward(problem) == pytest.approx(best)


def test_the_filter_gives_the_test_vector(paper):
    expected = [
        (0.183471, 0.714132, 0.078058, 0.024338),
        (0.009354, 0.940357, 0.046761, 0.003528),
        (0.647761, 0.328455, 0.019477, 0.004307),
    ]
    found = railway.beliefs(log_of(paper, [-0.3, -0.35, -0.1], "01"), paper)
    np.testing.assert_allclose(found, expected, atol=3e-6)


def test_the_filter_survives_outliers():
    found = railway.beliefs(log_of(BUILT_IN, [-0.1, -1e8, 0, -0.2], "002"), BUILT_IN)
    np.testing.assert_allclose(found.sum(axis=1), 1)
    assert found[1].argmax() == 3


def test_measurements_are_truncated_students():
    log = railway.simulate(policy="always-renewal", sections=4000)
    first = BUILT_IN.observation.initial

    def below(z):
        parts = stats.t(first.df, first.loc, first.scale)
        return (parts.cdf(z[:, None]) / parts.cdf(0)) @ BUILT_IN.initial_distribution

    assert log.measurement.max() <= 0
    assert stats.kstest(log.measurement[log.starts[:-1]], below).pvalue > 0.01


def test_qmdp_is_the_papers_and_raw_returns_agree_with_the_estimator(paper):
    results = railway.evaluate(paper, ["qmdp", "threshold", "always-tamping"], episodes=60_000)
    assert results[0].reward == pytest.approx(-14_374, abs=3 * results[0].stderr)
    assert results[1].reward == pytest.approx(-15_314, abs=15 + 3 * results[1].stderr)
    for result in results:
        assert result.raw_reward == pytest.approx(result.reward, abs=3 * result.raw_stderr)
        assert result.stderr < result.raw_stderr / 4


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"initial_distribution": [0.5, 0.3, 0.1, 0]}, "initial_distribution sums to 0.9"),
        ({"transition": [[[0.3] * 4] * 4] * 3}, r"transition\[0\]\[0\] sums to 1.2"),
        ({"reward": [[0] * 4] * 2}, "reward has 2 entries, not 3"),
    ],
)
def test_a_faulty_problem_is_refused_by_its_key(tmp_path, change, message):
    (file := tmp_path / "problem.json").write_text(json.dumps(as_dict(BUILT_IN) | change))
    with pytest.raises(InputError, match=message):
        railway.load_problem(file)
