"""`maintlog route`."""

import argparse
import dataclasses
from collections.abc import Iterator
from typing import Any

import maintlog

from . import display, options, training

_POLICIES = (
    "light, light-untrained, paper, guided-local-search, best-improvement or first-improvement, "
    "the last two also with -restarts"
)
_FLEET = (
    "depot",
    "capacity",
    "vehicles",
    "salesmen",
    "objective",
    "speed",
    "shift",
    "max_distance",
)
_EFFORT = ("seconds", "iterations", "steps", "chains", "seed")
_TIMETABLE = ("route", "crew", "id", "arrival", "waiting", "start", "departure")
_MOST_PRINTED_VISITS = 250  # A longer timetable is for `--out`.
_SCORED_INSTANCES = 64  # On which the runs of a sweep, or of several seeds, are compared.


def register(commands: options.Commands) -> None:
    group = options.group(commands, "route", "Routes for your stops, and learned 2-opt.")

    parser = options.command(group, "train", train)
    options.environment_flag(parser)
    training.flags(
        parser, "light, light-cvrp, or the thesis's network: tsp20, cvrp20-paper and more", "light"
    )

    parser = options.command(group, "evaluate", evaluate)
    parser.add_argument(
        "instances",
        metavar="SET",
        help="an .npz file, or a standard set such as tsp100, mtsp50 or cvrp20",
    )
    options.evaluating(
        parser, f"solver, nearest-, random- or farthest-insertion, {_POLICIES}", "light"
    )
    parser.add_argument(
        "--seconds", type=float, metavar="S", help="of the solver, for each instance"
    )
    parser.add_argument("--salesmen", type=int, metavar="M", help="as an mTSP from the first node")
    parser.add_argument(
        "--steps", type=options.whole_number, default=1000, metavar="N", help="moves; default: 1000"
    )
    parser.add_argument(
        "--first", type=options.whole_number, metavar="N", help="use only the first N instances"
    )
    options.outputs(parser)

    parser = options.command(group, "solve", solve)
    parser.add_argument(
        "files",
        nargs="+",
        metavar="FILE",
        help="a table with x, y or lat, lon; or TSPLIB, VRPLIB or Solomon's format",
    )
    parser.add_argument("--matrix", action="store_true", help="the table holds distances")
    parser.add_argument(
        "--rounding",
        choices=("whole", "dimacs", "thousandths", "exact"),
        help="of distances; dimacs cuts to 0.1; default: the format's own",
    )
    tables = parser.add_argument_group("tables beside the stops")
    for flag, summary in {
        "--crews": "a row for each: id, home, end, shift_start, shift_end, break, skills and more",
        "--distances": "by road: a square with ids, or rows of from, to and the value",
        "--durations": "travel times in either form, in place of --speed",
        "--crew-costs": "rows of stop, crew and what it costs that this crew serves it",
        "--start-from": "an earlier --out, from which to search",
    }.items():
        tables.add_argument(flag, metavar="FILE", help=summary)
    effort = parser.add_mutually_exclusive_group()
    effort.add_argument(
        "--seconds", type=float, metavar="S", help="for each file; default: by its size"
    )
    effort.add_argument(
        "--iterations", type=options.whole_number, metavar="N", help="instead, to repeat exactly"
    )
    fleet = parser.add_argument_group("several routes")
    fleet.add_argument(
        "--depot",
        action="append",
        metavar="ID",
        help="where they start and end; repeat it for several",
    )
    fleet.add_argument("--capacity", type=float, metavar="Q", help="the most demand on each")
    fleet.add_argument("--vehicles", type=int, metavar="K", help="the most routes")
    fleet.add_argument("--salesmen", type=int, metavar="M", help="share the stops among a crew")
    fleet.add_argument(
        "--objective", choices=("total", "longest"), help="default: longest with --salesmen"
    )
    fleet.add_argument(
        "--speed", type=options.amount, metavar="V", help="distance per unit of time, as in 50/h"
    )
    fleet.add_argument(
        "--shift",
        type=options.amount,
        metavar="T",
        help="the longest that a route may take, as in 8h",
    )
    fleet.add_argument(
        "--max-distance", type=options.amount, metavar="D", help="the farthest that a route may go"
    )
    learned = parser.add_argument_group("a 2-opt policy in place of the search")
    learned.add_argument("--policy", help=f"a run directory, or {_POLICIES}")
    learned.add_argument(
        "--steps", type=options.whole_number, metavar="N", help="default: 2000, or five a stop"
    )
    learned.add_argument(
        "--chains", type=int, default=1, metavar="N", help="keep the best of N tries"
    )
    options.outputs(parser, (*options.TABLES, ".tour", ".sol", ".geojson"))


def train(args: argparse.Namespace) -> None:
    """Train a 2-opt policy, or resume its training."""

    def score(workdir: str) -> dict[str, float]:
        from maintlog.io.runs.directory import Run
        from maintlog.routing.policies import METHODS

        config = Run(workdir).config(METHODS)
        crew = config.salesmen if config.problem == "mtsp" else None
        instances = f"{config.problem}{config.nodes}"
        (result,) = maintlog.routing.evaluate(
            instances,
            [workdir],
            first=_SCORED_INSTANCES,
            salesmen=crew,
            env=options.environment(args),
        )
        return {"cost": result.cost}

    training.run(args, maintlog.routing.train, [], score)


