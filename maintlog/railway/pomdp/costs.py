"""What a log cannot tell: the actions, and what each costs in each state."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from maintlog.core.errors import InputError
from maintlog.io.files import PathLike
from maintlog.io.spreadsheets.columns import plain
from maintlog.io.spreadsheets.tables import Table, read_table
from maintlog.railway.pomdp.problem import MOST_ACTIONS, MOST_STATES, Problem, load_problem

_COLUMNS = {
    "action": ("action",),
    "code": ("code", "action code", "action id", "action number", "id", "number", "no", "index"),
}
_DOING_NOTHING = ("nothing", "donothing", "none", "noaction", "wait", "idle")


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
    """Reads the column `action`, perhaps its `code`, and a column of costs for each state."""
    table = read_table(path, _COLUMNS, ["action"], MOST_ACTIONS)
    actions = table.ids("action")
    states = [place for place in table.others() if table.header[place] and table.is_numeric(place)]
    if len(actions) < 2 or not 1 <= len(states) <= MOST_STATES:
        raise InputError(
            f"{path}: needs a row for each of two actions or more, and a column for each state"
        )
    for place in states:
        table.use(place, "state")
    costs = table.numbers(*states, labels=actions)
    has_negative = (costs < 0).any(axis=1)
    if has_negative.any():
        raise table.refuse(has_negative.argmax(), "a cost is negative")

    order = _order_of_actions(table)
    first = order[0]
    named_as_idle = [row for row, name in enumerate(actions) if plain(name) in _DOING_NOTHING]
    idle = named_as_idle or np.flatnonzero(costs[:, 0] == costs[:, 0].min()).tolist()
    if first not in idle:
        raise table.refuse(
            first,
            f"the first action must be to do nothing, which looks like {actions[idle[0]]!r}, not "
            f"{actions[first]!r}; reorder the rows, or number them from 0 in a column `code`",
        )
    if costs[first, 0] > costs[first, -1]:
        cause = "costs fall along this row, but states must run from best to worst"
        raise table.refuse(first, cause)
    reward = tuple(tuple(row) for row in (-costs[order]).tolist())
    return Costs(tuple(actions[row] for row in order), reward)


def _order_of_actions(table: Table) -> list[int]:
    """The rows by their codes, which are the numbers that a log may use; or else as they are."""
    if "code" not in table.columns or not table.is_numeric("code"):
        return list(range(len(table)))
    codes = table.numbers("code")[:, 0]
    if sorted(codes) != list(range(len(table))):
        raise InputError(
            f"{table.path}: {table.heading('code')} must number the actions from 0; to go by their "
            f"names and rows, give --column 'ignore={table.heading('code')}'"
        )
    return codes.argsort().tolist()
