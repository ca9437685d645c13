"""Which crews may serve each stop, by their skills and by pins."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from maintlog.core.errors import InputError
from maintlog.routing.problem.crews import Crews
from maintlog.routing.problem.stops import Stops

_SEPARATOR = r"\s*[;,|]\s*"


def allowed_crews(stops: Stops, crews: Crews) -> np.ndarray | None:
    """`bool[n, K]`, or None if every crew may serve every stop."""
    masks = [] if stops.allowed is None else [stops.allowed]
    if stops.skills and crews.skills:
        masks.append(has_skills(stops.skills, crews.skills))
    if stops.pins and stops.crews:
        masks.append(_is_pinned(stops, stops.pins, crews))
    allowed = np.all(masks, axis=0)
    return None if allowed.all() else allowed


def has_skills(needed: Sequence[str], held: Sequence[str]) -> np.ndarray:
    """`bool[needed, held]`, from texts that list skills.

    Spaces part skills too, unless some cell has a separator: names may then hold spaces.
    """
    has_separators = any(re.search(_SEPARATOR, text) for text in (*needed, *held))
    separator = _SEPARATOR if has_separators else r"\s+"
    skills = {text: set(re.split(separator, _plain(text))) - {""} for text in {*needed, *held}}
    able = {text: [skills[text] <= skills[own] for own in held] for text in set(needed)}
    return np.array([able[text] for text in needed])


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).strip().casefold()


def _is_pinned(stops: Stops, pins: Sequence[str], crews: Crews) -> np.ndarray:
    """A stop without a pin is open to all, and one with several names to each of them."""
    ids = list(map(str, crews.ids))
    allowed = np.ones((len(stops), len(ids)), bool)
    for stop, pin in enumerate(pins):
        if not pin:
            continue
        names = [pin] if pin in ids else re.split(_SEPARATOR, pin)
        if unknown := [name for name in names if name not in ids]:
            raise InputError(
                f"{stops.origin}: stop {stops.ids[stop]!r} is pinned to {unknown[0]!r}, "
                "who is not among the crews"
            )
        allowed[stop] = np.isin(ids, names)
    return allowed
