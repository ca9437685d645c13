"""Units of time, length and money, as headings, cells and flags state them."""

import re
from typing import NamedTuple, TypeAlias

from maintlog.core.errors import InputError

CURRENCIES = (
    *("eur", "usd", "gbp", "chf", "jpy", "cny", "inr", "cad", "aud", "nzd", "sek", "nok", "dkk"),
    *("pln", "czk", "huf", "brl", "mxn", "zar", "krw", "€", "$", "£", "¥", "₹"),
)
"""In lower case."""

_SYMBOLS = {"€": "eur", "$": "usd", "£": "gbp", "¥": "jpy", "₹": "inr"}
_MULTIPLES = {"": 1, "k": 1e3, "t": 1e3, "m": 1e6}  # As in kEUR, and the German TEUR.
_SIZES = {
    "time": {
        "ms": 1e-3,
        "s sec secs second seconds": 1,
        "min mins minute minutes": 60,
        "h hr hrs hour hours": 3600,
        "d day days": 86_400,
        "w wk week weeks": 604_800,
        "month months": 2_629_800,
        "y yr yrs year years": 31_557_600,
    },
    "length": {
        "ft feet": 0.3048,
        "m metre metres meter meters": 1,
        "km kilometre kilometres kilometer kilometers": 1000,
        "mi mile miles": 1609.344,
        "nmi": 1852,
    },
}
_SPEEDS = {"kph": "km/h", "kmh": "km/h", "mph": "mi/h", "kn": "nmi/h", "knots": "nmi/h"}
_NUMBER = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?"
_CLOCK = r"(\d+):([0-5]\d)(?::([0-5]\d))?"


def currency_code(name: str) -> str:
    """The code of one of `CURRENCIES`, in lower case."""
    return _SYMBOLS.get(name, name.casefold())


class Term(NamedTuple):
    """One dimension of a unit.

    Attributes:
        power: 1, or -1 below the line.
        size: In seconds, metres or single units of the currency.
        currency: Its code, for money.
    """

    power: int
    size: float
    currency: str = ""


_TERMS = {
    name: (dimension, Term(1, size))
    for dimension, sizes in _SIZES.items()
    for names, size in sizes.items()
    for name in names.split()
} | {
    prefix + name: ("money", Term(1, size, currency_code(name)))
    for name in CURRENCIES
    for prefix, size in _MULTIPLES.items()
}


def terms(unit: str) -> dict[str, Term] | None:
    """The `time`, `length` and `money` in a unit such as `km/h` or `/6h`; None if it is unknown."""
    text = unit.strip().casefold().removeprefix("in ")
    above, *below = re.split(r"/|\bper\b", _SPEEDS.get(text, text))
    found = {}
    for power, part in [(1, above), *((-1, part) for part in below)]:
        if power == 1 and not part.strip():
            continue
        match = re.fullmatch(r"(\d+\.?\d*)?(\D+)", part.replace(" ", ""))
        if not match or match[2] not in _TERMS or _TERMS[match[2]][0] in found:
            return None
        dimension, term = _TERMS[match[2]]
        found[dimension] = Term(power, term.size * float(match[1] or 1), term.currency)
    return found or None


def factor(unit: str, target: str) -> float:
    """What turns a number in `unit` into one in `target`.

    A dimension that only one of them states is left alone: `/h` to `km/min` divides by 60.

    Raises:
        InputError: If they do not measure the same thing.
    """
    ours, theirs = terms(unit) or {}, terms(target) or {}
    pairs = [(ours[dimension], theirs[dimension]) for dimension in ours.keys() & theirs.keys()]
    if not pairs or any((a.power, a.currency) != (b.power, b.currency) for a, b in pairs):
        raise InputError(f"{unit} cannot be converted to {target}")
    product = 1.0
    for given, wanted in pairs:
        product *= (given.size / wanted.size) ** given.power
    return product


def show_seconds(seconds: float) -> str:
    """A length of time in the largest unit that measures it, as in `1d` or `90min`."""
    name = next((name for name in ("d", "h", "min") if not seconds % _TERMS[name][1].size), "s")
    return f"{seconds / _TERMS[name][1].size:.12g}{name}"


class Quantity(NamedTuple):
    """A number, and its unit as it was written, which is empty for a bare number."""

    value: float
    unit: str = ""

    def to(self, target: str) -> float:
        """The value in that unit. A bare number is in it already."""
        return self.value * factor(self.unit, target) if self.unit else self.value


Amount: TypeAlias = float | str
"""A number, or text with its unit: `8h`, `50/h`, `30 mph`, `0:45`."""


def quantity(given: Amount, name: str = "the amount") -> Quantity:
    """Reads an `Amount`. `H:MM` is a time in hours and minutes. `name` is for the message."""
    if not isinstance(given, str):
        return Quantity(float(given))
    text = given.strip()
    if clock := re.fullmatch(_CLOCK, text):
        hours, minutes, seconds = (int(part or 0) for part in clock.groups())
        return Quantity(60 * hours + minutes + seconds / 60, "min")
    match = re.fullmatch(rf"(?i)({_NUMBER}|inf|nan)\s*(\D.*)?", text)
    if not match or (match[2] and not terms(match[2])):
        raise InputError(f"{name} must be a number, perhaps with a unit (8h, 50/h), not {given!r}")
    return Quantity(float(match[1]), match[2] or "")
