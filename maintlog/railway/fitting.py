"""Estimates a problem from a log, with a posterior over the models that the log allows."""

import dataclasses
from typing import NamedTuple

import numpy as np

from maintlog.core import mesh
from maintlog.core.errors import InputError, check_range, check_seed
from maintlog.core.evaluator import OnProgress
from maintlog.io.files import PathLike
from maintlog.io.spreadsheets.tables import Source
from maintlog.railway.estimation import posterior, prior, sampler
from maintlog.railway.estimation.layout import lay_out
from maintlog.railway.estimation.parameters import Unconstrained, order_by_wear, to_problem
from maintlog.railway.logs import PADDING, Log, read_log
from maintlog.railway.pomdp.costs import Costs, load_costs
from maintlog.railway.pomdp.problem import MOST_MODELS, Problem

# The likelihood has local maxima, so several starts get a short trial. The best is refined twice:
# without the held-out sections, and then with them.
_STARTS = 6
_TRIAL_STEPS = 75
_REFINING_STEPS = 125
_SEARCH_STEPS = _STARTS * _TRIAL_STEPS + 2 * _REFINING_STEPS

_FOLDS = 5
_HELD_OUT_FOLD = 1  # Not 0, so that a log of one section holds nothing out.

_LEAST_TRANSITIONS = 30
_MOST_ROWS = 500_000  # Each step differentiates through all of them at once.
_LEAST_ROWS_PER_DEVICE = 2000  # With fewer, exchanging gradients costs more than it saves.
_FEW_CASES = 30  # Of an action in a state. With fewer, the prior outweighs the log.
_LEAST_ACCEPTANCE = 0.3  # Below it, many of the sampler's draws repeat the one before.


@dataclasses.dataclass(frozen=True)
class Fit:
    """A model that was estimated from a log, and how well the log supports it.

    Attributes:
        problem: The fit to the whole log, with the costs that were given. Its `posterior` holds
            the models that were drawn.
        log_likelihood: Its mean over the measurements, under the most probable model.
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
    models: int = 32,
    seed: int = 0,
    on_progress: OnProgress | None = None,
) -> Fit:
    """Estimates the transitions and the measurements' distributions from a log.

    The model is an autoregressive hidden Markov model with the actions as inputs. Its most probable
    parameters are found by gradient ascent through the forward algorithm, from several starts.
    Hamiltonian Monte Carlo then draws models from the posterior. The prior has wear grow by a like
    factor from state to state, worse states measure worse, and repairs help.

    Args:
        log: As `read_log` takes it, with at most 500,000 rows.
        costs: Gives the actions, the number of states and the rewards: `Costs`, a problem or its
            file, or a table of `action` and a cost for each state. By default the paper's.
        models: How many to draw. With 1, the problem is the most probable model, and has no
            posterior.
        seed: Decides the starts, the held-out sections and the draws.
        on_progress: Is told the fraction done.

    Returns:
        The problem, with its states from best to worst, and the measures of its fit.

    Raises:
        InputError: If the log or the costs cannot be read, the log is too short or too long, or
            the model has too many parameters for a posterior.
    """
    check_seed(seed)
    check_range("models", models, 1, MOST_MODELS)
    costs = load_costs(costs)
    log = read_log(log, costs.actions)
    _check_size(log)
    generator = np.random.default_rng(seed)
    estimator = _Estimator(log, on_progress)
    actions, states = np.shape(costs.reward)
    starts = [
        prior.random_start(estimator.observations, actions, states, generator)
        for _ in range(_STARTS)
    ]
    if models > 1:
        estimator.steps_needed += _sampling_steps(starts[0], models)

    is_held_out = generator.permutation(len(log.sections)) % _FOLDS == _HELD_OUT_FOLD
    whole = estimator.select(np.ones_like(is_held_out))
    training = estimator.select(~is_held_out)
    trials = [estimator.improve(start, training, _TRIAL_STEPS) for start in starts]
    best_trial = min(trials, key=lambda trial: estimator.energy(trial, training))
    training_mode = estimator.improve(best_trial, training, _REFINING_STEPS)
    mode = estimator.improve(training_mode, whole, _REFINING_STEPS)

    held_out_log_likelihood = None
    if is_held_out.any():
        held_out = estimator.select(is_held_out)
        held_out_log_likelihood = estimator.mean_log_likelihood(training_mode, held_out)
    order = order_by_wear(mode.constrained())
    cases = np.asarray(estimator.assess(mode, whole).cases, float)[:, order]
    notes = _notes_on_rare_cases(cases, costs.actions)
    problem = to_problem(mode, estimator.unit, costs)
    if models > 1:
        draws = estimator.sample(mode, whole, models, seed)
        drawn = [to_problem(draw, estimator.unit, costs) for draw in draws.parameters]
        problem = problem.with_posterior(drawn)
        if draws.acceptance < _LEAST_ACCEPTANCE:
            notes.append(
                f"the sampler accepted only {draws.acceptance:.0%} of its moves, "
                "so the models agree more than the log warrants"
            )
    return Fit(
        problem=problem,
        log_likelihood=estimator.mean_log_likelihood(mode, whole),
        held_out_log_likelihood=held_out_log_likelihood,
        sections=len(log.sections),
        rows=len(log.time),
        cases=cases.round(1).tolist(),
        notes=notes,
    )


class _Selection(NamedTuple):
    """Some of a log's sections, on the devices, and how many rows they have."""

    data: posterior.Data
    rows: int


