"""Checks every learner on this machine's devices against one CPU core, and then times them.

The check makes a few updates from the same weights and keys on both sides. It compares the mean
losses, and the directions in which the weights moved. A card's networks round their products to
three digits, so the two agree closely, not exactly. Without a card, the devices are the CPU's
cores, and the batches are the presets' own.
"""

import argparse
import functools
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import jax
import numpy as np
from jax.flatten_util import ravel_pytree
from learners import LEARNERS, NETWORK, set_up

import maintlog
from maintlog.core import loop, mesh
from maintlog.core.keys import seed_key
from maintlog.core.xla.backend import on_cpu

TRAIN = loop.train  # `set_up` replaces it for a moment, while other threads are training.
CHECKED_SAMPLES, LEAST_UPDATES = 1000, 2
MOST_LOSS_ERROR, LEAST_COSINE = 0.02, 0.9
SECONDS = 2.0  # Of each timing.
SEEDS = 8


def reports(phase, weights, budget):
    return TRAIN([phase], weights, seed_key(0), budget, loop.Clock())


def short_run(phase, weights):
    """The mean loss of a few updates, followed by the change in each weight."""
    samples = max(CHECKED_SAMPLES, LEAST_UPDATES * phase.learner.samples)
    total = updates = 0
    for report in reports(phase, weights, loop.Budget(samples)):
        total += report.metrics["loss"] * (report.clock.updates - updates)
        updates = report.clock.updates
    change = jax.tree.map(np.subtract, mesh.fetch(report.state.weights), weights)
    return np.append(total / updates, ravel_pytree(change)[0])


def check_row(name, ours, reference):
    error = abs(ours[0] / reference[0] - 1)
    cosine = ours[1:] @ reference[1:] / np.linalg.norm(ours[1:]) / np.linalg.norm(reference[1:])
    agrees = error <= MOST_LOSS_ERROR and cosine >= LEAST_COSINE
    return [name, f"{error:.1e}", f"{cosine:.4f}", "yes" if agrees else "NO"]


def compiled_training(phase, weights):
    """Compiles the learner. The function that it returns gives its samples a second."""
    running = reports(phase, weights, loop.Budget(minutes=10**5))
    next(running)

    def rate():
        first = next(running).clock  # Its time includes the wait for this call.
        for report in running:
            if report.clock.seconds - first.seconds >= SECONDS:
                return (report.clock.samples - first.samples) / (
                    report.clock.seconds - first.seconds
                )

    return rate


def evaluations():
    """For each, its episodes and a function that plays them and gives the steps a second."""
    scale = 1 if on_cpu() else 64

    def route(policy, steps, episodes):
        return maintlog.routing.evaluate("tsp100", [policy], steps=steps, first=episodes)

    def dispatch(policy, episodes):
        return maintlog.dispatch.evaluate(NETWORK, [policy], episodes=episodes)

    def rail(policy, episodes):
        return maintlog.railway.evaluate(None, [policy], episodes=episodes)

    plays = {
        "The thesis's network, TSP100": (64, functools.partial(route, "paper", 200)),
        "`light`, TSP100": (16, functools.partial(route, "light", 2000)),
        "Greedy, four machines": (16_384, functools.partial(dispatch, "greedy")),
        "The planner, four machines": (256, functools.partial(dispatch, "planner")),
        "QMDP": (16_384, functools.partial(rail, "qmdp")),
    }

    def rate(play, episodes):
        (result,) = play(episodes)
        return result.steps_per_second

    return {
        name: (scale * episodes, functools.partial(rate, play, scale * episodes))
        for name, (episodes, play) in plays.items()
    }


def seeds_rate(seeds):
    """The samples a second of all seeds of `qrdqn` together, as `--seeds` trains them."""
    train = functools.partial(maintlog.dispatch.train, NETWORK, config="qrdqn", minutes=0.1)
    with tempfile.TemporaryDirectory() as workdir:
        runs = maintlog.train_seeds(train, workdir, seeds).runs if seeds > 1 else [train(workdir)]
    return sum(run.samples / run.seconds for run in runs)


def table(heading, rows):
    lines = [heading, ["---"] * len(heading), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def start_reference(file):
    environment = os.environ | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "1"}
    return subprocess.Popen([sys.executable, __file__, "--reference", file], env=environment)


def measure(scratch):
    """The report, and whether every learner agrees with the CPU."""
    started = time.perf_counter()
    reference_file = str(Path(scratch, "reference.npz"))
    reference = start_reference(reference_file)
    # A CPU's cores would deadlock over the exchanges of two programs at once.
    with ThreadPoolExecutor(1 if on_cpu() else os.cpu_count()) as pool:
        checks, trainings, batches = {}, {}, {}
        for name in LEARNERS:
            usual = set_up(name)
            large = usual if on_cpu() else set_up(name, large=True)
            checks[name] = pool.submit(short_run, *usual)
            trainings[name] = pool.submit(compiled_training, *large)
            batches[name] = large[0].learner.samples
    if reference.wait():
        sys.exit("the CPU's reference runs failed")
    expected = np.load(reference_file)
    rows = [
        [
            *check_row(name, checks[name].result(), expected[name]),
            f"{batches[name]:,}",
            f"{trainings[name].result()():,.0f}",
        ]
        for name in LEARNERS
    ]
    played = [
        [name, f"{episodes:,}", f"{rate():,.0f}"]
        for name, (episodes, rate) in evaluations().items()
    ]
    device = jax.devices()[0].device_kind
    heading = ["Learner", "Error of the loss", "Cosine of the changes", "Agrees"]
    parts = [
        f"{jax.device_count()} of {device}, jax {jax.__version__}\n",
        table([*heading, "Samples an update", "Samples a second"], rows),
        table(["Policy", "Episodes", "Steps a second"], played),
    ]
    if not on_cpu():
        gain = seeds_rate(SEEDS) / seeds_rate(1)
        parts.append(f"{SEEDS} seeds of `qrdqn` train at {gain:.1f} times the rate of one.\n")
    parts.append(f"This took {time.perf_counter() - started:.0f} s.\n")
    return "\n".join(parts), all("yes" in row for row in rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/accelerator.md"))
    parser.add_argument("--reference", help=argparse.SUPPRESS)
    args = parser.parse_args()
    maintlog.configure()
    if args.reference:
        np.savez(args.reference, **{name: short_run(*set_up(name)) for name in LEARNERS})
        return
    with tempfile.TemporaryDirectory() as scratch:
        report, all_agree = measure(scratch)
    args.out.parent.mkdir(parents=True, exist_ok=True)
    args.out.write_text(report, encoding="utf-8")
    print(report)
    if not all_agree:
        sys.exit("a learner disagrees with the CPU")


if __name__ == "__main__":
    main()
