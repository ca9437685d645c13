import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from maintlog import rul
from maintlog.core.xla.lstm import lstm_layer
from maintlog.rul.windowed.config import Extractor
from maintlog.rul.windowed.network import Features

SMALL = {"window": 6, "extractor.widths": [8], "batch": 64, "scaling": "standard"}


def test_the_lstm_equals_its_equations_in_values_and_gradients():
    def plain(kernel, bias, inputs):
        hidden = cell = jnp.zeros((3, 2))
        states = []
        for given in inputs:
            input_gate, forget_gate, candidate, output_gate = jnp.split(
                jnp.concatenate([given, hidden], 1) @ kernel + bias, 4, 1
            )
            written = jax.nn.sigmoid(input_gate) * jnp.tanh(candidate)
            cell = jax.nn.sigmoid(forget_gate) * cell + written
            states.append(hidden := jax.nn.sigmoid(output_gate) * jnp.tanh(cell))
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


def test_the_lstm_with_attention_learns_and_is_scored_by_equation_3_15(steady_fleet, tmp_path):
    changes = SMALL | {"extractor.attention": 8, "extractor.dropout": 0.1, "learning_rate": 0.01}
    options = {"config": "lstm-attention-paper", "overrides": changes, "cap": 50, "samples": 30_000}
    rul.train(steady_fleet(0)[0], tmp_path / "run", **options)
    model, (columns, left) = rul.restore(tmp_path / "run"), steady_fleet(1, running=True)
    lives = model.read(columns)
    scores = rul.evaluate(lives, model, {"RUL": left[lives.last]})
    errors = model.forecast(lives, lives.last).rul - np.minimum(left[lives.last], 50)
    assert scores.rmse == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert scores.score == pytest.approx(np.sum(np.exp(np.maximum(-errors / 13, errors / 10)) - 1))
    assert scores.rmse < 6
    weights = model.estimator.attention(model.weights, lives, lives.last)
    np.testing.assert_allclose(weights.sum(axis=1), 1, atol=1e-5)
    rul.plot_attention(tmp_path / "attention.svg", lives, model)
    assert "<image" in (tmp_path / "attention.svg").read_text()


@pytest.mark.slow
def test_cross_validation_scores_each_unit_once(steady_fleet):
    columns = steady_fleet(0, 12)[0]
    changes = {"extractor.kind": "flat", "batch": 64}
    folds = rul.cross_validate(columns, 2, config="lstm-paper", overrides=changes, samples=500)
    assert sum(fold.rows for fold in folds) == len(columns["unit"])


def test_reproduce_gives_the_command_for_a_missing_model(data, answer):
    rows = answer(f"reproduce 4.4 --data {data} --only FD001-FD002")["rows"]
    assert [row["published"] for row in rows] == [71.7, 48.6, 17.8]
    assert "rul adapt" in rows[1]["command"]
    assert "--config dann-paper" in rows[1]["command"]
