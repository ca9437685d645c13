"""What a learner is trained on: a problem, its environment, and any extra inputs of a variant."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from maintlog.core.environment import Environment, Level, PyTree, flat_features
from maintlog.core.errors import InputError
from maintlog.core.keys import seed_key
from maintlog.core.settings import Count, Settings
from maintlog.io.config import as_dict, validate
from maintlog.io.runs.directory import Run
from maintlog.railway.pomdp.belief import Seen
from maintlog.railway.pomdp.environment import Track, choose_environment, make_params
from maintlog.railway.pomdp.problem import Problem

_STOCK_FIELDS = frozenset(Seen._fields) - {"extra"}


@dataclasses.dataclass(frozen=True)
class _Extension(Settings):
    """The key that a run's recorded problem gains if its variant extends the observation."""

    extra_features: Count


@dataclasses.dataclass(frozen=True)
class Scenario:
    """A problem and the environment that plays it.

    Attributes:
        problem: The model, the rewards and the horizon.
        env: The problem's `Track`, or a researcher's variant of it.
        extra_features: How many numbers the variant adds to an observation.
    """

    problem: Problem
    env: Environment
    extra_features: int = 0

    @staticmethod
    def of(problem: Problem, variant: Environment | None) -> "Scenario":
        env = choose_environment(problem, variant)
        if variant is None:
            return Scenario(problem, env)

        def first_extra_features(params: PyTree, key: Array) -> Array:
            state = env.reset(params, key)
            return _extra_features(env.observe(params, state, Level.OBSERVED))

        shape = jax.eval_shape(first_extra_features, make_params(problem), seed_key(0))
        return Scenario(problem, env, shape.size)

    @staticmethod
    def of_run(run: Run) -> "Scenario":
        """What a run has recorded. The environment is the stock one, as a policy needs none."""
        file = run.path / "run.json"
        recorded = dict(run.identity.problem)
        extra_features = 0
        if "extra_features" in recorded:
            extension = {"extra_features": recorded.pop("extra_features")}
            extra_features = validate(_Extension, extension, file).extra_features
        problem = validate(Problem, recorded, file)
        return Scenario(problem, Track.of(problem), extra_features)

    def record(self) -> dict[str, Any]:
        """The plain data that `of_run` reads back."""
        if not self.extra_features:
            return as_dict(self.problem)
        return as_dict(self.problem) | as_dict(_Extension(self.extra_features))

    def extra_inputs(self, observation: Seen) -> Array:
        """`[extra_features]` inputs from one observation. A learner that had none ignores any."""
        if not self.extra_features:
            return jnp.zeros(0)
        features = _extra_features(observation)
        self.check_extra_features(len(features))
        return features

    def check_extra_features(self, observed: int) -> None:
        """Refuses observations that do not have the extra features that the learner reads."""
        if self.extra_features not in (0, observed):
            raise InputError(
                f"the policy was trained with {self.extra_features} extra features, but the "
                f"observation has {observed}; evaluate it on its own variant, with env= or --env"
            )


def _extra_features(observation: Seen) -> Array:
    """All that an observation has beyond the stock fields: `extra`, and any fields of its own."""
    fields = observation._asdict()
    return flat_features([value for name, value in fields.items() if name not in _STOCK_FIELDS])
