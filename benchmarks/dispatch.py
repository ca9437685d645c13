"""Simulation beside a NumPy Gymnasium environment, and `qrdqn-paper` beside sb3-contrib's QRDQN.

sb3-contrib has no n-step term beside the one-step one and no double Q-learning, so its update is
the lighter of the two. It gets one thread or two, whichever is faster.
"""

import tempfile
import time

from sides import compare, training_rate

NETWORK = "M4-Q2Q3-C1"
SIMULATION, UPDATES = "Greedy on four machines, steps", "QR-DQN, updates"


def ours():
    import maintlog

    maintlog.configure()
    (result,) = maintlog.dispatch.evaluate(NETWORK, ["greedy"], episodes=65_536)
    with tempfile.TemporaryDirectory() as workdir:
        maintlog.dispatch.train(NETWORK, workdir, "qrdqn-paper", samples=20_000)
        return {SIMULATION: result.steps_per_second, UPDATES: training_rate(workdir, 200)}


def peer():
    import torch
    from gymnasium_dispatch import FourMachines
    from sb3_contrib import QRDQN

    env, steps = FourMachines(), 100_000
    env.reset(seed=0)
    start = time.perf_counter()
    for _ in range(steps):
        if env.step(env.greedy())[3]:
            env.reset()
    rates = {SIMULATION: steps / (time.perf_counter() - start), UPDATES: 0}
    for threads in (1, 2):
        torch.set_num_threads(threads)
        network = {"net_arch": [64, 64, 64], "n_quantiles": 51}
        model = QRDQN(
            "MlpPolicy",
            env,
            5e-4,
            100_000,
            learning_starts=32,
            batch_size=32,
            train_freq=1,
            policy_kwargs=network,
            device="cpu",
        )
        model.learn(200)
        start = time.perf_counter()
        model.learn(1500, reset_num_timesteps=False)
        rates[UPDATES] = max(rates[UPDATES], 1500 / (time.perf_counter() - start))
    return rates


if __name__ == "__main__":
    compare(__file__, ours, peer)
