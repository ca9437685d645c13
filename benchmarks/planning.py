"""How long `dispatch next` takes on 100 assets, and how a planner's step grows with the network."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import tomli_w

import maintlog
from maintlog import dispatch
from maintlog.io.config import as_dict
from maintlog.io.spreadsheets.output import write_table


def farm(count):
    """Four engineers, with the same work at any size."""
    rng = np.random.default_rng(0)
    assets = tuple(
        dispatch.Asset(
            f"T{number}",
            (0.7 / count, *[float(rng.uniform(0.1, 0.3))] * 3),
            3,
            12,
            2,
            cm_time=3,
            x=x,
            y=y,
        )
        for number, (x, y) in enumerate(rng.random((count, 2)).tolist())
    )
    return dispatch.Network(assets, speed=0.2, engineers=4, discount=0.9)


def seconds(work):
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main(folder):
    network, file, status = farm(100), folder / "farm.toml", folder / "status.csv"
    listed = {name: value for name, value in as_dict(network).items() if name != "speed"}
    file.write_text(tomli_w.dumps(listed | {"travel": network.travel_times.tolist()}))
    rows = [
        (name, "healthy" if row % 7 else "alert", row % 5) for row, name in enumerate(network.names)
    ]
    write_table(status, ("asset", "status", "periods"), rows)
    command = [sys.executable, "-m", "maintlog.launch", "dispatch", "next", file, status]
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(folder / "cache")}
    for cache in ("empty", "warm"):
        taken = seconds(lambda: subprocess.check_output(command, env=environment))
        print(f"next, whole process, {cache} compilation cache: {taken:.1f} s")
    for kind, source in (("a loaded network", dispatch.load_network(file)), ("its file", file)):
        times = [
            seconds(lambda source=source: dispatch.next_orders(source, status)) for _ in range(11)
        ]
        print(f"next_orders, warm, from {kind}: {1000 * statistics.median(times):.1f} ms")
    for count in (100, 1000):
        for result in dispatch.evaluate(
            farm(count), ["planner", "greedy"], episodes=12_800 // count * 2
        ):
            print(f"{result.policy}, {count} assets: {1e6 / result.steps_per_second:.1f} µs a step")


if __name__ == "__main__":
    maintlog.configure()
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
