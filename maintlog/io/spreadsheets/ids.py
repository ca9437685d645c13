"""Assets' ids: their order, and spellings that can only be slips."""

import re
from collections.abc import Iterable

from maintlog.core.errors import InputError

ASSET_HEADINGS = (
    *("asset", "asset id", "assetnum", "equipment", "equipment id", "machine", "machine id"),
    *("turbine", "turbine id", "device", "device id"),
)
"""Those that can only be of assets' ids. `Unit` may head a plant's, or those of measurement."""

COMPONENT_HEADINGS = ("component", "comp", "component id", "part", "subsystem", "object part")

_SORTED_DIGITS = 20  # Numbers in ids are padded to this length, so that they sort as text.
_IDLE_ZEROS = re.compile(r"(?<![\d.])0+(?=\d)|(?<=\d)\.0+$")


def natural(name: str) -> tuple[str, str]:
    """A key by which ids sort, with the numbers in them as numbers."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(_SORTED_DIGITS), name), name


def spelt_alike(ours: Iterable[str], theirs: Iterable[str]) -> tuple[str, str] | None:
    """One of each that differ only in case or in zeros, as `wt6` and `WT06`, or `1` and `1.0`."""

    def key(name: str) -> str:
        return _IDLE_ZEROS.sub("", name.casefold())

    by_key = {key(name): name for name in theirs}
    pairs = ((name, by_key.get(key(name), name)) for name in ours)
    return next((pair for pair in pairs if pair[0] != pair[1]), None)


def refuse_lookalikes(
    origin: str, ids: Iterable[str], other_origin: str, other_ids: Iterable[str]
) -> None:
    """Refuses an asset that two tables spell differently, which would be taken for two."""
    if alike := spelt_alike(ids, other_ids):
        raise InputError(
            f"{origin}: {alike[0]!r} differs only in case or zeros from {alike[1]!r} in "
            f"{other_origin}; spell one asset one way"
        )
