"""Where the assets stand and what they cost, as a dispatch network."""

import dataclasses

from maintlog.dispatch.problem.network import Network
from maintlog.dispatch.problem.network_files import read_assets
from maintlog.io.config import as_dict, validate
from maintlog.io.spreadsheets.tables import Source, describe, natural

_LONG_RUN = 0.9999  # A discount so near 1 that a plan minimises the cost per period.


def load_sites(source: Source, speed: float | None, travel_cost: float) -> Network:
    """Without a `speed`, every journey takes one period. How the assets wear is left open."""
    # In order of name, so that the order of the rows cannot break a tie.
    assets = sorted(read_assets(source, wearing=False), key=lambda asset: natural(asset.name))
    if speed is None:
        values: dict = {"travel": [[int(start is not end) for end in assets] for start in assets]}
    else:
        values = {"speed": speed}
    fields = {"assets": assets, "discount": _LONG_RUN, "travel_cost": travel_cost}
    return validate(Network, fields | values, describe(source))


def staffed(sites: Network, engineers: int, life: float) -> Network:
    """With a crew, and with lives of about that length, from which policies take their pace."""
    advance = (min(1 / (0.85 * life), 1), min(1 / (0.15 * life), 1))
    assets = [as_dict(dataclasses.replace(asset, advance=advance)) for asset in sites.assets]
    values = as_dict(sites) | {"assets": assets, "engineers": engineers}
    return validate(Network, values, "the crew")
