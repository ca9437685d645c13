"""The entry point. Heavy packages are imported only once a command runs."""

import argparse
import os
import sys
import warnings

from absl import app, flags, logging
from absl.flags import argparse_flags

import maintlog

from . import dispatch, export, fleet, rail, reproduce, route, rul


def parse(argv: list[str]) -> argparse.Namespace:
    parser = argparse_flags.ArgumentParser(
        prog="maintlog",
        description="Predict when assets fail, decide whom to send where and when, and route them.",
    )
    commands = parser.add_subparsers(
        title="commands", metavar="COMMAND", required=True, parser_class=argparse.ArgumentParser
    )
    for group in (fleet, rul, dispatch, route, rail, reproduce, export):
        group.register(commands)
    return parser.parse_args(argv[1:])


def main(args: argparse.Namespace) -> int:
    """Runs the command. The status is 2 for bad input, 130 after Ctrl-C, and 1 for a failure."""
    if not sys.warnoptions:
        warnings.simplefilter("ignore")
        sys.unraisablehook = lambda _: None  # Orbax leaves such tracebacks after a failed read.
    if not flags.FLAGS["verbosity"].present:
        logging.set_verbosity(logging.FATAL)
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    try:
        maintlog.configure()
        args.command(args)
    except (maintlog.InputError, maintlog.DivergedError, OSError) as error:
        print(f"maintlog: {error}", file=sys.stderr)
        return 2 if isinstance(error, maintlog.InputError) else 1
    except KeyboardInterrupt:
        print("maintlog: interrupted", file=sys.stderr)
        return 130
    return 0


def run() -> None:
    app.run(main, flags_parser=parse)
