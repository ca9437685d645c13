"""Where the assets stand and what they cost, as a dispatch network."""

import dataclasses

import numpy as np

from maintlog.core.environment import Level
from maintlog.core.errors import InputError
from maintlog.core.policy import Policy
from maintlog.dispatch import Network, load_policy, make_params
from maintlog.dispatch.problem.network import Asset
from maintlog.dispatch.problem.network_files import read_assets
from maintlog.dispatch.timing import renewal as timing
from maintlog.io.config import as_dict, validate
from maintlog.io.files import PathLike
from maintlog.io.spreadsheets.tables import Source, describe, natural

_LONG_RUN_DISCOUNT = 0.9999  # So near 1 that a plan minimises the cost per period.
_BOUNDLESS_SPEED = 1e300  # Every journey then takes the least time, which is one period.
_HEALTHY_SHARE, _ALERT_SHARE = 0.85, 0.15  # Of a life, in the nominal chain.


def load_sites(source: Source, speed: float | None, travel_cost: float) -> Network:
    """Without a `speed`, every journey takes one period. How the assets wear is left open."""
    # In order of name, so that the order of the rows cannot break a tie.
    assets = sorted(read_assets(source, wearing=False), key=lambda asset: natural(asset.name))
    if speed is None:
        assets, speed = list(map(_with_a_place, assets)), _BOUNDLESS_SPEED
    fields = {
        "assets": assets,
        "speed": speed,
        "discount": _LONG_RUN_DISCOUNT,
        "travel_cost": travel_cost,
    }
    return validate(Network, fields, describe(source))


def speed_notes(speed: float | None) -> list[str]:
    """Says what is assumed without a speed."""
    return ["without --speed, every journey takes one period"] if speed is None else []


def staffed(sites: Network, engineers: int, mean_life: float) -> Network:
    """With a crew, and a nominal chain of that mean life, by which policies set their horizons."""
    advance = tuple(min(1 / (share * mean_life), 1) for share in (_HEALTHY_SHARE, _ALERT_SHARE))
    assets = [as_dict(dataclasses.replace(asset, advance=advance)) for asset in sites.assets]
    fields = as_dict(sites) | {"assets": assets, "engineers": engineers}
    return validate(Network, fields, "the crew")


def repair_costs(network: Network) -> tuple[np.ndarray, np.ndarray]:
    """`[M]`: a renewal's whole cost and a failure's premium, with a usual journey to each."""
    params = make_params(network, degradation="unused")
    journey = timing.usual_journey(params.travel)
    return timing.repair_costs(params, journey, params.travel_cost * journey)


def planning_policy(source: Policy | PathLike, network: Network) -> Policy:
    """Loads a dispatch policy, and refuses one that does not go by forecasts."""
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
