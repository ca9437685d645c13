"""The tables of thesis chapters 5 and 6, as published and as measured here. Figures are costs."""

import functools
from collections.abc import Iterator, Sequence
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
from maintlog.routing.policies import load_policy, locate
from maintlog.routing.solving import solve

_SIZES, _STEPS, _EPOCH, _CLONED = (20, 50, 100), (500, 1000, 2000), 1_024_000, 13_000_000
_INSERTED = ((4.33, 6.78, 9.46), (4.00, 6.13, 8.52), (3.93, 6.01, 8.35))
_TSP = ((3.84, 5.72, 7.91), (3.84, 5.71, 7.86), (3.84, 5.70, 7.83))
_CVRP = ((6.22, 10.92, 17.58), (6.18, 10.76, 17.06), (6.16, 10.65, 16.72))
_MTSP = {
    "5.5": (1000, {2: (4.21, 5.95, 8.05), 4: (5.33, 6.60, 8.51)}),
    "5.6": (10_000, {2: (4.20, 5.94, 8.05), 4: (5.31, 6.59, 8.51)}),
}
_ABLATIONS = {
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
    """`model` is a built-in policy, or a folder in the runs that `training` makes."""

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
        return f"{self.instances}{crew} {self.model}{steps}" + f" quantile {self.quantile}" * bool(
            self.quantile
        )


def _learned(instances: str, preset: str, published: float | None, **more: Any) -> list[_Case]:
    """The thesis's network, and the light policy beside it."""
    model, options = preset, f"--config {preset}"
    if more.get("salesmen", 2) != 2:
        model = f"{preset}-m{more['salesmen']}"
        options = f"{options} --set salesmen={more['salesmen']}"
    return [
        _Case(instances, model, published, options, **more),
        _Case(instances, "light", None, **more),
    ]


def _cases(table: str) -> Iterator[_Case]:
    sized = functools.partial(zip, _SIZES, strict=True)
    if table == "5.1":
        for name, costs in zip(INSERTIONS, _INSERTED, strict=True):
            yield from (_Case(f"tsp{size}", name, cost) for size, cost in sized(costs))
    if table in ("5.1", "5.7"):
        kind, figures, largest = ("tsp", _TSP, 100) if table == "5.1" else ("cvrp", _CVRP, 50)
        for steps, costs in zip(_STEPS, figures, strict=True):
            for size, cost in sized(costs):
                yield from _learned(
                    f"{kind}{size}", f"{kind}{min(size, largest)}-paper", cost, steps=steps
                )
    if table == "5.2":
        for size, costs in ((100, (7.91, 7.86, 7.83)), (50, (7.98, 7.91, 7.87))):
            for steps, cost in zip(_STEPS, costs, strict=True):
                yield from _learned("tsp100", f"tsp{size}-paper", cost, steps=steps)
    if table == "5.4":
        for name, (change, *both) in _ABLATIONS.items():
            for epochs, cost in zip((10, 200), both, strict=True):
                options = f"--config tsp50-paper{change} --samples {epochs * _EPOCH}"
                yield _Case("tsp50", f"tsp50-{name}-{epochs}", cost, options, episodes=512)
    if table in _MTSP:
        for salesmen, costs in _MTSP[table][1].items():
            for size, cost in sized(costs):
                more = {"steps": 2000, "episodes": _MTSP[table][0], "salesmen": salesmen}
                yield from _learned(f"mtsp{size}", f"mtsp{size}-paper", cost, **more)
    if table == "5.8":
        words = _TSPLIB.split()
        for name, length in zip(words[::2], words[1::2], strict=True):
            yield from _learned(name, "tsp100-paper", float(length), steps=2000)
    if table == "6.1":
        for epochs, methods in _EPOCHS.items():
            for name, cloned, costs in zip(("pg", "bc-pg"), (0, _CLONED), methods, strict=True):
                samples = cloned + epochs * _EPOCH
                for size, cost in sized(costs):
                    options = f"--config tsp{size}-cloning-paper --samples {samples}"
                    options += f" --set cloning.share={cloned / samples:.4f}"
                    yield _Case(f"tsp{size}", f"tsp{size}-{name}-{epochs}", cost, options)
    if table == "figure-5.5":
        experts = [
            _Case("tsp100", name, None, episodes=512) for name in EXPERTS if "restarts" in name
        ]
        for case in (*_learned("tsp100", "tsp100-paper", None, episodes=512), *experts):
            yield from (case._replace(quantile=level) for level in (0.25, 0.5, 0.75))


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
    """Measures each row with its model from `runs`, or with the shipped one for 20 stops.

    Args:
        table: As numbered in the thesis, or `figure-5.5`, whose boxes are given as quartiles.
        data: For Table 5.8, the folder of TSPLIB's files, or the one above a `tsplib` folder.
        runs: Where trained models are looked for.
        policy: A run directory or `paper`, to stand in for every model of the thesis's.
        only: Cases to keep, such as `tsp20` or `cvrp100 light`.
        episodes: Use no more instances than this.
    """
    if not (cases := {case.name: case for case in _cases(table)}):
        raise InputError(f"{table}: not a table of routing")
    check_range("episodes", episodes or 1, 1, 10**9)
    names, rows, measured = chosen(list(cases), only), [], dict[_Case, np.ndarray]()
    for index, case in enumerate(map(cases.__getitem__, names)):
        kind = case.instances.rstrip("0123456789") if table != "5.8" else "tsp"
        source: PathLike = (policy or Path(runs, case.model)) if case.training else case.model
        if case.training and not policy and not Path(source).exists():
            if case.model != f"{kind}20-paper":
                command = f"maintlog route train {case.training} --workdir {source}"
                rows.append(Row(case.name, case.published, None, command=command))
                continue
            source = "paper"
        acting = source if source in INSERTIONS else load_policy(source, kind)
        if (key := case._replace(quantile=None)) not in measured:
            progress = part_of(on_progress, index, len(names))
            if table == "5.8":
                file = data_folder(data, "tsplib") / f"{case.instances}.tsp"
                measured[key] = np.array(
                    [solve(file, acting, steps=case.steps, seed=seed, on_progress=progress).cost]
                )
            else:
                dataset = load_dataset(case.instances, case.salesmen).head(
                    min(case.episodes, episodes or case.episodes)
                )
                measured[key] = measure(acting, dataset, case.steps, None, seed, progress)[0]
        figure = (
            (float(np.quantile(measured[key], case.quantile)), None)
            if case.quantile
            else interval(measured[key])
        )
        samples = (
            0 if source in (*INSERTIONS, *EXPERTS) else Run(locate(source, kind)).load()[1].samples
        )
        rows.append(Row(case.name, case.published, *figure, samples))
    return rows
