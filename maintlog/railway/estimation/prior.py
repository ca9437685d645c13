"""What a fit assumes of a track before it sees the log, and where its search starts."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from maintlog.railway.estimation.parameters import SPREAD_IN_WEAR, Unconstrained
from maintlog.railway.pomdp.belief import DETERIORATION, INITIAL, REPAIR, Seen


class _Normal(NamedTuple):
    mean: float
    sd: float

    def energy(self, values: Array) -> Array:
        """The negative log-density of independent values, less a constant."""
        return jnp.sum(((values - self.mean) / self.sd) ** 2) / 2


# Logits of typical transitions, for a change by one state and for each further one. Wear is slow
# and does not undo itself, and track seldom gets worse in a period with a repair.
_LOGIT_OF_WEAR, _LOGIT_PER_FURTHER_WEAR = -3.0, -2.0
_LOGIT_OF_HEALING = -5.0
_LOGIT_OF_HARM, _LOGIT_PER_FURTHER_HARM = -3.7, -0.7
# The weakest repair tends to leave the state as it is, and the strongest to restore the best.
_STRONGEST_REPAIR = 0.7
_STRENGTH_OFF_TYPICAL = _Normal(0, 0.5)
_LOGIT_OFF_TYPICAL = _Normal(0, 0.5)
_INITIAL_LOGIT = _Normal(0, 1)

# How measurements change from each state to the next worse. Without these, the rare worst states
# merge and a common one is split in two.
_LOG_WEAR_CURVATURE = _Normal(0, 0.2)  # Wear grows by a like factor from state to state.
_LOG_SCALE_CURVATURE = _Normal(0, 0.4)  # So does its scatter, more loosely.
_LOG_SCALE_GROWTH = _Normal(1, 1)
_LOG_LEVEL_GROWTH = _Normal(0.4, 0.5)  # Of a first measurement, and of one after a repair.
_STANDARDISED_LOC_CHANGE = _Normal(0, 0.5)

# These only keep a parameter within reason where the log says nothing about it.
_STANDARDISED_LOC = _Normal(-1, 2)
_LOG_SCALE = _Normal(0, 5)
_DF_LOGIT = _Normal(-3, 1)  # About 6 degrees of freedom.
_RAW_K = _Normal(0.8, 2)  # A repair leaves about 0.2 of the measurement.

# A starting point puts each state at a quantile of the wear. The worst states are rare where track
# is maintained, so the share of the log that is worse falls geometrically, between these ranges.
_SHARE_WORSE_THAN_BEST = (0.6, 0.9)
_SHARE_WORSE_THAN_WORST = (0.002, 0.1)
_STARTING_CARRY = (0, 1, 0.2)  # The share of the previous measurement in the next, by regime.
# The states start wide enough to overlap, so that gradients can move measurements between them.
_STARTING_SCALE_PER_LOC = 0.7
_LEAST_STARTING_SCALE = 0.01


def negative_log_prior(parameters: Unconstrained) -> Array:
    """Less a constant. It decides most where a log has few cases, as it has of the worst states."""
    return _transition_energy(parameters) + _measurement_energy(parameters)


def _transition_energy(parameters: Unconstrained) -> Array:
    """A repair has one strength for all states, so the common ones tell about the rare."""
    actions, states, _ = parameters.transition_logits.shape
    strength = parameters.repair_strength
    typical_logits = _typical_transition_logits(strength, states)
    return (
        _STRENGTH_OFF_TYPICAL.energy(strength - _typical_strengths(actions))
        + _LOGIT_OFF_TYPICAL.energy(parameters.transition_logits - typical_logits)
        + _INITIAL_LOGIT.energy(parameters.initial_logits)
    )


def _measurement_energy(parameters: Unconstrained) -> Array:
    constrained = parameters.constrained()
    log_size = jnp.log(SPREAD_IN_WEAR * constrained.scale + jnp.abs(constrained.loc))
    log_scale = parameters.log_scale[DETERIORATION]
    return (
        _LOG_WEAR_CURVATURE.energy(jnp.diff(log_size[DETERIORATION], 2))
        + _LOG_SCALE_CURVATURE.energy(jnp.diff(log_scale, 2))
        + _LOG_SCALE_GROWTH.energy(jnp.diff(log_scale))
        + _LOG_LEVEL_GROWTH.energy(jnp.diff(log_size[(INITIAL, REPAIR), :]))
        + _STANDARDISED_LOC_CHANGE.energy(jnp.diff(parameters.standardised_loc))
        + _STANDARDISED_LOC.energy(parameters.standardised_loc)
        + _LOG_SCALE.energy(parameters.log_scale)
        + _DF_LOGIT.energy(parameters.df_logits)
        + _RAW_K.energy(parameters.raw_k)
    )


def random_start(
    observations: Seen, actions: int, states: int, generator: np.random.Generator
) -> Unconstrained:
    """Typical transitions, with the states at random quantiles of the log's wear."""
    worse_than_worst = np.exp(generator.uniform(*np.log(_SHARE_WORSE_THAN_WORST)))
    worse_than_best = generator.uniform(*_SHARE_WORSE_THAN_BEST)
    levels = 1 - np.geomspace(worse_than_best, worse_than_worst, states)

    regimes = np.minimum(observations.last_action + 1, REPAIR)
    carried = np.array(_STARTING_CARRY)[regimes] * observations.previous
    wear = carried - observations.measurement

    def wear_quantiles(regime: int) -> np.ndarray:
        in_regime = regimes == regime
        return np.quantile(wear[in_regime] if in_regime.any() else wear, levels)

    loc = -np.array([wear_quantiles(regime) for regime in (INITIAL, DETERIORATION, REPAIR)])
    scale = _STARTING_SCALE_PER_LOC * np.abs(loc) + _LEAST_STARTING_SCALE
    strengths = _typical_strengths(actions)
    start = {
        "initial_logits": np.zeros(states),
        "transition_logits": _typical_transition_logits(strengths, states),
        "raw_k": np.full(actions - 1, _RAW_K.mean),
        "standardised_loc": loc / scale,
        "log_scale": np.log(scale),
        "df_logits": np.full(loc.shape, _DF_LOGIT.mean),
        "repair_strength": strengths,
    }
    return Unconstrained(**{name: jnp.asarray(part, jnp.float32) for name, part in start.items()})


def _typical_strengths(actions: int) -> Array:
    """`[A - 1]`, rising evenly to that of the last repair."""
    return jnp.linspace(_STRONGEST_REPAIR, -_STRONGEST_REPAIR, actions - 1)[::-1]


@functools.partial(jax.jit, static_argnames="states")
def _typical_transition_logits(repair_strength: Array, states: int) -> Array:
    """`[A, S, S]`, by action, from and to."""
    improvement = np.arange(states)[:, None] - np.arange(states)
    is_worse = improvement < 0
    further = -improvement - 1
    wear = _LOGIT_OF_WEAR + _LOGIT_PER_FURTHER_WEAR * further
    unrepaired = np.select([is_worse, improvement > 0], [wear, _LOGIT_OF_HEALING], 0)

    harm = _LOGIT_OF_HARM + _LOGIT_PER_FURTHER_HARM * further
    helped = jax.nn.log_softmax(repair_strength[:, None, None] * improvement, where=~is_worse)
    return jnp.concatenate([unrepaired[None], jnp.where(is_worse, harm, helped)])