class _Estimator:
    """A log, normalised and laid out on the devices, and the progress of the work on it.

    Attributes:
        unit: The typical size of a measurement, by which all are divided.
        observations: The normalised rows, in the log's order.
        steps_needed: The gradients of the whole fit.
    """

    def __init__(self, log: Log, on_progress: OnProgress | None) -> None:
        self.unit = float(np.median(-log.measurement[log.measurement < 0]))
        raw = log.observations()
        self.observations = raw._replace(
            measurement=raw.measurement / self.unit, previous=raw.previous / self.unit
        )
        self._section = log.section

        packed = log.packed_rows()
        columns = packed.shape[1]
        devices = max(mesh.possible_sizes(min(columns, packed.size // _LEAST_ROWS_PER_DEVICE)))
        packed = np.pad(packed, ((0, 0), (0, -columns % devices)), constant_values=PADDING)
        self._packed = packed.reshape(len(packed), -1, devices).transpose(2, 0, 1)
        self._layout = lay_out(self.observations, self._packed)
        self._mesh = mesh.make_mesh(devices)

        self._on_progress = on_progress
        self._steps_taken = 0
        self.steps_needed = _SEARCH_STEPS

    def select(self, is_chosen: np.ndarray) -> _Selection:
        """The rows of the sections that a `[sections]` mask has."""
        counted = (self._packed != PADDING) & is_chosen[self._section[self._packed]]
        data = posterior.Data(self._layout, counted.astype(np.float32))
        return _Selection(mesh.place(data, self._mesh, mesh.SHARDED), int(counted.sum()))

    def improve(self, start: Unconstrained, selection: _Selection, steps: int) -> Unconstrained:
        return posterior.find_mode(start, selection.data, steps, self._mesh, self._report)

    def sample(
        self, mode: Unconstrained, selection: _Selection, draws: int, seed: int
    ) -> sampler.Draws:
        return sampler.sample(mode, selection.data, draws, seed, self._mesh, self._report)

    def assess(self, parameters: Unconstrained, selection: _Selection) -> posterior.Assessment:
        return posterior.assess(parameters, selection.data, self._mesh)

    def energy(self, parameters: Unconstrained, selection: _Selection) -> float:
        """That of a search which has diverged is the highest."""
        return float(np.nan_to_num(self.assess(parameters, selection).energy, nan=np.inf))

    def mean_log_likelihood(self, parameters: Unconstrained, selection: _Selection) -> float:
        """In the log's own unit of measurement."""
        normalised = self.assess(parameters, selection).log_likelihood / selection.rows
        return float(normalised - np.log(self.unit))

    def _report(self, steps: int) -> None:
        self._steps_taken += steps
        if self._on_progress:
            self._on_progress(self._steps_taken / self.steps_needed, {})


def _sampling_steps(start: Unconstrained, models: int) -> int:
    parameters = sum(part.size for part in start)
    if parameters > sampler.MOST_PARAMETERS:
        raise InputError(
            f"so many states and actions make {parameters:,} parameters, and a posterior may have "
            f"{sampler.MOST_PARAMETERS:,}; --models 1 gives the most probable model alone"
        )
    return sampler.gradients_needed(parameters, models)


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
