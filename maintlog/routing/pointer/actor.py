"""Makes an actor of a Flax module: the thesis's network, or a researcher's own."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from maintlog.agents.actor import MASKED, Actor, Decision, pick, sample_stages
from maintlog.core.environment import Environment, Level, PyTree
from maintlog.core.errors import InputError
from maintlog.core.keys import fold_each, ordinary, unrolled
from maintlog.core.xla.refresh import refresh_rows
from maintlog.routing.pointer.encoder import GraphEmbedding, NodeFeatures
from maintlog.routing.pointer.network import PointerNetwork
from maintlog.routing.two_opt.environment import Search, TwoOpt, allowed_moves
from maintlog.routing.two_opt.instance import Instance

_STOCK_ENV = TwoOpt()
_STAGES = 2
# Folded into an episode's key, after the numbers that the stages use.
_OWN_PICK_STREAM = 2
_FORCING_STREAM = 3


class _Context(NamedTuple):
    instance: Instance
    graph: GraphEmbedding
    best_graph: GraphEmbedding | None


class _BestTour(NamedTuple):
    """The `[B, d]` vectors of the best tours, and the `[B]` lengths at which they were encoded."""

    vector: Array
    length: Array


def initial_weights(
    module: nn.Module, instance: Instance, key: Array, env: Environment = _STOCK_ENV
) -> PyTree:
    """Untrained weights, for instances like this one and the observations of `env`."""
    if isinstance(module, PointerNetwork):
        batch_of_one = jax.tree.map(lambda leaf: leaf[None], NodeFeatures.of(instance))
        return module.init(unrolled(key), batch_of_one)
    key = ordinary(key)
    search = env.observe(instance, env.reset(instance, key), Level.OBSERVED)
    return module.init(key, env.reveal(instance, Level.OBSERVED), search)


def make_actor(module: nn.Module, env: Environment, teacher_forcing: float = 1.0) -> Actor:
    """An actor whose moves obey `env.mask`.

    Any module but a `PointerNetwork` is called on one episode, as `module(instance, search)`. It
    returns a logit for each move, `[n, n]`, and the state's value, a scalar. `teacher_forcing` is
    as in `RoutingConfig`.
    """
    if isinstance(module, PointerNetwork):
        return _pointer_actor(module, env, teacher_forcing)
    return _scoring_actor(module, env)


def _batch_mask(env: Environment, instance: Instance, search: Search) -> Callable[..., Array]:
    """`(picks, stage) -> bool[B, n]`, for a batch of states."""
    return functools.partial(jax.vmap(env.mask, (0, 0, 0, None)), instance, search)


def _pointer_actor(network: PointerNetwork, env: Environment, teacher_forcing: float) -> Actor:
    """Keeps the best tour's vector in memory, and encodes it again only where it has changed."""
    best_encoder = network.make_encoder(parent=None)

    def best_encoder_weights(weights: PyTree) -> PyTree:
        return {"params": weights["params"]["encoder" if network.shared else "best_encoder"]}

    def read_best(weights: PyTree, tours: tuple[GraphEmbedding, Array]) -> Array:
        outputs: PyTree = best_encoder.apply(weights, *tours, method=best_encoder.read)
        _, tour_vector = outputs
        return tour_vector

    def prepare(weights: PyTree, instance: Instance) -> _Context:
        nodes = NodeFeatures.of(instance)
        graph: PyTree = network.apply(weights, nodes, method=network.graph)
        best_graph: PyTree = None
        if network.dual:
            own_weights = best_encoder_weights(weights)
            best_graph = best_encoder.apply(own_weights, nodes, method=best_encoder.graph)
        return _Context(instance, graph, best_graph)

    def start(weights: PyTree, context: _Context, search: Search) -> _BestTour | None:
        if context.best_graph is None:
            return None
        vector = read_best(best_encoder_weights(weights), (context.best_graph, search.best_tour))
        return _BestTour(vector, search.best_length)

    def decide(
        weights: PyTree,
        context: _Context,
        best: _BestTour | None,
        search: Search,
        keys: Array,
        forced: Array | None,
    ) -> tuple[Decision, _BestTour | None]:
        best_vector = None
        if best is not None:
            stale = search.best_length != best.length
            tours = context.best_graph, search.best_tour
            best_vector = refresh_rows(
                read_best, best_encoder_weights(weights), tours, stale, best.vector
            )
            best = _BestTour(best_vector, search.best_length)
        encoded: PyTree = network.apply(
            weights, context.graph, search.tour, best_vector, method=network.read
        )
        point: PyTree = functools.partial(network.apply, weights, encoded, method=network.point)
        mask = _batch_mask(env, context.instance, search)

        def logits(picks: Array, stage: int) -> Array:
            if stage == 1 and forced is not None and teacher_forcing < 1:
                pick_keys = fold_each(keys, _OWN_PICK_STREAM)
                own_pick, _, _ = jax.vmap(pick)(point(picks, 0), mask(picks, 0), pick_keys)
                draws = jax.vmap(jax.random.uniform)(fold_each(keys, _FORCING_STREAM))
                first_pick = jnp.where(draws < teacher_forcing, picks[:, 0], own_pick)
                picks = picks.at[:, 0].set(first_pick)
            return point(picks, stage)

        return sample_stages(_STAGES, logits, mask, keys, forced, encoded.value), best

    return Actor(decide, prepare, start)


def _scoring_actor(module: nn.Module, env: Environment) -> Actor:
    """Samples a move in proportion to `exp(logit)`: the first pick from its marginal."""

    def decide(
        weights: PyTree,
        instance: Instance,
        memory: PyTree,
        search: Search,
        keys: Array,
        forced: Array | None,
    ) -> tuple[Decision, PyTree]:
        outputs: PyTree = jax.vmap(module.apply, (None, 0, 0))(weights, instance, search)
        scores, value = outputs
        batch, nodes = search.tour.shape
        if scores.shape != (batch, nodes, nodes) or value.shape != (batch,):
            raise InputError(
                f"the module must return [{nodes}, {nodes}] logits and a scalar, "
                f"not shapes {scores.shape[1:]} and {value.shape[1:]}"
            )
        allowed = jax.vmap(functools.partial(allowed_moves, env))(instance, search)
        scores = jnp.where(allowed, scores, MASKED)

        def logits(picks: Array, stage: int) -> Array:
            if stage == 0:
                return jax.nn.logsumexp(scores, axis=2)
            return scores[jnp.arange(batch), picks[:, 0]]

        mask = _batch_mask(env, instance, search)
        return sample_stages(_STAGES, logits, mask, keys, forced, value), memory

    return Actor(decide)
