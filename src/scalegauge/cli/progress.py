"""Progress bars on standard error, for work that turns out to be long."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic
from typing import TYPE_CHECKING

from scalegauge.progress import Advance, shown_by
from scalegauge.report.cells import printable

if TYPE_CHECKING:
    from rich.progress import Progress

PATIENCE = 1.0  # seconds of work before a bar appears


class _Bars:
    """One display for nested blocks of work."""

    def __init__(self) -> None:
        self.display: Progress | None = None

    def started(self) -> "Progress":
        if self.display is None:
            from rich.console import Console
            from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

            columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
            console = Console(stderr=True)
            self.display = Progress(
                *columns, TimeElapsedColumn(), console=console, transient=True, redirect_stdout=False
            )
            self.display.start()
        return self.display

    @contextmanager
    def block(self, description: str, total: int | None) -> Iterator[Advance]:
        began, done, task = monotonic(), 0, None

        def advance() -> None:
            nonlocal done, task
            done += 1
            if task is not None:
                self.started().update(task, completed=done)
            elif monotonic() - began >= PATIENCE:
                task = self.started().add_task(printable(description), total=total, completed=done)

        try:
            yield advance
        finally:
            if task is not None:
                self.started().remove_task(task)


@contextmanager
def progress_on_stderr() -> Iterator[None]:
    """Show the block's progress if a person is watching."""
    bars = _Bars()
    try:
        with shown_by(bars.block if sys.stderr.isatty() else None):
            yield
    finally:
        if bars.display is not None:
            bars.display.stop()
