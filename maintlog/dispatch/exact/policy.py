"""A policy that is a table over the engineer's location and every asset's condition."""

import dataclasses
import math
from typing import Literal, NoReturn

import jax.numpy as jnp
import numpy as np
from jax import Array

from maintlog.core.environment import Level, PyTree
from maintlog.core.errors import InputError
from maintlog.core.policy import Policy
from maintlog.core.settings import Settings
from maintlog.dispatch.problem.environment import Observation, Params
from maintlog.io.runs.trainable import Trainable

NOT_TRAINED = "an exact policy is not trained; use dispatch solve"


@dataclasses.dataclass(frozen=True)
class Exact(Settings):
    """The config that `dispatch solve` saves.

    Attributes:
        method: Names the method in a config file.
        information: Whether the table is over observed statuses, or over hidden states.
        ages: For each asset, how many ages of each of its states before failure are told apart.
    """

    method: Literal["exact"] = "exact"
    information: Literal["alerts", "full"] = "alerts"
    ages: tuple[tuple[int, ...], ...] = ()


class ExactMethod(Trainable[Policy]):
    """Restores the table that `solve` has saved."""

    def __init__(self, config: Exact) -> None:
        self.config = config
        self.sizes = [sum(ages) + 1 for ages in config.ages]

    def initial_weights(self, key: Array) -> PyTree:
        return {"actions": jnp.zeros((len(self.sizes), math.prod(self.sizes)), jnp.int8)}

    def phases(self, optimiser: object) -> NoReturn:
        raise InputError(NOT_TRAINED)

    def restored(self, name: str, weights: PyTree) -> Policy:
        sees_hidden_states = self.config.information == "full"
        sizes = np.array(self.sizes)
        strides = sizes.prod() // sizes.cumprod()
        # Two more states, failed and under repair, have one age each and share the last condition.
        states = 2 + max(map(len, self.config.ages))
        age_counts = np.ones((len(sizes), states), int)
        for asset, ages in enumerate(self.config.ages):
            age_counts[asset, : len(ages)] = ages
        first_conditions = np.minimum(age_counts.cumsum(axis=1) - age_counts, sizes[:, None] - 1)

        def act(
            weights: PyTree, params: Params, memory: PyTree, observation: Observation, key: Array
        ) -> tuple[Array, PyTree]:
            if sees_hidden_states:
                state, age = observation.wear.state, observation.wear.age
            else:
                state, age = observation.status, observation.periods
            entries = jnp.arange(len(state)), state
            lumped_age = jnp.minimum(age, jnp.asarray(age_counts)[entries] - 1)
            conditions = jnp.asarray(first_conditions)[entries] + lumped_age
            column = jnp.sum(conditions * strides)
            pick = weights["actions"][observation.location, column].astype(jnp.int32)
            return jnp.where(observation.busy == 0, pick, observation.location), memory

        level = Level.FULL if sees_hidden_states else Level.MODEL
        return Policy(name, act, weights=weights, level=level)
