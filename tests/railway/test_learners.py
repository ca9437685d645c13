import dataclasses
import shutil

import numpy as np
import pytest

from maintlog import InputError, railway
from maintlog.io.runs.directory import Run

# No fixed action does well here: wear is dear, and so is work.
REWARD = tuple(tuple(-wear - work for wear in (0, 200, 3000, 8000)) for work in (0, 1500, 3000))
SHORT = dataclasses.replace(railway.load_problem(None), horizon=12, reward=REWARD)
SMALL_SAC = {"widths": [12], "learner.batch": 16, "learner.adam.learning_rate": 0.01}


@pytest.mark.parametrize(
    ("config", "changes", "samples"),
    [
        pytest.param("recurrent", {}, 2_500_000, marks=pytest.mark.slow),
        ("sac", SMALL_SAC, 3000),
        pytest.param(
            "sac", SMALL_SAC | {"actions": True, "beliefs": True}, 2000, marks=pytest.mark.slow
        ),
    ],
    ids=["recurrent", "model-free-sac", "sac-on-beliefs"],
)
def test_a_learner_closes_most_of_the_gap_from_the_best_fixed_action_to_qmdp(
    tmp_path, config, changes, samples
):
    railway.train(SHORT, tmp_path, config, changes, samples=samples)
    qmdp, learned = railway.evaluate(SHORT, ["qmdp", tmp_path], episodes=4000)
    fixed = max(railway.exact_reward(SHORT, action) for action in range(3))
    # An untrained network that happens to react to the measurement can close half of it.
    assert learned.reward - fixed > 0.8 * (qmdp.reward - fixed)
    log = {"section": ["a", "a"], "time": [0, 1], "measurement": [-2, -2.6], "action": ["0", ""]}
    assert railway.advise(log, policy=tmp_path)[0].action != "nothing"


@pytest.mark.slow
def test_the_papers_sac_gets_measurements_periods_and_rewards_as_they_are(tmp_path):
    railway.train(SHORT, tmp_path, "sac-paper", {"widths": [2], "learner.capacity": 1}, samples=1)
    saved = Run(tmp_path).load("shared")[0]["shared"]
    inputs, rewards = (
        next(array for name, array in saved.items() if name.endswith(field))
        for field in ("inputs", "reward")
    )
    assert inputs[..., 1].ravel().tolist() == list(range(SHORT.horizon))
    assert np.isin(rewards, REWARD).all()
    assert rewards.any()


def test_a_run_of_our_sac_is_not_shown_as_the_papers(tmp_path, root):
    released = root / "tests" / "fixtures" / "format-1" / "railway-sac.zip"
    shutil.unpack_archive(released, tmp_path / "rail-sac-paper-0")
    SHORT.write(problem := tmp_path / "problem.json")
    with pytest.raises(InputError, match="rename it to rail-sac-0"):
        railway.reproduce_table(runs=tmp_path, problem=problem, only=["sac-paper"])
