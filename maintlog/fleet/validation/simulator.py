"""The backtest simulator: replays whole lives at the user's sites, under any policy."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from maintlog.core import evaluator
from maintlog.core.environment import Instances, PyTree
from maintlog.core.errors import check_range
from maintlog.core.evaluator import OnProgress, Programs, part_of
from maintlog.core.parallel import overlapped
from maintlog.core.policy import Policy
from maintlog.core.rollout import Transition
from maintlog.dispatch import FAILED, Network, load_policy, make_params
from maintlog.dispatch.heuristics.alert_rule import alert_policy
from maintlog.dispatch.heuristics.scheduler import for_new_fleet
from maintlog.dispatch.problem.environment import State
from maintlog.dispatch.wear.recorded import Prognosis, RecordedLives, Rule
from maintlog.fleet.forecasts.timescale import CostRates
from maintlog.fleet.inputs.parts import component_rows, environment, join_prognoses
from maintlog.fleet.inputs.sites import planning_policy, repair_costs
from maintlog.fleet.validation.completion import WholeLives
from maintlog.fleet.validation.folds import FOLDS, GROUPS, Fold, groups_of_lives
from maintlog.fleet.validation.renewal_reward import TimingPolicy
from maintlog.fleet.validation.results import Outcome, pseudo_values
from maintlog.fleet.validation.rules import COARSE_CANDIDATES, RULES, tune_rules
from maintlog.io.files import PathLike

# An episode, in mean lives. All assets start new, so at first they fail together.
_WARM_UP_LIVES = 2
_LEAST_COUNTED_LIVES = 3
_MOST_COUNTED_LIVES = 12
_MOST_EPISODES = 16  # In each fold.
# The most that one policy plays. That adds little to the error of any history.
_WANTED_LIVES = 20_000
_MOST_PERIODS = 400_000
_REPLAYS_OF_A_LIFE = 30  # More would narrow the interval of a cost by about 2%.
_TUNING_LIVES = 800  # For each candidate rule in each fold.
# The assets, over all episodes, that a core plays at a time so that they stay in its cache.
_PLANNER_BLOCK = 256
_RULE_BLOCK = 2048


class ReplayBudget(NamedTuple):
    """How much one policy plays, with one engineer. A period takes longer with more.

    However small it is, each fold has one episode, in which each asset lives a few lives.
    """

    lives: int
    periods: int = _MOST_PERIODS

    @staticmethod
    def of(lives: int) -> "ReplayBudget":
        """That which a user asks for."""
        check_range("the lives to replay", lives, 1, _WANTED_LIVES)
        return ReplayBudget(lives)

    @staticmethod
    def precise(folds: Sequence[Fold]) -> "ReplayBudget":
        """Enough that the error of the folds' recorded lives is all that matters."""
        recorded = sum(len(np.unique(fold.test.source)) for fold in folds)
        return ReplayBudget(_REPLAYS_OF_A_LIFE * recorded)

    def lives_per_asset(self, network: Network, mean_life: float) -> float:
        """In all folds together."""
        by_lives = min(self.lives, _WANTED_LIVES) / len(network.assets)
        return min(by_lives, self.periods / mean_life) / network.engineers

    def folds(self, network: Network, mean_life: float) -> int:
        """As many as it has episodes for, but at least two."""
        episodes = self.lives_per_asset(network, mean_life) / _LEAST_COUNTED_LIVES
        return int(np.clip(episodes, 2, FOLDS))


SHORT_REPLAY = ReplayBudget(lives=1500, periods=30_000)
"""Enough to tell whether a rule beats the planner, within seconds."""


class _Tally(NamedTuple):
    """What is summed over an episode's periods. Tuning needs the cost alone.

    Attributes:
        group_costs: `[GROUPS]`, by the group whose recorded life was being replayed.
        group_periods: `[GROUPS]`, the periods of assets that were so charged.
        component_costs: `[components]`, where there are any. Tuning then has these for its `cost`.
    """

    cost: Any
    failures: Any = None
    assets_down: Any = None
    engineers_busy: Any = None
    group_costs: Any = None
    group_periods: Any = None
    component_costs: Any = None


class _Ages(NamedTuple):
    """`[episodes, M]`: the `life` that each asset is living, and its `age`."""

    life: Any
    age: Any

    @staticmethod
    def of(state: State) -> "_Ages":
        return _Ages(state.full.wear.life, state.full.wear.age)


