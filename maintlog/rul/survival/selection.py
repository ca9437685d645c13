"""Sorts the inputs into gauges, counters, attributes, and those that are left out."""

from typing import NamedTuple

import numpy as np

from maintlog.rul.data import large
from maintlog.rul.data.faults import Limits
from maintlog.rul.data.lives import Lives
from maintlog.rul.features import sensors
from maintlog.rul.features.conditions import find_conditions


class Selection(NamedTuple):
    """The inputs that the default model reads.

    Attributes:
        needed: Their indices among all inputs. Some only identify the operating condition.
        gauges: The indices, among the `needed`, of useful sensors that move at most readings.
        counters: Those of the other sensors, such as counters and alarm codes.
    """

    needed: np.ndarray
    gauges: np.ndarray
    counters: np.ndarray


def select_inputs(lives: Lives, limits: tuple[Limits, ...], span: float) -> Selection:
    """From readings without faults. `span` is a typical life's length."""
    varying = lives.varying()
    continuous = np.array([one.continuous for one in limits], bool)
    differs_between_units = np.fmax.reduce(lives.values) > np.fmin.reduce(lives.values)
    attributes = ~varying & differs_between_units

    gauges = np.zeros(len(varying), bool)
    identifies_condition = np.zeros(len(varying), bool)
    if (varying & continuous).any():
        conditions = find_conditions(lives, span)
        identifies_condition = np.array(conditions.telling) > 0
        # A column that steps with the operating condition is no counter.
        continuous |= identifies_condition
        candidates = np.flatnonzero(varying & continuous)
        sample = large.sample(lives)
        scores = conditions.standardise(sample.values, candidates)
        gauges[candidates] = sensors.informative(scores, sample.life)
        gauges[candidates] |= sensors.unusual_before_failure(scores, sample)
        identifies_condition &= gauges.any()

    counters = varying & ~continuous
    needed = np.flatnonzero(attributes | counters | gauges | identifies_condition)
    return Selection(needed, np.flatnonzero(gauges[needed]), np.flatnonzero(counters[needed]))
