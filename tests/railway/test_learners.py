import dataclasses

import pytest

from maintlog import railway

# No fixed action does well here: wear is dear, and so is work.
REWARD = tuple(tuple(-wear - work for wear in (0, 200, 3000, 8000)) for work in (0, 1500, 3000))
SHORT = dataclasses.replace(railway.load_problem(None), horizon=12, reward=REWARD)


@pytest.mark.parametrize(
    ("config", "changes", "samples"),
    [
        ("recurrent", {}, 2_500_000),
        (
            "sac-paper",
            {"widths": [12], "learner.batch": 16, "learner.adam.learning_rate": 0.01}
            | {"actions": True, "beliefs": True},
            2000,
        ),
    ],
)
def test_a_learner_closes_most_of_the_gap_from_the_best_fixed_action_to_qmdp(
    tmp_path, config, changes, samples
):
    railway.train(SHORT, tmp_path, config, changes, samples=samples)
    qmdp, learned = railway.evaluate(SHORT, ["qmdp", tmp_path], episodes=4000)
    fixed = max(railway.exact_reward(SHORT, action) for action in range(3))
    assert learned.reward - fixed > 0.5 * (qmdp.reward - fixed)
    log = {"section": ["a", "a"], "time": [0, 1], "measurement": [-2, -2.6], "action": ["0", ""]}
    assert railway.advise(log, policy=tmp_path)[0].action != "nothing"
