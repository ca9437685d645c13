"""The demo: train a dispatcher, compare it with the heuristics, restore it and ask it."""

from pathlib import Path

from maintlog.core.evaluator import OnProgress
from maintlog.dispatch.evaluation import Result, evaluate
from maintlog.dispatch.orders import Order, next_orders
from maintlog.dispatch.training import train
from maintlog.io.files import PathLike
from maintlog.io.output import write_table
from maintlog.io.training import Trained

NETWORK = "M4-Q2Q3-C1"

_SAMPLES = 2_500_000
_STATUS = [("M1", "healthy", 3), ("M2", "alert", 1), ("M3", "alert", 2), ("M4", "healthy", 0)]


def run_demo(
    folder: PathLike,
    *,
    samples: int | None = None,
    seed: int = 0,
    on_progress: OnProgress | None = None,
) -> tuple[Trained, list[Result], list[Order], Path]:
    """Leaves the run directory and a status table in `folder`. A table that is there is kept."""
    workdir, status = Path(folder, "dispatcher"), Path(folder, "status.csv")
    trained = train(
        NETWORK,
        workdir,
        "qrdqn",
        samples=_SAMPLES if samples is None else samples,
        seed=seed,
        on_progress=on_progress,
    )
    results = evaluate(NETWORK, [workdir, "greedy", "reactive"], episodes=4096, seed=seed)
    if not status.exists():
        write_table(status, ("asset", "status", "periods"), _STATUS)
    return trained, results, next_orders(NETWORK, status, workdir), status
