"""Makes an actor of a Flax module: the thesis's network, or a researcher's own."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from maintlog.agents.actor import MASKED, Actor, Decision, pick_stages
from maintlog.core.environment import PyTree
from maintlog.core.errors import InputError
from maintlog.core.rows import refresh_rows
from maintlog.routing.environment import Instance, Search, TwoOpt
from maintlog.routing.network import Encoder, PointerNetwork


def initial_weights(module: nn.Module, nodes: int, key: Array) -> PyTree:
    """Untrained weights, for instances of `nodes` nodes."""
    instance = Instance(jax.random.uniform(key, (nodes, 2)))
    if isinstance(module, PointerNetwork):
        return module.init(key, instance.coords[None])
    return module.init(key, instance, TwoOpt().reset(instance, key))


def make_actor(module: nn.Module, env: TwoOpt) -> Actor:
    """An actor whose moves obey `env.mask`.

    Any module but a `PointerNetwork` is called on one episode, as `module(instance, search)`. It
    returns a logit for each move, `[n, n]`, and the state's value, a scalar.
    """
    return (
        _pointer_actor(module, env)
        if isinstance(module, PointerNetwork)
        else _scoring_actor(module, env)
    )


def _pointer_actor(network: PointerNetwork, env: TwoOpt) -> Actor:
    """Keeps the best tour's vector in memory, and encodes it again only where it has changed."""
    best_encoder = Encoder(network.width, network.layers)

    def best_inputs(weights: PyTree, instance: Instance, search: Search) -> tuple[PyTree, Array]:
        stops = jnp.take_along_axis(instance.coords, search.best_tour[..., None], axis=1)
        return {"params": weights["params"]["best_encoder"]}, stops

    def prepare(weights: PyTree, instance: Instance) -> PyTree:
        return instance, network.apply(weights, instance.coords, method=network.graph)

    def start(weights: PyTree, context: PyTree, search: Search) -> PyTree:
        if not network.dual:
            return None, None
        return best_encoder.apply(*best_inputs(weights, context[0], search)), search.best_length

    def decide(
        weights: PyTree,
        context: PyTree,
        memory: PyTree,
        search: Search,
        keys: Array,
        forced: Array | None,
    ) -> tuple[Decision, PyTree]:
        instance, graph = context
        best, encoded_length = memory
        if network.dual:
            stale = search.best_length != encoded_length
            best = refresh_rows(
                best_encoder.apply, *best_inputs(weights, instance, search), stale, best
            )
            memory = best, search.best_length
        reading: PyTree = network.apply(weights, graph, search.tour, best, method=network.read)
        logits: PyTree = functools.partial(network.apply, weights, reading, method=network.point)
        mask = functools.partial(jax.vmap(env.mask, (0, 0, 0, None)), instance, search)
        return pick_stages(2, logits, mask, keys, forced, reading.value), memory

    return Actor(decide, prepare, start)


def _scoring_actor(module: nn.Module, env: TwoOpt) -> Actor:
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
                f"{type(module).__name__} must return [{nodes}, {nodes}] logits and a scalar, "
                f"not shapes {scores.shape[1:]} and {value.shape[1:]}"
            )
        scores = jnp.where(jax.vmap(env.moves)(instance, search), scores, MASKED)

        def logits(picks: Array, stage: int) -> Array:
            return (
                scores[jnp.arange(batch), picks[:, 0]]
                if stage
                else jax.nn.logsumexp(scores, axis=2)
            )

        mask = functools.partial(jax.vmap(env.mask, (0, 0, 0, None)), instance, search)
        return pick_stages(2, logits, mask, keys, forced, value), memory

    return Actor(decide)
