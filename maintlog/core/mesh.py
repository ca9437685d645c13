"""The device mesh: one axis, over which a batch is split, on CPU cores or GPUs alike."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from maintlog.core.environment import PyTree
from maintlog.core.keys import fold_rows

AXIS = "batch"
SPLIT = PartitionSpec(AXIS)
COPIED = PartitionSpec()

_CPU_OPTIONS = {
    # XLA's own loops beat its library's for the short reductions of these programs.
    "xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT",
    # Their operations are too small to gain from being split among threads.
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
}


def make_mesh(devices: int) -> Mesh:
    """A mesh over the first `devices` devices."""
    return Mesh(np.array(jax.devices()[:devices]), (AXIS,))


def even_split(rows: int, least: int) -> int:
    """The most devices that can take equal shares of `rows`, of at least `least` each."""
    most = max(1, min(jax.device_count(), rows // least))
    return max(count for count in range(1, most + 1) if rows % count == 0)


def sharded(
    function: Callable[..., Any],
    mesh: Mesh,
    in_specs: PyTree,
    out_specs: PyTree,
    donate: tuple[int, ...] = (),
    options: dict[str, str] = _CPU_OPTIONS,
) -> Any:
    """Jits `function` to run on each device's share of its arguments.

    Inside it a gradient is that of the device's own loss; `average` joins them.
    """
    return jax.jit(
        jax.shard_map(function, mesh=mesh, in_specs=in_specs, out_specs=out_specs, check_vma=False),
        in_shardings=_shardings(mesh, in_specs),
        out_shardings=_shardings(mesh, out_specs),
        donate_argnums=donate,
        compiler_options=options,
    )


def place(tree: PyTree, mesh: Mesh, specs: PyTree) -> PyTree:
    """Puts `tree` on the mesh. `specs` is a prefix of it."""
    return jax.device_put(tree, _shardings(mesh, specs))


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
