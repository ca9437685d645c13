"""The search for one symmetric tour: 3-opt on neighbour lists, between double-bridge kicks."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from maintlog.core.xla.sequential import Cells, Machine, at
from maintlog.routing.solver.problem_data import Landscape

NEIGHBOURS = 8
LEAST_STOPS = 10

_LONGEST_WALK = 24


def first_state(tour: np.ndarray, size: int, seed: int) -> dict[str, np.ndarray]:
    """`gap` is the kept tour's excess over the best, `queue` a ring of the nodes to look at."""
    order, place, waiting = (
        np.pad(array, (0, size - len(tour))).astype(np.int32)
        for array in (tour, np.argsort(tour), np.ones(len(tour)))
    )
    scalars = {"random": seed, "gap": 0, "head": 0, "queued": len(tour)}
    return {
        **dict.fromkeys(("tour", "kept_tour", "best", "queue"), order),
        **dict.fromkeys(("place", "kept_place"), place),
        "waiting": waiting,
        "flips": np.zeros(12, np.int32),
        **{name: np.array(value, np.int32) for name, value in scalars.items()},
    }


def search(
    state: dict[str, Array], land: Landscape, rules: None, kicks: Array, heat: Array
) -> dict[str, Array]:
    """Anneals over local optima, at the temperature `heat`. The first descent has no kick."""
    m = Machine(state)
    tours = _Tours(m, land)

    @m.repeat("kick", kicks)
    def _() -> None:
        m.change, m.planned, fresh = 0, 0, m.queued > 0
        m.when(~fresh)(tours.kick)

        @m.loop(lambda: (m.queued > 0) | (m.planned > 0))
        def _() -> None:
            tours.flip()
            tours.improve()

        accepted = fresh | (m.change <= heat * m.exponential())

        # Most kicks lead back to the same tour, which need not be kept again.
        @m.when(accepted & ((m.change != 0) | (m.below(4) == 0) | fresh))
        def _() -> None:
            m.kept_tour, m.kept_place = Cells(m.tour.array), Cells(m.place.array)
            m.gap = jnp.where(fresh, -1, m.gap + m.change)

            @m.when(m.gap < 0)
            def _() -> None:
                m.best, m.gap = Cells(m.tour.array), 0

        @m.when(~accepted)
        def _() -> None:
            m.tour, m.place = Cells(m.kept_tour.array), Cells(m.kept_place.array)

    return {name: m.variables()[name] for name in state}


