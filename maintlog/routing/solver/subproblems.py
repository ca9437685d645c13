"""The route search inside a caller's own program, on a selection of a problem's stops.

A simulation may have to route other stops each day, at other costs, with other crews at work.
`Roadmap.of` encodes what never changes, once and on the host. `solve` is then a pure function of
arrays, for a program that is compiled with `sequential.COMPILER_OPTIONS`. Limits are hard, every
stop has a prize, and nothing has a demand.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from maintlog.core.xla import sequential
from maintlog.routing.problem.definition import Problem
from maintlog.routing.solver import route_search
from maintlog.routing.solver.encoding import EncodedProblem
from maintlog.routing.solver.plan import ABSENT
from maintlog.routing.solver.problem_data import (
    BARRED,
    FAVOURITES,
    NEVER,
    ProblemData,
    Rules,
    Tuning,
    Vehicles,
)
from maintlog.routing.solver.route_search import MAX_WEIGHT, Outcome, Task
from maintlog.routing.solver.ruin_recreate import ANCHORS, NEIGHBOURS, string_limits

LEFT_OUT = ABSENT
"""The route of a stop that is in none."""

_MAX_CHARGES = 2.0**29  # Of all prizes and fixed costs together.
_SLACK = 1e-6  # Single precision must not push a whole time to the next number.


class Roadmap(NamedTuple):
    """The roads between `P` places, and `K` crews, in the search's whole numbers.

    Attributes:
        place: `[n]`, the number among the places of each of the problem's stops.
        matrix: `[P, P]` distances.
        durations: `[P, P]` times, unless they are the distances.
        crews: Each field is `[K]`, or None. Fixed costs are `float32`, in money.
        symmetric: As in `Rules`.
        closed_length: As in `Rules`.
        string_limits: `[2]`, of a ruin.
        origin: The time that counts as 0.
        per_distance: The whole numbers in one of the problem's units of distance.
        per_time: Those in a unit of time.
        per_money: Those of the distance that costs a unit of money.
    """

    place: Any
    matrix: Any
    durations: Any
    crews: Vehicles
    symmetric: Any
    closed_length: Any
    string_limits: Any
    origin: Any
    per_distance: Any
    per_time: Any
    per_money: Any

    @staticmethod
    def of(problem: Problem, route_size: float) -> "Roadmap":
        """For a problem with shifts and at most `MAX_MATRIX_STOPS`, and a usual route's stops."""
        encoded, crews = EncodedProblem(problem), problem.crews
        vehicles = jax.tree.map(lambda field: np.resize(field, len(crews)), encoded.rules.vehicles)
        vehicles = vehicles._replace(
            fixed_cost=crews.fixed_cost.astype(np.float32) if crews.fixed_cost.any() else None,
            unit_cost=vehicles.unit_cost if np.ptp(crews.distance_cost) else None,
        )
        return Roadmap(
            place=np.argsort(encoded.order).astype(np.int32),
            matrix=encoded.scaled.matrix,
            durations=encoded.durations and encoded.durations.matrix,
            crews=vehicles,
            symmetric=encoded.rules.symmetric,
            closed_length=encoded.rules.closed_length,
            string_limits=np.array(string_limits(route_size), np.int32),
            origin=np.float32(encoded.origin),
            per_distance=np.float32(encoded.scale),
            per_time=np.float32(encoded.scale * encoded.speed),
            per_money=np.float32(encoded.scale / crews.distance_cost.max()),
        )


class Selection(NamedTuple):
    """Room for `N` stops and `V` vehicles. Times and money are in the problem's own units.

    Attributes:
        stops: `[N]` positions in the problem, which may repeat. `N` is at least `NEIGHBOURS`.
        selected: Only so many, from the first on, are to be served.
        service: `[N]`.
        earliest: `[N]`.
        latest: `[N]`, of the start.
        prize: `[N]`, what leaving each out costs.
        costs: `[N, V]`, of each stop on each vehicle: at least 0, and infinite where barred.
        crew: `[V]`, whose each vehicle is.
        is_open: `bool[V]`, whether it may be used.
    """

    stops: Array
    selected: Array
    service: Array
    earliest: Array
    latest: Array
    prize: Array
    costs: Array
    crew: Array
    is_open: Array


class Routes(NamedTuple):
    """For each stop, its vehicle or `LEFT_OUT`, and a number that rises along that route."""

    vehicle: Any
    position: Any


class Driving(NamedTuple):
    """Each vehicle's `[V]` distance and time on the road, in the problem's units."""

    distance: Array
    time: Array


