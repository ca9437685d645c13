"""The errors that maintlog raises on purpose, and the wording of their messages."""

from collections.abc import Sequence


class InputError(ValueError):
    """A file, setting or argument cannot be used. The message names it and the cause."""


class DivergedError(ArithmeticError):
    """Training met a loss or a weight that is not finite."""


def check_range(name: str, value: float, least: float, most: float) -> None:
    """Refuses an argument outside `least` to `most`, and NaN."""
    if not least <= value <= most:
        raise InputError(f"{name} must be from {least:,} to {most:,}, not {value:,}")


def check_seed(seed: int) -> None:
    """Refuses a seed that does not fit a signed 32-bit word."""
    check_range("the seed", seed, 0, 2**31 - 1)


def listing(names: Sequence[str], most: int = 10) -> str:
    """The first few names, and how many more there are."""
    shown = ", ".join(names[:most])
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown
