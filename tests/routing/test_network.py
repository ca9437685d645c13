"""The fast network against section 5.5's equations, written plainly for one state."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from maintlog import routing
from maintlog.core import rollout
from maintlog.core.environment import Instances
from maintlog.core.keys import fold_rows, seed_key
from maintlog.routing.pointer.actor import initial_weights, make_actor


def dense(layer, x):
    return x @ layer["kernel"] + layer.get("bias", 0)


def encode(w, x):
    edges = jnp.sum((x[:, None] - x) ** 2, axis=-1)
    edges /= jnp.sqrt(edges.sum(axis=1)[:, None] * edges.sum(axis=0))  # 5.6
    z = dense(w["embed"], x)  # 5.5
    for layer in (w["convolve_0"], w["convolve_1"]):
        z = z + jax.nn.relu(edges @ (z @ layer[:-1] + layer[-1]))  # 5.7
    states = []
    for side, nodes in enumerate((z, z[::-1])):
        i, g, o = jnp.split(dense(w[f"wrap_{side}"], nodes[-1]), 3)  # 5.10 and 5.11
        c = jax.nn.sigmoid(i) * jnp.tanh(g)

        def cell(state, node, side=side):  # 5.8 and 5.9
            h, c = state
            i, f, g, o = jnp.split(dense(w[f"project_{side}"], node) + h @ w[f"recur_{side}"], 4)
            c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
            h = jax.nn.sigmoid(o) * jnp.tanh(c)
            return (h, c), h

        states.append(jax.lax.scan(cell, (jax.nn.sigmoid(o) * jnp.tanh(c), c), nodes)[1])
    return z, states[0], states[1][::-1], states[0][-1] + states[1][-1]


def plain(w, coords, search, action):
    z, forward, backward, tour = encode(w["encoder"], coords[search.tour])
    tours = [tour] + (
        [encode(w["best_encoder"], coords[search.best_tour])[3]] if "best_encoder" in w else []
    )

    def joined(name):
        return jnp.concatenate(
            [dense(w[f"{name}_{side}"], tour) for side, tour in enumerate(tours)]
        )

    o = jnp.tanh(dense(w["mix_0"], forward) + dense(w["mix_1"], backward))  # 5.12
    query, picked = joined("to_query") + z.max(axis=0), w["no_pick"]  # 5.15 and 5.16
    positions = jnp.arange(len(coords))
    log_prob = entropy = 0
    for pick, mask in zip(action, (positions < positions[-1], positions > action[0]), strict=True):
        query = jnp.tanh(dense(w["from_query"], query) + dense(w["from_pick"], picked))  # 5.14
        u = jnp.tanh(dense(w["key"], o) + dense(w["ask"], query)) @ w["score"]  # 5.17
        p = mask * jnp.exp(10 * jnp.tanh(u))
        p /= p.sum()  # 5.18
        log_prob = log_prob + jnp.log(p[pick])
        entropy = entropy - p @ jnp.log(p + ~mask)
        picked = o[pick]
    hidden = jax.nn.relu(dense(w["critic_0"], z.mean(axis=0) + joined("to_value")))
    return log_prob, entropy, dense(w["critic_1"], hidden)[0]  # 5.19 and 5.20


@pytest.mark.parametrize("dual", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_the_fast_path_equals_the_equations_in_values_and_gradients(dual):
    env = routing.TwoOpt()
    network = routing.PointerNetwork(width=6, layers=2, dual=dual)
    key = seed_key(1)
    actor, keys = make_actor(network, env), fold_rows(key, jnp.arange(11))
    instance = routing.Instance(jnp.asarray(np.random.default_rng(0).random((11, 7, 2), "f")))
    instances = Instances(instance, 0)

    @jax.jit
    def demonstrate():
        weights = initial_weights(network, routing.Instance(instance.coords[0]), key)
        first = rollout.reset(env, instances, keys)
        return weights, rollout.rollout(env, actor.policy("", weights), instances, first, keys, 5)[
            1
        ]

    weights, played = demonstrate()
    assert 0 < np.mean(played.step.reward > 0) < 1

    def fast(weights):
        context = actor.prepare(weights, instance)

        def step(memory, seen):
            decision, memory = actor.decide(weights, context, memory, seen[0], keys, seen[1])
            return memory, decision[1:]

        memory = actor.start(
            weights, context, jax.tree.map(lambda leaf: leaf[0], played.observation)
        )
        return jax.lax.scan(step, memory, (played.observation, played.action))[1]

    def slow(weights):
        batched = jax.vmap(jax.vmap(plain, (None, 0, 0, 0)), (None, None, 0, 0))
        return batched(weights["params"], instance.coords, played.observation, played.action)

    def with_gradient(function):
        def total(weights):
            terms = function(weights)
            return jnp.sin(jnp.stack(terms)).sum(), terms

        return jax.jit(jax.grad(total, has_aux=True))(weights)

    with jax.default_matmul_precision("highest"):
        chex.assert_trees_all_close(with_gradient(fast), with_gradient(slow), rtol=1e-3, atol=1e-4)


def test_it_has_the_authors_parameters_but_for_those_that_do_nothing():
    network, instance = routing.PointerNetwork(), routing.Instance(jnp.zeros((20, 2)))
    shapes = jax.eval_shape(lambda: initial_weights(network, instance, seed_key(0)))
    d = 128
    second_biases = 8 * 4 * d + 2 * d
    wraps_from_zero = 4 * (d * 4 * d + d * d + d)
    unread_best_stops, constants = 2 * (d * d + d), 6
    idle = second_biases + wraps_from_zero + unread_best_stops + constants
    assert sum(leaf.size for leaf in jax.tree.leaves(shapes)) == 1_338_375 - idle
