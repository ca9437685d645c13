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
    _data_argument(parser)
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
    _data_argument(parser)
    parser.add_argument("--folds", type=int, default=10, metavar="N", help="default: 10")
    sensors.flags(parser, training=True)
    training.config_flags(parser, _TRAIN, "survival")
    parser.add_argument("--module", metavar="NAME", help="your own network, from --import")
    options.processes(parser)
    sensors.within_flag(parser)
    options.outputs(parser)

    for function in (evaluate, predict):
        parser = options.command(group, function.__name__, function)
        _data_argument(parser)
        parser.add_argument("--model", required=True, metavar="DIR", help="a run directory")
        if function is evaluate:
            parser.add_argument(
                "--truth", metavar="FILE", help="the life left after each unit's last row"
            )
        else:
            sensors.within_flag(parser)
            sensors.every_row_flag(parser)
            sensors.as_of_flag(parser)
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


def _data_argument(parser: argparse.ArgumentParser) -> None:
    summary = f"{_DATA}; logs may take its place"
    parser.add_argument("data", nargs="?", metavar="DATA", help=summary)


def train(args: argparse.Namespace) -> None:
    """Learn remaining life from sensor histories."""
    lives = maintlog.rul.read_components(args.data, sensors.layout(args))
    first_file = next(filter(None, [args.data, *sensors.logs(args)]))
    training.run(args, functools.partial(maintlog.rul.train, lives), [first_file])


def adapt(args: argparse.Namespace) -> None:
    """Carry one fleet's failures over to another, whose units may all still be running."""
    rul, layout = maintlog.rul, sensors.layout(args)
    source = rul.read_lives(args.source, layout)
    target_layout = dataclasses.replace(layout.for_another_fleet(), events=args.target_events)
    target = rul.read_lives(args.target, target_layout, source.schema)
    training.run(args, functools.partial(rul.adapt, source, target), [args.source, args.target])
    if args.plot:
        rul.plot_shift(args.plot, source, target)


def validate(args: argparse.Namespace) -> None:
    """Cross-validate a config by unit, to choose settings without test data."""
    options.protect(args, args.data, *sensors.logs(args))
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
    result = dataclasses.asdict(found, dict_factory=sensors.by_component)
    parts = result.get("components", [result])
    for part in parts:
        named = {"component": part["component"]} if "component" in part else {}
        part["folds"] = [
            named | {"fold": number} | one for number, one in enumerate(part["folds"], 1)
        ]
    result["folds"] = [one for part in parts for one in part["folds"]]
    display.write(args, result, result["folds"])
    display.show(args, result, result["folds"])
    if not args.json:
        print(f"\nAll folds, with the risk of failing within {found.within:,g}:\n")
        means: dict[str, Any] = result | {"component": "mean" if found.components else None}
        rows = [
            measures | {"component": part["component"], "model": model}
            for part in (*result.get("components", ()), means)
            for model, measures in (("this model", part), ("age alone", part["baseline"]))
        ]
        display.show(args, {}, rows, ("component", "model", *_MEASURES))
    display.notes(found.notes)


def evaluate(args: argparse.Namespace) -> None:
    """Score a model against the true remaining lives."""
    options.protect(args, args.truth)
    models, components, notes = _open(args)
    if args.truth and len(components) > 1:
        raise maintlog.InputError("--truth is of one component; choose it with --component")
    rows = []
    for name, lives in components.items():
        scores = vars(maintlog.rul.evaluate(lives, models[name], args.truth))
        rows.append(sensors.by_component((scores | {"component": name or None}).items()))
    _draw(args, components, models)
    result = rows[0] if len(rows) == 1 else {"components": rows}
    display.write(args, result, rows)
    display.show(args, result | {"notes": notes}, rows)


def predict(args: argparse.Namespace) -> None:
    """Predict each unit's remaining life, with a 90%% interval."""
    from maintlog.rul.prediction import choose_horizon

    models, components, notes = _open(args)
    schema = next(iter(components.values())).schema
    caps = {name: models[name].problem.cap for name in components}
    cap = max(caps.values())
    within = choose_horizon(args.within, min(caps.values()), schema)
    predictions = maintlog.rul.predict(components, models, within=within, every_row=args.every_row)
    rows = [sensors.by_component(vars(prediction).items()) for prediction in predictions]
    _draw(args, components, models)
    summary = {"cap": cap, "within": within, "time_unit": schema.time_unit or schema.time}
    if len(caps) > 1:
        summary["caps"] = caps
    result = {"predictions": rows, **summary, "notes": notes}
    display.write(args, result, rows)
    display.show_many(args, result, rows, [name for name in rows[0] if name != "last_reading"])
    if args.json:
        return
    print(f"\n{display.cell(summary)}")
    if len(caps) > 1:
        print("A life that equals its component's cap means at least that long.")
    elif any(row["high"] >= cap for row in rows):
        print(
            f"{cap:,g} means at least {cap:,g}. A capped unit more likely than not lasts that long."
        )


def download(args: argparse.Namespace) -> None:
    """Fetch NASA's C-MAPSS turbofan data, and check its hashes."""
    addresses = {"urls": [args.url]} if args.url else {}
    files = maintlog.rul.download(args.folder, **addresses)
    display.show(args, {"files": files}, [{"file": file} for file in files])


def _open(args: argparse.Namespace) -> tuple[Any, Any, list[str]]:
    """The models and their lives by component, and the notes on both, which are also shown."""
    from maintlog.rul.data.lives import total_counts
    from maintlog.rul.model import read_for

    options.protect(args, args.data, *sensors.logs(args))
    models, layout = maintlog.rul.restore_components(args.model), sensors.layout(args)
    components = read_for(models, args.data, layout)
    if layout.has_events:
        display.notes([sensors.counts(total_counts(components.values()))])
    notes = []
    for name, lives in components.items():
        model = models[name]
        notes += [*lives.about(model.notes), *lives.notes, *model.fault_notes(lives)]
    notes = list(dict.fromkeys(notes))
    display.notes(notes)
    return models, components, notes


def _draw(args: argparse.Namespace, components: Any, models: Any) -> None:
    name, lives = next(iter(components.items()))
    if (args.plot or args.attention) and len(components) > 1:
        display.notes([f"the picture is of {name}; choose another component with --component"])
    if args.attention:
        maintlog.rul.plot_attention(args.attention, lives, models[name])
    if args.plot:
        maintlog.rul.plot_lives(args.plot, lives, models[name], args.plot_units)
