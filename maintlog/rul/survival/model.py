"""The default model: the age model's hazard, corrected by learners as far as they have helped."""

import dataclasses
import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from maintlog.core.environment import PyTree
from maintlog.core.errors import listing
from maintlog.rul.data.faults import blanked, find_faults
from maintlog.rul.data.lives import NO_ROW, Lives, Schema, column_names
from maintlog.rul.distribution import INTERVAL, SurvivalCurves
from maintlog.rul.drift.model import HistoryModel
from maintlog.rul.method import Estimator, members_at
from maintlog.rul.survival import network, stacking, transfer, trees
from maintlog.rul.survival.config import SurvivalConfig
from maintlog.rul.survival.experts import Experts
from maintlog.rul.survival.stacking import DRIFT, FLOOR, NETWORK
from maintlog.rul.survival.statistics import Statistics

SURVIVAL_ONLY_WEIGHTS = ("hazard", "forests", "stack")
"""The weights that a run of the drift networks alone does not have."""

_HAZARD_STREAM = 1  # The drift networks start from the key itself.
_UNFAMILIAR = 0.5  # A level this share of the trained range outside it is unlike any seen.
_UNSEEN_SHARE = 0.05  # If more lives than this outlast the oldest age, their ends are unknown.


@dataclasses.dataclass(frozen=True)
class SurvivalModel(Estimator):
    """The default model: a survival curve at each reading.

    It starts from a Weibull regression on age and attributes. Drift networks, hazard networks and
    boosted trees each give a log hazard for the intervals ahead. These are stacked by their
    out-of-fold likelihood, and are left out unless together they clearly beat the age model.

    Attributes:
        config: The learners and their training.
        cap: Remaining life is predicted up to this, in the time unit.
        fitted: The age model, and the scales and limits that were found in the data.
        module: Your own network as one of Linen, or None. It stands in for each of the drift
            networks, as `HistoryModel` states.
    """

    config: SurvivalConfig
    cap: float
    fitted: Statistics
    module: nn.Module | None = None

    @functools.cached_property
    def drift(self) -> HistoryModel | None:
        """The drift networks, if the data allows any."""
        if self.fitted.drift is None:
            return None
        return HistoryModel(self.config, self.cap, self.fitted.drift, self.module)

    @property
    def adapted(self) -> bool:
        """Whether it is for another fleet than it learned from, where only drift carries over."""
        return self.drift is not None and self.fitted.signs is None

    @property
    def sensors(self) -> list[int]:
        """The indices, among the inputs, of those that some learner sees."""
        preprocessing = self.fitted.signs or self.fitted.drift
        return list(preprocessing.sensors) if preprocessing else []

    def initial_weights(self, key: Array) -> PyTree:
        """Those of the drift networks, and fresh `hazard` networks, as far as it has either."""
        weights = self.drift.initial_weights(key) if self.drift else {"errors": jnp.zeros(1)}
        if covariates := self.fitted.signs:
            own_key = jax.random.fold_in(key, _HAZARD_STREAM)
            sizes = self.config.members, len(covariates.owners)
            weights["hazard"] = network.initial_members(self.config.hazard, *sizes, own_key)
        return weights

    def fitted_shapes(self) -> dict[str, PyTree]:
        """The `stack` of the age model alone, and blank `forests` if it has trees."""
        shapes: dict[str, PyTree] = {"stack": stacking.age_model_weights()}
        if self.fitted.signs and self.config.trees.rounds:
            shapes["forests"] = trees.blank_forests(self.config.trees)
        return shapes

    def uses_sensors(self, weights: PyTree) -> bool:
        """False if these trained `weights` leave the age model alone."""
        return self.adapted or bool(weights["stack"][DRIFT:FLOOR].any())

    def describe(self, weights: PyTree, schema: Schema) -> list[str]:
        """Says what forecasts rest on, where that is less than a user might think.

        Args:
            weights: Of a finished training.
            schema: Names the model's inputs.

        Returns:
            A note if this is the age model, and one if many lives outlast the oldest age seen.
        """
        age_model = self.fitted.age
        notes = []
        if not self.uses_sensors(weights):
            attributes = column_names(schema.inputs_at(age_model.columns))
            basis = f"age and {listing(attributes)}" if attributes else "age alone"
            note = f"no sensor helps on held-out units, so forecasts go by {basis}"
            note += ": this is the age model"
            if age_model.shapes == (1,):
                note += ", in which the risk does not change with age"
            notes.append(note)
        if (unseen := age_model.unseen_share()) > _UNSEEN_SHARE:
            notes.append(
                f"about {unseen:.0%} of lives outlast the oldest age seen, "
                f"{age_model.oldest:,.4g}; what lies past it is not known, and rests on the "
                "fitted tail"
            )
        return notes

    def forecast(
        self, weights: PyTree, lives: Lives, rows: np.ndarray, out_of_fold: np.ndarray | None = None
    ) -> SurvivalCurves:
        """The curves at `[R]` `rows`, by each life's `out_of_fold` member or the mean of all.

        An unusable row has the forecast of the last usable one, given that the unit ran on. Before
        the first usable row, a life has the age model's.
        """
        age_model, times = self.fitted.age, self.fitted.times
        lives, last_usable = self._screen(weights, lives, rows)
        sensed = last_usable != NO_ROW
        basis = np.where(sensed, last_usable, rows)
        member = members_at(lives, rows, out_of_fold)[sensed]
        age = lives.age[rows]
        unfamiliar = (age > age_model.oldest) | self._out_of_range(lives.values[basis])

        hazards = self._by_age(lives, basis)
        rul_if_alike = None
        if sensed.any() and self.drift and self.adapted:
            hazards[sensed], rul_if_alike = transfer.forecast(
                self.drift, weights, lives, basis[sensed], member, times
            )
        elif sensed.any():
            experts = self.experts(weights, lives, basis[sensed], member, hazards[sensed])
            hazards[sensed] = experts.cumulative_hazards()
            unfamiliar[sensed] |= self._unlike_training(experts.covariates)

        curves = SurvivalCurves.of(times, hazards, self.cap)
        rul = np.minimum(curves.rul + self.fitted.delay, self.cap)
        if rul_if_alike is not None:
            rul[sensed] = rul_if_alike
        curves = dataclasses.replace(curves, rul=rul).after(age - lives.age[basis])

        may_outlast_all = age + curves.quantile(INTERVAL[1]) > age_model.oldest
        open_ended = may_outlast_all & ~sensed & (age_model.unseen_share() > _UNSEEN_SHARE)
        return dataclasses.replace(curves, unfamiliar=unfamiliar, open_ended=open_ended)

    def effects(self, weights: PyTree, lives: Lives, rows: np.ndarray) -> np.ndarray:
        """`[R, inputs]`: what each input adds to the life left at `[R]` `rows`, in the time unit.

        It is the drift networks' integrated gradient if they have a third of the learners' weight,
        and else found by occlusion.
        """
        effects = np.zeros((len(rows), len(lives.schema.inputs)))
        lives, last_usable = self._screen(weights, lives, rows)
        sensed = last_usable != NO_ROW
        if not sensed.any():
            return effects
        by_expert = weights["stack"].sum(axis=1)
        if self.drift and (self.adapted or by_expert[DRIFT] >= by_expert[NETWORK:FLOOR].sum() / 2):
            effects[sensed] = self.drift.effects(weights, lives, last_usable[sensed])
        else:
            effects[sensed] = self._occlusion(weights, lives, last_usable[sensed])
        return effects

    def experts(
        self,
        weights: PyTree,
        lives: Lives,
        rows: np.ndarray,
        member: np.ndarray,
        by_age: np.ndarray | None = None,
    ) -> Experts:
        """The parts of the model, ready to forecast.

        Args:
            weights: With calibrated drift networks.
            lives: Without faulty readings.
            rows: `[R]`, indices of usable readings.
            member: `[R]`, the member to ask at each, or -1 for the mean of all.
            by_age: `[R, T]`, the age model's cumulative hazards, if they are at hand.

        Returns:
            The experts at those rows.
        """
        assert self.fitted.signs
        return Experts(
            settings=self.config.hazard,
            fitted=self.fitted,
            drift=self.drift,
            weights=weights,
            lives=lives,
            rows=rows,
            member=member,
            covariates=self.fitted.signs.at(lives, rows),
            by_age=self._by_age(lives, rows) if by_age is None else by_age,
        )

    def _occlusion(self, weights: PyTree, lives: Lives, rows: np.ndarray) -> np.ndarray:
        """`[R, inputs]`: the life left, less what it would be with a sensor at its medians."""
        assert self.fitted.signs
        assert self.fitted.scaling
        experts = self.experts(weights, lives, rows, members_at(lives, rows, None))

        def life_left(covariates: np.ndarray) -> np.ndarray:
            hazards = dataclasses.replace(experts, covariates=covariates).cumulative_hazards()
            return SurvivalCurves.of(self.fitted.times, hazards, self.cap).rul

        actual = life_left(experts.covariates)
        medians = np.array(self.fitted.scaling.medians, np.float32)
        effects = np.zeros((len(rows), len(lives.schema.inputs)))
        for sensor in self.sensors:
            occluded = np.where(self.fitted.signs.owners == sensor, medians, experts.covariates)
            effects[:, sensor] = actual - life_left(occluded)
        return effects

    def _screen(self, weights: PyTree, lives: Lives, rows: np.ndarray) -> tuple[Lives, np.ndarray]:
        """The lives with faults and gaps mended; and the last usable row up to each, or `NO_ROW`.

        A row is usable if it has a sensor's value, and at least half of its values are sound.
        """
        faults = find_faults(lives, self.fitted.limits)
        lives = blanked(lives, faults)
        sound_values = np.sum(~np.isnan(lives.values[:, self.sensors]), axis=1)
        faulty_values = np.sum(faults[:, self.sensors], axis=1)
        usable = (sound_values >= np.maximum(faulty_values, 1)) & self.uses_sensors(weights)
        if self.fitted.imputer:
            lives = self.fitted.imputer(lives)
        return lives, lives.latest(usable)[rows]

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

    def _unlike_training(self, covariates: np.ndarray) -> np.ndarray:
        """`bool[rows]`: whether a recent level, given the other sensors', is unlike any seen."""
        assert self.fitted.signs
        assert self.fitted.scaling
        extremes = np.array([self.fitted.scaling.lows, self.fitted.scaling.highs])
        low, high = self.fitted.signs.recent_levels(extremes)
        levels = self.fitted.signs.recent_levels(covariates)
        margin = _UNFAMILIAR * (high - low)
        return ((levels < low - margin) | (levels > high + margin)).any(axis=1)
