"""Replays recorded lives at the user's sites, under the planner and under simple rules."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from maintlog.core import evaluator
from maintlog.core.environment import Instances, Level, PyTree
from maintlog.core.errors import InputError
from maintlog.core.evaluator import OnProgress, part_of
from maintlog.core.policy import Policy
from maintlog.core.rollout import Transition
from maintlog.core.statistics import interval
from maintlog.dispatch import FAILED, Maintenance, Network, load_policy, make_params
from maintlog.dispatch.recorded import NEVER, RecordedLives
from maintlog.dispatch.scheduler import scheduler_stride
from maintlog.fleet.calibration import Calibration, calibrate, foresight
from maintlog.fleet.records import Records
from maintlog.io.files import PathLike

RULES = ("reactive", "age-based", "on-alert")

_SETTLING, _COUNTED = 2, (3, 12)  # Lives of each asset in an episode.
_WANTED_LIVES, _MOST_STEPS = 20_000, 400_000
_MOST_RECORDED = 400  # Lives of a fold.
_GROUPS = 64


class Fold(NamedTuple):
    """Lives to learn from, and those of other assets to replay.

    Attributes:
        calibration: Learned from the first.
        training: The whole ones among them.
        test: Whole lives, with signals from a model that has not seen them.
        units: A number for the asset of each.
    """

    calibration: Calibration
    training: Records
    test: Records
    units: np.ndarray

    @staticmethod
    def of(training: Records, whole: np.ndarray, test: Records, units: np.ndarray) -> "Fold":
        whole = whole & (whole.cumsum() <= _MOST_RECORDED)
        kept = np.arange(len(units)) < _MOST_RECORDED
        return Fold(calibrate(training), training.take(whole), test.take(kept), units[kept])


@dataclasses.dataclass(frozen=True)
class Result:
    """Long-run figures for each period. Intervals are half-widths at 95%, over the assets' lives.

    Attributes:
        failures: For each period, in the whole fleet.
        saving: By how much the planner costs less.
        clear: Whether that saving's interval leaves out zero.
        availability: The share of periods in which an asset works.
        utilisation: The share in which an engineer travels or repairs.
    """

    policy: str
    engineers: int
    cost: float
    ci95: float | None
    failures: float
    saving: float
    saving_ci95: float | None
    clear: bool
    availability: float
    utilisation: float


class Replayed(NamedTuple):
    """Means for each period. `by_group` is the cost as each group of assets' lives puts it."""

    cost: float
    by_group: np.ndarray
    failures: float
    availability: float
    utilisation: float

    def result(self, policy: str, engineers: int, planner: "Replayed") -> Result:
        saving, margin = interval(self.by_group - planner.by_group)
        return Result(
            policy=policy,
            engineers=engineers,
            cost=self.cost,
            ci95=interval(self.by_group)[1],
            failures=self.failures,
            saving=saving,
            saving_ci95=margin,
            clear=abs(saving) > (margin or math.inf),
            availability=self.availability,
            utilisation=self.utilisation,
        )


def planning_policy(source: Policy | PathLike, network: Network) -> Policy:
    """A dispatch policy that goes by forecasts."""
    policy = load_policy(source, network)
    if policy.level != Level.MODEL:
        raise InputError(f"{policy.name}: does not plan on forecasts; use scheduler or planner")
    return policy


