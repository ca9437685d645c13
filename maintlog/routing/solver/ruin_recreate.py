"""Christiaens and Vanden Berghe's string removals (SISR), and cheapest insertion with blinks.

Beside the variables of `plan`, the machine holds:

lifted, sort_key    the `lifted_count` stops that are out, sorted; the first `placed` are dealt with
ruins, last_ruined  the number of this ruin, and of the last that touched each route
opened              an idle vehicle that the first of them is to take, or -1
anchors             the nodes beside which a stop is tried: near stops, and then depots
"""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from maintlog.core.xla.sequential import Cells, at
from maintlog.routing.solver.insertion import cheapest_place
from maintlog.routing.solver.plan import ABSENT, Plan
from maintlog.routing.solver.problem_data import BARRED, FAVOURITES

NEIGHBOURS = 64
"""The width of a stop's list, which starts with the stop itself."""

# A stop is tried on both sides of so many planned neighbours, and so many depots.
_NEAR = 12
_DEPOTS = 12
ANCHORS = _NEAR + _DEPOTS
# With like vehicles and no windows, prizes or pairs, fewer serve as well.
_NEAR_IF_PLAIN = 10
_DEPOTS_IF_PLAIN = 6
_FAVOURITES_TRIED = 4  # They take the last of the depots' places, and the ruined routes the first.
_MAX_STRINGS = 8

# SISR's own settings.
_MAX_STRING_LENGTH = 10
_MEAN_REMOVED = 10
# Stops go back at random, by demand, farthest first or nearest first, at odds of 4:4:2:1.
_RANDOM_ODDS, _DEMAND_ODDS, _FARTHEST_ODDS, _NEAREST_ODDS = 4, 4, 2, 1
_OTHER_ODDS = 2  # Of each order that windows or prizes add.

# Where only loads and durations bind, shorter strings gain more in the same time.
_SHORT_STRING_LENGTH = 6
_SHORT_MEAN_REMOVED = 7

_MAX_SPARED = 4  # Half of the strings are split, around so many stops or fewer.
_LONG_ROUTE_STRINGS = 3  # A route that is longer than so many strings may lose several.
_RANDOM_KEYS = 2**15
_MAX_LIFTED = 112  # No string goes on beyond so many stops in all.
_MAX_PICKED_UP = 16  # Of the stops that were left out, in one ruin.
_FAR_RUIN_ODDS = 2  # One in so many ruins around an absent stop goes to a route that may take it.
# No one stop pays for a new route. So once in so many ruins optional stops are taken at a loss, and
# with unlike vehicles or fixed costs, as often the first stop is put on a random idle vehicle.
_OPTIMISM_ODDS = 5
_IDLE_TRIES = 6
_DISSOLVING_ODDS = 3  # In such a ruin, all strings but one in so many take their whole routes.


def string_limits(route_size: float, is_short: bool = False) -> tuple[int, int]:
    """The most stops in a string and the most strings, for routes of this mean size."""
    longest = _SHORT_STRING_LENGTH if is_short else _MAX_STRING_LENGTH
    mean_removed = _SHORT_MEAN_REMOVED if is_short else _MEAN_REMOVED
    length = min(max(round(route_size), 2), longest)
    strings = round(4 * mean_removed / (1 + length) - 1)
    return length, max(1, min(strings, _MAX_STRINGS))


