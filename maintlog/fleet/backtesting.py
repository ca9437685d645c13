"""Would planning on predictions have paid? Each life is predicted by a model that never saw it."""

import dataclasses
import functools
from collections.abc import Sequence

from maintlog import rul
from maintlog.core.errors import InputError, check_range, check_seed
from maintlog.core.evaluator import OnProgress, part_of
from maintlog.core.parallel import overlapped
from maintlog.core.policy import Policy
from maintlog.dispatch.heuristics.scheduler import MOST_ENGINEERS
from maintlog.fleet.days import comparison
from maintlog.fleet.days.options import choose_look_ahead, refuse_with_shifts, refuse_without_shifts
from maintlog.fleet.days.roster import Calendar
from maintlog.fleet.days.simulator import DaySimulator
from maintlog.fleet.inputs.calendars import read_leave
from maintlog.fleet.inputs.clock import Clock
from maintlog.fleet.inputs.history import (
    check_history,
    first,
    read_history,
    replayable_mean_life,
    split_period,
)
from maintlog.fleet.inputs.sites import (
    load_components,
    period_length,
    planning_policy,
    speed_notes,
    staffed_parts,
)
from maintlog.fleet.inputs.territory import (
    MOST_TECHNICIANS,
    Roadways,
    has_shifts,
    load_territory,
    open_shifts,
)
from maintlog.fleet.validation.folds import Fold, cross_fit, interleave, suits_light_models
from maintlog.fleet.validation.results import (
    Comparison,
    Imputation,
    Outcome,
    Result,
    better_rule,
    compared,
    describe_defeat,
    describe_results,
)
from maintlog.fleet.validation.simulator import BacktestSimulator, ReplayBudget
from maintlog.io.files import PathLike
from maintlog.io.spreadsheets import units
from maintlog.io.spreadsheets.dates import SECONDS
from maintlog.io.spreadsheets.tables import Source, describe
from maintlog.io.spreadsheets.units import Amount
from maintlog.routing.problem.stops import MAX_MATRIX_STOPS
from maintlog.rul.data.lives import total_counts
from maintlog.rul.data.readings import Data


@dataclasses.dataclass(frozen=True)
class Backtest:
    """What each policy would have cost.

    Attributes:
        results: The planner, the simple rules and the clairvoyant, for each crew size asked for.
        crews: The planner alone, by crew size. `saving` is that of the first size asked for.
        lives: How many the history has.
        failures: How many of them ended in a failure.
        censored: How many did not.
        replayed: How many could be used.
        notes: What to know about the data and the results. Those on rules that win come first.
        unseen: The share of the replayed time that rests on the fitted tail.
        free_to_move: With shifts, the planner if moving a job cost nothing. Its `saving` is that
            of keeping to plans, and so is usually below zero.
    """

    results: list[Result]
    crews: list[Result]
    lives: int
    failures: int
    censored: int
    replayed: int
    notes: list[str]
    unseen: float
    free_to_move: Result | None = None


