"""Assets with several parts: tables with a row for each, and visits that serve more than one."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from maintlog.core.environment import Step
from maintlog.core.errors import listing
from maintlog.dispatch.problem.environment import Maintenance, Params, State
from maintlog.dispatch.wear.degradation import FAILED
from maintlog.io.spreadsheets.tables import Table


class Component(NamedTuple):
    """One `name`, `among` all that are planned."""

    name: str
    among: Sequence[str]

    def rows(self, table: Table) -> Table:
        """Those that name it; and for an asset with no such row, the one that names none."""
        if "component" not in table.columns:
            return table
        named, assets = np.array(table.text("component")), np.array(table.text("asset"))
        if others := sorted({*named.tolist()} - {"", *self.among}):
            table.note(f"not used, as only {listing(self.among)} are planned: {listing(others)}")
        own = named == self.name
        return table.where(own | ((named == "") & ~np.isin(assets, assets[own])))


@dataclasses.dataclass(frozen=True)
class SharedVisits(Maintenance):
    """Each of the `M` assets is a part of a machine, which the `site` of a `Prognosis` gives.

    To pick a part that is no periods away is to repair it at once. If it is another machine's, the
    short journey is charged as one period's.
    """

    def step(self, params: Params, state: State, action: Array, key: Array) -> Step:
        seen, site = state.full, params.degradation.model.site
        here, parts = seen.location, len(seen.status)
        target = jnp.minimum(action, parts - 1)
        is_move = (seen.busy == 0) & (action < parts) & (action != here)
        at_once = is_move & (params.travel[here, target] == 0)
        arrived = state._replace(full=seen._replace(location=jnp.where(at_once, target, here)))
        step = super().step(params, arrived, jnp.where(at_once, parts, action), key)

        fares = params.travel_cost * jnp.sum(at_once & (site[target] != site[here]))
        part_is_down = (seen.status >= FAILED) | step.info.begun
        machine_is_down = jnp.zeros(parts, bool).at[site].max(part_is_down)
        ledger = step.info._replace(
            travel=step.info.travel + fares, assets_down=machine_is_down.sum()
        )
        return step._replace(reward=step.reward - fares, info=ledger)
