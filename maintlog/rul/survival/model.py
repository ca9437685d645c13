"""The default model: the age model's hazard, corrected by the learners that have earned a say."""

import dataclasses
import functools
from collections.abc import Iterator

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from maintlog.core.blocks import in_blocks
from maintlog.core.environment import PyTree
from maintlog.core.errors import listing
from maintlog.rul import faults
from maintlog.rul.distribution import SurvivalCurves, forecast_times
from maintlog.rul.history_model import BLOCK, HistoryModel, Preparation
from maintlog.rul.lives import Lives, Schema
from maintlog.rul.method import ANY, by_member
from maintlog.rul.survival import network, stacking, transfer, trees
from maintlog.rul.survival.config import HazardSettings, SurvivalConfig
from maintlog.rul.survival.landmarks import hat_functions
from maintlog.rul.survival.signs import Signs
from maintlog.rul.survival.stacking import AGE, DRIFT, FLOOR, NETWORK, TREES
from maintlog.rul.survival.weibull import TAIL, AgeModel

OWN_WEIGHTS = ("hazard", "forests", "stack")
"""The weights that a run of the drift networks alone does not have."""

_HORIZON_LIVES = 6  # Curves are tabulated for so many mean lives.
_EXPERT_RANGE = (-7.0, 7.0)  # Of an expert's log hazard over the fleet's mean.
_LOGISTIC_SCALE = 0.55  # Of a logistic distribution with a deviation of 1.
_UNFAMILIAR = 0.5  # A level this share of the trained range outside it is unlike any seen.
_UNSEEN_SHARE = 0.05  # If more lives than this outlast the oldest age, their ends are unknown.


@dataclasses.dataclass(frozen=True)
class Scaling:
    """Of each sign in training: its mean, deviation, extremes and median."""

    means: tuple[float, ...]
    spreads: tuple[float, ...]
    lows: tuple[float, ...]
    highs: tuple[float, ...]
    medians: tuple[float, ...]

    def __call__(self, signs: np.ndarray) -> np.ndarray:
        """The hazard networks' inputs. They are not asked what lies outside the extremes."""
        means, spreads, lows, highs, _ = np.array(dataclasses.astuple(self), np.float32)
        return 2 * np.arcsinh((np.clip(signs, lows, highs) - means) / (2 * spreads))


@dataclasses.dataclass(frozen=True)
class Findings:
    """What was found in the data before training.

    Attributes:
        limits: Of each input's sound readings.
        life: The age model's mean life. Experts give hazards as multiples of its inverse.
        gap: The usual time between readings.
        delay: The mean time by which failures were recorded late.
        reach: How far ahead lives were followed. Beyond it the age model alone speaks.
        signs: With `scaling`, for the hazard networks and the trees; None without sensors.
        drift: For the drift networks; None if nothing drifts, or most lives were entered late.
    """

    age: AgeModel
    limits: tuple[faults.Limits, ...]
    life: float
    gap: float
    delay: float
    reach: float
    signs: Signs | None = None
    scaling: Scaling | None = None
    drift: Preparation | None = None


