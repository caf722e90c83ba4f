"""The one map for repeated work: in this process, in several, or on a Dask cluster.

The outcome does not depend on where the work runs. A task carries its own seed, outcomes come back in order, the
first refusal in that order is the one raised, and every task gets one BLAS thread, since threads change the rounding.
"""

import signal
import sys
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, closing, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from scalegauge import progress
from scalegauge.errors import InputError, ScalegaugeError
from scalegauge.numerics.threads import one_thread
from scalegauge.version import __version__

Task = TypeVar("Task")
Outcome = TypeVar("Outcome")


@dataclass(frozen=True)
class _Place:
    jobs: int = 1
    client: Any = None  # of a Dask scheduler
    is_worker: bool = False


_place: ContextVar[_Place] = ContextVar("place", default=_Place())  # noqa: B039 (frozen)


@contextmanager
def workers(jobs: int = 1, scheduler: str | None = None) -> Iterator[None]:
    """Say where the block's calls of `parallel_map` run.

    The defaults leave an enclosing choice in force. A worker starts no workers of its own.
    """
    if jobs < 1 and jobs != -1:
        raise InputError(f"--jobs is {jobs}. Give the number of processes, or -1 for every core.")
    with ExitStack() as stack:
        if (jobs != 1 or scheduler) and not _place.get().is_worker:
            from scalegauge.numerics.cluster import connect

            client = stack.enter_context(connect(scheduler)) if scheduler else None
            stack.callback(_place.reset, _place.set(_Place(jobs, client)))
        yield


def parallel_map(function: Callable[[Task], Outcome], tasks: Sequence[Task], description: str) -> list[Outcome]:
    """`function` of each task, in order. A lone task runs here, and leaves the workers to the maps inside it."""
    if len(tasks) < 2:
        return [function(task) for task in tasks]
    place, in_worker = _place.get(), partial(_in_worker, __version__, function)
    if place.client is not None:
        from scalegauge.numerics.cluster import on_cluster

        running = on_cluster(place.client, in_worker, tasks)
    elif place.jobs != 1:
        running = _in_processes(place.jobs, in_worker, tasks)
    else:
        running = _here(function, tasks)
    outcomes = []
    with progress.steps(description, len(tasks)) as advance, closing(running):
        for outcome in running:
            if isinstance(outcome, _Refusal):
                raise outcome.error
            outcomes.append(outcome)
            advance()
    return outcomes


@dataclass(frozen=True)
class _Refusal:
    error: ScalegaugeError


def _here(function: Callable[[Any], Any], tasks: Sequence[Any]) -> Generator[Any, None, None]:
    with one_thread:
        for task in tasks:
            with progress.shown_by(None):
                outcome = function(task)
            yield outcome


def _in_processes(jobs: int, function: Callable[[Any], Any], tasks: Sequence[Any]) -> Generator[Any, None, None]:
    from joblib import Parallel, cpu_count, delayed

    # Large arrays reach the workers as memory maps; 'c' lets a task write to its own copy, as it could here.
    size = cpu_count() if jobs == -1 else min(jobs, max(cpu_count(), 2))
    parallel = Parallel(size, backend="loky", return_as="generator", mmap_mode="c")
    with _interrupts_held():
        running = parallel(delayed(_deaf_to_interrupts)(function, task) for task in tasks)
    try:
        for outcome in running:  # noqa: UP028 (`yield from` would close it before the warning is silenced)
            yield outcome
    except BrokenExecutor as error:
        cause = str(error).splitlines()[0]
        raise ScalegaugeError(f"A worker process died: {cause}\nIf it ran out of memory, use fewer --jobs.") from error
    finally:
        with warnings.catch_warnings(action="ignore"):  # joblib warns of the tasks that a refusal cancels
            running.close()


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """Ctrl-C reaches the workers too, and each would print a traceback. Those that start here never hear it."""
    if sys.platform == "win32":
        yield
        return
    from multiprocessing import resource_tracker

    from joblib.externals.loky.backend import resource_tracker as lokys_tracker

    for tracker in (resource_tracker, lokys_tracker):  # they lift the mask when they start
        tracker.ensure_running()
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _deaf_to_interrupts(function: Callable[[Any], Any], task: Any) -> Any:
    """For Windows, which has no masks."""
    from multiprocessing import parent_process

    if sys.platform == "win32" and parent_process():
        signal.signal(signal.SIGINT, signal.SIG_IGN)
    return function(task)


def _in_worker(version: str, function: Callable[[Task], Outcome], task: Task) -> Outcome | _Refusal:
    token = _place.set(_Place(is_worker=True))
    try:
        if version != __version__:
            raise InputError(f"A worker has scalegauge {__version__}, and this machine {version}. Install the same.")
        with one_thread, progress.shown_by(None):
            return function(task)
    except ScalegaugeError as error:
        return _Refusal(error)
    finally:
        _place.reset(token)
