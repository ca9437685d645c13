"""The tables of thesis chapters 5 and 6, as published and as measured here. Figures are costs."""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from maintlog.core.errors import InputError, check_range
from maintlog.core.evaluator import OnProgress, part_of
from maintlog.core.statistics import interval
from maintlog.io.files import PathLike
from maintlog.io.published import Row, chosen, data_folder
from maintlog.io.runs.directory import Run
from maintlog.routing.baselines.experts import EXPERTS
from maintlog.routing.baselines.insertion import INSERTIONS
from maintlog.routing.evaluation import measure
from maintlog.routing.formats.datasets import load_dataset
from maintlog.routing.policies import load_policy
from maintlog.routing.shipped import locate_run, training_size
from maintlog.routing.solving import solve

_SIZES = (20, 50, 100)
_STEPS = (500, 1000, 2000)
_EPOCH_SAMPLES = 1_024_000
_CLONING_SAMPLES = 13_000_000
_VALIDATION_INSTANCES = 512

# The published costs. Each innermost triple is by size, and the rows are by method or by steps.
_INSERTED = ((4.33, 6.78, 9.46), (4.00, 6.13, 8.52), (3.93, 6.01, 8.35))
_TSP = ((3.84, 5.72, 7.91), (3.84, 5.71, 7.86), (3.84, 5.70, 7.83))
_CVRP = ((6.22, 10.92, 17.58), (6.18, 10.76, 17.06), (6.16, 10.65, 16.72))
_TSP100_BY_TRAINING_SIZE = {100: (7.91, 7.86, 7.83), 50: (7.98, 7.91, 7.87)}  # By steps.
_MTSP = {  # The number of instances, and costs by the number of salesmen.
    "5.5": (1000, {2: (4.21, 5.95, 8.05), 4: (5.33, 6.60, 8.51)}),
    "5.6": (10_000, {2: (4.20, 5.94, 8.05), 4: (5.31, 6.59, 8.51)}),
}
_ABLATIONS = {  # The change, and the costs after 10 and 200 epochs.
    "proposed": ("", 5.87, 5.72),
    "no-lstm": (" --set model.lstm=none", 17.33, 13.37),
    "no-gcn": (" --set model.layers=0", 6.26, 5.72),
    "one-direction": (" --set model.lstm=forward", 6.73, 5.82),
    "no-best-tour": (" --set model.dual=false", 5.96, 5.72),
    "shared-encoder": (" --set model.shared=true", 6.00, 5.72),
}
_EPOCHS = {  # Policy gradient alone, and after cloning.
    1: ((7.62, 14.08, 33.66), (3.88, 6.28, 8.86)),
    5: ((4.04, 7.59, 11.06), (3.84, 5.84, 8.47)),
    20: ((3.85, 5.94, 8.56), (3.84, 5.74, 8.07)),
    200: ((3.84, 5.71, 7.89), (3.84, 5.71, 7.87)),
}
_TSPLIB = (
    "eil51 427 berlin52 7974 st70 680 eil76 552 pr76 111085 rat99 1388 rd100 7944 kroA100 "
    "23751 kroB100 23790 kroC100 22672 kroD100 23334 kroE100 23253 eil101 635 lin105 16156 "
    "pr107 54378 pr124 59516 bier127 121122 ch130 6175 pr136 98453 pr144 61207 ch150 6597 "
    "kroA150 30078 kroB150 28169 pr152 75301 u159 42716 rat195 2955 kroA200 32522 ts225 127731 "
    "tsp225 4354 pr226 91560 gil262 2490 pr264 59109 a280 2898 pr299 59422 pr439 143590 "
)


