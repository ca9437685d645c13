"""A simulated wind farm, and the demo that plans for it. Every figure here is invented."""

import datetime
from pathlib import Path

import numpy as np

from maintlog.core.errors import check_seed
from maintlog.core.evaluator import OnProgress
from maintlog.fleet.planning import Plan, plan
from maintlog.io.files import PathLike, make_folder
from maintlog.io.spreadsheets.output import write_table
from maintlog.rul import Layout

SPEED = 12.0
"""Kilometres a day, for a barge that must be moved and set up."""

_TURBINES, _DAYS = 20, 900
_TODAY = datetime.date(2026, 6, 1)
_SENSORS = ("wind", "air_temp", "power", "oil_temp", "bearing_temp", "vibration", "particles")


def demo(
    out: PathLike,
    *,
    samples: int | None = None,
    seed: int = 0,
    on_progress: OnProgress | None = None,
) -> Plan:
    """Plans for the simulated farm, whose files it leaves in `out` as templates."""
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


def simulate_wind_farm(folder: PathLike, seed: int = 0) -> dict[str, Path]:
    """Writes the inputs of `plan` as CSV files, by name. A file that is there is kept."""
    check_seed(seed)
    random = np.random.default_rng(seed)
    names = [f"WT{number + 1:02}" for number in range(_TURBINES)]
    days = [str(_TODAY - datetime.timedelta(_DAYS - day)) for day in range(_DAYS + 1)]
    weather = 8 * random.weibull(2.5, len(days)), 10 + 7 * np.sin(np.arange(len(days)) / 58)
    history, readings, events = [], [], []
    for name in names:
        born, kind = 0, "preventive"
        while True:
            events.append((name, days[born], kind))
            life = int(70 + 130 * random.weibull(2.5))
            kind = "preventive" if random.random() < 0.1 else "failure"
            end = born + (life if kind == "failure" else int(life * random.uniform(0.5, 0.9)))
            watched = np.arange(born + 1, min(end, _DAYS) + 1)
            values = _sense(random, life - watched + born, *(part[watched] for part in weather))
            rows = [(name, days[day], *row) for day, row in zip(watched, values, strict=True)]
            if end >= _DAYS:
                readings += rows
                break
            history += rows
            born = end
    field, place = np.divmod(np.arange(_TURBINES), 5)
    centres = np.array([(54.0, 6.3), (54.3, 6.6), (54.05, 7.0), (54.35, 7.15)])[field]
    angle = place * 2 * np.pi / 5 + field
    spots = (centres + np.c_[0.05 * np.sin(angle), 0.09 * np.cos(angle)]).round(3).tolist()
    costs = [(9000, 48000, 1200, 1, 4), (14000, 80000, 2100, 2, 5)]
    tables = {
        "history": (("turbine", "date", *_SENSORS), history),
        "readings": (("turbine", "date", *_SENSORS), readings),
        "events": (("asset", "time", "kind"), events),
        "sites": (
            ("asset", "lat", "lon", "pm_cost", "cm_cost", "downtime_cost", "pm_time", "cm_time"),
            [(name, *spots[row], *costs[row % 3 == 0]) for row, name in enumerate(names)],
        ),
        "crews": (
            ("id", "at", "free_from"),
            [("Barge A", "WT03", ""), ("Barge B", "WT12", str(_TODAY + datetime.timedelta(2)))],
        ),
        "status": (("asset", "status"), [("WT09", "failed")]),
    }
    make_folder(folder)
    files = {name: Path(folder, f"{name}.csv") for name in tables}
    for name, file in files.items():
        if not file.exists():
            write_table(file, *tables[name])  # type: ignore[arg-type]
    return files


def _sense(
    random: np.random.Generator, left: np.ndarray, wind: np.ndarray, air: np.ndarray
) -> list[list[float]]:
    """Daily means. A gearbox's damage grows ever faster, and the weather hides part of it."""
    damage = np.exp(-left / random.uniform(35, 55)) * random.uniform(0.9, 1.1)
    wind = wind * random.normal(1, 0.04, len(left))
    load = np.clip((wind - 2) / 10, 0, 1)
    clean = [
        wind,
        air,
        3000 * load * (1 - 0.03 * damage),
        38 + 0.5 * air + 14 * load + 7 * damage,
        42 + 0.4 * air + 10 * load + 11 * damage,
        1.8 + 0.9 * load + 2.4 * damage,
        12 + 60 * damage,
    ]
    noise = np.array([0, 0.4, 15, 1.0, 1.2, 0.25, 5]) * random.normal(size=(len(left), 7))
    return np.abs(np.stack(clean, -1) + noise).round(2).tolist()
