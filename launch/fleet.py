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

_ORDER_COLUMNS = ("engineer", "action", "asset", "component", "start", "reason")
_POLICY_COLUMNS = ("policy", "engineers", "cost", "ci95", "saving", "saving_ci95", "failures")
_CREW_COLUMNS = ("policy", "engineers", "cost", "ci95", "wages", "failures", "utilisation")
_KEYS_OF_SHIFTS = ("distance", "wages", "moved", "free_to_move")
_MOST_DOWN = 10  # Assets that are named before the orders.


def register(commands: options.Commands) -> None:
    """Adds the four commands."""
    _demo_flags(options.command(commands, "demo", demo))
    _due_flags(options.command(commands, "due", due))
    _plan_flags(options.command(commands, "plan", plan))
    _backtest_flags(options.command(commands, "backtest", backtest))


def demo(args: argparse.Namespace) -> None:
    """Plan the maintenance of a simulated region or wind farm, from its sensor readings."""
    with display.progress("learning") as progress:
        made = maintlog.fleet.demo(
            args.folder,
            wind_farm=args.wind_farm,
            samples=args.samples,
            seed=args.seed,
            on_progress=progress,
        )
    if args.json:
        _show_plan(args, made, simulated=True)
        return
    from maintlog.fleet import demonstration  # It loads NumPy, which --help must not.

    scenario = demonstration.scenario_in(args.folder) or demonstration.REGION
    print(f"This {scenario.name} and all its data are simulated.\n")
    _show_plan(args, made)
    flags = [f"--{name} {name}.csv" for name in scenario.files]
    flags += [f"--{name.replace('_', '-')} {value}" for name, value in scenario.options.items()]
    print("\nIts input files are templates for yours. To plan from them again:")
    print(f"  cd {shlex.quote(args.folder)}")
    print(f"  maintlog plan {' '.join(flags)} --out .")


def due(args: argparse.Namespace) -> None:
    """Say when to renew each asset, with no map and no crew."""
    options.protect(args, args.history, args.readings, args.sites, *sensors.logs(args))
    with display.progress("learning") as progress:
        found = maintlog.fleet.due(
            args.history,
            args.readings,
            sensors.layout(args),
            pm_cost=args.pm_cost,
            cm_cost=args.cm_cost,
            sites=args.sites,
            within=args.within,
            every_row=args.every_row,
            model=args.model,
            cap=args.cap,
            samples=args.samples,
            seed=args.seed,
            on_progress=progress,
        )
    # There may be millions of rows, which `dataclasses.asdict` would take long to copy.
    rows = [sensors.by_component(vars(renewal).items()) for renewal in found.assets]
    costs = [vars(cost) for cost in found.results]
    result = vars(found) | {"assets": rows, "results": costs}
    display.write(args, result, rows)
    if not (args.json or args.every_row):
        rows = sorted(rows, key=lambda row: math.inf if row["due"] is None else row["due"])
    display.show_many(args, result, rows, list(rows[0]))
    if not args.json:
        print(f"\nRisk is of failing within {found.within:,g}. Without a `due`, no renewal pays.")
        _print_costs(args, costs)
    display.notes([sensors.counts(result), *found.notes])


def plan(args: argparse.Namespace) -> None:
    """Turn sensor readings into work orders and a report."""
    with display.progress("learning") as progress:
        made = maintlog.fleet.plan(
            args.history,
            args.readings,
            args.sites,
            args.folder,
            sensors.layout(args),
            status=args.status,
            jobs=args.jobs,
            as_of=args.as_of,
            model=args.model,
            **_logistics_options(args),
            on_progress=progress,
        )
    _show_plan(args, made)


