"""Learned 2-opt for the travelling salesman problem (thesis chapters 5 and 6)."""

from maintlog.routing.config import RoutingConfig
from maintlog.routing.datasets import Dataset, load_dataset
from maintlog.routing.environment import Instance, Search, TwoOpt
from maintlog.routing.evaluation import Result, evaluate
from maintlog.routing.experts import move_gains
from maintlog.routing.network import PointerNetwork
from maintlog.routing.output import plot_results, plot_solutions, write_solutions
from maintlog.routing.policies import load_policy, restore
from maintlog.routing.solving import Solution, solve
from maintlog.routing.stops import Stops, read_stops
from maintlog.routing.training import train

__all__ = [
    "Dataset",
    "Instance",
    "PointerNetwork",
    "Result",
    "RoutingConfig",
    "Search",
    "Solution",
    "Stops",
    "TwoOpt",
    "evaluate",
    "load_dataset",
    "load_policy",
    "move_gains",
    "plot_results",
    "plot_solutions",
    "read_stops",
    "restore",
    "solve",
    "train",
    "write_solutions",
]
