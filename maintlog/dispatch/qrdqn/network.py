"""The quantile network that nQR-DDQN trains (thesis section 7.4.3), and its inputs."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from maintlog.core.environment import flat_features
from maintlog.dispatch.problem.environment import Observation
from maintlog.dispatch.problem.variants import added_fields
from maintlog.dispatch.wear.degradation import ALERT, FAILED, HEALTHY

# A time `t` enters as `t / (t + scale)`, which tells apart the times that are near `scale` periods.
_ALERT_AGE_SCALES = (2, 8, 32)
_HEALTHY_AGE_SCALE = 64
_BUSY_SCALE = 2


def features(seen: Observation) -> Array:
    """Encodes an observation as a vector, for a network that directs one engineer.

    There are nine blocks of `M` numbers: alert, failed, the engineer's location, an alert there, a
    failure there, an alert's age on three scales, and a healthy asset's age. Whether the engineer
    is repairing, and for how long they are busy, follow. All of these lie between 0 and 1. Last
    come the numbers of `extra`, and of any field that a variant has added, as they are.

    Args:
        seen: The observation of one episode, with no batch axis.

    Returns:
        `float32[9 M + 2 K + E]`, for `K` engineers and `E` numbers that a variant adds.
    """
    import chex  # Slow to import, and the other policies do not need it.

    chex.assert_rank([seen.status, seen.location], 1)
    chex.assert_equal_shape([seen.status, seen.periods])
    chex.assert_equal_shape([seen.location, seen.busy, seen.repairing])
    alert = seen.status == ALERT
    failed = seen.status == FAILED
    healthy = seen.status == HEALTHY
    here = jnp.arange(len(seen.status)) == seen.location[0]
    flags = [alert, failed, here, here & alert, here & failed]
    alert_ages = [alert * seen.periods / (seen.periods + scale) for scale in _ALERT_AGE_SCALES]
    healthy_age = healthy * seen.periods / (seen.periods + _HEALTHY_AGE_SCALE)
    engineer = [seen.repairing, seen.busy / (seen.busy + _BUSY_SCALE)]
    return jnp.concatenate([*flags, *alert_ages, healthy_age, *engineer, _added_features(seen)])


def paper_features(observation: Observation, horizon: int) -> Array:
    """The thesis's `3M + 2` inputs: statuses, times over the horizon, the location, ι and δ.

    What a variant has added to the observation follows them.
    """
    status = jnp.minimum(observation.status, FAILED)
    age = jnp.minimum(observation.periods, horizon) * (observation.status < FAILED)
    here = jax.nn.one_hot(observation.location[0], len(status))
    engineer = [observation.repairing, observation.busy]
    return jnp.concatenate([status, age / horizon, here, *engineer, _added_features(observation)])


def _added_features(observation: Observation) -> Array:
    return flat_features(added_fields(observation))


class QuantileNetwork(nn.Module):
    """Maps an observation to `[quantiles, M + 1]` returns.

    Attributes:
        widths: Of the hidden layers.
        quantiles: Of each action's return.
        paper_horizon: If not 0, the thesis's form: its inputs, with times divided by this, and a
            linear first layer. Otherwise `features`, and a duelling head.
    """

    widths: tuple[int, ...]
    quantiles: int
    paper_horizon: int = 0

    @nn.compact
    def __call__(self, observation: Observation) -> Array:
        actions = len(observation.status) + 1
        is_paper = self.paper_horizon > 0
        if is_paper:
            hidden = paper_features(observation, self.paper_horizon)
        else:
            hidden = features(observation)
        for layer, width in enumerate(self.widths):
            hidden = nn.Dense(width)(hidden)
            if layer > 0 or not is_paper:
                hidden = nn.relu(hidden)
        if is_paper:
            returns = nn.Dense(actions * self.quantiles)(hidden)
            return returns.reshape(actions, self.quantiles).T
        outputs = nn.Dense(self.quantiles + actions)(hidden)
        state_quantiles, advantages = jnp.split(outputs, [self.quantiles])
        return state_quantiles[:, None] + advantages - advantages.mean()
