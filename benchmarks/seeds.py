"""Would vmapping seeds pay? Each learner's rate on one device, alone and as four seeds at once."""

import tempfile

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from sides import DATA

import maintlog
from maintlog.core import loop, mesh
from maintlog.core.learner import Learner, Phase

SEEDS, NETWORK, LIVES = 4, "M4-Q2Q3-C1", DATA / "cmapss" / "train_FD001.txt"
TRAINERS = {
    "history": lambda run, config: maintlog.rul.train(LIVES, run, config=config),
    "lstm-paper": lambda run, config: maintlog.rul.train(LIVES, run, config=config),
    "planner": lambda run, config: maintlog.dispatch.train(NETWORK, run, config),
    "qrdqn": lambda run, config: maintlog.dispatch.train(NETWORK, run, config),
    "qrdqn-paper": lambda run, config: maintlog.dispatch.train(NETWORK, run, config),
    "light": lambda run, config: maintlog.routing.train(run, config),
    "recurrent": lambda run, config: maintlog.railway.train(None, run, config),
    "sac": lambda run, config: maintlog.railway.train(None, run, config),
}
TRAIN = loop.train


def vmapped(learner):
    def init(weights, key):
        return jax.vmap(learner.init)(weights, jax.random.split(key, SEEDS))

    def update(one, state, key, progress):
        state, metrics = jax.vmap(one, (0, 0, None))(state, jax.random.split(key, SEEDS), progress)
        return state, jax.tree.map(jnp.mean, metrics)

    one = learner.update if isinstance(learner.update, Partial) else Partial(learner.update)
    return Learner(init, Partial(update, one), SEEDS * learner.samples, 1)


def compare(phases, weights, key, budget, clock):
    """Stands in for the training loop, and so is handed each domain's learner."""

    def rate(learner, weights):
        *_, last = TRAIN([Phase(learner)], weights, key, loop.Budget(minutes=0.1), clock)
        return last.clock.samples / last.clock.seconds

    stacked = jax.tree.map(lambda leaf: np.stack([leaf] * SEEDS), weights)
    alone, together = rate(phases[0].learner, weights), rate(vmapped(phases[0].learner), stacked)
    print(f"{alone:12,.0f}{together:12,.0f}{together / alone:8.2f}", flush=True)
    return ()


if __name__ == "__main__":
    maintlog.configure()
    loop.train = compare
    print(f"{'samples a second':18}{'alone':>12}{'vmapped':>12}{'ratio':>8}")
    for name, train in TRAINERS.items():
        print(f"{name:18}", end="")
        with tempfile.TemporaryDirectory() as workdir, mesh.confined([0]):
            train(workdir, name)
