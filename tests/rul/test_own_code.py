"""A researcher's own network and optimiser, in Python and from the command."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import nnx

from maintlog import InputError, rul
from maintlog.io.spreadsheets.output import write_table

QUICK = {"cap": 50, "samples": 50_000}
TWO_MEMBERS = {"members": 2}
BY_AGE = 11  # The least RMSE that age alone gives on these fleets.


class Perceptron(nn.Module):
    outputs: int = 2

    @nn.compact
    def __call__(self, summaries, time_features):
        inputs = jnp.concatenate([summaries.reshape(len(summaries), -1), time_features], axis=1)
        return nn.Dense(self.outputs)(nn.tanh(nn.Dense(16)(inputs)))


class Pooled(nnx.Module):
    def __init__(self, rngs):
        self.hidden = nnx.Linear(7, 16, rngs=rngs)
        self.output = nnx.Linear(16, 2, rngs=rngs)

    def __call__(self, summaries, time_features):
        return self.output(nnx.tanh(self.hidden(summaries.swapaxes(1, 2))).mean(axis=1))


class LinenWindows(nn.Module):
    @nn.compact
    def __call__(self, windows, keys):
        if keys is not None:
            # Only an ordinary key can draw from a Poisson distribution.
            windows += 1e-3 * jax.vmap(lambda key: jax.random.poisson(key, 1.0))(keys)[:, None]
        return nn.tanh(nn.Dense(16)(windows.mean(axis=0)))


class NnxWindows(nnx.Module):
    def __init__(self, rngs):
        self.hidden = nnx.Linear(2, 16, rngs=rngs)
        self.dropout = nnx.Dropout(0.05, rngs=rngs)

    def __call__(self, windows, keys):
        return self.dropout(nnx.tanh(self.hidden(windows.mean(axis=0))))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("config", "module"), [("survival", Perceptron()), ("history", Pooled(nnx.Rngs(0)))]
)
def test_a_module_stands_in_for_the_drift_networks(fleet, tmp_path, config, module):
    options = QUICK | {"config": config, "overrides": TWO_MEMBERS}
    rul.train(fleet(0)[0], tmp_path, module=module, optimiser=optax.adamw(0.01), **options)
    model = rul.restore(tmp_path, module)
    assert rul.evaluate(fleet(1)[0], model).rmse < BY_AGE / 2
    assert {layer.shape[-1] for layer in jax.tree.leaves(model.weights["members"])} == {16, 2}
    with pytest.raises(InputError, match="restore it with module="):
        rul.restore(tmp_path)
    for other in (LinenWindows(), NnxWindows(nnx.Rngs(0))):
        with pytest.raises(InputError, match=f"not {type(other).__name__}"):
            rul.restore(tmp_path, other)


@pytest.mark.slow
@pytest.mark.parametrize("module", [LinenWindows(), NnxWindows(nnx.Rngs(0))])
def test_a_module_stands_in_for_the_thesiss_extractor(steady_fleet, module):
    changes = {"window": 4, "batch": 64, "learning_rate": 0.01}
    options = QUICK | {"config": "lstm-paper", "overrides": changes}
    model = rul.fit(steady_fleet(0)[0], module=module, **options)
    assert rul.evaluate(steady_fleet(1)[0], model).rmse < BY_AGE / 2
    assert {layer.shape for layer in jax.tree.leaves(model.weights["features"])} == {(2, 16), (16,)}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("config", "changes", "part"),
    [
        ("survival", TWO_MEMBERS | {"trees.rounds": 0}, "hazard"),
        ("history", TWO_MEMBERS, "members"),
        ("lstm-paper", {"extractor.kind": "flat", "window": 2}, "regression"),
    ],
)
def test_an_optimiser_takes_the_place_of_the_configs(fleet, tmp_path, config, changes, part):
    columns = fleet(0, 12)[0]
    options = {"config": config, "overrides": changes, "samples": 1000}
    rul.train(columns, tmp_path, optimiser=optax.set_to_zero(), **options)
    layers = rul.restore(tmp_path).weights[part]["params"].values()
    assert not any(layer["bias"].any() for layer in layers)  # Any step would move them from zero.
    with pytest.raises(InputError, match="optimiser"):
        rul.train(columns, tmp_path, optimiser=optax.sgd(0.1), **options)


def test_a_module_of_the_wrong_shape_is_refused_before_anything_is_written(fleet, tmp_path):
    with pytest.raises(AssertionError, match="module's output has the wrong shape"):
        rul.train(fleet(0, 12)[0], tmp_path / "run", config="history", module=Perceptron(3))
    assert not (tmp_path / "run").exists()


def test_a_module_that_the_data_has_no_use_for_is_said_to_be_unused(tmp_path):
    lifetimes = {"time": np.arange(1, 30), "failed": np.ones(29, bool)}
    notes = rul.train(lifetimes, tmp_path, module=Perceptron()).notes
    assert any(note.startswith("your module is not used") for note in notes)


def test_the_command_trains_and_restores_only_with_the_users_code(fleet, answer, command, tmp_path):
    columns = fleet(0)[0]
    rows = zip(*(column.astype(float).tolist() for column in columns.values()), strict=True)
    write_table(tmp_path / "fleet.csv", list(columns), list(rows))
    code = f"--import {__file__}"
    settings = "--config history --set members=2 --cap 50 --samples 50000"
    answer(f"rul train fleet.csv {code} --module Pooled {settings} --workdir run")
    assert answer(f"rul evaluate fleet.csv --model run {code}")["rmse"] < BY_AGE / 2
    status, _, errors = command("rul predict fleet.csv --model run")
    assert status == 2
    assert "trained with the module Pooled" in errors
