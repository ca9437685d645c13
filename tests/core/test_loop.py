import jax.numpy as jnp
import numpy as np
import pytest

from maintlog import DivergedError, InputError
from maintlog.core.keys import seed_key
from maintlog.core.learner import Learner, LearnerState, Phase
from maintlog.core.loop import Budget, Clock, train


def diary(samples, loss=lambda count: 0.0):
    """Writes each progress that it is told into its weights; `shared` counts since `init`."""

    def update(state, key, progress):
        pages, count = state.weights
        return LearnerState(
            (pages.at[count].set(progress, mode="drop"), count + 1), state.shared + 1, ()
        ), {"loss": loss(count) + 0 * progress}

    return Learner(lambda weights, key: LearnerState(weights, jnp.int32(0), ()), update, samples, 1)


def run(phases, budget):
    return list(train(phases, (np.full(12, -1, "f"), np.int32(0)), seed_key(0), budget, Clock()))


def test_phases_share_the_budget_and_are_told_their_own_progress():
    phases = [
        Phase(diary(10), 0.2),
        Phase(diary(99), 0),
        Phase(diary(10), 0.4, (0, 0.5)),
        Phase(diary(20), 0.4, (0.5, 1)),
    ]
    last = run(phases, Budget(samples=100))[-1]
    np.testing.assert_allclose(
        last.state.weights[0][:9], [0, 0.5, 0, 0.125, 0.25, 0.375, 0.5, 0.75, -1], atol=1e-6
    )
    assert (last.clock.samples, last.clock.updates, last.progress) == (100, 8, 1)
    assert last.state.shared == 6


def test_a_budget_of_minutes_ends_when_they_are_spent():
    reports = run([Phase(diary(1))], Budget(minutes=0.005))
    assert reports[-1].clock.seconds >= 0.3
    assert all(report.clock.seconds < 0.3 for report in reports[:-1])


def test_a_loss_that_is_not_finite_stops_the_run():
    with pytest.raises(DivergedError):
        run([Phase(diary(1, lambda count: jnp.where(count == 5, jnp.nan, 0)))], Budget(samples=10))


@pytest.mark.parametrize(
    "budget", [{}, {"samples": 0}, {"minutes": float("nan")}, {"samples": 5, "minutes": 1}]
)
def test_senseless_budgets_are_refused(budget):
    with pytest.raises(InputError):
        Budget(**budget)
