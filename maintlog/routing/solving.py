"""A tour of a user's stops."""

import dataclasses

import numpy as np

from maintlog.core.errors import check_range
from maintlog.core.evaluator import OnProgress
from maintlog.core.policy import Policy
from maintlog.io.files import PathLike
from maintlog.routing.policies import load_policy
from maintlog.routing.search import search
from maintlog.routing.stops import Stops, check_coords, read_stops


@dataclasses.dataclass(frozen=True)
class Solution:
    """A closed tour that starts at the first stop. `tour` holds positions in `stops`."""

    stops: Stops
    tour: np.ndarray

    @property
    def cost(self) -> float:
        """The length in the file's units, and by TSPLIB's rounding for its files."""
        return self.stops.legs(self.tour).sum().item()

    @property
    def routes(self) -> list[list[int | str]]:
        """One route, of the stops' own ids."""
        return [[self.stops.ids[stop] for stop in self.tour]]


def solve(
    stops: Stops | np.ndarray | PathLike,
    policy: Policy | PathLike = "best-improvement-restarts",
    *,
    steps: int | None = None,
    chains: int = 1,
    seed: int = 0,
    on_progress: OnProgress | None = None,
) -> Solution:
    """Improves a random tour by 2-opt moves.

    Args:
        stops: A file, or `[n, 2]` coordinates, whose ids are then their positions.
        policy: A built-in name, a run directory or a policy.
        steps: Moves in each chain; by default 2,000, or two for each stop if that is more.
        chains: Independent searches, of which the best is returned.
        seed: Decides the first tours and the sampled moves.
        on_progress: Is called about twice a second.
    """
    check_range("chains", chains, 1, 4096)
    if isinstance(stops, str) or hasattr(stops, "__fspath__"):
        stops = read_stops(str(stops))
    elif not isinstance(stops, Stops):
        coords = check_coords(stops, 2, "the stops")
        stops = Stops("stops", list(range(len(coords))), coords)
    copies = np.broadcast_to(stops.coords, (chains, *stops.coords.shape))
    moves = max(2000, 2 * len(stops.ids)) if steps is None else steps
    tours, _ = search(load_policy(policy), copies, moves, seed, on_progress)
    best = min(tours, key=lambda tour: stops.legs(tour).sum())
    return Solution(stops, np.roll(best, -best.argmin()))
