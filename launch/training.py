"""The flags and the output of every command that trains."""

import argparse
import contextlib
import dataclasses
import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import maintlog

from . import display, options, sensors

_TOTALS = ("samples", "updates", "seconds", "compile_seconds")
_PASSED_ON = ("config", "samples", "minutes", "seed", "start_from", "save_seconds", "cap")


def config_flags(parser: argparse.ArgumentParser, presets: str, default: str) -> None:
    parser.add_argument("--config", metavar="PRESET|FILE", help=f"{presets}; default: {default}")
    parser.set_defaults(default_config=default)
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="change one setting; repeatable",
    )
    budget = parser.add_mutually_exclusive_group()
    budget.add_argument(
        "--samples",
        type=options.whole_number,
        metavar="N",
        help="the budget, such as 1e6; default: the config's",
    )
    budget.add_argument(
        "--minutes",
        type=float,
        metavar="M",
        help="the budget as training time, without compilation",
    )


def flags(parser: argparse.ArgumentParser, presets: str, default: str) -> None:
    """Those of a config, and of a run directory."""
    config_flags(parser, presets, default)
    workdir_flag(parser)
    parser.add_argument("--module", metavar="NAME", help="your own network, from --import")
    parser.add_argument("--start-from", metavar="DIR", help="begin with another run's weights")
    parser.add_argument(
        "--save-seconds", type=float, metavar="S", help="between checkpoints; default: 20"
    )
    parser.add_argument(
        "--seeds", type=int, default=1, metavar="N", help="train N, in WORKDIR/seed-K, and compare"
    )
    parser.add_argument(
        "--sweep",
        action="append",
        default=[],
        metavar="KEY=A,B",
        help="train every combination of these settings, and compare them; repeatable",
    )
    parser.add_argument("--tensorboard", action="store_true", help="log to WORKDIR/tensorboard")
    options.processes(parser)


def workdir_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--workdir", metavar="DIR", help="the run directory; default: a folder in runs/"
    )


def run_directory(args: argparse.Namespace, *parts: str) -> str:
    """`--workdir`, or a folder named after what the run is."""
    name = "-".join(Path(part).stem for part in parts)
    return args.workdir or str(Path("runs", re.sub(r"[^\w.-]", "_", name)))


def arguments(args: argparse.Namespace) -> dict[str, Any]:
    """The keyword arguments of a domain's `train`."""
    from maintlog.io.config import parse_override
    from maintlog.io.runs.user_code import named

    given = {name: value for name, value in vars(args).items() if value is not None}
    plain = {name: given[name] for name in _PASSED_ON if name in given}
    own_code = {name: named(given[name]) for name in ("module", "env") if name in given}
    return plain | own_code | {"overrides": dict(map(parse_override, args.set))}


def run(
    args: argparse.Namespace,
    train: Callable[..., Any],
    names: list[str],
    score: Callable[[str], dict[str, float]] = lambda workdir: {},
) -> None:
    """Trains one run, several seeds or a sweep, and shows the outcome.

    Args:
        args: With the `flags`.
        train: Is called as `train(workdir, **arguments(args))`.
        names: With the config's, they name the default run directory.
        score: Maps a run directory to the figures by which several runs are compared.
    """

    def train_one(folder: Any, on_progress: Any, **changes: Any) -> Any:
        with contextlib.ExitStack() as stack:
            if args.tensorboard:
                on_progress = stack.enter_context(maintlog.tensorboard(folder, on_progress))
            return train(folder, **arguments(args) | changes, on_progress=on_progress)

    workdir = run_directory(args, *names, args.config or args.default_config)
    with display.progress("training") as progress:
        if args.sweep:
            outcome = _sweep(args, train_one, args.workdir or f"{workdir}-sweep", score, progress)
        elif args.seeds != 1:
            outcome = _seeds(args, train_one, workdir, score, progress)
        else:
            totals = _as_dict(train_one(workdir, progress))
            outcome = _Outcome(totals, [totals], totals.get("notes", ()))
    columns = [name for name in outcome.rows[0] if name not in ("notes", "components")]
    display.show(args, outcome.result, outcome.rows, columns)
    if "components" in outcome.result and not args.json:
        print()
        display.show(args, {}, outcome.result["components"])
    display.notes(outcome.notes)


def _as_dict(trained: Any) -> dict[str, Any]:
    return dataclasses.asdict(trained, dict_factory=sensors.by_component)


class _Outcome(NamedTuple):
    """The JSON object, the rows of the table, and the notes for standard error."""

    result: dict[str, Any]
    rows: list[dict[str, Any]]
    notes: Sequence[str] = ()


def _seeds(
    args: argparse.Namespace, train: Callable, workdir: str, score: Callable, progress: Callable
) -> _Outcome:
    seeds = maintlog.train_seeds(
        train, workdir, args.seeds, seed=args.seed, score=score, on_progress=progress
    )
    runs = [
        _as_dict(trained) | figures
        for trained, figures in zip(seeds.runs, seeds.figures, strict=True)
    ]
    summaries = {"mean": seeds.mean, "spread": seeds.spread}
    result = {"workdir": workdir, **_totals(seeds.runs), "runs": runs, **summaries}
    blank = dict.fromkeys(runs[0])
    summary_rows = [blank | {"workdir": name} | figures for name, figures in summaries.items()]
    return _Outcome(result, runs + summary_rows, getattr(seeds.runs[0], "notes", ()))


def _sweep(
    args: argparse.Namespace, train: Callable, workdir: str, score: Callable, progress: Callable
) -> _Outcome:
    from maintlog.io.config import parse_sweep

    values = dict(map(parse_sweep, args.sweep))
    if len(values) < len(args.sweep):
        raise maintlog.InputError("--sweep: give each key once, with all its values")
    trials = maintlog.train_sweep(
        train,
        workdir,
        values,
        overrides=arguments(args)["overrides"],
        seeds=args.seeds,
        seed=args.seed,
        score=score,
        on_progress=progress,
    )
    runs = [trained for trial in trials for trained in trial.runs]
    if not runs:
        raise maintlog.DivergedError(f"{workdir}: every run diverged. Try a lower learning rate")
    figures = dict.fromkeys(name for trial in trials for name in trial.mean)
    rows = []
    for trial in trials:
        row: dict[str, Any] = {
            key: json.dumps(value, default=str) for key, value in trial.values.items()
        }
        for name in figures:
            row[name] = trial.mean.get(name)
            row[f"{name}_spread"] = trial.spread.get(name)
        rows.append(row | {"diverged": trial.diverged or None, "workdir": trial.workdir})
    described = [dataclasses.asdict(trial) for trial in trials]
    return _Outcome({"workdir": workdir, **_totals(runs), "trials": described}, rows)


def _totals(runs: Sequence[Any]) -> dict[str, float]:
    return {name: sum(getattr(trained, name) for trained in runs) for name in _TOTALS}
