"""Every learner with a problem to train on, for the scripts and tests that go over them all."""

import runpy
import tempfile
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np

from maintlog import custom, dispatch, railway, routing, rul
from maintlog.core import loop

NETWORK = "M4-Q2Q3-C1"
EXAMPLES = Path(__file__).parents[1] / "examples"
SMALL_FLEET, LARGE_FLEET = 15, 300


def fleet(seed, units, sensors=24):
    """Readings like those of C-MAPSS, of units whose sensors drift until they fail."""
    random = np.random.default_rng(seed)
    lengths = random.integers(130, 280, units)
    unit = np.repeat(np.arange(units), lengths)
    cycle = np.concatenate([np.arange(length) + 1 for length in lengths])
    left = lengths[unit] - cycle
    values = np.exp(-left / 60)[:, None] + random.normal(0, 0.2, (len(unit), sensors))
    readings = {f"sensor {number}": column for number, column in enumerate(values.T)}
    return {"unit": unit, "cycle": cycle, "failed": left == 0} | readings


def spares():
    return runpy.run_path(str(EXAMPLES / "own_environment.py"))["Spares"]()


def train(domain, config, workdir, overrides, units):
    if domain == "rul":
        rul.train(fleet(0, units), workdir, config=config, overrides=overrides)
    elif domain == "adaptation":
        rul.adapt(fleet(0, units), fleet(1, units), workdir, config=config, overrides=overrides)
    elif domain == "dispatch":
        dispatch.train(NETWORK, workdir, config, overrides)
    elif domain == "routing":
        routing.train(workdir, config, overrides)
    elif domain == "railway":
        railway.train(None, workdir, config, overrides)
    else:
        custom.train(spares(), workdir, config=config, overrides=overrides)


class Case(NamedTuple):
    """A preset; the settings that choose its learner; and those that fill a large card."""

    domain: str
    config: str
    large: dict
    settings: dict = {}  # noqa: RUF012


LEARNERS = {
    "survival": Case("rul", "survival", {"batch": 16_384}),
    "history": Case("rul", "history", {"batch": 16_384}),
    "lstm": Case("rul", "lstm-paper", {"batch": 4096}),
    "dann": Case("adaptation", "dann-paper", {"batch": 4096}),
    "planner": Case("dispatch", "planner", {"learner.batch": 8192}),
    "qrdqn": Case("dispatch", "qrdqn", {"learner.environments": 4096, "learner.batch": 16_384}),
    "light": Case("routing", "light", {"evolution.pairs": 1024}, {"horizon": 100}),
    "cloning": Case("routing", "tsp20", {"cloning.batch": 4096}, {"cloning.share": 1}),
    "policy gradient": Case(
        "routing",
        "tsp100-paper",
        {"policy_gradient.batch": 1024},
        {"policy_gradient.batch": 32, "policy_gradient.windows": [[0, 4]]},
    ),
    "recurrent": Case("railway", "recurrent", {"learner.batch": 16_384}),
    "sac": Case("railway", "sac-paper", {"learner.batch": 256}),
    "actor-critic": Case("custom", "actor-critic", {"learner.batch": 16_384}),
    "custom qrdqn": Case(
        "custom", "qrdqn", {"learner.environments": 4096, "learner.batch": 16_384}
    ),
}


class Ready(Exception):
    """Carries what the training loop was handed out of a call of `train`."""


def set_up(name, large=False):
    """The learner's first phase and its starting weights, as its domain's `train` makes them."""

    def stop(phases, weights, *_):
        raise Ready(next(phase for phase in phases if phase.share), weights)

    case = LEARNERS[name]
    overrides = case.settings | (case.large if large else {})
    units = LARGE_FLEET if large else SMALL_FLEET
    with tempfile.TemporaryDirectory() as workdir, mock.patch.object(loop, "train", stop):
        try:
            train(case.domain, case.config, workdir, overrides, units)
        except Ready as ready:
            return ready.args
    raise RuntimeError(f"{name} trained nothing")
