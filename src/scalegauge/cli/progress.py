"""Progress bars on standard error, for work that turns out to be long."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

from scalegauge.progress import Advance, shown_by
from scalegauge.report.cells import printable

PATIENCE = 1.0  # seconds of work before a bar appears


@contextmanager
def progress_on_stderr() -> Iterator[None]:
    """Show the block's progress if a person is watching."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    bars = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)

    @contextmanager
    def block(description: str, total: int | None) -> Iterator[Advance]:
        began, task = monotonic(), bars.add_task(printable(description), total=total, visible=False)
        try:
            yield lambda: bars.update(task, advance=1, visible=monotonic() - began >= PATIENCE)
        finally:
            bars.refresh()
            bars.remove_task(task)

    with bars, shown_by(block):
        yield
