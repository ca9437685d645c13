"""`maintlog rul`."""

import argparse
import dataclasses
import functools
from typing import Any

import maintlog

from . import display, options, sensors, training

_DATA = "C-MAPSS text, a table with a row for each unit and time, or a table of lifetimes"
_TRAIN = "survival, history, lstm-paper or lstm-attention-paper"
_ADAPT = "survival, history, or a *-paper of dann, source-only, tca-nn, coral-nn, blstm and more"
_MEASURES = ("auc", "average_precision", "brier_skill", "concordance", "rmse", "coverage")


def register(commands: options.Commands) -> None:
    group = options.group(commands, "rul", "Remaining useful life from sensor readings.")

    parser = options.command(group, "train", train)
    parser.add_argument("data", metavar="DATA", help=_DATA)
    sensors.flags(parser, training=True)
    training.flags(parser, _TRAIN, "survival")

    parser = options.command(group, "adapt", adapt)
    parser.add_argument("source", metavar="SOURCE", help=f"with failures: {_DATA}")
    parser.add_argument("target", metavar="TARGET", help="the same sensors on the units in service")
    parser.add_argument("--target-events", metavar="FILE", help="the target's maintenance log")
    sensors.flags(parser, training=True)
    training.flags(parser, _ADAPT, "survival")
    options.picture(parser, "--plot", "draw the shift between the two")

    parser = options.command(group, "validate", validate)
    parser.add_argument("data", metavar="DATA", help=_DATA)
    parser.add_argument("--folds", type=int, default=10, metavar="N", help="default: 10")
    sensors.flags(parser, training=True)
    training.config_flags(parser, _TRAIN, "survival")
    parser.add_argument("--module", metavar="NAME", help="your own network, from --import")
    options.processes(parser)
    sensors.within_flag(parser)
    options.outputs(parser)

    for function in (evaluate, predict):
        parser = options.command(group, function.__name__, function)
        parser.add_argument("data", metavar="DATA", help=_DATA)
        parser.add_argument("--model", required=True, metavar="DIR", help="a run directory")
        if function is evaluate:
            parser.add_argument(
                "--truth", metavar="FILE", help="the life left after each unit's last row"
            )
        else:
            sensors.within_flag(parser)
            sensors.every_row_flag(parser)
        sensors.flags(parser, training=False)
        options.processes(parser)
        options.outputs(parser)
        parser.add_argument(
            "--plot-units", nargs="+", metavar="ID", help="default: the most urgent"
        )
        options.picture(parser, "--attention", "draw the attention weights")

    parser = options.command(group, "download", download)
    parser.add_argument("folder", metavar="DIR")
    parser.add_argument("--url", help="another address of CMAPSSData.zip")


def train(args: argparse.Namespace) -> None:
    """Learn remaining life from sensor histories."""
    lives = maintlog.rul.read_lives(args.data, sensors.layout(args))
    training.run(args, functools.partial(maintlog.rul.train, lives), [args.data])


def adapt(args: argparse.Namespace) -> None:
    """Carry one fleet's failures over to another, whose units may all still be running."""
    rul, layout = maintlog.rul, sensors.layout(args)
    source = rul.read_lives(args.source, layout)
    target_layout = dataclasses.replace(layout, failed=None, events=args.target_events)
    target = rul.read_lives(args.target, target_layout, source.schema)
    training.run(args, functools.partial(rul.adapt, source, target), [args.source, args.target])
    if args.plot:
        rul.plot_shift(args.plot, source, target)


def validate(args: argparse.Namespace) -> None:
    """Cross-validate a config by unit, to choose settings without test data."""
    options.protect(args, args.data, args.events)
    with display.progress("validating") as progress:
        found = maintlog.rul.validate(
            args.data,
            args.folds,
            sensors.layout(args),
            within=args.within,
            **training.arguments(args),
            on_progress=progress,
        )
    if args.plot:
        maintlog.rul.plot_calibration(args.plot, found)
    result = dataclasses.asdict(found)
    result["folds"] = [{"fold": number, **one} for number, one in enumerate(result["folds"], 1)]
    display.write(args, result, result["folds"])
    display.show(args, result, result["folds"])
    if not args.json:
        print(f"\nAll folds, with the risk of failing within {found.within:,g}:\n")
        rows = [result | {"model": "this model"}, result["baseline"] | {"model": "age alone"}]
        display.show(args, {}, rows, ("model", *_MEASURES))
    display.notes(found.notes)


def evaluate(args: argparse.Namespace) -> None:
    """Score a model against the true remaining lives."""
    options.protect(args, args.truth)
    model, lives, notes = _open(args)
    scores = dataclasses.asdict(maintlog.rul.evaluate(lives, model, args.truth))
    _draw(args, lives, model)
    display.write(args, scores, [scores])
    display.show(args, scores | {"notes": notes}, [scores])


def predict(args: argparse.Namespace) -> None:
    """Predict each unit's remaining life, with a 90%% interval."""
    from maintlog.rul.prediction import choose_horizon

    model, lives, notes = _open(args)
    schema, cap = model.problem.schema, model.problem.cap
    within = choose_horizon(args.within, cap)
    predictions = maintlog.rul.predict(lives, model, within=within, every_row=args.every_row)
    rows = list(map(vars, predictions))
    _draw(args, lives, model)
    summary = {"cap": cap, "within": within, "time_unit": schema.time_unit or schema.time}
    result = {"predictions": rows, **summary, "notes": notes}
    display.write(args, result, rows)
    display.show_many(args, result, rows, [name for name in rows[0] if name != "last_reading"])
    if args.json:
        return
    print(f"\n{display.cell(summary)}")
    if any(row["high"] >= cap for row in rows):
        print(
            f"{cap:,g} means at least {cap:,g}. A capped unit more likely than not lasts that long."
        )


def download(args: argparse.Namespace) -> None:
    """Fetch NASA's C-MAPSS turbofan data, and check its hashes."""
    addresses = {"urls": [args.url]} if args.url else {}
    files = maintlog.rul.download(args.folder, **addresses)
    display.show(args, {"files": files}, [{"file": file} for file in files])


def _open(args: argparse.Namespace) -> tuple[Any, Any, list[str]]:
    """The model, the data as it reads it, and the notes on both, which are also shown."""
    options.protect(args, args.data, args.events)
    model = maintlog.rul.restore(args.model)
    lives = model.read(args.data, sensors.layout(args))
    if args.events:
        display.notes([sensors.counts(lives.counts())])
    notes = [*model.notes, *lives.notes, *model.fault_notes(lives)]
    display.notes(notes)
    return model, lives, notes


def _draw(args: argparse.Namespace, lives: Any, model: Any) -> None:
    if args.attention:
        maintlog.rul.plot_attention(args.attention, lives, model)
    if args.plot:
        maintlog.rul.plot_lives(args.plot, lives, model, args.plot_units)
