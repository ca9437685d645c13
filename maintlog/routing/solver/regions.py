"""Chooses parts of a plan that can be annealed apart from the rest. It runs on the host.

All functions take `routes`, each customer's vehicle, which is negative if it is left out.
"""

from typing import NamedTuple

import numpy as np

from maintlog.routing.solver.neighbours import Distance

_MIN_ROUTES = 3  # In a cluster.
_JITTER = 1.5  # Routes' distances are stretched by up to this, so that clusters vary.


class Region(NamedTuple):
    """Some vehicles, all of their stops, and perhaps stops that are left out."""

    stops: np.ndarray
    vehicles: np.ndarray


def bisect(
    region: Region, routes: np.ndarray, parts: int, distance: Distance, random: np.random.Generator
) -> list[Region]:
    """Parts the routes that lie nearer to one random stop from those nearer to another."""
    if parts == 1:
        return [region]
    stops, vehicles = region
    one, other = random.choice(stops, 2, replace=False)
    side = distance(one, stops) - distance(other, stops)
    route = routes[stops]
    is_planned = route >= 0
    sizes, route_side = _sizes_and_means(route, side, vehicles.max() + 1)
    ranked = vehicles[np.argsort(route_side[vehicles])]
    near_parts = parts // 2
    planned_before = np.cumsum(sizes[ranked]) - sizes[ranked] / 2
    cut = np.searchsorted(planned_before, is_planned.sum() * near_parts / parts)
    cut = np.clip(cut, near_parts, len(ranked) - (parts - near_parts))
    is_near = np.where(is_planned, np.isin(route, ranked[:cut]), side < route_side[ranked[cut]])
    near, far = Region(stops[is_near], ranked[:cut]), Region(stops[~is_near], ranked[cut:])
    return [
        *bisect(near, routes, near_parts, distance, random),
        *bisect(far, routes, parts - near_parts, distance, random),
    ]


def clusters(
    routes: np.ndarray, count: int, size: float, distance: Distance, random: np.random.Generator
) -> list[Region]:
    """The routes around each of `count` random stops, with about `size` stops in each cluster.

    Clusters overlap only where too few routes are left. At least one stop must be planned.
    """
    stops = np.arange(len(routes))
    is_planned = routes >= 0
    is_taken = np.zeros(len(routes), bool)
    regions = []
    for _ in range(count):
        centre = np.argmax(random.random(len(routes)) - is_taken, keepdims=True)
        away = distance(centre, stops)
        sizes, route_away = _sizes_and_means(routes, away, routes.max() + 1)
        used = np.flatnonzero(sizes)
        jittered = route_away[used] * random.uniform(1, _JITTER, len(used))
        ranked = used[np.lexsort((jittered, np.isin(used, routes[is_taken])))]
        vehicles = ranked[: max(np.searchsorted(np.cumsum(sizes[ranked]), size) + 1, _MIN_ROUTES)]
        is_inside = np.isin(routes, vehicles)
        is_inside |= ~is_planned & ~is_taken & (away <= away[is_inside].max())
        is_taken |= is_inside
        regions.append(Region(stops[is_inside], vehicles))
    return regions


def _sizes_and_means(
    routes: np.ndarray, values: np.ndarray, vehicles: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each vehicle, the number of its stops and the mean of their `values`."""
    is_planned = routes >= 0
    sizes = np.bincount(routes[is_planned], minlength=vehicles)
    sums = np.bincount(routes[is_planned], values[is_planned], vehicles)
    return sizes, sums / np.maximum(sizes, 1)
