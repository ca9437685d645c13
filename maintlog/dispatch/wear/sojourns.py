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


@dataclasses.dataclass(frozen=True)
class Distribution(Settings):
    """A stay that is not geometric: give `shape` and `scale`, or `pmf`.

    Attributes:
        shape: Of a discrete Weibull, which outlasts `t` periods with chance
            `exp(-(t / scale) ** shape)`.
        scale: In periods.
        pmf: The chances of staying 1, 2, ... periods.
    """

    shape: Positive | None = None
    scale: Positive | None = None
    pmf: Annotated[tuple[Fraction, ...], Len(1, MOST_AGES)] | None = None

    def __post_init__(self) -> None:
        if [self.shape is None, self.scale is None] != [self.pmf is not None] * 2:
            raise ValueError("give shape and scale, or pmf")
        if self.pmf is not None and abs(sum(self.pmf) - 1) > 1e-3:
            raise ValueError(f"pmf sums to {sum(self.pmf):.4g}, not 1")
        if self.survival()[-1] > 1e-3:
            raise ValueError(f"stays pass the limit of {MOST_AGES:,} periods; use a longer period")

    def survival(self) -> np.ndarray:
        """The chance of outlasting 0, 1, ... periods."""
        if self.pmf is not None:
            return np.cumsum([0, *self.pmf[::-1]])[::-1] / sum(self.pmf)
        with np.errstate(over="ignore"):
            return np.exp(-((np.arange(MOST_AGES + 1) / self.scale) ** self.shape))  # type: ignore[operator]


Sojourn: TypeAlias = float | Distribution
"""A number is the chance per period of moving on."""


def hazards(sojourn: Sojourn) -> np.ndarray:
    return (
        _from_survival(sojourn.survival())
        if isinstance(sojourn, Distribution)
        else np.array([sojourn], float)
    )


def in_series(stays: Sequence[np.ndarray]) -> np.ndarray:
    """The hazards of the time taken by several stays, one after another."""
    if len(stays) == 1:
        return stays[0]
    # Twenty-five mean lives of a geometric tail leave less than the negligible chance.
    ages = int(min(MOST_AGES, sum(len(stay) + 25 / max(stay[-1], 1e-9) for stay in stays)))
    size = 2 ** int(2 * ages + 2).bit_length()
    pmf = np.ones(1)
    for stay in stays:
        rates = pad(stay, ages)
        one = np.concatenate([[0], rates * _reaching(rates)])
        pmf = np.fft.irfft(np.fft.rfft(pmf, size) * np.fft.rfft(one, size))[: ages + 1]
    return _from_survival(1 - np.cumsum(pmf.round(15).clip(0)))


def moments(stay: np.ndarray) -> tuple[float, float]:
    """The mean and the variance of a stay."""
    reaching, rate, last = _reaching(stay), max(stay[-1], 1e-9), len(stay) - 1
    # E[T] and E[T²] are the sums of P(T > t) and (2t + 1) P(T > t); the tail's are closed forms.
    mean = reaching[:-1].sum() + reaching[-1] / rate
    square = (2 * np.arange(last) + 1) @ reaching[:-1] + reaching[-1] * (
        (2 * last - 1) / rate + 2 / rate**2
    )
    return float(mean), float(max(square - mean**2, 0))


def shorten(stay: np.ndarray, tolerance: float) -> np.ndarray:
    """The fewest hazards that misplace at most `tolerance` of the chance of leaving.

    All ages from the last on share one hazard, which keeps the mean stay as it was. (Keeping the
    hazard at the cut would make wearing assets look longer-lived.)
    """
    time = _reaching(stay)
    time[-1] /= max(stay[-1], 1e-12)
    total, first, second = (np.cumsum((time * stay**power)[::-1])[::-1] for power in range(3))
    # By Cauchy-Schwarz this bounds the sum over later ages of P(reached) |hazard - shared one|.
    error = np.sqrt((second * total - first**2).clip(0))
    error[-1] = 0
    cut = int(np.argmax(error <= tolerance))
    return np.append(stay[:cut], first[cut] / total[cut])


def pad(stay: np.ndarray, ages: int) -> np.ndarray:
    """Hazards for exactly that many ages."""
    return stay[np.minimum(np.arange(ages), len(stay) - 1)]


def _reaching(stay: np.ndarray) -> np.ndarray:
    return np.concatenate([[1], np.cumprod(1 - stay[:-1])])


def _from_survival(survival: np.ndarray) -> np.ndarray:
    ages = min(int(np.sum(survival > _NEGLIGIBLE)), len(survival) - 1)
    return (1 - survival[1 : ages + 1] / survival[:ages]).clip(0, 1)
