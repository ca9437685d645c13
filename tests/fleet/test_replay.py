"""Whole lives from censored ones, and the replay, against closed forms."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from maintlog import dispatch, rul
from maintlog.core import rollout
from maintlog.core.environment import Instances
from maintlog.core.keys import seed_key
from maintlog.dispatch.heuristics.alert_rule import alert_policy
from maintlog.dispatch.wear.recorded import RecordedLives, Rule
from maintlog.fleet.forecasts.bins import BINS, ForecastTable
from maintlog.fleet.forecasts.records import Records, Spans
from maintlog.fleet.forecasts.timescale import CostRates, Timescale
from maintlog.fleet.inputs.sites import load_sites, staffed
from maintlog.fleet.validation.completion import complete_lives
from maintlog.fleet.validation.folds import Fold, suits_light_models
from maintlog.fleet.validation.results import compared
from maintlog.fleet.validation.rules import RULES
from maintlog.fleet.validation.simulator import SHORT_REPLAY, BacktestSimulator, ReplayBudget
from maintlog.rul.survival.weibull import AgeModel

SCALE = Timescale(AgeModel((65.0,), (5.8,), 80.0), 1.0)
SIGNALLED = np.arange(BINS)[::-1]  # The periods left, by bin. They err with a deviation of 2.
CURVES = 1 / (1 + np.exp(np.minimum((SIGNALLED[:, None] - SCALE.times - 0.5) / 1.1, 50)))
FORECASTS = ForecastTable(
    SIGNALLED[:, None], (CURVES - CURVES[:, :1]) / (1 - CURVES[:, :1]), np.ones(BINS)
)


def lives(seed, count, entry=0, watched=99, error=2.0):
    """Records of lives of 40 to 80 periods, whose signal errs by a life's own offset."""
    random = np.random.default_rng(seed)
    lengths, entry = random.integers(40, 81, count), np.broadcast_to(entry, count)
    seen = lengths > entry
    ends = np.minimum(lengths, entry + watched)
    spans = Spans(entry[seen], ends[seen], (ends == lengths)[seen])
    left = (lengths + random.normal(0, error, count))[seen][spans.life] - spans.age
    return Records(spans, (BINS - 1 - left.round().clip(0, 99)).astype(np.uint8))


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
    whole = complete_lives(records, FORECASTS, SCALE, seed=0)
    assert whole.lengths.mean() == pytest.approx(60, abs=2)
    assert whole.lengths.std() == pytest.approx(11.8, abs=2)
    assert np.median(np.abs(SIGNALLED[whole.bins] - whole.remaining)[whole.remaining < 8]) <= 2
    assert (whole.unseen.mean() > 5) == (records.spans.lengths.max() == 55)


def test_lives_that_are_whole_stay_as_they_are():
    records = lives(0, 30)
    whole = complete_lives(records, FORECASTS, SCALE, seed=0)
    watched = (records.spans.age < records.spans.lengths[records.spans.life]) & (
        records.spans.age > 0
    )
    np.testing.assert_array_equal(whole.lengths, records.spans.lengths)
    np.testing.assert_array_equal(np.delete(whole.bins, whole.starts), records.bins[watched])


def player(network, policy, starts, rule=Rule(), steps=80):  # noqa: B008
    """Gives the actions and the repairs begun, where five assets have the first five lives."""
    rates = CostRates(*np.full((2, 5), 0.11))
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
    whole = complete_lives(lives(0, 6), FORECASTS, SCALE, 0)
    now = whole.lengths.min() - 1
    network = staffed(load_sites(sites, 2.0, 0.0), 1, 60)
    play = player(network, dispatch.load_policy("scheduler", network), whole.starts)
    later = whole.lengths[whole.life] - whole.remaining >= now
    true = play(whole.bins, whole.lengths)[0]
    other = play(whole.bins * ~later, 0 * whole.lengths + now)[0]
    assert len(set(true[:now].tolist())) > 1
    np.testing.assert_array_equal(true[:now], other[:now])
    assert (true[now:] != other[now:]).any()


@pytest.mark.parametrize(("weight", "order"), [(0, [0, 1, 2, 3, 4]), (9, [0, 4, 3, 2, 1])])
def test_a_rules_weight_trades_travel_against_an_alerts_age(weight, order):
    """On a line, the first asset's long repair lets alerts gather, the furthest first."""
    line = {"asset": [*"abcde"], "x": range(5), "y": [0] * 5, "pm_time": [9, 1, 1, 1, 1]}
    costs = dict.fromkeys(("pm_cost", "cm_cost", "downtime_cost"), (1,) * 5)
    network = staffed(load_sites(line | costs, 1.0, 0.0), 1, 60)
    bins = (BINS - 1) * (np.arange(50) >= np.array([1, 5, 4, 3, 2, 99])[:, None])
    play = player(
        network, alert_policy("rule"), 50 * np.arange(6), Rule(risk=0.5, weight=weight), 30
    )
    assert np.nonzero(play(bins.ravel(), np.full(6, 50))[1])[1].tolist() == order


