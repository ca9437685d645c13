"""Replays whole lives at the user's sites, under the planner and under simple rules."""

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
from maintlog.dispatch import FAILED, Maintenance, Network, load_policy, make_params
from maintlog.dispatch.heuristics.alert_rule import alert_policy
from maintlog.dispatch.timing import renewal as timing
from maintlog.dispatch.wear.recorded import Prognosis, RecordedLives, Rule
from maintlog.fleet.forecasts.records import Curves, Records
from maintlog.fleet.forecasts.timescale import Timescale
from maintlog.fleet.validation.completion import WholeLives, complete
from maintlog.fleet.validation.renewal_reward import Economics
from maintlog.fleet.validation.results import Replayed, Result
from maintlog.fleet.validation.rules import RULES, tune_rules
from maintlog.io.files import PathLike

_SETTLING, _COUNTED = 2, (3, 12)  # Lives of each asset in an episode.
_WANTED_LIVES, _MOST_STEPS = 20_000, 400_000
_TUNING_LIVES = 800  # For each rule that is tried in a fold.
_GROUPS = 64


class Fold(NamedTuple):
    """Lives to learn from, and those of other assets to replay.

    Attributes:
        scale: With `grades`, learned from the first.
        training: Whole lives, graded by members of the model that have not seen them.
        test: Whole lives, graded by a model that has not seen them.
        units: A number for the asset that each of those ends as.
    """

    scale: Timescale
    grades: Curves
    training: WholeLives
    test: WholeLives
    units: np.ndarray

    @staticmethod
    def of(
        scale: Timescale,
        grades: Curves,
        training: Records,
        test: Records,
        units: np.ndarray,
        seed: int,
    ) -> "Fold":
        """From graded records, and the asset of each test life."""
        learned, replayed = (complete(own, grades, scale, seed) for own in (training, test))
        return Fold(scale, grades, learned, replayed, units[replayed.source])


def planning_policy(source: Policy | PathLike, network: Network) -> Policy:
    """A dispatch policy that goes by forecasts."""
    policy = load_policy(source, network)
    if policy.level != Level.MODEL:
        raise InputError(f"{policy.name}: does not plan on forecasts; use scheduler or planner")
    return policy


def site_costs(network: Network) -> tuple[np.ndarray, np.ndarray]:
    """`[M]`: a renewal's whole cost and a failure's premium, with a usual journey to each."""
    params = make_params(network, degradation="unused")
    journey = timing.usual_journey(params.travel)
    return timing.repair_costs(params, journey, params.travel_cost * journey)


