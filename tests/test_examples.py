import runpy

import pytest

from maintlog import InputError, dispatch, routing


@pytest.mark.slow
def test_own_dispatch_network_learns_and_is_restored(root, tmp_path):
    example = runpy.run_path(str(root / "examples" / "own_dispatch_network.py"))
    own, greedy, reactive = example["main"](tmp_path)
    assert own.cost < 0.8 * min(greedy.cost, reactive.cost)
    with pytest.raises(InputError, match=r"GatedQuantiles\(width=64, quantiles=5\); restore it"):
        dispatch.restore(tmp_path, "M2-Q2Q3-C2")
    with pytest.raises(InputError, match=r"not GatedQuantiles\(width=8"):
        dispatch.restore(tmp_path, "M2-Q2Q3-C2", example["GatedQuantiles"](width=8))


def test_the_set_up_cost_is_learned_and_the_command_restores_the_run(
    root, command, answer, monkeypatch, capsys
):
    example = root / "examples" / "set_up_cost.py"
    assert len(example.read_text(encoding="utf-8").splitlines()) <= 30
    monkeypatch.setattr("sys.argv", [example.name, "run"])
    runpy.run_path(str(example), run_name="__main__")
    printed = capsys.readouterr().out

    own_code = "M2-Q2Q3-C3 --import set_up_cost.py --env env"
    evaluated = answer(f"dispatch evaluate {own_code} --policy run greedy --episodes 1000")
    own, greedy = evaluated["results"]
    assert f"run: {own['cost']:.1f} ± {own['ci95']:.1f}" in printed
    assert own["cost"] < 0.9 * greedy["cost"]
    assert 0 < own["other"] < greedy["other"]

    # The same run, which has nothing left to do.
    train = f"dispatch train {own_code} --module Quantiles --config qrdqn --samples 4e5"
    assert answer(f"{train} --workdir run")["samples"] == 400_000
    status, _, errors = command("dispatch evaluate M2-Q2Q3-C3 --policy run")
    assert status == 2
    assert "trained with the module Quantiles" in errors


@pytest.mark.slow
def test_own_routing_network_learns_and_is_restored(root, tmp_path):
    example = runpy.run_path(str(root / "examples" / "own_routing_network.py"))
    own, expert = example["main"](tmp_path)
    assert own.cost < expert.cost
    with pytest.raises(InputError, match="MoveScorer"):
        routing.restore(tmp_path)


def run(root, name):
    return runpy.run_path(str(root / "examples" / f"{name}.py"))["main"]()


def test_own_heuristic_equals_greedy_without_a_delay_and_beats_it_with_one(root):
    _, at_once, delayed = run(root, "own_heuristic")
    assert at_once.difference == 0
    assert delayed.difference < -delayed.difference_ci95


@pytest.mark.slow
def test_own_environment_is_learned_to_its_optimum(root, tmp_path):
    learned, _ = runpy.run_path(str(root / "examples" / "own_environment.py"))["main"](tmp_path)
    # The best stock is two, of which one is left on average in each of 20 steps.
    assert learned.cost == pytest.approx(20 * 0.1, abs=0.03)


@pytest.mark.slow
def test_a_checkpoint_runs_inside_a_users_jit(root):
    assert run(root, "restore_in_jit")[-1] == pytest.approx(3.83, abs=0.2)
