"""What is compiled for an accelerator, tried without one: JAX is made to claim that it has one."""

import functools
import re
import runpy
from pathlib import Path

import jax
import numpy as np
import pytest

import maintlog
from maintlog import custom, dispatch, railway, routing
from maintlog.core import chunk, evaluator, loop, mesh
from maintlog.core.keys import seed_key
from maintlog.core.learner import Learner, LearnerState, Phase
from maintlog.core.parallel import map_seeds
from maintlog.io.runs.directory import Run

CASES = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "learners.py"))
NETWORK = CASES["NETWORK"]
# Kernels of NVIDIA's libraries, and notes to the compiler. Any other call might reach the host.
ON_THE_DEVICE = re.compile(
    r"cu(solver|blas|sparse|dnn|_threefry)\w*|Sharding|mhlo\.\w+|xla\.sdy\..*"
)
EVALUATIONS = {
    **{
        f"{policy} on {instances}": functools.partial(
            routing.evaluate, instances, [policy], first=2
        )
        for policy in ("paper", "light", "guided-local-search", "best-improvement-restarts")
        for instances in ("tsp20", "cvrp20")
    },
    **{
        policy: functools.partial(dispatch.evaluate, NETWORK, [policy])
        for policy in ("greedy", "reactive", "tmh", "scheduler", "planner")
    },
    **{
        policy: functools.partial(railway.evaluate, None, [policy])
        for policy in ("qmdp", "threshold")
    },
    "custom": lambda: custom.evaluate(CASES["spares"](), ["always-1"]),
}


def quick_only(names, quick):
    return [pytest.param(name, marks=[] if name in quick else pytest.mark.slow) for name in names]


@pytest.fixture
def accelerator(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    with mesh.confined([0]):
        yield


def for_cuda(program, *arguments):
    """One module of StableHLO. Exporting refuses a call back to Python."""
    text = jax.export.export(program, platforms=["cuda"])(*arguments).mlir_module()
    called = set(re.findall(r"custom_call @([\w.]+)", text))
    assert not [name for name in called if not ON_THE_DEVICE.fullmatch(name)]
    assert not re.search(r"stablehlo\.(send|recv|infeed|outfeed)", text)
    return text


def test_a_call_back_to_the_host_would_be_found():
    def program(x):
        return jax.pure_callback(np.sin, x, x)

    with pytest.raises((NotImplementedError, ValueError), match=r"callback|lowering platform"):
        for_cuda(jax.jit(program), np.float32(1))


@pytest.mark.parametrize("name", quick_only(CASES["LEARNERS"], ["recurrent"]))
def test_a_chunk_of_updates_is_one_program_for_cuda(accelerator, name):
    phase, weights = CASES["set_up"](name, large=True)
    key = seed_key(0)
    state = loop.state_shapes(phase.learner, weights, key)
    arguments = state, phase.learner.bound_update, key, chunk.Schedule()
    assert "stablehlo.while" in for_cuda(chunk.chunk_program(phase), *arguments)


@pytest.mark.parametrize("name", quick_only(EVALUATIONS, ["custom"]))
def test_a_chunk_of_an_evaluation_is_one_program_for_cuda(accelerator, monkeypatch, name):
    modules, sharded = [], mesh.sharded

    class Exported(Exception):
        pass

    class Exporting:
        def __init__(self, *arguments, **options):
            self.program = sharded(*arguments, **options)

        def lower(self, *arguments):
            modules.append(for_cuda(self.program, *arguments))
            if len(modules) == 2:
                raise Exported
            return self.program.lower(*arguments)

    monkeypatch.setattr(mesh, "sharded", Exporting)
    monkeypatch.setattr(evaluator, "in_background", lambda lowered: None)
    with pytest.raises(Exported):
        EVALUATIONS[name]()
    _, periods = modules
    assert "stablehlo.while" in periods


@pytest.mark.slow
def test_the_accelerators_network_learns_as_the_cpus_does(tmp_path, monkeypatch):
    settings = {"nodes": 12, "model.width": 8, "policy_gradient.batch": 8, "cloning.share": 0}

    def trained(name):
        routing.train(tmp_path / name, "tsp20", settings, samples=256)
        return Run(tmp_path / name).load("weights")[0]["weights"]

    on_cpu = trained("cpu")
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    for name, weights in trained("accelerator").items():
        np.testing.assert_allclose(weights, on_cpu[name], atol=5e-5, err_msg=name)


@pytest.fixture
def joined(monkeypatch):
    """The number of runs in each vmapped chunk."""
    sizes, run = [], chunk._Vmapped.__call__

    def counting(self, calls):
        sizes.append(len(calls))
        return run(self, calls)

    monkeypatch.setattr(chunk._Vmapped, "__call__", counting)
    return sizes


@pytest.mark.slow
def test_vmapped_seeds_learn_what_each_would_alone(accelerator, joined, tmp_path):
    train = functools.partial(custom.train, CASES["spares"](), samples=20_000)
    maintlog.train_seeds(train, tmp_path / "together", 3)
    assert set(joined) == {3}
    train(tmp_path / "alone", seed=2)
    alone, other, same = (
        Run(tmp_path / name).load("weights")[0]["weights"]
        for name in ("alone", "together/seed-1", "together/seed-2")
    )
    for name in alone:
        np.testing.assert_allclose(same[name], alone[name], atol=1e-4)
    assert not all(np.allclose(other[name], alone[name], atol=1e-2) for name in alone)


def counting_up(step, limit=np.inf):
    """A learner whose one weight grows by a constant, until it reaches `limit`."""

    def update(state, key, progress):
        return state._replace(weights=state.weights + step), {"loss": state.weights}

    def init(weights, key):
        return LearnerState(weights, (), ())

    return Phase(Learner(init, update, 1, 1, lambda state: state.weights >= limit))


def last_weight(phase, start, samples):
    budget = loop.Budget(samples)
    *_, last = loop.train([phase], np.float32(start), seed_key(0), budget, loop.Clock())
    return float(last.state.weights)


@pytest.mark.parametrize("memory_suffices", [True, False])
def test_a_cohort_joins_only_like_programs_and_lets_each_end_when_it_should(
    accelerator, joined, monkeypatch, memory_suffices
):
    monkeypatch.setattr(chunk, "_fits", lambda *_: memory_suffices)
    runs = [(1.0, 0, 9), (1.0, 0, 30), (1.0, 95, 30), (2.0, 0, 9)]

    def job(index, on_progress):
        step, start, samples = runs[index]
        return last_weight(counting_up(step, limit=100), start, samples)

    assert map_seeds(job, len(runs), None) == [9, 30, 100, 18]
    assert max(joined) == 3


def test_a_cohort_does_not_wait_for_a_member_that_fails(accelerator):
    def job(index, on_progress):
        if index == 1:
            raise maintlog.InputError("refused")
        return last_weight(counting_up(1.0), 0, 5)

    with pytest.raises(maintlog.InputError, match="refused"):
        map_seeds(job, 3, None)


def test_a_cpu_does_not_vmap_seeds(joined):
    with mesh.confined([0]):
        assert map_seeds(lambda *_: last_weight(counting_up(1.0), 0, 5), 2, None) == [5, 5]
    assert not joined
