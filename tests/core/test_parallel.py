import threading

import jax
import pytest

from maintlog import InputError
from maintlog.core import mesh
from maintlog.core.parallel import map_folds, overlapped, parallel_map


def test_jobs_run_at_once_on_devices_of_their_own_and_return_in_order():
    together, progress = threading.Barrier(2, timeout=60), []

    def job(index, report):
        together.wait()
        report(1.0, {})
        return index, *mesh.make_mesh(max(mesh.possible_sizes(99))).devices

    found = parallel_map(job, 4, lambda done, metrics: progress.append(done))
    assert [index for index, _ in found] == [0, 1, 2, 3]
    assert {found[0][1], found[1][1]} == {found[2][1], found[3][1]} == set(jax.devices())
    assert max(progress) == 1


def test_jobs_on_large_data_take_turns_with_all_devices():
    assert parallel_map(lambda index, report: mesh.own_devices(), 2, None, 10**9) == [[0, 1]] * 2


def test_small_folds_run_all_at_once_on_one_device():
    together = threading.Barrier(5, timeout=60)

    def job(index, report):
        together.wait()
        return index, mesh.own_devices()

    assert map_folds(job, 5, None, 1000) == [(index, [0]) for index in range(5)]


def test_overlapped_jobs_run_at_once_on_all_devices():
    together = threading.Barrier(2, timeout=60)

    def job(report):
        together.wait()
        return mesh.own_devices()

    assert overlapped([job, job], None) == [[0, 1]] * 2


def test_a_failure_stops_the_other_jobs():
    def job(index, report):
        while index != 1:
            report(0.0, {})
        raise InputError("the cause")

    with pytest.raises(InputError, match="the cause"):
        parallel_map(job, 5, None)