class BacktestSimulator:
    """Plays policies on common random numbers: all meet the same lives in the same order.

    Each episode draws its lives from one fold, and has that fold's forecasts and rules. With
    components, `folds` has one for each of them in turn, as `interleave` gives them.
    """

    def __init__(
        self, network: Network, folds: Sequence[Fold], seed: int, budget: ReplayBudget | None = None
    ) -> None:
        self.network, self.folds, self.seed = network, folds, seed
        self._test_lives = [fold.test for fold in folds]
        self._rows = component_rows(network)
        self._has_parts, count = any(self._rows), len(self._rows)
        self._component = np.repeat(np.arange(count), [len(rows) for rows in self._rows.values()])
        self._membership = np.eye(count, dtype=np.float32)[self._component]
        self._fold_rows = list(self._rows.values()) * (len(folds) // count)
        lengths = [lives.lengths for lives in self._test_lives]
        means = [np.concatenate(lengths[start::count]).mean() for start in range(count)]
        self._mean_life = math.ceil(max(means))
        self._budget = budget or ReplayBudget.precise(folds)
        self._group_of_life = groups_of_lives(folds)
        self._renewal, self._premium = repair_costs(network)
        self._prognoses = list(map(self._prognosis, folds, self._fold_rows))

    def run_planner(self, policy: Policy | PathLike, on_progress: OnProgress | None) -> Outcome:
        """Plays a policy that plans on the forecasts."""
        planner = planning_policy(policy, self.network)
        return self._run_forecasts(planner, {}, on_progress)

    def compare(
        self, policy: Policy | PathLike, on_progress: OnProgress | None
    ) -> tuple[dict[str, Outcome], np.ndarray]:
        """Plays that policy, the simple rules once they are tuned, and a scheduler with foresight.

        Returns:
            The outcomes of the `planner`, the `RULES` and the `clairvoyant`; and the rules as they
            were tuned, `[RULES, folds, fields of Rule]`.
        """
        jobs = functools.partial(self._run_planners, policy), self._run_rules
        (planner, clairvoyant), (of_rules, tuned) = overlapped(jobs, on_progress)
        return {"planner": planner, **of_rules, "clairvoyant": clairvoyant}, tuned

    def _run_planners(
        self, source: Policy | PathLike, on_progress: OnProgress
    ) -> tuple[Outcome, Outcome]:
        """The planner, and then the clairvoyant. One program serves both where it can."""
        policy = planning_policy(source, self.network)
        programs: Programs = {}
        planner = self._run_forecasts(policy, programs, part_of(on_progress, 0, 2))
        if policy.name != "scheduler":
            policy, programs = load_policy("scheduler", self.network), {}
        lives, prognoses = zip(*map(self._with_foresight, self.folds, self._fold_rows), strict=True)
        tally = self._play(policy, programs, lives, prognoses, part_of(on_progress, 1, 2))
        return planner, self._outcome(tally)

    def _run_forecasts(
        self, policy: Policy, programs: Programs, on_progress: OnProgress | None
    ) -> Outcome:
        tally = self._play(policy, programs, self._test_lives, self._prognoses, on_progress)
        return self._outcome(tally)

    def _run_rules(self, on_progress: OnProgress) -> tuple[dict[str, Outcome], np.ndarray]:
        policy, rules = alert_policy("rule"), self._tune(part_of(on_progress, 0, 2))
        progress = part_of(on_progress, 1, 2)
        tally = self._play(policy, {}, self._test_lives, self._prognoses, progress, rules)
        return {name: self._outcome(tally, index) for index, name in enumerate(RULES)}, rules

    def _prognosis(self, fold: Fold, rows: np.ndarray) -> Prognosis:
        """The fold's forecasts for those `rows`, with prices of time from its training lives."""
        timing_policy = TimingPolicy(fold.training, fold.bins, fold.scale, self._has_parts)
        rates = timing_policy.cost_rates(self._renewal[rows], self._premium[rows])
        failure_cdf, pace = fold.bins.failure_cdf[None], fold.bins.pace[None]
        return fold.scale.prognosis(failure_cdf, pace, rates, Rule())

    def _tune(self, on_progress: OnProgress | None) -> np.ndarray:
        lives = [fold.training for fold in self.folds]
        play = functools.partial(self._play, alert_policy("rule"), {}, lives, self._prognoses)

        def simulate(rules: np.ndarray, stage: int) -> np.ndarray:
            # Blocks of one size share a program.
            count = math.ceil(len(rules) / COARSE_CANDIDATES)
            blocks = np.resize(rules, (count, COARSE_CANDIDATES, *rules.shape[1:]))
            costs = []
            for index, block in enumerate(blocks):
                progress = part_of(part_of(on_progress, stage, 2), index, count)
                tally = play(progress, block, tuning=True)
                costs.append(tally.cost.mean(axis=2).reshape(len(block), -1))
            return np.concatenate(costs)[: len(rules)]

        mean_lives = np.array([fold.scale.mean_life for fold in self.folds])
        working_risks = np.array([prognosis.risk[0, :-1] for prognosis in self._prognoses])
        return tune_rules(simulate, mean_lives, working_risks)

    def _with_foresight(self, fold: Fold, rows: np.ndarray) -> tuple[WholeLives, Prognosis]:
        """The fold's test lives, binned by their true remaining life, rounded down."""
        times, count = fold.scale.times, len(fold.bins.pace)
        # Half the bins are the first times of the grid, and the rest every other of the later ones.
        half = count // 2
        remaining = np.append(times[1:half], times[half::2][: half + 1])[::-1]
        remaining = np.pad(remaining, (count - len(remaining), 0), "edge")
        bins = np.searchsorted(-remaining, -fold.test.remaining).astype(np.uint8)
        step_cdf = (times >= remaining[None, :, None]).astype(np.float32)
        # With foresight, every life ends in the cheaper kind of repair.
        cheaper_repair = np.minimum(self._renewal, self._renewal + self._premium)[rows]
        rate = cheaper_repair / fold.test.lengths.mean()
        rates = CostRates(cost_rate=rate, worth=rate)
        prognosis = fold.scale.prognosis(step_cdf, np.ones((1, count)), rates, Rule())
        return fold.test._replace(bins=bins), prognosis

    def _play(
        self,
        policy: Policy,
        programs: Programs,
        lives: Sequence[WholeLives],
        prognoses: Sequence[Prognosis],
        on_progress: OnProgress | None,
        rules: np.ndarray | None = None,
        tuning: bool = False,
    ) -> _Tally:
        """Means per period, `[candidates, folds, episodes, ...]`.

        The candidates are the `[candidates, folds, fields]` `rules`, or else the one policy.
        """
        assets, folds = len(self.network.assets), len(lives) // len(self._rows)
        budget = self._budget
        if tuning:
            budget = budget._replace(lives=_TUNING_LIVES * folds * self.network.engineers)
        wanted_lives = budget.lives_per_asset(self.network, self._mean_life) / folds
        counted_lives = int(np.clip(wanted_lives, _LEAST_COUNTED_LIVES, _MOST_COUNTED_LIVES))
        episodes = int(np.clip(round(wanted_lives / _MOST_COUNTED_LIVES), 1, _MOST_EPISODES))
        warm_up, counted = _WARM_UP_LIVES * self._mean_life, counted_lives * self._mean_life

        def score(transition: Transition, period: Array) -> tuple[_Tally, _Ages]:
            tally, ages = self._tally(transition), _Ages.of(transition.step.state)
            if tuning:
                tally = _Tally(tally.component_costs if self._has_parts else tally.cost)
                ages = _Ages(None, None)
            tally = jax.tree.map(lambda figure: jnp.float32(figure) * (period >= warm_up), tally)
            return tally, jax.tree.map(lambda figure: figure * (period == warm_up - 1), ages)

        shape = (1 if rules is None else len(rules), folds, episodes)
        block_assets = _PLANNER_BLOCK if rules is None else _RULE_BLOCK
        played = evaluator.play(
            environment(self.network),
            for_new_fleet(policy),
            self._instances(lives, prognoses, rules, shape),
            episodes=math.prod(shape),
            steps=warm_up + counted,
            seed=self.seed,
            block=max(1, block_assets // assets),
            score=score,
            keep=_Ages.of,
            on_progress=on_progress,
            noise_cycle=folds * episodes,  # Each candidate gets the same random numbers.
            is_brief=True,
            programs=programs,
        )

        def per_period(totals: np.ndarray) -> np.ndarray:
            return totals.astype(float).reshape(*shape, *totals.shape[1:]) / counted

        tally, at_start = played.totals
        if not tuning:
            tally = self._with_accruals(tally, at_start, sign=-1)
            tally = self._with_accruals(tally, played.kept, sign=1)
        return jax.tree.map(per_period, tally)

    def _with_accruals(self, tally: _Tally, ages: _Ages, sign: int) -> _Tally:
        """Adds or takes off the share of a renewal that each life under way has used up.

        A life pays at its end, so those that are cut by the start or the end of the count are
        charged too much or too little. This control variate takes out most of that noise.
        """
        lengths = np.concatenate([lives.lengths for lives in self._test_lives])
        accrued = sign * self._renewal * np.minimum(ages.age / lengths[ages.life], 1)
        by_component = accrued @ self._membership
        by_group = np.zeros(tally.group_costs.shape)
        episodes = np.arange(len(accrued))[:, None]
        np.add.at(by_group, (episodes, self._group_of_life[ages.life]), accrued)
        return tally._replace(
            cost=tally.cost + accrued.sum(axis=1),
            group_costs=tally.group_costs + by_group,
            component_costs=tally.component_costs + by_component if self._has_parts else None,
        )

    def _tally(self, transition: Transition) -> _Tally:
        """One period's figures, for a batch of episodes."""
        step, seen = transition.step, transition.observation
        ledger = step.info
        just_failed = (seen.status == FAILED) & (seen.periods == 0)
        group = jnp.asarray(self._group_of_life)[step.state.full.wear.charged]
        asset_costs = ledger.by_asset + ledger.travel[:, None] / len(self.network.assets)
        by_group = jax.vmap(lambda group, values: jnp.bincount(group, values, length=GROUPS))
        return _Tally(
            cost=-step.reward,
            failures=just_failed.sum(axis=1),
            assets_down=ledger.assets_down,
            engineers_busy=ledger.engineers_busy,
            group_costs=by_group(group, asset_costs),
            group_periods=by_group(group, jnp.ones_like(asset_costs)),
            component_costs=asset_costs @ self._membership if self._has_parts else None,
        )

    def _instances(
        self,
        lives: Sequence[WholeLives],
        prognoses: Sequence[Prognosis],
        rules: np.ndarray | None,
        shape: tuple[int, int, int],
    ) -> Instances:
        """A row for each of `[candidates, folds, episodes]`."""
        candidate, fold, _ = np.indices(shape).reshape(3, -1)

        def shared(tree: PyTree) -> PyTree:
            return jax.tree.map(lambda leaf: np.broadcast_to(leaf, (len(fold), *leaf.shape)), tree)

        def by_fold(trees: Sequence[PyTree]) -> PyTree:
            return jax.tree.map(lambda *leaves: np.stack(leaves)[fold], *trees)

        def by_asset(table: np.ndarray) -> np.ndarray:
            """`[..., folds, fields]`, or with components `[..., folds, fields, M]`."""
            table = table.reshape(*table.shape[:-2], shape[1], -1, table.shape[-1]).swapaxes(-1, -2)
            return table[..., self._component if self._has_parts else 0]

        count = len(self._rows)
        groups = (prognoses[start : start + count] for start in range(0, len(prognoses), count))
        joined = [join_prognoses(self.network, group) for group in groups]
        if rules is None:
            prognosis = by_fold(joined)
        else:
            # Rules read no curves, which would take most of the memory.
            slim = [each._replace(failure_cdf=each.failure_cdf[..., :1]) for each in joined]
            own_rules = by_asset(rules)[candidate, fold].astype(np.float32)
            prognosis = by_fold(slim)._replace(rule=Rule._make(own_rules.swapaxes(0, 1)))

        # All folds' lives are in one table, of which an episode draws from its fold's part.
        lengths = np.concatenate([each.lengths for each in lives]).astype(np.int32)
        counts = np.array([len(each.lengths) for each in lives], np.int32)
        pools = np.stack([counts.cumsum(dtype=np.int32) - counts, counts], axis=-1)
        degradation = RecordedLives(
            signals=shared(np.concatenate([each.bins for each in lives])),
            starts=shared(lengths.cumsum(dtype=np.int32) - lengths),
            lengths=shared(lengths),
            pool=by_fold(list(by_asset(pools))),
            first=None,
            model=prognosis,
        )
        logistics = make_params(self.network, degradation)._replace(degradation=None)
        return Instances(shared(logistics)._replace(degradation=degradation), 0)

    def _outcome(self, tally: _Tally, candidate: int = 0) -> Outcome:
        mean = jax.tree.map(lambda figure: figure[candidate].mean(axis=(0, 1)), tally)
        groups = self._group_of_life.max() + 1
        costs, periods = mean.group_costs[:groups], mean.group_periods[:groups]
        machines = len({asset.name for asset in self.network.assets})
        by_component = mean.component_costs.tolist() if self._has_parts else []
        return Outcome(
            cost=float(mean.cost),
            pseudo_values=pseudo_values(mean.cost, costs, periods),
            failures=float(mean.failures),
            availability=float(1 - mean.assets_down / machines),
            utilisation=float(mean.engineers_busy / self.network.engineers),
            components=dict(zip(self._rows, by_component, strict=False)),
        )
