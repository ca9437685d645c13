"""Joins the components' networks into one, in which each part of each asset is visited."""

import dataclasses
import functools
from collections.abc import Sequence

import jax
import numpy as np

from maintlog.dispatch import Maintenance, Network
from maintlog.dispatch.problem.components import SharedVisits
from maintlog.dispatch.wear.recorded import Prognosis, Rule
from maintlog.io.config import as_dict, validate
from maintlog.rul import Components

_SHORT_JOURNEY = 0.5  # Of a period, which leaves time for a repair in the same one.


def label(asset: str, component: str | None) -> str:
    """What to call an asset, or one of its parts."""
    return f"{asset} ({component})" if component else asset


@dataclasses.dataclass(frozen=True)
class PartsNetwork(Network):
    """Its assets are parts, by component and then by machine. Each is named after its machine.

    Attributes:
        components: What each part is.
    """

    components: tuple[str, ...] = ()

    @functools.cached_property
    def names(self) -> list[str]:
        return list(map(label, (asset.name for asset in self.assets), self.components))

    @functools.cached_property
    def site(self) -> np.ndarray:
        """`int32[M]`: the same number for the parts of one machine."""
        machines = [asset.name for asset in self.assets]
        return np.unique(machines, return_inverse=True)[1].astype(np.int32)

    @functools.cached_property
    def positions(self) -> dict[str, int]:
        """A machine's name stands for one of its parts, as the place of an engineer."""
        by_machine = {asset.name: index for index, asset in enumerate(self.assets)}
        return by_machine | {name: index for index, name in enumerate(self.names)}

    @functools.cached_property
    def travel_times(self) -> np.ndarray:
        """It takes no period to get to another part of a machine, or to make a short journey."""
        is_near = self._distances() / self.speed <= _SHORT_JOURNEY
        is_near |= self.site[:, None] == self.site
        return np.where(is_near, 0, self._travel_at_speed()).astype(np.int32)


def join_networks(networks: Components[Network]) -> Network:
    """They must share their crew and their speed."""
    first = next(iter(networks.values()))
    if not any(networks):
        return first
    assets = [asset for network in networks.values() for asset in network.assets]
    components = [name for name, network in networks.items() for _ in network.assets]
    fields = as_dict(first) | {"assets": assets, "components": components}
    return validate(PartsNetwork, fields, "the sites' parts")


def component_rows(network: Network) -> dict[str, np.ndarray]:
    """The indices of each component's parts; without components, of all assets."""
    if not isinstance(network, PartsNetwork):
        return {"": np.arange(len(network.assets))}
    components = np.array(network.components)
    return {name: np.flatnonzero(components == name) for name in dict.fromkeys(network.components)}


def environment(network: Network) -> Maintenance:
    """That in which the network is played."""
    return SharedVisits() if isinstance(network, PartsNetwork) else Maintenance()


def join_prognoses(network: Network, prognoses: Sequence[Prognosis]) -> Prognosis:
    """From one for each component, with tables that have a row for each part."""
    if not isinstance(network, PartsNetwork):
        return prognoses[0]
    times = max((prognosis.times for prognosis in prognoses), key=lambda times: float(times[-1]))

    def by_part(prognosis: Prognosis) -> Prognosis:
        def rows(table: np.ndarray) -> np.ndarray:
            return np.broadcast_to(table, (len(prognosis.worth), *np.shape(table)[1:]))

        return prognosis._replace(
            failure_cdf=rows(_at_times(prognosis, times)),  # type: ignore[arg-type]
            risk=rows(prognosis.risk),  # type: ignore[arg-type]
            pace=rows(prognosis.pace),  # type: ignore[arg-type]
            rule=Rule._make(map(rows, prognosis.rule)),  # type: ignore[arg-type]
        )

    joined = jax.tree.map(lambda *tables: np.concatenate(tables), *map(by_part, prognoses))
    return joined._replace(times=times, site=network.site)


def _at_times(prognosis: Prognosis, times: jax.Array) -> np.ndarray:
    """Its `failure_cdf`, interpolated linearly, and held after its last time."""
    own = np.asarray(prognosis.times)
    before, share = np.divmod(np.interp(times, own, np.arange(len(own))), 1)
    table, before = np.asarray(prognosis.failure_cdf), before.astype(int)
    earlier, later = table[..., before], table[..., np.minimum(before + 1, len(own) - 1)]
    return earlier + share.astype(np.float32) * (later - earlier)
