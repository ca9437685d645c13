"""The entry point. Heavy packages are imported only once a command runs."""

import argparse
import contextlib
import gc
import io
import os
import sys
import tempfile
import warnings
from collections.abc import Iterator
from typing import TextIO

from absl import app, flags, logging
from absl.flags import argparse_flags

import maintlog

from . import check, custom, dispatch, display, export, fleet, options, rail, reproduce, route, rul

_BROKEN_PIPE = 141  # The status of a program that SIGPIPE has ended.


def make_parser() -> argparse.ArgumentParser:
    """The parser of all commands."""
    parser = argparse_flags.ArgumentParser(
        prog="maintlog",
        description="Predict when assets fail, decide whom to send where and when, and route them.",
    )
    commands = parser.add_subparsers(
        title="commands", metavar="COMMAND", required=True, parser_class=argparse.ArgumentParser
    )
    for group in (fleet, check, rul, dispatch, route, rail, custom, reproduce, export):
        group.register(commands)
    return parser


def parse(argv: list[str]) -> argparse.Namespace:
    """The command and its flags, with those of any `--flagfile` in its place."""
    parser = make_parser()
    try:
        return parser.parse_args(argv[1:])
    except (flags.Error, UnicodeDecodeError) as error:  # absl reads flag files itself.
        parser.exit(2, f"maintlog: --flagfile: {error}\n")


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
        with _joined(args), _importing(args), options.reading(args) as reading:
            args.command(args)
            sys.stdout.flush()
            if args.command is not check.run:  # Whose result they are.
                display.notes(reading.notes)
    except BrokenPipeError:
        # Whoever read the output has had enough, as `head` does. The exit would flush once more.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _BROKEN_PIPE
    except (maintlog.InputError, maintlog.DivergedError, OSError) as error:
        print(f"maintlog: {error}", file=sys.stderr)
        return 2 if isinstance(error, maintlog.InputError) else 1
    except MemoryError:
        print("maintlog: not enough memory for this input", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("maintlog: interrupted", file=sys.stderr)
        return 130
    return 0


def _importing(args: argparse.Namespace) -> contextlib.AbstractContextManager:
    if not args.imports:
        return contextlib.nullcontext()
    from maintlog.io.runs.user_code import importing

    return importing(*args.imports)


@contextlib.contextmanager
def _joined(args: argparse.Namespace) -> Iterator[None]:
    """Of several processes, only the first prints results and writes files."""
    if args.coordinator is None:
        if args.processes is not None:
            raise maintlog.InputError("--processes needs --coordinator")
        yield
        return
    import jax

    # Gloo greets on the descriptor of standard output, which is for results alone.
    results: TextIO = os.fdopen(
        os.dup(1), "w", encoding=sys.stdout.encoding, errors="backslashreplace"
    )
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    maintlog.join(args.coordinator, args.processes, args.process_id)
    progress, scratch = sys.stderr, tempfile.TemporaryDirectory()
    if jax.process_index():
        # Drawing may need all devices, so the others write too, where it is thrown away.
        results = progress = sys.stdout
        for name in ("out", "plot", "attention"):
            if given := getattr(args, name, None):
                setattr(args, name, os.path.join(scratch.name, os.path.basename(given)))
    try:
        with scratch, contextlib.redirect_stdout(results), contextlib.redirect_stderr(progress):
            yield
        results.flush()
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if "Gloo" not in str(error):
            raise
        raise OSError("another process has stopped; the same commands resume a run") from error


def _finish(args: argparse.Namespace) -> int:
    if (status := main(args)) and args.coordinator:
        sys.stderr.flush()
        os._exit(status)  # A normal exit would wait for the others, who wait for this process.
    gc.freeze()  # Or the exit would spend 0.3 s on collecting garbage.
    return status


def run() -> None:
    """The `maintlog` program."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # On Windows a pipe has the local code page, which lacks most letters.
            is_chosen = stream.isatty() or "PYTHONIOENCODING" in os.environ
            stream.reconfigure(encoding=None if is_chosen else "utf-8", errors="backslashreplace")
    app.run(_finish, flags_parser=parse)
