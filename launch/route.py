"""`maintlog route`."""

import argparse
import dataclasses

import maintlog

from . import display, options

_POLICIES = "paper, best-improvement or first-improvement, the last two also with -restarts"


def register(commands: options.Commands) -> None:
    group = options.group(commands, "route", "Learned 2-opt for the travelling salesman problem.")

    parser = options.command(group, "train", train)
    options.training(
        parser, "tspN, tspN-paper or tspN-cloning-paper, for N of 20, 50 or 100", "tsp20"
    )

    parser = options.command(group, "evaluate", evaluate)
    parser.add_argument(
        "instances", metavar="SET", help="an .npz file, or a standard set such as tsp100"
    )
    options.policies(parser, _POLICIES, "paper")
    parser.add_argument(
        "--steps", type=options.whole_number, default=1000, metavar="N", help="moves; default: 1000"
    )
    parser.add_argument(
        "--first", type=options.whole_number, metavar="N", help="use only the first N instances"
    )
    options.outputs(parser)

    parser = options.command(group, "solve", solve)
    parser.add_argument(
        "files", nargs="+", metavar="FILE", help="TSPLIB (EUC_2D), or a table with x and y"
    )
    parser.add_argument(
        "--policy",
        default="best-improvement-restarts",
        help=f"a run directory, or {_POLICIES}; default: %(default)s",
    )
    parser.add_argument(
        "--steps",
        type=options.whole_number,
        metavar="N",
        help="moves; default: 2000, or two a stop",
    )
    parser.add_argument(
        "--chains", type=int, default=1, metavar="N", help="keep the best of N searches; default: 1"
    )
    options.outputs(parser, (*options.TABLES, ".tour"))


def train(args: argparse.Namespace) -> None:
    """Train a 2-opt policy, or resume its training."""
    with display.progress("training") as progress:
        workdir = options.run_directory(args, args.config)
        trained = maintlog.routing.train(
            workdir, **options.training_arguments(args), on_progress=progress
        )
    display.show(args, dataclasses.asdict(trained))


def evaluate(args: argparse.Namespace) -> None:
    """Compare policies on a set of instances, from the same random tours."""
    with display.progress("evaluating") as progress:
        results = maintlog.routing.evaluate(
            args.instances,
            args.policy or ["paper"],
            steps=args.steps,
            first=args.first,
            seed=args.seed,
            on_progress=progress,
        )
    if args.plot:
        maintlog.routing.plot_results(args.plot, results)
    display.report(args, "results", [dataclasses.asdict(result) for result in results])


def solve(args: argparse.Namespace) -> None:
    """Find a short tour of the stops in each file."""
    from maintlog.core.evaluator import part_of

    routing, as_json = maintlog.routing, str(args.out).lower().endswith(".json")
    options.protect(args, *args.files)
    if str(args.out).lower().endswith(".tour") and len(args.files) > 1:
        raise maintlog.InputError(f"{args.out}: a .tour file holds one tour, not {len(args.files)}")
    problems, policy = (
        [routing.read_stops(file) for file in args.files],
        routing.load_policy(args.policy),
    )
    with display.progress("solving") as progress:
        solutions = [
            routing.solve(
                stops,
                policy,
                steps=args.steps,
                chains=args.chains,
                seed=args.seed,
                on_progress=part_of(progress, index, len(problems)),
            )
            for index, stops in enumerate(problems)
        ]
    if args.plot:
        routing.plot_solutions(args.plot, solutions)
    if args.out and not as_json:
        routing.write_solutions(args.out, solutions)
        args.out = None
    rows = [{"name": one.stops.name, "cost": one.cost, "routes": one.routes} for one in solutions]
    display.report(args, "solutions", rows)
