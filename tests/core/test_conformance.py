"""What every environment must do, and what the rollout and the evaluator promise."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from maintlog import dispatch, railway, routing
from maintlog.core import evaluator, rollout
from maintlog.core.environment import Instances, Level
from maintlog.core.keys import fold_rows, seed_key
from maintlog.core.policy import Policy
from maintlog.core.statistics import compare, interval
from maintlog.routing.two_opt.instance import make_instance

POINTS = np.random.default_rng(0).random((9, 2), "f")
CASES = {
    "one engineer": (
        dispatch.Maintenance(9),
        dispatch.make_params(dispatch.load_network("M2-Q2Q3-C1")),
    ),
    "three engineers": (
        dispatch.Maintenance(9),
        dispatch.make_params(dispatch.load_network("M4-Q2Q3-C2", engineers=3)),
    ),
    "2-opt": (routing.TwoOpt(9), routing.Instance(np.random.default_rng(0).random((7, 2), "f"))),
    "mTSP": (routing.TwoOpt(9), make_instance("mtsp", POINTS, 2, seed_key(0))),
    "CVRP": (routing.TwoOpt(9), make_instance("cvrp", POINTS, 2, seed_key(0))),
    "track": (railway.Track(9, 3), railway.make_params(railway.load_problem(None))),
}


def random_policy(env):
    def act(weights, params, memory, observation, key):
        picks = jnp.zeros(env.stages(params), jnp.int32)
        for stage in range(len(picks)):
            logits = jnp.log(env.mask(params, observation, picks, stage))
            picks = picks.at[stage].set(
                jax.random.categorical(jax.random.fold_in(key, stage), logits)
            )
        return picks, memory

    return Policy("random", act)


@pytest.mark.parametrize("name", CASES)
def test_an_environment_is_pure_traces_once_and_keeps_its_shapes(name):
    env, params = CASES[name]

    @jax.jit
    @chex.assert_max_traces(n=1)
    def play(instances, keys):
        first = rollout.reset(env, instances, keys)
        last, steps = rollout.rollout(env, random_policy(env), instances, first, keys, 12)
        chex.assert_trees_all_equal_shapes_and_dtypes(first, last)
        masks = jax.vmap(
            jax.vmap(lambda seen, picks: env.mask(instances.params, seen, picks, len(picks) - 1))
        )
        return steps, masks(steps.observation, steps.action)

    chex.clear_trace_counter()
    keys = fold_rows(seed_key(0), jnp.arange(5))
    (steps, masks), (again, _) = (
        play(Instances(params, None), order) for order in (keys, keys[::-1])
    )
    chex.assert_trees_all_equal(steps, jax.tree.map(lambda leaf: leaf[:, ::-1], again))
    assert steps.action.shape == (12, 5, env.stages(params))
    assert np.take_along_axis(np.array(masks), np.array(steps.action[..., -1:]), -1).all()
    assert np.isfinite(steps.step.reward).all()
    ending, other = (steps.step.truncated, steps.step.terminated)[:: -1 if name == "track" else 1]
    assert ending[:, 0].tolist() == [False] * 8 + [True] * 4
    assert not other.any()


def test_an_episodes_result_does_not_depend_on_blocks_or_devices():
    env, params = CASES["one engineer"]

    def totals(episodes, block):
        return evaluator.play(
            env,
            random_policy(env),
            Instances(params, None),
            episodes=episodes,
            steps=40,
            seed=3,
            block=block,
        ).totals

    many = totals(11, 2)
    assert len(set(many)) > 5
    np.testing.assert_array_equal(many, totals(11, 64))
    np.testing.assert_array_equal(many[:1], totals(1, 64))


@pytest.mark.parametrize("level", Level)
def test_a_policy_is_handed_no_more_than_its_level(level):
    env, params = CASES["one engineer"]
    handed = {}

    def act(weights, params, memory, observation, key):
        handed.update(model=type(params.degradation).__name__, hidden=observation.wear is not None)
        return observation.location, memory

    keys, instances = fold_rows(seed_key(0), jnp.arange(2)), Instances(params, None)
    jax.eval_shape(
        lambda instances: rollout.rollout(
            env,
            Policy("spy", act, level=level),
            instances,
            rollout.reset(env, instances, keys),
            keys,
            1,
        ),
        instances,
    )
    model = ["NoneType", "Moments", "HiddenChain", "HiddenChain"][level]
    assert handed == {"model": model, "hidden": level == Level.FULL}


def test_intervals_are_students_and_differences_are_paired():
    costs = np.array([1.0, 2, 3, 4, 5])
    assert interval(costs) == pytest.approx((3, 2.776445 * 0.5**0.5))
    assert interval(costs[:1]) == (1, None)
    shifted = compare("b", costs + 2, costs, 1.0)
    assert (shifted.difference, shifted.difference_ci95) == (2, 0)