class Replay:
    """Each episode draws its lives from one fold, and has that fold's forecasts and rules."""

    def __init__(self, network: Network, folds: Sequence[Fold], seed: int) -> None:
        self.network, self.folds, self.seed = network, folds, seed
        self.life = math.ceil(np.mean(np.concatenate([fold.test.lengths for fold in folds])))
        # A step takes longer with more engineers, so they get fewer.
        wanted = min(_WANTED_LIVES / len(network.assets), _MOST_STEPS / self.life)
        self.lives = wanted / len(folds) / network.engineers
        units = np.concatenate([fold.units for fold in folds])
        self.groups = np.unique(units, return_inverse=True)[1] % _GROUPS
        self.costs = site_costs(network)
        self.models = [self._prognosis(fold) for fold in folds]

    def compare(
        self, planner: Replayed, on_progress: OnProgress | None
    ) -> tuple[list[Result], np.ndarray]:
        """The planner, the `RULES`, and the scheduler with foresight.

        Also returns the rules as they were tuned, `[RULES, folds, fields of Rule]`.
        """
        policy, tuning = alert_policy("rule"), part_of(on_progress, 0, 2)
        training = [fold.training for fold in self.folds]

        def costs(rules: np.ndarray, stage: int) -> np.ndarray:
            progress = part_of(tuning, stage, 2)
            totals = self._play(policy, training, self.models, rules, progress, tuning=True)
            return totals[..., 0].mean(axis=2)

        risks = np.array([model.risk[0, :-1] for model in self.models])
        rules = tune_rules(costs, np.array([fold.scale.life for fold in self.folds]), risks)
        totals = self._play(policy, [fold.test for fold in self.folds], self.models, rules, None)
        found = {"planner": planner, **dict(zip(RULES, map(self._summarise, totals), strict=True))}
        found["clairvoyant"] = self.clairvoyant(part_of(on_progress, 1, 2))
        engineers = self.network.engineers
        return [one.result(name, engineers, planner) for name, one in found.items()], rules

    def planner(self, policy: Policy | PathLike, on_progress: OnProgress | None) -> Replayed:
        acting, lives = planning_policy(policy, self.network), [fold.test for fold in self.folds]
        return self._summarise(self._play(acting, lives, self.models, None, on_progress)[0])

    def clairvoyant(self, on_progress: OnProgress | None) -> Replayed:
        """The scheduler, with the time left for its grade."""
        lives, models = [], []
        for fold, model in zip(self.folds, self.models, strict=True):
            times, count = fold.scale.times, len(fold.grades.pace)
            # The grades are the first of `times` and then every other, from the furthest.
            known = np.append(times[1 : count // 2], times[count // 2 :: 2][: count // 2 + 1])[::-1]
            known = np.pad(known, (count - len(known), 0), "edge")
            grades = np.searchsorted(-known, -fold.test.left).astype(np.uint8)
            lives.append(fold.test._replace(grades=grades))
            rate = np.minimum(self.costs[0], sum(self.costs)) / fold.test.lengths.mean()
            steps = (times >= known[None, :, None]).astype(np.float32)
            models.append(
                fold.scale.prognosis(steps, np.ones((1, count)), (rate, rate), model.rule)
            )
        acting = load_policy("scheduler", self.network)
        return self._summarise(self._play(acting, lives, models, None, on_progress)[0])

    def _prognosis(self, fold: Fold) -> Prognosis:
        rates = Economics(fold.training, fold.grades, fold.scale).rates(*self.costs)
        grades = fold.grades
        return fold.scale.prognosis(grades.failure_cdf[None], grades.pace[None], rates, Rule())

    def _play(
        self,
        policy: Policy,
        lives: Sequence[WholeLives],
        models: Sequence[Prognosis],
        rules: np.ndarray | None,
        on_progress: OnProgress | None,
        tuning: bool = False,
    ) -> np.ndarray:
        """`[trials, folds, episodes, figures]`, for `[trials, folds, fields of Rule]` or one."""
        groups, assets = self.groups, len(self.network.assets)
        wanted = min(self.lives, _TUNING_LIVES / assets) if tuning else self.lives
        counted = self.life * int(np.clip(wanted, *_COUNTED))
        episodes = int(np.clip(round(wanted / _COUNTED[1]), 1, 16))

        def score(transition: Transition, period: Array) -> Array:
            ledger, seen = transition.step.info, transition.observation
            figures = [-transition.step.reward[:, None]]
            if not tuning:
                failures = jnp.sum((seen.status == FAILED) & (seen.periods == 0), axis=1)
                figures += [jnp.stack([failures, ledger.assets_down, ledger.engineers_busy], -1)]
                group = jnp.asarray(groups)[transition.step.state.full.wear.charged]
                costs = ledger.by_asset + ledger.travel[:, None] / assets
                total = jax.vmap(lambda own, weights: jnp.bincount(own, weights, length=_GROUPS))
                figures += [total(group, costs), total(group, jnp.ones_like(costs))]
            return jnp.concatenate(figures, -1) * (period >= _SETTLING * self.life)

        shape = (1 if rules is None else len(rules), len(lives), episodes)
        played = evaluator.play(
            Maintenance(),
            policy,
            self._instances(lives, models, rules, shape),
            episodes=math.prod(shape),
            steps=_SETTLING * self.life + counted,
            seed=self.seed,
            block=max(1, (256 if rules is None else 2048) // assets),
            score=score,
            on_progress=on_progress,
            noise_cycle=len(lives) * episodes,
        )
        return played.totals.astype(float).reshape(*shape, -1) / counted

    def _instances(
        self,
        lives: Sequence[WholeLives],
        models: Sequence[Prognosis],
        rules: np.ndarray | None,
        shape: tuple[int, int, int],
    ) -> Instances:
        trial, fold, _ = np.indices(shape).reshape(3, -1)
        lengths = np.concatenate([own.lengths for own in lives]).astype(np.int32)
        counts = np.array([len(own.lengths) for own in lives], np.int32)
        if rules is not None:  # They need no curves.
            models = [own._replace(failure_cdf=own.failure_cdf[..., :1]) for own in models]
        model = jax.tree.map(lambda *each: np.stack(each)[fold], *models)
        if rules is not None:
            model = model._replace(rule=Rule(*rules[trial, fold].astype(np.float32).T))

        def shared(tree: PyTree) -> PyTree:
            return jax.tree.map(lambda one: np.broadcast_to(one, (len(fold), *one.shape)), tree)

        parts: Any = {
            "signals": shared(np.concatenate([own.grades for own in lives])),
            "starts": shared(lengths.cumsum(dtype=np.int32) - lengths),
            "lengths": shared(lengths),
            "pool": np.stack([counts.cumsum(dtype=np.int32) - counts, counts], -1)[fold],
        }
        wear = RecordedLives(first=None, model=model, **parts)
        crew = shared(make_params(self.network, wear)._replace(degradation=None))
        return Instances(crew._replace(degradation=wear), 0)

    def _summarise(self, totals: np.ndarray) -> Replayed:
        """A ratio's interval, from its linear part in each group's costs and times."""
        cost, failures, down, busy, *grouped = totals.mean(axis=(0, 1)).tolist()
        costs, times = np.reshape(grouped, (2, -1))[:, : self.groups.max() + 1]
        assets = len(self.network.assets)
        by_group = cost + len(costs) * (costs - costs.sum() * times / times.sum())
        return Replayed(cost, by_group, failures, 1 - down / assets, busy / self.network.engineers)
