"""`maintlog dispatch`."""

import argparse
import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import maintlog

from . import display, options, training

_POLICIES = (
    "planner, scheduler, tmh, tmh:L1, greedy or reactive, "
    "the last two also with rankings, as in greedy:TFC"
)

_COMPARISON = (
    "policy",
    "engineers",
    "cost",
    "ci95",
    "difference",
    "difference_ci95",
    "cost_p95",
    "steps_per_second",
)
_COST_KINDS = ("policy", "engineers", "preventive", "corrective", "downtime", "travel")
_SHARES = ("availability", "utilisation")
_BOUND = ("policy", "engineers", "lower_bound", "refined_cost", "refined_ci95")
_SOLVED = ("workdir", "information", "cost", "states", "seconds")

_SEED_EPISODES = 1024  # For the cost by which the runs of `--seeds` are compared.


def register(commands: options.Commands) -> None:
    group = options.group(commands, "dispatch", "Whom to send to which asset, and when.")

    parser = _command(group, "solve", solve)
    parser.add_argument(
        "--information",
        choices=("alerts", "full"),
        default="alerts",
        help="what the policy sees; default: alerts",
    )
    training.workdir_flag(parser)

    parser = _command(group, "train", train)
    training.flags(parser, "planner, planner-general, qrdqn or qrdqn-paper", "planner")
    options.environment_flag(parser)

    parser = _command(group, "evaluate", evaluate, crews=True)
    options.evaluating(parser, _POLICIES, "planner tmh greedy reactive")
    parser.add_argument(
        "--episodes", type=options.whole_number, metavar="N", help="default: up to 10,000, by size"
    )
    parser.add_argument(
        "--bound",
        action="store_true",
        help="add the lower bound, and a closer estimate of each cost",
    )
    options.outputs(parser)

    parser = _command(group, "next", next_orders)
    parser.add_argument("status", metavar="STATUS", help="a table of asset, status and periods")
    parser.add_argument(
        "--policy", default="planner", help=f"a run directory, or {_POLICIES}; default: planner"
    )
    parser.add_argument(
        "--at", action="append", metavar="ASSET", help="where an engineer is; once for each"
    )
    parser.add_argument(
        "--busy",
        action="append",
        type=engineer_periods,
        default=[],
        metavar="ENGINEER=PERIODS",
        help="as in 2=3: engineer 2 is free, at their --at asset, in 3 periods; repeatable",
    )
    options.outputs(parser, plot=False)


def solve(args: argparse.Namespace) -> None:
    """Compute the optimal policy of a small network with one engineer, and save it."""
    network = _network(args)
    workdir = training.run_directory(args, args.network, args.information)
    with display.progress("solving") as progress:
        solved = maintlog.dispatch.solve(
            network, workdir, information=args.information, on_progress=progress
        )
    display.show(args, dataclasses.asdict(solved), (), _SOLVED)


def train(args: argparse.Namespace) -> None:
    """Train a policy for a network, or resume its training. NETWORK may be `generated`."""
    network = None if args.network == "generated" else _network(args)
    if args.module:
        args.default_config = "qrdqn"  # As in `dispatch.train`. It names the run directory.

    def score(workdir: str) -> dict[str, float]:
        if network is None:
            return {}
        (result,) = maintlog.dispatch.evaluate(
            network, [workdir], env=options.environment(args), episodes=_SEED_EPISODES
        )
        return {"cost": result.cost}

    training.run(args, functools.partial(maintlog.dispatch.train, network), [args.network], score)


def evaluate(args: argparse.Namespace) -> None:
    """Compare policies, or crew sizes, on common random numbers."""
    options.protect(args, args.network)
    network = _network(args)
    policies = args.policy or maintlog.dispatch.DEFAULT_POLICIES
    env = options.environment(args)
    with display.progress("evaluating") as progress:
        results = maintlog.dispatch.evaluate(
            network,
            policies,
            env=env,
            episodes=args.episodes,
            engineers=args.crews,
            bound=args.bound,
            seed=args.seed,
            on_progress=progress,
        )
        if args.plot:
            maintlog.dispatch.plot_results(
                args.plot, network, policies, results, seed=args.seed, env=env
            )
    rows = [dataclasses.asdict(result) for result in results]
    cost_kinds = _COST_KINDS if env is None else (*_COST_KINDS, "other")
    tables = [_COMPARISON, (*cost_kinds, *_SHARES)]
    if args.bound:
        tables.append(_BOUND)
    display.report(args, "results", rows, *tables)


def next_orders(args: argparse.Namespace) -> None:
    """Say what each engineer should do now."""
    options.protect(args, args.network, args.status)
    orders = maintlog.dispatch.next_orders(
        _network(args), args.status, args.policy, at=args.at, busy=dict(args.busy), seed=args.seed
    )
    display.report(args, "orders", [dataclasses.asdict(order) for order in orders])


def engineer_periods(text: str) -> tuple[int, int]:
    """Parses `ENGINEER=PERIODS`. An engineer alone is busy for one period."""
    engineer, equals, periods = text.partition("=")
    return int(engineer), int(periods) if equals else 1


def _command(
    group: options.Commands,
    name: str,
    function: Callable[[argparse.Namespace], None],
    crews: bool = False,
) -> argparse.ArgumentParser:
    """A command on a network. With `crews`, its `--engineers` takes several sizes."""
    parser = options.command(group, name, function)
    parser.add_argument(
        "network",
        metavar="NETWORK",
        help="a preset such as M4-Q2Q3-C1, a TOML file or a table of assets",
    )
    parser.set_defaults(engineers=None)
    if crews:
        parser.add_argument(
            "--engineers",
            dest="crews",
            type=int,
            nargs="+",
            action="extend",
            metavar="K",
            help="crew sizes to compare",
        )
    else:
        parser.add_argument("--engineers", type=int, metavar="K", help="default: the network's")
    parser.add_argument(
        "--speed", type=float, metavar="V", help="distance per period, for assets with coordinates"
    )
    parser.add_argument(
        "--discount", type=float, metavar="G", help="per period; default: the network's, or 0.99"
    )
    parser.add_argument(
        "--travel-cost",
        type=float,
        metavar="C",
        help="per period of travel; default: the network's, or 0",
    )
    return parser


def _network(args: argparse.Namespace) -> Any:
    """The network that the command names, as its flags change it."""
    changes = {
        name: getattr(args, name) for name in ("engineers", "speed", "discount", "travel_cost")
    }
    return maintlog.dispatch.load_network(args.network, **changes)
