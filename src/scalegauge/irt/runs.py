"""Sparse products over a list of answers. A run is one person's answers in one context, as a rater's on an essay."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from scalegauge.arrays import Floats, Ints
from scalegauge.irt.responses import Responses
from scalegauge.numerics.blocks import even_blocks
from scalegauge.numerics.groups import first_rows

DENSE_SHARE = 0.15  # of the items answered, above which a dense product is the faster


@dataclass(frozen=True)
class Product:
    """Of two sparse matrices, applied one after the other."""

    left: sparse.sparray
    right: sparse.sparray

    @cached_property
    def T(self) -> "Product":
        return Product(self.right.T, self.left.T)

    def __matmul__(self, values: Floats) -> Floats:
        return self.left @ (self.right @ values)


def marks(columns: Ints, starts: Ints, width: int) -> sparse.csr_array:
    entries = np.ones(len(columns), np.float32), columns.astype(np.int32, copy=False), starts.astype(np.int32)
    return sparse.csr_array(entries, (len(starts) - 1, width))


class Runs:
    def __init__(self, responses: Responses) -> None:
        self.responses, context = responses, responses.cells.context.take(responses.cell)
        is_first = np.append(True, context[1:] != context[:-1])
        is_first[responses.starts[:-1]] = True
        self.starts = np.flatnonzero(is_first)
        self._firsts = np.searchsorted(self.starts, responses.starts)

    @cached_property
    def counts(self) -> sparse.csr_array | Product:
        """(persons, cells): the numbers of answers. Runs of the same cells are summed once, if that saves work."""
        own, n_cells = self.responses, len(self.responses.cells.item)
        codes = np.random.default_rng(0).integers(2**64, size=n_cells, dtype=np.uint64)  # as in `Patterns`
        kind, kinds = pd.factorize(np.add.reduceat(codes.take(own.cell), self.starts))
        if len(kind) / len(own.cell) + len(kinds) / len(kind) > 0.7:
            return marks(own.cell, own.starts, n_cells)
        of_kinds = marks(own.cell, np.append(self.starts, len(own.cell)), n_cells)[first_rows(kind)]
        return Product(marks(kind, self._firsts, len(kinds)), of_kinds)

    def by_effect(self, values: Floats, n_effects: int) -> sparse.csr_array:
        """(persons, effects): the sums of a value of each answer."""
        own, n_facets = self.responses, self.responses.cells.levels.shape[1]
        sums, effects = np.add.reduceat(values, self.starts), own.cells.effects.take(own.cell[self.starts], axis=0)
        entries = sums.repeat(n_facets), effects.ravel(), self._firsts * n_facets
        return sparse.csr_array(entries, (own.n_persons, n_effects))

    def mixed(self, functions: Floats, mix: Floats) -> tuple[Floats, Ints]:
        """`functions` (cells, k, nodes) weighted by the persons' rows of `mix`, flat; and each answer's first place."""
        (cells, persons, places), (_, width, n_nodes) = self._tiles, functions.shape
        functions, mix = functions.astype(mix.dtype, copy=False), np.ascontiguousarray(mix)
        tables = np.empty((*persons.shape, cells.shape[1] * width), mix.dtype)
        for own in even_blocks(len(cells), (persons.shape[1] + tables.shape[2]) * n_nodes):
            columns = functions[cells[own]].reshape(-1, tables.shape[2], n_nodes)
            np.matmul(mix.take(persons[own], axis=0), columns.swapaxes(1, 2), out=tables[own])
        return tables.ravel(), places * width

    @cached_property
    def _tiles(self) -> tuple[Ints, Ints, Ints]:
        """Tables of one size: their cells (tiles, k), their persons (tiles, n), and each answer's place in them all.

        A tile holds runs of one context or, where a run has few of a context's cells, answers in one cell.
        """
        own, cells = self.responses, self.responses.cells
        widths = np.bincount(cells.context)
        is_sparse = len(own.cell) / len(self.starts) < DENSE_SHARE * widths.max()
        starts = np.arange(len(own.cell)) if is_sparse else self.starts
        group = own.cell if is_sparse else cells.context.take(own.cell[starts])
        widths = np.ones_like(cells.item) if is_sparse else widths
        order = np.argsort(group.astype(np.min_scalar_type(len(widths))), kind="stable")
        sizes, width = np.bincount(group, minlength=len(widths)), widths.max()
        # Tall tiles are largely padding, and short ones take many copies of the curves.
        height = min(int(5 * np.sqrt(sizes[sizes > 0].mean())), sizes.max())
        n_tiles, first, row = -(-sizes // height), np.cumsum(widths) - widths, np.empty_like(order)
        padding = n_tiles * height - sizes
        row[order] = np.arange(len(order)) + (np.cumsum(padding) - padding).repeat(sizes)
        persons = np.zeros(n_tiles.sum() * height, np.intp)
        persons[row] = own.person[starts]
        places = (row * width - first[group]).repeat(np.diff(starts, append=len(own.cell))) + own.cell
        tiled = np.minimum(first.repeat(n_tiles)[:, None] + np.arange(width), len(cells.item) - 1)
        return tiled, persons.reshape(-1, height), places