def backtest(
    history: Data,
    sites: Source,
    layout: rul.Layout | None = None,
    *,
    speed: Amount | None = None,
    engineers: int | Sequence[int] | None = None,
    travel_cost: Amount = 0.0,
    crews: Source | None = None,
    leave: Source | None = None,
    distances: Source | None = None,
    durations: Source | None = None,
    distance_cost: Amount | None = None,
    move_cost: float | None = None,
    look_ahead: int | None = None,
    wage: Amount | None = None,
    policy: Policy | PathLike = "scheduler",
    replay_lives: int | None = None,
    cap: float | None = None,
    samples: int | None = None,
    seed: int = 0,
    on_progress: OnProgress | None = None,
) -> Backtest:
    """Replays the history's lives at the sites, under the planner and under simple rules.

    Models, prices of time and the rules' thresholds are cross-fitted in five folds by asset.
    Censored and late-entered lives are made whole, and all policies meet the same ones in the same
    order. docs/fleet.md gives the equations. With `crews` that have shifts the replay is day by
    day, all policies have the route search, and costs are for each day; see docs/days.md.

    Args:
        history: Sensor readings of past lives, or a lifetime table; None to go by logs alone.
        sites: A table of assets with their places and costs. Its ids need not be the history's.
            It may have a row for each `component`.
        layout: Of the history. Its `period` may also be a number of its time units.
        speed: Distance per period. Without it every journey takes one.
        engineers: The crew sizes to compare. One size is also compared, under the planner alone,
            with one engineer fewer and one more. By default it is that of the `crews`, or one.
        travel_cost: For each period that an engineer travels.
        crews: A table of engineers with shifts. It and the next seven are for working days.
        leave: A table of `id` or `all`, `from` and `to`, which is repeated each year.
        distances: By road, between sites and homes.
        durations: Travel times, in place of a `speed`.
        distance_cost: For each unit of distance.
        move_cost: What moving a near job must gain; by default 4% of a renewal's cost.
        look_ahead: The days that each morning's plan covers; by default 14.
        wage: Of each engineer, for a working day or as in `40/h`.
        policy: The dispatch policy that plans on the forecasts: a name, a run or a `Policy`.
        replay_lives: Without shifts, about how many each policy plays, up to 20,000; by default 30
            for each recorded one. A larger crew plays fewer.
        cap: The models' cap on remaining life, as in `rul.train`.
        samples: The training budget of each, as in `rul.train`. With neither this nor shifts, they
            are smaller where nine in ten lives fail and there are no alarm codes.
        seed: Decides the folds, the training and the random numbers of the replay.
        on_progress: Is called during training and simulation.

    Returns:
        Each policy's long-run cost per period, with 95% intervals.
    """
    check_seed(seed)
    layout, period = split_period(layout)
    past = read_history(history, layout)
    notes = [
        note for lives in past.values() for note in (*lives.notes, *check_history(lives, period))
    ]
    roadways = Roadways(speed, distances, durations, distance_cost)
    replay: _Rounds | _Days
    if crews is not None and has_shifts(crews):
        refuse_with_shifts(travel_cost, policy, replay_lives, move_cost)
        replay = _Days(
            sites, crews, past, period, roadways, engineers, leave, look_ahead, wage, move_cost
        )
    else:
        only_with_shifts = {"crews": crews, "leave": leave, "look_ahead": look_ahead, "wage": wage}
        refuse_without_shifts(roadways, **only_with_shifts, move_cost=move_cost)
        replay = _Rounds(sites, past, period, speed, travel_cost, engineers, policy, replay_lives)

    # Beside a replay of working days, the training takes little time.
    is_light = samples is None and isinstance(replay, _Rounds)
    is_light = is_light and all(map(suits_light_models, past.values()))
    fit_folds = functools.partial(cross_fit, cap=cap, samples=samples, is_light=is_light)
    by_component = [
        fit_folds(lives, replay.period, seed, part_of(on_progress, index, 2 * len(past)))
        for index, lives in enumerate(past.values())
    ]
    results, by_size, free = replay.compare(
        interleave(by_component), seed, part_of(on_progress, 1, 2)
    )
    defeats = [
        f"with a crew of {size}, {describe_defeat(rule)}{replay.on_defeat}"
        for size in replay.asked
        if (rule := better_rule([result for result in results if result.engineers == size]))
    ]
    imputation = Imputation.total(
        [
            Imputation.of(lives.of_known_age(), [fold.test for fold in own])
            for lives, own in zip(past.values(), by_component, strict=True)
        ]
    )
    cost_notes = imputation.notes() + describe_results(results)
    if free:
        cost_notes.append(
            f"keeping to plans moves the cost {-free.saving / (free.cost or 1):+.1%}; if moves "
            f"were free, {free.moved:.0%} of near jobs would change day overnight"
        )
    return Backtest(
        results=imputation.widen_all(results),
        crews=imputation.widen_all(by_size),
        **total_counts(past.values()),
        replayed=imputation.lives,
        notes=list(dict.fromkeys([*defeats, *notes, *cost_notes, *replay.notes])),
        unseen=imputation.unseen,
        free_to_move=free,
    )


