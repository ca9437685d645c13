"""The travelling maintainer problem with alerts (thesis chapter 7), for any number of engineers."""

from maintlog.dispatch.degradation import ALERT, FAILED, HEALTHY, REPAIRING
from maintlog.dispatch.environment import Maintenance, Observation, Params, make_params
from maintlog.dispatch.evaluation import Result, evaluate
from maintlog.dispatch.network import Asset, Network
from maintlog.dispatch.network_files import load_network
from maintlog.dispatch.orders import Order, next_orders
from maintlog.dispatch.planner import Planning
from maintlog.dispatch.plots import plot_results
from maintlog.dispatch.policies import DEFAULT_POLICIES, load_policy, restore
from maintlog.dispatch.presets import PRESETS
from maintlog.dispatch.q_learning import QLearning
from maintlog.dispatch.q_network import features
from maintlog.dispatch.reproduce import reproduce_table
from maintlog.dispatch.sojourns import Distribution
from maintlog.dispatch.solving import Solved, solve
from maintlog.dispatch.training import train

__all__ = [
    "ALERT",
    "DEFAULT_POLICIES",
    "FAILED",
    "HEALTHY",
    "PRESETS",
    "REPAIRING",
    "Asset",
    "Distribution",
    "Maintenance",
    "Network",
    "Observation",
    "Order",
    "Params",
    "Planning",
    "QLearning",
    "Result",
    "Solved",
    "evaluate",
    "features",
    "load_network",
    "load_policy",
    "make_params",
    "next_orders",
    "plot_results",
    "reproduce_table",
    "restore",
    "solve",
    "train",
]
