"""The device mesh: one axis, over which a batch is split, on CPU cores or GPUs alike.

With several processes, all of them run the same code on the same inputs. A mesh takes equally
many devices from each; where a batch is too small for that, each process does the whole job.
"""

import contextlib
import contextvars
import math
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.experimental import multihost_utils
from jax.flatten_util import ravel_pytree
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from maintlog.core.environment import PyTree
from maintlog.core.keys import fold_rows, is_key

AXIS = "batch"
SHARDED = PartitionSpec(AXIS)
REPLICATED = PartitionSpec()

CPU_OPTIONS: dict[str, Any] = {
    # XLA's own loops beat its library's for the short reductions of these programs.
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
    # Their operations are too small to gain from being split among threads.
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
}

_confined = contextvars.ContextVar[list[int]]("confined")
_compiling: dict[Hashable, threading.Lock] = {}


def own_devices() -> list[int]:
    """The places among the process's devices of those that this thread may use."""
    return _confined.get(list(range(jax.local_device_count())))


@contextlib.contextmanager
def confined(devices: list[int]) -> Iterator[None]:
    """Keeps this thread's work to some of its `own_devices`."""
    token = _confined.set(devices)
    try:
        with jax.default_device(jax.local_devices()[devices[0]]):
            yield
    finally:
        _confined.reset(token)


def compiling_turn(program: Hashable) -> threading.Lock:
    """A lock for threads on the same devices. The later ones then find the program in the cache."""
    return _compiling.setdefault((program, *own_devices()), threading.Lock())


def possible_sizes(most: int) -> list[int]:
    """The numbers of devices that a mesh can have, up to `most`."""
    local = len(own_devices())
    processes = jax.process_count()
    largest = min(local * processes, max(most, 1))
    return [count for count in range(1, largest + 1) if count <= local or count % processes == 0]


def make_mesh(devices: int) -> Mesh:
    """A mesh of one of the `possible_sizes`."""
    spans_processes = devices % jax.process_count() == 0
    processes = range(jax.process_count()) if spans_processes else [jax.process_index()]
    places = own_devices()[: devices // len(processes)]
    chosen = [jax.local_devices(process)[place] for process in processes for place in places]
    return Mesh(np.array(chosen), (AXIS,))


def even_split(rows: int, least: int) -> int:
    """The most devices that can take equal shares of `rows`, of at least `least` each."""
    return max(count for count in possible_sizes(rows // least) if rows % count == 0)


def is_leader() -> bool:
    """Whether this is the one process that writes."""
    return jax.process_index() == 0


def now() -> float:
    """The leader's clock, so that all processes decide alike. Each waits here for the leader."""
    reading = np.array([time.perf_counter()])
    if jax.process_count() > 1:
        reading = multihost_utils.broadcast_one_to_all(reading.view(np.int32)).view(float)
    return float(reading[0])


def fetch(tree: PyTree) -> PyTree:
    """As NumPy arrays, with the other processes' rows too. All processes must call it."""

    def whole(leaf: Any) -> Any:
        if not isinstance(leaf, Array) or leaf.is_fully_addressable:
            return leaf
        if is_key(leaf):
            words = np.asarray(whole(jax.random.key_data(leaf)))
            return jax.random.wrap_key_data(jnp.asarray(words), impl=jax.random.key_impl(leaf))
        if leaf.is_fully_replicated:
            return leaf
        return multihost_utils.process_allgather(leaf, tiled=True)

    return jax.device_get(jax.tree.map(whole, tree))


def by_process(function: Callable[[np.ndarray], np.ndarray], count: int) -> np.ndarray:
    """`function(rows)`, in float64, for `count` rows of which each process does its own share."""
    processes = jax.process_count()
    if processes == 1:
        return function(np.arange(count))
    shares = np.resize(np.arange(count), (processes, math.ceil(count / processes)))
    values = np.array(function(shares[jax.process_index()]), float)
    words = values.view(np.int32)  # JAX would round floats to 32 bits.
    gathered = np.asarray(multihost_utils.process_allgather(words, tiled=True))
    return gathered.view(float)[:count]


def sharded(
    function: Callable[..., Any],
    mesh: Mesh,
    in_specs: PyTree,
    out_specs: PyTree,
    donate: tuple[int, ...] = (),
    cpu_options: dict[str, Any] = CPU_OPTIONS,
) -> Any:
    """Jits `function` to run on each device's share of its arguments.

    Inside it a gradient is that of the device's own loss; `average` joins them. The compiler gets
    `cpu_options` only where the mesh is of CPU cores.
    """
    is_cpu = mesh.devices.flat[0].platform == "cpu"
    return jax.jit(
        jax.shard_map(function, mesh=mesh, in_specs=in_specs, out_specs=out_specs, check_vma=False),
        in_shardings=_shardings(mesh, in_specs),
        out_shardings=_shardings(mesh, out_specs),
        donate_argnums=donate,
        compiler_options=cpu_options if is_cpu else None,
    )


def place(tree: PyTree, mesh: Mesh, specs: PyTree) -> PyTree:
    """Puts `tree` on the mesh. `specs` is a prefix of it."""
    if not mesh.is_multi_process:
        return jax.device_put(tree, _shardings(mesh, specs))

    def put(leaf: Any, sharding: NamedSharding) -> Array:
        if is_key(leaf):
            words = put(jax.random.key_data(leaf), sharding)
            return jax.random.wrap_key_data(words, impl=jax.random.key_impl(leaf))
        whole = np.asarray(leaf)
        return jax.make_array_from_callback(whole.shape, sharding, whole.__getitem__)

    return jax.tree.map(put, tree, jax.tree.broadcast(_shardings(mesh, specs), tree))


def average(tree: PyTree) -> PyTree:
    """Inside `sharded`: the mean over devices, in one exchange."""
    if jax.lax.axis_size(AXIS) == 1:
        return tree
    flat, unravel = ravel_pytree(tree)
    return unravel(jax.lax.pmean(flat, AXIS))


def row_numbers(rows: int) -> Array:
    """Inside `sharded`: this device's share of a batch of `rows`."""
    share = rows // jax.lax.axis_size(AXIS)
    return jax.lax.axis_index(AXIS) * share + jnp.arange(share)


def row_keys(key: Array, rows: int) -> Array:
    """Inside `sharded`: a key for each of `row_numbers`."""
    return fold_rows(key, row_numbers(rows))


def _shardings(mesh: Mesh, specs: PyTree) -> PyTree:
    return jax.tree.map(lambda spec: NamedSharding(mesh, spec), specs)
