"""Running tasks on a Dask scheduler that the user names.

This uses Dask's client, and not joblib's Dask backend. That one scatters large arguments, which are lost with the
worker that holds them, and it does not report a task that the scheduler gives up.
"""

import logging
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any
from uuid import uuid4
from warnings import catch_warnings, filterwarnings

from scalegauge.errors import InputError, ScalegaugeError, missing_extra

LOST = "The Dask scheduler was lost, or cancelled the work. Check that it is running, and run this again."
CONNECT_SECONDS = 10
WORKERLESS_SECONDS = 120  # time for an adaptive cluster to start a worker


@contextmanager
def connect(address: str) -> Iterator[Any]:
    """A client that is not made Dask's default, so that the user's own Dask work stays where it was."""
    try:
        from distributed import Client
    except ImportError:
        raise missing_extra("cluster", "--scheduler") from None
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"No Dask scheduler answers at '{address}' ({error}).\n"
            "Give the address that `dask scheduler` prints, such as tcp://127.0.0.1:8786."
        ) from None
    log = logging.getLogger("distributed.client")
    log.addFilter(is_news := lambda _: client.status == "running")  # its attempts to reconnect log tracebacks
    try:
        yield client
    except Exception as error:  # a lost scheduler shows as whatever the call in progress raises
        if client.status == "running" or isinstance(error, ScalegaugeError):
            raise
        raise ScalegaugeError(LOST) from error
    finally:
        client.close()
        log.removeFilter(is_news)


def on_cluster(client: Any, function: Callable[[Any], Any], tasks: Sequence[Any]) -> Generator[Any, None, None]:
    """Each task's outcome, in order. Everything sent is a task, so the scheduler can redo what a lost worker held."""
    from distributed import KilledWorker

    name = f"scalegauge-{uuid4().hex}"
    with catch_warnings():
        filterwarnings("ignore", "Sending large graph")
        shared = client.submit(partial(_same, function), key=f"{name}-function")  # sent once
        futures = [
            client.submit(partial(_apply, task), shared, key=f"{name}-{place}") for place, task in enumerate(tasks)
        ]
    try:
        for future in futures:
            yield _outcome(client, future)
    except KilledWorker as error:
        raise ScalegaugeError("A task ended each Dask worker that took it up. Give the workers more memory.") from error
    except (CancelledError, OSError) as error:
        if future.status == "error":  # the task's own
            raise
        raise ScalegaugeError(LOST) from error
    finally:
        for future in [shared, *futures]:
            future.release()


def _outcome(client: Any, future: Any) -> Any:
    last_worker = time.monotonic()
    while not future.done():
        with suppress(TimeoutError):
            future.exception(timeout=2)
        if future.done() or client.nthreads():
            last_worker = time.monotonic()
        elif time.monotonic() - last_worker > WORKERLESS_SECONDS:
            raise InputError("The Dask scheduler has no workers. Start some with `dask worker ADDRESS`.")
    return future.result()


def _same(value: Any) -> Any:
    return value


def _apply(task: Any, function: Callable[[Any], Any]) -> Any:
    return function(task)
