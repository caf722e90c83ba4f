"""Checking where a result is to go, and sending it there."""

import io
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from scalegauge.cli.flags import Outputs
from scalegauge.errors import InputError
from scalegauge.files import checked_target
from scalegauge.options import as_list
from scalegauge.report.export import checked_folder, write_tables
from scalegauge.report.terminal import Heading, lines
from scalegauge.results import Result


def _files(outputs: Outputs) -> list[str]:
    return [*outputs.report, *as_list(outputs.scores)]


def check_outputs(outputs: Outputs, values: Iterable[Any]) -> None:
    """Refuse a bad target before the analysis starts. `values` are those of the verb's own options."""
    for name in _files(outputs):
        checked_target(name)
    if outputs.tables is not None:
        checked_folder(outputs.tables)


def show(texts: Iterable[str]) -> None:
    """Print lines, with headings in bold on a terminal."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    if not sys.stdout.isatty():
        print("\n".join(texts))
        return
    from rich.console import Console

    console = Console()
    for text in texts:
        console.out(text, style="bold" if isinstance(text, Heading) else None, highlight=False)


def deliver(result: Result, outputs: Outputs) -> None:
    """Write the files, then print the result."""
    if outputs.scores is not None:
        result.save_scores(outputs.scores)
    for name in outputs.report:
        result.report(name)
    if outputs.tables is not None:
        write_tables(result, outputs.tables, keep=[Path(name) for name in _files(outputs)])
    if outputs.json:
        from scalegauge.report.json import json_pieces

        sys.stdout.buffer.writelines(json_pieces(result))
        sys.stdout.buffer.write(b"\n")
    else:
        show(lines(result, outputs.details))
