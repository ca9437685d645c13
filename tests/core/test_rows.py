import jax
import jax.numpy as jnp
import numpy as np
import pytest

from maintlog.core.replay_buffer import ReplayBuffer, pack, unpack
from maintlog.core.xla.refresh import refresh_rows


@pytest.mark.parametrize("share", [0, 0.1, 0.4, 0.7, 1])
def test_refreshing_stale_rows_equals_computing_all_and_selecting(share):
    rng = np.random.default_rng(0)
    weights, inputs, old = (
        rng.normal(size=shape).astype("f") for shape in [(3, 5), (77, 3), (77, 5)]
    )
    stale = rng.random(77) < share

    def layer(weights, inputs):
        return jnp.tanh(inputs @ weights)

    def sparse(weights, inputs, old):
        return jnp.sin(refresh_rows(layer, weights, inputs, stale, old)).sum()

    def dense(weights, inputs, old):
        return jnp.sin(jnp.where(stale[:, None], layer(weights, inputs), old)).sum()

    got, wanted = (
        jax.tree.leaves(jax.jit(jax.value_and_grad(f, (0, 1, 2)))(weights, inputs, old))
        for f in (sparse, dense)
    )
    for a, b in zip(got, wanted, strict=True):
        np.testing.assert_allclose(a, b, atol=1e-4)


@pytest.mark.parametrize("written", [3, 7, 19])
def test_replay_gives_every_run_that_it_still_holds_and_no_other(written):
    def step(time):
        return {
            "time": jnp.full(2, time),
            "x": jnp.array([[0.5, -1], [2.25, 3]]) * time,
            "odd": jnp.full(2, time % 2 == 1),
        }

    replay = ReplayBuffer(capacity=7, per_environment=True)
    ring = replay.empty(pack(step(0)))
    for time in range(written):
        ring = replay.add(ring, pack(step(time)), time)
    words = replay.sample(ring, jax.random.split(jax.random.key(0)), written, count=100, length=3)
    runs = unpack(words, like=step(0))
    assert set(runs["time"][:, 0].tolist()) == set(range(max(0, written - 7), written - 2))
    assert (np.diff(runs["time"]) == 1).all()
    np.testing.assert_array_equal(runs["odd"], runs["time"] % 2 == 1)
    np.testing.assert_array_equal(runs["x"][100:, :, 0], 2.25 * runs["time"][100:])
