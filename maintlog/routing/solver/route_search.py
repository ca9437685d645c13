"""The search for several routes: annealing with soft limits.

A route may exceed its limits for a penalty, whose weight adapts so that the search keeps returning
to feasible plans. A stop that fits nowhere is left out, at a high cost. `search` is a pure function
of arrays, so `sequential.native(search)` can be called inside any program that is compiled with
`sequential.COMPILER_OPTIONS`. `plan` lists its variables.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from maintlog.core.xla.sequential import Cells, Machine, at
from maintlog.routing.solver import two_opt_star
from maintlog.routing.solver.plan import ABSENT, Plan
from maintlog.routing.solver.problem_data import NEVER, ProblemData, Rules, Tuning
from maintlog.routing.solver.ruin_recreate import RuinAndRecreate

MAX_WEIGHT = 1e10
"""With penalties so heavy, a stop is left out rather than a limit broken."""

_TWO_OPT_TRIES = 8  # In each iteration. Most are rejected at the cost of a few reads.
_VEHICLE_CHANGE_ODDS = 8  # With unlike vehicles, one iteration in so many begins with one.
_TARGET_SHIFT_BITS = 8  # The longest route aims at 1 / 2**8 below the best plan's.
# Moves are made among so many stops in a row of the task's list, whose data stays in the cache.
_WINDOW = 64
# One ruin in so many looks, among so many stops, for one that is missing or on an infeasible route.
_REPAIR_ODDS = 8
_REPAIR_REACH = 256

_FEASIBLE_SHARE = 0.5  # Of the iterations. A penalty's weight drifts until it gives this.
_MIN_WEIGHT = 0.01
_SWEEP_GROWTH = 1.002
_SWEEP_END = 30

_TOTALS = ("travel", "charges", "missing", "overloaded", "overdue")


class Task(NamedTuple):
    """A plan, or a part of one, and how to anneal it. `N` and `V` are as in `Rules`.

    Attributes:
        successors: `[N + V]`, the node after each, or `ABSENT`. Vehicle `v`'s route is the ring
            through node `N + v`. The plan need not be feasible.
        stops: `[N]`, of which the first `stop_count` are the customers to work on.
        stop_count: At least 1.
        vehicles: `[V + ANCHORS]`, the `vehicle_count` vehicles to use, repeated in a cycle.
        vehicle_count: At least 1.
        customers: The number of customers in the whole problem.
        iterations: The moves to try.
        temperatures: `float32[2]`, the first and the last.
        weights: `float32[2]`, of the penalties for load and for all else.
        longest: The longest duration in the best plan so far, or `NEVER`.
        seed: Decides all random choices.
        tuning: The sizes of ruins, and the penalties.
        sag: At 0 the temperature falls in a line, and at 1 in a parabola, at first faster.
    """

    successors: Any
    stops: Any
    stop_count: Any
    vehicles: Any
    vehicle_count: Any
    customers: Any
    iterations: Any
    temperatures: Any
    weights: Any
    longest: Any
    seed: Any
    tuning: Tuning
    sag: Any = 0.0


class Score(NamedTuple):
    """A feasible plan's required stops left out, longest duration or 0, and two kinds of cost."""

    missing: Any
    longest: Any
    travel: Any
    charges: Any


class Outcome(NamedTuple):
    """What a search found. Its arrays hold only for the task's own stops and vehicles.

    Attributes:
        best: The successors in the best feasible plan.
        score: That plan's. If none was found, `missing` is `NEVER`.
        successors: Those in the last plan.
        routes: `[N + V]`, each node's vehicle in it, or a negative number.
        weights: The last weights of the penalties.
        broken: `[2]`, how many routes of the last plan pay each of them.
    """

    best: Any
    score: Score
    successors: Any
    routes: Any
    weights: Any
    broken: Any


def search(task: Task, data: ProblemData, rules: Rules) -> Outcome:
    """Each iteration makes a 2-opt or 2-opt* move, or else ruins and recreates the plan."""
    annealer = _Annealer(task, data, rules)
    m, nodes = annealer.m, annealer.plan.nodes
    annealer.load()
    m.repeat("iteration", task.iterations + 1)(annealer.iterate)
    return Outcome(
        best=m.best.array,
        score=Score(m.best_missing, m.best_longest, m.best_travel, m.best_charges),
        successors=nodes.column("next"),
        routes=nodes.column("route"),
        weights=jnp.stack([m.load_weight, m.time_weight]),
        broken=jnp.stack([m.overloaded, m.overdue]),
    )