class Replay:
    """Each episode draws its lives from one fold, and has that fold's calibration and rules."""

    def __init__(self, network: Network, folds: Sequence[Fold], seed: int) -> None:
        self.network, self.folds, self.seed = network, folds, seed
        self.life = math.ceil(np.mean(np.concatenate([fold.test.lengths for fold in folds])))
        # A step takes longer with more engineers, so they get fewer.
        wanted = min(_WANTED_LIVES / len(network.assets), _MOST_STEPS / self.life)
        lives = wanted / len(folds) / network.engineers
        self.counted = self.life * int(np.clip(lives, *_COUNTED))
        self.episodes = int(np.clip(lives / _COUNTED[1], 1, 16))
        units = np.concatenate([fold.units for fold in folds])
        self.groups = np.unique(units, return_inverse=True)[1] % _GROUPS
        self.known = foresight(self.life, scheduler_stride(network))
        tables = self.known, *(fold.calibration for fold in folds)
        self.table_shape = np.max([one.failing.shape for one in tables], axis=0)

    def compare(self, planner: Replayed, on_progress: OnProgress | None) -> list[Result]:
        """The planner, the `RULES`, and the scheduler with foresight."""
        found = {"planner": planner, **self.rules(part_of(on_progress, 0, 2))}
        found["clairvoyant"] = self.clairvoyant(part_of(on_progress, 1, 2))
        return [one.result(name, self.network.engineers, planner) for name, one in found.items()]

    def planner(self, policy: Policy | PathLike, on_progress: OnProgress | None) -> Replayed:
        lives = [(fold.calibration, fold.test) for fold in self.folds]
        acting = planning_policy(policy, self.network)
        return self._summarise(self._play(acting, lives, NEVER, on_progress)[0])

    def clairvoyant(self, on_progress: OnProgress | None) -> Replayed:
        lives = [(self.known, fold.test._replace(signal=fold.test.left)) for fold in self.folds]
        acting = load_policy("scheduler", self.network)
        return self._summarise(self._play(acting, lives, NEVER, on_progress)[0])

    def rules(self, on_progress: OnProgress | None) -> dict[str, Replayed]:
        """Each serves the nearest alert or failure, at its best threshold on the training lives."""
        nearest, count = load_policy("greedy:T", self.network), len(self.folds)
        ages = np.outer(np.linspace(0.15, 1.3, 32), [fold.calibration.life for fold in self.folds])
        grades = np.tile(np.arange(6, len(self.folds[0].calibration.levels), 2)[:, None], count)
        by_age, by_grade = (
            np.stack([np.full(grid.shape, NEVER), grid.astype(int)][::way], -1)
            for grid, way in ((np.vstack([ages, [NEVER] * count]), 1), (grades, -1))
        )
        lives = [(fold.calibration, fold.training) for fold in self.folds]
        tried = self._play(nearest, lives, np.concatenate([by_age, by_grade]), on_progress, False)
        costs = np.split(tried[..., 0].sum(axis=2), [len(by_age)])
        best = [
            grid[cost.argmin(axis=0), np.arange(count)]
            for grid, cost in zip((by_age, by_grade), costs, strict=True)
        ]
        lives = [(fold.calibration, fold.test) for fold in self.folds]
        totals = self._play(nearest, lives, np.stack([by_age[-1], *best]), None)
        return dict(zip(RULES, map(self._summarise, totals), strict=True))

    def _play(
        self,
        policy: Policy,
        lives: Sequence[tuple[Calibration, Records]],
        alerts: np.ndarray | int,
        on_progress: OnProgress | None,
        grouped: bool = True,
    ) -> np.ndarray:
        """`[trials, folds, episodes, figures]`. `alerts` is `[trials, folds, (grade, age)]`."""
        alerts = np.broadcast_to(alerts, (len(np.atleast_3d(alerts)), len(lives), 2))
        groups, assets = self.groups, len(self.network.assets)

        def score(transition: Transition, period: Array) -> Array:
            ledger, seen = transition.step.info, transition.observation
            failures = jnp.sum((seen.status == FAILED) & (seen.periods == 0), axis=1)
            sums = [-transition.step.reward, failures, ledger.assets_down, ledger.engineers_busy]
            figures = [jnp.stack(sums, -1)]
            if grouped:
                group = jnp.asarray(groups)[transition.step.state.full.wear.charged]
                costs = ledger.by_asset + ledger.travel[:, None] / assets
                total = jax.vmap(lambda own, weights: jnp.bincount(own, weights, length=_GROUPS))
                figures += [total(group, costs), total(group, jnp.ones_like(costs))]
            return jnp.concatenate(figures, -1) * (period >= _SETTLING * self.life)

        episodes = self.episodes if grouped else -(-self.episodes // 2)
        shape = (*alerts.shape[:2], episodes)
        played = evaluator.play(
            Maintenance(),
            policy,
            self._instances(lives, alerts, episodes, policy),
            episodes=math.prod(shape),
            steps=_SETTLING * self.life + self.counted,
            seed=self.seed,
            block=max(1, (256 if policy.level == Level.MODEL else 2048) // assets),
            score=score,
            on_progress=on_progress,
            luck=len(lives) * episodes,
        )
        return played.totals.astype(float).reshape(*shape, -1) / self.counted

    def _instances(
        self,
        lives: Sequence[tuple[Calibration, Records]],
        alerts: np.ndarray,
        episodes: int,
        policy: Policy,
    ) -> Instances:
        trial, fold, _ = np.indices((*alerts.shape[:2], episodes)).reshape(3, -1)
        lengths = np.concatenate([records.lengths for _, records in lives]).astype(np.int32)
        counts = np.array([len(records.lengths) for _, records in lives], np.int32)
        signals = np.concatenate([own.grade(records.signal) for own, records in lives])
        # Tables of one shape let the planner and the clairvoyant share a compiled program.
        shape = self.table_shape if policy.level else (1, 1)
        models = [own.resized(*shape).prognosis(len(self.network.assets)) for own, _ in lives]

        def shared(tree: PyTree) -> PyTree:
            return jax.tree.map(lambda one: np.broadcast_to(one, (len(fold), *one.shape)), tree)

        parts: Any = {
            "signals": shared(signals),
            "starts": shared(lengths.cumsum(dtype=np.int32) - lengths),
            "lengths": shared(lengths),
            "pool": np.stack([counts.cumsum(dtype=np.int32) - counts, counts], -1)[fold],
            "alert_condition": alerts[trial, fold, 0].astype(np.int32),
            "alert_age": alerts[trial, fold, 1].astype(np.int32),
            "model": jax.tree.map(lambda *all: np.stack(all)[fold], *models),
        }
        params = make_params(self.network, degradation=RecordedLives(first=None, **parts))
        crew = shared(params._replace(degradation=None))
        return Instances(crew._replace(degradation=params.degradation), 0)

    def _summarise(self, totals: np.ndarray) -> Replayed:
        """A ratio's interval, from its linear part in each group's costs and times."""
        cost, failures, down, busy, *grouped = totals.mean(axis=(0, 1)).tolist()
        costs, times = np.reshape(grouped, (2, -1))[:, : self.groups.max() + 1]
        assets = len(self.network.assets)
        by_group = cost + len(costs) * (costs - costs.sum() * times / times.sum())
        return Replayed(cost, by_group, failures, 1 - down / assets, busy / self.network.engineers)