def solve(
    roadmap: Roadmap,
    selection: Selection,
    start: Routes,
    iterations: Array,
    temperatures: Array,
    seed: Array,
) -> tuple[Routes, Driving]:
    """Anneals from the routes `start`, between two `temperatures` in money.

    Returns:
        The best routes that keep every limit. If it finds none, all stops are left out.
    """
    size, fleet_size = selection.costs.shape
    is_selected = jnp.arange(size) < selection.selected
    is_allowed = is_selected[:, None] & selection.is_open
    is_allowed &= selection.costs < selection.prize[:, None]
    data, places = _problem_data(roadmap, selection)
    rules = _rules(roadmap, selection, data, is_allowed, places)

    keeps_its_place = (start.vehicle != LEFT_OUT) & is_allowed[jnp.arange(size), start.vehicle]
    start = start._replace(vehicle=jnp.where(keeps_its_place, start.vehicle, LEFT_OUT))
    vehicle_count = jnp.maximum(selection.is_open.sum(), 1)
    open_first = jnp.argsort(~selection.is_open)
    all_charges = rules.charge_unit * _MAX_CHARGES
    penalty = jnp.maximum(2 * all_charges / MAX_WEIGHT, 1)
    length, strings = roadmap.string_limits
    tuning = Tuning(length, strings, penalty, penalty, penalty, all_charges, weight_drift=0.0)
    task = Task(
        successors=_successors(start, rules.first_depot, fleet_size),
        stops=jnp.arange(rules.first_depot),
        stop_count=jnp.maximum(selection.selected, 1),
        vehicles=open_first[jnp.arange(fleet_size + ANCHORS) % vehicle_count],
        vehicle_count=vehicle_count,
        customers=selection.selected,
        iterations=iterations * is_allowed.any(),
        temperatures=temperatures * roadmap.per_money,
        weights=jnp.full(2, MAX_WEIGHT, jnp.float32),
        longest=NEVER,
        seed=seed,
        tuning=tuning,
    )
    outcome = _search(task, data, rules)
    is_feasible = outcome.score.missing != NEVER
    routes, distance, time = _walk(outcome.best, is_feasible, data, rules, size)
    return routes, Driving(distance / roadmap.per_distance, time / roadmap.per_time)


def _search(*arguments: Any) -> Outcome:
    """XLA aborts on a kernel that is passed a constant, or one array twice. This gets a vector."""
    leaves, structure = jax.tree.flatten(jax.tree.map(jnp.asarray, arguments))
    ends = np.cumsum([leaf.size for leaf in leaves])

    def bits(leaf: Array) -> Array:
        return (jnp.int32(leaf) if leaf.dtype == bool else leaf.view(jnp.int32)).ravel()

    def restored(piece: Array, leaf: Array) -> Array:
        return (piece > 0 if leaf.dtype == bool else piece.view(leaf.dtype)).reshape(leaf.shape)

    def search(vector: Array) -> Outcome:
        pieces = map(restored, jnp.split(vector, ends[:-1]), leaves)
        return route_search.search(*jax.tree.unflatten(structure, pieces))

    return sequential.native(search)(jnp.concatenate(list(map(bits, leaves))))


def _padded(values: Array, length: int = 0) -> Array:
    """Flat, and of a length that is quick to index."""
    length = length or sequential.power_of_two_above(values.size)
    return jnp.pad(values.ravel(), (0, length - values.size))


def _problem_data(roadmap: Roadmap, selection: Selection) -> tuple[ProblemData, int]:
    """The places are the stops, the crews' starts, and their ends. Also gives their number."""
    size = len(selection.stops)
    places = jnp.concatenate([roadmap.place[selection.stops], *roadmap.crews[:2]])
    matrix, durations = (
        None if table is None else table[places][:, places]
        for table in (roadmap.matrix, roadmap.durations)
    )
    assert matrix is not None
    index = jnp.arange(size)
    remoteness = jnp.where(index < selection.selected, jnp.float32(matrix[:size, :size]), jnp.inf)
    _, neighbours = lax.top_k(jnp.where(index[:, None] == index, 1, -remoteness), NEIGHBOURS)
    durations = None if durations is None else _padded(durations)
    data = ProblemData(
        jnp.int32(len(places)), _padded(matrix), None, _padded(neighbours), durations
    )
    return data, len(places)


