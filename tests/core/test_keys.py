import jax
import numpy as np
import pytest

from maintlog.core.keys import ordinary, seed_key, unrolled


@pytest.mark.parametrize("shape", [(), (4,), (2, 3), (50,), (7, 9)])
def test_unrolled_keys_draw_what_jaxs_own_threefry_draws(shape):
    def draw(key):
        return jax.random.uniform(jax.random.split(jax.random.fold_in(key, 77), 3)[2], shape)

    key = unrolled(seed_key(12345))
    assert key.dtype != jax.random.key(0).dtype
    np.testing.assert_array_equal(jax.jit(draw)(key), jax.jit(draw)(jax.random.key(12345)))


def test_an_unrolled_key_can_be_made_ordinary_again():
    key = ordinary(jax.random.fold_in(unrolled(seed_key(3)), 5))
    assert key == jax.random.fold_in(jax.random.key(3), 5)
