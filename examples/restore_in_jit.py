"""Restores a checkpoint, and runs it inside your own jitted function.

python examples/restore_in_jit.py [RUN_DIRECTORY]
"""

import sys

import jax

import maintlog
from maintlog import routing
from maintlog.core import rollout
from maintlog.core.environment import Instances


def main(source="light"):
    env, policy = routing.TwoOpt(), routing.restore(source)

    @jax.jit
    def best_lengths(weights, key):
        """`[steps, instances]`. Weights are an argument, so other checkpoints need no compiling."""
        instances = Instances(routing.Instance(jax.random.uniform(key, (32, 20, 2))), axis=0)
        keys = jax.random.split(jax.random.fold_in(key, 1), 32)
        first = rollout.reset(env, instances, keys)
        played = rollout.rollout(env, policy.with_weights(weights), instances, first, keys, 100)[1]
        return played.step.state.best_length

    lengths = best_lengths(policy.weights, jax.random.key(0)).mean(axis=1)
    print(f"mean length after one move {lengths[0]:.2f}, and after 100 {lengths[-1]:.2f}")
    return lengths


if __name__ == "__main__":
    maintlog.configure()
    main(*sys.argv[1:])
