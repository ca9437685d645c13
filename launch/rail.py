"""`maintlog rail`."""

import argparse
import dataclasses
import functools

import maintlog

from . import display, options, training

_POLICIES = "qmdp, threshold, threshold:-0.1,-1.5, always-ACTION, or a problem file for its QMDP"
_DEFAULT_COMPARISON = ("mdp", "qmdp", "threshold")
_LOG_SUFFIXES = (".csv", ".tsv", ".xlsx")
_ADVICE_COLUMNS = (
    *("section", "time", "belief", "action", "costs", "taken"),
    *("agreement", "alternative", "regret"),
)
_EPISODES_PER_SEED = 10_000  # Enough to tell the runs of `--seeds` apart.


def register(commands: options.Commands) -> None:
    group = options.group(commands, "rail", "Maintenance of track whose condition is hidden.")
    _train_flags(options.command(group, "train", train))
    _evaluate_flags(options.command(group, "evaluate", evaluate))
    _advise_flags(options.command(group, "advise", advise))
    _simulate_flags(options.command(group, "simulate", simulate))
    _fit_flags(options.command(group, "fit", fit))


def _train_flags(parser: argparse.ArgumentParser) -> None:
    _problem_flag(parser)
    training.flags(parser, "recurrent, sac or sac-paper", "recurrent")
    options.environment_flag(parser)


def train(args: argparse.Namespace) -> None:
    """Learn a policy from measurements and costs alone, or resume its training."""
    railway = maintlog.railway

    def score(workdir: str) -> dict[str, float]:
        env = options.environment(args)
        (result,) = railway.evaluate(args.problem, [workdir], episodes=_EPISODES_PER_SEED, env=env)
        return {"reward": result.reward}

    train_on_problem = functools.partial(railway.train, args.problem)
    training.run(args, train_on_problem, [args.problem or "rail"], score)


def _evaluate_flags(parser: argparse.ArgumentParser) -> None:
    _problem_flag(parser)
    options.evaluating(parser, f"mdp, {_POLICIES}", " ".join(_DEFAULT_COMPARISON))
    parser.add_argument(
        "--episodes",
        type=options.whole_number,
        default=100_000,
        metavar="N",
        help="default: 100000",
    )
    options.outputs(parser)


def evaluate(args: argparse.Namespace) -> None:
    """Compare policies on the same random numbers. Higher reward is better."""
    policies = args.policy or _DEFAULT_COMPARISON
    options.protect(args, args.problem, *policies)
    with display.progress("evaluating") as progress:
        results = maintlog.railway.evaluate(
            args.problem,
            policies,
            episodes=args.episodes,
            seed=args.seed,
            env=options.environment(args),
            on_progress=progress,
        )
    if args.plot:
        maintlog.railway.plot_results(args.plot, results)
    display.report(args, "results", [dataclasses.asdict(result) for result in results])


def _advise_flags(parser: argparse.ArgumentParser) -> None:
    _problem_flag(parser)
    _log_argument(parser)
    _policy_and_plot_flags(parser)
    parser.add_argument(
        "--remaining",
        type=int,
        metavar="N",
        help="decisions left; default: the track stays in service",
    )
    options.outputs(parser)


def advise(args: argparse.Namespace) -> None:
    """Say what to do on each section of a log, and what each alternative would cost."""
    options.protect(args, args.log, args.problem, args.policy)
    railway = maintlog.railway
    problem = railway.choose_problem(args.problem, [args.policy])
    log = railway.read_log(args.log, problem.actions)
    advice = railway.advise(log, problem, args.policy, remaining=args.remaining)
    if args.plot:
        railway.plot_log(args.plot, log, problem, args.plot_sections)
    rows = [vars(section) for section in advice]
    notes = railway.notes_on_advice(advice)
    if problem == railway.load_problem(None):
        notes.append(
            "this advice rests on an invented model; `rail fit` estimates yours, for --problem"
        )
    result = {"advice": rows, "notes": notes}
    display.write(args, result, rows)
    display.show(args, result, rows, _ADVICE_COLUMNS)
    display.notes(notes)


def _simulate_flags(parser: argparse.ArgumentParser) -> None:
    _problem_flag(parser)
    _policy_and_plot_flags(parser)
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
    options.outputs(parser, _LOG_SUFFIXES, required=True)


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


def _fit_flags(parser: argparse.ArgumentParser) -> None:
    _log_argument(parser)
    parser.add_argument(
        "--costs",
        "--problem",
        metavar="FILE",
        help="a table of action and a cost for each state, or a problem file",
    )
    parser.add_argument(
        "--models",
        type=options.whole_number,
        default=32,
        metavar="N",
        help="how many to draw from the posterior, or 1 for the most probable; default: 32",
    )
    options.outputs(parser, (".json",), required=True)


def fit(args: argparse.Namespace) -> None:
    """Estimate a problem file from a log."""
    options.protect(args, args.log, args.costs)
    railway = maintlog.railway
    with display.progress("fitting") as progress:
        fitted = railway.fit(
            args.log, args.costs, models=args.models, seed=args.seed, on_progress=progress
        )
    fitted.problem.write(args.out)
    if args.plot:
        log = railway.read_log(args.log, fitted.problem.actions)
        railway.plot_log(args.plot, log, fitted.problem)
    result = vars(fitted) | {"problem": args.out, "models": len(fitted.problem.models())}
    columns = [name for name in result if name not in ("cases", "notes")]
    display.show(args, result, [result], columns)
    display.notes(fitted.notes)
    if not args.costs:
        display.notes(["the costs are the paper's; give yours with --costs"])


def _problem_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--problem", metavar="FILE", help="default: a run directory's own, or an invented one"
    )


def _log_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("log", metavar="LOG", help="a table of section, time, measurement, action")


def _policy_and_plot_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--policy", default="qmdp", help=f"a run directory, or {_POLICIES}; default: qmdp"
    )
    parser.add_argument("--plot-sections", nargs="+", metavar="ID", help="default: the worst")
