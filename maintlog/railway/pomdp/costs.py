"""What a log cannot tell: the actions, and what each costs in each state."""

from pathlib import Path
from typing import NamedTuple

from maintlog.core.errors import InputError
from maintlog.io.files import PathLike
from maintlog.io.spreadsheets.tables import named, read_table
from maintlog.railway.pomdp.problem import MOST_ACTIONS, MOST_STATES, Problem, load_problem


class Costs(NamedTuple):
    """The fields of `Problem` that `fit` takes as given.

    Attributes:
        actions: Their names. The first is to do nothing.
        reward: `[action][state]`, with states from best to worst. A cost is negative.
        horizon: The decisions in an episode.
        discount: Per period.
    """

    actions: tuple[str, ...]
    reward: tuple[tuple[float, ...], ...]
    horizon: int = 50
    discount: float = 1.0


def load_costs(source: Costs | Problem | PathLike | None) -> Costs:
    """Costs as they are, those of a problem or its file, or a table; by default the paper's."""
    if isinstance(source, Costs):
        return source
    if source is None or isinstance(source, Problem) or Path(source).suffix.lower() == ".json":
        problem = load_problem(source)
        return Costs(problem.actions, problem.reward, problem.horizon, problem.discount)
    return _read_cost_table(source)


def _read_cost_table(path: PathLike) -> Costs:
    """Reads the column `action`, and a column of costs for each state, best first."""
    table = read_table(path, named("action"), ["action"], MOST_ACTIONS)
    actions = table.ids("action")
    state_columns = table.others()
    if len(actions) < 2 or not 1 <= len(state_columns) <= MOST_STATES:
        raise InputError(
            f"{path}: needs a row for each of two actions or more, and a column for each state"
        )
    costs = table.numbers(*state_columns, labels=actions)
    has_negative = (costs < 0).any(axis=1)
    if has_negative.any():
        raise table.refuse(has_negative.argmax(), "a cost is negative")
    if costs[0, 0] > costs[0, -1]:
        raise table.refuse(0, "costs fall along this row, but states must run from best to worst")
    reward = tuple(tuple(row) for row in (-costs).tolist())
    return Costs(tuple(actions), reward)
