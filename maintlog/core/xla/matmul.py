"""Matrix products whose weight gradients take XLA's fast path on a CPU."""

import jax
from jax import Array


def sum_outer(left: Array, right: Array) -> Array:
    """`[i, j]`: the outer products of `[..., i]` and `[..., j]`, summed over leading axes."""
    # Left to itself XLA folds the transpose into the product, and then picks a slower kernel.
    transposed = jax.lax.optimization_barrier(left.reshape(-1, left.shape[-1]).T)
    return transposed @ right.reshape(-1, right.shape[-1])


def dense_product(inputs: Array, kernel: Array, *_: object, **__: object) -> Array:
    """`inputs @ kernel`, to pass as the `dot_general` of `flax.linen.Dense`."""
    return _product(inputs, kernel)


@jax.custom_vjp
def _product(inputs: Array, kernel: Array) -> Array:
    return inputs @ kernel


def _forward(inputs: Array, kernel: Array) -> tuple[Array, tuple[Array, Array]]:
    return inputs @ kernel, (inputs, kernel)


def _backward(saved: tuple[Array, Array], grads: Array) -> tuple[Array, Array]:
    inputs, kernel = saved
    return grads @ kernel.T, sum_outer(inputs, grads)


_product.defvjp(_forward, _backward)
