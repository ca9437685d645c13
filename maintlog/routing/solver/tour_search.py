"""The search for one symmetric tour: 3-opt on neighbour lists, between double-bridge kicks.

Its variables are those of a `sequential.Machine`, `m`:

tour, position                    the nodes in order, and each node's place among them
accepted_tour, accepted_position  the same for the last local optimum that was accepted
best, gap                         the best tour, and the accepted one's excess over it
queue, queue_head, queue_size     a ring of the nodes at which to look for a move
is_queued                         whether each node is in it: the inverse of don't-look bits
flips, flip_count                 the move that is planned
length_change                     since the accepted tour
"""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import jax.numpy as jnp
import numpy as np
from jax import Array

from maintlog.core.xla.sequential import Cells, Machine, at
from maintlog.routing.solver.problem_data import ProblemData

NEIGHBOURS = 8
LONG_ENDS = 256
MIN_STOPS = 10
"""Smaller tours go to `route_search`, as this search needs full neighbour lists."""

_Flip: TypeAlias = tuple[Array, Array, Array]
"""`(a, b, c)`: reverse the path from `b`, which is next to `a`, to `c`."""

_CUTS = 4  # Of a double bridge, which also takes so many flips.
_SORTING_NETWORK = ((0, 1), (2, 3), (0, 2), (1, 3), (1, 2))
_MAX_WALK = 24  # Steps among neighbours between two cuts. Short walks keep a kick local.
_MAX_DRAWS = 7  # Of long edges' ends, of which the nearest is cut next.
_MAX_STRAY = 2  # Steps from such an end to the cut.
_EQUAL_TOUR_ODDS = 4  # Most kicks lead back to the same tour, so one in so many is copied.


class Task(NamedTuple):
    """One round of a chain.

    Attributes:
        state: The search's variables.
        iterations: The kicks to make.
        temperature: Of all of them.
        long_ends: `[LONG_ENDS]`, nodes at the ends of the tour's long edges, perhaps repeated.
        long_share: Of the kicks, which cut the tour at or near those nodes.
    """

    state: dict[str, Any]
    iterations: Any
    temperature: Any
    long_ends: Any
    long_share: Any


def initial_state(tour: np.ndarray, size: int, seed: int) -> dict[str, np.ndarray]:
    """The variables for a first tour, with all its nodes queued, padded for `size` stops."""

    def pad(array: np.ndarray) -> np.ndarray:
        return np.pad(array, (0, size - len(tour))).astype(np.int32)

    scalars = {"random": seed, "gap": 0, "queue_head": 0, "queue_size": len(tour)}
    return {
        **dict.fromkeys(("tour", "accepted_tour", "best", "queue"), pad(tour)),
        **dict.fromkeys(("position", "accepted_position"), pad(np.argsort(tour))),
        "is_queued": pad(np.ones(len(tour))),
        "flips": np.zeros(3 * _CUTS, np.int32),
        **{name: np.array(value, np.int32) for name, value in scalars.items()},
    }


def search(task: Task, data: ProblemData, is_paired: Array) -> dict[str, Array]:
    """Anneals over local optima. Each iteration is a kick and a descent; the first has no kick.

    If `is_paired`, every other edge of the tour has the length 0, and no kick cuts those.
    """
    state, iterations, temperature, long_ends, long_share = task
    m = Machine(state)
    moves = _TourMoves(m, data, is_paired)

    @m.repeat("iteration", iterations)
    def _() -> None:
        m.length_change = 0
        m.flip_count = 0
        is_first = m.queue_size > 0
        is_long = m.uniform() < long_share
        m.when(~is_first)(lambda: moves.plan_kick(long_ends, is_long))

        @m.loop(lambda: (m.queue_size > 0) | (m.flip_count > 0))
        def _() -> None:
            moves.make_flips()
            moves.plan_improvement()

        accepted = is_first | (m.length_change <= temperature * m.exponential())
        may_differ = (m.length_change != 0) | (m.below(_EQUAL_TOUR_ODDS) == 0) | is_first

        @m.when(accepted & may_differ)
        def _() -> None:
            m.accepted_tour = Cells(m.tour.array)
            m.accepted_position = Cells(m.position.array)
            m.gap = jnp.where(is_first, -1, m.gap + m.length_change)

            @m.when(m.gap < 0)
            def _() -> None:
                m.best = Cells(m.tour.array)
                m.gap = 0

        @m.when(~accepted)
        def _() -> None:
            m.tour = Cells(m.accepted_tour.array)
            m.position = Cells(m.accepted_position.array)

    return {name: m.variables()[name] for name in state}


