"""Calibration, recorded lives and the replay, against closed forms."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from maintlog.fleet.calibration import calibrate
from scipy import stats

from maintlog import dispatch
from maintlog.core import rollout
from maintlog.core.environment import Instances
from maintlog.core.keys import seed_key
from maintlog.dispatch.recorded import RecordedLives
from maintlog.fleet.records import Records
from maintlog.fleet.replay import Fold, Replay
from maintlog.fleet.sites import load_sites, staffed


@pytest.mark.parametrize("censored", [False, True])
def test_calibration_finds_the_errors_distribution(lives, censored):
    records = lives(0, 3000)
    if censored:
        cut = np.minimum(records.lengths, np.random.default_rng(1).integers(30, 110, 3000))
        age = np.arange(len(records.signal)) - records.starts[records.life]
        records = Records(records.signal[age < cut[records.life]], cut, cut == records.lengths)
    found = calibrate(records)
    grade = found.grade(np.array(10.0))
    middle = found.levels[grade - 1 : grade + 1].mean()
    expected = stats.norm.cdf(np.arange(20) + 0.5, middle, 2)
    np.testing.assert_allclose(found.failing[grade, :20], expected, atol=0.06)
    assert found.life == pytest.approx(60, abs=1)


def test_no_decision_depends_on_a_later_signal_or_on_a_lifes_true_length(lives, sites):
    records, network = lives(0, 6), staffed(load_sites(sites, 2.0, 0.0), 1, 60)
    calibration, env = calibrate(lives(1, 100)), dispatch.Maintenance()
    policy, now = dispatch.load_policy("scheduler", network), 38

    @jax.jit
    def play(signals, lengths):
        rules = jnp.array([5, 1]), jnp.arange(5), 999, 999, calibration.prognosis(5)
        wear = RecordedLives(signals, records.starts, lengths, *rules)
        params = jax.tree.map(jnp.asarray, dispatch.make_params(network, wear))
        instances, keys = Instances(params, None), seed_key(0)[None]
        first = rollout.reset(env, instances, keys)
        return rollout.rollout(env, policy, instances, first, keys, 80)[1].action.ravel()

    signals = calibration.grade(records.signal)
    later = np.arange(len(signals)) - records.starts[records.life] >= now
    true, other = (
        play(*case)
        for case in ((signals, records.lengths), (signals * ~later, 0 * records.lengths + now))
    )
    assert len(set(true[:now].tolist())) > 1
    np.testing.assert_array_equal(true[:now], other[:now])
    assert (true[now:] != other[now:]).any()


def test_the_replay_gives_renewal_theorys_costs_and_intervals(lives, sites):
    halves = lives(0, 40), lives(1, 40)
    folds = [
        Fold.of(halves[1 - own], np.ones(40, bool), halves[own], 40 * own + np.arange(40))
        for own in range(2)
    ]
    replay = Replay(staffed(load_sites(sites, None, 0.0), 2, 60), folds, seed=0)
    found = {one.policy: one for one in replay.compare(replay.planner("scheduler", None), None)}
    lengths = np.concatenate([half.lengths for half in halves])
    # With foresight each life is cut one period short, and its repair takes that period.
    assert found["clairvoyant"].cost == pytest.approx(5 * 6 / lengths.mean(), rel=0.015)
    assert found["clairvoyant"].failures < found["reactive"].failures / 200
    # A failed asset waits about a period for the engineer, and is then repaired in one.
    assert found["reactive"].cost == pytest.approx(5 * 42 / (lengths.mean() + 2), rel=0.02)
    spread = 1.99 * lengths.std() / lengths.mean() / 80**0.5
    assert found["reactive"].ci95 / found["reactive"].cost == pytest.approx(spread, rel=0.3)
    assert found["age-based"].cost == pytest.approx(5 * 6 / 39, rel=0.06)
    assert found["clairvoyant"].cost < found["planner"].cost < 1.05 * found["on-alert"].cost
    assert found["age-based"].clear


@pytest.mark.slow
def test_the_scheduler_serves_hidden_chains_too(root):
    own, greedy = dispatch.evaluate(
        root / "examples" / "plant.toml", ["scheduler", "greedy"], episodes=64
    )
    assert own.cost < greedy.cost
