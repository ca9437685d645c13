"""What repairs cost, discounted to their start."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array


class RepairCosts(NamedTuple):
    """The costs that decide when to repair each asset.

    Attributes:
        preventive: `[M]`, the cost of a preventive repair, with its discounted downtime.
        corrective: `[M]`, the cost of a corrective repair, with its discounted downtime.
        preventive_discount: `[M]`, the discount over the duration of a preventive repair.
        corrective_discount: `[M]`, the discount over the duration of a corrective repair.
        downtime: `[M]`, the cost of a period spent failed.
        discount: The discount over one period.
    """

    preventive: Array
    corrective: Array
    preventive_discount: Array
    corrective_discount: Array
    downtime: Array
    discount: Array

    @classmethod
    def of(cls, params: Any) -> "RepairCosts":
        """From the environment's `Params`."""
        preventive_discount = params.discount**params.pm_time
        corrective_discount = params.discount**params.cm_time
        down_for_ever = params.downtime_cost / (1 - params.discount)
        return cls(
            preventive=params.pm_cost + down_for_ever * (1 - preventive_discount),
            corrective=params.cm_cost + down_for_ever * (1 - corrective_discount),
            preventive_discount=preventive_discount,
            corrective_discount=corrective_discount,
            downtime=params.downtime_cost,
            discount=params.discount,
        )

    def per_stride(self, stride: int) -> "RepairCosts":
        """The same costs, where `stride` periods count as one."""
        discount = self.discount**stride
        discounted_periods = (1 - discount) / (1 - self.discount)
        return self._replace(discount=discount, downtime=self.downtime * discounted_periods)

    def repair_values(self, new_asset_value: Array) -> tuple[Array, Array]:
        """`[M]`: all cost from the start of a preventive repair on, and of a corrective one."""
        preventive = self.preventive + self.preventive_discount * new_asset_value
        corrective = self.corrective + self.corrective_discount * new_asset_value
        return preventive, corrective

    def stopping_values(self, new_asset_value: Array) -> tuple[Array, Array]:
        """`[M]`: all cost from a renewal on, and from a failure, which need not be repaired."""
        preventive, corrective = self.repair_values(new_asset_value)
        down_for_ever = self.downtime / (1 - self.discount)
        return preventive, jnp.minimum(corrective, down_for_ever)

    def waiting_value(self, hazard: Array, next_value: Array) -> Array:
        """The cost of waiting, at a constant `hazard`, for a state that costs `next_value`."""
        return self.discount * hazard * next_value / (1 - self.discount + self.discount * hazard)
