import pytest

from maintlog import InputError, dispatch
from maintlog.dispatch import Asset, Network
from maintlog.dispatch.reproduce import PUBLISHED

LARGER_ARE_SLOW = [
    pytest.param(name, marks=[pytest.mark.slow] if name.startswith(("M4", "M6")) else [])
    for name in dispatch.PRESETS
]


@pytest.mark.parametrize("name", LARGER_ARE_SLOW)
def test_greedy_and_reactive_match_the_reference_costs(reference, name):
    for result in dispatch.evaluate(name, ["greedy", "reactive"], episodes=8192):
        assert result.cost == pytest.approx(reference[name][result.policy], rel=0.01)


@pytest.mark.parametrize("name", ["M1-Q1-C2", "M1-Q4-C1", "M1-Q4-C3"])
def test_tmh_is_optimal_for_one_machine(name):
    (result,) = dispatch.evaluate(name, ["tmh"], episodes=64, bound=True)
    # The optima with alerts only. No regret means that every decision was the optimal one.
    optimum = {"M1-Q1-C2": 123.911, "M1-Q4-C1": 8.648, "M1-Q4-C3": 14.335}[name]
    assert (result.lower_bound, result.refined_cost) == pytest.approx((optimum, optimum), rel=3e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["M2-Q2Q3-C1", "M4-Q2Q3-C2", "M6-Q2Q3Q4-C"])
def test_tmh_is_no_worse_than_the_thesiss(name):
    (result,) = dispatch.evaluate(name, ["tmh"], episodes=256, bound=True)
    assert result.refined_cost < 1.05 * PUBLISHED[name]["tmh"]


RIVALS = Network(
    (
        Asset("base", (0.1, 0.1), 1, 2, 1),
        Asset("soon", (0.1, 0.5), 1, 2, 1),
        Asset("near", (0.1, 0.1), 1, 2, 1),
        Asset("dear", (0.1, 0.1), 1, 50, 1),
    ),
    ((0, 3, 1, 2), (3, 0, 1, 1), (1, 1, 0, 1), (2, 1, 1, 0)),
)
ALERTS = {"base": ("healthy", 0), "soon": ("alert", 0), "near": ("alert", 0), "dear": ("alert", 0)}


def targets(policy, status=ALERTS, **options):
    return [
        (order.action, order.asset)
        for order in dispatch.next_orders(RIVALS, status, policy, **options)
    ]


@pytest.mark.parametrize(("order", "asset"), [("FTC", "soon"), ("TCF", "near"), ("cft", "dear")])
def test_the_first_ranking_decides(order, asset):
    assert targets(f"greedy:{order}") == [("travel", asset)]


def test_reactive_ignores_alerts():
    assert targets("reactive") == [("wait", "base")]
    assert targets("reactive", ALERTS | {"base": ("failed", 2)}) == [("repair", "base")]


def test_an_asset_past_the_first_1024_is_served():
    assets = tuple(Asset(str(x), (0.1, 0.1), 1, 2, 1, x=x, y=0) for x in range(1100))
    network = Network(assets, speed=100)
    status = dict.fromkeys(network.names, ("healthy", 0)) | {"1099": ("failed", 0)}
    (order,) = dispatch.next_orders(network, status, "reactive")
    assert (order.action, order.asset) == ("travel", "1099")


def test_last_ties_are_broken_evenly():
    drawn = [
        targets("greedy:F", ALERTS | {"soon": ("healthy", 0)}, seed=seed)[0][1]
        for seed in range(200)
    ]
    assert 75 < drawn.count("near") == 200 - drawn.count("dear") < 125


@pytest.mark.parametrize("policy", ["greedy", "reactive", "tmh", "tmh:L1", "planner"])
def test_engineers_share_the_work_and_a_busy_one_keeps_their_asset(policy):
    status = dict.fromkeys(ALERTS, ("failed", 1)) | {"base": ("healthy", 0)}
    orders = targets(policy, status, at=["base", "near", "dear"], busy={3: 1})
    assert orders[1:] == [("repair", "near"), ("wait", "dear")]
    # The planner sees that the others, once free, will reach the last asset first.
    assert orders[0] == (("wait", "base") if policy == "planner" else ("travel", "soon"))


def test_tmh_at_l1_waits_for_the_expected_failure():
    alone = dict.fromkeys(ALERTS, ("healthy", 0))
    orders = [targets("tmh:L1", alone | {"base": ("alert", age)})[0][0] for age in (8, 9, 10, 11)]
    assert orders == ["wait", "wait", "repair", "repair"]


@pytest.mark.parametrize("name", ["greedy:", "greedy:FF", "reactive:X", "tmh:L3", "gredy"])
def test_unknown_policies_are_refused(name):
    with pytest.raises(InputError, match=name):
        dispatch.load_policy(name, RIVALS)
