"""Problems from all that `solve` is given: stops, the tables beside them, and flags with units."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from maintlog.core.errors import InputError
from maintlog.io.files import PathLike
from maintlog.io.spreadsheets import units
from maintlog.io.spreadsheets.sources import Source
from maintlog.io.spreadsheets.tables import Table
from maintlog.routing.formats.crew_tables import open_crews, read_crew_costs, with_crews
from maintlog.routing.formats.plans import with_start
from maintlog.routing.formats.road_tables import Roads, is_table, read_roads
from maintlog.routing.formats.stop_files import read_benchmark, read_stop_table
from maintlog.routing.formats.stop_tables import length_unit
from maintlog.routing.formats.times import Times, settle_times, time_unit
from maintlog.routing.problem.building import make_problem
from maintlog.routing.problem.closed_roads import close_roads
from maintlog.routing.problem.crews import Crews
from maintlog.routing.problem.definition import Problem
from maintlog.routing.problem.metrics import MATRIX
from maintlog.routing.problem.solution import Solution
from maintlog.routing.problem.stops import MAX_MATRIX_STOPS, Stops, as_numbers

_PLAUSIBLE_KM_PER_HOUR = (1, 400)  # A bare speed outside these was meant in another unit.


class Inputs(NamedTuple):
    """What `solve` takes beside the stops and the fleet's limits, under the same names."""

    matrix: bool = False
    crews: Source | Crews | None = None
    distances: Source | np.ndarray | None = None
    durations: Source | np.ndarray | None = None
    crew_costs: Source | np.ndarray | None = None
    rounding: str | None = None
    start_from: PathLike | Solution | None = None


def load_problem(source: Source | Stops, inputs: Inputs, fleet: dict[str, Any]) -> Problem:
    """Reads everything, in one unit of time, and checks it."""
    amounts = {
        name: units.quantity(fleet[name], f"the {name}")
        for name in ("speed", "shift", "max_distance")
        if fleet.get(name) is not None
    }
    crews = open_crews(inputs.crews) if is_table(inputs.crews) else None
    distances = _roads(inputs.distances, "distance")
    durations = _roads(inputs.durations, "duration")
    stated = [getattr(durations, "unit", ""), *(amount.unit for amount in amounts.values())]
    flag_unit = next(filter(None, map(time_unit, stated)), "")
    has_roads = distances is not None or durations is not None
    stops, table = _read_stops(source, inputs.matrix, has_roads, crews, flag_unit)
    if isinstance(distances, Roads):
        stops = dataclasses.replace(stops, length_unit=length_unit(distances.unit))
    fleet = fleet | _in_units(stops, amounts)

    if inputs.crews is not None:
        if stops.crews:
            raise InputError(f"{stops.origin}: has vehicles of its own, so it takes no crews")
        if isinstance(inputs.crews, Crews):
            stops = dataclasses.replace(stops, crews=inputs.crews)
        elif crews is None:
            raise InputError("crews must be a file, a data frame, a dict of columns, or Crews")
        else:
            stops = with_crews(stops, crews, fleet.get("depot"), fleet.get("shift"))
    if table is not None:
        _note_unused(table, stops)
    stops = with_roads(_with_costs(stops, inputs.crew_costs), distances, durations)
    if inputs.rounding:
        stops = dataclasses.replace(stops, rounding=inputs.rounding)
    problem = make_problem(_note_rounding(stops), **fleet)
    _check_scale(problem)
    return problem if inputs.start_from is None else with_start(problem, inputs.start_from)


def _roads(source: Any, role: str) -> Roads | np.ndarray | None:
    """A table or an array of each `distance` or `duration`, if one is given."""
    if source is None:
        return None
    return read_roads(source, role) if is_table(source) else as_numbers(source, f"{role}s", "solve")


def _read_stops(
    source: Source | Stops, matrix: bool, has_roads: bool, crews: Table | None, flag_unit: str
) -> tuple[Stops, Table | None]:
    """With the unit of time settled; and their table, if they come from one."""
    others = [] if crews is None else [crews]
    stops = source if isinstance(source, Stops) else read_benchmark(source)
    if stops is None:
        assert not isinstance(source, Stops)
        return read_stop_table(source, matrix, has_roads, others, flag_unit)
    times = settle_times(others, flag_unit, Times(stops.time_unit, stops.clock))
    if times != (stops.time_unit, stops.clock):
        stops = dataclasses.replace(stops, time_unit=times.unit, clock=times.clock)
    return stops, None


