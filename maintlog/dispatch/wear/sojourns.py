"""How long an asset stays in a state, as hazards.

`hazards[a]` is the chance of leaving in the next period, after `a` whole periods in the state.
The last entry holds for all later ages, so a geometric stay is a single number.
"""

import dataclasses
from collections.abc import Sequence
from typing import Annotated, TypeAlias

import numpy as np
from annotated_types import Len

from maintlog.core.settings import Fraction, Positive, Settings

MOST_AGES = 5_000

_NEGLIGIBLE = 1e-9
_TAIL_LIVES = 25  # So many mean lives of a geometric tail leave less than the negligible chance.
_MOST_MISSING = 1e-3  # Of the total chance, from rounding in a file or from the limit on ages.
_FFT_DECIMALS = 15  # Beyond these a convolution's result is noise.


@dataclasses.dataclass(frozen=True)
class Distribution(Settings):
    """A stay that is not geometric: give `shape` and `scale`, or `pmf`.

    Attributes:
        shape: Of a discrete Weibull, which outlasts `t` periods with chance
            `exp(-(t / scale) ** shape)`.
        scale: Of that Weibull, in periods.
        pmf: The chances of staying 1, 2, ... periods.
    """

    shape: Positive | None = None
    scale: Positive | None = None
    pmf: Annotated[tuple[Fraction, ...], Len(1, MOST_AGES)] | None = None

    def __post_init__(self) -> None:
        given = (self.shape is not None, self.scale is not None, self.pmf is not None)
        if given not in ((True, True, False), (False, False, True)):
            raise ValueError("give shape and scale, or pmf")
        if self.pmf is not None and abs(sum(self.pmf) - 1) > _MOST_MISSING:
            raise ValueError(f"pmf sums to {sum(self.pmf):.4g}, not 1")
        if self.survival()[-1] > _MOST_MISSING:
            raise ValueError(f"stays pass the limit of {MOST_AGES:,} periods; use a longer period")

    def survival(self) -> np.ndarray:
        """Computes the survival function.

        Returns:
            The chances of outlasting 0, 1, ... periods: one more than `pmf` has, or 5,001.
        """
        if self.pmf is not None:
            return _tail_sums([*self.pmf, 0]) / sum(self.pmf)
        assert self.shape is not None
        assert self.scale is not None
        with np.errstate(over="ignore"):
            return np.exp(-((np.arange(MOST_AGES + 1) / self.scale) ** self.shape))


Sojourn: TypeAlias = float | Distribution
"""A number is the chance per period of moving on."""


def hazards(sojourn: Sojourn) -> np.ndarray:
    """The hazards of a stay as a user describes it."""
    if isinstance(sojourn, Distribution):
        return _hazards_of(sojourn.survival())
    return np.array([sojourn], float)


def in_series(stays: Sequence[np.ndarray]) -> np.ndarray:
    """The hazards of the time taken by several stays, one after another, by convolution."""
    if len(stays) == 1:
        return stays[0]
    longest_total = sum(len(stay) + _TAIL_LIVES / max(stay[-1], _NEGLIGIBLE) for stay in stays)
    ages = int(min(MOST_AGES, longest_total))
    fft_size = 2 ** int(2 * ages + 2).bit_length()
    total_pmf = np.ones(1)
    for stay in stays:
        padded = pad(stay, ages)
        pmf = np.concatenate([[0], padded * _survival_of(padded)])
        spectrum = np.fft.rfft(total_pmf, fft_size) * np.fft.rfft(pmf, fft_size)
        total_pmf = np.fft.irfft(spectrum)[: ages + 1]
    return _hazards_of(1 - np.cumsum(total_pmf.round(_FFT_DECIMALS).clip(0)))


def moments(stay: np.ndarray) -> tuple[float, float]:
    """The mean and the variance of a stay."""
    survival = _survival_of(stay)
    tail_age = len(stay) - 1
    tail_hazard = max(stay[-1], _NEGLIGIBLE)
    # E[T] and E[T²] are the sums of P(T > t) and (2t + 1) P(T > t); the tail's are closed forms.
    mean = survival[:-1].sum() + survival[-1] / tail_hazard
    square_before_tail = (2 * np.arange(tail_age) + 1) @ survival[:-1]
    square_in_tail = survival[-1] * ((2 * tail_age - 1) / tail_hazard + 2 / tail_hazard**2)
    variance = square_before_tail + square_in_tail - mean**2
    return float(mean), float(max(variance, 0))


def shorten(stay: np.ndarray, tolerance: float) -> np.ndarray:
    """The fewest hazards that misplace at most `tolerance` of the chance of leaving."""
    periods_at_age = _periods_at_age(stay)
    later_periods = _tail_sums(periods_at_age)
    later_hazards = _tail_sums(periods_at_age * stay)
    later_squares = _tail_sums(periods_at_age * stay**2)
    # By Cauchy-Schwarz this bounds the sum over later ages of P(reached) |hazard - shared one|.
    error = np.sqrt((later_squares * later_periods - later_hazards**2).clip(0))
    error[-1] = 0
    return lump(stay, ages=1 + int(np.argmax(error <= tolerance)))


def lump(stay: np.ndarray, ages: int) -> np.ndarray:
    """Hazards for exactly that many ages, which keep the mean stay as it was.

    All ages from the last on share one hazard. (Keeping the hazard at the cut would make wearing
    assets look longer-lived.)
    """
    if ages >= len(stay):
        return pad(stay, ages)
    cut = ages - 1
    periods_at_age = _periods_at_age(stay)[cut:]
    return np.append(stay[:cut], np.average(stay[cut:], weights=periods_at_age))


def pad(stay: np.ndarray, ages: int) -> np.ndarray:
    """Hazards for exactly that many ages."""
    return stay[np.minimum(np.arange(ages), len(stay) - 1)]


def _periods_at_age(stay: np.ndarray) -> np.ndarray:
    """The expected periods spent at each age. The last stands for all later ones too."""
    periods = _survival_of(stay)
    periods[-1] /= max(stay[-1], 1e-12)
    return periods


def _tail_sums(terms: Sequence[float] | np.ndarray) -> np.ndarray:
    """The sum of the terms from each one on."""
    return np.cumsum(terms[::-1])[::-1]


def _survival_of(stay: np.ndarray) -> np.ndarray:
    """The chance of reaching each age."""
    return np.concatenate([[1], np.cumprod(1 - stay[:-1])])


def _hazards_of(survival: np.ndarray) -> np.ndarray:
    ages = min(int(np.sum(survival > _NEGLIGIBLE)), len(survival) - 1)
    return (1 - survival[1 : ages + 1] / survival[:ages]).clip(0, 1)
