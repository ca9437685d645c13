"""A variant of the railway problem, under a Flax NNX network: work is dearer while trains run.

python examples/own_track.py
"""

import tempfile

import jax
import jax.numpy as jnp
from flax import nnx

import maintlog
from maintlog import railway
from maintlog.core import Wrapper

PROBLEM = railway.load_problem(None)


class Closures(Wrapper):
    """The line is closed in some periods, as the policy sees. Work in others has a surcharge."""

    def __init__(self, chance=0.3, surcharge=1000.0):
        super().__init__(railway.Track.of(PROBLEM))
        self.chance = chance
        self.surcharge = surcharge

    def reset(self, params, key):
        return self.env.reset(params, key)._replace(extra=jnp.bool_(False))

    def step(self, params, state, action, key):
        track_key, closure_key = jax.random.split(key)
        step = self.env.step(params, state, action, track_key)
        disrupts_trains = (action[0] > 0) & ~state.extra
        closed_next = jax.random.bernoulli(closure_key, self.chance)
        return step._replace(
            state=step.state._replace(extra=closed_next),
            reward=step.reward - self.surcharge * disrupts_trains,
        )


class GatedMemory(nnx.Module):
    """Is called as `railway.Memory` is. Its inputs are the 8 stock ones and the closure."""

    def __init__(self, rngs, width=16):
        self.width = width
        self.cell = nnx.GRUCell(9, width, rngs=rngs)
        self.head = nnx.Linear(width, 1 + len(PROBLEM.actions), rngs=rngs)

    def __call__(self, inputs, state):
        if state is None:
            state = jnp.zeros((len(inputs), self.width))
        state, features = self.cell(state, inputs)
        outputs = self.head(features)
        return outputs[:, 1:], outputs[:, 0], state


def main(workdir):
    env, module = Closures(), GatedMemory(nnx.Rngs(0))
    railway.train(PROBLEM, workdir, module=module, env=env, samples=3_000_000)
    learned = railway.restore(workdir, module=module)
    results = railway.evaluate(PROBLEM, ["qmdp", "threshold", learned], env=env, episodes=4000)
    for result in results:
        print(f"{result.policy}: {result.reward:,.0f} ± {result.ci95:,.0f}")
    return results


if __name__ == "__main__":
    maintlog.configure()
    with tempfile.TemporaryDirectory() as folder:
        main(folder)
