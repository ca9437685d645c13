"""The flags and the output of every command that trains."""

import argparse
import contextlib
import dataclasses
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from . import display, options

_TOTALS = ("samples", "updates", "seconds", "compile_seconds")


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

    plain = ("config", "samples", "minutes", "seed", "start_from", "save_seconds", "cap")
    own = {name: named(given) for name in ("module", "env") if (given := vars(args).get(name))}
    return own | {
        "overrides": dict(map(parse_override, args.set)),
        **{name: value for name in plain if (value := getattr(args, name, None)) is not None},
    }


def run(
    args: argparse.Namespace,
    train: Callable[..., Any],
    names: list[str],
    score: Callable[[str], dict[str, float]] = lambda workdir: {},
) -> None:
    """Calls `train(workdir, **arguments)`. `score` is for comparing seeds; `names` name the run."""
    from maintlog.io.seeds import train_seeds
    from maintlog.io.tensorboard import tensorboard

    def one(folder: Any, seed: int, on_progress: Any) -> Any:
        logging: Any = tensorboard(folder, on_progress) if args.tensorboard else None
        with logging or contextlib.nullcontext(on_progress) as report:
            return train(folder, **arguments(args) | {"seed": seed}, on_progress=report)

    workdir = run_directory(args, *names, args.config or args.default_config)
    with display.progress("training") as progress:
        if args.seeds == 1:
            result = dataclasses.asdict(one(workdir, args.seed, progress))
            runs = rows = [result]
        else:
            seeds = train_seeds(
                one, workdir, args.seeds, seed=args.seed, score=score, on_progress=progress
            )
            pairs = zip(seeds.runs, seeds.figures, strict=True)
            runs = [dataclasses.asdict(trained) | figures for trained, figures in pairs]
            summaries = {"mean": seeds.mean, "spread": seeds.spread}
            totals = {name: sum(row[name] for row in runs) for name in _TOTALS}
            result = {"workdir": workdir, **totals, "runs": runs, **summaries}
            blank = dict.fromkeys(runs[0])
            rows = runs + [blank | {"workdir": name} | own for name, own in summaries.items()]
    display.show(args, result, rows, [name for name in rows[0] if name != "notes"])
    display.notes(runs[0].get("notes", ()))
