"""Remaining useful life from sensor readings (thesis chapters 3 and 4, and a better default)."""

from maintlog.rul.cmapss import download
from maintlog.rul.distribution import Forecast
from maintlog.rul.evaluation import Scores, cross_validate, evaluate
from maintlog.rul.history_config import HistoryConfig
from maintlog.rul.lives import Lives
from maintlog.rul.model import Model, restore
from maintlog.rul.plots import plot_attention, plot_lives, plot_shift
from maintlog.rul.prediction import Prediction, predict
from maintlog.rul.readings import Layout, read_lives
from maintlog.rul.reproduce import reproduce_table
from maintlog.rul.training import Fitted, adapt, train
from maintlog.rul.window_config import WindowConfig

__all__ = [
    "Fitted",
    "Forecast",
    "HistoryConfig",
    "Layout",
    "Lives",
    "Model",
    "Prediction",
    "Scores",
    "WindowConfig",
    "adapt",
    "cross_validate",
    "download",
    "evaluate",
    "plot_attention",
    "plot_lives",
    "plot_shift",
    "predict",
    "read_lives",
    "reproduce_table",
    "restore",
    "train",
]
