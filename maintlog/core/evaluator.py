"""Plays many episodes of a policy, in blocks split over the devices, summing as it goes."""

import dataclasses
import functools
import math
from collections.abc import Callable, Hashable
from typing import NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh

from maintlog.core import mesh, rollout
from maintlog.core.environment import Environment, Instances, PyTree
from maintlog.core.keys import fold_rows, seed_key
from maintlog.core.mesh import REPLICATED, SHARDED
from maintlog.core.policy import Policy
from maintlog.core.xla.backend import on_cpu
from maintlog.core.xla.compiling import BRIEF_RUN, in_background

Score: TypeAlias = Callable[[rollout.Transition, Array], PyTree]
"""`(transition, period) -> [B, ...]` arrays, which are summed over the periods."""
OnProgress: TypeAlias = Callable[[float, dict[str, float]], None]
"""Is told the fraction done, and the latest metrics if there are any."""
Programs: TypeAlias = dict[Hashable, tuple[Callable, Callable]]
"""Those that start a batch and run it on, by the shapes of its instances. At first it is empty."""

_CHUNK_SECONDS = 0.5  # Between reports of progress, and chances to stop on Ctrl-C.
_ACCELERATOR_BLOCKS = 64  # An accelerator plays so many of a CPU core's blocks at a time.


class Played(NamedTuple):
    """The outcome of `play`.

    Attributes:
        totals: The sums of the scores, as NumPy arrays with a row for each episode.
        kept: What was kept of each episode's last state, in the same form.
        steps_per_second: Of all episodes together, without compilation.
    """

    totals: PyTree
    kept: PyTree
    steps_per_second: float


class _Carry(NamedTuple):
    episodes: rollout.Episodes
    totals: PyTree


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
    is_brief: bool = False,
    programs: Programs | None = None,
) -> Played:
    """Plays `steps` periods of each episode. No trajectory is stored.

    An episode's noise depends on `seed` and its number alone: not on the policy, the block size
    or the devices. Policies are therefore compared on common random numbers.

    Args:
        env: Its episodes must not terminate before `steps`.
        policy: What acts.
        instances: Shared, or one row for each episode.
        episodes: How many to play.
        steps: Periods in each.
        seed: Decides the random numbers.
        block: The most episodes that a CPU core plays at a time. A GPU takes 64 times as many.
        score: What to sum.
        keep: What to return of each batch of last states.
        on_progress: Is called about twice a second.
        noise_cycle: Episodes this many apart get the same random numbers.
        is_brief: Whether it plays for a few seconds only, so that a CPU should compile in haste.
        programs: Keeps what is compiled, for later calls with this `env`, `policy` and `score`.

    Returns:
        Each episode's totals, and the speed.
    """
    devices = max(mesh.possible_sizes(episodes))
    batch = _batch_size(episodes, devices, block)
    device_mesh = mesh.make_mesh(devices)
    layout = REPLICATED if instances.axis is None else SHARDED
    weights, key = mesh.place((policy.weights, seed_key(seed)), device_mesh, REPLICATED)

    def batch_from(first: int) -> tuple[Instances, Array]:
        # The last batch is filled up with repeats of the last episode.
        numbers = np.minimum(np.arange(first, first + batch, dtype=np.int32), episodes - 1)
        chosen = instances
        if instances.axis is not None:
            chosen = jax.tree.map(lambda rows: rows[numbers], instances)
        noise_numbers = numbers % (noise_cycle or episodes)
        return mesh.place((chosen, noise_numbers), device_mesh, (layout, SHARDED))

    simulation, example = _Simulation(env, policy, score, is_brief), batch_from(0)
    programs = {} if programs is None else programs
    shapes = tuple(leaf.shape for leaf in jax.tree.leaves(example))
    if shapes not in programs:
        programs[shapes] = simulation.compile(device_mesh, layout, weights, key, *example)
    start, run = programs[shapes]
    del example  # A batch of large networks takes much memory.
    results = []
    chunk = 1
    started = mesh.now()
    for first in range(0, episodes, batch):
        chosen, numbers = batch_from(first)
        context, carry = start(weights, key, chosen, numbers)
        period = 0
        while period < steps:
            chunk_started = mesh.now()
            end = min(period + chunk, steps)
            carry = run(weights, chosen, context, carry, np.int32(period), np.int32(end))
            jax.block_until_ready(carry)
            periods_per_second = (end - period) / (mesh.now() - chunk_started)
            chunk = max(1, int(_CHUNK_SECONDS * periods_per_second))
            period = end
            if on_progress:
                under_way = min(batch, episodes - first)
                on_progress((first + under_way * period / steps) / episodes, {})
        results.append(mesh.fetch((carry.totals, keep(carry.episodes.state))))
    totals, kept = jax.tree.map(lambda *parts: np.concatenate(parts)[:episodes], *results)
    return Played(totals, kept, episodes * steps / (mesh.now() - started))


