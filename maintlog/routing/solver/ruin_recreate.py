"""Christiaens and Vanden Berghe's string removals (SISR), and cheapest insertion with blinks.

Beside the variables of `plan`, the machine holds:

removed, removed_after     the `removed_count` stops as they were removed, and what each followed
insertion_order, sort_key  the same stops, sorted; the first `reinserted` of them are back
ruins, last_ruined         the number of this ruin, and of the last that touched each route
depots                     the copies of the depot beside which stops are tried
"""

import jax.numpy as jnp
from jax import Array, lax

from maintlog.core.xla.sequential import Cells, at, read
from maintlog.routing.solver.plan import MAX_REMOVED, NEIGHBOURS, TIME_PENALTY, Plan, Rules
from maintlog.routing.solver.problem_data import ProblemData

# SISR's own settings.
_MAX_STRING_LENGTH = 10
_MEAN_REMOVED = 10
# Stops go back at random, by demand, farthest first or nearest first, at odds of 4:4:2:1.
_RANDOM_BELOW, _DEMAND_BELOW, _FARTHEST_BELOW, _SORTINGS = 4, 8, 10, 11

_MAX_STRINGS = 10  # Fewer than `_DEPOTS`, as each ruined route takes a place there.
_MAX_SPARED = 4  # Half of the strings are split, around so many stops or fewer.
_LONG_ROUTE_STRINGS = 3  # A route that is longer than so many strings may lose several.
_RANDOM_KEYS = 2**15

# A stop is tried on both sides of so many neighbours, and so many copies of the depot.
_NEAR = 20
_DEPOTS = 12
_PLACE_MASK = 127  # Enough low bits to number those places.
_BLINK_ODDS = 64  # One place in so many is overlooked, for variety. A power of two.
_BLINK_BIT = 29  # Set in a detour, it outweighs any real one.