def backtest(args: argparse.Namespace) -> None:
    """Replay past lives, to see what planning on predictions would have saved."""
    tables = args.sites, args.crews, args.leave, args.distances, args.durations
    options.protect(args, args.history, *tables, *sensors.logs(args))
    with display.progress("backtesting") as progress:
        found = maintlog.fleet.backtest(
            args.history,
            args.sites,
            sensors.layout(args),
            **_logistics_options(args),
            wage=args.wage,
            on_progress=progress,
        )
    if args.plot:
        from maintlog.io.figures import plot_costs  # Slow to import.

        labels = [f"{result.policy}, crew of {result.engineers}" for result in found.results]
        plot_costs(args.plot, labels, found.results)
    whole = dataclasses.asdict(found, dict_factory=sensors.by_component)
    result = _without_shifts(whole) if found.free_to_move is None else whole
    display.write(args, result, result["results"])
    columns = (*_POLICY_COLUMNS, "availability", "utilisation", "distance", "moved")
    display.show(args, result, whole["results"], columns)
    if not args.json:
        if found.results[0].components:
            print("\nCost by component:\n")
            display.show(args, {}, result["results"], ("policy", "engineers", "components"))
        print()
        display.show(args, {}, whole["crews"], _CREW_COLUMNS)
    display.notes([sensors.counts(result), *found.notes])


def _without_shifts(backtest: dict[str, Any]) -> dict[str, Any]:
    """Without the keys that only working days fill."""

    def kept(fields: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in fields.items() if name not in _KEYS_OF_SHIFTS}

    return kept(backtest) | {name: list(map(kept, backtest[name])) for name in ("results", "crews")}


def _demo_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out", dest="folder", default="runs/demo", metavar="DIR", help="default: runs/demo"
    )
    parser.add_argument(
        "--wind-farm", action="store_true", help="two barges, in place of technicians on shifts"
    )
    _samples_flag(parser)


def _due_flags(parser: argparse.ArgumentParser) -> None:
    _history_flag(parser)
    _forecast_flags(parser)
    parser.add_argument("--pm-cost", type=float, metavar="P", help="of a renewal")
    parser.add_argument("--cm-cost", type=float, metavar="C", help="of a failure and its repair")
    parser.add_argument("--sites", metavar="FILE", help="each asset's costs, in place of those two")
    sensors.within_flag(parser)
    sensors.every_row_flag(parser)
    sensors.as_of_flag(parser)
    _samples_flag(parser)
    sensors.flags(parser, training=True)
    options.outputs(parser, plot=False)


def _plan_flags(parser: argparse.ArgumentParser) -> None:
    _logistics_flags(parser)
    _forecast_flags(parser)
    parser.add_argument(
        "--out", dest="folder", required=True, metavar="DIR", help="for the orders and the report"
    )
    crew = parser.add_mutually_exclusive_group()
    crew.add_argument("--engineers", type=int, default=1, metavar="K", help="default: 1")
    crew.add_argument("--crews", metavar="FILE", help="id, at and days; or homes and shifts")
    parser.add_argument("--jobs", metavar="FILE", help="work to pin, hold or add, by asset")
    parser.add_argument("--status", metavar="FILE", help="a table of asset and status: failed")
    parser.add_argument("--as-of", metavar="TIME", help="now; default: the latest reading")


def _backtest_flags(parser: argparse.ArgumentParser) -> None:
    _logistics_flags(parser)
    parser.add_argument(
        "--engineers",
        type=int,
        nargs="+",
        metavar="K",
        help="crew sizes; default: the crews', or 1",
    )
    parser.add_argument("--crews", metavar="FILE", help="homes and shifts, to replay day by day")
    parser.add_argument(
        "--wage", type=options.amount, metavar="W", help="for a working day, or as 40/h"
    )
    options.processes(parser)
    options.outputs(parser)


