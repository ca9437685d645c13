"""Would planning on predictions have paid? Each life is predicted by a model that never saw it."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from maintlog import rul
from maintlog.core.errors import check_range, check_seed
from maintlog.core.evaluator import OnProgress, part_of
from maintlog.core.parallel import parallel_map
from maintlog.core.policy import Policy
from maintlog.dispatch.heuristics.scheduler import MOST_ENGINEERS
from maintlog.fleet.forecasts.records import find_grades, grade, record
from maintlog.fleet.forecasts.timescale import Timescale
from maintlog.fleet.inputs.history import (
    asset_numbers,
    check_history,
    check_period,
    held_out,
    split,
    split_period,
)
from maintlog.fleet.inputs.sites import load_sites, staffed
from maintlog.fleet.validation.results import (
    Result,
    better_rule,
    describe_completion,
    describe_defeat,
    describe_savings,
    unseen_share,
    widened,
)
from maintlog.fleet.validation.simulator import Fold, Replay, planning_policy
from maintlog.io.files import PathLike
from maintlog.io.spreadsheets.tables import Source
from maintlog.rul.survival.weibull import fit_age_model


@dataclasses.dataclass(frozen=True)
class Backtest:
    """What each policy would have cost.

    Attributes:
        results: For each crew size that was asked for.
        crews: The planner alone, with other crews too. `saving` is that of the first crew.
        replayed: How many of the `lives` could be used.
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
    history: Source | rul.Lives,
    sites: Source,
    layout: rul.Layout | None = None,
    *,
    speed: float | None = None,
    engineers: int | Sequence[int] = 1,
    travel_cost: float = 0.0,
    policy: Policy | PathLike = "scheduler",
    cap: float | None = None,
    samples: int | None = None,
    seed: int = 0,
    on_progress: OnProgress | None = None,
) -> Backtest:
    """Replays the lives of `history` at the sites, censored and late-entered ones included.

    One crew size is also compared with one engineer fewer and one more. The other arguments are
    those of `plan`.
    """
    check_seed(seed)
    asked = [engineers] if isinstance(engineers, int) else list(dict.fromkeys(engineers))
    for size in asked:
        check_range("engineers", size, 1, MOST_ENGINEERS)
    network, (layout, period) = load_sites(sites, speed, travel_cost), split_period(layout)
    lives = rul.read_lives(history, layout)
    notes = [*lives.notes, *check_history(lives, period)]
    life = fit_age_model(lives).mean_life()
    check_period(lives, life, period)
    planning_policy(policy, staffed(network, asked[0], life / period))
    fitting, playing = part_of(on_progress, 0, 2), part_of(on_progress, 1, 2)
    folds = cross_fit(lives, period, seed, fitting, cap=cap, samples=samples)

    near = [size for size in (asked[0] - 1, asked[0] + 1) if 1 <= size <= MOST_ENGINEERS]
    sizes, results, planned, defeats = asked if asked[1:] else asked + near, [], {}, []
    for index, size in enumerate(sizes):
        replay = Replay(staffed(network, size, life / period), folds, seed)
        progress = part_of(playing, index, len(sizes))
        planned[size] = replay.planner(policy, part_of(progress, 0, 2))
        if size in asked:
            results += (own := replay.compare(planned[size], part_of(progress, 1, 2))[0])
            if rule := better_rule(own):
                defeats.append(
                    f"with a crew of {size}, {describe_defeat(rule)}; `plan` would follow it"
                )
    crews = [planned[size].result("planner", size, planned[asked[0]]) for size in sorted(sizes)]
    used = lives.of_known_age()
    results, doubts = qualify(results, folds, used)
    return Backtest(
        results=results,
        crews=qualify(crews, folds, used)[0],
        **lives.counts(),
        replayed=len(used),
        notes=[*defeats, *notes, *doubts, *speed_note(speed)],
        unseen=unseen_share([fold.test for fold in folds]),
    )


def cross_fit(
    lives: rul.Lives,
    period: float,
    seed: int,
    on_progress: OnProgress | None,
    cap: float | None = None,
    samples: int | None = None,
) -> list[Fold]:
    """For each fold, a model and its grades that know nothing of that fold's assets."""
    used = lives.of_known_age()
    parts, units = split(used, seed), asset_numbers(used)

    def fit(index: int, progress: OnProgress) -> Fold:
        own = parts[index]
        test = used.take(np.flatnonzero(own))
        others = lives.take(np.flatnonzero(~np.isin(lives.units, test.units)))
        model = rul.fit(others, cap=cap, samples=samples, seed=seed, on_progress=progress)
        training, out_of_fold = held_out(model, others, period)
        scale = Timescale(fit_age_model(training), period)
        learned, sample = record(model, training, out_of_fold, scale)
        tested = record(model, model.read(test), None, scale)[0]
        grades = find_grades(sample, scale)
        return Fold.of(
            scale, grades, grade(learned, grades), grade(tested, grades), units[own], seed
        )

    return parallel_map(fit, len(parts), on_progress, lives.values.nbytes)


def qualify(
    results: Sequence[Result], folds: Sequence[Fold], lives: rul.Lives
) -> tuple[list[Result], list[str]]:
    """The results with the fitted tail's error in their intervals, and how far to trust them."""
    unseen, counts = unseen_share([fold.test for fold in folds]), lives.counts()
    results = [
        dataclasses.replace(one, ci95=widened(one.ci95, one.cost, unseen, counts["failures"]))
        for one in results
    ]
    return results, describe_completion(counts, unseen) + describe_savings(results)


def speed_note(speed: float | None) -> list[str]:
    return ["without --speed, every journey takes one period"] * (speed is None)
