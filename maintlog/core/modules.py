"""A researcher's own Flax module, Linen or NNX, behind the one interface that learners use."""

import dataclasses
from typing import Any, TypeAlias

import flax.linen as nn
import jax
from flax import nnx

from maintlog.core.errors import InputError
from maintlog.core.keys import ordinary

OwnModule: TypeAlias = nn.Module | nnx.Module


def as_linen(module: OwnModule) -> nn.Module:
    """A Linen module that computes what `module` does.

    An NNX module's `nnx.Param`s are the first weights, and the module itself is never changed. It
    runs in evaluation mode, unless the call has a `dropout` key, which then seeds its streams.

    Args:
        module: One of Linen is returned as it is.

    Returns:
        A module for `init` and `apply`, or to call inside another.

    Raises:
        InputError: If it is not a Flax module, or keeps batch statistics.
    """
    if isinstance(module, nn.Module):
        return module
    if not isinstance(module, nnx.Module):
        raise InputError(f"module: expected an instance of a Flax module, not {module!r}")
    if jax.tree.leaves(nnx.state(module, nnx.BatchStat)):
        raise InputError(
            f"{type(module).__name__}: batch statistics are not trained; use a layer norm"
        )
    return _FromNNX(_Parts(*nnx.split(nnx.clone(module), nnx.Param, ...)))


@dataclasses.dataclass(frozen=True, eq=False)
class _Parts:
    graph: nnx.GraphDef
    params: Any
    constants: Any


class _FromNNX(nn.Module):
    parts: _Parts

    @nn.compact
    def __call__(self, *inputs: Any, **options: Any) -> Any:
        def declare(path: Any, first: jax.Array) -> jax.Array:
            name = jax.tree_util.keystr(path, simple=True, separator=".")
            return self.param(name, lambda key: first)

        params = jax.tree.map_with_path(declare, self.parts.params)
        module = nnx.merge(self.parts.graph, params, self.parts.constants, copy=True)
        if self.has_rng("dropout"):
            for _, stream in nnx.iter_graph(module):
                if isinstance(stream, nnx.RngStream):
                    stream.key.set_value(ordinary(self.make_rng("dropout")))
        else:
            module.eval()
        return module(*inputs, **options)
