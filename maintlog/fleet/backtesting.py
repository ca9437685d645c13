"""Would planning on predictions have paid? Each life is predicted by a model that never saw it."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from maintlog import rul
from maintlog.core.errors import check_range, check_seed
from maintlog.core.evaluator import OnProgress, part_of
from maintlog.core.lanes import side_by_side
from maintlog.core.policy import Policy
from maintlog.dispatch.scheduler import MOST_ENGINEERS
from maintlog.fleet.history import check_history, split, split_period
from maintlog.fleet.records import record
from maintlog.fleet.replay import Fold, Replay, Result, planning_policy
from maintlog.fleet.sites import load_sites, staffed
from maintlog.io.files import PathLike
from maintlog.io.tables import Source


@dataclasses.dataclass(frozen=True)
class Backtest:
    """What each policy would have cost.

    Attributes:
        results: For each crew size that was asked for.
        crews: The planner alone, with other crews too. `saving` is that of the first crew.
        replayed: How many of the `lives` could be used.
    """

    results: list[Result]
    crews: list[Result]
    lives: int
    failures: int
    censored: int
    replayed: int
    notes: list[str]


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
    """Replays the whole lives of `history` at the sites. A repair starts another such life.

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
    life = float(np.mean(lives.end[lives.failed]) / period)
    planning_policy(policy, staffed(network, asked[0], life))
    fitting, playing = part_of(on_progress, 0, 2), part_of(on_progress, 1, 2)
    folds = cross_fit(lives, period, seed, fitting, cap=cap, samples=samples)

    near = [size for size in (asked[0] - 1, asked[0] + 1) if 1 <= size <= MOST_ENGINEERS]
    sizes, results, planned = asked if asked[1:] else asked + near, [], {}
    for index, size in enumerate(sizes):
        replay = Replay(staffed(network, size, life), folds, seed)
        progress = part_of(playing, index, len(sizes))
        planned[size] = replay.planner(policy, part_of(progress, 0, 2))
        if size in asked:
            results += replay.compare(planned[size], part_of(progress, 1, 2))
    crews = [planned[size].result("planner", size, planned[asked[0]]) for size in sorted(sizes)]
    replayed = sum(len(fold.units) for fold in folds)
    notes += describe_replay(lives, replayed, results) + speed_note(speed)
    return Backtest(results, crews, **lives.counts(), replayed=replayed, notes=notes)


def cross_fit(
    lives: rul.Lives,
    period: float,
    seed: int,
    on_progress: OnProgress | None,
    cap: float | None = None,
    samples: int | None = None,
) -> list[Fold]:
    """For each fold, a model and its calibration that know nothing of that fold's assets."""
    parts = split(lives, seed)

    def fit(index: int, progress: OnProgress) -> Fold:
        part = parts[index]
        training, test = (lives.take(np.flatnonzero(own)) for own in (part.training, part.test))
        model = rul.fit(training, cap=cap, samples=samples, seed=seed, on_progress=progress)
        learned = record(*model.held_out(training), period)
        return Fold.of(learned, part.whole, record(test, model.forecast(test), period), part.units)

    return side_by_side(fit, len(parts), on_progress, lives.values.nbytes)


def describe_replay(lives: rul.Lives, replayed: int, results: Sequence[Result]) -> list[str]:
    """How far the comparison can be trusted."""
    notes = [f"{replayed:,} of {len(lives):,} lives were replayed: those watched to their failure"]
    if np.mean(~lives.failed & ~np.isnan(lives.renewed)) > 0.2:
        notes.append(
            "many lives were renewed before they failed; those replayed are the shorter ones, "
            "so all costs are too high"
        )
    return notes + [
        f"the saving on {one.policy}, with a crew of {one.engineers}, may be none: "
        "its interval includes zero"
        for one in results
        if not one.clear and one.policy not in ("planner", "clairvoyant")
    ]


def speed_note(speed: float | None) -> list[str]:
    return ["without --speed, every journey takes one period"] * (speed is None)
