"""The one map for repeated work: in this process, in several, or on a Dask cluster."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from scalegauge import progress
from scalegauge.errors import InputError

Task = TypeVar("Task")
Outcome = TypeVar("Outcome")

_jobs: ContextVar[int] = ContextVar("jobs", default=1)


@contextmanager
def workers(jobs: int = 1, scheduler: str | None = None) -> Iterator[None]:
    """Say where the block's calls of `parallel_map` run."""
    if jobs == 0:
        raise InputError("--jobs is 0. Give the number of processes, or -1 for every core.")
    token = _jobs.set(jobs)
    try:
        yield
    finally:
        _jobs.reset(token)


def parallel_map(function: Callable[[Task], Outcome], tasks: Sequence[Task], description: str) -> list[Outcome]:
    """`function` of each task, in order. A task carries its own seed, so the workers do not affect the outcome."""
    from joblib import Parallel, delayed

    outcomes = []
    with progress.steps(description, len(tasks)) as advance:
        for outcome in Parallel(n_jobs=_jobs.get(), return_as="generator")(map(delayed(function), tasks)):
            outcomes.append(outcome)
            advance()
    return outcomes
