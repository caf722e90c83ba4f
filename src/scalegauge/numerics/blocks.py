"""Large arrays are worked through in blocks of rows, which bounds the memory and keeps the work in the cache."""

from collections.abc import Iterator
from functools import cache

import numpy as np

from scalegauge.arrays import Floats, Ints

BLOCK_CELLS = 250_000


@cache
def keep_freed_memory() -> None:
    """Have glibc keep freed blocks for the next array. Faulting them in anew takes a tenth of a small analysis.

    It keeps up to twice the largest block that it has seen freed, so it is shown one, which is never touched.
    """
    np.empty(30 * 2**20, np.uint8)


def blocks(cost: Floats | Ints) -> Iterator[slice]:
    """Consecutive slices of rows whose costs, in numbers held, sum to about `BLOCK_CELLS`."""
    if len(cost):
        sums = np.cumsum(cost)
        edges = sorted({*np.searchsorted(sums, np.arange(BLOCK_CELLS, sums[-1], BLOCK_CELLS)).tolist()} - {0})
        yield from map(slice, [0, *edges], [*edges, len(cost)])


def even_blocks(n_rows: int, cost: int) -> Iterator[slice]:
    """The same, where every row has the same cost."""
    length = max(BLOCK_CELLS // max(cost, 1), 1)
    return (slice(start, start + length) for start in range(0, n_rows, length))
