"""The whole chain on a simulated wind farm."""

from maintlog.core.evaluator import OnProgress
from maintlog.fleet.inputs.windfarm import SPEED, simulate_wind_farm
from maintlog.fleet.orders.results import Plan
from maintlog.fleet.planning import plan
from maintlog.io.files import PathLike
from maintlog.rul import Layout


def demo(
    out: PathLike,
    *,
    samples: int | None = None,
    seed: int = 0,
    on_progress: OnProgress | None = None,
) -> Plan:
    """Plans for the farm of `simulate_wind_farm`, whose files it leaves as templates.

    Args:
        out: The folder for the inputs and for what `plan` writes. Inputs that are there are used.
        samples: The training budget, as in `rul.train`.
        seed: Decides the farm, the training and the backtest.
        on_progress: Is called while anything is being learned.

    Returns:
        The plan for two barges, with one turbine down.
    """
    files = simulate_wind_farm(out, seed)
    return plan(
        files["history"],
        files["readings"],
        files["sites"],
        out,
        Layout(events=files["events"]),
        speed=SPEED,
        crews=files["crews"],
        status=files["status"],
        samples=samples,
        title="Maintenance plan for a simulated wind farm",
        seed=seed,
        on_progress=on_progress,
    )
