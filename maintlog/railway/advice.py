"""What to do on each section of a log."""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from maintlog.core import rollout
from maintlog.core.environment import Instances, Level, PyTree
from maintlog.core.errors import InputError, check_range
from maintlog.core.keys import seed_key
from maintlog.core.policy import Policy
from maintlog.core.xla.rows import select_rows
from maintlog.io.files import PathLike
from maintlog.io.spreadsheets.tables import Source
from maintlog.railway.estimation.misfit import check_fit
from maintlog.railway.logs import EMPTY_ACTION, PADDING, Log, read_log
from maintlog.railway.policies import choose_problem, load_policy
from maintlog.railway.pomdp import baselines
from maintlog.railway.pomdp.belief import NO_ACTION, Seen
from maintlog.railway.pomdp.problem import Problem
from maintlog.railway.pomdp.values import action_values, service_values

# A learned policy eases off toward its horizon. For track that stays in service, its clock is
# stopped at this share of the horizon, well before that.
_IN_SERVICE_CLOCK = 0.25


@dataclasses.dataclass(frozen=True)
class Advice:
    """The recommendation for one section, as of its last measurement.

    Attributes:
        section: Its name.
        belief: The probability of each state, from best to worst.
        action: The recommended action's name.
        action_number: Its position among the problem's actions.
        costs: Each action's expected cost over the horizon, by QMDP, which assumes that the
            state will be known from the next period on.
        time: That of the last measurement: an ISO date or a number.
        taken: The action that the log already has after that measurement, if any.
    """

    section: str
    belief: list[float]
    action: str
    action_number: int
    costs: dict[str, float]
    time: str | float
    taken: str | None


def advise(
    log: Log | Source,
    problem: Problem | PathLike | None = None,
    policy: Policy | PathLike = "qmdp",
    *,
    remaining: int | None = None,
) -> list[Advice]:
    """Recommends an action for each section of a log.

    The Bayes filter turns a section's history into a belief `b`. An action's cost is then QMDP's,
    `-Σ_s b(s) Q(a, s)`, and by default the cheapest is recommended.

    Args:
        log: As `read_log` takes it.
        problem: A problem or its file. By default that of `policy`, if it is a run directory, or
            else the built-in one.
        policy: What chooses the action, as `load_policy` takes it. It may see no more than a log
            shows. A problem file stands for QMDP on that problem, and replaces `problem`.
        remaining: The decisions that are left, with this one. By default the track stays in
            service.

    Returns:
        The advice for each section, in the log's order.

    Raises:
        InputError: If the log, the problem or the policy cannot be used, or if the log's
            measurements are on another scale than the problem's.
    """
    if isinstance(policy, str) and policy.lower().endswith(".json"):
        problem = policy
        policy = "qmdp"
    problem = choose_problem(problem, [policy])
    log = read_log(log, problem.actions)
    check_fit(log, problem)
    if remaining is None:
        q_values = service_values(problem)
    else:
        check_range("remaining", remaining, 1, problem.horizon)
        q_values = action_values(problem)[-remaining]
    belief = beliefs(log, problem)[log.last_rows]
    costs = -belief @ q_values.T
    if policy == "qmdp":
        recommended = costs.argmin(axis=1)
    else:
        recommended = _last_actions(load_policy(policy, problem), log, problem.horizon, remaining)

    advice = []
    for section, row in enumerate(log.last_rows):
        taken = log.action[row]
        advice.append(
            Advice(
                section=log.sections[section],
                belief=belief[section].tolist(),
                action=problem.actions[recommended[section]],
                action_number=int(recommended[section]),
                costs=dict(zip(problem.actions, costs[section].tolist(), strict=True)),
                time=log.when(row),
                taken=None if taken == EMPTY_ACTION else problem.actions[taken],
            )
        )
    return advice


def beliefs(log: Log, problem: Problem) -> np.ndarray:
    """Runs the Bayes filter (Arcieri et al.'s equation 1) over each section of a log.

    Args:
        log: From `read_log` or `simulate`.
        problem: The model.

    Returns:
        `[rows, states]`: the probability of each state, given the section's rows up to that one.
    """
    qmdp = baselines.qmdp(problem)  # Its memory is the belief.
    _, filtered = _run_over_log(qmdp, log, log.observations(), keep=lambda belief: belief)
    filtered = filtered.astype(float)
    return filtered / filtered.sum(axis=1, keepdims=True)


def _last_actions(policy: Policy, log: Log, horizon: int, remaining: int | None) -> np.ndarray:
    """`[sections]`: the policy's action after each section's last measurement."""
    observations = log.observations()
    period = np.asarray(observations.time)
    if remaining is None:
        clock: PyTree = np.minimum(period, int(_IN_SERVICE_CLOCK * horizon))
    else:
        periods_before_last = period[log.last_rows][log.section] - period
        clock = np.maximum(horizon - remaining - periods_before_last, 0)
    actions, _ = _run_over_log(policy, log, observations._replace(time=clock))
    return actions[log.last_rows, 0]


def _run_over_log(
    policy: Policy,
    log: Log,
    observations: Seen,
    keep: Callable[[PyTree], PyTree] = lambda memory: (),
) -> tuple[np.ndarray, PyTree]:
    """For each row, the policy's action after the log so far, and what to `keep` of its memory."""
    if policy.level != Level.OBSERVED:
        raise InputError(f"{policy.name} needs more than a log shows, such as the true condition")
    packed = log.packed_rows()

    @jax.jit
    def scan(weights: PyTree, sequences: Seen) -> PyTree:
        acting = policy.with_weights(weights)
        context = rollout.prepare_revealed(acting, Instances(None, None))
        keys = jax.random.split(seed_key(0), packed.shape[1])
        first_observations = jax.tree.map(lambda field: field[0], sequences)
        fresh_memory = rollout.call(acting, acting.start, context, first_observations)

        def step(memory: PyTree, batch: Seen) -> tuple[PyTree, PyTree]:
            starts_section = batch.last_action == NO_ACTION
            memory = select_rows(starts_section, fresh_memory, memory)
            action, memory = rollout.call(acting, acting.act, context, memory, batch, keys)
            return memory, (action, keep(memory))

        _, outputs = jax.lax.scan(step, fresh_memory, sequences)
        return outputs

    sequences = jax.tree.map(lambda field: jnp.asarray(field[packed]), observations)
    outputs = scan(policy.weights, sequences)
    # The padding sorts before every row.
    place_of_row = np.argsort(packed, axis=None)[np.sum(packed == PADDING) :]

    def unpack(output: jax.Array) -> np.ndarray:
        return np.asarray(output).reshape(packed.size, -1)[place_of_row]

    return jax.tree.map(unpack, outputs)
