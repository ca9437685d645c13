"""Estimates a problem from a log, by maximum likelihood under a prior on rare states."""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh, PartitionSpec

from maintlog.agents.optimiser import Adam
from maintlog.core import mesh
from maintlog.core.environment import PyTree
from maintlog.core.errors import InputError, check_seed
from maintlog.core.evaluator import OnProgress
from maintlog.io.config import validate
from maintlog.io.files import PathLike
from maintlog.io.spreadsheets.tables import Source
from maintlog.railway.logs import Log, read_log
from maintlog.railway.pomdp.belief import Model, Seen
from maintlog.railway.pomdp.costs import Costs, load_costs
from maintlog.railway.pomdp.problem import Problem

_STARTS, _TRIAL_STEPS, _STEPS, _CHUNK = 8, 150, 400, 25
_BY_LANE, _LEAST_SHARE = PartitionSpec(None, mesh.AXIS), 2000  # Rows for each device.
_ADAM = Adam(learning_rate=0.08, decay=0.1)
_UNEVEN, _PRIOR_CASES = 0.1, 30.0
_FEW = 30  # Cases of an action in a state.
_LEAST_ROWS, _MOST_ROWS = 30, 500_000


@dataclasses.dataclass(frozen=True)
class Fit:
    """The problem is fitted to the whole log. Log-likelihoods are means over measurements.

    Attributes:
        held_out_log_likelihood: Of a fifth of the sections, under a fit to the others.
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


class _Free(NamedTuple):
    """Parameters without bounds, for measurements of size near 1. `shift` is `loc / scale`."""

    initial: Array
    transition: Array
    k: Array
    shift: Array
    log_scale: Array
    log_df: Array

    def parts(self) -> tuple[Array, ...]:
        """The arguments of `Model.build`."""
        scale = 1e-3 + jnp.exp(jnp.minimum(self.log_scale, 5))
        chances = jax.nn.softmax(self.initial), jax.nn.softmax(self.transition)
        return (
            *chances,
            jnp.tanh(self.k / 4),
            self.shift * scale,
            scale,
            1 + 99 * jax.nn.sigmoid(self.log_df),
        )


def fit(
    log: Log | Source,
    costs: Costs | Problem | PathLike | None = None,
    *,
    seed: int = 0,
    on_progress: OnProgress | None = None,
) -> Fit:
    """`costs` also gives the actions and the number of states; by default it is the paper's."""
    check_seed(seed)
    given = load_costs(costs)
    log, generator = read_log(log, given.actions), np.random.default_rng(seed)
    seen, lanes = log.seen(), log.lanes()
    grid = mesh.make_mesh(max(mesh.possible_sizes(min(lanes.shape[1], lanes.size // _LEAST_SHARE))))
    if (steps := len(log.time) - len(log.sections)) < _LEAST_ROWS or not np.ptp(log.measurement):
        raise InputError(
            f"the log has {steps} steps between measurements; "
            f"a fit needs {_LEAST_ROWS}, and some change"
        )
    if len(log.time) > _MOST_ROWS:
        raise InputError(f"the log has more than the limit of {_MOST_ROWS:,} rows for a fit")
    unit = np.float32(np.median(-log.measurement[log.measurement < 0]))
    seen = seen._replace(measurement=seen.measurement / unit, previous=seen.previous / unit)
    lanes = np.pad(lanes, ((0, 0), (0, -lanes.shape[1] % grid.size)), constant_values=-1)
    rows, real = jax.tree.map(lambda column: column[lanes], seen), lanes >= 0
    held = real & (generator.permutation(len(log.sections)) % 5 == 1)[log.section[lanes]]
    done, total = 0, _STARTS * _TRIAL_STEPS + 2 * _STEPS

    def improve(free: _Free, counted: np.ndarray, count: int) -> _Free:
        nonlocal done
        data = mesh.place((rows, np.float32(counted / counted.sum())), grid, _BY_LANE)
        state = mesh.place((free, _ADAM.init(free)), grid, mesh.REPLICATED)
        for first in range(0, count, _CHUNK):
            state = jax.block_until_ready(_steps(grid)(state, *data, first, count))
            if on_progress:
                on_progress((done := done + _CHUNK) / total, {})
        return mesh.fetch(state[0])

    def score(free: _Free, counted: np.ndarray) -> float:
        return float(
            np.nan_to_num(
                _log_likelihood(free, rows, np.float32(counted / counted.sum())), nan=-np.inf
            )
            - np.log(unit)
        )

    shape = np.shape(given.reward)
    trials = [
        improve(_guess(seen, *shape, generator), real & ~held, _TRIAL_STEPS) for _ in range(_STARTS)
    ]
    best = max(trials, key=lambda free: score(free, real & ~held) - _surprise(free) / real.sum())
    partial = improve(best, real & ~held, _STEPS)
    final = improve(partial, real, _STEPS)
    order, cases = _order(final), np.asarray(_cases(final, rows, np.float32(real)), float)
    cases = cases[:, order]
    return Fit(
        problem=_problem(final, order, float(unit), given),
        log_likelihood=score(final, real),
        held_out_log_likelihood=score(partial, held) if held.any() else None,
        sections=len(log.sections),
        rows=len(log.time),
        cases=cases.round(1).tolist(),
        notes=_notes(cases, given.actions),
    )


def _total(model: Model, rows: Seen, weight: Array) -> Array:
    def step(belief: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
        return jax.vmap(model.weigh)(belief, *row)

    first = jnp.tile(model.start(), (weight.shape[1], 1))
    likelihoods = jax.vmap(jax.vmap(model.log_likelihood))(rows)
    return jnp.sum(weight * jax.lax.scan(step, first, (rows.last_action, likelihoods))[1])


@jax.jit
def _log_likelihood(free: _Free, rows: Seen, weight: Array) -> Array:
    return _total(Model.build(*free.parts()), rows, weight)


@jax.jit
def _surprise(free: _Free) -> Array:
    """A prior, without which the rare worst states merge and a common one is split in two.

    Wear grows by a like factor from each state to the next, and transitions are near `_usual`.
    """
    _, _, _, loc, scale, _ = free.parts()
    wear = jnp.log(jnp.stack([scale[1], 0.5 * scale[1] + jnp.abs(loc[1])]))
    usual = jax.nn.softmax(_usual(*free.transition.shape[:2]))
    uneven = jnp.sum(jnp.diff(wear, 2) ** 2) / (2 * _UNEVEN**2)
    return uneven - _PRIOR_CASES * jnp.sum(usual * jax.nn.log_softmax(free.transition))


@functools.cache
def _steps(grid: Mesh) -> Any:
    """`_CHUNK` steps from number `first` of `count`, with the lanes split over the devices."""

    def run(state: PyTree, rows: Seen, weight: Array, first: Array, count: Array) -> PyTree:
        each = jax.lax.pmax(weight.max(), mesh.AXIS)

        def loss(free: _Free) -> Array:
            return _surprise(free) * each - grid.size * _log_likelihood(free, rows, weight)

        def step(number: Array, state: PyTree) -> PyTree:
            free, moments = state
            return _ADAM.step(free, moments, mesh.average(jax.grad(loss)(free)), number / count)

        return jax.lax.fori_loop(first, first + _CHUNK, step, state)

    copied = mesh.REPLICATED
    return mesh.sharded(run, grid, (copied, _BY_LANE, _BY_LANE, copied, copied), copied)


@jax.jit
def _cases(free: _Free, rows: Seen, weight: Array) -> Array:
    """Expected counts are the log-likelihood's gradient in the logarithms of the chances."""
    model = Model.build(*free.parts())
    slopes = jax.grad(lambda moves: _total(model._replace(moves=moves), rows, weight))(model.moves)
    return jnp.sum(slopes * model.moves, axis=-1)[1:]


def _usual(actions: int, states: int) -> np.ndarray:
    """Logits of transitions: wear that is slow, and repairs that help."""
    gain = np.arange(states)[:, None] - np.arange(states)
    repairs = [
        np.where(
            gain < 0,
            -3.0,
            -np.abs(gain - action * np.arange(states)[:, None] / (actions - 1)) * 0.7,
        )
        for action in range(1, actions)
    ]
    return np.stack([np.where(gain > 0, -5.0, 2.5 * gain), *repairs])


def _guess(seen: Seen, actions: int, states: int, generator: np.random.Generator) -> _Free:
    """States at random quantiles of the measurements."""
    # The worst states are rare where track is maintained, so their share falls geometrically.
    rarest = np.exp(generator.uniform(np.log(0.002), np.log(0.1)))
    levels = 1 - np.geomspace(generator.uniform(0.6, 0.9), rarest, states)
    case = np.minimum(seen.last_action + 1, 2)
    sizes = np.array([0, 1, 0.2])[case] * seen.previous - seen.measurement
    centres = np.array(
        [
            np.quantile(sizes[case == one] if np.any(case == one) else sizes, levels)
            for one in range(3)
        ]
    )
    scale = 0.7 * np.abs(centres) + 0.01
    parts = (
        np.zeros(states),
        _usual(actions, states),
        np.full(actions - 1, 0.8),
        -centres / scale,
        np.log(scale),
        np.full((3, states), -3.0),
    )
    return _Free(*(jnp.asarray(part, jnp.float32) for part in parts))


def _order(free: _Free) -> np.ndarray:
    """The states from best to worst: by how fast the measurement falls when nothing is done."""
    _, _, _, loc, scale, _ = map(np.asarray, free.parts())
    return np.argsort(0.5 * scale[1] - loc[1])


def _problem(free: _Free, order: np.ndarray, unit: float, costs: Costs) -> Problem:
    initial, transition, k, loc, scale, df = (np.asarray(part, float) for part in free.parts())

    def rounded(values: np.ndarray) -> list:
        return np.vectorize(lambda value: float(f"{value:.6g}"))(values).tolist()

    cases = {
        name: {
            "loc": rounded(unit * loc[case, order]),
            "scale": rounded(unit * scale[case, order]),
            "df": rounded(df[case, order]),
        }
        for case, name in enumerate(("initial", "deterioration", "repair"))
    }
    cases["repair"]["k"] = rounded(k)
    chances = {
        "initial_distribution": rounded(initial[order]),
        "transition": rounded(transition[:, order][..., order]),
    }
    return validate(Problem, {**costs._asdict(), **chances, "observation": cases}, "the fit")


def _notes(cases: np.ndarray, actions: tuple[str, ...]) -> list[str]:
    notes = []
    for name, counts in zip(actions, cases, strict=True):
        if counts.sum() < _FEW:
            notes.append(
                f"too little about {name}: the log has {counts.sum():.0f} cases of it, "
                "so its effect is a guess"
            )
        elif len(rare := np.flatnonzero(counts < _FEW)):
            listed = ", ".join(
                f"about {counts[state]:.0f} cases in state {state}" for state in rare
            )
            notes.append(f"too little about {name}: {listed}")
    return notes
