"""`maintlog demo`."""

import argparse
import dataclasses

from . import dispatch, display, options


def register(commands: options.Commands) -> None:
    parser = options.command(commands, "demo", demo)
    parser.add_argument(
        "--out", dest="folder", default="runs/demo", metavar="DIR", help="default: runs/demo"
    )
    parser.add_argument(
        "--samples",
        type=options.whole_number,
        metavar="N",
        help="of training; default: half a minute's worth",
    )


def demo(args: argparse.Namespace) -> None:
    """Train, evaluate and restore a dispatcher for four simulated machines."""
    from maintlog.dispatch.demo import NETWORK, run_demo

    with display.progress("demo") as progress:
        trained, results, orders, status = run_demo(
            args.folder, samples=args.samples, seed=args.seed, on_progress=progress
        )
    rows, advice = ([dataclasses.asdict(item) for item in items] for items in (results, orders))
    if args.json:
        display.show(args, {**dataclasses.asdict(trained), "results": rows, "orders": advice})
        return
    print(f"Trained on {trained.samples:,} simulated periods of {NETWORK}. Lower cost is better:\n")
    display.show(args, {}, rows, dispatch.COMPARISON)
    print(f"\nRestored, it gives this order for {status}:\n")
    display.show(args, {}, advice)
    print("\nEdit that file and ask again:")
    print(f"  maintlog dispatch next {NETWORK} {status} --policy {trained.workdir}")
