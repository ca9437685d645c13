"""`maintlog custom`."""

import argparse
import dataclasses
import functools
from typing import Any

import maintlog

from . import display, options, training

_EPISODES = 10_000


def register(commands: options.Commands) -> None:
    group = options.group(commands, "custom", "The stock learners on an environment of your own.")

    parser = options.command(group, "train", train)
    options.environment_flag(parser)
    _problem_flags(parser)
    training.flags(parser, "actor-critic or qrdqn", "actor-critic")

    parser = options.command(group, "evaluate", evaluate)
    options.evaluating(parser, "random or always-K", "random")
    _problem_flags(parser)
    parser.add_argument(
        "--episodes",
        type=options.whole_number,
        default=_EPISODES,
        metavar="N",
        help=f"default: {_EPISODES:,}",
    )
    options.outputs(parser, plot=False)


def train(args: argparse.Namespace) -> None:
    """Learn a policy for the environment that --import and --env name, or resume its training."""
    if not args.env:
        raise maintlog.InputError("name your environment with --import MODULE --env NAME")
    problem = _problem(args)

    def score(workdir: str) -> dict[str, float]:
        (result,) = maintlog.custom.evaluate(options.environment(args), [workdir], **problem)
        return {"cost": result.cost}

    def train_in(workdir: str, env: Any, **arguments: Any) -> Any:
        return maintlog.custom.train(env, workdir, **arguments)

    training.run(args, functools.partial(train_in, **problem), [args.env], score)


def evaluate(args: argparse.Namespace) -> None:
    """Compare policies on the environment of --env, or else that of the first run directory."""
    policies = args.policy or ["random"]
    options.protect(args, *policies)
    with display.progress("evaluating") as progress:
        results = maintlog.custom.evaluate(
            options.environment(args),
            policies,
            **_problem(args),
            episodes=args.episodes,
            seed=args.seed,
            on_progress=progress,
        )
    display.report(args, "results", [dataclasses.asdict(result) for result in results])


def _problem_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--params", metavar="NAME", help="its arrays, from --import")
    parser.add_argument(
        "--horizon", type=options.whole_number, metavar="N", help="default: the environment's"
    )
    parser.add_argument("--discount", type=float, help="default: the environment's, or 1")


def _problem(args: argparse.Namespace) -> dict[str, Any]:
    from maintlog.io.runs.user_code import named

    params = named(args.params) if args.params else None
    return {"params": params, "horizon": args.horizon, "discount": args.discount}
