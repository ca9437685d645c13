"""When each asset failed or was renewed. A failure and its repair are one event."""

import collections
import itertools
import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from maintlog.rul.data.lives import LastEvent

FAILURE, CORRECTIVE, REPAIR, RENEWAL, PREVENTIVE = (
    "failure",
    "corrective",
    "repair",
    "renewal",
    "preventive",
)
"""What an entry may mean. The first two are failures, and all but the first make an asset good."""

PROMPT_DAYS = 7
"""Any work within so many days, or time units, of a failure is its repair."""

# So is work within these shares of the usual time between failures, if it is called a repair or if
# it is not. After longer, the asset has run again, and its repair was not logged.
_REPAIR_SHARE, _RENEWAL_SHARE = 0.5, 0.1


class Entry(NamedTuple):
    """One row of a log. Times are as in the file; dates are seconds since 1970.

    Attributes:
        time: That of the failure, or else of the work.
        meaning: One of `FAILURE` to `PREVENTIVE`.
        finish: When the asset was made good; NaN if the row does not say so.
        asset: Its id.
        component: Empty for the whole asset.
        line: In the file.
    """

    time: float
    meaning: str
    finish: float
    asset: str
    component: str
    line: int

    @property
    def is_failure(self) -> bool:
        return self.meaning in (FAILURE, CORRECTIVE)


class Events(NamedTuple):
    """Ends of lives, in order of time.

    Attributes:
        origin: What to call the log in a message.
        assets: Whose each event is.
        time: As in the file; dates are seconds since 1970.
        failure: Whether the life ended in one.
        restored: When the asset was made good. NaN if the log does not say, and infinite if it is
            known to be still down.
        lines: Each event's line in the log.
    """

    origin: str
    assets: np.ndarray
    time: np.ndarray
    failure: np.ndarray
    restored: np.ndarray
    lines: np.ndarray

    @property
    def next_birth(self) -> np.ndarray:
        """When the next life begins."""
        return np.fmax(self.time, self.restored)

    def until(self, moment: float) -> "Events":
        """What was known then."""
        known = self._replace(restored=np.where(self.restored <= moment, self.restored, np.nan))
        return Events(self.origin, *(column[self.time <= moment] for column in known[1:]))

    def latest(self) -> dict[str, LastEvent]:
        """Each asset's last failure, or its last repair or renewal if that is later."""
        down = ~np.isfinite(self.restored)
        times = np.where(down, self.time, self.restored)
        return dict(zip(self.assets, map(LastEvent, times.tolist(), down.tolist()), strict=True))

    def by_asset(self) -> dict[str, list[int]]:
        """The indices of each asset's events."""
        indices: dict[str, list[int]] = {}
        for index, asset in enumerate(self.assets):
            indices.setdefault(asset, []).append(index)
        return indices


def pair_entries(origin: str, entries: Iterable[Entry], day: float) -> Events:
    """Joins each failure with its repair, and with whatever else is logged while it is down.

    Args:
        origin: What to call the log in a message.
        entries: Of one component, or of whole assets.
        day: The length of one on the log's clock, or 1 where times are numbers.
    """
    ordered = sorted(entries, key=lambda one: (one.time, one.asset, not one.is_failure))
    usual = _time_between_failures(ordered)
    prompt = PROMPT_DAYS * day
    if math.isfinite(usual):
        prompt = max(prompt, _RENEWAL_SHARE * usual)
    longest_wait = {
        **dict.fromkeys((CORRECTIVE, REPAIR), max(prompt, _REPAIR_SHARE * usual)),
        **dict.fromkeys((FAILURE, RENEWAL), prompt),
        PREVENTIVE: 0,
    }

    events: list[Entry] = []
    last_of: dict[str, int] = {}
    for entry in ordered:
        last = events[last_of[entry.asset]] if entry.asset in last_of else None
        if last and _is_part_of(last, entry, longest_wait[entry.meaning]):
            finish = float(np.fmax(last.finish, entry.finish))
            events[last_of[entry.asset]] = last._replace(finish=finish)
        else:
            last_of[entry.asset] = len(events)
            events.append(entry)
    return Events(
        origin=origin,
        assets=np.array([event.asset for event in events], object),
        time=np.array([event.time for event in events], float),
        failure=np.array([event.is_failure for event in events], bool),
        restored=np.array([event.finish for event in events], float),
        lines=np.array([event.line for event in events], int),
    )


def _is_part_of(event: Entry, entry: Entry, longest_wait: float) -> bool:
    if entry.time == event.time or entry.time <= event.finish:
        return True
    repairs_it = math.isnan(event.finish) and not math.isnan(entry.finish)
    return repairs_it and entry.time - event.time <= longest_wait


def _time_between_failures(ordered: list[Entry]) -> float:
    """The median, for one asset; infinite if none has failed twice."""
    times = collections.defaultdict(list)
    for entry in ordered:
        if entry.meaning == FAILURE:
            times[entry.asset].append(entry.time)
    pairs = (pair for own in times.values() for pair in itertools.pairwise(own))
    gaps = [later - earlier for earlier, later in pairs if later > earlier]
    return float(np.median(gaps)) if gaps else math.inf
