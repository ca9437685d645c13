"""Two processes on two hosts, which are network namespaces with a cable between them."""

import json
import os
import signal
import subprocess
import sys
import time

import chex
import pytest

from maintlog.io.runs.directory import Run

pytestmark = pytest.mark.slow

ADDRESSES = ("192.0.2.1", "192.0.2.2")  # Reserved for examples, and seen by these two hosts alone.
TRAIN = (
    "dispatch train M2-Q2Q3-C1 --config qrdqn --set model.widths=[8] --set learner.memory=2000 "
    "--samples 32000 --save-seconds 0"
)
PATIENCE = 200  # Seconds.


def ip(line):
    subprocess.run(["ip", *line.split()], check=True, capture_output=True, text=True)


@pytest.fixture
def hosts():
    """The names of two namespaces. Nothing is added to the machine's own network."""
    names = [f"maintlog-{os.getpid()}-{number}" for number in range(2)]
    made = []
    try:
        try:
            for name in names:
                ip(f"netns add {name}")
                made.append(name)
            ip(f"-n {names[0]} link add cable type veth peer name cable netns {names[1]}")
        except (OSError, subprocess.CalledProcessError) as error:
            cause = getattr(error, "stderr", error)
            pytest.skip(f"network namespaces need Linux, iproute2 and root: {cause}")
        for name, address in zip(names, ADDRESSES, strict=True):
            ip(f"-n {name} address add {address}/30 dev cable")
            ip(f"-n {name} link set cable up")
            ip(f"-n {name} link set lo up")
        yield names
    finally:
        for name in made:
            ip(f"netns delete {name}")


@pytest.fixture
def start(hosts, tmp_path):
    """Starts one process of a command, with one device, on the host of its number."""
    started = []

    def start_process(line, number, coordinator=ADDRESSES[0], folder=tmp_path):
        joining = f"--coordinator {coordinator}:7000 --processes 2 --process-id {number}"
        words = f"-m maintlog.launch {line} {joining} --json".split()
        process = subprocess.Popen(
            ["ip", "netns", "exec", hosts[number], sys.executable, *words],
            cwd=folder,
            env=os.environ | {"JAX_NUM_CPU_DEVICES": "1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        started.append(process)
        return process

    yield start_process
    for process in started:
        process.kill()
        process.communicate()


def train_to_the_end(start, workdir):
    leader, follower = (start(f"{TRAIN} --workdir {workdir}", number) for number in range(2))
    output, errors = leader.communicate(timeout=PATIENCE)
    assert leader.returncode == 0, errors
    assert follower.wait(timeout=PATIENCE) == 0
    return json.loads(output)


def test_a_run_on_two_hosts_that_loses_one_resumes_to_the_unbroken_result(start, tmp_path):
    unbroken = train_to_the_end(start, "unbroken")

    leader, follower = (start(f"{TRAIN} --workdir broken", number) for number in range(2))
    while leader.poll() is None and not list(tmp_path.glob("broken/checkpoints/*[0-9]")):
        time.sleep(0.02)
    follower.kill()
    assert follower.wait(timeout=PATIENCE) == -signal.SIGKILL
    errors = leader.communicate(timeout=PATIENCE)[1]
    assert (leader.returncode, "another process has stopped" in errors) == (1, True), errors
    assert 0 < Run(tmp_path / "broken").load()[1].updates < unbroken["updates"]

    assert train_to_the_end(start, "broken")["updates"] == unbroken["updates"]
    resumed, expected = (
        Run(tmp_path / name).load("weights", "shared", "rows")[0] for name in ("broken", "unbroken")
    )
    chex.assert_trees_all_equal(resumed, expected)


def test_hosts_without_a_shared_disk_are_told_so(start, tmp_path):
    (tmp_path / "elsewhere").mkdir()
    leader = start(f"{TRAIN} --workdir run", 0)
    follower = start(f"{TRAIN} --workdir run", 1, folder=tmp_path / "elsewhere")
    errors = leader.communicate(timeout=PATIENCE)[1]
    assert (leader.returncode, "a disk that all of them share" in errors) == (2, True), errors
    assert follower.wait(timeout=PATIENCE) != 0


@pytest.mark.parametrize(
    ("number", "coordinator", "cause"),
    [(0, ADDRESSES[1], "process 0 cannot listen"), (1, "192.0.2.200", "cannot be reached")],
)
def test_a_wrong_coordinator_is_refused_at_once(start, number, coordinator, cause):
    process = start("rail evaluate --policy threshold", number, coordinator)
    errors = process.communicate(timeout=30)[1]
    assert (process.returncode, cause in errors) == (2, True), errors
