import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from scalegauge import InputError, ScalegaugeError, progress
from scalegauge.numerics import cluster
from scalegauge.numerics.parallel import parallel_map, workers

# Workers cannot import this module, so the tasks are closures, which travel by value.


def seeded_product():
    def task(matrix, seed):
        matrix = matrix.copy()
        matrix[0] += np.random.default_rng(seed).normal(size=matrix.shape[1])
        return (matrix.T @ matrix).tobytes(), max(pool["num_threads"] for pool in threadpool_info())

    return partial(task, np.random.default_rng(0).normal(size=(3000, 60)))


def test_outcomes_are_identical_to_the_last_bit_whatever_the_workers():
    with threadpool_limits(2):
        before = threadpool_info()
        serial = parallel_map(seeded_product(), range(6), "")
        assert all(pool in threadpool_info() for pool in before)
    with workers(2):
        assert parallel_map(seeded_product(), range(6), "") == serial
    assert {threads for _, threads in serial} == {1}
    assert len(set(serial)) == 6


def test_a_worker_runs_its_own_maps_itself():
    def outer(_):
        with workers(2):
            return os.getpid(), set(parallel_map(lambda _: os.getpid(), range(3), ""))

    with workers(2):
        found = parallel_map(outer, range(2), "")
        lone = parallel_map(outer, range(1), "")
    assert all(inner == {own} != {os.getpid()} for own, inner in found)
    assert lone[0][0] == os.getpid() not in lone[0][1]


@pytest.mark.parametrize("jobs", [1, 2])
def test_the_first_refusal_in_order_is_raised(jobs, recwarn):
    def task(number):
        time.sleep(0.2 * (number == 1))
        if number:
            raise InputError(f"task {number}")

    with workers(jobs), pytest.raises(InputError, match="task 1"):
        parallel_map(task, range(8), "")
    assert not recwarn.list


def test_only_the_outer_map_shows_progress():
    shown = []

    @contextmanager
    def display(description, total):
        yield lambda: shown.append((description, total))

    with progress.shown_by(display):
        parallel_map(lambda _: parallel_map(abs, range(4), "inner"), range(3), "outer")
    assert shown == [("outer", 3)] * 3


def test_one_job_does_not_import_joblib():
    code = "import sys; from scalegauge.numerics.parallel import *; parallel_map(abs, [1, 2], ''); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "scalegauge.numerics.parallel" in modules
    assert "joblib" not in modules


@pytest.mark.parametrize("jobs", [0, -2])
def test_meaningless_job_counts_are_refused(jobs):
    with pytest.raises(InputError, match="--jobs"), workers(jobs):
        pass


@contextmanager
def local_cluster(size):
    distributed = pytest.importorskip("distributed")
    with distributed.LocalCluster(
        n_workers=size,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
    ) as running:
        yield running


def test_a_dask_cluster_gives_the_same_outcomes_when_a_worker_is_stopped_midway(tmp_path):
    product = seeded_product()

    def task(seed):
        try:
            if seed == 5:
                (tmp_path / "stopped").touch(exist_ok=False)
                os._exit(1)
        except FileExistsError:
            pass
        return product(seed), os.getpid()

    with local_cluster(2) as running, workers(scheduler=running.scheduler_address):
        found = parallel_map(task, range(12), "")
    assert (tmp_path / "stopped").exists()
    assert [outcome for outcome, _ in found] == parallel_map(product, range(12), "")
    assert os.getpid() not in {process for _, process in found}


def test_a_cluster_without_workers_is_reported(monkeypatch):
    monkeypatch.setattr(cluster, "WORKERLESS_SECONDS", 0)
    with (
        local_cluster(0) as running,
        workers(scheduler=running.scheduler_address),
        pytest.raises(InputError, match="no workers"),
    ):
        parallel_map(abs, range(2), "")


def test_a_scheduler_that_goes_away_is_reported(monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 1)
    with local_cluster(0) as running, workers(scheduler=running.scheduler_address):
        stop = threading.Timer(0.5, running.close)
        stop.start()
        with pytest.raises(ScalegaugeError, match="lost"):
            parallel_map(abs, range(2), "")
        stop.join()


def test_a_wrong_address_is_refused(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.3)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        with pytest.raises(InputError, match="No Dask scheduler"), workers(scheduler=address):
            pass


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match=r"\[cluster\]"), workers(scheduler="unused"):
        pass


THREADS_IN_TURN = """
from concurrent.futures import ThreadPoolExecutor
import scipy.linalg
from threadpoolctl import threadpool_info
from scalegauge.numerics.threads import one_thread
most = lambda: max(pool["num_threads"] for pool in threadpool_info())
def held():
    with one_thread:
        return most()
before = most()
print(held(), ThreadPoolExecutor().submit(held).result(), most() == before)
"""


def test_blas_is_held_to_one_thread_from_any_thread_and_then_restored():
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "2", "OMP_NUM_THREADS": "2"}
    printed = subprocess.check_output([sys.executable, "-c", THREADS_IN_TURN], env=environment, text=True)
    assert printed.split() == ["1", "1", "True"]


@pytest.mark.skipif(sys.platform == "win32", reason="it has no signal masks")
def test_workers_never_hear_ctrl_c_and_the_caller_still_does():
    def is_deaf(_):
        return signal.SIGINT in signal.pthread_sigmask(signal.SIG_BLOCK, ())

    with workers(2):
        assert parallel_map(is_deaf, range(4), "") == [True] * 4
    assert not is_deaf(0)
