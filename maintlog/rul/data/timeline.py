"""Stands in for a sensor file where there are only logs: a row for each asset and period."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from maintlog.core.errors import InputError
from maintlog.io.spreadsheets import dates
from maintlog.io.spreadsheets.ids import natural
from maintlog.rul.data.cutting import Readings
from maintlog.rul.data.events import PROMPT_DAYS, Events
from maintlog.rul.data.lives import Schema
from maintlog.rul.data.logs import Logs
from maintlog.rul.data.strays import far_from_all

_WANTED_ROWS = 2_000_000  # With more, a row stands for several periods.
_MOST_ROWS = 20_000_000
# Where times are numbers that span less than the first, each asset gets at least so many rows.
_SHORTEST_SPAN, _LEAST_PERIODS = 20, 100
_SILENT_GAPS = 20  # An alarm log has ended once it is silent for so many of its mean gaps.


def make_timeline(
    logs: Logs,
    assets: Sequence[str],
    period: str | None,
    until: float | None,
    schema: Schema | None,
) -> tuple[Readings, Schema, str]:
    """Rows without sensors, through the time that the logs were kept.

    Args:
        logs: With at least one entry.
        assets: Any that the logs may not name.
        period: The time unit, where times are dates; by default a day.
        until: Now; by default the logs' last entry.
        schema: A model's, whose rows are then matched.

    Returns:
        The rows, their schema, and a note of the time that they span.
    """
    names = sorted({*assets, *(name for _, ids in logs.assets for name in ids)}, key=natural)
    start, now = _watched(logs)
    now = now if until is None else until
    if schema is None:
        time_unit = (period or "1d") if logs.clock.dated else ""
        schema = Schema("asset", "time", (), time_unit, time_is_age=False)
    spacing, phase = schema.timeline or _choose_rows(logs, schema, now - start, len(names))
    schema = dataclasses.replace(schema, timeline=(spacing, phase), zone=logs.clock.zone)

    origin = logs.origin or logs.assets[0][0]
    if now < start:
        raise InputError(f"{origin}: has no entry at or before the time of --as-of")
    # One row comes before the first entry. The last is now, and is of about a period.
    first, last = math.ceil((start - phase) / spacing) - 1, round((now - phase) / spacing)
    if (last - first) * len(names) > _MOST_ROWS:
        raise InputError(f"{origin}: more than the limit of {_MOST_ROWS:,} periods of all assets")
    times = np.append(phase + spacing * np.arange(first, last), now).round(9)
    rows = len(names) * len(times)
    readings = Readings(
        origin=origin,
        lines=np.zeros(rows, int),
        names=np.array(names, object),
        unit=np.repeat(np.arange(len(names)), len(times)),
        time=np.tile(times, len(names)),
        values=np.zeros((rows, 0)),
        label=np.full(rows, np.nan),
        flags=None,
    )
    watched = f"from {schema.show(start)} to {schema.show(now)}"
    return readings, schema, f"the logs are taken to cover all {len(names):,} assets {watched}"


def held_down(events: Events, now: float, day: float) -> Events:
    """With no readings to show it running, an asset stays down after its last failure.

    But where the log seldom has repairs, one is assumed after a week.
    """
    unrepaired = np.isnan(events.restored)
    logs_repairs = 2 * unrepaired.sum() < events.failure.sum()
    is_last = np.zeros(len(unrepaired), bool)
    is_last[[own[-1] for own in events.by_asset().values()]] = True
    down = unrepaired & is_last & (logs_repairs | (now - events.time <= PROMPT_DAYS * day))
    return events._replace(restored=np.where(down, np.inf, events.restored))


def _watched(logs: Logs) -> tuple[float, float]:
    """From the first alarm, or else the first failure, to the last entry that can be believed.

    Renewals often go back further than the other logs. They then only give the ages.
    """
    alarms = logs.alarms.time if logs.alarms else np.zeros(0)
    failures = np.array([entry.time for entry in logs.entries if entry.is_failure])
    work = np.array([entry.finish for entry in logs.entries if not math.isnan(entry.finish)])
    times = np.concatenate([alarms, failures, work])
    if logs.clock.dated:
        times = times[~far_from_all(times, _mean_gap(times))]
        alarms, failures = (one[np.isin(one, times)] for one in (alarms, failures))
    if len(alarms) > _SILENT_GAPS:
        silence = max(_SILENT_GAPS * _mean_gap(alarms), PROMPT_DAYS * logs.day)
        return alarms.min(), times[times <= alarms.max() + silence].max()
    signs = np.concatenate([alarms, failures])
    return (signs if len(signs) else times).min(), times.max()


def _mean_gap(times: np.ndarray) -> float:
    """Between successive times, as their middle half has it."""
    lower, upper = np.quantile(times, [0.25, 0.75])
    return 2 * (upper - lower) / len(times)


def _choose_rows(logs: Logs, schema: Schema, span: float, assets: int) -> tuple[float, float]:
    """The rows' spacing and phase. Days end at the hour at which most failures are logged."""
    spacing = schema.step * max(math.ceil(assets * span / schema.step / _WANTED_ROWS), 1)
    if not schema.time_unit and 0 < span < _SHORTEST_SPAN:
        spacing = 10.0 ** math.floor(math.log10(span / _LEAST_PERIODS))
    failures = np.array([entry.time for entry in logs.entries if entry.is_failure])
    phases, counts = np.unique((failures % spacing).round(9), return_counts=True)
    if 2 * counts.max(initial=0) > len(failures):
        return spacing, float(phases[counts.argmax()])
    zone = logs.clock.zone
    return spacing, -zone.offsets[-1] % min(spacing, dates.SECONDS["d"]) if zone else 0.0
