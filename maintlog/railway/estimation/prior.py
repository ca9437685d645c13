"""What a fit assumes of a track before it sees the log, and where its search starts."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from maintlog.railway.estimation.parameters import SPREAD_IN_WEAR, Unconstrained
from maintlog.railway.pomdp.belief import DETERIORATION, INITIAL, REPAIR, Seen

# The prior. Its two strengths were chosen on simulated logs of 500 sections.
_WEAR_CURVATURE_SD = 0.1  # Of the second differences of log-wear over the states.
_PSEUDO_COUNTS = 30.0  # Typical transitions that are added for each action and state.

# Logits of typical transitions. Wear is slow and does not undo itself, and repairs help.
_LOGIT_PER_STATE_WORN = -2.5
_LOGIT_OF_HEALING = -5.0
_LOGIT_PER_STATE_OFF_TARGET = -0.7
_LOGIT_OF_HARMFUL_REPAIR = -3.0

# A starting point puts each state at a quantile of the wear. The worst states are rare where track
# is maintained, so the share of the log that is worse falls geometrically, between these ranges.
_SHARE_WORSE_THAN_BEST = (0.6, 0.9)
_SHARE_WORSE_THAN_WORST = (0.002, 0.1)
_STARTING_CARRY = (0, 1, 0.2)  # The share of the previous measurement in the next, by regime.
_STARTING_RAW_K = 0.8  # It gives the `k` of 0.2 that is assumed above.
_STARTING_DF_LOGIT = -3.0  # About 6 degrees of freedom.
# The states start wide enough to overlap, so that gradients can move measurements between them.
_STARTING_SCALE_PER_LOC = 0.7
_LEAST_STARTING_SCALE = 0.01


@jax.jit
def negative_log_prior(parameters: Unconstrained) -> Array:
    """Without a prior, the rare worst states merge and a common one is split in two.

    It has wear grow by a like factor from each state to the next, and puts a Dirichlet around
    typical transitions.
    """
    constrained = parameters.constrained()
    scale = constrained.scale[DETERIORATION]
    wear_rate = SPREAD_IN_WEAR * scale + jnp.abs(constrained.loc[DETERIORATION])
    log_wear = jnp.log(jnp.stack([scale, wear_rate]))
    curvature_penalty = jnp.sum(jnp.diff(log_wear, 2) ** 2) / (2 * _WEAR_CURVATURE_SD**2)

    actions, states, _ = parameters.transition_logits.shape
    typical = jax.nn.softmax(_typical_transition_logits(actions, states))
    log_transition = jax.nn.log_softmax(parameters.transition_logits)
    return curvature_penalty - _PSEUDO_COUNTS * jnp.sum(typical * log_transition)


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
    start = {
        "initial_logits": np.zeros(states),
        "transition_logits": _typical_transition_logits(actions, states),
        "raw_k": np.full(actions - 1, _STARTING_RAW_K),
        "standardised_loc": loc / scale,
        "log_scale": np.log(scale),
        "df_logits": np.full(loc.shape, _STARTING_DF_LOGIT),
    }
    return Unconstrained(**{name: jnp.asarray(part, jnp.float32) for name, part in start.items()})


def _typical_transition_logits(actions: int, states: int) -> np.ndarray:
    """`[A, S, S]`. Each repair undoes a larger share of the wear, and the last undoes all."""
    origin = np.arange(states)[:, None]
    improvement = origin - np.arange(states)
    logits = [np.where(improvement > 0, _LOGIT_OF_HEALING, _LOGIT_PER_STATE_WORN * -improvement)]
    for action in range(1, actions):
        target = action * origin / (actions - 1)
        helpful = _LOGIT_PER_STATE_OFF_TARGET * np.abs(improvement - target)
        logits.append(np.where(improvement < 0, _LOGIT_OF_HARMFUL_REPAIR, helpful))
    return np.stack(logits)