def part_of(on_progress: OnProgress | None, index: float, count: float) -> OnProgress | None:
    """Reports the progress of job `index` as that of `count` equal jobs."""
    return on_progress and (lambda done, metrics: on_progress((index + done) / count, metrics))


def _batch_size(episodes: int, devices: int, block: int) -> int:
    """Of the fewest equal batches that give no device more than a block."""
    if not on_cpu():
        block *= _ACCELERATOR_BLOCKS
    batches = math.ceil(episodes / (devices * block))
    return devices * math.ceil(episodes / (devices * batches))


@dataclasses.dataclass(frozen=True)
class _Simulation:
    env: Environment
    policy: Policy
    score: Score
    is_brief: bool = False

    def compile(
        self,
        device_mesh: Mesh,
        layout: PyTree,
        weights: PyTree,
        key: Array,
        instances: Instances,
        numbers: Array,
    ) -> tuple[Callable, Callable]:
        """The programs that start a batch and run it on, compiled at the same time."""

        @jax.jit  # Traced once, for its shapes and for the loop.
        def play_period(
            weights: PyTree,
            instances: Instances,
            context: Instances,
            episodes: rollout.Episodes,
            period: Array,
        ) -> tuple[rollout.Episodes, PyTree]:
            policy = self.policy.with_weights(weights)
            episodes, transition = rollout.advance(
                self.env, policy, instances, context, episodes, period
            )
            return episodes, self.score(transition, period)

        def start(
            weights: PyTree, key: Array, instances: Instances, numbers: Array
        ) -> tuple[Instances, _Carry]:
            policy = self.policy.with_weights(weights)
            keys = fold_rows(key, numbers)
            context = rollout.prepare(self.env, policy, instances)
            state = rollout.reset(self.env, instances, keys)
            episodes = rollout.begin(self.env, policy, instances, context, state, keys)
            _, scores = jax.eval_shape(
                play_period, weights, instances, context, episodes, jnp.int32(0)
            )
            return context, _Carry(episodes, jax.tree.map(jnp.zeros_like, scores))

        def run(
            weights: PyTree,
            instances: Instances,
            context: Instances,
            carry: _Carry,
            begin: Array,
            end: Array,
        ) -> _Carry:
            def body(period: Array, carry: _Carry) -> _Carry:
                episodes, scores = play_period(weights, instances, context, carry.episodes, period)
                return _Carry(episodes, jax.tree.map(jnp.add, carry.totals, scores))

            return jax.lax.fori_loop(begin, end, body, carry)

        start_specs = (REPLICATED, REPLICATED, layout, SHARDED)
        run_specs = (REPLICATED, layout, layout, SHARDED, REPLICATED, REPLICATED)
        options = mesh.CPU_OPTIONS | (BRIEF_RUN if self.is_brief else {})
        sharded = functools.partial(mesh.sharded, mesh=device_mesh, cpu_options=options)
        sharded_start = sharded(start, in_specs=start_specs, out_specs=(layout, SHARDED))
        sharded_run = sharded(run, in_specs=run_specs, out_specs=SHARDED, donate=(3,))
        lowered_start = sharded_start.lower(weights, key, instances, numbers)
        compiling_start = in_background(lowered_start)
        context, carry = lowered_start.out_info
        period = np.int32(0)
        compiled_run = sharded_run.lower(
            weights, instances, context, carry, period, period
        ).compile()
        return compiling_start.result(), compiled_run
