"""The CDF and quantiles of Student's t, from tables: the incomplete beta function is too slow.

The tables are over `asinh(x)`, in which the heavy tails are smooth. A "mass" is an integral of the
unnormalised density, since its constant cancels in a truncated distribution. One table holds
several distributions, and a `distribution` is an index into them, flattened.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

# The mass table spans asinh(x) from -12 to 12, which is |x| up to 81,000.
_MOST_ASINH = 12.0
_PIECES = 512
_COEFFICIENTS = 4  # Each piece is a cubic.

# The quantile table spans log-odds from -30 to 30, as truncation can leave only a far tail.
_MOST_LOGIT = 30.0
_QUANTILES = 2048

# These keep a probability off 0 and 1, where its log-odds are infinite.
_UNIFORM_OFFSET = 2**-25
_MOST_LOG_PROBABILITY = -1e-7


def log_kernel(x: Array, df: Array) -> Array:
    """The log-density without its normalising constant."""
    return -(df + 1) / 2 * jnp.log1p(x * x / df)


def mass_table(df: Array, pieces: int = _PIECES) -> Array:
    """A cubic Hermite spline of the log-mass below `x`, over `asinh(x)`, differentiable in `df`.

    Returns:
        `[*df.shape, pieces, 4]` coefficients, from the constant up.
    """

    def log_integrand(asinh_x: np.ndarray) -> Array:
        log_jacobian = np.log(np.cosh(asinh_x))
        return log_kernel(jnp.asarray(np.sinh(asinh_x)), df[..., None]) + log_jacobian

    knots, width = np.linspace(-_MOST_ASINH, _MOST_ASINH, pieces + 1, retstep=True)
    at_knots = log_integrand(knots)
    at_midpoints = log_integrand(knots[1:] - width / 2)

    # Simpson's rule, (f(a) + 4 f(m) + f(b)) h / 6, in logarithms.
    weighted_midpoints = at_midpoints + np.log(4)
    simpson_terms = jnp.stack([at_knots[..., :-1], weighted_midpoints, at_knots[..., 1:]])
    log_piece_mass = jax.nn.logsumexp(simpson_terms, axis=0) + np.log(width / 6)
    # Below the first knot the integrand falls off exponentially, at the rate `df`.
    log_tail_mass = at_knots[..., :1] - jnp.log(df[..., None])
    log_mass_below = _accumulate_logs(log_tail_mass, log_piece_mass)

    slope = width * jnp.exp(at_knots - log_mass_below)
    rise = jnp.diff(log_mass_below)
    left_slope = slope[..., :-1]
    right_slope = slope[..., 1:]
    constant = log_mass_below[..., :-1]
    quadratic = 3 * rise - 2 * left_slope - right_slope
    cubic = left_slope + right_slope - 2 * rise
    return jnp.stack([constant, left_slope, quadratic, cubic], axis=-1)


def log_mass(table: Array, distribution: Array, x: Array) -> Array:
    """The logarithm of the kernel's integral up to `x`, from a `mass_table`."""
    asinh_x = jnp.clip(jnp.arcsinh(x), -_MOST_ASINH, _MOST_ASINH)
    pieces = table.shape[-2]
    position = (asinh_x + _MOST_ASINH) / (2 * _MOST_ASINH / pieces)
    piece = jnp.minimum(position.astype(int), pieces - 1)
    constant, linear, quadratic, cubic = (
        table.ravel()[_COEFFICIENTS * (distribution * pieces + piece) + power]
        for power in range(_COEFFICIENTS)
    )
    offset = position - piece
    return constant + offset * (linear + offset * (quadratic + offset * cubic))


def quantile_table(df: np.ndarray) -> np.ndarray:
    """`[*df.shape, quantiles]`: the `asinh` of the quantiles at evenly spaced log-odds."""
    from scipy.special import expit, stdtrit  # Slow to import.

    logits = np.linspace(-_MOST_LOGIT, _MOST_LOGIT, _QUANTILES)
    # Probabilities near 1 lose their digits, so the upper half mirrors the lower.
    lower = np.arcsinh(stdtrit(df[..., None], expit(logits[: _QUANTILES // 2])))
    return np.concatenate([lower, -lower[..., ::-1]], axis=-1, dtype=np.float32)


def sample_truncated(
    masses: Array, quantiles: Array, distribution: Array, bound: Array, uniform: Array
) -> Array:
    """Turns a `uniform` number into a t conditioned on being below `bound`, by inversion."""
    log_share_of_mass = jnp.log(uniform + _UNIFORM_OFFSET) + log_mass(masses, distribution, bound)
    log_total_mass = masses[..., -1, :].sum(-1).ravel()[distribution]  # The last cubic at its end.
    log_probability = log_share_of_mass - log_total_mass
    log_complement = jnp.log(-jnp.expm1(jnp.minimum(log_probability, _MOST_LOG_PROBABILITY)))
    logit = log_probability - log_complement

    position = (jnp.clip(logit / _MOST_LOGIT, -1, 1) + 1) / 2 * (_QUANTILES - 1)
    below = jnp.minimum(position.astype(int), _QUANTILES - 2)
    low, high = (quantiles.ravel()[distribution * _QUANTILES + below + step] for step in (0, 1))
    sample = jnp.sinh(low + (position - below) * (high - low))
    return jnp.minimum(sample, bound)


def _accumulate_logs(first: Array, terms: Array) -> Array:
    """The running log-sum-exp of `[..., 1]` `first` followed by `[..., N]` `terms`.

    It is a plain scan, as `cumlogsumexp` and its gradient take seconds to compile.
    """

    def add(total: Array, term: Array) -> tuple[Array, Array]:
        total = jnp.logaddexp(total, term)
        return total, total

    leading_terms = jnp.moveaxis(terms, -1, 0)
    _, totals = jax.lax.scan(add, first[..., 0], leading_terms)
    return jnp.concatenate([first, jnp.moveaxis(totals, 0, -1)], axis=-1)
