"""Estimates a problem from a log, by maximum likelihood under a prior on rare states."""

import dataclasses

import jax
import numpy as np

from maintlog.core import mesh
from maintlog.core.errors import InputError, check_seed
from maintlog.core.evaluator import OnProgress
from maintlog.io.files import PathLike
from maintlog.io.spreadsheets.tables import Source
from maintlog.railway.estimation import likelihood, prior
from maintlog.railway.estimation.parameters import Unconstrained, order_by_wear, to_problem
from maintlog.railway.logs import PADDING, Log, read_log
from maintlog.railway.pomdp.costs import Costs, load_costs
from maintlog.railway.pomdp.problem import Problem

# The likelihood has local maxima, so several starts get a short trial. The best is refined twice:
# without the held-out sections, and then with them.
_STARTS = 8
_TRIAL_STEPS = 150
_REFINING_STEPS = 400
_ALL_STEPS = _STARTS * _TRIAL_STEPS + 2 * _REFINING_STEPS

_FOLDS = 5
_HELD_OUT_FOLD = 1  # Not 0, so that a log of one section holds nothing out.

_LEAST_TRANSITIONS = 30
_MOST_ROWS = 500_000  # Each step differentiates through all of them at once.
_LEAST_ROWS_PER_DEVICE = 2000  # With fewer, exchanging gradients costs more than it saves.
_FEW_CASES = 30  # Of an action in a state. With fewer, the prior outweighs the log.


@dataclasses.dataclass(frozen=True)
class Fit:
    """A model that was estimated from a log, and how well the log supports it.

    Attributes:
        problem: The fit to the whole log, with the costs that were given.
        log_likelihood: Its mean over the measurements.
        held_out_log_likelihood: The same mean over a fifth of the sections, under a fit to the
            others. None for a log of one section.
        sections: How many the log has.
        rows: How many measurements it has.
        cases: `[action][state]`: how often the log is expected to have had that pair.
        notes: Where the log holds too little.
    """

    problem: Problem
    log_likelihood: float
    held_out_log_likelihood: float | None
    sections: int
    rows: int
    cases: list[list[float]]
    notes: list[str]


def fit(
    log: Log | Source,
    costs: Costs | Problem | PathLike | None = None,
    *,
    seed: int = 0,
    on_progress: OnProgress | None = None,
) -> Fit:
    """Estimates the transitions and the measurements' distributions from a log.

    The model is an autoregressive hidden Markov model with the actions as inputs. Its maximum a
    posteriori parameters are found by gradient ascent through the forward algorithm, from several
    starts. The prior has wear grow by a like factor from state to state, and repairs help.

    Args:
        log: As `read_log` takes it, with at most 500,000 rows.
        costs: Gives the actions, the number of states and the rewards: `Costs`, a problem or its
            file, or a table of `action` and a cost for each state. By default the paper's.
        seed: Decides the starts and the held-out sections.
        on_progress: Is told the fraction done.

    Returns:
        The problem, with its states from best to worst, and the measures of its fit.

    Raises:
        InputError: If the log or the costs cannot be read, or the log is too short or too long.
    """
    check_seed(seed)
    costs = load_costs(costs)
    log = read_log(log, costs.actions)
    _check_size(log)
    generator = np.random.default_rng(seed)
    estimator = _Estimator(log, on_progress)

    folds = generator.permutation(len(log.sections)) % _FOLDS
    all_rows = estimator.packed != PADDING
    held_out_rows = all_rows & (folds[log.section[estimator.packed]] == _HELD_OUT_FOLD)
    training_rows = all_rows & ~held_out_rows

    def log_posterior(parameters: Unconstrained) -> float:
        penalty = prior.negative_log_prior(parameters) / all_rows.sum()
        return float(estimator.mean_log_likelihood(parameters, training_rows) - penalty)

    actions, states = np.shape(costs.reward)
    trials = []
    for _ in range(_STARTS):
        start = prior.random_start(estimator.observations, actions, states, generator)
        trials.append(estimator.improve(start, training_rows, _TRIAL_STEPS))
    best_trial = max(trials, key=log_posterior)
    training_fit = estimator.improve(best_trial, training_rows, _REFINING_STEPS)
    final_fit = estimator.improve(training_fit, all_rows, _REFINING_STEPS)

    held_out_log_likelihood = None
    if held_out_rows.any():
        held_out_log_likelihood = estimator.mean_log_likelihood(training_fit, held_out_rows)
    parameters = final_fit.constrained()
    order = order_by_wear(parameters)
    cases = estimator.expected_counts(final_fit, all_rows)[:, order]
    return Fit(
        problem=to_problem(parameters, order, float(estimator.unit), costs),
        log_likelihood=estimator.mean_log_likelihood(final_fit, all_rows),
        held_out_log_likelihood=held_out_log_likelihood,
        sections=len(log.sections),
        rows=len(log.time),
        cases=cases.round(1).tolist(),
        notes=_notes_on_rare_cases(cases, costs.actions),
    )


