"""What to do on each section of a log."""

import collections
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from maintlog.core import rollout
from maintlog.core.environment import Instances, Level, PyTree
from maintlog.core.errors import InputError, check_range, listing
from maintlog.core.keys import seed_key
from maintlog.core.policy import Policy
from maintlog.core.xla.rows import select_rows
from maintlog.io.files import PathLike
from maintlog.io.spreadsheets.tables import Source
from maintlog.railway.estimation.misfit import check_fit
from maintlog.railway.logs import EMPTY_ACTION, PADDING, Log, read_log
from maintlog.railway.policies import choose_problem, load_policy
from maintlog.railway.pomdp.belief import NO_ACTION, Model, Seen, filter_sequences
from maintlog.railway.pomdp.problem import Problem
from maintlog.railway.pomdp.values import action_values, service_values

# A learned policy eases off toward its horizon. For track that stays in service, its clock is
# stopped at this share of the horizon, well before that.
_IN_SERVICE_CLOCK = 0.25

_CONSENSUS = 0.8  # Where fewer of the models agree, a note says so.
_MOST_NAMED = 5  # Sections in such a note.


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
        agreement: The share of the posterior's models in which `action` is the cheapest. This and
            the next two are None for a problem without a posterior.
        alternative: The action that most of the other models prefer. None if all agree.
        regret: The mean over the models of how much more `action` costs than that model's cheapest:
            the most that knowing the true model could save on this decision.
    """

    section: str
    belief: list[float]
    action: str
    action_number: int
    costs: dict[str, float]
    time: str | float
    taken: str | None
    agreement: float | None = None
    alternative: str | None = None
    regret: float | None = None


def advise(
    log: Log | Source,
    problem: Problem | PathLike | None = None,
    policy: Policy | PathLike = "qmdp",
    *,
    remaining: int | None = None,
) -> list[Advice]:
    """Recommends an action for each section of a log.

    The Bayes filter turns a section's history into a belief `b`. An action's cost is then QMDP's,
    `-Σ_s b(s) Q(a, s)`, and by default the cheapest is recommended. If the problem has a
    posterior, beliefs and costs are means over its models, and the advice says how far they agree.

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
    if remaining is not None:
        check_range("remaining", remaining, 1, problem.horizon)
    belief_by_model = np.array([belief[log.last_rows] for belief in _filter(log, problem)])
    q_values = np.array([_present_values(model, remaining) for model in problem.models()])
    costs_by_model = -belief_by_model @ q_values.swapaxes(1, 2)
    belief = belief_by_model.mean(axis=0)
    costs = costs_by_model.mean(axis=0)
    if policy == "qmdp":
        recommended = costs.argmin(axis=1)
    else:
        recommended = _last_actions(load_policy(policy, problem), log, problem.horizon, remaining)

    advice = []
    for section, row in enumerate(log.last_rows):
        taken = log.action[row]
        dissent = {}
        if problem.posterior:
            dissent = _dissent(costs_by_model[:, section], recommended[section], problem.actions)
        advice.append(
            Advice(
                section=log.sections[section],
                belief=belief[section].tolist(),
                action=problem.actions[recommended[section]],
                action_number=int(recommended[section]),
                costs=dict(zip(problem.actions, costs[section].tolist(), strict=True)),
                time=log.when(row),
                taken=None if taken == EMPTY_ACTION else problem.actions[taken],
                **dissent,
            )
        )
    return advice


def notes_on_advice(advice: Sequence[Advice]) -> list[str]:
    """Says where the models of a posterior disagree.

    Args:
        advice: From `advise`.

    Returns:
        A sentence for each pair of a recommended action and its alternative, on the sections where
        fewer than 80% of the models agree. It names first those with the most regret.
    """
    disputed = [one for one in advice if one.agreement is not None and one.agreement < _CONSENSUS]
    sections_by_pair = collections.defaultdict(list)
    for one in sorted(disputed, key=lambda one: one.regret or 0, reverse=True):
        sections_by_pair[one.action, one.alternative].append(one.section)
    return [
        f"the models disagree between {action} and {alternative} on {len(sections):,} of "
        f"{len(advice):,} sections: {listing(sections, _MOST_NAMED)}"
        for (action, alternative), sections in sections_by_pair.items()
    ]


def beliefs(log: Log, problem: Problem) -> np.ndarray:
    """Runs the Bayes filter (Arcieri et al.'s equation 1) over each section of a log.

    Args:
        log: From `read_log` or `simulate`.
        problem: The model. With a posterior, the belief is the mean of its models' beliefs.

    Returns:
        `[rows, states]`: the probability of each state, given the section's rows up to that one.
    """
    return np.asarray(sum(_filter(log, problem))) / len(problem.models())


def _filter(log: Log, problem: Problem) -> Iterator[np.ndarray]:
    """The `[rows, states]` beliefs under each of the problem's models in turn."""
    packed = log.packed_rows()
    sequences = jax.tree.map(lambda field: jnp.asarray(field[packed]), log.observations())
    places = _places_of_rows(packed)
    for model in problem.models():
        filtered, _ = filter_sequences(Model.of(model), sequences)
        belief = np.asarray(filtered, float).reshape(packed.size, -1)[places]
        yield belief / belief.sum(axis=1, keepdims=True)


def _present_values(model: Problem, remaining: int | None) -> np.ndarray:
    """`Q[action, state]` for the decision at hand."""
    return service_values(model) if remaining is None else action_values(model)[-remaining]


def _dissent(costs: np.ndarray, recommended: int, actions: tuple[str, ...]) -> dict[str, Any]:
    """The fields of `Advice` that compare models, from one section's `[model, action]` costs."""
    regrets = costs[:, recommended] - costs.min(axis=1)
    preferred_instead = costs.argmin(axis=1)[regrets > 0]
    alternative = None
    if len(preferred_instead):
        alternative = actions[np.bincount(preferred_instead).argmax()]
    return {
        "agreement": 1 - len(preferred_instead) / len(costs),
        "alternative": alternative,
        "regret": float(regrets.mean()),
    }


def _last_actions(policy: Policy, log: Log, horizon: int, remaining: int | None) -> np.ndarray:
    """`[sections]`: the policy's action after each section's last measurement."""
    observations = log.observations()
    period = np.asarray(observations.time)
    if remaining is None:
        clock: PyTree = np.minimum(period, int(_IN_SERVICE_CLOCK * horizon))
    else:
        periods_before_last = period[log.last_rows][log.section] - period
        clock = np.maximum(horizon - remaining - periods_before_last, 0)
    return _run_over_log(policy, log, observations._replace(time=clock))[log.last_rows]


def _run_over_log(policy: Policy, log: Log, observations: Seen) -> np.ndarray:
    """`[rows]`: the policy's action after the log so far."""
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
            return memory, action

        _, actions = jax.lax.scan(step, fresh_memory, sequences)
        return actions

    sequences = jax.tree.map(lambda field: jnp.asarray(field[packed]), observations)
    return np.ravel(scan(policy.weights, sequences))[_places_of_rows(packed)]


def _places_of_rows(packed: np.ndarray) -> np.ndarray:
    """`[rows]` flat indices into `Log.packed_rows`."""
    return np.argsort(packed, axis=None)[np.sum(packed == PADDING) :]  # The padding sorts first.
