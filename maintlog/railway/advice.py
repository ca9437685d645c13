"""What to do on each section of a log."""

import dataclasses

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
from maintlog.railway.logs import Log, read_log
from maintlog.railway.policies import choose_problem, load_policy
from maintlog.railway.pomdp import baselines
from maintlog.railway.pomdp.belief import FIRST, Seen
from maintlog.railway.pomdp.problem import Problem
from maintlog.railway.pomdp.values import action_values, service_values


@dataclasses.dataclass(frozen=True)
class Advice:
    """As of a section's last measurement.

    Attributes:
        belief: The chance of each state, from best to worst.
        action: The recommended action's name, and `action_number` its position.
        costs: Each action's expected cost over the horizon, by QMDP, which assumes that the
            state will be known from the next period on.
        taken: The action that the log already has after that measurement.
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
    """Plans for track that stays in service, or has `remaining` decisions with this one."""
    if isinstance(policy, str) and policy.lower().endswith(".json"):
        problem, policy = policy, "qmdp"
    problem = choose_problem(problem, [policy])
    log = read_log(log, problem.actions)
    last = log.starts[1:] - 1
    if remaining is not None:
        check_range("remaining", remaining, 1, problem.horizon)
    values = service_values(problem) if remaining is None else action_values(problem)[-remaining]
    belief = beliefs(log, problem)[last]
    costs = -belief @ values.T
    actions = costs.argmin(axis=1)
    if policy != "qmdp":
        seen = log.seen()
        # A learned policy eases off toward its horizon, so its clock is held well before that.
        ahead = seen.time[last][log.section] - seen.time
        time: PyTree = (
            np.minimum(seen.time, problem.horizon // 4)
            if remaining is None
            else problem.horizon - remaining - ahead
        )
        acting = load_policy(policy, problem)
        actions = replay(acting, log, seen._replace(time=time.clip(0)))[0][last, 0]
    return [
        Advice(
            section=name,
            belief=belief[index].tolist(),
            action=problem.actions[actions[index]],
            action_number=int(actions[index]),
            costs=dict(zip(problem.actions, costs[index].tolist(), strict=True)),
            time=log.when(row),
            taken=problem.actions[log.action[row]] if log.action[row] >= 0 else None,
        )
        for index, (name, row) in enumerate(zip(log.sections, last, strict=True))
    ]


def beliefs(log: Log, problem: Problem) -> np.ndarray:
    """`[rows, states]`: the filter's belief after each measurement."""
    found = replay(baselines.qmdp(problem), log, log.seen(), lambda belief: belief)[1].astype(float)
    return found / found.sum(axis=1, keepdims=True)


def replay(
    policy: Policy, log: Log, seen: Seen, keep: PyTree = lambda memory: ()
) -> tuple[np.ndarray, PyTree]:
    """For each row, the policy's action after the log so far, and what to `keep` of its memory."""
    if policy.level != Level.OBSERVED:
        raise InputError(f"{policy.name} needs more than a log shows, such as the true condition")
    lanes = log.lanes()

    @jax.jit
    def scan(weights: PyTree, rows: Seen) -> PyTree:
        acting = policy.with_weights(weights)
        context = rollout.prepare_revealed(acting, Instances(None, None))
        keys = jax.random.split(seed_key(0), lanes.shape[1])
        fresh = rollout.call(
            acting, acting.start, context, jax.tree.map(lambda column: column[0], rows)
        )

        def step(memory: PyTree, seen: Seen) -> tuple[PyTree, PyTree]:
            memory = select_rows(seen.last_action == FIRST, fresh, memory)
            action, memory = rollout.call(acting, acting.act, context, memory, seen, keys)
            return memory, (action, keep(memory))

        return jax.lax.scan(step, fresh, rows)[1]

    found = scan(policy.weights, jax.tree.map(lambda column: jnp.asarray(column[lanes]), seen))
    order = np.argsort(lanes, axis=None)[np.sum(lanes < 0) :]
    return jax.tree.map(lambda column: np.asarray(column).reshape(lanes.size, -1)[order], found)
