"""The command in unusual surroundings."""

import os
import subprocess
import sys

import pytest

from maintlog import runtime

COMMAND = [sys.executable, "-m", "maintlog.launch"]


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "250000 100000\n"}, 3),
        ({"cpu.max": "max 100000\n"}, 64),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64),
    ],
)
def test_a_quota_bounds_the_cores_of_a_large_host(tmp_path, monkeypatch, files, cores):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(runtime, "_CGROUP", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert runtime._usable_cores() == cores


def test_any_name_is_printed_to_any_pipe_and_a_closed_one_is_quiet(tmp_path):
    rows = [f"Łódź {number},{time},-0.1,0" for number in (0, 1) for time in (0, 1)]
    (log := tmp_path / "log.csv").write_text("\n".join(["section,time,z,action", *rows]), "utf-8")
    advise = [*COMMAND, "rail", "advise", log]
    surroundings = os.environ | {"PYTHONIOENCODING": "cp1252", "JAX_ENABLE_X64": "1"}
    done = subprocess.run(advise, env=surroundings, capture_output=True, check=False)
    assert (done.returncode, r"\u0141ód\u017a 1" in done.stdout.decode("cp1252")) == (0, True)

    with subprocess.Popen(advise, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert b"rror" not in process.stderr.read()
    assert process.returncode == 141