def _in_units(stops: Stops, amounts: dict[str, units.Quantity]) -> dict[str, float]:
    """The flags as numbers in the stops' units. Where those are unknown they are the flags'."""
    length, time = stops.length_unit, stops.time_unit
    targets = {"speed": f"{length}/{time or 'h'}", "shift": time or "h", "max_distance": length}
    numbers = {}
    for name, amount in amounts.items():
        try:
            numbers[name] = amount.to(targets[name] or length_unit(amount.unit) or "km")
        except InputError as error:
            raise InputError(f"the {name}: {error}") from None
    if length and time and "speed" in amounts and not amounts["speed"].unit:
        speed = numbers["speed"]
        per_hour = speed * units.factor(targets["speed"], "km/h")
        slowest, fastest = _PLAUSIBLE_KM_PER_HOUR
        if 0 < per_hour < slowest or per_hour > fastest:
            raise InputError(
                f"{stops.origin}: its times are in {time}, so a speed of {speed:g} is "
                f"{per_hour:,.4g} km/h; give the speed its unit, as in {speed:g}/h or {speed:g}/min"
            )
    return numbers


def _note_unused(table: Table, stops: Stops) -> None:
    """Skills and pins count only where there are crews to match them with."""
    needs = {
        "skill": "--crews with a column skills" if not (stops.crews and stops.crews.skills) else "",
        "crew": "" if stops.crews else "--crews",
    }
    for role, need in needs.items():
        if need and role in table.columns:
            table.note(f"{table.heading(role)} limits nothing without {need}")
            table.without(role)


def _with_costs(stops: Stops, source: Any) -> Stops:
    if source is None:
        return stops
    if not stops.crews:
        raise InputError(f"{stops.origin}: costs for each stop and crew need --crews")
    if is_table(source):
        return dataclasses.replace(stops, crew_costs=read_crew_costs(source, stops))
    return dataclasses.replace(stops, crew_costs=as_numbers(source, "crew_costs", "solve"))


def with_roads(
    stops: Stops, distances: Roads | np.ndarray | None, durations: Roads | np.ndarray | None
) -> Stops:
    """Durations stand in for distances that are unknown. A road closed in one is so in both."""
    if distances is None and durations is None:
        return close_roads(stops)
    if len(stops) > MAX_MATRIX_STOPS:
        raise InputError(f"{stops.origin}: tables of roads serve up to {MAX_MATRIX_STOPS:,} stops")
    if isinstance(distances, Roads):
        distances = distances.between(stops.ids, "")
    if isinstance(durations, Roads):
        if stops.time_unit and not durations.unit:
            durations.table.note(f"it has no unit, and is taken to be in {stops.time_unit}")
        durations = durations.between(stops.ids, stops.time_unit)
    if distances is None and stops.matrix is not None and not stops.matrix.any():
        distances = durations
    if distances is not None:
        stops = _with_matrix(stops, distances)
    stops = close_roads(dataclasses.replace(stops, durations=durations))
    if stops.durations is None:
        return stops
    everywhere = np.arange(len(stops))
    lengths = stops.between(everywhere[:, None], everywhere)
    times = stops.durations
    is_closed = np.isinf(lengths + times)
    if not is_closed.any():
        return stops
    stops = _with_matrix(stops, np.where(is_closed, np.inf, lengths))
    return dataclasses.replace(stops, durations=np.where(is_closed, np.inf, times))


def _with_matrix(stops: Stops, distances: np.ndarray) -> Stops:
    """The coordinates are then only drawn."""
    on_map = stops.on_map()
    coords = on_map[:, ::-1] if on_map is not None and stops.geographic else stops.coords
    return dataclasses.replace(
        stops, metric=MATRIX, matrix=distances, coords=coords, lat_lon=stops.geographic
    )


def _note_rounding(stops: Stops) -> Stops:
    """Sets with times are headed EUC_2D, but their published costs are not rounded as it says."""
    has_times = stops.latest is not None or "shift" in stops.limits or stops.crews is not None
    if stops.metric != "EUC_2D" or stops.rounding or not has_times:
        return stops
    note = f"{stops.origin}: EUC_2D rounds distances to whole numbers; --rounding changes that"
    return dataclasses.replace(stops, notes=(*stops.notes, note))


def _check_scale(problem: Problem) -> None:
    """If most jobs are far longer than every shift, some number is not in the unit it seems."""
    crews, stops = problem.crews, problem.stops
    service = problem.service[problem.customers()]
    longest = np.minimum(crews.max_duration, crews.shift_end - crews.shift_start).max()
    if stops.time_unit and len(service) > 1 and (typical := np.median(service)) > 2 * longest:
        raise InputError(
            f"{stops.origin}: a typical job takes {typical:g} {stops.time_unit}, but no shift is "
            f"longer than {longest:g} {stops.time_unit}; give both their units, as in the heading "
            "'service (min)' and --shift 8h"
        )