class _Tours:
    """Moves on `m.tour`, where `m.place` is each node's position.

    A move is planned as a few flips `(a, b, c)`: reverse the path from `b`, next to `a`, to `c`.
    """

    def __init__(self, m: Machine, land: Landscape) -> None:
        self.m, self.land, self.count, self.distance = m, land, land.stops, land.distance

    def wrap(self, position: Array) -> Array:
        position = jnp.where(position < 0, position + self.count, position)
        return jnp.where(position >= self.count, position - self.count, position)

    def beside(self, position: Array, step: Array | int) -> Array:
        return self.m.tour[self.wrap(position + step)]

    def plan(self, flips: list[tuple[Array, Array, Array]], count: Array | int) -> None:
        for index, node in enumerate(node for flip in flips for node in flip):
            self.m.flips[index] = node
        self.m.planned = count

    def flip(self) -> None:
        """Makes the planned flips, each on the shorter side, and queues the nodes at their ends."""
        m = self.m

        @m.repeat("made", m.planned)
        def _() -> None:
            a, b, c = (m.place[m.flips[3 * m.made + index]] for index in range(3))
            forward = self.wrap(a + 1) == b
            first, last = jnp.where(forward, b, c), jnp.where(forward, c, b)
            length = self.wrap(last - first) + 1

            @m.repeat("end", 4)
            def _() -> None:
                node = self.beside(jnp.where(m.end < 2, first - 1, last), m.end & 1)
                m.queue[self.wrap(m.head + m.queued)] = jnp.where(
                    m.waiting[node], m.queue[m.head], node
                )
                m.queued += 1 - m.waiting[node]
                m.waiting[node] = 1

            inner = 2 * length <= self.count
            m.left = jnp.where(inner, first, self.wrap(last + 1))
            m.right = jnp.where(inner, last, self.wrap(first - 1))

            @m.repeat("swap", jnp.where(inner, length, self.count - length) >> 1)
            def _() -> None:
                one, other = m.tour[m.left], m.tour[m.right]
                m.tour[m.left], m.tour[m.right] = other, one
                m.place[other], m.place[one] = m.left, m.right
                m.left = jnp.where(m.left + 1 == self.count, 0, m.left + 1)
                m.right = jnp.where(m.right == 0, self.count, m.right) - 1

        m.planned = 0

    def improve(self) -> None:
        """Plans the first move of two or three edges that shortens the tour at a queued node.

        In Lin and Kernighan's terms it removes t1-t2, t3-t4, t5-t6 and adds t2-t3, t4-t5, t6-t1.
        """
        m, distance = self.m, self.distance
        t2 = m.queue[m.head]
        m.waiting[t2] = 0
        m.head, m.queued, m.way = self.wrap(m.head + 1), m.queued - 1, 1
        start = m.place[t2]

        def neighbours(node: Array, credit: Array, name: str) -> tuple:
            """A loop over those that leave some of `credit`, until a move is planned."""
            setattr(m, name, node * NEIGHBOURS)

            def other() -> Array:
                return at(self.land.neighbours, getattr(m, name))

            def going() -> Array:
                listed = getattr(m, name) < (node + 1) * NEIGHBOURS
                return listed & (distance(node, other()) < credit) & (m.planned == 0)

            return m.loop(going), other

        @m.loop(lambda: (m.way > -2) & (m.planned == 0))
        def _() -> None:
            way = m.way
            t1 = self.beside(start, -way)
            thirds, third = neighbours(t2, first_credit := distance(t1, t2), "third")

            @thirds
            def _() -> None:
                t3, m.side = third(), -1
                middle, gain = m.place[t3], first_credit - distance(t2, t3)
                reach = self.wrap((middle - start) * way)

                @m.loop(lambda: (m.side < 2) & (m.planned == 0))
                def _() -> None:
                    t4, closes = self.beside(middle, m.side * way), m.side < 0
                    credit = gain + distance(t3, t4)
                    saving = credit - distance(t4, t1)

                    @m.when(closes & (saving > 0))
                    def _() -> None:
                        self.plan([(t1, t2, t4)], 1)
                        m.change -= saving

                    fifths, fifth = neighbours(t4, jnp.where(t4 == t2, 0, credit), "fifth")

                    @fifths
                    def _() -> None:
                        self._close((t1, t2, t3, t4, fifth()), credit, start, reach, way, closes)
                        m.fifth += 1

                    m.side += 2

                m.third += 1

            m.way -= 2

    def _close(
        self,
        nodes: tuple[Array, ...],
        credit: Array,
        start: Array,
        reach: Array,
        way: Array,
        closes: Array,
    ) -> None:
        """Tries both choices of t6. `closes` says whether t4 is on t2's side of t3."""
        m, distance, (t1, t2, t3, t4, t5) = self.m, self.distance, nodes
        position = m.place[t5]
        offset = self.wrap((position - start) * way)
        ahead, behind = self.beside(position, way), self.beside(position, -way)
        may_go_back = jnp.where(closes, offset > reach, (offset <= reach) & (offset > 0))
        gain = credit - distance(t4, t5)
        forth = jnp.where(offset < reach, gain + distance(t5, ahead) - distance(t1, ahead), 0)
        back = jnp.where(may_go_back, gain + distance(t5, behind) - distance(t1, behind), 0)

        @m.when(jnp.maximum(forth, back) > 0)
        def _() -> None:
            swap = ~closes & (forth > back)  # Two stretches change places; else both are reversed.
            t6 = jnp.where(forth > back, ahead, behind)
            turned = jnp.where(closes, t4, jnp.where(swap, t3, t6))
            second = [
                jnp.where(closes | swap, *pair) for pair in ((t1, t2), (turned, t5), (t6, t3))
            ]
            self.plan([(t1, t2, turned), tuple(second), (t3, t5, t2)], 2 + swap)  # type: ignore[list-item]
            m.change -= jnp.maximum(forth, back)

    def kick(self) -> None:
        """Plans a double bridge, cut at four nodes of a random walk among neighbours."""
        m, cuts = self.m, []
        m.node, steps = m.below(self.count), 1 + m.below(_LONGEST_WALK)
        for _cut in range(4):

            @m.repeat("step", steps)
            def _() -> None:
                m.node = at(self.land.neighbours, m.node * NEIGHBOURS + m.below(NEIGHBOURS))

            cuts.append(m.place[m.node])
        for low, high in ((0, 1), (2, 3), (0, 2), (1, 3), (1, 2)):
            cuts[low], cuts[high] = (
                jnp.minimum(cuts[low], cuts[high]),
                jnp.maximum(cuts[low], cuts[high]),
            )
        for index in range(4):
            least = cuts[index - 1] + 1 if index else 0
            cuts[index] = jnp.clip(cuts[index], least, self.count - 4 + index)
        a, b = ([self.beside(cut, step) for cut in cuts] for step in (0, 1))
        self.plan(
            [(a[0], b[0], a[3]), (a[0], a[3], b[2]), (a[3], a[2], b[1]), (a[2], a[1], b[0])], 4
        )
        m.change = sum(
            self.distance(a[i], b[(i + 2) % 4]) - self.distance(a[i], b[i]) for i in range(4)
        )