class _Annealer:
    """The steps of the search. Iteration 0 makes no move: it settles the plan that was loaded.

    The nodes' journal lists first those that changed since the best plan, and from `m.mark` on
    those of the move under way. With `m.is_stale` the first list is incomplete.
    """

    def __init__(self, task: Task, data: ProblemData, rules: Rules) -> None:
        self.task = task
        self.rules = rules
        self.m = m = Machine({"random": task.seed})
        self.plan = Plan(m, data, rules, task.tuning, len(task.successors) - rules.first_depot)
        self.moves = RuinAndRecreate(self.plan, task.vehicles, task.vehicle_count)
        m.load_weight, m.time_weight = task.weights
        m.best = Cells(task.successors)
        m.best_missing = m.best_longest = NEVER
        m.best_travel = m.best_charges = m.mark = 0
        m.is_stale = True
        m.window = m.below(task.stop_count)

    def load(self) -> None:
        """Builds the task's plan."""
        m, plan, task = self.m, self.plan, self.task

        @m.repeat("number", task.stop_count)
        def _() -> None:
            stop = at(task.stops, m.number)
            m.when(at(task.successors, stop) == ABSENT)(lambda: plan.leave_out(stop))

        @m.repeat("number", task.vehicle_count)
        def _() -> None:
            route = at(task.vehicles, m.number)
            m.node = plan.first_depot + route
            plan.nodes.note(m.node)
            plan.nodes.set(m.node, route=route)
            plan.unsettle(route)

            @m.loop(lambda: at(task.successors, m.node) < plan.first_depot)
            def _() -> None:
                stop = at(task.successors, m.node)
                plan.insert(stop, m.node)
                m.node = stop

    def iterate(self) -> None:
        m, plan, task, rules = self.m, self.plan, self.task, self.rules
        is_move = m.iteration > 0
        before = {name: getattr(m, name) for name in _TOTALS}
        hottest, coldest = task.temperatures
        progress = m.iteration / (task.iterations + 1)
        temperature = coldest + (hottest - coldest) * (1 - progress) * (1 - task.sag * progress)
        allowed_cost = temperature * m.exponential()  # Metropolis's rule.
        m.target = NEVER
        if rules.minimise_longest is not None:
            longest = jnp.minimum(task.longest, jnp.where(m.best_missing, NEVER, m.best_longest))
            m.target = longest - (longest >> _TARGET_SHIFT_BITS)
        m.penalty_change = 0.0
        m.lifted_count = 0

        def is_affordable() -> Array:
            charges = rules.charge_unit * (m.charges - before["charges"])
            missing = plan.tuning.missing_cost * (m.missing - before["missing"])
            return (
                m.travel - before["travel"] + charges + missing + m.penalty_change <= allowed_cost
            )

        def may_be_accepted() -> Array:
            # Further stops only add to the cost, unless they fill a route or bypass a closed road.
            if rules.min_stops is None and rules.closed_length is None:
                return is_affordable()
            return is_affordable() | (m.overdue > 0)

        m.centre = self._random_stop()
        m.when(is_move)(lambda: self._begin_move(allowed_cost))
        self.moves.recreate(m.centre, may_be_accepted)
        is_complete = m.placed == m.lifted_count
        is_best = is_complete & (m.overloaded + m.overdue == 0) & self._beats_best()
        accepted = ~is_move | is_best | (is_complete & is_affordable())
        m.when(accepted)(lambda: self._accept(is_best))

        @m.when(~accepted)
        def _() -> None:
            plan.nodes.take_back(m.mark)
            plan.routes.take_back()
            for name, value in before.items():
                setattr(m, name, value)

        m.settled = plan.routes.noted = 0
        m.window = jnp.where(m.window + 1 < task.stop_count, m.window + 1, 0)
        self._adapt_weights()

    def _begin_move(self, allowed_cost: Array) -> None:
        """Relinks routes, or ruins them, or after a change of vehicles does both."""
        m, plan, task = self.m, self.plan, self.task
        m.is_chosen = m.reverses = False
        m.cut_a = m.cut_b = m.attempt = 0

        @m.loop(lambda: ~m.is_chosen & (m.attempt < _TWO_OPT_TRIES))
        def _() -> None:
            m.attempt += 1
            two_opt_star.try_two_opt_star(plan, self._random_stop(), allowed_cost)

        is_ruin = ~m.is_chosen
        if jnp.ndim(self.rules.vehicles.start):

            @m.when(is_ruin & (m.below(_VEHICLE_CHANGE_ODDS) == 0))
            def _() -> None:
                other = at(task.vehicles, m.below(task.vehicle_count))
                two_opt_star.choose_vehicle_change(plan, m.centre, other)

            is_ruin &= ~m.is_chosen | (m.below(2) == 0)
        m.when(m.is_chosen)(lambda: two_opt_star.relink(plan))

        @m.when(is_ruin)
        def _() -> None:
            has_fault = (m.missing > 0) | (m.overloaded + m.overdue > 0)
            m.when(has_fault & (m.below(_REPAIR_ODDS) == 0))(self._centre_on_fault)
            self.moves.ruin(m.centre, task.customers)

    def _random_stop(self) -> Array:
        m, task = self.m, self.task
        index = m.window + m.below(jnp.minimum(_WINDOW, task.stop_count))
        return at(task.stops, jnp.where(index < task.stop_count, index, index - task.stop_count))

    def _centre_on_fault(self) -> None:
        m, plan, task = self.m, self.plan, self.task
        m.index = m.below(task.stop_count)
        m.reach = jnp.minimum(_REPAIR_REACH, task.stop_count)

        @m.loop(lambda: m.reach > 0)
        def _() -> None:
            stop = at(task.stops, m.index)
            route = plan.nodes.get("route", stop)
            is_broken = plan.routes.get("overload", route) | plan.routes.get("is_overdue", route)
            is_fault = jnp.where(route == ABSENT, plan.is_required(stop), is_broken > 0)
            m.centre = jnp.where(is_fault, stop, m.centre)
            m.reach = jnp.where(is_fault, 0, m.reach - 1)
            m.index = jnp.where(m.index + 1 < task.stop_count, m.index + 1, 0)

    def _beats_best(self) -> Array:
        """Whether the plan would, if it were feasible. Sets `m.longest`."""
        m, plan, task = self.m, self.plan, self.task
        m.longest = 0
        if self.rules.minimise_longest is not None:

            @m.repeat("number", task.vehicle_count)
            def _() -> None:
                duration = plan.routes.get("duration", at(task.vehicles, m.number))
                m.longest = jnp.maximum(m.longest, duration)

        charges = self.rules.charge_unit * (m.charges - m.best_charges)
        is_better = m.travel - m.best_travel + charges < 0
        for value, best in ((m.longest, m.best_longest), (m.missing, m.best_missing)):
            is_better = (value < best) | ((value == best) & is_better)
        return is_better

    def _accept(self, is_best: Array) -> None:
        m, nodes = self.m, self.plan.nodes
        nodes.keep(m.mark)
        self.plan.routes.keep()

        def record(node: Array) -> None:
            m.best[node] = nodes.get("next", node)

        @m.when(is_best)
        def _() -> None:
            nodes.noted = jnp.where(m.is_stale, nodes.journal_size + 1, nodes.noted)
            nodes.for_noted(0, record)
            m.best_missing, m.best_longest = m.missing, m.longest
            m.best_travel, m.best_charges = m.travel, m.charges

        is_long = nodes.noted > nodes.rows
        m.is_stale = ~is_best & (m.is_stale | is_long)
        m.mark = nodes.noted = jnp.where(is_best | m.is_stale, 0, nodes.noted)

    def _adapt_weights(self) -> None:
        m = self.m

        def adapted(weight: Array, broken: Array) -> Array:
            drift = self.task.tuning.weight_drift * (_FEASIBLE_SHARE - (broken == 0))
            return jnp.clip(weight * (1 + drift), _MIN_WEIGHT, MAX_WEIGHT)

        m.load_weight = adapted(m.load_weight, m.overloaded)
        if self.rules.minimise_longest is None:
            m.time_weight = adapted(m.time_weight, m.overdue)
        else:  # No plan stays below the target for the longest route, so the weight sweeps up.
            starts_over = (m.time_weight > _SWEEP_END) & (m.overdue == 0)
            grown = jnp.minimum(m.time_weight * _SWEEP_GROWTH, MAX_WEIGHT)
            m.time_weight = jnp.where(starts_over, 1, grown)
