"""Which formats can be written, and which files never may be. Quick to import, for checks before an analysis."""

from pathlib import Path

from scalegauge.contents import Contents
from scalegauge.files import FilePath, checked_ending

PICTURES = {".html": "svg", ".docx": "png", ".xlsx": "png", ".md": "png", ".tex": "pdf"}  # for each kind of report
NO_SCORES = "This analysis gives no score for each row. Leave out --scores; --tables saves its tables."
DIFFERENT_ROWS = "This study's analyses use different rows, so their scores do not fit one file. Use --tables."


def report_ending(path: FilePath) -> str:
    return checked_ending(path, tuple(PICTURES), "a report")


def scores_ending(path: FilePath) -> str:
    return checked_ending(path, (".csv", ".xlsx", ".sav"), "scores")


def inputs_of(result: Contents) -> list[Path]:
    """The files that an analysis, or any analysis of a study, has read."""
    return [path for each in (result, *result.parts) for path in each.inputs]
