"""The thesis's Tables 3.3, 3.4 and 4.4 to 4.9, as published and as measured here."""

import dataclasses
import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from maintlog.core.errors import InputError, check_range
from maintlog.core.evaluator import OnProgress, part_of
from maintlog.core.statistics import interval
from maintlog.io.files import PathLike
from maintlog.io.published import Row, chosen, data_folder
from maintlog.io.runs.directory import Run
from maintlog.rul import training
from maintlog.rul.data.cmapss import SUBSETS
from maintlog.rul.data.readings import read_lives
from maintlog.rul.evaluation import evaluate, score
from maintlog.rul.model import has_finished, restore
from maintlog.rul.windowed.examples import held_out
from maintlog.rul.windowed.model import Scaler, WindowModel

_SCORE_TABLES = ("3.4", "4.5")  # The others give the RMSE.
_HELD_OUT_TABLE = "4.7"  # It is measured on a tenth of the target's training engines.
_MOST_SEEDS = 1000

_PAIRS = ["-".join(pair) for pair in itertools.permutations(SUBSETS, 2)]
_DANN = "48.6 45.9 43.8 28.1 37.5 31.8 31.7 44.6 47.9 31.5 24.9 27.8"

# A dash stands where the thesis has no figure, or only "above a million".
PUBLISHED: dict[str, tuple[Sequence[str], dict[str, str]]] = {
    "3.3": (
        SUBSETS,
        {"lstm": "13.64 17.76 12.49 21.30", "lstm-attention": "13.95 17.65 12.72 20.21"},
    ),
    "3.4": (SUBSETS, {"lstm": "300 1638 267 2904", "lstm-attention": "320 2102 223 3100"}),
    "4.4": (
        _PAIRS,
        {
            "source-only": "71.7 51.2 73.9 164.8 154.0 37.8 49.9 70.3 69.3 188.0 20.9 157.3",
            "dann": _DANN,
            "target-only": "17.8 12.5 21.3 13.7 12.7 21.3 13.7 17.8 21.3 13.6 17.8 12.5",
        },
    ),
    "4.5": (
        _PAIRS,
        {
            "source-only": "- 206778 - - - 134531 37559 - - - 1944 -",
            "dann": "93841 27005 57044 8411 17406 66305 5113 37297 141117 7586 17001 5941",
            "target-only": "1638 267 2904 300 267 2904 300 1638 2904 300 1638 267",
        },
    ),
    "4.6": (
        _PAIRS,
        {
            "dann-fc": "67.1 64.2 74.8 52.1 73.9 26.3 28.7 77.2 92.7 71.3 24.9 47.5",
            "dann-cnn": "50.3 42.8 87.0 47.4 40.8 38.0 33.8 68.2 73.7 67.4 39.1 45.5",
            "dann-rnn": "51.8 43.3 53.1 25.5 41.3 32.1 31.4 54.6 58.5 27.3 26.4 34.3",
            "dann": _DANN,
        },
    ),
    "4.7": (
        _PAIRS,
        {
            "tca-nn": "94.1 120.0 120.1 94.7 107.4 93.5 98.7 90.5 78.9 98.5 75.3 77.2",
            "tca-dnn": "90.0 116.1 113.8 85.6 111.5 94.4 90.5 80.8 102.6 85.6 80.8 102.9",
            "coral-nn": "99.2 60.0 107.7 77.9 60.9 37.5 26.5 113.2 113.9 119.1 37.3 68.1",
            "coral-dnn": "77.5 69.6 84.6 80.9 79.8 43.6 26.5 75.6 77.2 94.0 30.9 68.6",
            "dann": "46.4 37.3 43.5 31.2 32.2 27.7 30.6 43.1 49.7 25.4 26.9 23.6",
        },
    ),
    "4.8": (_PAIRS, {"dann": _DANN, "blstm": "20.8 14.3 - 18.3 - 25.5 13.6 - 23.4 - 20.8 24.1"}),
    "4.9": (
        _PAIRS[-3:],
        {
            "source-only-std": "53.3 23.2 62.8",
            "dann": "31.5 24.9 27.8",
            "dann-std": "32.6 21.8 40.2",
            "target-only-std": "14.5 18.4 16.0",
        },
    ),
}


