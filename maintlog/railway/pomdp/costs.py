"""What a log cannot tell: the actions, and what each costs in each state."""

from pathlib import Path
from typing import NamedTuple

from maintlog.core.errors import InputError
from maintlog.io.files import PathLike
from maintlog.io.spreadsheets.tables import named, read_table
from maintlog.railway.pomdp.problem import MOST_STATES, Problem, load_problem


class Costs(NamedTuple):
    """The fields of `Problem` that are not fitted."""

    actions: tuple[str, ...]
    reward: tuple[tuple[float, ...], ...]
    horizon: int = 50
    discount: float = 1.0


def load_costs(source: Costs | Problem | PathLike | None) -> Costs:
    """From a problem, or a table of `action` and a column of costs for each state, best first."""
    if isinstance(source, Costs):
        return source
    if source is None or isinstance(source, Problem) or Path(source).suffix.lower() == ".json":
        problem = load_problem(source)
        return Costs(*(getattr(problem, name) for name in Costs._fields))
    table = read_table(source, named("action"), ["action"], MOST_STATES)
    actions = table.ids("action")
    if len(actions) < 2 or not 1 <= len(table.others()) <= MOST_STATES:
        raise InputError(
            f"{source}: needs a row for each of two actions or more, and a column for each state"
        )
    costs = table.numbers(*table.others(), labels=actions)
    if (costs < 0).any():
        raise table.refuse((costs < 0).any(axis=1).argmax(), "a cost is negative")
    if costs[0, 0] > costs[0, -1]:
        raise table.refuse(0, "costs fall along this row, but states must run from best to worst")
    return Costs(tuple(actions), tuple(map(tuple, (-costs).tolist())))
