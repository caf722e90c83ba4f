"""Rows that share a code: their sums, and the codes themselves."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.numerics.blocks import even_blocks

if TYPE_CHECKING:
    from scipy.sparse import sparray

FEW_CELLS = 30_000  # up to here, setting up a sparse product costs more than it saves
LONG_RUNS = 6  # rows of one code in succession, from which they are quicker to sum first


def group_sums(codes: Ints, values: "Floats | Mask | sparray", n_groups: int = 0) -> Any:
    """The sums (groups,) or (groups, k) of the rows of `values`. Sparse rows give sparse sums."""
    if values.ndim == 1:
        return np.asarray(np.bincount(codes, values, n_groups), float)
    if isinstance(values, np.ndarray) and values.size:
        width = values.shape[1]
        if width <= 4 or values.flags.f_contiguous:
            starts = np.flatnonzero(np.concatenate([[True], codes[1:] != codes[:-1]]))
            if LONG_RUNS * len(starts) < len(codes):
                codes, values = codes[starts], np.add.reduceat(values, starts, dtype=float)
                if len(codes) == max(n_groups, codes[-1] + 1) and (codes[1:] > codes[:-1]).all():
                    return values
            return np.array([np.bincount(codes, column, n_groups) for column in values.T]).T
        n_groups = n_groups or int(codes.max()) + 1
        if values.size < FEW_CELLS:
            cells = (codes[:, None] * width + np.arange(width)).ravel()
            return np.bincount(cells, values.ravel(), n_groups * width).reshape(n_groups, width)
    from scipy.sparse import csc_array

    n_rows = len(codes)
    return csc_array((np.ones(n_rows), codes, np.arange(n_rows + 1)), shape=(n_groups, n_rows)) @ values


def group_means(codes: Ints, values: Floats) -> Floats:
    """(groups,), of which none is empty."""
    return np.bincount(codes, values) / np.bincount(codes)


def rough_icc(values: Floats, codes: Ints) -> float:
    """The intraclass correlation by moments, with every group counting the same."""
    sizes = np.bincount(codes)
    if len(sizes) in (1, len(codes)):
        return 0.0
    centres = np.bincount(codes, values) / sizes
    within = ((values - centres[codes]) ** 2).sum() / (len(codes) - len(sizes))
    between = max(centres.var(ddof=1) - within * (1 / sizes).mean(), 0)
    return float(between / (between + within + 1e-300))


def renumbered(keys: Ints) -> tuple[Ints, Ints]:
    """Codes from 0 without holes, in the order of the `keys`, which are not negative; and the key of each code."""
    if keys.max(initial=0) > 8 * len(keys):
        used, codes = np.unique(keys, return_inverse=True)
        return codes, used
    is_used = np.bincount(keys) > 0
    return (np.cumsum(is_used) - 1).take(keys), np.flatnonzero(is_used)


def combined_codes(factors: Iterable[Ints], n_rows: int) -> Ints:
    """A code from 0 for each combination of the factors' codes that occurs, in their order."""
    found: Ints = np.zeros(n_rows, np.int64)
    for codes in factors:
        found = renumbered(found * (int(codes.max(initial=0)) + 1) + codes)[0]
    return found


def distinct_rows(marks: Mask) -> tuple[Ints, Ints]:
    """One row of each kind, and each row's kind."""
    packed = np.packbits(marks, axis=1)
    _, first, kind = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), return_index=True, return_inverse=True)
    return first, kind


def first_rows(codes: Ints) -> Ints:
    """Where each of the codes 0, 1, 2... first occurs."""
    first = np.empty(codes.max(initial=-1) + 2, np.intp)
    first[codes[::-1]] = np.arange(len(codes))[::-1]
    return first[:-1]  # the last place took the blanks


def alike_in_size(codes: Ints, cost: Ints) -> list[tuple[Ints, Ints]]:
    """Blocks of groups that are equally large: their codes (groups,) and rows (groups, size). `cost` is by code."""
    order, sizes = np.argsort(codes, kind="stable"), np.bincount(codes)
    starts, found = np.cumsum(sizes) - sizes, list[tuple[Ints, Ints]]()
    for size in np.unique(sizes[sizes > 0]):
        alike = np.flatnonzero(sizes == size)
        for block in even_blocks(len(alike), cost[alike[0]]):
            found.append((alike[block], order[starts[alike[block], None] + np.arange(size)]))
    return found