def reproduce_table(
    table: str,
    data: PathLike,
    runs: PathLike = "runs",
    *,
    only: Sequence[str] | None = None,
    seeds: int = 1,
    seed: int = 0,
    train: bool = False,
    samples: int | None = None,
    on_progress: OnProgress | None = None,
) -> list[Row]:
    """Measures one of the thesis's tables of remaining life, beside its published figures.

    Args:
        table: As numbered in the thesis.
        data: The folder of C-MAPSS's files, or the one above a `cmapss` folder.
        runs: Where models are looked for, and trained.
        only: Cases to keep, such as `FD001-FD003` or `FD004 dann-paper`.
        seeds: How many models each figure is the mean of.
        seed: That of the first.
        train: Whether to train the models that are missing.
        samples: Their budget; by default their presets'.
        on_progress: Is told the fraction done and the metrics, during training.

    Returns:
        A row for each case: its RMSE or score, or else the command that trains what it lacks.

    Raises:
        InputError: If there is no such table or case, or `data` lacks the files.
    """
    check_range("seeds", seeds, 1, _MOST_SEEDS)
    if table not in PUBLISHED:
        raise InputError(f"{table}: not one of the tables {', '.join(PUBLISHED)}")
    folder = data_folder(data, "cmapss")
    if not (folder / "train_FD001.txt").exists():
        raise InputError(
            f"{data}: has no C-MAPSS files; get them with `maintlog rul download {data}`"
        )
    names, columns = PUBLISHED[table]
    published = {
        f"{name} {method}-paper": None if figure == "-" else float(figure)
        for method, figures in columns.items()
        for name, figure in zip(names, figures.split(), strict=True)
    }
    rows, cases = [], chosen(list(published), only)
    for index, case in enumerate(cases):
        name, config = case.split()
        trials = [
            _Trial(name, config, number, folder, Path(runs)) for number in range(seed, seed + seeds)
        ]
        for number, trial in enumerate(trials):
            if train and not trial.finished():
                progress = part_of(on_progress, index * seeds + number, len(cases) * seeds)
                trial.train(samples, progress)
        if missing := [trial for trial in trials if not trial.finished()]:
            rows.append(Row(case, published[case], None, command=missing[0].command()))
            continue
        mean, ci95 = interval(np.array([trial.measure(table) for trial in trials]))
        _, clock = Run(trials[0].workdir).load()
        rows.append(Row(case, published[case], mean, ci95, clock.samples))
    return rows


@dataclasses.dataclass(frozen=True)
class _Trial:
    """One model of a table. Its `name` is a subset, or a pair such as `FD001-FD003`."""

    name: str
    config: str
    seed: int
    folder: Path
    runs: Path

    @property
    def subsets(self) -> list[str]:
        """The source, and the target if there is one."""
        return self.name.split("-")

    @property
    def files(self) -> list[Path]:
        return [self.folder / f"train_{subset}.txt" for subset in self.subsets]

    @property
    def workdir(self) -> Path:
        """A model that learns from one subset alone serves all pairs with that subset."""
        learns_from = self.name
        if self.config.startswith("source-only"):
            learns_from = self.subsets[0]
        if self.config.startswith("target-only"):
            learns_from = self.subsets[-1]
        return self.runs / f"{learns_from}-{self.config}-{self.seed}"

    def finished(self) -> bool:
        if not (self.workdir / "run.json").exists():
            return False
        run = Run(self.workdir)
        return bool(run.checkpoints()) and has_finished(run)

    def command(self) -> str:
        verb = "train" if len(self.files) == 1 else "adapt"
        options = f"--config {self.config} --seed {self.seed} --workdir {self.workdir}"
        return f"maintlog rul {verb} {' '.join(map(str, self.files))} {options}"

    def train(self, samples: int | None, on_progress: OnProgress | None) -> None:
        options = training.Options(
            config=self.config, seed=self.seed, samples=samples, on_progress=on_progress
        )
        if len(self.files) == 1:
            training.train(self.files[0], self.workdir, **options)
        else:
            training.adapt(self.files[0], self.files[1], self.workdir, **options)

    def measure(self, table: str) -> float:
        model = restore(self.workdir)
        subset = self.subsets[-1]
        target = read_lives(self.files[-1]).canonical()
        if self.config.startswith("source-only") and isinstance(model.estimator, WindowModel):
            scaler = Scaler.fit(target.values, model.estimator.config.scaling)
            rescaled = dataclasses.replace(model.estimator, fitted=scaler)
            model = dataclasses.replace(model, estimator=rescaled)
        if table == _HELD_OUT_TABLE:
            held = target.take(np.flatnonzero(held_out(target, self.seed)))
            return score(model, held, np.arange(len(held.age)), held.remaining).rmse
        scores = evaluate(
            self.folder / f"test_{subset}.txt", model, self.folder / f"RUL_{subset}.txt"
        )
        assert scores.score is not None
        return scores.score if table in _SCORE_TABLES else scores.rmse
