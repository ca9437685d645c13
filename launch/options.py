"""Flags that several commands share."""

import argparse
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"

TABLES = (".csv", ".tsv", ".xlsx", ".json")


def group(commands: Commands, name: str, summary: str) -> Commands:
    parser = commands.add_parser(name, help=summary, description=summary)
    return parser.add_subparsers(title="commands", metavar="COMMAND", required=True)


def command(
    commands: Commands, name: str, function: Callable[[argparse.Namespace], None]
) -> argparse.ArgumentParser:
    """A command that runs `function`, whose docstring is its help."""
    parser = commands.add_parser(
        name, help=function.__doc__, description=(function.__doc__ or "") % (), allow_abbrev=False
    )
    parser.set_defaults(command=function, out=None, plot=None)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="default: 0")
    return parser


def outputs(
    parser: argparse.ArgumentParser,
    suffixes: Sequence[str] = TABLES,
    plot: bool = True,
    required: bool = False,
) -> None:
    parser.add_argument(
        "--out",
        required=required,
        type=_target(suffixes),
        metavar="FILE",
        help=f"write the result: {', '.join(suffixes)}",
    )
    if plot:
        picture(parser, "--plot", "draw it")


def picture(parser: argparse.ArgumentParser, flag: str, summary: str) -> None:
    parser.add_argument(
        flag, type=_target((".png", ".svg")), metavar="FILE", help=f"{summary}: .png, .svg"
    )


def protect(args: argparse.Namespace, *inputs: str | None) -> None:
    """Refuses to write over one of the command's inputs."""
    from maintlog.io import files

    files.protect(filter(None, (args.out, args.plot)), inputs)


def policies(parser: argparse.ArgumentParser, names: str, default: str) -> None:
    parser.add_argument(
        "--policy",
        nargs="+",
        action="extend",
        metavar="POLICY",
        help=f"one or more run directories, or {names}; default: {default}",
    )


def workdir(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--workdir", metavar="DIR", help="the run directory; default: a folder in runs/"
    )


def training(
    parser: argparse.ArgumentParser, presets: str, default: str, kept: bool = True
) -> None:
    """With `kept`, the run has a directory."""
    parser.add_argument(
        "--config", default=default, metavar="PRESET|FILE", help=f"{presets}; default: {default}"
    )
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
        type=whole_number,
        metavar="N",
        help="the budget, such as 1e6; default: the config's",
    )
    budget.add_argument(
        "--minutes",
        type=float,
        metavar="M",
        help="the budget as training time, without compilation",
    )
    if kept:
        workdir(parser)
        parser.add_argument("--start-from", metavar="DIR", help="begin with another run's weights")
        parser.add_argument(
            "--save-seconds", type=float, metavar="S", help="between checkpoints; default: 20"
        )


def training_arguments(args: argparse.Namespace) -> dict[str, Any]:
    """The keyword arguments of a domain's `train`."""
    from maintlog.io.config import parse_override

    plain = ("config", "samples", "minutes", "seed", "start_from", "save_seconds")
    return {
        "overrides": dict(map(parse_override, args.set)),
        **{name: value for name in plain if (value := getattr(args, name, None)) is not None},
    }


def run_directory(args: argparse.Namespace, *parts: str) -> str:
    """`--workdir`, or a folder named after what the run is."""
    name = "-".join(Path(part).stem for part in parts)
    return args.workdir or str(Path("runs", re.sub(r"[^\w.-]", "_", name)))


def whole_number(text: str) -> int:
    """Also accepts forms such as `1e6`."""
    if not float(text).is_integer():
        raise ValueError(text)
    return int(float(text))


def _target(suffixes: Sequence[str]) -> Callable[[str], str]:
    """Checks an output's name before the work starts."""

    def check(text: str) -> str:
        path = Path(text)
        if path.suffix.lower() not in suffixes:
            raise argparse.ArgumentTypeError(f"{text}: must end in {', '.join(suffixes)}")
        if path.is_dir() or not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
            raise argparse.ArgumentTypeError(
                f"{text}: not a file in a folder that exists and can be written"
            )
        return text

    return check