def _rules(
    roadmap: Roadmap, selection: Selection, data: ProblemData, is_allowed: Array, places: int
) -> Rules:
    size, fleet_size = selection.costs.shape
    nodes, width = map(sequential.power_of_two_above, (places, fleet_size))
    vehicles = jax.tree.map(lambda field: field[selection.crew], roadmap.crews)
    vehicles = vehicles._replace(
        start=size + selection.crew, end=size + len(roadmap.crews.start) + selection.crew
    )
    prize = jnp.where(is_allowed.any(axis=1), selection.prize, 0)
    total = prize.sum() + (0 if vehicles.fixed_cost is None else vehicles.fixed_cost.sum())
    quantum = jnp.where(total > 0, total, 1) / _MAX_CHARGES

    def charges(costs: Array) -> Array:
        return jnp.int32(costs / quantum)

    def time(values: Array, rounding: Any, slack: float) -> Array:
        whole = rounding(jnp.clip(values * roadmap.per_time * (1 + slack), 0, NEVER))
        return _padded(jnp.int32(whole), nodes)

    if vehicles.fixed_cost is not None:
        vehicles = vehicles._replace(fixed_cost=charges(vehicles.fixed_cost))
    pair_costs = jnp.where(is_allowed, charges(selection.costs), BARRED)
    pair_costs = jnp.pad(pair_costs, ((0, nodes - size), (0, width - fleet_size)))
    earliest = time(selection.earliest - roadmap.origin, jnp.ceil, -_SLACK)
    latest = time(selection.latest - roadmap.origin, jnp.floor, _SLACK)
    assert data.matrix is not None
    from_home = data.matrix[vehicles.start * places + jnp.arange(size)[:, None]]
    return Rules(
        vehicles=jax.tree.map(_padded, vehicles),
        demand=jnp.zeros(nodes, jnp.int32),
        symmetric=roadmap.symmetric,
        charge_unit=quantum * roadmap.per_money,
        service=time(selection.service, jnp.ceil, -_SLACK),
        earliest=jnp.minimum(earliest, latest),
        latest=latest,
        prize=_padded(charges(prize), nodes),
        pair_costs=pair_costs.ravel(),
        favourites=_favourites(selection.costs + from_home / roadmap.per_money, is_allowed),
        closed_length=roadmap.closed_length,
    )


def _favourites(costs: Array, is_allowed: Array) -> Array:
    """Each stop's allowed vehicles in a cycle, the cheapest first."""
    width = min(FAVOURITES, costs.shape[1])
    _, ranked = lax.top_k(jnp.where(is_allowed, -costs, -jnp.inf), width)
    allowed = jnp.clip(is_allowed.sum(axis=1, keepdims=True), 1, width)
    return _padded(jnp.take_along_axis(ranked, jnp.arange(FAVOURITES) % allowed, axis=1))


def _successors(routes: Routes, first_depot: int, fleet_size: int) -> Array:
    """As a `Task` has them."""
    size = len(routes.vehicle)
    nodes = first_depot + sequential.power_of_two_above(fleet_size)
    order = jnp.lexsort((routes.position, routes.vehicle))
    vehicle = routes.vehicle[order]
    is_planned = vehicle != LEFT_OUT
    is_first = (vehicle != jnp.roll(vehicle, 1)) | (jnp.arange(size) == 0)
    following = jnp.where(jnp.roll(is_first, -1), first_depot + vehicle, jnp.roll(order, -1))
    successors = jnp.where(jnp.arange(nodes) < first_depot, ABSENT, jnp.arange(nodes))
    successors = successors.at[order].set(jnp.where(is_planned, following, ABSENT))
    depots = jnp.where(is_planned & is_first, first_depot + vehicle, nodes)
    return successors.at[depots].set(order, mode="drop")


def _walk(
    successors: Array, is_feasible: Array, data: ProblemData, rules: Rules, size: int
) -> tuple[Routes, Array, Array]:
    """Follows all routes at once, and sums their distances and their times."""
    vehicles = jnp.arange(len(successors) - rules.first_depot)
    tables = [data.matrix, data.matrix if data.durations is None else data.durations]

    def legs(start: Array, end: Array) -> Array:
        return jnp.stack([table[start * data.stops + end] for table in tables])  # type: ignore[index]

    def is_under_way(node: Array) -> Array:
        return is_feasible & (node < rules.first_depot)

    def step(walked: tuple[Any, ...]) -> tuple[Any, ...]:
        node, position, routes, totals = walked
        stop = jnp.where(is_under_way(node), node, size)
        routes = Routes(
            routes.vehicle.at[stop].set(vehicles, mode="drop"),
            routes.position.at[stop].set(position, mode="drop"),
        )
        following = jnp.where(is_under_way(node), successors[node], node)
        onward = legs(node, rules.place(following, rules.vehicles.end))
        return following, position + 1, routes, totals + is_under_way(node) * onward

    first = successors[rules.first_depot :]
    nowhere = Routes(jnp.full(size, LEFT_OUT), jnp.zeros(size, jnp.int32))
    outward = is_under_way(first) * legs(rules.vehicles.start, first)
    *_, routes, totals = lax.while_loop(
        lambda walked: is_under_way(walked[0]).any(), step, (first, 0, nowhere, outward)
    )
    return routes, totals[0], totals[1]
