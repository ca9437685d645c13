"""Where the assets stand and what they cost, as a dispatch network."""

import dataclasses

import numpy as np

from maintlog.core.environment import Level
from maintlog.core.errors import InputError
from maintlog.core.policy import Policy
from maintlog.dispatch import Network, load_policy, make_params
from maintlog.dispatch.problem.components import Component
from maintlog.dispatch.problem.network import Asset
from maintlog.dispatch.problem.network_files import read_assets
from maintlog.dispatch.timing import renewal as timing
from maintlog.fleet.inputs.parts import PartsNetwork, join_networks
from maintlog.io.config import as_dict, validate
from maintlog.io.files import PathLike
from maintlog.io.spreadsheets import units
from maintlog.io.spreadsheets.columns import split_unit
from maintlog.io.spreadsheets.ids import natural
from maintlog.io.spreadsheets.tables import Source, describe
from maintlog.io.spreadsheets.units import Amount
from maintlog.rul.data.lives import Components, Schema

_LONG_RUN_DISCOUNT = 0.9999  # So near 1 that a plan minimises the cost per period.
_BOUNDLESS_SPEED = 1e300  # Every journey then takes the least time, which is one period.
_HEALTHY_SHARE, _ALERT_SHARE = 0.85, 0.15  # Of a life, in the nominal chain.


def load_components(
    source: Source, speed: Amount | None, travel_cost: Amount, period: str, names: list[str]
) -> Components[Network]:
    """The sites of each of these components, with its own costs where the table gives any."""
    return Components(
        {
            name: load_sites(source, speed, travel_cost, period, component(name, names))
            for name in names
        }
    )


def component(name: str, names: list[str]) -> Component | None:
    """What tells a table's reader which rows are wanted; None where assets have no components."""
    return Component(name, names) if name else None


def load_sites(
    source: Source,
    speed: Amount | None,
    travel_cost: Amount,
    period: str = "",
    part: Component | None = None,
) -> Network:
    """Without a `speed`, every journey takes one period. How the assets wear is left open.

    Units in headings and amounts are converted to the `period`, as `period_length` gives it.
    """
    pace = units.quantity(_BOUNDLESS_SPEED if speed is None else speed, "the speed")
    above_the_line = (units.terms(pace.unit) or {}).get("length")
    length = f"{above_the_line.size}m" if above_the_line else ""
    assets = read_assets(source, wearing=False, period=period, length=length, component=part)
    # In order of name, so that the order of the rows cannot break a tie.
    assets.sort(key=lambda asset: natural(asset.name))
    if speed is None:
        assets = list(map(_with_a_place, assets))
    cost = units.quantity(travel_cost, "the travel cost")
    if (stated := pace.unit or cost.unit) and not period:
        raise InputError(
            f"{stated} cannot be converted, as the readings' times have no unit of time; give "
            "--speed and --travel-cost for each period"
        )
    fields = {
        "assets": assets,
        "speed": pace.to(f"{length if assets[0].lat is None else 'km'}/{period}"),
        "discount": _LONG_RUN_DISCOUNT,
        "travel_cost": cost.to(f"/{period}"),
    }
    return validate(Network, fields, describe(source))


def period_length(schema: Schema, period: float) -> str:
    """Such as `1d`, for a period of so many time units; empty if those are not known lengths."""
    name, stated = split_unit(schema.time)
    terms = units.terms(schema.time_unit or stated or name) or {}
    return units.show_seconds(terms["time"].size * period) if "time" in terms else ""


def speed_notes(speed: Amount | None, network: Network) -> list[str]:
    """Says what is assumed without a speed."""
    if speed is None and isinstance(network, PartsNetwork):
        return ["without --speed, every journey fits into the period of its repair"]
    return ["without --speed, every journey takes one period"] if speed is None else []


def staffed(sites: Network, engineers: int, mean_life: float) -> Network:
    """With a crew, and a nominal chain of that mean life, by which policies set their horizons."""
    advance = tuple(min(1 / (share * mean_life), 1) for share in (_HEALTHY_SHARE, _ALERT_SHARE))
    assets = [as_dict(dataclasses.replace(asset, advance=advance)) for asset in sites.assets]
    fields = as_dict(sites) | {"assets": assets, "engineers": engineers}
    return validate(Network, fields, "the crew")


def staffed_parts(
    sites: Components[Network], engineers: int, mean_lives: dict[str, float]
) -> Network:
    """All components in one network, each as `staffed` makes it."""
    networks = {name: staffed(own, engineers, mean_lives[name]) for name, own in sites.items()}
    return join_networks(Components(networks))


def repair_costs(network: Network) -> tuple[np.ndarray, np.ndarray]:
    """`[M]`: a renewal's whole cost and a failure's premium, with a usual journey to each."""
    params = make_params(network, degradation="unused")
    journey = timing.usual_journey(params.travel)
    charged = journey
    if isinstance(network, PartsNetwork):
        is_elsewhere = network.site[:, None] != network.site
        charged = timing.usual_journey(np.maximum(params.travel, is_elsewhere))
    return timing.repair_costs(params, journey, params.travel_cost * charged)


def planning_policy(source: Policy | PathLike, network: Network) -> Policy:
    """Loads a dispatch policy, and refuses one that does not go by forecasts."""
    if isinstance(network, PartsNetwork) and getattr(source, "name", source) != "scheduler":
        raise InputError("assets with components are planned by --policy scheduler alone")
    policy = load_policy(source, network)
    if policy.level != Level.MODEL:
        raise InputError(f"{policy.name}: does not plan on forecasts; use scheduler or planner")
    return policy


def _with_a_place(asset: Asset) -> Asset:
    """An asset without coordinates stands at the origin."""
    place = (asset.x, asset.y) if asset.lat is None else (asset.lat, asset.lon)
    if None in place:
        return dataclasses.replace(asset, x=0.0, y=0.0, lat=None, lon=None)
    return asset