class _Rounds:
    """The replay of crews without shifts, under a dispatch policy."""

    on_defeat = "; `plan` would follow it"

    def __init__(
        self,
        sites: Source,
        past: rul.Components[rul.Lives],
        period: float,
        speed: Amount | None,
        travel_cost: Amount,
        engineers: int | Sequence[int] | None,
        policy: Policy | PathLike,
        replay_lives: int | None,
    ) -> None:
        self.period, self._policy = period, policy
        self._budget = None if replay_lives is None else ReplayBudget.of(replay_lives)
        self.asked, self._others = _crew_sizes(engineers, 1, MOST_ENGINEERS)
        length = period_length(first(past).schema, period)
        self._networks = load_components(sites, speed, travel_cost, length, list(past))
        self._mean_lives = {name: replayable_mean_life(own, period) for name, own in past.items()}
        network = staffed_parts(self._networks, self.asked[0], self._mean_lives)
        planning_policy(policy, network)  # Refuses before training.
        self.notes = speed_notes(speed, network)

    def compare(self, folds: list[Fold], seed: int, on_progress: OnProgress | None) -> Comparison:
        """The results of all policies, and those of the planner by crew size."""

        def play(size: int, on_progress: OnProgress) -> dict[str, Outcome]:
            network = staffed_parts(self._networks, size, self._mean_lives)
            simulator = BacktestSimulator(network, folds, seed, self._budget)
            if size in self.asked:
                return simulator.compare(self._policy, on_progress)[0]
            return {"planner": simulator.run_planner(self._policy, on_progress)}

        sizes = self.asked + self._others
        jobs = [functools.partial(play, size) for size in sizes]
        outcomes = dict(zip(sizes, overlapped(jobs, on_progress), strict=True))
        results = [result for size in self.asked for result in compared(outcomes[size], size)]
        first_crew = outcomes[self.asked[0]]["planner"]
        by_size = [
            outcomes[size]["planner"].result("planner", size, first_crew) for size in sorted(sizes)
        ]
        return Comparison(results, by_size)


class _Days:
    """The replay of crews with shifts, day by day."""

    on_defeat = ""

    def __init__(
        self,
        sites: Source,
        crews: Source,
        past: rul.Components[rul.Lives],
        period: float,
        roadways: Roadways,
        engineers: int | Sequence[int] | None,
        leave: Source | None,
        look_ahead: int | None,
        wage: Amount | None,
        move_cost: float | None,
    ) -> None:
        schema, table = first(past).schema, open_shifts(crews)
        length = period_length(schema, period)
        self.period = period * units.factor("d", length or "d")
        for lives in past.values():
            replayable_mean_life(lives, self.period)
        self.asked, self._others = _crew_sizes(engineers, len(table), MOST_TECHNICIANS)
        largest = max(self.asked + self._others)
        self._look_ahead, self._move_cost = choose_look_ahead(look_ahead, largest), move_cost
        territory = load_territory(sites, table, roadways, list(past), length or "1d", wage)
        if len(territory.places) + 2 * largest > MAX_MATRIX_STOPS:
            raise InputError(
                f"{describe(sites)}: backtest replays up to {MAX_MATRIX_STOPS:,} sites and homes; "
                "give one district and its crews"
            )
        self._territory = territory.with_crew_size(largest)
        dated = Clock(None, True, SECONDS["d"], 1, "days", schema.zone)
        self._leave = read_leave(leave, territory.crews.ids, dated)
        self._calendar = Calendar.on(min((one.start for one in self._leave), default=0), dated.zone)
        self.notes = territory.notes
        if not length:
            self.notes.append("the history's times have no unit, so a period is taken for a day")
        if self._leave:
            self.notes.append("the replay repeats the first 52 weeks of the leave")

    def compare(self, folds: list[Fold], seed: int, on_progress: OnProgress | None) -> Comparison:
        """The results of all policies, and those of the planner by crew size."""
        simulator = DaySimulator(
            self._territory,
            folds,
            self._leave,
            self._calendar,
            self._look_ahead,
            self._move_cost,
            seed,
        )
        return comparison.compare(simulator, self.asked, self._others, on_progress)


def _crew_sizes(
    engineers: int | Sequence[int] | None, default: int, most: int
) -> tuple[list[int], list[int]]:
    """The distinct sizes that were asked for; and the neighbours of a single one."""
    engineers = default if engineers is None else engineers
    asked = [engineers] if isinstance(engineers, int) else list(dict.fromkeys(engineers))
    if not asked:
        raise InputError("engineers: give at least one crew size")
    for size in asked:
        check_range("engineers", size, 1, most)
    neighbours = [size for size in (asked[0] - 1, asked[0] + 1) if 1 <= size <= most]
    return asked, neighbours if len(asked) == 1 else []