def evaluate(args: argparse.Namespace) -> None:
    """Compare policies on a set of instances, from the same random tours."""
    options.protect(args, args.instances)
    with display.progress("evaluating") as progress:
        results = maintlog.routing.evaluate(
            args.instances,
            args.policy or ["light"],
            seconds=args.seconds,
            salesmen=args.salesmen,
            steps=args.steps,
            first=args.first,
            env=options.environment(args),
            seed=args.seed,
            on_progress=progress,
        )
    if args.plot:
        maintlog.routing.plot_results(args.plot, results)
    rows = [dataclasses.asdict(result) for result in results]
    if not args.env:
        for row in rows:
            del row["extra_cost"]
    display.report(args, "results", rows)


def solve(args: argparse.Namespace) -> None:
    """Find near-optimal routes for the stops in each file. Ctrl-C gives the best so far."""
    from maintlog.routing.formats.loading import Inputs, load_problem
    from maintlog.routing.formats.output import check_output
    from maintlog.routing.plots import check_drawable
    from maintlog.routing.solving import solve_problems

    # The earlier plan is not among these: the new one may replace it.
    options.protect(args, *args.files, args.crews, args.distances, args.durations, args.crew_costs)
    inputs = Inputs(*(getattr(args, name) for name in Inputs._fields))
    fleet = {name: getattr(args, name) for name in _FLEET}
    effort = {name: getattr(args, name) for name in _EFFORT}
    problems = [load_problem(file, inputs, fleet) for file in args.files]
    check_output(args.out or "", problems)
    if args.plot:
        check_drawable([problem.stops for problem in problems])
    with display.progress("solving") as progress:
        solutions = solve_problems(problems, args.policy, **effort, on_progress=progress)

    rows = [_describe(solution) for solution in solutions]
    notes = list(dict.fromkeys(note for solution in solutions for note in solution.notes))
    result = {"solutions": rows, "notes": notes}
    if args.out and args.out.lower().endswith(".json"):
        display.write(args, result, rows)
    elif args.out:
        maintlog.routing.write_solutions(args.out, solutions)
    if args.plot:
        maintlog.routing.plot_solutions(args.plot, solutions)
    display.show(args, result, rows, ["name", "cost", "longest", "iterations"])
    if not args.json:
        _show_details(args, solutions, rows)
    display.notes(notes)


def _show_details(args: argparse.Namespace, solutions: list[Any], described: display.Rows) -> None:
    """The routes; their timetables, if those are short; and the stops that are left out."""
    routes, visits, left_out = [], [], []
    for solution, summary in zip(solutions, described, strict=True):
        name = {"name": summary["name"]}
        routes += [name | row for row in _route_rows(summary, solution.problem.has_own_crews)]
        if len(solution.problem.stops) <= _MOST_PRINTED_VISITS:
            visits += [row for route in summary["schedules"] or () for row in _with_break(route)]
        left_out += [
            name | {"left_out": str(one.stop), "reason": one.reason} for one in solution.unassigned
        ]
    visits = [{column: row.get(column) for column in _TIMETABLE} for row in visits]
    for rows in filter(None, (routes, visits, left_out)):
        print()
        display.show(args, {}, rows)


def _with_break(route: display.Rows) -> Iterator[dict[str, Any]]:
    """A route's timetable, in which the break has a row of its own."""
    for row in route:
        if row.get("break_start") is not None:
            times = {"start": row["break_start"], "departure": row["break_end"]}
            yield row | {"id": "(break)", "arrival": None, "waiting": None} | times
        yield row


def _route_rows(solution: dict[str, Any], has_crews: bool) -> list[dict[str, Any]]:
    """A row for each route of a described solution."""
    schedules = solution["schedules"]
    return [
        {
            "route": index + 1,
            "crew": solution["crews"][index] if has_crews else None,
            "leaves": schedules and schedules[index][0]["departure"],
            "finishes": schedules and schedules[index][-1]["departure"],
            "distance": solution["distances"][index],
            "duration": solution["durations"] and solution["durations"][index],
            "load": solution["loads"] and solution["loads"][index],
            "stops": stops,
        }
        for index, stops in enumerate(solution["routes"])
    ]


def _describe(solution: Any) -> dict[str, Any]:
    from maintlog.routing.formats.timetable import timetable

    problem = solution.problem
    return {
        "name": problem.stops.name,
        "cost": solution.cost,
        "routes": solution.routes,
        "crews": solution.crews,
        "unassigned": [one._asdict() for one in solution.unassigned],
        "objective": problem.objective,
        "longest": None if problem.single else max(solution.durations, default=0),
        "distance": solution.distance,
        "distances": solution.distances,
        "durations": solution.durations if problem.timed else None,
        "loads": solution.loads if problem.demand.any() else None,
        "schedules": timetable(solution) if problem.has_hours else None,
        "time_unit": problem.stops.time_unit or None,
        "iterations": solution.iterations,
        "interrupted": solution.interrupted,
    }
