"""`maintlog rail`."""

import argparse
import dataclasses
import functools

import maintlog

from . import display, options, training

_POLICIES = "qmdp, threshold, threshold:-0.1,-1.5, always-ACTION, or a problem file for its QMDP"


def register(commands: options.Commands) -> None:
    group = options.group(commands, "rail", "Maintenance of track whose condition is hidden.")
    parsers = {
        one.__name__: options.command(group, one.__name__, one)
        for one in (train, evaluate, advise, simulate, fit)
    }
    for name in ("train", "evaluate", "advise", "simulate"):
        parsers[name].add_argument(
            "--problem", metavar="FILE", help="default: a run directory's own, or an invented one"
        )
    for name in ("advise", "fit"):
        parsers[name].add_argument(
            "log", metavar="LOG", help="a table of section, time, measurement, action"
        )
    for name in ("advise", "simulate"):
        parsers[name].add_argument(
            "--policy", default="qmdp", help=f"a run directory, or {_POLICIES}; default: qmdp"
        )
        parsers[name].add_argument(
            "--plot-sections", nargs="+", metavar="ID", help="default: the worst"
        )

    training.flags(parsers["train"], "recurrent or sac-paper", "recurrent")

    parser = parsers["evaluate"]
    options.evaluating(parser, f"mdp, {_POLICIES}", "mdp qmdp threshold")
    parser.add_argument(
        "--episodes",
        type=options.whole_number,
        default=100_000,
        metavar="N",
        help="default: 100000",
    )
    options.outputs(parser)

    parser = parsers["advise"]
    parser.add_argument(
        "--remaining",
        type=int,
        metavar="N",
        help="decisions left; default: the track stays in service",
    )
    options.outputs(parser)

    parser = parsers["simulate"]
    parser.add_argument(
        "--sections",
        "--episodes",
        type=options.whole_number,
        default=500,
        metavar="N",
        help="default: 500",
    )
    parser.add_argument(
        "--explore", type=float, default=0.0, metavar="P", help="the chance of a random action"
    )
    options.outputs(parser, options.TABLES[:3], required=True)

    parser = parsers["fit"]
    parser.add_argument(
        "--costs",
        "--problem",
        metavar="FILE",
        help="a table of action and a cost for each state, or a problem file",
    )
    options.outputs(parser, (".json",), required=True)
    parser.set_defaults(plot_sections=None)


def train(args: argparse.Namespace) -> None:
    """Learn a policy from measurements and costs alone, or resume its training."""
    railway = maintlog.railway

    def score(workdir: str) -> dict[str, float]:
        return {"reward": railway.evaluate(args.problem, [workdir], episodes=10_000)[0].reward}

    train = functools.partial(railway.train, args.problem)
    training.run(args, train, [args.problem or "rail"], score)


def evaluate(args: argparse.Namespace) -> None:
    """Compare policies on the same random numbers. Higher reward is better."""
    policies = args.policy or ["mdp", "qmdp", "threshold"]
    options.protect(args, args.problem, *policies)
    with display.progress("evaluating") as progress:
        results = maintlog.railway.evaluate(
            args.problem, policies, episodes=args.episodes, seed=args.seed, on_progress=progress
        )
    if args.plot:
        maintlog.railway.plot_results(args.plot, results)
    display.report(args, "results", [dataclasses.asdict(result) for result in results])


def advise(args: argparse.Namespace) -> None:
    """Say what to do on each section of a log, and what each alternative would cost."""
    options.protect(args, args.log, args.problem, args.policy)
    railway = maintlog.railway
    problem = railway.choose_problem(args.problem, [args.policy])
    log = railway.read_log(args.log, problem.actions)
    advice = railway.advise(log, problem, args.policy, remaining=args.remaining)
    if args.plot:
        railway.plot_log(args.plot, log, problem, args.plot_sections)
    rows = [vars(one) for one in advice]
    display.report(args, "advice", rows, ["section", "time", "belief", "action", "costs", "taken"])
    if problem == railway.load_problem(None):
        display.notes(
            ["this advice rests on an invented model; `rail fit` estimates yours, for --problem"]
        )


def simulate(args: argparse.Namespace) -> None:
    """Write a log of simulated sections under a policy."""
    options.protect(args, args.problem, args.policy)
    railway = maintlog.railway
    problem = railway.choose_problem(args.problem, [args.policy])
    log = railway.simulate(
        problem, args.policy, sections=args.sections, explore=args.explore, seed=args.seed
    )
    if args.plot:
        railway.plot_log(args.plot, log, problem, args.plot_sections)
    log.write(args.out)
    display.show(args, {"log": args.out, "sections": len(log.sections), "rows": len(log.time)})


def fit(args: argparse.Namespace) -> None:
    """Estimate a problem file from a log."""
    options.protect(args, args.log, args.costs)
    railway = maintlog.railway
    with display.progress("fitting") as progress:
        found = railway.fit(args.log, args.costs, seed=args.seed, on_progress=progress)
    found.problem.write(args.out)
    if args.plot:
        railway.plot_log(
            args.plot, railway.read_log(args.log, found.problem.actions), found.problem
        )
    result = vars(found) | {"problem": args.out}
    display.show(
        args, result, [result], [name for name in result if name not in ("cases", "notes")]
    )
    display.notes(
        [*found.notes, *["the costs are the paper's; give yours with --costs"] * (not args.costs)]
    )
