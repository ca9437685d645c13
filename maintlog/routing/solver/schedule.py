"""Time windows, breaks and durations in constant time for each change, by time warp.

A route that arrives late is let back in time, and the *warp* is penalised (Nagata, Bräysy and
Dullaert; Vidal et al.). Each node keeps a summary of its route's *head*, up to the end of its own
service, and of its *tail*, from its service on. With a break it keeps two of each: one without the
break, and one with the break on the best leg. All functions take scalars or vectors.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import jax.numpy as jnp
from jax import Array

from maintlog.core.xla.sequential import at
from maintlog.routing.solver.problem_data import NEVER, Rules, Vehicles

_MAX_WARP = 2**28  # Sums of a few must fit in 32 bits.


class Task(NamedTuple):
    """Something that takes `length`, and must start between `earliest` and `latest`."""

    earliest: Any
    latest: Any
    length: Any


class Head(NamedTuple):
    """The first part of a route. The last two fields are None unless its duration counts.

    Attributes:
        warp: Its time warp.
        ready: The earliest that it can end.
        busy: Its time for travel, service and the break.
        leave_by: The latest that it can begin.
    """

    warp: Any
    ready: Any
    busy: Any = None
    leave_by: Any = None

    def then(self, travel: Any, task: Task) -> "Head":
        arrival = self.ready + travel
        warp = jnp.minimum(self.warp + jnp.maximum(arrival - task.latest, 0), _MAX_WARP)
        ready = jnp.clip(arrival, task.earliest, task.latest) + task.length
        if self.busy is None:
            return Head(warp, ready)
        leave_by = jnp.minimum(self.leave_by, task.latest - self.busy - travel)
        return Head(warp, ready, jnp.minimum(self.busy + travel + task.length, _MAX_WARP), leave_by)


class Tail(NamedTuple):
    """The last part of a route. The last two fields are None unless its duration counts.

    Attributes:
        warp: Its time warp.
        latest: The latest that it can begin.
        busy: Its time for travel, service and the break.
        home_from: The earliest that it can end.
    """

    warp: Any
    latest: Any
    busy: Any = None
    home_from: Any = None

    def after(self, task: Task, travel: Any) -> "Tail":
        needed = self.latest - travel - task.length
        warp = jnp.minimum(self.warp + jnp.maximum(task.earliest - needed, 0), _MAX_WARP)
        latest = jnp.clip(needed, task.earliest, task.latest)
        if self.busy is None:
            return Tail(warp, latest)
        busy = jnp.minimum(task.length + travel + self.busy, _MAX_WARP)
        return Tail(warp, latest, busy, jnp.maximum(self.home_from, task.earliest + busy))


_Part = TypeVar("_Part", Head, Tail)


class Schedule:
    """Makes and joins the summaries that a problem's rules need."""

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.has_break = rules.vehicles.break_length is not None
        self.has_duration = rules.vehicles.max_duration is not None

    def task(self, stop: Array) -> Task:
        rules = self.rules
        return Task(at(rules.earliest, stop), at(rules.latest, stop), at(rules.service, stop))

    def at_depot(self, vehicle: Vehicles) -> tuple[list[Head], list[Tail]]:
        """The heads of a route that has not left, and the tails of one that has arrived."""
        loading = at(self.rules.service, vehicle.start)
        head = Head(0, vehicle.shift_start + loading)
        tail = Tail(0, vehicle.shift_end)
        if self.has_duration:
            head = head._replace(busy=loading, leave_by=NEVER)
            tail = tail._replace(busy=0, home_from=0)
        if not self.has_break:
            return [head], [tail]
        return [head, head._replace(warp=_MAX_WARP)], [tail, tail._replace(warp=_MAX_WARP)]

    def extend_heads(
        self, heads: Sequence[Head], travel: Array, task: Task, vehicle: Vehicles
    ) -> list[Head]:
        extended = [head.then(travel, task) for head in heads]
        if self.has_break:
            resting_now = heads[0].then(0, _leg_with_break(travel, vehicle)).then(0, task)
            rested = extended[1]
            extended[1] = _better(resting_now, rested, resting_now.ready < rested.ready)
        return extended

    def extend_tails(
        self, task: Task, travel: Array, tails: Sequence[Tail], vehicle: Vehicles
    ) -> list[Tail]:
        extended = [tail.after(task, travel) for tail in tails]
        if self.has_break:
            resting_now = tails[0].after(_leg_with_break(travel, vehicle), 0).after(task, 0)
            resting_later = extended[1]
            is_later = resting_now.latest > resting_later.latest
            extended[1] = _better(resting_now, resting_later, is_later)
        return extended

    def join(
        self, heads: Sequence[Head], travel: Array, tails: Sequence[Tail], vehicle: Vehicles
    ) -> tuple[Array, Array]:
        """The time warp of a whole route, and its duration or 0."""
        if not self.has_break:
            return _join(heads[0], travel, tails[0])
        options = [
            _join(heads[1], travel, tails[0]),
            _join(heads[0].then(0, _leg_with_break(travel, vehicle)), 0, tails[0]),
            _join(heads[0], travel, tails[1]),
        ]

        def better(one: tuple[Array, Array], other: tuple[Array, Array]) -> tuple[Array, Array]:
            is_better = (one[0] < other[0]) | ((one[0] == other[0]) & (one[1] < other[1]))
            return jnp.minimum(one[0], other[0]), jnp.where(is_better, one[1], other[1])

        return functools.reduce(better, options)

    def load(
        self, kind: type[_Part], get: Callable[[str, Array], Array], node: Array
    ) -> list[_Part]:
        """A node's heads or tails, from the table that `get` reads."""
        fields = kind._fields if self.has_duration else kind._fields[:2]
        return [
            kind(*(get(_column(kind, rested, field), node) for field in fields))
            for rested in range(1 + self.has_break)
        ]


def columns(parts: Sequence[Any]) -> dict[str, Array]:
    """A node's heads or tails, as the fields of its row."""
    return {
        _column(type(part), rested, field): value
        for rested, part in enumerate(parts)
        for field, value in zip(part._fields, part, strict=True)
        if value is not None
    }


def _column(kind: type, rested: int, field: str) -> str:
    return f"{kind.__name__}{rested}.{field}"


def _leg_with_break(travel: Array, vehicle: Vehicles) -> Task:
    """The driving may come before the break, after it, or both."""
    earliest = vehicle.break_earliest - travel
    return Task(earliest, vehicle.break_latest, travel + vehicle.break_length)


def _better(one: _Part, other: _Part, wins_tie: Array) -> _Part:
    """The part with less time warp."""
    is_better = (one.warp < other.warp) | ((one.warp == other.warp) & wins_tie)
    pairs = zip(one, other, strict=True)
    return type(one)(*(None if a is None else jnp.where(is_better, a, b) for a, b in pairs))


def _join(head: Head, travel: Any, tail: Tail) -> tuple[Array, Array]:
    arrival = head.ready + travel
    warp = head.warp + tail.warp + jnp.maximum(arrival - tail.latest, 0)
    if head.busy is None:
        return warp, jnp.zeros_like(warp)
    earliest_end = jnp.maximum(arrival + tail.busy, tail.home_from)
    latest_start = jnp.minimum(head.leave_by, tail.latest - travel - head.busy)
    return warp, jnp.maximum(head.busy + travel + tail.busy, earliest_end - latest_start - warp)