class _Case(NamedTuple):
    """A row of a table.

    Attributes:
        instances: A standard set, or an instance of TSPLIB.
        model: A built-in policy, or the name of a run directory.
        published: The thesis's figure, if it has one.
        training: The options with which `route train` makes that directory.
        quantile: Of the costs, to report in place of their mean.
    """

    instances: str
    model: str
    published: float | None
    training: str = ""
    steps: int = 1000
    episodes: int = 10_000
    salesmen: int | None = None
    quantile: float | None = None

    @property
    def name(self) -> str:
        crew = f" m={self.salesmen}" if self.salesmen else ""
        steps = "" if self.model in INSERTIONS else f" {self.steps} steps"
        quantile = f" quantile {self.quantile}" if self.quantile else ""
        return f"{self.instances}{crew} {self.model}{steps}{quantile}"

    @property
    def standard_kind(self) -> str | None:
        """The kind of a standard set, and None for an instance of TSPLIB."""
        if self.instances in _TSPLIB.split():
            return None
        return self.instances.rstrip("0123456789")


def _learned(instances: str, preset: str, published: float | None, **fields: Any) -> list[_Case]:
    """The thesis's network, and the light policy beside it."""
    model = preset
    training = f"--config {preset}"
    salesmen = fields.get("salesmen", 2)
    if salesmen != 2:
        model += f"-m{salesmen}"
        training += f" --set salesmen={salesmen}"
    return [
        _Case(instances, model, published, training, **fields),
        _Case(instances, "light", None, **fields),
    ]


def _by_steps_and_size(kind: str, published: tuple, largest_trained: int) -> Iterator[_Case]:
    for steps, costs in zip(_STEPS, published, strict=True):
        for size, cost in zip(_SIZES, costs, strict=True):
            preset = f"{kind}{min(size, largest_trained)}-paper"
            yield from _learned(f"{kind}{size}", preset, cost, steps=steps)


def _tsp_cases() -> Iterator[_Case]:
    for name, costs in zip(INSERTIONS, _INSERTED, strict=True):
        for size, cost in zip(_SIZES, costs, strict=True):
            yield _Case(f"tsp{size}", name, cost)
    yield from _by_steps_and_size("tsp", _TSP, largest_trained=100)


def _generalisation_cases() -> Iterator[_Case]:
    for size, costs in _TSP100_BY_TRAINING_SIZE.items():
        for steps, cost in zip(_STEPS, costs, strict=True):
            yield from _learned("tsp100", f"tsp{size}-paper", cost, steps=steps)


def _ablation_cases() -> Iterator[_Case]:
    for name, (change, *costs) in _ABLATIONS.items():
        for epochs, cost in zip((10, 200), costs, strict=True):
            training = f"--config tsp50-paper{change} --samples {epochs * _EPOCH_SAMPLES}"
            model = f"tsp50-{name}-{epochs}"
            yield _Case("tsp50", model, cost, training, episodes=_VALIDATION_INSTANCES)


def _mtsp_cases(table: str) -> Iterator[_Case]:
    episodes, published = _MTSP[table]
    for salesmen, costs in published.items():
        fields = {"steps": 2000, "episodes": episodes, "salesmen": salesmen}
        for size, cost in zip(_SIZES, costs, strict=True):
            yield from _learned(f"mtsp{size}", f"mtsp{size}-paper", cost, **fields)


def _tsplib_cases() -> Iterator[_Case]:
    words = _TSPLIB.split()
    for name, length in zip(words[::2], words[1::2], strict=True):
        yield from _learned(name, "tsp100-paper", float(length), steps=2000)


def _cloning_cases() -> Iterator[_Case]:
    methods = {"pg": 0, "bc-pg": _CLONING_SAMPLES}
    for epochs, published in _EPOCHS.items():
        for (method, cloned), costs in zip(methods.items(), published, strict=True):
            samples = cloned + epochs * _EPOCH_SAMPLES
            for size, cost in zip(_SIZES, costs, strict=True):
                training = f"--config tsp{size}-cloning-paper --samples {samples}"
                training += f" --set cloning.share={cloned / samples:.4f}"
                yield _Case(f"tsp{size}", f"tsp{size}-{method}-{epochs}", cost, training)


def _box_plot_cases() -> Iterator[_Case]:
    learned = _learned("tsp100", "tsp100-paper", None)
    experts = [_Case("tsp100", name, None) for name in EXPERTS if "restarts" in name]
    for case in learned + experts:
        for quartile in (0.25, 0.5, 0.75):
            yield case._replace(episodes=_VALIDATION_INSTANCES, quantile=quartile)


