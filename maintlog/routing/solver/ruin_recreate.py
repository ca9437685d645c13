"""Christiaens and Vanden Berghe's string removals (SISR), and cheapest insertion."""

import jax.numpy as jnp
from jax import Array, lax

from maintlog.core.xla.sequential import Cells, at, read
from maintlog.routing.solver.plan import NEIGHBOURS, TIME_PRICE, Plan, Rules
from maintlog.routing.solver.problem_data import Landscape

_NEAR, _DEPOTS = 20, 12  # A stop is tried beside this many neighbours, and ends of routes.


class Ruin(Plan):
    """`m.taken` stops are removed, and the first `m.placed` of `m.order` are back."""

    def undo(self) -> None:
        m = self.m
        m.repeat("turn", m.placed)(lambda: self.remove(m.order[m.turn]))  # type: ignore[arg-type]

        @m.repeat("turn", m.taken)
        def _() -> None:
            self.insert(m.removed[m.taken - 1 - m.turn], m.was_after[m.taken - 1 - m.turn])

    def ruin(self) -> None:
        """Removes strings of stops around a random one, and sorts them into `m.order`."""
        m, rules = self.m, self.rules
        centre, sorting = m.below(self.depot), m.below(11)
        m.strings, m.rank = 1 + m.below(rules.strings), 0
        # The routes whose ends are tried: the spare one, the ruined ones, and some others.
        others = m.below(m.open) + jnp.arange(_DEPOTS)
        m.ends = Cells(
            self.depot
            + jnp.where(others < m.open, others, jnp.minimum(others - m.open, m.open - 1))
        )

        @m.loop(lambda: (m.strings > 0) & (m.rank < jnp.minimum(NEIGHBOURS, self.depot)))
        def _() -> None:
            node = at(self.land.neighbours, centre * NEIGHBOURS + m.rank)
            route = m.route[node]
            size = m.size[route]

            @m.when((route >= 0) & ((m.ruined[route] != m.stamp) | (size > 3 * rules.string)))
            def _() -> None:
                m.ruined[route] = m.stamp
                m.ends[m.strings] = jnp.where(
                    m.open < _DEPOTS, m.ends[m.strings], self.depot + route
                )
                length = 1 + m.below(jnp.minimum(size, rules.string))
                spared = jnp.minimum(m.below(2) * (1 + m.below(4)), size - length)
                spared_from, m.node, m.strings = 1 + m.below(length), node, m.strings - 1

                @m.repeat("back", m.below(length + spared))
                def _() -> None:
                    m.node = jnp.where(m.previous[m.node] < self.depot, m.previous[m.node], m.node)

                @m.repeat("along", length + spared)
                def _() -> None:
                    node = jnp.where(m.node < self.depot, m.node, m.next[m.node])
                    m.node = m.next[node]
                    taken = (m.along < spared_from) | (m.along >= spared_from + spared)
                    m.when(taken)(lambda: self._take(node, sorting))

            m.rank += 1

    def _take(self, node: Array, sorting: Array) -> None:
        """The order is random, by demand, farthest first or nearest first, at odds of 4:4:2:1."""
        m, far = self.m, self.distance(self.depot, node)
        m.removed[m.taken], m.was_after[m.taken] = node, self.remove(node)
        by_distance = jnp.where(sorting < 10, far, -far)
        key = jnp.where(
            sorting < 4,
            m.below(2**15),
            jnp.where(sorting < 8, at(self.rules.demand, node), by_distance),
        )
        m.slot = m.taken

        @m.loop(lambda: (m.slot > 0) & (m.key[m.slot - 1] < key))
        def _() -> None:
            m.key[m.slot], m.order[m.slot] = m.key[m.slot - 1], m.order[m.slot - 1]
            m.slot -= 1

        m.key[m.slot], m.order[m.slot], m.taken = key, node, m.taken + 1

    def best_place(self, node: Array) -> Array:
        """The node after which `node` costs least. One place in 64 is overlooked, for variety."""
        m = self.m
        m.ends[0] = jnp.where(m.open < _DEPOTS, m.ends[0], self.depot + m.open - 1)
        arrays = m.ends, m.next, m.previous, m.route, m.leg, m.load, m.time, m.size
        return read(
            _best_place, self.land, self.rules, node, m.below(64), m.strictness, m.limit, *arrays
        )


def _best_place(
    land: Landscape,
    rules: Rules,
    node: Array,
    blind: Array,
    strictness: Array,
    limit: Array,
    *arrays: Array,
) -> Array:
    ends, following, previous, routes, legs, loads, times, sizes = arrays
    near = lax.dynamic_slice_in_dim(land.neighbours, node * NEIGHBOURS + 1, _NEAR)
    anchors = jnp.concatenate([near, ends])
    demand = at(rules.demand, node)
    service = at(rules.service, node)
    route, before, after = (at(links, anchors) for links in (routes, previous, following))
    here, there, onward = (jnp.minimum(one, land.stops - 1) for one in (anchors, before, after))
    detours = [
        (land.distance(start, node) + land.distance(node, end) - at(legs, first))
        | ((first & 63 == blind) << 29)
        for first, start, end in ((before, there, here), (anchors, here, onward))
    ]
    detour, number = jnp.minimum(*detours), jnp.maximum(route, 0)
    excess = jnp.clip(at(loads, number) + demand - rules.capacity, 0, demand)
    late = jnp.clip(at(times, number) - limit + detour + service, 0, detour + service)
    fee = (
        rules.load_price * excess
        + TIME_PRICE * late
        + rules.stop_price * ((at(sizes, number) >= rules.least) & (rules.least > 0))
    )
    cost = jnp.where(route < 0, jnp.inf, jnp.maximum(detour + strictness * fee, 0))
    # Floats that are not negative sort as their bits do; the last bits say which place it is.
    places = 2 * jnp.arange(len(anchors)) + (detours[0] < detours[1])
    place = jnp.min(lax.bitcast_convert_type(cost, jnp.int32) & ~127 | places) & 127
    anchor = at(anchors, place >> 1)
    return jnp.where(place & 1, at(previous, anchor), anchor)
