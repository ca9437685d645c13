"""The sizes by which a learner's inputs and rewards are divided."""

import dataclasses

import numpy as np

from maintlog.railway.pomdp.problem import Problem


@dataclasses.dataclass(frozen=True)
class Units:
    """Usual sizes, which only bring a network's inputs and rewards near 1."""

    measurement: float
    reward: float

    @staticmethod
    def of(problem: Problem) -> "Units":
        """The order of magnitude of a period's wear, and of a cost."""
        sizes = (
            np.median(problem.observation.deterioration.scale),
            np.abs(problem.reward).mean() or 1,
        )
        return Units(*(float(10 ** np.floor(np.log10(size))) for size in sizes))