class _Estimator:
    """A log, normalised and packed for the devices. Each `counted` is a mask shaped like `packed`.

    Attributes:
        unit: The typical size of a measurement, by which all are divided.
        observations: The normalised rows, in the log's order.
        packed: `Log.packed_rows`, with equally many columns for each device.
    """

    def __init__(self, log: Log, on_progress: OnProgress | None) -> None:
        self.unit = np.float32(np.median(-log.measurement[log.measurement < 0]))
        raw = log.observations()
        self.observations = raw._replace(
            measurement=raw.measurement / self.unit, previous=raw.previous / self.unit
        )

        packed = log.packed_rows()
        columns = packed.shape[1]
        devices = max(mesh.possible_sizes(min(columns, packed.size // _LEAST_ROWS_PER_DEVICE)))
        self.packed = np.pad(packed, ((0, 0), (0, -columns % devices)), constant_values=PADDING)
        self._sequences = jax.tree.map(lambda field: field[self.packed], self.observations)
        self._mesh = mesh.make_mesh(devices)

        self._on_progress = on_progress
        self._steps_taken = 0

    def improve(self, start: Unconstrained, counted: np.ndarray, steps: int) -> Unconstrained:
        """The parameters after `steps` of gradient ascent on the posterior."""
        return likelihood.maximise_posterior(
            start, self._sequences, _mean_weights(counted), steps, self._mesh, self._report
        )

    def mean_log_likelihood(self, parameters: Unconstrained, counted: np.ndarray) -> float:
        """In the log's own unit of measurement. That of a fit which has diverged is the least."""
        normalised = likelihood.log_likelihood(parameters, self._sequences, _mean_weights(counted))
        return float(np.nan_to_num(normalised, nan=-np.inf) - np.log(self.unit))

    def expected_counts(self, parameters: Unconstrained, counted: np.ndarray) -> np.ndarray:
        weights = counted.astype(np.float32)
        return np.asarray(likelihood.expected_counts(parameters, self._sequences, weights), float)

    def _report(self, steps: int) -> None:
        self._steps_taken += steps
        if self._on_progress:
            self._on_progress(self._steps_taken / _ALL_STEPS, {})


def _mean_weights(counted: np.ndarray) -> np.ndarray:
    return (counted / counted.sum()).astype(np.float32)


def _check_size(log: Log) -> None:
    transitions = len(log.time) - len(log.sections)
    if transitions < _LEAST_TRANSITIONS or not np.ptp(log.measurement):
        raise InputError(
            f"the log has {transitions} steps between measurements; "
            f"a fit needs {_LEAST_TRANSITIONS}, and some change"
        )
    if len(log.time) > _MOST_ROWS:
        raise InputError(f"the log has more than the limit of {_MOST_ROWS:,} rows for a fit")


def _notes_on_rare_cases(cases: np.ndarray, actions: tuple[str, ...]) -> list[str]:
    notes = []
    for name, counts in zip(actions, cases, strict=True):
        rare_states = np.flatnonzero(counts < _FEW_CASES)
        if counts.sum() < _FEW_CASES:
            notes.append(
                f"too little about {name}: the log has {counts.sum():.0f} cases of it, "
                "so its effect is a guess"
            )
        elif len(rare_states):
            rare = [f"about {counts[state]:.0f} cases in state {state}" for state in rare_states]
            notes.append(f"too little about {name}: {', '.join(rare)}")
    return notes