_TABLES: dict[str, Callable[[], Iterator[_Case]]] = {
    "5.1": _tsp_cases,
    "5.2": _generalisation_cases,
    "5.4": _ablation_cases,
    "5.5": lambda: _mtsp_cases("5.5"),
    "5.6": lambda: _mtsp_cases("5.6"),
    "5.7": lambda: _by_steps_and_size("cvrp", _CVRP, largest_trained=50),
    "5.8": _tsplib_cases,
    "6.1": _cloning_cases,
    "figure-5.5": _box_plot_cases,
}


def reproduce_table(
    table: str,
    data: PathLike = "data",
    runs: PathLike = "runs",
    *,
    policy: PathLike | None = None,
    only: Sequence[str] | None = None,
    episodes: int | None = None,
    seed: int = 0,
    on_progress: OnProgress | None = None,
) -> list[Row]:
    """Measures each row with its model from `runs`, or with shipped weights of that size.

    Args:
        table: As numbered in the thesis, or `figure-5.5`, whose boxes are given as quartiles.
        data: For Table 5.8, the folder of TSPLIB's files, or the one above a `tsplib` folder.
        runs: Where trained models are looked for.
        policy: A run directory or `paper`, to stand in for every model of the thesis's.
        only: Cases to keep, such as `tsp20` or `cvrp100 light`.
        episodes: Use no more instances than this.
        seed: Decides the initial solutions and the sampled moves.
        on_progress: Is called about twice a second.

    Returns:
        The published and the measured cost of each case. Where its model is not trained yet, the
        row has the command that trains it.

    Raises:
        InputError: If routing has no such table or case, or a file is missing.
    """
    if table not in _TABLES:
        raise InputError(f"{table}: not a table of routing")
    check_range("episodes", episodes or 1, 1, 10**9)
    cases = {case.name: case for case in _TABLES[table]()}
    names = chosen(list(cases), only)
    rows = []
    measured: dict[_Case, np.ndarray] = {}
    for index, name in enumerate(names):
        case = cases[name]
        kind = case.standard_kind or "tsp"
        source = _find_model(case, kind, runs, policy)
        if source is None:
            command = f"maintlog route train {case.training} --workdir {Path(runs, case.model)}"
            rows.append(Row(name, case.published, None, command=command))
            continue
        experiment = case._replace(quantile=None)
        if experiment not in measured:
            progress = part_of(on_progress, index, len(names))
            measured[experiment] = _measure_case(case, source, data, episodes, seed, progress)
        costs = measured[experiment]
        if case.quantile:
            figure, ci95 = float(np.quantile(costs, case.quantile)), None
        else:
            figure, ci95 = interval(costs)
        rows.append(Row(name, case.published, figure, ci95, _training_samples(source, kind)))
    return rows


def _find_model(case: _Case, kind: str, runs: PathLike, policy: PathLike | None) -> PathLike | None:
    if not case.training:
        return case.model
    if policy and policy != "paper":
        return policy
    if not policy and Path(runs, case.model).exists():
        return Path(runs, case.model)
    shipped = locate_run("paper", kind, int(re.findall(r"\d+", case.model)[0]))
    if policy or case.model == f"{kind}{training_size(shipped)}-paper":
        return shipped
    return None


def _measure_case(
    case: _Case,
    source: PathLike,
    data: PathLike,
    episodes: int | None,
    seed: int,
    on_progress: OnProgress | None,
) -> np.ndarray:
    """The cost on each of the case's instances."""
    if case.standard_kind is None:
        file = data_folder(data, "tsplib") / f"{case.instances}.tsp"
        solution = solve(file, source, steps=case.steps, seed=seed, on_progress=on_progress)
        return np.array([solution.cost])
    count = min(case.episodes, episodes or case.episodes)
    dataset = load_dataset(case.instances, case.salesmen).head(count)
    contender = source if source in INSERTIONS else load_policy(source, case.standard_kind)
    return measure(contender, dataset, case.steps, None, seed, on_progress).costs


def _training_samples(source: PathLike, kind: str) -> int:
    if source in (*INSERTIONS, *EXPERTS):
        return 0
    _, clock = Run(locate_run(source, kind)).load()
    return clock.samples
