"""Each way of adapting beats the same model without it, on a target fleet that has no labels.

The thesis's models scale each fleet by itself, which undoes a plain offset or gain. So the targets
differ in ways that scaling leaves.
"""

import jax
import numpy as np
import pytest
from scipy.spatial.distance import cdist

from maintlog import rul
from maintlog.rul.windowed import alignment, training
from maintlog.rul.windowed.config import Adversary
from maintlog.rul.windowed.model import Scaler

CAP = 50
UNADAPTED = {"adaptation": "source-only"}


def fleet(seed, sensors, units=60):
    """Units that run to failure. `sensors` maps their wear, from 0 to 1, and a generator."""
    random = np.random.default_rng(seed)
    lengths = random.integers(50, 110, units)
    unit = np.repeat(np.arange(units), lengths)
    cycle = np.concatenate([np.arange(length) + 1 for length in lengths])
    left = lengths[unit] - cycle
    wear = np.exp(-left / 25)
    return {"unit": unit, "cycle": cycle, "failed": left == 0} | sensors(wear, random)


def target_rmse(workdir, source, target, samples=60_000, **options):
    """On fresh units of the target, after training without its labels."""
    unlabelled = fleet(1, target)
    del unlabelled["failed"]
    rul.adapt(fleet(0, source), unlabelled, workdir, cap=CAP, samples=samples, **options)
    return rul.evaluate(fleet(2, target), workdir).rmse


def scaled(sensors, seed=0):
    """A fleet's rows, from 0 to 1 as the thesis's models see them."""
    values = rul.read_lives(fleet(seed, sensors)).values
    return Scaler.fit(values, "minmax")(values)


def gauges(wear, random):
    """A noisy thermometer, and a precise accelerometer that an unadapted model relies on."""
    return {
        "heat": 60 + 8 * wear + random.normal(0, 0.6, len(wear)),
        "shake": 2 + wear + random.normal(0, 0.02, len(wear)),
    }


def beside_a_press(wear, random):
    """The accelerometer picks up a neighbouring machine, and no wear."""
    return gauges(wear, random) | {"shake": random.normal(5, 0.3, len(wear))}


def probes(glitched=0, glitch=0.0):
    """Two dozen, of which the first is precise. So many of them once read `glitch`.

    That stretches their ranges, so that scaling moves all their readings.
    """

    def sensors(wear, random):
        noise = random.normal(size=(len(wear), 24)) * np.r_[0.05, np.full(23, 0.5)]
        values = 50 + 4 * wear[:, None] + noise
        values[0, :glitched] = glitch
        return {f"probe {number}": column for number, column in enumerate(values.T)}

    return sensors


def thermocouples(leak):
    """On the bearing and in the room, of which each picks up this share of the other's signal."""

    def sensors(wear, random):
        bearing = 20 * wear + random.normal(0, 0.4, len(wear))
        room = random.uniform(0, 20, len(wear))
        return {"bearing": 60 + bearing + leak * room, "room": 10 + room + leak * bearing}

    return sensors


def test_dann_learns_to_do_without_a_sensor_that_the_target_lacks(tmp_path):
    settings = {"window": 4, "batch": 64, "extractor.features": 16}
    adapted, unadapted = (
        target_rmse(
            tmp_path / str(weight),
            gauges,
            beside_a_press,
            config="dann-fc-paper",
            overrides=settings | {"adversary.weight": weight},
        )
        for weight in (1, 0)
    )
    assert adapted < 0.8 * unadapted


@pytest.mark.parametrize(
    ("config", "source", "target"),
    [
        ("coral-nn-paper", thermocouples(0), thermocouples(0.6)),
        ("tca-nn-paper", probes(), probes(1, 48.5)),
    ],
    ids=["coral", "tca"],
)
def test_aligned_rows_beat_the_rows_as_they_are(tmp_path, config, source, target):
    settings = {"batch": 64, "learning_rate": 0.01}
    adapted = target_rmse(tmp_path / "on", source, target, config=config, overrides=settings)
    unadapted = target_rmse(
        tmp_path / "off", source, target, config=config, overrides=settings | UNADAPTED
    )
    assert adapted < 0.8 * unadapted


def test_coral_matches_the_moments_of_inputs_scaled_to_one():
    source, target = scaled(thermocouples(0)), scaled(thermocouples(0.6))
    aligned = alignment.coral(source, target)
    np.testing.assert_allclose(np.cov(aligned.T), np.cov(target.T), rtol=0.01)
    np.testing.assert_allclose(aligned.mean(axis=0), target.mean(axis=0), atol=1e-5)


def test_transfer_components_are_the_leading_eigenvectors_of_tcas_matrix(monkeypatch):
    monkeypatch.setattr(alignment, "LANDMARKS", count := 200)
    source, target = scaled(probes()), scaled(probes(12, 46), seed=1)
    landmarks, directions = alignment.transfer_components(source, target, seed=0).values()
    kernel = np.exp(-cdist(landmarks, landmarks, "sqeuclidean"))
    contrast = np.repeat([1, -1], count // 2) / (count // 2)
    variance = kernel @ (np.eye(count) - 1 / count) @ kernel
    discrepancy = kernel @ np.outer(contrast, contrast) @ kernel + np.eye(count)
    eigenvalues = np.sort(np.linalg.eigvals(np.linalg.solve(discrepancy, variance)).real)
    quotients = [one @ variance @ one / (one @ discrepancy @ one) for one in directions.T]
    np.testing.assert_allclose(np.sort(quotients), eigenvalues[-alignment.COMPONENTS :], rtol=1e-3)


@pytest.mark.slow
def test_the_default_model_stops_trusting_a_sensor_that_drifts_the_other_way(tmp_path):
    def drifting(*slopes):
        return lambda wear, random: {
            f"probe {number}": 50 + slope * wear + random.normal(0, 0.3, len(wear))
            for number, slope in enumerate(slopes)
        }

    source, target = drifting(4, 4, 4, 12), drifting(4, 4, 4, -12)
    options = {"overrides": {"members": 2}, "samples": 100_000}
    adapted = target_rmse(tmp_path, source, target, **options)
    unadapted = rul.evaluate(fleet(2, target), rul.fit(fleet(0, source), cap=CAP, **options)).rmse
    assert adapted < 0.5 * unadapted


def test_danns_extractor_does_not_learn_at_the_classifiers_rate():
    """Equations 4.18 and 4.20: a tenfold rate for the classifier changes only its own step."""
    features = np.random.default_rng(0).normal(size=(16, 3)).astype("f")
    keys = jax.random.split(jax.random.key(0), len(features))

    def steps(classifier_rate):
        adversary = Adversary(widths=(), learning_rate=classifier_rate)
        config = rul.WindowConfig(learning_rate=0.01, adversary=adversary)

        def loss(kernel, features):
            weights = {
                "adversary": {"params": {"Dense_0": {"kernel": kernel, "bias": np.zeros(1)}}}
            }
            domain_loss = training._domain_loss(config, weights, features, keys, 1)
            return training._rate_ratio(config) * domain_loss

        return jax.jit(jax.grad(loss, (0, 1)))(np.ones((3, 1), "f"), features)

    (slow_classifier, extractor), (fast_classifier, same_extractor) = steps(0.01), steps(0.1)
    np.testing.assert_allclose(fast_classifier, 10 * slow_classifier, rtol=1e-5)
    np.testing.assert_allclose(same_extractor, extractor, rtol=1e-5)
    # The cross-entropy falls as the features grow, so its reversed gradient is positive.
    assert (extractor > 0).all()
