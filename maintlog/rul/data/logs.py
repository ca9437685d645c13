"""All of a fleet's logs together: events, failures, renewals and alarms."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from maintlog.core.errors import InputError, listing
from maintlog.io.spreadsheets.dates import SECONDS
from maintlog.io.spreadsheets.ids import refuse_lookalikes, spelt_alike
from maintlog.io.spreadsheets.tables import describe
from maintlog.rul.data.alarms import Alarms, read_alarms
from maintlog.rul.data.events import FAILURE, RENEWAL, REPAIR, Entry, Events, pair_entries
from maintlog.rul.data.work_orders import MOST_COMPONENTS, LogClock, read_entries

if TYPE_CHECKING:
    from maintlog.rul.data.readings import Layout


class Logs(NamedTuple):
    """What the logs of a `Layout` hold.

    Attributes:
        origin: What to call those of events in a message; empty if there are none.
        entries: The rows of those.
        alarms: None without such a log.
        assets: The ids in each log, by its name.
        clock: That of all their times.
    """

    origin: str
    entries: list[Entry]
    alarms: Alarms | None
    assets: list[tuple[str, set[str]]]
    clock: LogClock

    @property
    def components(self) -> set[str]:
        """Those that any entry names."""
        return {entry.component for entry in self.entries} - {""}

    @property
    def day(self) -> float:
        """The length of one on their clock, or 1 where times are numbers."""
        return SECONDS["d"] if self.clock.dated else 1

    def events(self, component: str) -> Events | None:
        """Those of one component, with the renewals of whole assets; or for none, of them all."""
        if not self.origin:
            return None
        own = (one for one in self.entries if not component or one.component in (component, ""))
        return pair_entries(self.origin, own, self.day)

    def visits(self) -> dict[str, list[float]]:
        """By asset, the rising times at which any work on it was finished."""
        times: dict[str, list[float]] = {}
        for entry in self.entries:
            if not np.isnan(entry.finish):
                times.setdefault(entry.asset, []).append(entry.finish)
        return {asset: sorted(own) for asset, own in times.items()}

    def check_ids(self, origin: str, names: Sequence[str] | np.ndarray) -> None:
        """Refuses an asset that a log spells otherwise than this table does."""
        for log, assets in self.assets:
            refuse_lookalikes(log, sorted(assets), origin, names)


def read_logs(layout: "Layout", clock: LogClock) -> Logs:
    """Their times must be of the kind that `clock` knows of."""
    sources = ((layout.events, None), (layout.failures, FAILURE), (layout.renewals, RENEWAL))
    by_log: list[tuple[str, list[Entry]]] = []
    for source, meaning in sources:
        if source is not None:
            entries, clock = read_entries(source, meaning, layout.kinds, clock)
            by_log.append((describe(source), entries))
    _check_components(by_log)
    assets = [(log, {entry.asset for entry in entries}) for log, entries in by_log]
    alarms = None
    if layout.alarms is not None:
        alarms, clock = read_alarms(layout.alarms, clock)
        assets.append((alarms.origin, set(alarms.assets)))
    logs = Logs(
        origin=" and ".join(dict.fromkeys(log for log, _ in by_log)),
        entries=[entry for _, entries in by_log for entry in entries],
        alarms=alarms,
        assets=assets,
        clock=clock,
    )
    for log, names in assets:
        logs.check_ids(log, sorted(names))
    return logs


def _check_components(by_log: list[tuple[str, list[Entry]]]) -> None:
    named = sorted({entry.component for _, entries in by_log for entry in entries} - {""})
    if not named:
        return
    origin = by_log[0][0]
    way_out = "To take each asset as a whole, give --column ignore=HEADING"
    if len(named) > MOST_COMPONENTS:
        raise InputError(
            f"{origin}: more than the limit of {MOST_COMPONENTS} components. {way_out}"
        )
    if alike := spelt_alike(named, named):
        raise InputError(
            f"{origin}: the components {alike[0]!r} and {alike[1]!r} must be spelt alike"
        )
    for log, entries in by_log:
        for entry in entries:
            if not entry.component and (entry.is_failure or entry.meaning == REPAIR):
                raise InputError(
                    f"{log}: line {entry.line}: does not say which component it is of, among "
                    f"{listing(named)}. {way_out}"
                )
