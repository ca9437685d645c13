import dataclasses

import numpy as np
import pytest

from maintlog import InputError, dispatch
from maintlog.dispatch.exact.chains import choose_chains
from maintlog.dispatch.exact.value_iteration import relative_advantages

HEURISTICS = ["tmh", "greedy", "reactive"]
OPTIMA_WITH_ALERTS = {
    "M4-Q2Q3-C1": 84.31,
    "M4-Q2Q3-C2": 465.26,
    "M4-Q2Q3-C3": 103.14,
    "M6-Q2Q3Q4-C1": 161.2,
    "M6-Q2Q3Q4-C2": 685.0,
    "M6-Q2Q3Q4-C3": 153.7,
    "M6-Q2Q3Q4-C": 319.4,
}


def test_the_shipped_planner_is_near_the_optimum_of_four_machines():
    (result,) = dispatch.evaluate("M4-Q2Q3-C3", ["planner"], episodes=256, bound=True)
    assert 0.99 < result.refined_cost / 103.139 < 1.02


@pytest.mark.slow
def test_the_shipped_planner_is_within_two_percent_on_the_larger_networks_and_four_on_each():
    gaps = {}
    for network, optimum in OPTIMA_WITH_ALERTS.items():
        (result,) = dispatch.evaluate(network, ["planner"], episodes=1024, bound=True)
        gaps[network] = result.refined_cost / optimum - 1
    assert np.mean(list(gaps.values())) < 0.02, gaps
    assert max(gaps.values()) < 0.04, gaps


def test_the_teacher_prices_leaving_a_failed_machine_as_the_published_optimum_implies():
    network = dispatch.load_network("M1-Q1-C1")
    advantages = relative_advantages(network, choose_chains(network, "alerts"))
    (wait, repair), healthy, alert, failed = advantages[0], 0, 1, 2
    new_value = 16.36 / 0.99  # Table 7.2 discounts the first period too.
    failed_value = 9 + 1 + 0.99 * new_value
    cost_of_waiting = 1 + 0.99 * failed_value - failed_value
    assert wait[failed] == pytest.approx(cost_of_waiting / (0.01 * new_value), rel=0.01)
    assert wait[healthy] == repair[alert] == repair[failed] == 0


@pytest.mark.slow
def test_imitation_alone_teaches_random_weights_to_beat_the_rules(tmp_path):
    small = {"imitation.solved": [[3, 40]], "imitation.kept": [[3, 1]], "imitation.kept_weight": 0}
    overrides = small | {"fresh": True, "networks": 4}
    dispatch.train(None, tmp_path, "planner-imitation", overrides, samples=200_000)
    (result,) = dispatch.evaluate("M4-Q2Q3-C1", [tmp_path], episodes=256, bound=True)
    assert result.refined_cost < 92.654  # The thesis's agent; its heuristics cost over 111.


def test_imitation_refuses_a_network_of_the_users(tmp_path):
    with pytest.raises(InputError, match="imitation is for `generated` networks"):
        dispatch.train("M1-Q1-C1", tmp_path / "run", "planner-imitation")
    assert not (tmp_path / "run").exists()


@pytest.mark.slow
def test_the_shipped_planner_beats_the_heuristics_on_a_network_it_never_saw(data):
    planner, *others = dispatch.evaluate(
        data / "dispatch" / "hospitals-35.toml", ["planner", *HEURISTICS], episodes=32, bound=True
    )
    assert planner.lower_bound == pytest.approx(316.8, abs=0.1)
    assert all(planner.refined_cost + planner.refined_ci95 < other.refined_cost for other in others)


@pytest.mark.slow
def test_a_trained_planner_serves_other_assets_and_crews(root, tmp_path):
    network = dispatch.load_network(root / "examples" / "plant.toml")
    small = {"learner.batch": 16, "width": 16}
    dispatch.train(network, tmp_path, "planner-general", small, samples=300_000)
    trained, greedy = dispatch.evaluate(network, [tmp_path, "greedy"], episodes=256, bound=True)
    assert trained.refined_cost < greedy.refined_cost
    fewer = dataclasses.replace(
        network, assets=network.assets[1:], travel=((0, 2), (2, 0)), engineers=2
    )
    orders = dispatch.next_orders(
        fewer, dict.fromkeys(fewer.names, ("failed", 1)), tmp_path, at=fewer.names
    )
    assert [(order.action, order.asset) for order in orders] == [
        ("repair", "chiller"),
        ("repair", "crane"),
    ]


@pytest.mark.slow
def test_training_on_generated_networks_starts_from_the_shipped_weights(tmp_path):
    dispatch.train(
        None,
        tmp_path,
        overrides={"networks": 4, "generated": [[4, 1, 2], [6, 3, 2]], "learner.window": 4},
        samples=16,
    )
    shipped, trained = (
        dispatch.restore(source, "M1-Q1-C1").weights["params"]["_Tower_0"]["Dense_0"]["kernel"]
        for source in ("planner", tmp_path)
    )
    assert 0 < abs(trained - shipped).max() < 3e-3


def test_orders_do_not_depend_on_the_currency():
    network = dispatch.load_network("M6-Q2Q3Q4-C")
    costs = ("pm_cost", "cm_cost", "downtime_cost")
    assets = tuple(
        dataclasses.replace(asset, **{name: 4096 * getattr(asset, name) for name in costs})
        for asset in network.assets
    )
    dearer = dataclasses.replace(network, assets=assets)
    for age in range(12):
        status = {
            name: ("alert", (age + 3 * place) % 7) if (age >> place % 4) & 1 else ("healthy", 1)
            for place, name in enumerate(network.names)
        }
        assert dispatch.next_orders(dearer, status) == dispatch.next_orders(network, status)


@pytest.mark.slow
def test_the_planner_copes_with_periods_twenty_times_finer_than_it_has_seen():
    assets = tuple(
        dispatch.Asset(str(x), (0.001, 0.01, 0.01, 0.01), 3, 15, 0.1, 1, 20, 60, x=x, y=x % 2)
        for x in range(5)
    )
    network = dispatch.Network(assets, speed=0.05, discount=0.999)
    planner, greedy = dispatch.evaluate(network, ["planner", "greedy"], episodes=24, bound=True)
    assert planner.refined_cost < 1.05 * greedy.refined_cost
