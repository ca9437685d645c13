import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import maintlog.gym


@pytest.mark.parametrize(
    ("name", "options"),
    [("Dispatch", {"engineers": 2}), ("TwoOpt", {"problem": "cvrp", "nodes": 8}), ("Track", {})],
)
def test_gymnasium_accepts_each_environment(name, options):
    env = gymnasium.make(f"maintlog/{name}-v0", render_mode=None, **options).unwrapped
    check_env(env, skip_render_check=True, skip_close_check=True)
    assert env.reset(seed=0)[1]["action_mask"].any()


def test_a_move_reverses_a_stretch_and_a_forbidden_one_changes_nothing():
    env = maintlog.gym.two_opt(nodes=5, horizon=2)
    tour = env.reset(seed=1)[0]["tour"]
    seen, reward, _, truncated, _ = env.step(np.array([3, 1]))
    assert (seen["tour"].tolist(), reward, truncated) == (tour.tolist(), 0, False)
    seen, _, _, truncated, _ = env.step(np.array([1, 3]))
    assert (seen["tour"].tolist(), truncated) == (tour[[0, 3, 2, 1, 4]].tolist(), True)
