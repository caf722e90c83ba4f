"""The stated limits. Input past them is refused before any long work starts."""

from scalegauge.errors import InputError

FILE_BYTES = 2 * 2**30
ROWS = 50_000_000
COLUMNS = 50_000
ITEMS = 10_000
CELLS = 500_000_000  # rows x items, when the answers are held as a matrix
READ_WHOLE = 2_000_000  # cells; of a larger SPSS, Stata, SAS or Parquet file only the used columns are read
EMPTY_CELLS = 20_000_000  # of a sheet that a stray cell has stretched
CATEGORIES = 101  # from an item's lowest answer to its highest, in models of categories: a slider from 0 to 100 fits
MAGNITUDE = 1e50  # of an answer, so that its fourth power can be summed
FEWEST_CLUSTERS = 5
COVARIATE_LEVELS = 200


def at_most(limit: int, found: int, what: str, fix: str) -> None:
    """Refuse `found` of `what` if that is past the limit."""
    if found > limit:
        raise InputError(f"There are {found:,} {what}, and the limit is {limit:,}. {fix}")


def check_shape(rows: int, columns: int) -> None:
    """Refuse a file by what it says of itself, before its cells are read."""
    at_most(ROWS, rows, "rows", "Analyse a sample of them.")
    at_most(CELLS, rows * columns, "cells in the file", "Keep only the columns that the analysis needs.")
