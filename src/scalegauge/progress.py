"""Progress of long work. Engines announce steps; only a front end decides whether to show them."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

Advance = Callable[[], None]
Display = Callable[[str, int | None], AbstractContextManager[Advance]]

_display: ContextVar[Display | None] = ContextVar("progress_display", default=None)


def steps(description: str, total: int | None = None) -> AbstractContextManager[Advance]:
    """A block of work; call what it yields after each step."""
    display = _display.get()
    return display(description, total) if display else nullcontext(lambda: None)


@contextmanager
def shown_by(display: Display | None) -> Iterator[None]:
    """Send the progress of the block's work to `display`."""
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)
