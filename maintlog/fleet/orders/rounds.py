"""The part of `plan` for crews without shifts, who stay out and work in whole periods."""

from collections.abc import Sequence

from maintlog import rul
from maintlog.core.evaluator import OnProgress
from maintlog.core.policy import Policy
from maintlog.dispatch import Network
from maintlog.dispatch.heuristics.alert_rule import alert_policy
from maintlog.fleet.inputs.clock import Clock
from maintlog.fleet.inputs.crews import load_crew
from maintlog.fleet.inputs.history import replayable_mean_life
from maintlog.fleet.inputs.jobs import read_jobs
from maintlog.fleet.inputs.parts import join_networks
from maintlog.fleet.inputs.sites import planning_policy, speed_notes, staffed_parts
from maintlog.fleet.orders.calibration import Calibration
from maintlog.fleet.orders.changes import LastPlan
from maintlog.fleet.orders.fitted import FittedFolder
from maintlog.fleet.orders.issuing import Issued, make_orders
from maintlog.fleet.orders.projection import Outlook
from maintlog.fleet.report.maps import Places
from maintlog.fleet.validation.simulator import SHORT_REPLAY, ReplayBudget
from maintlog.io.files import PathLike
from maintlog.io.spreadsheets.tables import Source
from maintlog.io.spreadsheets.units import Amount

_LOOK_AHEAD_LIVES = 0.25  # By default. Further on, too much will have changed for orders to hold.
_LEAST_LOOK_AHEAD = 10
MOST_LOOK_AHEAD = 2000


class Rounds:
    """All that such a plan needs beside forecasts. The arguments are as for `plan`."""

    def __init__(
        self,
        networks: rul.Components[Network],
        past: rul.Components[rul.Lives],
        clock: Clock,
        *,
        speed: Amount | None,
        engineers: int,
        crews: Source | None,
        leave: Source | None,
        jobs: Source | None,
        look_ahead: int | None,
        policy: Policy | PathLike,
        replay_lives: int | None,
    ) -> None:
        self._budget = SHORT_REPLAY if replay_lives is None else ReplayBudget.of(replay_lives)
        self.sites, self.clock = networks, clock
        mean_lives = {name: replayable_mean_life(own, clock.period) for name, own in past.items()}
        self._crew = load_crew(crews, engineers, join_networks(networks), clock, leave)
        self.engineers = self._crew.ids
        assets = {name: own.names for name, own in networks.items()}
        self._requests = read_jobs(jobs, assets, self.engineers, clock)
        self._network = staffed_parts(networks, len(self.engineers), mean_lives)
        self._policy = planning_policy(policy, self._network)
        self.look_ahead = look_ahead or _default_look_ahead(self._network, min(mean_lives.values()))
        self.notes = speed_notes(speed, self._network)
        self.places = Places.of(self._network)

    def calibrate(
        self,
        fitted: FittedFolder,
        models: rul.Components[rul.Model],
        on_progress: OnProgress | None,
    ) -> list[Calibration]:
        """For each component, with a backtest."""
        replay = self._network, self._policy, self._budget
        return fitted.calibrations(models, *replay, self.clock.period, on_progress)

    def issue(self, outlooks: Sequence[Outlook], last: LastPlan, rule: str | None) -> Issued:
        """The orders of the planner, or of the simple `rule` that has beaten it."""
        policy = alert_policy(rule) if rule else self._policy
        terms = self._crew, self.clock, self.look_ahead, self._requests
        return make_orders(self._network, policy, outlooks, *terms, last)


def _default_look_ahead(network: Network, mean_life: float) -> int:
    """In periods. It has room for the longest journey there and back."""
    round_trip = 2 * network.travel_times.max()
    periods = max(_LOOK_AHEAD_LIVES * mean_life, round_trip, _LEAST_LOOK_AHEAD)
    return min(round(periods), MOST_LOOK_AHEAD)
