"""Student's t by tables over `asinh`, as the incomplete beta function is too slow here."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

_REACH, _PIECES = 12.0, 512
_WIDTH = 2 * _REACH / _PIECES
_LOGITS, _QUANTILES = 30.0, 2048


def log_kernel(x: Array, df: Array) -> Array:
    """The log-density, but for its constant."""
    return -(df + 1) / 2 * jnp.log1p(x * x / df)


def mass_table(df: Array) -> Array:
    """`[..., pieces, 4]`: cubics of the logarithm of the kernel's integral. It has a gradient."""

    def log_height(u: np.ndarray) -> Array:
        return log_kernel(jnp.asarray(np.sinh(u)), df[..., None]) + np.log(np.cosh(u))

    knots = np.linspace(-_REACH, _REACH, _PIECES + 1)
    heights, middles = log_height(knots), log_height(knots[1:] - _WIDTH / 2) + np.log(4)
    simpson = jax.nn.logsumexp(
        jnp.stack([heights[..., :-1], middles, heights[..., 1:]]), 0
    ) + np.log(_WIDTH / 6)
    tail = heights[..., :1] - jnp.log(df[..., None])
    # A plain scan: `cumlogsumexp` and its gradient take seconds to compile.
    pieces = jnp.moveaxis(simpson, -1, 0)
    sums = jax.lax.scan(
        lambda total, piece: (jnp.logaddexp(total, piece),) * 2, tail[..., 0], pieces
    )
    mass = jnp.concatenate([tail, jnp.moveaxis(sums[1], 0, -1)], -1)
    slope = _WIDTH * jnp.exp(heights - mass)
    rise, first, last = jnp.diff(mass), slope[..., :-1], slope[..., 1:]
    return jnp.stack(
        [mass[..., :-1], first, 3 * rise - 2 * first - last, first + last - 2 * rise], -1
    )


def log_mass(table: Array, which: Array, x: Array) -> Array:
    """The logarithm of the kernel's integral up to `x`. `which` picks a distribution."""
    position = (jnp.clip(jnp.arcsinh(x), -_REACH, _REACH) + _REACH) / _WIDTH
    piece = jnp.minimum(position.astype(int), _PIECES - 1)
    a, b, c, d = (table.ravel()[4 * (which * _PIECES + piece) + power] for power in range(4))
    share = position - piece
    return a + share * (b + share * (c + share * d))


def quantile_table(df: np.ndarray) -> np.ndarray:
    """`[..., quantiles]`: their `asinh`, at evenly spaced log-odds."""
    from scipy.special import expit, stdtrit  # Slow to import.

    logits = np.linspace(-_LOGITS, _LOGITS, _QUANTILES)
    return (-np.sign(logits) * np.arcsinh(stdtrit(df[..., None], expit(-np.abs(logits))))).astype(
        "f"
    )


def draw_below(
    masses: Array, quantiles: Array, which: Array, bound: Array, uniform: Array
) -> Array:
    """Turns a `uniform` number into a t that is conditioned on being below `bound`."""
    log_chance = (
        jnp.log(uniform + 2**-25)
        + log_mass(masses, which, bound)
        - masses[..., -1, :].sum(-1).ravel()[which]
    )
    logit = log_chance - jnp.log(-jnp.expm1(jnp.minimum(log_chance, -1e-7)))
    position = (jnp.clip(logit / _LOGITS, -1, 1) + 1) / 2 * (_QUANTILES - 1)
    below = jnp.minimum(position.astype(int), _QUANTILES - 2)
    low, high = (quantiles.ravel()[which * _QUANTILES + below + step] for step in (0, 1))
    return jnp.minimum(jnp.sinh(low + (position - below) * (high - low)), bound)
