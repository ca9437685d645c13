"""Flags that several commands share."""

import argparse
import contextlib
import glob
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import maintlog

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"

TABLES = (".csv", ".tsv", ".xlsx", ".json")
_NOT_TABLE_SUFFIXES = (".toml", ".json", ".tsp", ".atsp", ".vrp", ".npz")
_NOT_TABLES = ("out", "plot", "folder", "workdir", "model", "config", "problem", "imports")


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
    parser.set_defaults(command=function, out=None, plot=None, coordinator=None, processes=None)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="default: 0")
    parser.add_argument(
        "--column",
        dest="columns",
        type=_role_and_heading,
        action="append",
        default=[],
        metavar="ROLE=HEADING",
        help="what a column of any table is for, or ignore=HEADING; repeatable",
    )
    parser.add_argument(
        "--import",
        dest="imports",
        action="append",
        default=[],
        metavar="MODULE",
        help="a Python module or file with your own network or environment; repeatable",
    )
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


def environment_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--env", metavar="NAME", help="your own environment, from --import")


def environment(args: argparse.Namespace) -> Any:
    """The object that `--env` names, or None."""
    from maintlog.io.runs.user_code import named

    return named(args.env) if args.env else None


def evaluating(parser: argparse.ArgumentParser, names: str, default: str) -> None:
    processes(parser)
    environment_flag(parser)
    parser.add_argument(
        "--policy",
        nargs="+",
        action="extend",
        metavar="POLICY",
        help=f"one or more run directories, or {names}; default: {default}",
    )


def processes(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("several processes, each given the same command")
    group.add_argument("--coordinator", metavar="HOST:PORT", help="where process 0 listens")
    group.add_argument("--processes", type=int, metavar="N", help="default: from SLURM")
    group.add_argument("--process-id", type=int, metavar="I", help="from 0; default: from SLURM")


def whole_number(text: str) -> int:
    """Also accepts forms such as `1e6`."""
    if not float(text).is_integer():
        raise ValueError(text)
    return int(float(text))


def amount(text: str) -> float | str:
    """A bare number; or else the text, whose unit the library reads, as in `8h` or `50/h`."""
    try:
        return float(text)
    except ValueError:
        return text


def reading(args: argparse.Namespace) -> "contextlib.AbstractContextManager[maintlog.Reading]":
    """The block within which `--column` holds."""
    columns: dict[str, list[str]] = {}
    for role, heading in args.columns:
        columns.setdefault(role, []).append(heading)
    # Any text that may name a table. Too many do no harm: a slip is then refused at the end.
    texts = [
        text
        for name, value in vars(args).items()
        for text in (value if isinstance(value, list) else [value])
        if isinstance(text, str) and name not in _NOT_TABLES
        if not text.lower().endswith(_NOT_TABLE_SUFFIXES)
    ]
    files = [text for text in texts if os.path.exists(text) or glob.glob(text, recursive=True)]
    return maintlog.reading(columns, files)


def _role_and_heading(text: str) -> tuple[str, str]:
    role, _, heading = map(str.strip, text.partition("="))
    if not (role and heading):
        raise argparse.ArgumentTypeError(f"{text}: must be ROLE=HEADING, as in asset=Equipment")
    return role, heading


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
