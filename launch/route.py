"""`maintlog route`."""

import argparse
import dataclasses
from typing import Any

import maintlog

from . import display, options, training

_POLICIES = (
    "light, light-untrained, paper, guided-local-search, best-improvement or first-improvement, "
    "the last two also with -restarts"
)
_FLEET = ("depot", "capacity", "vehicles", "salesmen", "objective", "speed", "shift")
_EFFORT = ("seconds", "iterations", "steps", "chains", "seed")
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
        "files", nargs="+", metavar="FILE", help="TSPLIB, VRPLIB, or a table with x, y or lat, lon"
    )
    parser.add_argument("--matrix", action="store_true", help="the table holds distances")
    effort = parser.add_mutually_exclusive_group()
    effort.add_argument(
        "--seconds", type=float, metavar="S", help="for each file; default: by its size"
    )
    effort.add_argument(
        "--iterations", type=options.whole_number, metavar="N", help="instead, to repeat exactly"
    )
    fleet = parser.add_argument_group("several routes")
    fleet.add_argument("--depot", metavar="ID", help="where they start and end")
    fleet.add_argument("--capacity", type=float, metavar="Q", help="the most demand on each")
    fleet.add_argument("--vehicles", type=int, metavar="K", help="the most routes")
    fleet.add_argument("--salesmen", type=int, metavar="M", help="share the stops among a crew")
    fleet.add_argument(
        "--objective", choices=("total", "longest"), help="default: longest with --salesmen"
    )
    fleet.add_argument("--speed", type=float, metavar="V", help="distance per unit of time")
    fleet.add_argument("--shift", type=float, metavar="T", help="the longest that a route may take")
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
    from maintlog.routing.formats.output import check_output
    from maintlog.routing.plots import check_drawable
    from maintlog.routing.problem.building import make_problem

    routing = maintlog.routing
    options.protect(args, *args.files)
    fleet = {name: getattr(args, name) for name in _FLEET}
    effort = {name: getattr(args, name) for name in _EFFORT}
    stops = [routing.read_stops(file, args.matrix) for file in args.files]
    problems = [make_problem(one, **fleet) for one in stops]
    check_output(args.out or "", problems)
    if args.plot:
        check_drawable(stops)
    with display.progress("solving") as progress:
        solutions = routing.solve(stops, args.policy, **effort, **fleet, on_progress=progress)

    rows = [_describe(solution) for solution in solutions]
    if args.out and args.out.lower().endswith(".json"):
        display.write(args, {"solutions": rows}, rows)
    elif args.out:
        routing.write_solutions(args.out, solutions)
    if args.plot:
        routing.plot_solutions(args.plot, solutions)
    display.show(args, {"solutions": rows}, rows, ["name", "cost", "longest", "iterations"])
    routes = [route for row in rows for route in _route_rows(row)]
    if routes and not args.json:
        print()
        display.show(args, {}, routes, ["name", "route", "distance", "duration", "load", "stops"])
    if solutions[-1].interrupted:
        display.notes(["interrupted; these are the best routes so far"])
    if any(problem.demand.any() and problem.capacity == float("inf") for problem in problems):
        display.notes(["without --capacity, demands limit nothing"])


def _route_rows(solution: dict[str, Any]) -> list[dict[str, Any]]:
    """A row for each route of a described solution."""
    return [
        {
            "name": solution["name"],
            "route": index + 1,
            "stops": stops,
            "distance": solution["distances"][index],
            "duration": solution["durations"] and solution["durations"][index],
            "load": solution["loads"] and solution["loads"][index],
        }
        for index, stops in enumerate(solution["routes"])
    ]


def _describe(solution: Any) -> dict[str, Any]:
    problem = solution.problem
    return {
        "name": problem.stops.name,
        "cost": solution.cost,
        "routes": solution.routes,
        "objective": problem.objective,
        "longest": None if problem.single else max(solution.durations, default=0),
        "distances": solution.distances,
        "durations": solution.durations if problem.speed else None,
        "loads": solution.loads if problem.demand.any() else None,
        "iterations": solution.iterations,
        "interrupted": solution.interrupted,
    }