class _TourMoves:
    """Moves on `m.tour`. Each is planned as a few flips, so that one piece of code makes all."""

    def __init__(self, m: Machine, data: ProblemData, is_paired: Array) -> None:
        self.m = m
        self.pair_bits = jnp.int32(is_paired)
        self.data = data
        self.count = data.stops
        self.distance = data.distance

    def make_flips(self) -> None:
        """Makes the planned flips, and queues the nodes at their ends."""
        m = self.m

        @m.repeat("flip", m.flip_count)
        def _() -> None:
            a, b, c = (m.position[m.flips[3 * m.flip + index]] for index in range(3))
            is_forward = self._wrap(a + 1) == b
            first = jnp.where(is_forward, b, c)
            last = jnp.where(is_forward, c, b)

            @m.repeat("end", 4)
            def _() -> None:
                cut = jnp.where(m.end < 2, first - 1, last)
                self._enqueue(self._node_at(cut + (m.end & 1)))

            self._reverse(first, last)

        m.flip_count = 0

    def plan_improvement(self) -> None:
        """Plans the first move of two or three edges that shortens the tour at a queued node.

        In Lin and Kernighan's terms it removes t1-t2, t3-t4, t5-t6 and adds t2-t3, t4-t5, t6-t1.
        By their gain criterion, an edge is added only while the edges removed are longer in sum.
        """
        m, distance = self.m, self.distance
        t2 = self._dequeue()
        start = m.position[t2]
        m.direction = 1  # Then -1. It leads from t1 to t2.

        @m.loop(lambda: (m.direction >= -1) & (m.flip_count == 0))
        def _() -> None:
            direction = m.direction
            t1 = self._node_at(start - direction)
            first_edge = distance(t1, t2)

            @self._for_neighbours("third", t2, first_edge)
            def _(t3: Array) -> None:
                t3_position = m.position[t3]
                first_gain = first_edge - distance(t2, t3)
                t3_offset = self._wrap((t3_position - start) * direction)
                m.side = -1  # Then 1. At -1, t4 is on t2's side of t3.

                @m.loop(lambda: (m.side <= 1) & (m.flip_count == 0))
                def _() -> None:
                    t4 = self._node_at(t3_position + m.side * direction)
                    is_two_opt = m.side < 0
                    gain = first_gain + distance(t3, t4)
                    two_opt_gain = gain - distance(t4, t1)

                    @m.when(is_two_opt & (two_opt_gain > 0))
                    def _() -> None:
                        self._plan([(t1, t2, t4)], 1)
                        m.length_change -= two_opt_gain

                    @self._for_neighbours("fifth", t4, jnp.where(t4 == t2, 0, gain))
                    def _(t5: Array) -> None:
                        nodes = (t1, t2, t3, t4, t5)
                        self._try_three_opt(nodes, gain, start, t3_offset, direction, is_two_opt)

                    m.side += 2

            m.direction -= 2

    def plan_kick(self, long_ends: Array, is_long: Array) -> None:
        """Plans a double bridge, cut at four nodes of a random walk among neighbours.

        If `is_long`, the walk jumps between long edges, which joins clusters in another order.
        """
        cuts = self._random_cuts(long_ends, is_long)
        a = [self._node_at(cut) for cut in cuts]
        b = [self._node_at(cut + 1) for cut in cuts]
        flips = [(a[0], b[0], a[3]), (a[0], a[3], b[2]), (a[3], a[2], b[1]), (a[2], a[1], b[0])]
        self._plan(flips, len(flips))
        self.m.length_change = sum(
            self.distance(a[cut], b[(cut + 2) % _CUTS]) - self.distance(a[cut], b[cut])
            for cut in range(_CUTS)
        )

    def _try_three_opt(
        self,
        nodes: tuple[Array, ...],
        gain: Array,
        start: Array,
        t3_offset: Array,
        direction: Array,
        is_two_opt: Array,
    ) -> None:
        """Tries both choices of t6. Offsets count from t2, at `start`, in the `direction`."""
        m, distance = self.m, self.distance
        t1, t2, t3, t4, t5 = nodes
        position = m.position[t5]
        offset = self._wrap((position - start) * direction)
        ahead = self._node_at(position + direction)
        behind = self._node_at(position - direction)
        # The other choices would split the tour in two.
        may_go_ahead = offset < t3_offset
        may_go_back = jnp.where(
            is_two_opt, offset > t3_offset, (offset <= t3_offset) & (offset > 0)
        )
        gain = gain - distance(t4, t5)
        gain_ahead = jnp.where(may_go_ahead, gain + distance(t5, ahead) - distance(t1, ahead), 0)
        gain_behind = jnp.where(may_go_back, gain + distance(t5, behind) - distance(t1, behind), 0)

        @m.when(jnp.maximum(gain_ahead, gain_behind) > 0)
        def _() -> None:
            goes_ahead = gain_ahead > gain_behind
            t6 = jnp.where(goes_ahead, ahead, behind)
            # Two segments change places, which takes a third flip. Else both are reversed.
            swaps_segments = ~is_two_opt & goes_ahead
            first_end = jnp.where(is_two_opt, t4, jnp.where(swaps_segments, t3, t6))
            flips_at_t1 = is_two_opt | swaps_segments
            second_flip = (
                jnp.where(flips_at_t1, t1, t2),
                jnp.where(flips_at_t1, first_end, t5),
                jnp.where(flips_at_t1, t6, t3),
            )
            self._plan([(t1, t2, first_end), second_flip, (t3, t5, t2)], 2 + swaps_segments)
            m.length_change -= jnp.maximum(gain_ahead, gain_behind)

    def _for_neighbours(
        self, counter: str, node: Array, gain: Array
    ) -> Callable[[Callable[[Array], None]], None]:
        """A decorator: runs on each neighbour that is nearer than `gain`, until a move is found."""
        m = self.m

        def neighbour() -> Array:
            return at(self.data.neighbours, getattr(m, counter))

        def goes_on() -> Array:
            is_listed = getattr(m, counter) < (node + 1) * NEIGHBOURS
            return is_listed & (self.distance(node, neighbour()) < gain) & (m.flip_count == 0)

        def run(body: Callable[[Array], None]) -> None:
            def visit() -> None:
                body(neighbour())
                setattr(m, counter, getattr(m, counter) + 1)

            setattr(m, counter, node * NEIGHBOURS)
            m.loop(goes_on)(visit)

        return run

    def _random_cuts(self, long_ends: Array, is_long: Array) -> list[Array]:
        """Four distinct positions, in rising order."""
        m = self.m
        m.node = m.below(self.count)
        walk_length = 1 + m.below(_MAX_WALK)

        def walk() -> None:
            m.node = at(self.data.neighbours, m.node * NEIGHBOURS + m.below(NEIGHBOURS))

        cuts = []
        for index in range(_CUTS):
            draws = is_long * (m.below(_MAX_DRAWS + 1) if index else 1)
            self._jump(long_ends, draws)
            m.repeat("step", jnp.where(draws, m.below(_MAX_STRAY + 1), walk_length))(walk)
            cut = m.position[m.node] - is_long * m.below(2)  # The long edge is on either side.
            cuts.append(self._wrap(cut) >> self.pair_bits)
        for low, high in _SORTING_NETWORK:
            pair = cuts[low], cuts[high]
            cuts[low] = jnp.minimum(*pair)
            cuts[high] = jnp.maximum(*pair)
        for index in range(_CUTS):
            earliest = cuts[index - 1] + 1 if index else 0
            latest = (self.count >> self.pair_bits) - _CUTS + index
            cuts[index] = jnp.clip(cuts[index], earliest, latest)
        begins_with_pair = self.pair_bits & (self.distance(m.tour[0], m.tour[1]) == 0)
        return [(cut << self.pair_bits) + begins_with_pair for cut in cuts]

    def _jump(self, nodes: Array, draws: Array) -> None:
        """Moves `m.node` to the nearest of so many random `nodes`, if any."""
        m = self.m
        origin = m.node
        m.nearest = 0

        @m.repeat("draw", draws)
        def _() -> None:
            node = at(nodes, m.below(len(nodes)))
            distance = self.distance(origin, node)
            is_nearer = (m.draw == 0) | ((distance < m.nearest) & (node != origin))
            m.node = jnp.where(is_nearer, node, m.node)
            m.nearest = jnp.where(is_nearer, distance, m.nearest)

    def _reverse(self, first: Array, last: Array) -> None:
        """Reverses the positions from `first` to `last`, or the rest if that is shorter."""
        m = self.m
        length = self._wrap(last - first) + 1
        is_shorter = 2 * length <= self.count
        m.left = jnp.where(is_shorter, first, self._wrap(last + 1))
        m.right = jnp.where(is_shorter, last, self._wrap(first - 1))

        @m.repeat("swap", jnp.where(is_shorter, length, self.count - length) >> 1)
        def _() -> None:
            left_node = m.tour[m.left]
            right_node = m.tour[m.right]
            m.tour[m.left] = right_node
            m.tour[m.right] = left_node
            m.position[right_node] = m.left
            m.position[left_node] = m.right
            m.left = jnp.where(m.left + 1 == self.count, 0, m.left + 1)
            m.right = jnp.where(m.right == 0, self.count, m.right) - 1

    def _enqueue(self, node: Array) -> None:
        """Has no branch. For a queued node it writes the head, where a full ring wraps round."""
        m = self.m
        entry = jnp.where(m.is_queued[node], m.queue[m.queue_head], node)
        m.queue[self._wrap(m.queue_head + m.queue_size)] = entry
        m.queue_size += 1 - m.is_queued[node]
        m.is_queued[node] = 1

    def _dequeue(self) -> Array:
        m = self.m
        node = m.queue[m.queue_head]
        m.is_queued[node] = 0
        m.queue_head = self._wrap(m.queue_head + 1)
        m.queue_size -= 1
        return node

    def _plan(self, flips: list[_Flip], count: Array | int) -> None:
        """Stores the flips, of which the first `count` will be made."""
        for index, node in enumerate(node for flip in flips for node in flip):
            self.m.flips[index] = node
        self.m.flip_count = count

    def _node_at(self, position: Array) -> Array:
        return self.m.tour[self._wrap(position)]

    def _wrap(self, position: Array) -> Array:
        """Modulo the tour's size, for a position at most one lap out, without a division."""
        position = jnp.where(position < 0, position + self.count, position)
        return jnp.where(position >= self.count, position - self.count, position)