@dataclasses.dataclass(frozen=True)
class SurvivalModel:
    """An `Estimator`. A user's `module` stands in for the drift networks' `Member`."""

    config: SurvivalConfig
    cap: float
    fitted: Findings
    module: nn.Module | None = None

    @functools.cached_property
    def drift(self) -> HistoryModel | None:
        prepared = self.fitted.drift
        return prepared and HistoryModel(self.config, self.cap, prepared, self.module)

    @property
    def adapted(self) -> bool:
        """Whether it is for another fleet than it learned from, where only drift carries over."""
        return self.drift is not None and self.fitted.signs is None

    @property
    def sensors(self) -> list[int]:
        """The places among the inputs of those that some learner sees."""
        seeing = self.fitted.signs or self.fitted.drift
        return list(seeing.sensors) if seeing else []

    @functools.cached_property
    def times(self) -> np.ndarray:
        """`[T]`, at which curves are tabulated."""
        step = min(self.fitted.gap, self.cap / 4)
        return forecast_times(step, self.cap, _HORIZON_LIVES * self.fitted.life)

    @property
    def learned_times(self) -> np.ndarray:
        """The first of `times`, up to the learners' reach."""
        return self.times[: max(np.searchsorted(self.times, self.fitted.reach, "right"), 3)]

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

    def screen(self, lives: Lives) -> tuple[Lives, np.ndarray]:
        """The lives without faulty readings, and `bool[N]` usable rows.

        A row is usable if it has a sensor's value, and most of its values are sound.
        """
        found = faults.find_faults(lives, self.fitted.limits)
        sound = faults.without_faults(lives, found)
        values = np.sum(~np.isnan(sound.values[:, self.sensors]), axis=1)
        return sound, values > np.sum(found[:, self.sensors], axis=1)

    def forecast(
        self, weights: PyTree, lives: Lives, rows: np.ndarray, judges: np.ndarray | None = None
    ) -> SurvivalCurves:
        """An unusable row has the forecast of the last usable one, given that the unit ran on.

        Before the first usable row, a life has the age model's.
        """
        fitted = self.fitted
        lives, usable = self.screen(lives)
        source = lives.latest(usable & self.uses_sensors(weights))[rows]
        sensed, life = source >= 0, lives.life[rows]
        source = np.where(sensed, source, rows)
        pace = fitted.age.pace(lives)[life]
        hazards = fitted.age.ahead(lives.age[source], pace, self.times)

        unfamiliar, central = lives.age[rows] > fitted.age.oldest, None
        if sensed.any():
            asked = np.full(sensed.sum(), ANY) if judges is None else judges[life[sensed]]
            if self.drift and self.adapted:
                hazards[sensed], central = transfer.forecast(
                    self.drift, weights, lives, source[sensed], asked, self.times
                )
            else:
                signs = self._signs(lives, source[sensed])
                hazards[sensed] = self._stacked(
                    weights, lives, source[sensed], asked, signs, hazards[sensed]
                )
                unfamiliar[sensed] |= self._outside(signs)
        curves = SurvivalCurves.of(self.times, hazards, self.cap)
        rul = np.minimum(curves.rul + fitted.delay, self.cap)
        if central is not None:
            rul[sensed] = central
        curves = dataclasses.replace(curves, rul=rul).after(lives.age[rows] - lives.age[source])
        outlasting = lives.age[rows] + curves.quantile(0.95) > fitted.age.oldest
        open_ended = outlasting & ~sensed & (fitted.age.unseen_share() > _UNSEEN_SHARE)
        return dataclasses.replace(curves, unfamiliar=unfamiliar, open_ended=open_ended)

    def effects(self, weights: PyTree, lives: Lives, rows: np.ndarray) -> np.ndarray:
        """By the drift networks where they have most say; else by blanking each sensor's signs."""
        effects = np.zeros((len(rows), len(lives.schema.inputs)))
        lives, usable = self.screen(lives)
        source = lives.latest(usable & self.uses_sensors(weights))[rows]
        if not (sensed := source >= 0).any():
            return effects
        rows, say = source[sensed], weights["stack"].sum(axis=1)
        if self.drift and (self.adapted or say[DRIFT] >= say[NETWORK:FLOOR].sum() / 2):
            effects[sensed] = self.drift.effects(weights, lives, rows)
            return effects

        assert self.fitted.signs and self.fitted.scaling
        pace = self.fitted.age.pace(lives)[lives.life[rows]]
        by_age = self.fitted.age.ahead(lives.age[rows], pace, self.times)
        signs, asked = self._signs(lives, rows), np.full(len(rows), ANY)

        def life_left(signs: np.ndarray) -> np.ndarray:
            hazards = self._stacked(weights, lives, rows, asked, signs, by_age)
            return SurvivalCurves.of(self.times, hazards, self.cap).rul

        actual, owner = life_left(signs), self.fitted.signs.owners
        for column in self.fitted.signs.sensors:
            usual = np.where(owner == column, np.float32(self.fitted.scaling.medians), signs)
            effects[sensed, column] = actual - life_left(usual)
        return effects

    def experts(
        self,
        weights: PyTree,
        lives: Lives,
        rows: np.ndarray,
        asked: np.ndarray,
        signs: np.ndarray,
        by_age: np.ndarray,
        wanted: np.ndarray,
    ) -> Iterator[tuple[int, np.ndarray]]:
        """Each of the `wanted` experts' number and log hazards, which broadcast to `[rows, K]`.

        Args:
            weights: The trained ones.
            lives: Without faulty readings.
            rows: Usable ones.
            asked: The member to ask at each row, or `ANY`.
            signs: `[rows, F]`.
            by_age: `[rows, T]`, the age model's cumulative hazards.
            wanted: `bool[EXPERTS]`.
        """
        times, life = self.learned_times, self.fitted.life
        yield stacking.CONSTANT, np.ones((1, 1), np.float32)
        yield AGE, np.clip(self.log_hazards(by_age), *_EXPERT_RANGE)
        if self.drift and wanted[DRIFT]:
            histories = self.drift.fitted.histories(lives)
            location, scale, _ = self.drift.locations(weights, histories, rows, asked)
            scale = np.float32(_LOGISTIC_SCALE * scale[:, None])
            middles = np.float32((times[1:] + times[:-1]) / 2 + self.fitted.delay)
            lead = (np.float32(location[:, None]) - middles) / scale
            log_hazard = np.log(life / scale) - np.log1p(np.exp(np.minimum(lead, 50)))
            yield DRIFT, np.clip(log_hazard, *_EXPERT_RANGE)
        if self.fitted.scaling and wanted[NETWORK]:
            run = functools.partial(_knots, self.config.hazard, weights["hazard"])
            knots = by_member(_over(run, self.fitted.scaling(signs)), asked)
            yield NETWORK, np.clip(knots @ hat_functions(times, network.KNOTS), *_EXPERT_RANGE)
        if "forests" in weights and wanted[TREES:FLOOR].any():
            odds = _over(functools.partial(trees.log_odds, weights["forests"]), signs)
            odds = by_member(odds, np.where(asked < 0, ANY, asked % trees.FORESTS))
            for index, horizon in enumerate(self.tree_horizons):
                yield TREES + index, odds[:, index, None] + np.float32(np.log(life / horizon))

    @property
    def tree_horizons(self) -> np.ndarray:
        """From the next reading or two, to a fair share of the learners' reach."""
        first = self.learned_times[1]
        return np.geomspace(first, max(self.fitted.reach / 6, 4 * first), trees.HORIZONS)

    def log_hazards(self, cumulative: np.ndarray) -> np.ndarray:
        """`[N, K]` between the `learned_times`, over the fleet's mean, from `[N, T]` tables."""
        times = self.learned_times
        hazards = np.diff(cumulative[:, : len(times)]) * np.float32(
            self.fitted.life / np.diff(times)
        )
        return np.log(np.maximum(hazards, 1e-12))

    def _signs(self, lives: Lives, rows: np.ndarray) -> np.ndarray:
        assert self.fitted.signs
        return self.fitted.signs.at(lives, rows)

    def _stacked(
        self,
        weights: PyTree,
        lives: Lives,
        rows: np.ndarray,
        asked: np.ndarray,
        signs: np.ndarray,
        by_age: np.ndarray,
    ) -> np.ndarray:
        """`[rows, T]` cumulative hazards."""
        times = self.learned_times
        say = weights["stack"] @ hat_functions(times, stacking.KNOTS)
        log_hazard = np.zeros((len(rows), len(times) - 1), np.float32)
        for expert, own in self.experts(
            weights, lives, rows, asked, signs, by_age, say.any(axis=1)
        ):
            log_hazard += say[expert] * own
        rises = np.diff(by_age, prepend=np.float32(0))
        hazard = stacking.hazard(log_hazard, say[FLOOR])
        # Far past the oldest age seen, the learners know nothing.
        oldest = self.fitted.age.oldest
        known = times[:-1] <= TAIL * oldest - np.minimum(lives.age[rows, None], oldest)
        learned = hazard * np.float32(np.diff(times) / self.fitted.life)
        np.copyto(rises[:, 1 : len(times)], learned, where=known)
        return rises.cumsum(axis=1)

    def _outside(self, signs: np.ndarray) -> np.ndarray:
        """`bool[rows]`: whether some sensor's recent level is well outside all in training."""
        assert self.fitted.signs and self.fitted.scaling
        extremes = np.array([self.fitted.scaling.lows, self.fitted.scaling.highs])
        (low, high), levels = map(self.fitted.signs.levels, (extremes, signs))
        margin = _UNFAMILIAR * (high - low)
        return ((levels < low - margin) | (levels > high + margin)).any(axis=1)


def _over(function: PyTree, inputs: np.ndarray) -> np.ndarray:
    return in_blocks(function, lambda rows: (inputs[rows],), np.arange(len(inputs)), BLOCK)


@functools.partial(jax.jit, static_argnums=0)
def _knots(settings: HazardSettings, weights: PyTree, signs: Array) -> Array:
    """`[B, members, KNOTS]`."""
    return network.log_hazards(settings, weights, signs).swapaxes(0, 1)
