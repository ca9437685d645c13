"""`maintlog demo`, `due`, `plan` and `backtest`."""

import argparse
import dataclasses
import math
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Any

import maintlog

from . import display, options, sensors

if TYPE_CHECKING:
    from maintlog.fleet import Plan

_COSTS = ("policy", "engineers", "cost", "ci95", "saving", "saving_ci95", "failures")
_MOST_DOWN = 10
_SHARED = ("speed", "travel_cost", "policy", "cap", "samples", "seed")


def register(commands: options.Commands) -> None:
    parser = options.command(commands, "demo", demo)
    parser.add_argument(
        "--out", dest="folder", default="runs/demo", metavar="DIR", help="default: runs/demo"
    )
    _samples(parser)

    parser = options.command(commands, "due", due)
    parser.add_argument("--history", required=True, metavar="FILE", help="readings of past lives")
    parser.add_argument("--readings", required=True, metavar="FILE", help="of assets in service")
    parser.add_argument("--pm-cost", type=float, metavar="P", help="of a renewal")
    parser.add_argument("--cm-cost", type=float, metavar="C", help="of a failure and its repair")
    parser.add_argument("--sites", metavar="FILE", help="each asset's costs, in place of those two")
    sensors.within_flag(parser)
    sensors.every_row_flag(parser)
    parser.add_argument("--model", metavar="DIR", help="of remaining life; default: train one")
    _samples(parser)
    sensors.flags(parser, training=True)
    options.outputs(parser, plot=False)

    parser = _command(commands, plan)
    parser.add_argument("--readings", required=True, metavar="FILE", help="of assets in service")
    parser.add_argument("--out", dest="folder", required=True, metavar="DIR")
    crew = parser.add_mutually_exclusive_group()
    crew.add_argument("--engineers", type=int, default=1, metavar="K", help="default: 1")
    crew.add_argument("--crews", metavar="FILE", help="a table of id, at and free_from")
    parser.add_argument("--status", metavar="FILE", help="a table of asset and status: failed")
    parser.add_argument("--as-of", metavar="TIME", help="now; default: the latest reading")
    parser.add_argument(
        "--look-ahead", type=int, metavar="N", help="periods of orders; default: a quarter life"
    )
    parser.add_argument("--model", metavar="DIR", help="of remaining life; default: train one")

    parser = _command(commands, backtest)
    parser.add_argument(
        "--engineers", type=int, nargs="+", default=[1], metavar="K", help="crew sizes; default: 1"
    )
    options.processes(parser)
    options.outputs(parser)


def demo(args: argparse.Namespace) -> None:
    """Plan the maintenance of a simulated wind farm, from its sensor readings."""
    with display.progress("learning") as progress:
        made = maintlog.fleet.demo(
            args.folder, samples=args.samples, seed=args.seed, on_progress=progress
        )
    if not args.json:
        print("This wind farm and all its data are simulated.\n")
    _show_plan(args, made, simulated=True)
    if not args.json:
        from maintlog.fleet.inputs.windfarm import SPEED

        names = ("history", "readings", "events", "sites", "crews", "status")
        files = [word for name in names for word in (f"--{name}", f"{name}.csv")]
        print("\nIts input files are templates for yours. To plan from them again:")
        print(f"  cd {shlex.quote(args.folder)}")
        print(f"  maintlog plan {' '.join(files)} --speed {SPEED:g} --out .")


def due(args: argparse.Namespace) -> None:
    """Say when to renew each asset, with no map and no crew."""
    options.protect(args, args.history, args.readings, args.sites, args.events)
    own = ("pm_cost", "cm_cost", "sites", "within", "every_row", "model", "cap", "samples", "seed")
    with display.progress("learning") as progress:
        found = maintlog.fleet.due(
            args.history,
            args.readings,
            sensors.layout(args),
            **{name: getattr(args, name) for name in own},
            on_progress=progress,
        )
    rows, costs = list(map(vars, found.assets)), list(map(vars, found.results))
    result = vars(found) | {"assets": rows, "results": costs}
    display.write(args, result, rows)
    if not (args.json or args.every_row):
        rows = sorted(rows, key=lambda row: math.inf if row["due"] is None else row["due"])
    display.show_many(args, result, rows, list(rows[0]))
    if not args.json:
        print(f"\nRisk is of failing within {found.within:,g}. Without a `due`, no renewal pays.")
        print("\nExpected cost for each period:\n")
        display.show(args, {}, costs)
    display.notes([sensors.counts(result), *found.notes])


