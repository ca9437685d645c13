"""The exhaustive search over orders of a few visits, which TMH and the planner share."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array


class Visit(NamedTuple):
    """One position of many orders at once.

    Attributes:
        asset: The asset at that position.
        made: Whether it is visited. One that is passed over takes no time.
        arrival: When the engineer would be there.
    """

    asset: Array
    made: Array
    arrival: Array


def all_orders(assets: Array) -> Array:
    """`[n, n!]`: every order of `[n]` assets as a column. The first is the order given."""
    return assets[np.array(list(itertools.permutations(range(len(assets))))).T]


def likely_repair_time(risk: Array, pm_time: Array, cm_time: Array) -> Array:
    """The duration of the likelier kind of repair, for assets failed with chance `risk`."""
    return jnp.where(risk > 0.5, cm_time, pm_time)


def timetable(
    travel: Array,
    orders: Array,
    place: Array,
    time: Array,
    is_wanted: Callable[[Array], Array],
    repair_time: Callable[[Array, Array], Array],
) -> list[Visit]:
    """Follows many orders of visits at once, repairing each asset on arrival.

    The loop is unrolled, as orders are short and XLA can then fuse the caller's costs into it.

    Args:
        travel: `[M, M]` times.
        orders: `[n, ...]` assets, by position.
        place: Where the engineer sets out from. It broadcasts against a row of `orders`.
        time: When they set out, which broadcasts in the same way.
        is_wanted: Says of assets whether to visit them.
        repair_time: Gives the duration of repairs, from their assets and their starts.

    Returns:
        The `n` visits, in order.
    """
    visits = []
    for asset in orders:
        made = is_wanted(asset)
        arrival = time + travel[place, asset]
        visits.append(Visit(asset, made, arrival))
        time = jnp.where(made, arrival + repair_time(asset, arrival), time)
        place = jnp.where(made, asset, place)
    return visits
