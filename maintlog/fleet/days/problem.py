"""Routing problems in a territory, in which each vehicle is one engineer's shift."""

import dataclasses
from typing import Any

import numpy as np

from maintlog.fleet.inputs.territory import Territory
from maintlog.routing.problem.building import make_problem
from maintlog.routing.problem.crews import ANYWHERE, Crews
from maintlog.routing.problem.definition import Problem

_AT_HOME = {"service": 0, "earliest": 0, "latest": np.inf, "prize": np.inf}
_AT_HOME |= {"allowed": True, "crew_costs": 0}


def routing_problem(territory: Territory, sites: np.ndarray, shifts: Crews, **work: Any) -> Problem:
    """The stops are `[J]` jobs at the places `sites`, and then the shifts' starts and ends.

    `work` has fields of `Stops`, with a row for each job.
    """
    homes = np.setdiff1d([shifts.start, shifts.end], ANYWHERE)
    chosen, places = np.append(sites, homes), territory.places

    def stop_at(home: np.ndarray) -> np.ndarray:
        return np.where(home == ANYWHERE, ANYWHERE, len(sites) + np.searchsorted(homes, home))

    def between_chosen(table: np.ndarray | None) -> np.ndarray | None:
        return None if table is None else table[np.ix_(chosen, chosen)]

    def with_homes(name: str, rows: np.ndarray) -> np.ndarray:
        return np.concatenate([rows, np.full((len(homes), *rows.shape[1:]), _AT_HOME[name])])

    fields: dict[str, Any] = {name: with_homes(name, rows) for name, rows in work.items()}
    stops = dataclasses.replace(
        places,
        ids=list(range(len(chosen))),
        coords=None if places.coords is None else places.coords[chosen],
        matrix=between_chosen(places.matrix),
        durations=between_chosen(places.durations),
        crews=dataclasses.replace(shifts, start=stop_at(shifts.start), end=stop_at(shifts.end)),
        **fields,
    )
    return make_problem(stops, speed=territory.speed)
