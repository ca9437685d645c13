import jax
import numpy as np
import pytest

from maintlog.core.keys import seed_key


@pytest.mark.parametrize("shape", [(), (4,), (2, 3), (50,), (7, 9)])
def test_draws_equal_those_of_jaxs_own_threefry(shape):
    def draw(key):
        return jax.random.uniform(jax.random.split(jax.random.fold_in(key, 77), 3)[2], shape)

    np.testing.assert_array_equal(
        jax.jit(draw)(seed_key(12345)), jax.jit(draw)(jax.random.key(12345))
    )
