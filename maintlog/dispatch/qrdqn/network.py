"""The quantile network that nQR-DDQN trains (thesis section 7.4.3)."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from maintlog.dispatch.problem.environment import Observation
from maintlog.dispatch.wear.degradation import ALERT, FAILED, HEALTHY


def paper_features(seen: Observation, horizon: int) -> Array:
    """The thesis's `3M + 2` inputs: statuses, times over the horizon, the location, ι and δ."""
    timed = jnp.minimum(seen.periods, horizon) * (seen.status < FAILED)
    here = jax.nn.one_hot(seen.location[0], len(seen.status))
    return jnp.concatenate(
        [jnp.minimum(seen.status, FAILED), timed / horizon, here, seen.repairing, seen.busy]
    )


def features(seen: Observation) -> Array:
    """A vector of inputs between 0 and 1, with ages on several scales, for one engineer."""
    alert, failed, healthy = (seen.status == status for status in (ALERT, FAILED, HEALTHY))
    here = jnp.arange(len(seen.status)) == seen.location[0]
    ages = [alert * seen.periods / (seen.periods + scale) for scale in (2, 8, 32)]
    others = [
        healthy * seen.periods / (seen.periods + 64),
        seen.repairing,
        seen.busy / (seen.busy + 2),
    ]
    return jnp.concatenate([alert, failed, here, here & alert, here & failed, *ages, *others])


class QuantileNetwork(nn.Module):
    """Maps an observation to `[quantiles, M + 1]` returns.

    Attributes:
        widths: Of the hidden layers.
        quantiles: Of each action's return.
        paper_horizon: If not 0, the thesis's form: its inputs, with times divided by this, and a
            linear first layer. Otherwise `features`, and a state value apart from advantages.
    """

    widths: tuple[int, ...]
    quantiles: int
    paper_horizon: int = 0

    @nn.compact
    def __call__(self, seen: Observation) -> Array:
        actions = len(seen.status) + 1
        hidden = paper_features(seen, self.paper_horizon) if self.paper_horizon else features(seen)
        for layer, width in enumerate(self.widths):
            hidden = nn.Dense(width)(hidden)
            hidden = hidden if self.paper_horizon and layer == 0 else nn.relu(hidden)
        if self.paper_horizon:
            return nn.Dense(actions * self.quantiles)(hidden).reshape(actions, self.quantiles).T
        spread, advantages = jnp.split(nn.Dense(self.quantiles + actions)(hidden), [self.quantiles])
        return spread[:, None] + advantages - advantages.mean()
