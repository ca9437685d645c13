"""Whole lives from censored ones, and the replay, against closed forms."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from maintlog import dispatch
from maintlog.core import rollout
from maintlog.core.environment import Instances
from maintlog.core.keys import seed_key
from maintlog.dispatch.heuristics.alert_rule import alert_policy
from maintlog.dispatch.wear.recorded import RecordedLives, Rule
from maintlog.fleet.forecasts.records import GRADES, Curves, Records
from maintlog.fleet.forecasts.timescale import Timescale
from maintlog.fleet.inputs.sites import load_sites, staffed
from maintlog.fleet.validation.completion import complete
from maintlog.fleet.validation.simulator import Fold, Replay
from maintlog.rul.survival.weibull import AgeModel

SCALE = Timescale(AgeModel((65.0,), (5.8,), 80.0), 1.0)
SIGNALLED = np.arange(GRADES)[::-1]  # The periods left, by grade. They err with a deviation of 2.
CURVES = 1 / (1 + np.exp(np.minimum((SIGNALLED[:, None] - SCALE.times - 0.5) / 1.1, 50)))
FORECASTS = Curves(
    SIGNALLED[:, None], (CURVES - CURVES[:, :1]) / (1 - CURVES[:, :1]), np.ones(GRADES)
)


def lives(seed, count, entry=0, watched=99, error=2.0):
    """Records of lives of 40 to 80 periods, whose signal errs by a life's own offset."""
    random = np.random.default_rng(seed)
    lengths, entry = random.integers(40, 81, count), np.broadcast_to(entry, count)
    seen = lengths > entry
    ends = np.minimum(lengths, entry + watched)
    records = Records(np.zeros(0), entry[seen], ends[seen], (ends == lengths)[seen])
    left = (lengths + random.normal(0, error, count))[seen][records.life] - records.age
    return records._replace(states=(GRADES - 1 - left.round().clip(0, 99)).astype(np.uint8))


@pytest.mark.parametrize(
    "watch",
    [
        {"watched": np.random.default_rng(1).integers(30, 110, 600)},
        {"entry": np.random.default_rng(1).integers(-10, 70, 600).clip(0), "watched": 15},
        {"watched": 55},
    ],
    ids=["censored", "entered late", "never seen old"],
)
def test_completed_lives_are_as_long_as_the_true_ones_and_end_as_they_do(watch):
    records = lives(0, 600, **watch)
    whole = complete(records, FORECASTS, SCALE, seed=0)
    assert whole.lengths.mean() == pytest.approx(60, abs=2)
    assert whole.lengths.std() == pytest.approx(11.8, abs=2)
    assert np.median(np.abs(SIGNALLED[whole.grades] - whole.left)[whole.left < 8]) <= 2
    assert (whole.unseen.mean() > 5) == (records.lengths.max() == 55)


def test_lives_that_are_whole_stay_as_they_are():
    records = lives(0, 30)
    whole = complete(records, FORECASTS, SCALE, seed=0)
    watched = (records.age < records.lengths[records.life]) & (records.age > 0)
    np.testing.assert_array_equal(whole.lengths, records.lengths)
    np.testing.assert_array_equal(np.delete(whole.grades, whole.starts), records.states[watched])


def player(network, policy, starts, rule=Rule(), steps=80):  # noqa: B008
    """Gives the actions and the repairs begun, where five assets have the first five lives."""
    rates = np.full((2, 5), 0.11)
    model = SCALE.prognosis(FORECASTS.failure_cdf[None], FORECASTS.pace[None], rates, rule)

    @jax.jit
    def play(signals, lengths):
        wear = RecordedLives(signals, starts, lengths, jnp.array([5, 1]), jnp.arange(5), model)
        params = jax.tree.map(jnp.asarray, dispatch.make_params(network, wear))
        env, instances, keys = dispatch.Maintenance(), Instances(params, None), seed_key(0)[None]
        first = rollout.reset(env, instances, keys)
        played = rollout.rollout(env, policy, instances, first, keys, steps)[1]
        return played.action.ravel(), played.step.info.begun[:, 0]

    return play


def test_no_decision_depends_on_a_later_signal_or_on_a_lifes_true_length(sites):
    whole = complete(lives(0, 6), FORECASTS, SCALE, 0)
    now = whole.lengths.min() - 1
    network = staffed(load_sites(sites, 2.0, 0.0), 1, 60)
    play = player(network, dispatch.load_policy("scheduler", network), whole.starts)
    later = whole.lengths[whole.life] - whole.left >= now
    true = play(whole.grades, whole.lengths)[0]
    other = play(whole.grades * ~later, 0 * whole.lengths + now)[0]
    assert len(set(true[:now].tolist())) > 1
    np.testing.assert_array_equal(true[:now], other[:now])
    assert (true[now:] != other[now:]).any()


@pytest.mark.parametrize(("weight", "order"), [(0, [0, 1, 2, 3, 4]), (9, [0, 4, 3, 2, 1])])
def test_a_rules_weight_trades_travel_against_an_alerts_age(weight, order):
    """On a line, the first asset's long repair lets alerts gather, the furthest first."""
    line = {"asset": [*"abcde"], "x": range(5), "y": [0] * 5, "pm_time": [9, 1, 1, 1, 1]}
    costs = dict.fromkeys(("pm_cost", "cm_cost", "downtime_cost"), (1,) * 5)
    network = staffed(load_sites(line | costs, 1.0, 0.0), 1, 60)
    grades = (GRADES - 1) * (np.arange(50) >= np.array([1, 5, 4, 3, 2, 99])[:, None])
    play = player(
        network, alert_policy("rule"), 50 * np.arange(6), Rule(risk=0.5, weight=weight), 30
    )
    assert np.nonzero(play(grades.ravel(), np.full(6, 50))[1])[1].tolist() == order


def test_the_replay_gives_renewal_theorys_costs_and_intervals(sites):
    halves = lives(0, 40), lives(1, 40)
    folds = [
        Fold.of(SCALE, FORECASTS, halves[1 - own], halves[own], 40 * own + np.arange(40), 0)
        for own in range(2)
    ]
    replay = Replay(staffed(load_sites(sites, None, 0.0), 2, 60), folds, seed=0)
    found = {one.policy: one for one in replay.compare(replay.planner("scheduler", None), None)[0]}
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


@pytest.mark.parametrize("pool", [2, 16])
def test_successive_lives_are_drawn_independently(pool):
    wear = RecordedLives(None, None, None, jnp.array([0, pool]), None, None)
    draws = np.array(wear._draw(jnp.uint32(12345), jnp.arange(200_000)))
    pairs = np.bincount(pool * draws[:-1] + draws[1:])
    np.testing.assert_allclose(pairs, len(draws) / pool**2, atol=4.5 * len(draws) ** 0.5 / pool)


@pytest.mark.slow
def test_the_scheduler_serves_hidden_chains_too(root):
    own, greedy = dispatch.evaluate(
        root / "examples" / "plant.toml", ["scheduler", "greedy"], episodes=64
    )
    assert own.cost < greedy.cost
