import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from maintlog import rul
from maintlog.core.xla.lstm import lstm_layer
from maintlog.rul.windowed import alignment
from maintlog.rul.windowed.config import Extractor
from maintlog.rul.windowed.network import Features

SMALL = {"window": 6, "extractor.widths": [8], "batch": 64, "scaling": "standard"}


def one_mode(columns):
    """The thesis's models find no conditions, so these readings have the load taken out."""
    high = columns["load"] > 20
    kept = {name: columns[name] for name in ("unit", "cycle", "failed") if name in columns}
    return kept | {"heat": columns["heat"] - 40 * high, "shake": columns["shake"] - 9 * high}


def test_the_lstm_equals_its_equations_in_values_and_gradients():
    def plain(kernel, bias, inputs):
        hidden = cell = jnp.zeros((3, 2))
        states = []
        for given in inputs:
            write, keep, new, show = jnp.split(
                jnp.concatenate([given, hidden], 1) @ kernel + bias, 4, 1
            )
            cell = jax.nn.sigmoid(keep) * cell + jax.nn.sigmoid(write) * jnp.tanh(new)
            states.append(hidden := jax.nn.sigmoid(show) * jnp.tanh(cell))
        return jnp.stack(states)

    random = np.random.default_rng(0)
    given = [random.normal(size=shape).astype("f") for shape in ((7, 8), (8,), (4, 3, 5))]
    fast, slow = (
        jax.jit(jax.value_and_grad(lambda *all, f=f: jnp.sin(f(*all)).sum(), (0, 1, 2)))(*given)
        for f in (lstm_layer, plain)
    )
    chex.assert_trees_all_close(fast, slow, atol=1e-4)


@pytest.mark.parametrize(("kind", "width"), [("flat", 36), ("cnn", 36), ("rnn", 5), ("blstm", 10)])
def test_each_extractor_keeps_windows_apart(kind, width):
    network, windows = Features(Extractor(kind, (5,))), np.random.default_rng(0).random((12, 2, 3))

    @jax.jit
    def both(windows):
        weights = network.init(jax.random.key(0), windows, None)
        return network.apply(weights, windows, None), network.apply(weights, windows[:, :1], None)

    together, alone = both(windows)
    assert together.shape == (2, width)
    np.testing.assert_allclose(together[:1], alone, atol=1e-5)


def test_the_lstm_with_attention_learns_and_is_scored_by_equation_3_15(fleet, tmp_path):
    changes = SMALL | {"extractor.attention": 8, "extractor.dropout": 0.1, "learning_rate": 0.01}
    options = {"config": "lstm-attention-paper", "overrides": changes, "cap": 50, "samples": 30_000}
    rul.train(one_mode(fleet(0)[0]), tmp_path / "run", **options)
    model, (columns, left) = rul.restore(tmp_path / "run"), fleet(1, running=True)
    lives = model.read(one_mode(columns))
    scores = rul.evaluate(lives, model, {"RUL": left[lives.last]})
    errors = model.forecast(lives, lives.last).rul - np.minimum(left[lives.last], 50)
    assert scores.rmse == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert scores.score == pytest.approx(np.sum(np.exp(np.maximum(-errors / 13, errors / 10)) - 1))
    assert scores.rmse < 6
    weights = model.estimator.attention(model.weights, lives, lives.last)
    np.testing.assert_allclose(weights.sum(axis=1), 1, atol=1e-5)
    rul.plot_attention(tmp_path / "attention.svg", lives, model)
    assert "<image" in (tmp_path / "attention.svg").read_text()


@pytest.mark.parametrize("config", ["dann-fc-paper", "tca-nn-paper"])
def test_adaptation_learns_the_shifted_fleet(fleet, tmp_path, config):
    (columns, left), changes = (
        fleet(3, offset=25.0, ends=False),
        {"batch": 64, "learning_rate": 0.005},
    )
    source, target = one_mode(fleet(0)[0]), one_mode(columns)
    rul.adapt(source, target, tmp_path, config=config, overrides=changes, cap=50, samples=40_000)
    assert rul.evaluate(target | {"RUL": left}, tmp_path).rmse < 0.6 * np.minimum(left, 50).std()


def test_coral_gives_the_source_the_targets_covariance():
    random = np.random.default_rng(0)
    source, target = (
        random.normal(size=(500, 3)) @ random.normal(0, 300, (3, 3)) for _ in range(2)
    )
    np.testing.assert_allclose(
        np.cov(alignment.coral(source, target).T), np.cov(target.T), rtol=0.01
    )


@pytest.mark.slow
def test_cross_validation_scores_each_unit_once(fleet):
    columns = one_mode(fleet(0, 12)[0])
    changes = {"extractor.kind": "flat", "batch": 64}
    folds = rul.cross_validate(columns, 2, config="lstm-paper", overrides=changes, samples=500)
    assert sum(fold.rows for fold in folds) == len(columns["unit"])


def test_reproduce_gives_the_command_for_a_missing_model(data, answer):
    rows = answer(f"reproduce 4.4 --data {data} --only FD001-FD002")["rows"]
    assert [row["published"] for row in rows] == [71.7, 48.6, 17.8]
    assert "rul adapt" in rows[1]["command"]
    assert "--config dann-paper" in rows[1]["command"]
