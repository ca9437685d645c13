"""Sites, roads and crews with shifts. Times are in hours, and rates are for each day."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from maintlog.core.errors import InputError, check_range
from maintlog.dispatch.problem.network_files import assets_in, open_assets, own_rows
from maintlog.fleet.inputs.calendars import DAYS_HEADINGS, read_working_days
from maintlog.fleet.inputs.parts import label
from maintlog.fleet.inputs.sites import component
from maintlog.io.spreadsheets import units
from maintlog.io.spreadsheets.columns import unaccounted
from maintlog.io.spreadsheets.ids import natural
from maintlog.io.spreadsheets.tables import Source, Table
from maintlog.io.spreadsheets.units import Amount
from maintlog.routing.formats.crew_tables import open_crews, with_crews
from maintlog.routing.formats.loading import with_roads
from maintlog.routing.formats.road_tables import Roads, read_roads
from maintlog.routing.formats.stop_tables import WORK_COLUMNS, check_on_map, find_axes, length_unit
from maintlog.routing.formats.times import Times, amounts, money, settle_times
from maintlog.routing.problem.crews import ANYWHERE, Crews
from maintlog.routing.problem.metrics import GREAT_CIRCLE, MATRIX, STRAIGHT
from maintlog.routing.problem.skills import has_skills
from maintlog.routing.problem.stops import MAX_MATRIX_STOPS, Stops

HOURS_A_DAY = 24
MOST_SITES = 15_000
"""Rows of the sites, and also assets times their components."""
MOST_TECHNICIANS = 200
MOST_MONEY = 1e12

_MOST_HOURS = 1000  # Of one job: half a year of shifts.
HOURS_COLUMNS = {
    "pm_hours": ("pm hours", "renewal hours", "pm duration"),
    "cm_hours": ("cm hours", "repair hours", "cm duration"),
}
_SITE_COLUMNS = {
    **HOURS_COLUMNS,
    "skill": WORK_COLUMNS["skill"],
    "open": ("open", "opens", "opening time"),
    "close": ("close", "closes", "closing time"),
}
_REQUIRED = ("asset", "pm_cost", "cm_cost", "downtime_cost")
_CREW_COLUMNS = {
    "home": ("at",),
    "days": DAYS_HEADINGS,
    "wage": ("wage", "wages", "day rate"),
    "free_from": ("free from",),
}
_CREW_TIMES = (
    *("shift_start", "shift_end", "max_duration"),
    *("break_length", "break_earliest", "break_latest"),
)


class Roadways(NamedTuple):
    """What `plan` and `backtest` are told of travel, under the same names."""

    speed: Amount | None = None
    distances: Source | None = None
    durations: Source | None = None
    distance_cost: Amount | None = None


class Parts(NamedTuple):
    """`M` things to maintain: the assets, or each component of each in turn. All are `[M]`.

    Attributes:
        asset: Its name.
        component: Empty where assets have none.
        place: Its position in the territory's places.
        pm_cost: Of a renewal.
        cm_cost: Of the repair of a failure.
        downtime_cost: For each day.
        pm_hours: Of work on a renewal.
        cm_hours: Of work on a failure.
        opens: The earliest start of work, from midnight.
        closes: Its latest end, which may be infinite.
        skill: Those that it needs, as text.
    """

    asset: np.ndarray
    component: np.ndarray
    place: np.ndarray
    pm_cost: np.ndarray
    cm_cost: np.ndarray
    downtime_cost: np.ndarray
    pm_hours: np.ndarray
    cm_hours: np.ndarray
    opens: np.ndarray
    closes: np.ndarray
    skill: np.ndarray


class Listed(NamedTuple):
    """The assets that have one component, as a `status.Named`."""

    names: list[str]
    positions: dict[str, int]


@dataclasses.dataclass(frozen=True)
class Territory:
    """Where `K` engineers work, and on what.

    Attributes:
        parts: What they maintain.
        places: The assets and the homes, with the roads between them.
        speed: For each hour; None where the roads have durations.
        crews: Their homes, shifts and true costs.
        works: `bool[K, 7]`, their days of the week from Monday.
        wages: `[K]`, for each of those days.
        skilled: `bool[M, K]`, who may work on what.
        notes: On what was assumed.
    """

    parts: Parts
    places: Stops
    speed: float | None
    crews: Crews
    works: np.ndarray
    wages: np.ndarray
    skilled: np.ndarray
    notes: list[str]

    @functools.cached_property
    def rows(self) -> dict[str, np.ndarray]:
        """The indices of each component's parts."""
        names = dict.fromkeys(self.parts.component.tolist())
        return {name: np.flatnonzero(self.parts.component == name) for name in names}

    @functools.cached_property
    def part_of(self) -> dict[str, int]:
        """Each part's index by its label. An asset's name stands for its first part."""
        labels = list(map(label, self.parts.asset, self.parts.component))
        by_asset = {name: part for part, name in reversed(list(enumerate(self.parts.asset)))}
        return by_asset | {name: part for part, name in enumerate(labels)}

    def listed(self, name: str) -> Listed:
        """The assets that have this component."""
        names = self.parts.asset[self.rows[name]].tolist()
        return Listed(names, {asset: index for index, asset in enumerate(names)})

    def distance(self, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """Between places that broadcast. To the end of an open route it is 0."""
        return np.where(end == ANYWHERE, 0, self.places.between(start, end))

    def hours(self, start: np.ndarray, end: np.ndarray) -> np.ndarray:
        """As `distance`, for the time of the drive."""
        if self.places.durations is None:
            return self.distance(start, end) / (self.speed or 1)
        return np.where((end == ANYWHERE) | (start == end), 0, self.places.durations[start, end])

    def with_crew_size(self, size: int) -> "Territory":
        """With the first so many engineers. Beyond the last, they are repeated from the first."""
        model = np.arange(size) % len(self.crews)
        return dataclasses.replace(
            self,
            crews=take_crews(self.crews, model),
            works=self.works[model],
            wages=self.wages[model],
            skilled=self.skilled[:, model],
        )


def take_crews(crews: Crews, rows: np.ndarray, **changes: Any) -> Crews:
    """Those at these rows, numbered afresh and without their skills."""
    arrays = {name: value for name, value in vars(crews).items() if isinstance(value, np.ndarray)}
    return Crews(range(len(rows)), **{name: arrays[name][rows] for name in arrays} | changes)


def open_shifts(source: Source) -> Table:
    """A table of crews, with the columns that working days add to those of routes."""
    return open_crews(source, _CREW_COLUMNS)


def has_shifts(crews: Source | None) -> bool:
    """Whether this table of crews has working hours."""
    if crews is None:
        return False
    with unaccounted():
        table = open_shifts(crews)
    patterns = {"shift_end": r"^\d\d?(?:$|[:.,]|\s*[a-zA-Z])", "shift": r"\d.*(?:-|to|h|:)"}
    patterns["shift_start"] = r"^\d\d?:\d\d"
    found = patterns.keys() & table.columns.keys()
    return any(table.series(role).str.contains(patterns[role]).any() for role in found)


def load_territory(
    sites: Source,
    crews: Table,
    roadways: Roadways,
    components: list[str],
    period: str,
    wage: Amount | None = None,
) -> Territory:
    """Reads and checks everything.

    Args:
        sites: Their table.
        crews: From `open_shifts`.
        roadways: With a speed, or with durations.
        components: Those that are planned; one empty name if there are none.
        period: Its length, such as `1d`. Bare costs of downtime and bare speeds are for each.
        wage: For each engineer's working day, unless the crews have their own.

    Returns:
        The territory, with the parts of each component in order of name.
    """
    if (roadways.speed is None) == (roadways.durations is None):
        raise InputError("crews with shifts need either --speed, as in 50/h, or --durations")
    check_range(f"{crews.path}: the number of engineers", len(crews), 1, MOST_TECHNICIANS)
    speed = units.quantity(1 if roadways.speed is None else roadways.speed, "the speed")
    if not 0 < speed.value < np.inf:
        raise InputError(f"the speed must be a positive number, not {speed.value:g}")
    distances, durations = (
        None if source is None else read_roads(source, role)
        for source, role in ((roadways.distances, "distance"), (roadways.durations, "duration"))
    )
    table = open_sites(sites)
    parts, places = _read_sites(table, components, period, distances or durations, crews)
    if distances:
        places = dataclasses.replace(places, length_unit=length_unit(distances.unit))

    times = settle_times([crews], "h", Times())
    places = dataclasses.replace(places, time_unit=times.unit, clock=times.clock)
    places = with_roads(with_crews(places, crews, None, None), distances, durations)
    places, own_crews = _in_hours(places, crews)
    ids, length = list(map(str, own_crews.ids)), places.length_unit
    rate = _money("the distance cost", roadways.distance_cost).to(f"/{length or 'km'}")
    rates = money(crews, "distance_cost", ids, blank=rate, per=length)
    held = crews.text("skills") if "skills" in crews.columns else None
    if held is None and any(parts.skill):
        table.note(f"{table.heading('skill')} limits nothing, as the crews have no column skills")
    territory = Territory(
        parts=parts,
        places=places,
        speed=None,
        crews=dataclasses.replace(own_crews, distance_cost=rates),
        works=read_working_days(crews),
        wages=_wages(crews, own_crews, wage),
        skilled=has_skills(parts.skill.tolist(), held)
        if held
        else np.ones((len(parts.skill), len(ids)), bool),
        notes=list(places.notes),
    )
    if "days" not in crews.columns:
        territory.notes.append("the crews have no column days, so they work every day of the week")
    return territory if durations else _with_speed(territory, speed, period)


def open_sites(source: Source) -> Table:
    """A table of sites. Repair times whose headings state a unit will do for hours."""
    table = open_assets(source, _REQUIRED, MOST_SITES, _SITE_COLUMNS)
    for periods, hours in (("pm_time", "pm_hours"), ("cm_time", "cm_hours")):
        if periods in table.columns and hours not in table.columns and table.unit(periods):
            table = table.with_role(hours, table.columns[periods])
    return table.without("pm_time", "cm_time")


def _read_sites(
    table: Table, components: list[str], period: str, roads: Roads | None, crews: Table
) -> tuple[Parts, Stops]:
    """The parts, and their assets as places that have no roads yet."""
    if "pm_hours" not in table.columns:
        raise InputError(f"{table.path}: crews with shifts need the columns pm_hours and cm_hours")
    if "cm_hours" not in table.columns:
        table.note("it has no cm_hours, so a failure takes as long to repair as a renewal")
    axes = find_axes(table)
    if not axes and not roads:
        raise InputError(f"{table.path}: needs x and y, or lat and lon; or give --distances")
    names, points, columns = [], [], []
    for name in components:
        own = own_rows(table, component(name, components))
        assets = assets_in(own, False, period, "")
        order = sorted(range(len(own)), key=lambda row: natural(assets[row].name))
        costs = np.array([(one.pm_cost, one.cm_cost, one.downtime_cost) for one in assets]).T
        costs[2] *= units.factor(f"/{period}", "/d")
        coords = np.array([[getattr(one, axis) for axis in axes] for one in assets])
        if axes == ("lat", "lon"):
            check_on_map(own, own.text("asset"), coords, coords)
        names += [(assets[row].name, name) for row in order]
        points.append(coords[order])
        columns.append([column[order] for column in (*costs, *_work(own))])
    if len(names) > MOST_SITES:
        raise InputError(f"{table.path}: more than the limit of {MOST_SITES:,} components in all")

    asset, part = np.array(names, object).T
    ids, first, place = np.unique(asset, return_index=True, return_inverse=True)
    parts = Parts(asset, part, place, *map(np.concatenate, zip(*columns, strict=True)))
    homes = _other_homes(crews, ids.tolist(), roads)
    on_map = np.concatenate(points)[first] if axes and not homes else None
    return parts, _places(table, [*ids, *homes], on_map, axes == ("lat", "lon"))


def repair_hours(table: Table) -> tuple[np.ndarray, np.ndarray]:
    """The hours of work on each row's renewal, and on its failure: by default the same."""
    names = table.text("asset")
    pm_hours = amounts(table, "pm_hours", "h", names, blank=np.nan)
    cm_hours = amounts(table, "cm_hours", "h", names, blank=np.nan)
    cm_hours = np.where(np.isnan(cm_hours), pm_hours, cm_hours)
    for name, hours in zip(HOURS_COLUMNS, (pm_hours, cm_hours), strict=True):
        is_valid = (hours > 0) & (hours <= _MOST_HOURS)
        _require(table, is_valid, f"{name} must be above 0 and at most {_MOST_HOURS:,}")
    return pm_hours, cm_hours


def _require(table: Table, holds: np.ndarray, cause: str) -> None:
    if not holds.all():
        raise table.refuse(int(holds.argmin()), cause)


def _work(table: Table) -> tuple[np.ndarray, ...]:
    """The fields of `Parts` from `pm_hours` on."""
    names, clock = table.text("asset"), Times("h", clock=True)
    pm_hours, cm_hours = repair_hours(table)
    opens = clock.column(table, "open", names, blank=0)
    closes = clock.column(table, "close", names, blank=np.inf)
    is_time_of_day = (opens >= 0) & (opens < HOURS_A_DAY)
    _require(table, is_time_of_day, "open must be a time of day, such as 08:00")
    _require(
        table, closes > opens, "it closes before it opens; after midnight count on, as in 26:00"
    )
    skills = table.text("skill") if "skill" in table.columns else [""] * len(table)
    return pm_hours, cm_hours, opens, closes, np.array(skills, object)


def _other_homes(crews: Table, assets: Sequence[str], roads: Roads | None) -> list[str]:
    """The crews' starts and ends that are no assets, and that only the roads know."""
    roles = crews.columns.keys() & {"home", "end"}
    named = {name for role in roles for name in crews.text(role)}
    return sorted(named.intersection(roads.ids).difference(assets)) if roads else []


def _places(table: Table, ids: list[str], coords: np.ndarray | None, on_globe: bool) -> Stops:
    if coords is None:
        check_range(f"{table.path}: the number of places", len(ids), 1, MAX_MATRIX_STOPS)
        return Stops("", table.path, ids, MATRIX, matrix=np.broadcast_to(0.0, (len(ids),) * 2))
    if on_globe:
        return Stops("", table.path, ids, GREAT_CIRCLE, coords, length_unit="km")
    return Stops("", table.path, ids, STRAIGHT, coords, length_unit=length_unit(table.unit("x")))


def _in_hours(places: Stops, table: Table) -> tuple[Stops, Crews]:
    """The places without their crews, and those crews."""
    assert places.crews
    hour = units.factor("h", places.time_unit)
    times = {name: getattr(places.crews, name) / hour for name in _CREW_TIMES}
    crews = dataclasses.replace(places.crews, **times)
    length = crews.shift_end - crews.shift_start
    is_day = (length > 0) & (length <= HOURS_A_DAY) & (crews.shift_start < HOURS_A_DAY)
    if not is_day.all():
        cause = "a shift needs a shift_start and a shift_end within a day, as 08:00 and 16:30"
        raise table.refuse(is_day.argmin(), cause)
    durations = None if places.durations is None else places.durations / hour
    return dataclasses.replace(places, crews=None, durations=durations, time_unit="h"), crews


def _with_speed(territory: Territory, speed: units.Quantity, period: str) -> Territory:
    """A bare speed is for each period, unless most sites would then be out of everyone's reach."""
    if speed.unit:
        per_hour = speed.to(f"{territory.places.length_unit}/h")
        return dataclasses.replace(territory, speed=per_hour)
    crews = territory.crews
    per_hour = speed.value * units.factor(f"/{period}", "/h")
    reach = per_hour * (crews.shift_end - crews.shift_start) / 2
    distances = territory.distance(crews.start, territory.parts.place[:, None])
    if np.mean((distances < reach).any(axis=1)) <= 0.5:
        per_hour = speed.value
    note = f"--speed has no unit, and is taken to be {per_hour:,.4g}/h"
    return dataclasses.replace(territory, speed=per_hour, notes=[*territory.notes, note])


def _wages(table: Table, crews: Crews, given: Amount | None) -> np.ndarray:
    """For each working day. One that is for each hour is paid for the whole shift."""
    shift_hours = crews.shift_end - crews.shift_start

    def daily(value: np.ndarray | float, unit: str) -> np.ndarray:
        per = (units.terms(unit) or {}).get("time")
        if per is None or per.size == units.factor("d", "s"):
            return value * np.ones(len(crews))
        if per.size < units.factor("d", "s"):
            return value * units.factor(unit, "/h") * shift_hours
        return value * units.factor(unit, "/week") / read_working_days(table).sum(axis=1)

    wages = daily(*_money("the wage", given))
    if "wage" not in table.columns:
        return wages
    own = daily(amounts(table, "wage", "", table.text("id"), blank=np.nan), table.unit("wage"))
    if (own < 0).any():
        raise table.refuse(np.argmax(own < 0), "the wage is negative")
    return np.where(np.isnan(own), wages, own)


def _money(name: str, given: Amount | None) -> units.Quantity:
    amount = units.quantity(given or 0, name)
    check_range(name, amount.value, 0, MOST_MONEY)
    return amount
