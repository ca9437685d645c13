"""The whole chain on a simulated fleet."""

import datetime
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from maintlog.core.errors import InputError
from maintlog.core.evaluator import OnProgress
from maintlog.fleet.inputs import region, windfarm
from maintlog.fleet.inputs.territory import has_shifts
from maintlog.fleet.orders import changes
from maintlog.fleet.orders.results import Plan
from maintlog.fleet.planning import plan
from maintlog.io.files import PathLike
from maintlog.rul import Layout


class Scenario(NamedTuple):
    """One simulated fleet.

    Attributes:
        name: What to call it.
        simulate: Writes its files into a folder, given a seed.
        files: Their names, which are those of the flags of `plan` that take them.
        options: The other arguments of `plan`.
    """

    name: str
    simulate: Callable[[PathLike, int], dict[str, Path]]
    files: tuple[str, ...]
    options: dict[str, Any]


_FILES = ("history", "readings", "events", "sites", "crews", "status")
_REGION_SAMPLES = 200_000  # A short training, as there are two components to learn.
WIND_FARM = Scenario("wind farm", windfarm.simulate_wind_farm, _FILES, {"speed": windfarm.SPEED})
REGION = Scenario(
    "region",
    region.simulate_region,
    (*_FILES, "leave", "jobs"),
    {"speed": region.SPEED, "distance_cost": region.DISTANCE_COST, "samples": _REGION_SAMPLES},
)


def demo(
    out: PathLike,
    *,
    wind_farm: bool = False,
    samples: int | None = None,
    seed: int = 0,
    on_progress: OnProgress | None = None,
) -> Plan:
    """Plans for the stations of `simulate_region`, whose files it leaves as templates.

    A first run also plans for the day before, so that there are changes to show.

    Args:
        out: The folder for the inputs and for what `plan` writes. Inputs that are there are used.
        wind_farm: Whether to take `simulate_wind_farm` instead. A folder that holds it keeps it.
        samples: The training budget, as in `rul.train`. The region's is short by default.
        seed: Decides the fleet, the training and the search.
        on_progress: Is called while anything is being learned.

    Returns:
        The plan for three technicians or two barges, with one asset down.

    Raises:
        InputError: If the wind farm is asked for in a folder that holds the region.
    """
    scenario = scenario_in(out) or (WIND_FARM if wind_farm else REGION)
    if wind_farm and scenario is REGION:
        raise InputError(f"{out}: holds the region's files; give the wind farm another folder")
    is_first_run = not Path(out, changes.FILE_NAME).exists()
    files = scenario.simulate(out, seed)
    options = dict(scenario.options)
    if samples is not None:
        options["samples"] = samples
    plan_with = functools.partial(
        plan,
        *(files["history"], files["readings"], files["sites"], out, Layout(events=files["events"])),
        crews=files["crews"],
        leave=files.get("leave"),
        jobs=files.get("jobs"),
        title=f"Maintenance plan for a simulated {scenario.name}",
        seed=seed,
        on_progress=on_progress,
        **options,
    )
    if scenario is REGION and is_first_run:
        plan_with(as_of=str(region.TODAY - datetime.timedelta(1)))
    return plan_with(status=files["status"])


def scenario_in(folder: PathLike) -> Scenario | None:
    """That whose files are there, if any. The two are never mixed."""
    crews = Path(folder, "crews.csv")
    if not crews.exists():
        return None
    return REGION if has_shifts(crews) else WIND_FARM
