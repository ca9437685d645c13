"""Would planning on predictions have paid? Each life is predicted by a model that never saw it."""

import dataclasses
from collections.abc import Sequence

from maintlog import rul
from maintlog.core.errors import InputError, check_range, check_seed
from maintlog.core.evaluator import OnProgress, part_of
from maintlog.core.policy import Policy
from maintlog.dispatch.heuristics.scheduler import MOST_ENGINEERS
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
from maintlog.fleet.validation.folds import cross_fit, interleave
from maintlog.fleet.validation.results import (
    Imputation,
    Result,
    better_rule,
    describe_defeat,
    describe_results,
)
from maintlog.fleet.validation.simulator import BacktestSimulator
from maintlog.io.files import PathLike
from maintlog.io.spreadsheets.tables import Source
from maintlog.io.spreadsheets.units import Amount
from maintlog.rul.data.lives import total_counts
from maintlog.rul.data.readings import Data


@dataclasses.dataclass(frozen=True)
class Backtest:
    """What each policy would have cost.

    Attributes:
        results: The planner, the three rules and the clairvoyant, for each crew size asked for.
        crews: The planner alone, by crew size. `saving` is that of the first size asked for.
        lives: How many the history has.
        failures: How many of them ended in a failure.
        censored: How many did not.
        replayed: How many could be used.
        notes: What to know about the data and the results. Those on rules that win come first.
        unseen: The share of the replayed time that rests on the fitted tail.
    """

    results: list[Result]
    crews: list[Result]
    lives: int
    failures: int
    censored: int
    replayed: int
    notes: list[str]
    unseen: float


def backtest(
    history: Data,
    sites: Source,
    layout: rul.Layout | None = None,
    *,
    speed: Amount | None = None,
    engineers: int | Sequence[int] = 1,
    travel_cost: Amount = 0.0,
    policy: Policy | PathLike = "scheduler",
    cap: float | None = None,
    samples: int | None = None,
    seed: int = 0,
    on_progress: OnProgress | None = None,
) -> Backtest:
    """Replays the history's lives at the sites, under the planner and under simple rules.

    Models, prices of time and the rules' thresholds are cross-fitted in five folds by asset.
    Censored and late-entered lives are made whole, and all policies meet the same ones in the same
    order. docs/fleet.md gives the equations.

    Args:
        history: Sensor readings of past lives, or a lifetime table; None to go by logs alone.
        sites: A table of assets with their places and costs. Its ids need not be the history's.
            It may have a row for each `component`.
        layout: Of the history. Its `period` may also be a number of its time units.
        speed: Distance per period. Without it every journey takes one.
        engineers: The crew sizes to compare. One size is also compared, under the planner alone,
            with one engineer fewer and one more.
        travel_cost: For each period that an engineer travels.
        policy: The dispatch policy that plans on the forecasts: a name, a run or a `Policy`.
        cap: The models' cap on remaining life, as in `rul.train`.
        samples: The training budget of each, as in `rul.train`.
        seed: Decides the folds, the training and the random numbers of the replay.
        on_progress: Is called during training and simulation.

    Returns:
        Each policy's long-run cost per period, with 95% intervals.
    """
    check_seed(seed)
    asked_sizes, all_sizes = _crew_sizes(engineers)
    layout, period = split_period(layout)
    past = read_history(history, layout)
    length = period_length(first(past).schema, period)
    networks = load_components(sites, speed, travel_cost, length, list(past))
    data_notes = [
        note for lives in past.values() for note in (*lives.notes, *check_history(lives, period))
    ]
    mean_lives = {name: replayable_mean_life(lives, period) for name, lives in past.items()}
    network = staffed_parts(networks, asked_sizes[0], mean_lives)
    planning_policy(policy, network)  # Refuses before training.

    by_component = [
        cross_fit(lives, period, seed, part_of(on_progress, index, 2 * len(past)), cap, samples)
        for index, lives in enumerate(past.values())
    ]
    folds = interleave(by_component)
    simulating = part_of(on_progress, 1, 2)
    results, planner, defeats = [], {}, []
    for index, size in enumerate(all_sizes):
        progress = part_of(simulating, index, len(all_sizes))
        simulator = BacktestSimulator(staffed_parts(networks, size, mean_lives), folds, seed)
        planner[size] = simulator.run_planner(policy, part_of(progress, 0, 2))
        if size not in asked_sizes:
            continue
        compared, _ = simulator.compare(planner[size], part_of(progress, 1, 2))
        results += compared
        if rule := better_rule(compared):
            defeat = describe_defeat(rule)
            defeats.append(f"with a crew of {size}, {defeat}; `plan` would follow it")

    first_crew = planner[asked_sizes[0]]
    crews = [planner[size].result("planner", size, first_crew) for size in sorted(all_sizes)]
    imputation = Imputation.total(
        [
            Imputation.of(lives.of_known_age(), [fold.test for fold in own])
            for lives, own in zip(past.values(), by_component, strict=True)
        ]
    )
    cost_notes = imputation.notes() + describe_results(results)
    return Backtest(
        results=imputation.widen_all(results),
        crews=imputation.widen_all(crews),
        **total_counts(past.values()),
        replayed=imputation.lives,
        notes=list(
            dict.fromkeys([*defeats, *data_notes, *cost_notes, *speed_notes(speed, network)])
        ),
        unseen=imputation.unseen,
    )


def _crew_sizes(engineers: int | Sequence[int]) -> tuple[list[int], list[int]]:
    """The distinct sizes that were asked for; and those, with the neighbours of a single one."""
    asked = [engineers] if isinstance(engineers, int) else list(dict.fromkeys(engineers))
    if not asked:
        raise InputError("engineers: give at least one crew size")
    for size in asked:
        check_range("engineers", size, 1, MOST_ENGINEERS)
    if len(asked) > 1:
        return asked, asked
    neighbours = [size for size in (asked[0] - 1, asked[0] + 1) if 1 <= size <= MOST_ENGINEERS]
    return asked, asked + neighbours
