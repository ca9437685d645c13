"""The matrix products of neural networks.

On a CPU their weight gradients take XLA's fast path. On an accelerator they alone may round their
operands, to TensorFloat-32 on NVIDIA's cards; `configure` keeps all other products in float32.
"""

import jax
import jax.numpy as jnp
from jax import Array

from maintlog.core.xla.backend import materialise_on_cpu, on_cpu


def fast_product(left: Array, right: Array) -> Array:
    """`left @ right`, at the device's fastest precision for float32."""
    return jnp.matmul(left, right, precision=jax.lax.Precision.DEFAULT)


def sum_outer(left: Array, right: Array) -> Array:
    """`[i, j]`: the outer products of `[..., i]` and `[..., j]`, summed over leading axes."""
    # Left to itself XLA folds the transpose into the product, and then picks a slower kernel.
    transposed = materialise_on_cpu(left.reshape(-1, left.shape[-1]).T)
    return fast_product(transposed, right.reshape(-1, right.shape[-1]))


def dense_product(inputs: Array, kernel: Array, *_: object, **__: object) -> Array:
    """`inputs @ kernel`, to pass as the `dot_general` of `flax.linen.Dense`."""
    return _product(inputs, kernel) if on_cpu() else fast_product(inputs, kernel)


@jax.custom_vjp
def _product(inputs: Array, kernel: Array) -> Array:
    return fast_product(inputs, kernel)


def _forward(inputs: Array, kernel: Array) -> tuple[Array, tuple[Array, Array]]:
    return fast_product(inputs, kernel), (inputs, kernel)


def _backward(saved: tuple[Array, Array], grads: Array) -> tuple[Array, Array]:
    inputs, kernel = saved
    return fast_product(grads, kernel.T), sum_outer(inputs, grads)


_product.defvjp(_forward, _backward)
