"""The backtest of working days: sets up the replay, and tunes the rules that the planner meets."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from maintlog.core import mesh
from maintlog.core.evaluator import OnProgress
from maintlog.core.parallel import parallel_map
from maintlog.fleet.days import replay
from maintlog.fleet.days.costs import Curves, further_trips, make_prices, tolls
from maintlog.fleet.days.problem import routing_problem
from maintlog.fleet.days.reach import Reach
from maintlog.fleet.days.replay import DayPolicy, Planner, Setting, State, Stock, Thresholds, Work
from maintlog.fleet.days.roster import Calendar, Roster
from maintlog.fleet.forecasts.bins import BINS
from maintlog.fleet.inputs.calendars import Leave
from maintlog.fleet.inputs.territory import Territory, take_crews
from maintlog.fleet.validation.completion import WholeLives
from maintlog.fleet.validation.folds import Fold, groups_of_lives
from maintlog.fleet.validation.renewal_reward import CostRatios, ThresholdTrials, TimingPolicy
from maintlog.fleet.validation.results import Outcome, pseudo_values
from maintlog.routing.solver.ruin_recreate import NEIGHBOURS
from maintlog.routing.solver.subproblems import Roadmap

CALENDAR_DAYS = 364
"""Leave comes round again after so many, which keeps it on its days of the week."""

# Parts start at any age up to a share of their lives, and the replay counts once all are renewed.
_OLDEST_START = 0.8
_WANTED_LIVES = 4000  # With so many, the replay adds little to the error of the data.
_TUNING_SHARE = 0.375  # Of those, and of the most days, for each candidate rule.
_LEAST_LIVES_EACH = 2  # Fewer would flatter a policy that only puts costs off.
_MOST_DAYS = 4000
_DRAWS = 64  # Lives for each part, after which they repeat.
_DAYS_A_CALL = 100

# Jobs have something to gain from a plan for so many days beyond it, and from a rule's routes.
_EARLY_DAYS, _RULE_DAYS = 20, 14
_ROOM_STEP, _MOST_ROOM = 32, 2048
_PLANNER_ITERATIONS, _RULE_ITERATIONS = 5, 2  # Each morning, for each job that there is room for.
_MOST_ITERATIONS = 3_000_000  # Of one replay.
_NEVER = 2**30


class Run(NamedTuple):
    """One replay.

    Attributes:
        policy: What prices the jobs.
        engineers: The size of its crew.
        is_tuning: Whether it meets the training lives, for a shorter time.
        has_foresight: Whether it is told the days that each life has left.
        moves_freely: Whether nothing is charged for changing the last plan.
    """

    policy: DayPolicy
    engineers: int
    is_tuning: bool = False
    has_foresight: bool = False
    moves_freely: bool = False


class DaySimulator:
    """Plays policies on common random numbers: each part leads the same lives under all of them.

    Each life keeps the forecasts, prices and thresholds of its own fold.

    Args:
        territory: With the largest crew that is to be tried.
        folds: With components, one for each of them in turn, as `interleave` gives them.
        leave: It is repeated every `CALENDAR_DAYS`.
        calendar: Its day 0 is the replay's.
        look_ahead: The planner's, in days.
        move_cost: In place of the usual.
        seed: Decides the draws of lives, and the searches.
    """

    def __init__(
        self,
        territory: Territory,
        folds: Sequence[Fold],
        leave: Sequence[Leave],
        calendar: Calendar,
        look_ahead: int,
        move_cost: float | None,
        seed: int,
    ) -> None:
        self.territory, self.folds, self.look_ahead, self.seed = territory, folds, look_ahead, seed
        rows = list(territory.rows.values())
        self._fold_rows = rows * (len(folds) // len(rows))
        self._programs: dict[Any, Callable[..., State]] = {}
        self._reach = Reach.of(territory)
        self._tolls = tolls(territory, self._reach)
        self._prices = make_prices(territory, self._reach, move_cost)
        roster = Roster.of(territory, leave, calendar, CALENDAR_DAYS)
        self._shift_hours = territory.crews.shift_end - territory.crews.shift_start
        self._is_working = roster.end - roster.start > self._shift_hours / 2
        self._roadmap = self._encode_roads()
        self._mean_life = np.zeros(len(territory.parts.place))
        for index, own in enumerate(rows):
            lengths = [fold.test.lengths for fold in folds[index :: len(rows)]]
            self._mean_life[own] = np.concatenate(lengths).mean()
        self._test = self._stock([fold.test for fold in folds], groups_of_lives(folds))
        self._training = self._stock([fold.training for fold in folds])
        self._test, self._training = _of_one_shape(self._test, self._training)

    def planner(self) -> Planner:
        """With each fold's forecasts, and prices of time from its training lives."""
        curves, worth = [], np.zeros((len(self.folds), len(self._mean_life)))
        for index, (fold, rows) in enumerate(zip(self.folds, self._fold_rows, strict=True)):
            scale, bins = fold.scale, fold.bins
            curves.append(Curves.of(scale.times, bins.failure_cdf, bins.pace, self.look_ahead))
            timing = TimingPolicy(fold.training, bins, scale, patient=any(self.territory.rows))
            rates = timing.cost_rates(self._prices.renewal[rows], self._prices.premium[rows])
            worth[index, rows] = rates.worth
        return Planner(Curves._make(map(np.stack, zip(*curves, strict=True))), worth)

    def clairvoyant(self) -> Planner:
        """For lives whose bins are their days left. Each ends in the cheaper kind of repair."""
        times = np.arange(max(BINS, self.look_ahead) + 2)
        step_cdf = (times > np.arange(BINS)[:, None]).astype(np.float32)
        step_cdf[-1] = 0
        curves = Curves.of(times, step_cdf, np.ones(BINS), self.look_ahead)
        renewal, premium = self._prices.renewal, self._prices.premium
        worth = np.minimum(renewal, renewal + premium) / self._mean_life
        return jax.tree.map(
            lambda table: np.stack([table] * len(self.folds)), Planner(curves, worth)
        )

    def thresholds(self, by_age: bool, must: float, may: float, detour: float) -> Thresholds:
        """A rule whose thresholds let lives run for these multiples of the best time.

        That is the best where a crew is always at hand, on each fold's training lives.
        """
        levels = []
        for fold, rows in zip(self.folds, self._fold_rows, strict=True):
            lives = fold.training
            if by_age:
                trials = ThresholdTrials.by_age(lives, fold.scale)
                steps = trials.running.max(axis=0)
            else:
                steps = np.arange(BINS + 1)
                trials = ThresholdTrials.by_signal(lives, lives.bins, steps)
            costs = CostRatios.of(self._prices.renewal[rows], self._prices.premium[rows])
            running = trials.running.mean(axis=0)
            best = running[trials.cheapest(np.median(costs.ratios[costs.group]))]
            reached = np.searchsorted(running, np.array([must, may]) * best)
            levels.append(np.append(steps[:-1], [_NEVER] * 2)[reached])
        must_from, may_from = np.array(levels, int).T
        return Thresholds(by_age, must_from, may_from, float(detour))

    def play_all(self, runs: Sequence[Run], on_progress: OnProgress | None) -> list[Outcome]:
        """Each on a core of its own."""

        def play(index: int, progress: OnProgress) -> Outcome:
            return self._play(runs[index], progress)

        return parallel_map(play, len(runs), on_progress) if runs else []

    def _play(self, run: Run, on_progress: OnProgress) -> Outcome:
        mean_life, is_planner = self._mean_life, isinstance(run.policy, Planner)
        stock = self._training if run.is_tuning else self._test
        wanted_days = min(_WANTED_LIVES / np.sum(1 / mean_life), _MOST_DAYS)
        wanted_days *= _TUNING_SHARE if run.is_tuning else 1
        warm_up = math.ceil(mean_life.max())
        counted = math.ceil(max(wanted_days, _LEAST_LIVES_EACH * warm_up))
        days = self.look_ahead if is_planner else 1
        room = self._room(days + _EARLY_DAYS if is_planner else _RULE_DAYS)
        iterations = room * (_PLANNER_ITERATIONS if is_planner else _RULE_ITERATIONS)
        is_working = self._is_working & (np.arange(len(self._shift_hours)) < run.engineers)
        setting = Setting(
            roadmap=self._roadmap,
            work=self._work(is_working),
            prices=self._prices._replace(moving=self._prices.moving * (not run.moves_freely)),
            stock=_with_foresight(stock) if run.has_foresight else stock,
            warm_up=warm_up,
            iterations=min(iterations, _MOST_ITERATIONS // (warm_up + counted)),
            seed=self.seed % 2**30,
        )
        shares = np.random.default_rng(self.seed).uniform(0, _OLDEST_START, len(mean_life))
        state = State.first(shares * stock.length[stock.draws[:, 0]], is_working.shape[1])
        # The search takes one small step after another, which suits no accelerator.
        cores = jax.local_devices(backend="cpu")
        core = cores[mesh.own_devices()[0] % len(cores)]
        setting, policy, state = jax.device_put(_single((setting, run.policy, state)), core)
        program = self._program(setting, policy, state, days, room)
        while state.day < warm_up + counted:
            until = np.int32(min(int(state.day) + _DAYS_A_CALL, warm_up + counted))
            state = program(setting, policy, state, until)
            on_progress(until / (warm_up + counted), {})
        daily = jax.tree.map(lambda total: np.asarray(total, float) / counted, state.tally)
        return self._outcome(daily, is_working, is_planner)

    def _program(
        self, setting: Setting, policy: DayPolicy, state: State, days: int, room: int
    ) -> Callable[..., State]:
        """Compiled once for each device. Arguments of other types are then an error, not a wait."""
        key = type(policy), state.day.device
        if key not in self._programs:
            lowered = replay.play.lower(setting, policy, state, state.day, days=days, room=room)
            self._programs[key] = lowered.compile()
        return self._programs[key]

    def _room(self, days: int) -> int:
        """For the jobs that fall due in so many days. Few sizes occur, so that programs recur."""
        jobs = np.minimum(days / (_OLDEST_START * self._mean_life), 1).sum()
        return min(max(_ROOM_STEP * math.ceil(jobs / _ROOM_STEP), NEIGHBOURS), _MOST_ROOM)

    def _outcome(self, daily: replay.Tally, is_working: np.ndarray, is_planner: bool) -> Outcome:
        territory, cost = self.territory, float(daily.costs.sum())
        wages = float(territory.wages * is_working.any(axis=0) @ territory.works.mean(axis=1))
        groups = self._test.group.max() + 1
        by_group = pseudo_values(cost, daily.group_costs[:groups], daily.group_days[:groups])
        shares = {name: float(daily.costs[rows].sum()) for name, rows in territory.rows.items()}
        return Outcome(
            cost=cost + wages,
            pseudo_values=by_group + wages,
            failures=float(daily.failures),
            availability=float(1 - daily.days_down / len(set(territory.parts.asset))),
            utilisation=float(
                daily.hours_busy / (is_working.mean(axis=0) @ self._shift_hours or 1)
            ),
            components=shares if any(shares) else None,
            distance=float(daily.distance),
            wages=wages if territory.wages.any() else None,
            moved=float(daily.moved_jobs / (daily.near_jobs or 1)) if is_planner else None,
        )

    def _encode_roads(self) -> Roadmap:
        territory, parts = self.territory, self.territory.parts
        engineers = np.arange(len(territory.crews))
        shifts = take_crews(territory.crews, engineers, distance_cost=self._tolls)
        problem = routing_problem(territory, np.arange(len(territory.places)), shifts)
        return Roadmap.of(problem, self._shift_hours.mean() / (np.median(parts.pm_hours) + 0.5))

    def _work(self, is_working: np.ndarray) -> Work:
        parts, crews, reach = self.territory.parts, self.territory.crews, self._reach

        def by_kind(table: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
            return np.stack([table(parts.pm_hours), table(parts.cm_hours)], axis=1)

        return Work(
            place=parts.place,
            machine=np.unique(parts.place, return_inverse=True)[1],
            opens=parts.opens,
            closes=parts.closes,
            cost=np.column_stack([parts.pm_cost, parts.cm_cost]),
            hours=by_kind(np.asarray),
            first_stretch=by_kind(reach.first_stretch),
            may_take=by_kind(reach.may_take) & is_working.any(axis=0),
            further_days=by_kind(reach.further_days),
            further_trips=by_kind(lambda hours: further_trips(reach, hours, self._tolls)),
            round_trip=np.nan_to_num(reach.round_trip, posinf=0),
            driving=np.nan_to_num(reach.driving, posinf=0),
            distance_cost=crews.distance_cost,
            fixed_cost=crews.fixed_cost,
            is_working=is_working,
        )

    def _stock(self, lives: Sequence[WholeLives], groups: np.ndarray | None = None) -> Stock:
        """The parts of each component draw all its lives equally often."""
        length = np.concatenate([own.lengths for own in lives])
        fold = np.repeat(np.arange(len(lives)), [len(own.lengths) for own in lives])
        generator, components = np.random.default_rng(self.seed), len(self.territory.rows)
        draws = np.zeros((len(self._mean_life), _DRAWS), int)
        for index, rows in enumerate(self.territory.rows.values()):
            pool = np.flatnonzero(fold % components == index)
            rounds = np.tile(pool, (len(rows) * _DRAWS // len(pool) + 1, 1))
            drawn = generator.permuted(rounds, axis=1).ravel()[: len(rows) * _DRAWS]
            draws[rows] = drawn.reshape(_DRAWS, -1).T
        bins = np.concatenate([own.bins for own in lives])
        group = np.zeros_like(fold) if groups is None else groups
        return Stock(bins, length.cumsum() - length, length, fold, group, draws)


def _of_one_shape(*stocks: Stock) -> list[Stock]:
    """Padded, so that one program serves them all."""
    sizes = [max(map(len, tables)) for tables in zip(*stocks, strict=True)]

    def padded(table: np.ndarray, size: int) -> np.ndarray:
        return table if table.ndim > 1 else np.pad(table, (0, size - len(table)))

    return [Stock._make(map(padded, stock, sizes)) for stock in stocks]


def _with_foresight(stock: Stock) -> Stock:
    """Each day's bin is the days that the life has after it, up to the last bin."""
    ends = np.repeat(stock.start + stock.length, stock.length)
    days_after = np.minimum(ends - np.arange(len(ends)) - 1, BINS - 1)
    return stock._replace(bins=np.resize(days_after, len(stock.bins)).astype(np.uint8))


def _single(tree: Any) -> Any:
    """With all numbers as arrays of at most 32 bits."""
    narrower = {np.dtype(float): np.float32, np.dtype(int): np.int32}
    arrays = jax.tree.map(np.asarray, tree)
    return jax.tree.map(lambda one: one.astype(narrower.get(one.dtype, one.dtype)), arrays)