class RuinAndRecreate:
    """Lifts stops out of a plan, and puts them back."""

    def __init__(self, plan: Plan, vehicles: Array, vehicle_count: Array) -> None:
        self.plan = plan
        self.m = m = plan.m
        self.vehicles = vehicles
        self.vehicle_count = vehicle_count
        m.lifted = Cells(jnp.zeros(_MAX_LIFTED + _MAX_PICKED_UP, jnp.int32))
        m.sort_key = Cells(jnp.zeros(_MAX_LIFTED + _MAX_PICKED_UP, jnp.int32))
        fleet = plan.rules.vehicles
        is_mixed = bool(jnp.ndim(fleet.start))
        others = plan.rules.earliest, plan.rules.prize, plan.rules.favourites
        is_plain = not is_mixed and all(rule is None for rule in others)
        self.near = _NEAR_IF_PLAIN if is_plain else _NEAR
        self.depots = _DEPOTS_IF_PLAIN if is_plain else _DEPOTS
        m.anchors = Cells(jnp.zeros(self.near + self.depots, jnp.int32))
        m.last_ruined = Cells(jnp.zeros(plan.routes.rows, jnp.int32))
        m.ruins = m.lifted_count = 0
        m.opened = -1
        self.opens_routes = is_mixed or fleet.fixed_cost is not None

    def ruin(self, centre: Array, customers: Array) -> None:
        """Lifts strings of stops around `centre`, and absent stops among them."""
        m, plan, tuning = self.m, self.plan, self.plan.tuning
        m.ruins += 1
        sorting = m.below(sum(odds for odds, _ in self._orders(centre)))
        m.strings_left = 1 + m.below(tuning.max_strings)
        m.pick_ups_left = 1 + m.below(_MAX_PICKED_UP)
        some_vehicles = lax.dynamic_slice_in_dim(
            self.vehicles, m.below(self.vehicle_count), self.near + self.depots
        )
        m.anchors = Cells(plan.first_depot + some_vehicles)
        if self.opens_routes:
            self._choose_idle_vehicle()
        m.rank = 0
        m.origin = centre
        if plan.rules.favourites is not None and tuning.urgency is not None:
            is_absent = plan.nodes.get("route", centre) == ABSENT
            m.when(is_absent & (m.below(_FAR_RUIN_ODDS) == 0))(lambda: self._make_room_for(centre))

        @m.loop(lambda: (m.strings_left > 0) & (m.rank < jnp.minimum(NEIGHBOURS, customers)))
        def _() -> None:
            node = at(plan.data.neighbours, m.origin * NEIGHBOURS + m.rank)
            m.rank += 1
            route = plan.nodes.get("route", node)
            size = plan.routes.get("size", route)
            is_intact = m.last_ruined[route] != m.ruins
            is_long = size > _LONG_ROUTE_STRINGS * tuning.max_string_length
            is_picked_up = (route == ABSENT) & (m.pick_ups_left > 0)

            @m.when(is_picked_up)
            def _() -> None:
                m.pick_ups_left -= 1
                plan.pick_up(node)
                self._list(node)

            @m.when((route >= 0) & (is_intact | is_long))
            def _() -> None:
                m.last_ruined[route] = m.ruins
                m.strings_left -= 1
                self._list_depot(self.near + jnp.minimum(m.strings_left, self.depots - 1), route)
                self._remove_string(node, route)

        self._sort(sorting)

    def recreate(self, centre: Array, may_be_accepted: Callable[[], Array]) -> None:
        """Settles the plan, and deals with each lifted stop until the move costs too much."""
        m, plan, rules = self.m, self.plan, self.plan.rules
        m.placed = 0
        m.goes_on = True
        if rules.prize is not None:
            round_trip = 2 * self._from_depot(centre)
            m.allowance = (m.below(_OPTIMISM_ODDS) == 0) * m.uniform() * round_trip

        @m.loop(lambda: m.goes_on)
        def _() -> None:
            plan.settle()
            m.goes_on = (m.placed < m.lifted_count) & may_be_accepted()
            m.when(m.goes_on)(lambda: self._place(m.lifted[m.placed]))

        m.inserted = m.opened = -1

    def _make_room_for(self, stop: Array) -> None:
        """Picks up an absent stop, and moves the ruin to a route that may take it, however far."""
        m, plan = self.m, self.plan
        plan.pick_up(stop)
        self._list(stop)
        route = at(plan.rules.favourites, stop * FAVOURITES + m.below(FAVOURITES))
        m.node = plan.first_depot + route

        @m.repeat("step", 1 + m.below(plan.routes.get("size", route)))
        def _() -> None:
            m.node = plan.nodes.get("next", m.node)

        m.origin = jnp.where(m.node < plan.first_depot, m.node, stop)

    def _choose_idle_vehicle(self) -> None:
        m = self.m

        @m.repeat("tries", _IDLE_TRIES * (m.below(_OPTIMISM_ODDS) == 0))
        def _() -> None:
            route = at(self.vehicles, m.below(self.vehicle_count))
            m.opened = jnp.where(self.plan.routes.get("size", route) == 0, route, m.opened)

    def _place(self, node: Array) -> None:
        """Inserts a stop where it costs least, unless leaving it out costs less."""
        m, plan, rules = self.m, self.plan, self.plan.rules
        m.placed += 1
        self._list_anchors(node)
        before, cost = cheapest_place(plan, node)
        is_worthwhile = cost < plan.tuning.missing_cost
        if rules.prize is not None:
            loss = jnp.maximum(cost - rules.charge_unit * at(rules.prize, node), 0)
            is_optional = ~plan.is_required(node)
            is_worthwhile = jnp.where(is_optional, loss <= m.allowance, is_worthwhile)
            m.allowance -= jnp.where(is_optional & is_worthwhile, loss, 0)
        if self.opens_routes:
            is_opening = (m.opened >= 0) & (
                at(rules.demand, node) <= rules.vehicles.of(m.opened).capacity
            )
            if rules.pair_costs is not None:
                is_opening &= rules.pair_cost(node, m.opened) != BARRED
            before = jnp.where(is_opening, plan.first_depot + m.opened, before)
            is_worthwhile |= is_opening
            m.opened = -1
        m.inserted = node
        m.when(is_worthwhile)(lambda: plan.insert(node, before))
        m.when(~is_worthwhile)(lambda: plan.leave_out(node))

    def _list_anchors(self, node: Array) -> None:
        """Lists the nearest stops on routes that may take `node`, and the vehicles that suit it."""
        m, plan, rules = self.m, self.plan, self.plan.rules
        m.listed = 0
        m.cursor = node * NEIGHBOURS + 1

        @m.loop(lambda: (m.listed < self.near) & (m.cursor < (node + 1) * NEIGHBOURS))
        def _() -> None:
            neighbour = at(plan.data.neighbours, m.cursor)
            route = plan.nodes.get("route", neighbour)
            is_anchor = route >= 0
            if rules.pair_costs is not None:
                is_anchor &= rules.pair_cost(node, route) != BARRED
            m.anchors[m.listed] = jnp.where(
                is_anchor, neighbour, plan.first_depot + self.vehicles[0]
            )
            m.listed += is_anchor
            m.cursor += 1

        if rules.favourites is not None:
            first = node * FAVOURITES + m.below(m.below(FAVOURITES - _FAVOURITES_TRIED + 1) + 1)
            for index in range(_FAVOURITES_TRIED):
                self._list_depot(ANCHORS - 1 - index, at(rules.favourites, first + index))

    def _list_depot(self, slot: Array | int, route: Array) -> None:
        """Has the route's ends tried, unless all routes' are."""
        m = self.m
        depot = self.plan.first_depot + route
        m.anchors[slot] = jnp.where(self.vehicle_count <= self.depots, m.anchors[slot], depot)

    def _remove_string(self, node: Array, route: Array) -> None:
        """Removes a string of stops that holds `node`, perhaps sparing a few in its middle.

        In half of the strings, stops in a row at one place count as one.
        """
        m, plan, nodes = self.m, self.plan, self.plan.nodes
        length = 1 + m.below(
            jnp.minimum(plan.routes.get("size", route), plan.tuning.max_string_length)
        )
        if self.opens_routes:
            size = plan.routes.get("size", route)
            is_short = size <= _LONG_ROUTE_STRINGS * plan.tuning.max_string_length
            dissolves = (m.opened >= 0) & is_short & (m.below(_DISSOLVING_ODDS) > 0)
            length = jnp.where(dissolves, size, length)
            m.strings_left = jnp.where(dissolves, jnp.minimum(m.strings_left, 1), m.strings_left)
        spared = m.below(2) * (1 + m.below(_MAX_SPARED))
        spared = jnp.minimum(spared, plan.routes.get("size", route) - length)
        first_spared = 1 + m.below(length)
        by_place = m.below(2) == 0
        m.node = node
        m.back = m.below(length + spared)

        def step_back() -> None:
            before = nodes.get("previous", m.node)
            m.back -= ~(by_place & (nodes.get("leg", before) == 0))
            m.back = jnp.where(before < plan.first_depot, m.back, -1)
            m.node = jnp.where(m.back >= 0, before, m.node)

        m.loop(lambda: m.back >= 0)(step_back)
        m.along = 0
        m.unseen = plan.routes.get("size", route)

        @m.loop(
            lambda: (m.along < length + spared) & (m.unseen > 0) & (m.lifted_count < _MAX_LIFTED)
        )
        def _() -> None:
            stop = jnp.where(m.node < plan.first_depot, m.node, nodes.get("next", m.node))
            m.node = nodes.get("next", stop)
            is_removed = (m.along < first_spared) | (m.along >= first_spared + spared)
            m.along += ~(by_place & (nodes.get("leg", stop) == 0))
            m.unseen -= 1

            @m.when(is_removed)
            def _() -> None:
                plan.remove(stop)
                self._list(stop)

    def _list(self, node: Array) -> None:
        m = self.m
        m.lifted[m.lifted_count] = node
        m.lifted_count += 1

    def _sort(self, sorting: Array) -> None:
        """An insertion sort of the lifted stops, by falling keys."""
        m = self.m

        @m.repeat("turn", m.lifted_count)
        def _() -> None:
            node = m.lifted[m.turn]
            key, below = m.below(_RANDOM_KEYS), 0
            for odds, value in self._orders(node):
                if value is not None:
                    key = jnp.where(sorting >= below, value, key)
                below += odds
            m.slot = m.turn

            @m.loop(lambda: (m.slot > 0) & (m.sort_key[m.slot - 1] < key))
            def _() -> None:
                m.sort_key[m.slot] = m.sort_key[m.slot - 1]
                m.lifted[m.slot] = m.lifted[m.slot - 1]
                m.slot -= 1

            m.sort_key[m.slot] = key
            m.lifted[m.slot] = node

    def _orders(self, node: Array) -> list[tuple[int, Array | None]]:
        """The odds of each order of insertion, and a stop's key in it. The first is random."""
        rules = self.plan.rules
        from_depot = self._from_depot(node)
        orders = [
            (_RANDOM_ODDS, None),
            (_DEMAND_ODDS, at(rules.demand, node)),
            (_FARTHEST_ODDS, from_depot),
            (_NEAREST_ODDS, -from_depot),
        ]
        if rules.earliest is not None:
            earliest, latest = at(rules.earliest, node), at(rules.latest, node)
            orders += [(_OTHER_ODDS, key) for key in (earliest - latest, -earliest, latest)]
        if rules.prize is not None:  # `REQUIRED` becomes the greatest key.
            orders.append((_OTHER_ODDS, at(rules.prize, node) & jnp.iinfo(jnp.int32).max))
        return orders

    def _from_depot(self, node: Array) -> Array:
        """The distance from the start of the first route that this ruin touched, or of any."""
        plan = self.plan
        route = self.m.anchors[self.near] - plan.first_depot
        return plan.data.distance(plan.rules.vehicles.of(route).start, node)