def _logistics_flags(parser: argparse.ArgumentParser) -> None:
    """Those that `plan` and `backtest` share."""
    _history_flag(parser)
    parser.add_argument("--sites", required=True, metavar="FILE", help="assets, places and costs")
    parser.add_argument(
        "--speed",
        type=options.amount,
        metavar="V",
        help="distance per period, or as 50km/h; default: any in one",
    )
    parser.add_argument(
        "--travel-cost",
        type=options.amount,
        default=0.0,
        metavar="C",
        help="per period; default: 0",
    )
    parser.add_argument(
        "--policy",
        default="scheduler",
        help="the dispatch policy: scheduler, planner or a run of it; default: scheduler",
    )
    parser.add_argument(
        "--replay-lives",
        type=options.whole_number,
        metavar="N",
        help="for each policy, up to 20,000; default: 1,500 in plan, and 30 a life in backtest",
    )
    parser.add_argument("--leave", metavar="FILE", help="a table of id or all, from and to")
    parser.add_argument(
        "--look-ahead",
        type=int,
        metavar="N",
        help="periods of orders; default: a quarter life, or with shifts 14 days",
    )
    shifts = parser.add_argument_group("for crews with shifts")
    shifts.add_argument("--distances", metavar="FILE", help="by road, as for `route solve`")
    shifts.add_argument("--durations", metavar="FILE", help="travel times, in place of --speed")
    shifts.add_argument(
        "--distance-cost", type=options.amount, metavar="C", help="for each unit of distance"
    )
    shifts.add_argument(
        "--move-cost",
        type=float,
        metavar="C",
        help="what moving a job of the next five days must gain; default: 4%% of a renewal",
    )
    _samples_flag(parser)
    sensors.flags(parser, training=True)


def _logistics_options(args: argparse.Namespace) -> dict[str, Any]:
    """The keyword arguments that `plan` and `backtest` share."""
    rounds = ("speed", "engineers", "travel_cost", "policy", "replay_lives")
    days = ("crews", "leave", "look_ahead", "distances", "durations", "distance_cost", "move_cost")
    return {name: getattr(args, name) for name in (*rounds, *days, "cap", "samples", "seed")}


def _history_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--history", metavar="FILE", help="readings of past lives, or lifetimes; or give logs alone"
    )


def _forecast_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--readings", metavar="FILE", help="of assets in service")
    parser.add_argument("--model", metavar="DIR", help="of remaining life; default: train one")


def _samples_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--samples", type=options.whole_number, metavar="N", help="as for `rul train`"
    )


def _show_plan(args: argparse.Namespace, made: "Plan", **more_keys: bool) -> None:
    result: dict[str, Any] = dataclasses.asdict(made, dict_factory=sensors.by_component) | more_keys
    if any(health.component for health in made.assets):
        result["orders"] = [vars(order) for order in made.orders]  # Each has the key.
    if args.json:
        display.show(args, result)
    else:
        _print_urgent(made)
        now = [vars(order) for order in made.orders if order.period == 0]
        display.show(args, result, now, _ORDER_COLUMNS)
        if made.results:
            _print_costs(args, result["results"])
        orders_file = Path(made.report).with_name("orders.csv")
        print(f"\nOpen {made.report}. All orders are in {orders_file}.")
    display.notes([*made.notes, sensors.counts(result)])


def _print_urgent(made: "Plan") -> None:
    """What comes before the orders: that a rule made them, and what is down, left out or new."""
    if made.policy != "planner":
        defeat = made.notes[0]
        print(f"{defeat[0].upper()}{defeat[1:]}.\n")
    for down in made.down[:_MOST_DOWN]:
        if down.start is None:
            print(f"{down.label} is down: {down.reason}.")
        else:
            print(f"{down.label} is down. Its repair starts at {down.start}: {down.reason}.")
    if len(made.down) > _MOST_DOWN:
        print(f"{len(made.down) - _MOST_DOWN:,} more are down; see the report.")
    if made.unassigned:
        print(f"Jobs that could not be fitted in: {len(made.unassigned):,}; see the report.")
    if made.changes:
        print(f"Jobs that have changed since the last plan: {len(made.changes):,}; see the report.")
    if made.down or made.unassigned or made.changes:
        print()


def _print_costs(args: argparse.Namespace, costs: list[dict[str, Any]]) -> None:
    print("\nExpected cost for each period:\n")
    display.show(args, {}, costs, ("policy", "cost", "ci95"))
