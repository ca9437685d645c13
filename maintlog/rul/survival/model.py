"""The default model: the age model's hazard, corrected by the learners that have earned a say."""

import dataclasses
import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from maintlog.core.environment import PyTree
from maintlog.core.errors import listing
from maintlog.rul.data import faults
from maintlog.rul.data.lives import Lives, Schema
from maintlog.rul.distribution import INTERVAL, SurvivalCurves
from maintlog.rul.drift.model import HistoryModel
from maintlog.rul.method import ANY
from maintlog.rul.survival import network, stacking, transfer, trees
from maintlog.rul.survival.config import SurvivalConfig
from maintlog.rul.survival.experts import Experts
from maintlog.rul.survival.stacking import DRIFT, FLOOR, NETWORK
from maintlog.rul.survival.statistics import Findings

OWN_WEIGHTS = ("hazard", "forests", "stack")
"""The weights that a run of the drift networks alone does not have."""

_UNFAMILIAR = 0.5  # A level this share of the trained range outside it is unlike any seen.
_UNSEEN_SHARE = 0.05  # If more lives than this outlast the oldest age, their ends are unknown.


@dataclasses.dataclass(frozen=True)
class SurvivalModel:
    """An `Estimator`. A user's `module` stands in for the drift networks' `Member`."""

    config: SurvivalConfig
    cap: float
    fitted: Findings
    module: nn.Module | None = None

    @functools.cached_property
    def drift(self) -> HistoryModel | None:
        if self.fitted.drift is None:
            return None
        return HistoryModel(self.config, self.cap, self.fitted.drift, self.module)

    @property
    def adapted(self) -> bool:
        """Whether it is for another fleet than it learned from, where only drift carries over."""
        return self.drift is not None and self.fitted.signs is None

    @property
    def sensors(self) -> list[int]:
        """The places among the inputs of those that some learner sees."""
        seeing = self.fitted.signs or self.fitted.drift
        return list(seeing.sensors) if seeing else []

    def initial_weights(self, key: Array) -> PyTree:
        weights = self.drift.initial_weights(key) if self.drift else {"errors": jnp.zeros(1)}
        if signs := self.fitted.signs:
            member = network.HazardNetwork(self.config.hazard.width)
            keys = jax.random.split(jax.random.fold_in(key, 1), self.config.members)
            blank = jnp.zeros((1, len(signs.owners)))
            weights["hazard"] = jax.vmap(lambda key: member.init(key, blank))(keys)
        return weights

    def fitted_shapes(self) -> dict[str, PyTree]:
        shapes: dict[str, PyTree] = {"stack": stacking.blank_weights()}
        if self.fitted.signs and self.config.trees.rounds:
            shapes["forests"] = trees.tree_shapes(self.config.trees)
        return shapes

    def uses_sensors(self, weights: PyTree) -> bool:
        """False if this is the age model."""
        return self.adapted or bool(weights["stack"][DRIFT:FLOOR].any())

    def describe(self, weights: PyTree, schema: Schema) -> list[str]:
        """Says so if this is the age model, and if many lives outlast the oldest age seen."""
        age, notes = self.fitted.age, []
        if not self.uses_sensors(weights):
            attributes = list(dict.fromkeys(schema.inputs[one].column for one in age.columns))
            basis = "age and " + listing(attributes) if attributes else "age alone"
            finding = ", in which the risk does not change with age" * (age.shapes == (1,))
            notes.append(
                f"no sensor helps on held-out units, so forecasts go by {basis}: "
                f"this is the age model{finding}"
            )
        if (unseen := age.unseen_share()) > _UNSEEN_SHARE:
            notes.append(
                f"about {unseen:.0%} of lives outlast the oldest age seen, {age.oldest:,.4g}; "
                "what lies past it is not known, and rests on the fitted tail"
            )
        return notes

    def forecast(
        self, weights: PyTree, lives: Lives, rows: np.ndarray, out_of_fold: np.ndarray | None = None
    ) -> SurvivalCurves:
        """An unusable row has the forecast of the last usable one, given that the unit ran on.

        Before the first usable row, a life has the age model's.
        """
        age_model, times = self.fitted.age, self.fitted.times
        lives, source = self._screen(weights, lives, rows)
        sensed, life, age = source >= 0, lives.life[rows], lives.age[rows]
        source = np.where(sensed, source, rows)
        asked = np.full(len(rows), ANY) if out_of_fold is None else out_of_fold[life]
        unfamiliar = (age > age_model.oldest) | self._out_of_range(lives.values[source])

        hazards, alike = self._by_age(lives, source), None
        if sensed.any() and self.drift and self.adapted:
            hazards[sensed], alike = transfer.forecast(
                self.drift, weights, lives, source[sensed], asked[sensed], times
            )
        elif sensed.any():
            experts = self.experts(weights, lives, source[sensed], asked[sensed], hazards[sensed])
            hazards[sensed] = experts.cumulative_hazards()
            unfamiliar[sensed] |= self._unlike_training(experts.signs)
        curves = SurvivalCurves.of(times, hazards, self.cap)
        rul = np.minimum(curves.rul + self.fitted.delay, self.cap)
        if alike is not None:
            rul[sensed] = alike

        curves = dataclasses.replace(curves, rul=rul).after(age - lives.age[source])
        outlasting = age + curves.quantile(INTERVAL[1]) > age_model.oldest
        open_ended = outlasting & ~sensed & (age_model.unseen_share() > _UNSEEN_SHARE)
        return dataclasses.replace(curves, unfamiliar=unfamiliar, open_ended=open_ended)

    def effects(self, weights: PyTree, lives: Lives, rows: np.ndarray) -> np.ndarray:
        """By the drift networks if they have much say; else by making each sensor's signs usual."""
        effects = np.zeros((len(rows), len(lives.schema.inputs)))
        lives, source = self._screen(weights, lives, rows)
        if not (sensed := source >= 0).any():
            return effects
        rows, say = source[sensed], weights["stack"].sum(axis=1)
        if self.drift and (self.adapted or say[DRIFT] >= say[NETWORK:FLOOR].sum() / 2):
            effects[sensed] = self.drift.effects(weights, lives, rows)
            return effects

        experts = self.experts(weights, lives, rows, np.full(len(rows), ANY))
        signs, scaling = self.fitted.signs, self.fitted.scaling
        assert signs
        assert scaling

        def life_left(seen: np.ndarray) -> np.ndarray:
            hazards = dataclasses.replace(experts, signs=seen).cumulative_hazards()
            return SurvivalCurves.of(self.fitted.times, hazards, self.cap).rul

        actual, usual = life_left(experts.signs), np.array(scaling.medians, np.float32)
        for column in signs.sensors:
            without = np.where(signs.owners == column, usual, experts.signs)
            effects[sensed, column] = actual - life_left(without)
        return effects

    def experts(
        self,
        weights: PyTree,
        lives: Lives,
        rows: np.ndarray,
        asked: np.ndarray,
        by_age: np.ndarray | None = None,
    ) -> Experts:
        """At usable `rows` of `lives` without faults. See `Experts`."""
        assert self.fitted.signs
        by_age = self._by_age(lives, rows) if by_age is None else by_age
        parts = self.config.hazard, self.fitted, self.drift, weights
        return Experts(*parts, lives, rows, asked, self.fitted.signs.at(lives, rows), by_age)

    def _screen(self, weights: PyTree, lives: Lives, rows: np.ndarray) -> tuple[Lives, np.ndarray]:
        """The lives with faults and gaps mended; and the last usable row up to each, or -1.

        A row is usable if it has a sensor's value, and most of its values are sound.
        """
        found = faults.find_faults(lives, self.fitted.limits)
        sound = faults.without_faults(lives, found)
        values = np.sum(~np.isnan(sound.values[:, self.sensors]), axis=1)
        usable = (values > np.sum(found[:, self.sensors], axis=1)) & self.uses_sensors(weights)
        imputer = self.fitted.imputer
        return imputer(sound) if imputer else sound, sound.latest(usable)[rows]

    def _by_age(self, lives: Lives, rows: np.ndarray) -> np.ndarray:
        """`[rows, T]` cumulative hazards."""
        pace = self.fitted.age.pace(lives)[lives.life[rows]]
        return self.fitted.age.ahead(lives.age[rows], pace, self.fitted.times)

    def _out_of_range(self, values: np.ndarray) -> np.ndarray:
        """`bool[rows]`: whether a sound reading or an attribute is far from all in training."""
        far = np.zeros(len(values), bool)
        for column in {*self.sensors, *self.fitted.age.columns}:
            far |= np.abs(self.fitted.limits[column].excess(values[:, column])) > 1
        return far

    def _unlike_training(self, signs: np.ndarray) -> np.ndarray:
        """`bool[rows]`: whether a recent level, given the other sensors', is unlike any seen."""
        assert self.fitted.signs
        assert self.fitted.scaling
        extremes = np.array([self.fitted.scaling.lows, self.fitted.scaling.highs])
        (low, high), levels = map(self.fitted.signs.levels, (extremes, signs))
        margin = _UNFAMILIAR * (high - low)
        return ((levels < low - margin) | (levels > high + margin)).any(axis=1)
