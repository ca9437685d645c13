"""Work orders for crews that stay out: the policy's rounds, fitted, priced and put into words."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from maintlog.core.policy import Policy
from maintlog.dispatch import Network
from maintlog.fleet.inputs.clock import Clock
from maintlog.fleet.inputs.crews import Crew
from maintlog.fleet.inputs.jobs import Request
from maintlog.fleet.orders.changes import LastPlan, day_of
from maintlog.fleet.orders.explaining import ChangeExplainer
from maintlog.fleet.orders.fitting import Fitter
from maintlog.fleet.orders.progress import Progress, time_of
from maintlog.fleet.orders.projection import Outlook, project_jobs
from maintlog.fleet.orders.results import TRAVEL, Change, DayOff, Down, Order, Route, Unassigned
from maintlog.fleet.orders.writing import OrderWriter
from maintlog.io.spreadsheets.dates import SECONDS


class Issued(NamedTuple):
    """The fields of a `Plan` with these names, and the `record` that the next run starts from."""

    record: LastPlan
    down: list[Down]
    unassigned: list[Unassigned]
    changes: list[Change]
    days_off: list[DayOff]
    notes: list[str]
    routes: Sequence[Route] = ()


def make_orders(
    network: Network,
    policy: Policy,
    outlooks: Sequence[Outlook],
    crew: Crew,
    clock: Clock,
    look_ahead: int,
    requests: Sequence[Request],
    last: LastPlan,
) -> Issued:
    """The orders are by time, and each engineer has one for now."""
    progress = Progress(last, requests, [outlook.situation for outlook in outlooks], clock)
    journeys = _journeys_under_way(last, crew, network, clock)
    crew = _after(journeys, crew, network, clock)
    proposal = project_jobs(network, policy, outlooks, crew, look_ahead)
    commitments = progress.requests, progress.last.orders
    fitted = Fitter(network, outlooks, crew, clock, look_ahead, proposal, *commitments).fit()

    writer = OrderWriter(network, outlooks, crew, clock, look_ahead, fitted, progress, journeys)
    down = writer.down()
    down_names = {entry.asset for entry in down}
    orders = [order for engineer in range(len(crew.ids)) for order in writer.orders(engineer)]
    orders.sort(key=lambda order: (order.period, order.asset not in down_names))
    explain = ChangeExplainer(
        progress.requests, fitted.unassigned, network.positions, writer.absence, clock
    )
    record, changes = progress.last.followed_by(orders, clock.now, explain)
    days_off = _days_off(crew, clock, look_ahead)
    return Issued(record, down, fitted.unassigned, changes, days_off, progress.notes)


def _journeys_under_way(
    last: LastPlan, crew: Crew, network: Network, clock: Clock
) -> dict[int, Order]:
    """By the engineer's position, unless the crews put them elsewhere or say when they are free."""
    if clock.now is None:
        return {}
    positions = {name: position for position, name in enumerate(crew.ids)}
    journeys = {}
    for order in last.orders:
        engineer = positions.get(order.engineer)
        if order.action != TRAVEL or engineer is None or order.asset not in network.positions:
            continue
        here = network.assets[crew.location[engineer]].name
        is_elsewhere = crew.is_placed and here not in (order.origin, order.asset)
        is_now = time_of(order.start, clock) < clock.now <= time_of(order.end, clock)
        if is_now and not is_elsewhere and not crew.busy[engineer]:
            journeys[engineer] = order
    return journeys


def _after(journeys: dict[int, Order], crew: Crew, network: Network, clock: Clock) -> Crew:
    """The crew, with each traveller at their destination and busy until they get there."""
    location, busy = crew.location.copy(), crew.busy.copy()
    for engineer, order in journeys.items():
        location[engineer] = network.positions[order.asset]
        busy[engineer] = clock.periods_until(np.array(time_of(order.end, clock)))
    return crew._replace(location=location, busy=busy)


def _days_off(crew: Crew, clock: Clock, look_ahead: int) -> list[DayOff]:
    if not clock.dated or clock.now is None:
        return []
    times = clock.now + np.arange(0, look_ahead * clock.period * clock.unit, SECONDS["d"])
    usual, on_leave = crew.attendance(times, clock)
    return [
        DayOff(
            engineer=crew.ids[engineer],
            day=str(day_of(clock.show(times[day]))),
            reason="leave" if usual[engineer, day] else "day off",
        )
        for engineer, day in np.argwhere(on_leave | ~usual)
    ]
