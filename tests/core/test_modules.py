import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from maintlog import InputError
from maintlog.core.modules import as_linen


class Dropping(nnx.Module):
    def __init__(self, rngs):
        self.linear = nnx.Linear(3, 200, rngs=rngs)
        self.dropout = nnx.Dropout(0.5, rngs=rngs)

    def __call__(self, inputs):
        return self.dropout(self.linear(inputs))


def test_an_nnx_module_keeps_its_outputs_and_gradients():
    module, inputs = Dropping(nnx.Rngs(0)), jnp.arange(3.0)
    linen = as_linen(module)
    weights = linen.init(jax.random.key(1), inputs)
    np.testing.assert_allclose(linen.apply(weights, inputs), module.linear(inputs), rtol=1e-6)
    grads = jax.grad(lambda weights: linen.apply(weights, inputs).sum())(weights)
    bias, kernel = jax.tree.leaves(grads)
    np.testing.assert_allclose(bias, 1)
    np.testing.assert_allclose(kernel, np.tile(inputs[:, None], 200))


def test_its_dropout_follows_the_key_and_leaves_the_module_as_it_was():
    module, inputs = Dropping(nnx.Rngs(0)), jnp.arange(3.0)
    linen = as_linen(module)
    weights = linen.init(jax.random.key(1), inputs)

    @jax.jit
    def dropped(seed):
        return linen.apply(weights, inputs, rngs={"dropout": jax.random.key(seed)}) == 0

    assert 0.35 < dropped(0).mean() < 0.65
    assert (dropped(0) == dropped(0)).all()
    assert (dropped(0) != dropped(1)).any()
    np.testing.assert_array_equal(module(inputs), Dropping(nnx.Rngs(0))(inputs))


@pytest.mark.parametrize(
    ("module", "cause"),
    [(Dropping, "an instance"), (nnx.BatchNorm(3, rngs=nnx.Rngs(0)), "batch statistics")],
)
def test_what_cannot_be_trained_is_refused(module, cause):
    with pytest.raises(InputError, match=cause):
        as_linen(module)
