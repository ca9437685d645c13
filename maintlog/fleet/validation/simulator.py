"""The backtest simulator: replays whole lives at the user's sites, under any policy."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from maintlog.core import evaluator
from maintlog.core.environment import Instances, PyTree
from maintlog.core.evaluator import OnProgress, part_of
from maintlog.core.policy import Policy
from maintlog.core.rollout import Transition
from maintlog.dispatch import FAILED, Network, load_policy, make_params
from maintlog.dispatch.heuristics.alert_rule import alert_policy
from maintlog.dispatch.wear.recorded import Prognosis, RecordedLives, Rule
from maintlog.fleet.forecasts.timescale import CostRates
from maintlog.fleet.inputs.parts import component_rows, environment, join_prognoses
from maintlog.fleet.inputs.sites import planning_policy, repair_costs
from maintlog.fleet.validation.completion import WholeLives
from maintlog.fleet.validation.folds import GROUPS, Fold, groups_of_lives
from maintlog.fleet.validation.renewal_reward import TimingPolicy
from maintlog.fleet.validation.results import Outcome, Result, pseudo_values
from maintlog.fleet.validation.rules import RULES, tune_rules
from maintlog.io.files import PathLike

# An episode, in mean lives. All assets start new, so at first they fail together.
_WARM_UP_LIVES = 2
_LEAST_COUNTED_LIVES = 3
_MOST_COUNTED_LIVES = 12
_MOST_EPISODES = 16  # In each fold.
# The budget of one policy. With so many lives, the simulation adds little to the data's error.
_WANTED_LIVES = 20_000
_MOST_PERIODS = 400_000
_TUNING_LIVES = 800  # For each candidate rule in each fold.
# The assets, over all episodes, that a core plays at a time so that they stay in its cache.
_PLANNER_BLOCK = 256
_RULE_BLOCK = 2048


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


class BacktestSimulator:
    """Plays policies on common random numbers: all meet the same lives in the same order.

    Each episode draws its lives from one fold, and has that fold's forecasts and rules. With
    components, `folds` has one for each of them in turn, as `interleave` gives them.
    """

    def __init__(self, network: Network, folds: Sequence[Fold], seed: int) -> None:
        self.network, self.folds, self.seed = network, folds, seed
        self._test_lives = [fold.test for fold in folds]
        self._rows = component_rows(network)
        self._has_parts, count = any(self._rows), len(self._rows)
        self._component = np.repeat(np.arange(count), [len(rows) for rows in self._rows.values()])
        self._fold_rows = list(self._rows.values()) * (len(folds) // count)
        lengths = [lives.lengths for lives in self._test_lives]
        means = [np.concatenate(lengths[start::count]).mean() for start in range(count)]
        self._mean_life = math.ceil(max(means))
        # A period takes longer with more engineers, so they get fewer.
        budget = min(_WANTED_LIVES / len(network.assets), _MOST_PERIODS / self._mean_life)
        self._lives_per_asset = budget / (len(folds) // count) / network.engineers
        self._group_of_life = groups_of_lives(folds)
        self._renewal, self._premium = repair_costs(network)
        self._prognoses = list(map(self._prognosis, folds, self._fold_rows))

    def run_planner(self, policy: Policy | PathLike, on_progress: OnProgress | None) -> Outcome:
        """Plays a policy that plans on the forecasts."""
        planner = planning_policy(policy, self.network)
        tally = self._play(planner, self._test_lives, self._prognoses, on_progress=on_progress)
        return self._outcome(tally)

    def compare(
        self, planner: Outcome, on_progress: OnProgress | None
    ) -> tuple[list[Result], np.ndarray]:
        """Tunes and plays the simple rules, and plays the scheduler with foresight.

        Returns:
            The results of `planner`, the `RULES` and the clairvoyant; and the rules as they were
            tuned, `[RULES, folds, fields of Rule]`.
        """
        rules = self._tune(part_of(on_progress, 0, 2))
        tally = self._play(alert_policy("rule"), self._test_lives, self._prognoses, rules)
        outcomes = {
            "planner": planner,
            **{name: self._outcome(tally, index) for index, name in enumerate(RULES)},
            "clairvoyant": self._run_clairvoyant(part_of(on_progress, 1, 2)),
        }
        engineers = self.network.engineers
        results = [outcome.result(name, engineers, planner) for name, outcome in outcomes.items()]
        return results, rules

    def _prognosis(self, fold: Fold, rows: np.ndarray) -> Prognosis:
        """The fold's forecasts for those `rows`, with prices of time from its training lives."""
        timing_policy = TimingPolicy(fold.training, fold.bins, fold.scale, self._has_parts)
        rates = timing_policy.cost_rates(self._renewal[rows], self._premium[rows])
        failure_cdf, pace = fold.bins.failure_cdf[None], fold.bins.pace[None]
        return fold.scale.prognosis(failure_cdf, pace, rates, Rule())

    def _tune(self, on_progress: OnProgress | None) -> np.ndarray:
        policy, lives = alert_policy("rule"), [fold.training for fold in self.folds]

        def simulate(rules: np.ndarray, stage: int) -> np.ndarray:
            progress = part_of(on_progress, stage, 2)
            tally = self._play(policy, lives, self._prognoses, rules, progress, tuning=True)
            return tally.cost.mean(axis=2).reshape(len(rules), -1)

        mean_lives = np.array([fold.scale.mean_life for fold in self.folds])
        working_risks = np.array([prognosis.risk[0, :-1] for prognosis in self._prognoses])
        return tune_rules(simulate, mean_lives, working_risks)

    def _run_clairvoyant(self, on_progress: OnProgress | None) -> Outcome:
        lives, prognoses = zip(*map(self._with_foresight, self.folds, self._fold_rows), strict=True)
        scheduler = load_policy("scheduler", self.network)
        return self._outcome(self._play(scheduler, lives, prognoses, on_progress=on_progress))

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
        lives: Sequence[WholeLives],
        prognoses: Sequence[Prognosis],
        rules: np.ndarray | None = None,
        on_progress: OnProgress | None = None,
        tuning: bool = False,
    ) -> _Tally:
        """Means per period, `[candidates, folds, episodes, ...]`.

        The candidates are the `[candidates, folds, fields]` `rules`, or else the one policy.
        """
        assets, wanted_lives = len(self.network.assets), self._lives_per_asset
        if tuning:
            wanted_lives = min(wanted_lives, _TUNING_LIVES / assets)
        counted_lives = int(np.clip(wanted_lives, _LEAST_COUNTED_LIVES, _MOST_COUNTED_LIVES))
        episodes = int(np.clip(round(wanted_lives / _MOST_COUNTED_LIVES), 1, _MOST_EPISODES))
        warm_up, counted = _WARM_UP_LIVES * self._mean_life, counted_lives * self._mean_life

        def score(transition: Transition, period: Array) -> _Tally:
            tally = self._tally(transition)
            if tuning:
                tally = _Tally(tally.component_costs if self._has_parts else tally.cost)
            return jax.tree.map(lambda figure: jnp.float32(figure) * (period >= warm_up), tally)

        folds = len(lives) // len(self._rows)
        shape = (1 if rules is None else len(rules), folds, episodes)
        block_assets = _PLANNER_BLOCK if rules is None else _RULE_BLOCK
        played = evaluator.play(
            environment(self.network),
            policy,
            self._instances(lives, prognoses, rules, shape),
            episodes=math.prod(shape),
            steps=warm_up + counted,
            seed=self.seed,
            block=max(1, block_assets // assets),
            score=score,
            on_progress=on_progress,
            noise_cycle=folds * episodes,  # Each candidate gets the same random numbers.
        )

        def per_period(totals: np.ndarray) -> np.ndarray:
            return totals.astype(float).reshape(*shape, *totals.shape[1:]) / counted

        return jax.tree.map(per_period, played.totals)

    def _tally(self, transition: Transition) -> _Tally:
        """One period's figures, for a batch of episodes."""
        step, seen = transition.step, transition.observation
        ledger = step.info
        just_failed = (seen.status == FAILED) & (seen.periods == 0)
        group = jnp.asarray(self._group_of_life)[step.state.full.wear.charged]
        asset_costs = ledger.by_asset + ledger.travel[:, None] / len(self.network.assets)
        by_group = jax.vmap(lambda group, values: jnp.bincount(group, values, length=GROUPS))
        membership = np.eye(len(self._rows), dtype=np.float32)[self._component]
        return _Tally(
            cost=-step.reward,
            failures=just_failed.sum(axis=1),
            assets_down=ledger.assets_down,
            engineers_busy=ledger.engineers_busy,
            group_costs=by_group(group, asset_costs),
            group_periods=by_group(group, jnp.ones_like(asset_costs)),
            component_costs=asset_costs @ membership if self._has_parts else None,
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