@pytest.fixture(scope="module")
def folds():
    halves = lives(0, 40), lives(1, 40)
    return [
        Fold.of(SCALE, FORECASTS, halves[1 - own], halves[own], 40 * own + np.arange(40), 0)
        for own in range(2)
    ]


def compare(simulator):
    results = compared(simulator.compare("scheduler", None)[0], simulator.network.engineers)
    return {result.policy: result for result in results}


def test_the_replay_gives_renewal_theorys_costs_and_intervals(sites, folds):
    found = compare(BacktestSimulator(staffed(load_sites(sites, None, 0.0), 2, 60), folds, seed=0))
    lengths = np.concatenate([fold.test.lengths for fold in folds])
    # With foresight each life is cut one period short, and its repair takes that period.
    assert found["clairvoyant"].cost == pytest.approx(5 * 6 / lengths.mean(), rel=0.015)
    assert found["clairvoyant"].failures < found["reactive"].failures / 200
    # A failed asset waits about a period for the engineer, and is then repaired in one.
    assert found["reactive"].cost == pytest.approx(5 * 42 / (lengths.mean() + 2), rel=0.02)
    spread = 1.99 * lengths.std() / lengths.mean() / 80**0.5
    assert found["reactive"].ci95 / found["reactive"].cost == pytest.approx(spread, rel=0.3)
    assert found["age-based"].cost == pytest.approx(5 * 6 / 39, rel=0.06)
    assert found["clairvoyant"].cost < found["planner"].cost < 1.02 * found["on-alert"].cost
    assert found["age-based"].clear


def test_the_scheduler_beats_the_best_rule_where_travel_binds_by_heeding_it(folds):
    """One engineer serves three groups of four sites, which are seven periods apart."""
    group, place = np.divmod(np.arange(12), 4)
    sites = {"asset": range(12), "x": 6 * (group == 1) + place / 9, "y": 6 * (group == 2)}
    sites |= {"pm_cost": [5] * 12, "cm_cost": [40] * 12, "downtime_cost": [1] * 12}
    network = staffed(load_sites(sites, 1.0, 0.0), 1, 60)
    simulator = BacktestSimulator(network, folds, seed=0)
    found = compare(simulator)
    best_rule = min((found[name] for name in RULES), key=lambda rule: rule.cost)
    assert found["planner"].cost < 0.95 * best_rule.cost
    assert best_rule.clear

    scheduler = dispatch.load_policy("scheduler", network)

    def without_the_map(weights, params):
        return scheduler.prepare(weights, params._replace(travel=jnp.minimum(params.travel, 1)))

    blind = simulator.run_planner(dataclasses.replace(scheduler, prepare=without_the_map), None)
    assert blind.cost > best_rule.cost


@pytest.mark.slow
def test_an_overloaded_crew_does_no_worse_than_running_to_failure(folds):
    """Failures alone are more than the engineer can serve, so only short journeys help."""
    x, y = np.random.default_rng(0).uniform(0, 12, (2, 100))
    sites = {"asset": range(100), "x": x, "y": y}
    sites |= {"pm_cost": [5] * 100, "cm_cost": [10] * 100, "downtime_cost": [1] * 100}
    simulator = BacktestSimulator(staffed(load_sites(sites, 1.0, 0.0), 1, 60), folds, seed=0)
    nearest_first = simulator.run_planner(alert_policy("reactive"), None)
    assert simulator.run_planner("scheduler", None).cost < 1.02 * nearest_first.cost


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
    assert own.utilisation < 0.6  # It does not renew what is as good as new.


@pytest.mark.slow
def test_accruals_keep_the_cost_and_narrow_the_interval_of_a_saving(sites, folds, monkeypatch):
    network = staffed(load_sites(sites, None, 0.0), 2, 60)
    simulator = BacktestSimulator(network, folds, 0, ReplayBudget(lives=1000))
    accrued = compare(simulator)
    monkeypatch.setattr(simulator, "_with_accruals", lambda tally, *_, **__: tally)
    plain = compare(simulator)
    assert accrued["planner"].cost == pytest.approx(plain["planner"].cost, rel=0.02)
    assert accrued["clairvoyant"].saving_ci95 < 0.8 * plain["clairvoyant"].saving_ci95


@pytest.mark.parametrize(("engineers", "count"), [(1, 5), (30, 3), (50, 2)])
def test_a_short_replay_has_fewer_folds_where_five_episodes_are_too_long(sites, engineers, count):
    network = staffed(load_sites(sites, None, 0.0), 1, 60)
    assert SHORT_REPLAY.folds(dataclasses.replace(network, engineers=engineers), 60) == count


@pytest.mark.parametrize(
    ("last", "alarms", "suits"), [(99, 0, True), (50, 0, False), (99, 1, False)]
)
def test_small_models_are_only_for_whole_lives_without_alarm_codes(watch, last, alarms, suits):
    table = watch(np.arange(40, 80), last=last)
    random = np.random.default_rng(0)
    table["wear"] = table["age"] + random.normal(size=len(table["age"]))
    table["code"] = alarms * (random.random(len(table["age"])) < 0.05)
    assert suits_light_models(rul.read_lives(table)) == suits
