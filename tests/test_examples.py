import runpy

import pytest

from maintlog import InputError, dispatch, routing


def test_own_dispatch_network_learns_and_is_restored(root, tmp_path):
    example = runpy.run_path(str(root / "examples" / "own_dispatch_network.py"))
    own, greedy, reactive = example["main"](tmp_path)
    assert own.cost < 0.8 * min(greedy.cost, reactive.cost)
    with pytest.raises(InputError, match=r"GatedQuantiles\(width=64, quantiles=5\); restore it"):
        dispatch.restore(tmp_path, "M2-Q2Q3-C2")
    with pytest.raises(InputError, match=r"not GatedQuantiles\(width=8"):
        dispatch.restore(tmp_path, "M2-Q2Q3-C2", example["GatedQuantiles"](width=8))


def test_own_routing_network_learns_and_is_restored(root, tmp_path):
    example = runpy.run_path(str(root / "examples" / "own_routing_network.py"))
    own, expert = example["main"](tmp_path)
    assert own.cost < expert.cost
    with pytest.raises(InputError, match="MoveScorer"):
        routing.restore(tmp_path)
