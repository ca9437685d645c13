"""Makes an actor of a Flax module: the thesis's network, or a researcher's own."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from maintlog.agents.actor import MASKED, Actor, Decision, pick, sample_stages
from maintlog.core.environment import PyTree
from maintlog.core.errors import InputError
from maintlog.core.keys import fold_each
from maintlog.core.xla.refresh import refresh_rows
from maintlog.routing.pointer.network import Nodes, PointerNetwork
from maintlog.routing.two_opt.environment import Search, TwoOpt
from maintlog.routing.two_opt.instance import Instance


def initial_weights(module: nn.Module, instance: Instance, key: Array) -> PyTree:
    """Untrained weights, for instances like this one."""
    if isinstance(module, PointerNetwork):
        return module.init(key, jax.tree.map(lambda leaf: leaf[None], Nodes.of(instance)))
    return module.init(key, instance, TwoOpt().reset(instance, key))


def make_actor(module: nn.Module, env: TwoOpt, teacher_forcing: float = 1.0) -> Actor:
    """An actor whose moves obey `env.mask`.

    Any module but a `PointerNetwork` is called on one episode, as `module(instance, search)`. It
    returns a logit for each move, `[n, n]`, and the state's value, a scalar.

    `teacher_forcing` is the chance that, in cloning, the pointer makes its second pick after
    reading the expert's first pick, and not one of its own (section 6.5.1).
    """
    return (
        _pointer_actor(module, env, teacher_forcing)
        if isinstance(module, PointerNetwork)
        else _scoring_actor(module, env)
    )


def _pointer_actor(network: PointerNetwork, env: TwoOpt, teacher_forcing: float) -> Actor:
    """Keeps the best tour's vector in memory, and encodes it again only where it has changed."""
    best_encoder = network.make_encoder(parent=None)

    def best_inputs(weights: PyTree, instance: Instance, search: Search) -> tuple[PyTree, Nodes]:
        stops = jax.tree.map(
            lambda column: jnp.take_along_axis(column, search.best_tour[..., None], axis=1),
            Nodes.of(instance),
        )
        return {"params": weights["params"]["encoder" if network.shared else "best_encoder"]}, stops

    def prepare(weights: PyTree, instance: Instance) -> PyTree:
        return instance, network.apply(weights, Nodes.of(instance), method=network.graph)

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
        point: PyTree = functools.partial(network.apply, weights, reading, method=network.point)
        mask = functools.partial(jax.vmap(env.mask, (0, 0, 0, None)), instance, search)

        def logits(picks: Array, stage: int) -> Array:
            if stage and forced is not None and teacher_forcing < 1:
                own, _, _ = jax.vmap(pick)(point(picks, 0), mask(picks, 0), fold_each(keys, 2))
                told = jax.vmap(jax.random.uniform)(fold_each(keys, 3)) < teacher_forcing
                picks = picks.at[:, 0].set(jnp.where(told, picks[:, 0], own))
            return point(picks, stage)

        return sample_stages(2, logits, mask, keys, forced, reading.value), memory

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
        return sample_stages(2, logits, mask, keys, forced, value), memory

    return Actor(decide)
