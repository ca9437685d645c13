import dataclasses
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from maintlog import routing
from maintlog.core import rollout
from maintlog.core.environment import Instances
from maintlog.core.keys import fold_rows, seed_key
from maintlog.routing.baselines.experts import expert
from maintlog.routing.pointer.actor import initial_weights, make_actor

COORDS = np.random.default_rng(0).random((6, 8, 2), "f")


def length(coords, tour):
    return sum(
        np.linalg.norm(coords[a].astype(float) - coords[b])
        for a, b in itertools.pairwise([*tour, tour[0]])
    )


def reverse(tour, first, last):
    return [*tour[:first], *tour[first : last + 1][::-1], *tour[last + 1 :]]


def play(env, policy, steps):
    @jax.jit
    def run(instances):
        keys = fold_rows(seed_key(0), jnp.arange(len(COORDS)))
        return rollout.rollout(
            env, policy, instances, rollout.reset(env, instances, keys), keys, steps
        )[1]

    return jax.device_get(run(Instances(routing.Instance(COORDS), 0)))


@pytest.mark.parametrize("name", ["best-improvement", "first-improvement"])
def test_experts_and_moves_agree_with_brute_force(name):
    played = play(routing.TwoOpt(), expert(name, routing.TwoOpt()), 20)
    for step, row in np.ndindex(20, len(COORDS)):
        coords, tour = COORDS[row], played.observation.tour[step, row].tolist()
        gains = {
            move: length(coords, tour) - length(coords, reverse(tour, *move))
            for move in itertools.combinations(range(8), 2)
        }
        better = [move for move, gain in gains.items() if gain > 1e-6]
        move, after = tuple(played.action[step, row]), played.step.state.tour[step, row].tolist()
        if not better:
            assert after == tour
            continue
        assert gains[move] == pytest.approx(
            max(gains.values()) if name.startswith("best") else gains[better[0]], abs=1e-6
        )
        assert after == reverse(tour, *move)
        assert played.step.reward[step, row] == pytest.approx(gains[move], abs=1e-5)


def test_restarts_keep_the_best_tour_and_find_the_optimum():
    played = play(routing.TwoOpt(), expert("best-improvement-restarts", routing.TwoOpt()), 150)
    states = played.step.state
    assert (np.sort(states.tour) == np.arange(8)).all()
    for row, coords in enumerate(COORDS):
        tours = np.array([(0, *rest) for rest in itertools.permutations(range(1, 8))])
        optimum = (
            np.linalg.norm(coords[tours] - coords[np.roll(tours, 1, 1)], axis=-1).sum(axis=1).min()
        )
        assert length(coords, states.best_tour[-1, row]) == pytest.approx(optimum, rel=1e-5)
        assert played.step.reward[:, row].sum() == pytest.approx(
            played.observation.length[0, row] - optimum, abs=1e-4
        )


@dataclasses.dataclass(frozen=True)
class FixedDepot(routing.TwoOpt):
    """Node 0 stays first, and no move spans more than three stops."""

    def initial_tour(self, params, key):
        return jnp.append(0, 1 + jax.random.permutation(key, len(params.coords) - 1))

    def mask(self, params, observation, picks, stage):
        positions = jnp.arange(len(observation.tour))
        rule = jnp.where(stage == 0, positions > 0, positions < picks[0] + 3)
        return rule & super().mask(params, observation, picks, stage)


@pytest.mark.parametrize("who", ["network", "expert"])
def test_policies_obey_a_subclasss_mask(who):
    env, network = FixedDepot(), routing.PointerNetwork(width=4, layers=0, dual=False)
    policy = expert("best-improvement-restarts", env)
    if who == "network":
        policy = make_actor(network, env).policy(
            who,
            jax.jit(lambda: initial_weights(network, routing.Instance(COORDS[0]), seed_key(0)))(),
        )
    played = play(env, policy, 60)
    moves = {tuple(move) for move in played.action.reshape(-1, 2).tolist() if move[0] >= 0}
    assert moves == {(i, j) for i in range(1, 7) for j in (i + 1, i + 2) if j < 8}
    assert (played.step.state.tour[..., 0] == 0).all()
