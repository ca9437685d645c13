"""Plays many episodes of a policy, in blocks split over the devices, summing as it goes."""

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from maintlog.core import mesh, rollout
from maintlog.core.environment import Environment, Instances, PyTree
from maintlog.core.keys import fold_rows, seed_key
from maintlog.core.policy import Policy
from maintlog.core.xla.compiling import in_background

Score: TypeAlias = Callable[[rollout.Transition, Array], PyTree]
"""`(transition, period) -> [B, ...]` arrays, which are summed over the periods."""
OnProgress: TypeAlias = Callable[[float, dict[str, float]], None]
"""Is told the fraction done, and the latest metrics if there are any."""

_CHUNK_SECONDS = 0.5


class Played(NamedTuple):
    """`totals` and `kept` are NumPy arrays with a row for each episode."""

    totals: PyTree
    kept: PyTree
    steps_per_second: float


def play(
    env: Environment,
    policy: Policy,
    instances: Instances,
    *,
    episodes: int,
    steps: int,
    seed: int,
    block: int,
    score: Score = lambda transition, period: transition.step.reward,
    keep: Callable[[PyTree], PyTree] = lambda state: (),
    on_progress: OnProgress | None = None,
    noise_cycle: int | None = None,
) -> Played:
    """Plays `steps` periods of each episode. No trajectory is stored.

    An episode's luck depends on `seed` and its number alone: not on the policy, the block size
    or the devices.

    Args:
        env: Its episodes must not terminate before `steps`.
        policy: What acts.
        instances: Shared, or one row for each episode.
        episodes: How many to play.
        steps: Periods in each.
        seed: Decides the luck.
        block: The most episodes that a CPU core plays at a time. A GPU takes 64 times as many.
        score: What to sum.
        keep: What to return of each batch of last states.
        on_progress: Is called about twice a second.
        noise_cycle: Episodes this many apart meet the same luck.
    """
    devices = max(mesh.possible_sizes(episodes))
    blocks = -(-episodes // (devices * block * (1 if jax.default_backend() == "cpu" else 64)))
    size = devices * -(-episodes // (devices * blocks))
    grid, layout = (
        mesh.make_mesh(devices),
        mesh.REPLICATED if instances.axis is None else mesh.SHARDED,
    )

    def start(
        weights: PyTree, instances: Instances, key: Array, numbers: Array
    ) -> tuple[Instances, PyTree]:
        acting, keys = policy.with_weights(weights), fold_rows(key, numbers)
        context = rollout.prepare(env, acting, instances)
        first = rollout.begin(
            env, acting, instances, context, rollout.reset(env, instances, keys), keys
        )
        shapes = jax.eval_shape(period, weights, instances, context, first, jnp.int32(0))[1]
        return context, (first, jax.tree.map(jnp.zeros_like, shapes))

    @jax.jit  # Traced once, for its shapes and for the loop.
    def period(
        weights: PyTree,
        instances: Instances,
        context: Instances,
        playing: rollout.Episodes,
        number: Array,
    ) -> PyTree:
        playing, transition = rollout.advance(
            env, policy.with_weights(weights), instances, context, playing, number
        )
        return playing, score(transition, number)

    def run(
        weights: PyTree,
        instances: Instances,
        context: Instances,
        carry: PyTree,
        begin: Array,
        end: Array,
    ) -> PyTree:
        def body(number: Array, carry: PyTree) -> PyTree:
            playing, scores = period(weights, instances, context, carry[0], number)
            return playing, jax.tree.map(jnp.add, carry[1], scores)

        return jax.lax.fori_loop(begin, end, body, carry)

    starter = mesh.sharded(
        start,
        grid,
        (mesh.REPLICATED, layout, mesh.REPLICATED, mesh.SHARDED),
        (layout, mesh.SHARDED),
    )
    runner = mesh.sharded(
        run,
        grid,
        (mesh.REPLICATED, layout, layout, mesh.SHARDED, mesh.REPLICATED, mesh.REPLICATED),
        mesh.SHARDED,
        donate=(3,),
    )
    weights, key = mesh.place((policy.weights, seed_key(seed)), grid, mesh.REPLICATED)

    def arguments(first: int) -> tuple[PyTree, Instances, Array, np.ndarray]:
        # The last block is filled up with repeats of the last episode.
        numbers = np.minimum(np.arange(first, first + size, dtype=np.int32), episodes - 1)
        chosen = (
            instances
            if instances.axis is None
            else jax.tree.map(lambda rows: rows[numbers], instances)
        )
        chosen, numbers = mesh.place(
            (chosen, numbers % (noise_cycle or episodes)), grid, (layout, mesh.SHARDED)
        )
        return weights, chosen, key, numbers

    given = arguments(0)
    starting = in_background(lowered := starter.lower(*given))
    runner = runner.lower(*given[:2], *lowered.out_info, np.int32(0), np.int32(0)).compile()
    starter = starting.result()
    results, stride, started = [], 1, mesh.now()
    for first in range(0, episodes, size):
        given, done = arguments(first), 0
        context, carry = starter(*given)
        while done < steps:
            ticked, count = mesh.now(), min(stride, steps - done)
            carry = jax.block_until_ready(
                runner(*given[:2], context, carry, np.int32(done), np.int32(done + count))
            )
            stride = max(1, int(_CHUNK_SECONDS * count / (mesh.now() - ticked)))
            done += count
            if on_progress:
                on_progress((first + min(size, episodes - first) * done / steps) / episodes, {})
        results.append(mesh.fetch((carry[1], keep(carry[0].state))))
    totals, kept = jax.tree.map(lambda *parts: np.concatenate(parts)[:episodes], *results)
    return Played(totals, kept, episodes * steps / (mesh.now() - started))


def part_of(on_progress: OnProgress | None, index: float, count: float) -> OnProgress | None:
    """Reports the progress of job `index` as that of `count` equal jobs."""
    return on_progress and (lambda done, metrics: on_progress((index + done) / count, metrics))