def plan(args: argparse.Namespace) -> None:
    """Turn sensor readings into work orders and a report."""
    own = ("engineers", "crews", "status", "as_of", "look_ahead", "model")
    with display.progress("learning") as progress:
        made = maintlog.fleet.plan(
            args.history,
            args.readings,
            args.sites,
            args.folder,
            sensors.layout(args),
            **{name: getattr(args, name) for name in (*_SHARED, *own)},
            on_progress=progress,
        )
    _show_plan(args, made)


def backtest(args: argparse.Namespace) -> None:
    """Replay past lives, to see what planning on predictions would have saved."""
    options.protect(args, args.history, args.sites, args.events)
    with display.progress("backtesting") as progress:
        found = maintlog.fleet.backtest(
            args.history,
            args.sites,
            sensors.layout(args),
            **{name: getattr(args, name) for name in (*_SHARED, "engineers")},
            on_progress=progress,
        )
    if args.plot:
        from maintlog.io.figures import plot_costs

        labels = [f"{one.policy}, crew of {one.engineers}" for one in found.results]
        plot_costs(args.plot, labels, found.results)
    result = dataclasses.asdict(found)
    display.write(args, result, result["results"])
    display.show(args, result, result["results"], (*_COSTS, "availability", "utilisation"))
    if not args.json:
        print()
        display.show(args, {}, result["crews"], (*_COSTS[:4], "failures", "utilisation"))
    display.notes([sensors.counts(result), *found.notes])


def _command(commands: options.Commands, function: Any) -> argparse.ArgumentParser:
    parser = options.command(commands, function.__name__, function)
    parser.add_argument("--history", required=True, metavar="FILE", help="readings of past lives")
    parser.add_argument("--sites", required=True, metavar="FILE", help="assets, places and costs")
    parser.add_argument(
        "--speed", type=float, metavar="V", help="distance per period; default: any in one"
    )
    parser.add_argument(
        "--travel-cost", type=float, default=0.0, metavar="C", help="per period; default: 0"
    )
    parser.add_argument(
        "--policy",
        default="scheduler",
        help="the dispatch policy: scheduler, planner or a run of it; default: scheduler",
    )
    _samples(parser)
    sensors.flags(parser, training=True)
    return parser


def _samples(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--samples", type=options.whole_number, metavar="N", help="as for `rul train`"
    )


def _show_plan(args: argparse.Namespace, made: "Plan", **more: bool) -> None:
    result: dict[str, Any] = dataclasses.asdict(made) | more
    now = [order for order in result["orders"] if order["period"] == 0]
    if not args.json:
        if made.policy != "planner":
            print(f"{made.notes[0][0].upper()}{made.notes[0][1:]}.\n")
        for one in made.down[:_MOST_DOWN]:
            repair = "" if one.start is None else f"Its repair starts at {one.start}: "
            print(f"{one.asset} is down. {repair}{one.reason}.")
        if others := made.down[_MOST_DOWN:]:
            print(f"{len(others):,} more are down; see the report.")
        print(end="\n" * bool(made.down))
    display.show(args, result, now, ("engineer", "action", "asset", "start", "reason"))
    if not args.json:
        if made.results:
            print("\nExpected cost for each period:\n")
            display.show(args, {}, result["results"], ("policy", "cost", "ci95"))
        print(
            f"\nOpen {made.report}. All orders are in {Path(made.report).with_name('orders.csv')}."
        )
    display.notes([*made.notes, sensors.counts(result)])
