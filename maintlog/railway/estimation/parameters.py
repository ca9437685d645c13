"""A model's parameters without constraints, for gradient ascent, and the way back to a problem."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from maintlog.io.config import validate
from maintlog.railway.pomdp.belief import DETERIORATION, INITIAL, REPAIR, Model
from maintlog.railway.pomdp.costs import Costs
from maintlog.railway.pomdp.problem import Problem, rounded

# A scale that could collapse onto repeated measurements would make the likelihood unbounded.
_LEAST_SCALE = 1e-3
_MOST_LOG_SCALE = 5
_LEAST_DF, _MOST_DF = 1, 100  # From Cauchy's distribution to nearly the normal.
_K_DAMPING = 4  # `k` multiplies a whole measurement, so it takes smaller steps than the rest.

SPREAD_IN_WEAR = 0.5
"""A state's rate of wear is its drift plus this share of its scale, so it is never 0."""


class Parameters(NamedTuple):
    """The arguments of `Model.build`."""

    initial: Array
    transition: Array
    k: Array
    loc: Array
    scale: Array
    df: Array


class Unconstrained(NamedTuple):
    """Parameters that may take any real values, for measurements of size near 1.

    Attributes:
        initial_logits: `[S]`.
        transition_logits: `[A, S, S]`.
        raw_k: `[A - 1]`, before a tanh.
        standardised_loc: `[3, S]`, `loc / scale`.
        log_scale: `[3, S]`.
        df_logits: `[3, S]`, of the position between the least and the most degrees of freedom.
        repair_strength: `[A - 1]`, which only the prior reads: what a repair's transition logits
            typically gain for each state of improvement.
    """

    initial_logits: Array
    transition_logits: Array
    raw_k: Array
    standardised_loc: Array
    log_scale: Array
    df_logits: Array
    repair_strength: Array

    @jax.jit
    def constrained(self) -> Parameters:
        scale = _LEAST_SCALE + jnp.exp(jnp.minimum(self.log_scale, _MOST_LOG_SCALE))
        return Parameters(
            initial=jax.nn.softmax(self.initial_logits),
            transition=jax.nn.softmax(self.transition_logits),
            k=jnp.tanh(self.raw_k / _K_DAMPING),
            loc=self.standardised_loc * scale,
            scale=scale,
            df=_LEAST_DF + (_MOST_DF - _LEAST_DF) * jax.nn.sigmoid(self.df_logits),
        )

    def model(self) -> Model:
        return Model.build(*self.constrained())


def order_by_wear(parameters: Parameters) -> np.ndarray:
    """The states from best to worst: by how fast the measurement falls when nothing is done."""
    loc = np.asarray(parameters.loc)[DETERIORATION]
    scale = np.asarray(parameters.scale)[DETERIORATION]
    return np.argsort(SPREAD_IN_WEAR * scale - loc)


def to_problem(fitted: Unconstrained, unit: float, costs: Costs) -> Problem:
    """The problem with its states in order of wear, for measurements divided by `unit`."""
    parameters = fitted.constrained()
    order = order_by_wear(parameters)
    initial, transition, k, loc, scale, df = (np.asarray(part, float) for part in parameters)

    def distribution(regime: int) -> dict[str, list]:
        return {
            "loc": rounded(unit * loc[regime, order]),
            "scale": rounded(unit * scale[regime, order]),
            "df": rounded(df[regime, order]),
        }

    dynamics = {
        "initial_distribution": rounded(initial[order]),
        "transition": rounded(transition[:, order][..., order]),
        "observation": {
            "initial": distribution(INITIAL),
            "deterioration": distribution(DETERIORATION),
            "repair": distribution(REPAIR) | {"k": rounded(k)},
        },
    }
    return validate(Problem, costs._asdict() | dynamics, "the fit")
