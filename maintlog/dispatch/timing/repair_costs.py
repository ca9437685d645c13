"""What repairs cost, discounted to their start. Every array is `[M]`."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array


class RepairCosts(NamedTuple):
    """Each repair's cost with its downtime, and the discount over its duration."""

    preventive: Array
    corrective: Array
    after_preventive: Array
    after_corrective: Array
    downtime: Array
    discount: Array

    @classmethod
    def of(cls, params: Any) -> "RepairCosts":
        """From the environment's `Params`."""
        pm, cm = (params.discount**time for time in (params.pm_time, params.cm_time))
        forever = params.downtime_cost / (1 - params.discount)
        return cls(
            params.pm_cost + forever * (1 - pm),
            params.cm_cost + forever * (1 - cm),
            pm,
            cm,
            params.downtime_cost,
            params.discount,
        )

    def every(self, stride: int) -> "RepairCosts":
        """Where `stride` periods count as one."""
        discount = self.discount**stride
        share = (1 - discount) / (1 - self.discount)
        return self._replace(discount=discount, downtime=self.downtime * share)

    def repairs(self, new: Array) -> tuple[Array, Array]:
        """All cost from the start of each kind of repair on, given that of a `new` asset."""
        return (
            self.preventive + self.after_preventive * new,
            self.corrective + self.after_corrective * new,
        )

    def renewals(self, new: Array) -> tuple[Array, Array]:
        """Like `repairs`, but a failed asset is left down where that is cheaper."""
        preventive, corrective = self.repairs(new)
        return preventive, jnp.minimum(corrective, self.downtime / (1 - self.discount))

    def run_out(self, hazard: Array, following: Array) -> Array:
        """The cost of waiting, at a constant `hazard`, for a state that costs `following`."""
        return self.discount * hazard * following / (1 - self.discount + self.discount * hazard)
