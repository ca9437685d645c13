"""Reads earlier plans."""

import re

import numpy as np

from maintlog.core.errors import InputError
from maintlog.io.files import PathLike, read_text
from maintlog.routing.problem.definition import Problem

_MAX_MEGABYTES = 20
_SOL_ROUTE = re.compile(r"^\s*Route\s*#?\s*\d+\s*:([\d \t]*)\r?$", re.MULTILINE | re.IGNORECASE)


def sol_numbers(problem: Problem) -> np.ndarray:
    """`[n]`, the stop of each number in a `.sol` file: the depots from 0, then the customers."""
    return np.append(np.sort(problem.depots), problem.customers())


def read_plan(path: PathLike, problem: Problem) -> list[np.ndarray]:
    """The routes of a CVRPLIB solution, whose route `k` is crew `k`'s."""
    stop_of = sol_numbers(problem)
    lines = _SOL_ROUTE.findall(read_text(path, _MAX_MEGABYTES))
    routes = [[int(word) for word in line.split()] for line in lines]
    if not routes:
        raise InputError(f"{path}: no line such as 'Route #1: 4 2 3'")
    for number in (number for route in routes for number in route):
        if not len(problem.depots) <= number < len(stop_of):
            raise InputError(f"{path}: {number} is not a customer of {problem.stops.origin}")
    return [stop_of[np.array(route, int)] for route in routes]