def string_limits(route_size: int) -> tuple[int, int]:
    """The most stops in a string and the most strings, for routes of this mean size."""
    length = min(max(route_size, 1), _MAX_STRING_LENGTH)
    strings = round(4 * _MEAN_REMOVED / (1 + length) - 1)
    return length, min(strings, MAX_REMOVED // length, _MAX_STRINGS)


class RuinAndRecreate(Plan):
    """A plan from which stops can be removed, put back, and restored to where they were."""

    def ruin(self) -> None:
        """Removes strings of stops around a random one, and sorts them for insertion."""
        m, rules = self.m, self.rules
        m.ruins += 1
        m.removed_count = 0
        centre = m.below(self.depot)
        sorting = m.below(_SORTINGS)
        m.strings_left = 1 + m.below(rules.max_strings)
        # At first some routes in a row. With many routes, the ruined ones take their places.
        routes = m.below(m.open_routes) + jnp.arange(_DEPOTS)
        wrapped = jnp.minimum(routes - m.open_routes, m.open_routes - 1)
        m.depots = Cells(self.depot + jnp.where(routes < m.open_routes, routes, wrapped))
        m.rank = 0

        @m.loop(lambda: (m.strings_left > 0) & (m.rank < jnp.minimum(NEIGHBOURS, self.depot)))
        def _() -> None:
            node = at(self.data.neighbours, centre * NEIGHBOURS + m.rank)
            route = m.route[node]
            size = m.size[route]
            is_intact = m.last_ruined[route] != m.ruins
            is_long = size > _LONG_ROUTE_STRINGS * rules.max_string_length

            @m.when((route >= 0) & (is_intact | is_long))
            def _() -> None:
                m.last_ruined[route] = m.ruins
                self._list_depot(m.strings_left, route)
                m.strings_left -= 1
                self._remove_string(node, size, sorting)

            m.rank += 1

    def recreate(self, allowed_cost: Array) -> None:
        """Puts each removed stop where it costs least, until the move costs too much."""
        m = self.m
        m.reinserted = 0

        def may_be_accepted() -> Array:
            # Further stops can only add to the cost, unless they fill up a route that has too few.
            is_affordable = m.length_change + m.penalty_change <= allowed_cost
            return is_affordable | (self.rules.min_stops > 0)

        @m.loop(lambda: (m.reinserted < m.removed_count) & may_be_accepted())
        def _() -> None:
            node = m.insertion_order[m.reinserted]
            self.insert(node, self._cheapest_place(node))
            m.reinserted += 1

    def undo(self) -> None:
        """Restores the plan from before the ruin."""
        m = self.m

        @m.repeat("turn", m.reinserted)
        def _() -> None:
            self.remove(m.insertion_order[m.turn])

        @m.repeat("turn", m.removed_count)
        def _() -> None:
            latest = m.removed_count - 1 - m.turn
            self.insert(m.removed[latest], m.removed_after[latest])

    def _list_depot(self, slot: Array | int, route: Array) -> None:
        """Has the route's ends tried, unless all routes' are."""
        m = self.m
        m.depots[slot] = jnp.where(m.open_routes < _DEPOTS, m.depots[slot], self.depot + route)

    def _remove_string(self, node: Array, route_size: Array, sorting: Array) -> None:
        """Removes a string of stops that holds `node`, perhaps sparing a few in its middle."""
        m = self.m
        length = 1 + m.below(jnp.minimum(route_size, self.rules.max_string_length))
        is_split = m.below(2)
        spared = jnp.minimum(is_split * (1 + m.below(_MAX_SPARED)), route_size - length)
        first_spared = 1 + m.below(length)
        m.node = node

        @m.repeat("back", m.below(length + spared))
        def _() -> None:
            m.node = jnp.where(m.previous[m.node] < self.depot, m.previous[m.node], m.node)

        @m.repeat("along", length + spared)
        def _() -> None:
            stop = jnp.where(m.node < self.depot, m.node, m.next[m.node])
            m.node = m.next[stop]
            is_removed = (m.along < first_spared) | (m.along >= first_spared + spared)
            m.when(is_removed)(lambda: self._remove_and_sort(stop, sorting))

    def _remove_and_sort(self, node: Array, sorting: Array) -> None:
        """Removes a stop, and places it in `m.insertion_order` by an insertion sort."""
        m = self.m
        from_depot = self.distance(self.depot, node)
        before = self.remove(node)
        m.removed[m.removed_count] = node
        m.removed_after[m.removed_count] = before
        key = jnp.where(sorting < _FARTHEST_BELOW, from_depot, -from_depot)
        key = jnp.where(sorting < _DEMAND_BELOW, at(self.rules.demand, node), key)
        key = jnp.where(sorting < _RANDOM_BELOW, m.below(_RANDOM_KEYS), key)
        m.slot = m.removed_count

        @m.loop(lambda: (m.slot > 0) & (m.sort_key[m.slot - 1] < key))
        def _() -> None:
            m.sort_key[m.slot] = m.sort_key[m.slot - 1]
            m.insertion_order[m.slot] = m.insertion_order[m.slot - 1]
            m.slot -= 1

        m.sort_key[m.slot] = key
        m.insertion_order[m.slot] = node
        m.removed_count += 1

    def _cheapest_place(self, node: Array) -> Array:
        """The node after which `node` costs least."""
        m = self.m
        self._list_depot(0, m.open_routes - 1)  # The spare route.
        scalars = node, m.below(_BLINK_ODDS), m.penalty_weight, m.time_limit
        arrays = m.depots, m.next, m.previous, m.route, m.leg, m.load, m.time, m.size
        return read(_cheapest_place, self.data, self.rules, *scalars, *arrays)


def _cheapest_place(
    data: ProblemData,
    rules: Rules,
    node: Array,
    blink: Array,
    penalty_weight: Array,
    time_limit: Array,
    *arrays: Array,
) -> Array:
    """Prices the places on both sides of all anchors at once, in vector instructions."""
    depots, successors, predecessors, routes, legs, loads, times, sizes = arrays
    near = lax.dynamic_slice_in_dim(data.neighbours, node * NEIGHBOURS + 1, _NEAR)
    anchors = jnp.concatenate([near, depots])
    depot = data.stops - 1

    def detour_between(before: Array, after: Array) -> Array:
        leg_in = data.distance(jnp.minimum(before, depot), node)
        leg_out = data.distance(node, jnp.minimum(after, depot))
        is_overlooked = before & (_BLINK_ODDS - 1) == blink
        return (leg_in + leg_out - at(legs, before)) | (is_overlooked << _BLINK_BIT)

    detour_before = detour_between(at(predecessors, anchors), anchors)
    detour_after = detour_between(anchors, at(successors, anchors))
    detour = jnp.minimum(detour_before, detour_after)

    route = at(routes, anchors)
    is_removed = route < 0
    route = jnp.maximum(route, 0)
    demand = at(rules.demand, node)
    added_time = detour + at(rules.service, node)
    excess_load = jnp.clip(at(loads, route) + demand - rules.capacity, 0, demand)
    excess_time = jnp.clip(at(times, route) - time_limit + added_time, 0, added_time)
    # Charging the routes that have enough stops ranks as rewarding the others would.
    has_enough = (at(sizes, route) >= rules.min_stops) & (rules.min_stops > 0)
    penalty = (
        rules.load_penalty * excess_load
        + TIME_PENALTY * excess_time
        + rules.stop_penalty * has_enough
    )
    cost = jnp.where(is_removed, jnp.inf, jnp.maximum(detour + penalty_weight * penalty, 0))

    # Floats that are not negative sort as their bits do; the last bits say which place it is.
    places = 2 * jnp.arange(len(anchors)) + (detour_before < detour_after)
    cost_bits = lax.bitcast_convert_type(cost, jnp.int32) & ~_PLACE_MASK
    place = jnp.min(cost_bits | places) & _PLACE_MASK
    anchor = at(anchors, place >> 1)
    return jnp.where(place & 1, at(predecessors, anchor), anchor)
