"""Each pattern's likelihood on a grid of theta, and its derivatives.

In all four models a pattern's log-likelihood is, up to a constant, r theta - sum(n A(theta)). r is its weighted raw
score, and n counts the terms that it met. A term is a cell, with A the log of the normaliser; in the GRM it is one
boundary of a cell, with A = log(1 + exp z). Either way, the derivative of A by z_h is S_h = P(X >= h).
"""

from copy import copy
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg.blas import dgemm

from scalegauge.arrays import Floats, Ints
from scalegauge.irt.parameters import Parameters, Places
from scalegauge.irt.responses import Cells, Responses
from scalegauge.numerics.blocks import even_blocks
from scalegauge.numerics.matrices import Matrix

DENSE_SHARE = 0.15  # of the items answered, above which a dense product is the faster
DENSE_PATTERNS, SPARSE_PATTERNS = 2_000, 40_000  # in one chunk


class Curves:
    """The model's functions of theta for every cell, at the nodes: S is `reached`, and A `penalties`."""

    def __init__(self, parameters: Parameters, cells: Cells, nodes: Floats) -> None:
        self.parameters, self.cells, self.nodes = parameters, cells, nodes
        self.shifts, self.slopes = cells.shifts(parameters.effects), parameters.slopes[cells.item]
        n_cells, n_boundaries, family = len(cells.item), parameters.steps.shape[1], parameters.family
        n_terms = family.terms_met(parameters, cells.item[:0], cells.item[:0]).shape[1]
        self.reached, self.penalties = (np.empty((n_cells, each, len(nodes))) for each in (n_boundaries, n_terms))
        for block in even_blocks(n_cells, 2 * n_boundaries * len(nodes)):
            found = family.curves(parameters, cells.item[block, None], nodes - self.shifts[block, None])
            self.reached[block], self.penalties[block] = (each.swapaxes(0, 1) for each in found)

    def within(self, window: slice) -> "Curves":
        """The same curves at some of the nodes."""
        part = copy(self)
        part.nodes = self.nodes[window]
        part.reached, part.penalties = self.reached[..., window], self.penalties[..., window]
        return part

    @property
    def locations(self) -> Floats:
        """(cells, nodes)"""
        return self.nodes - self.shifts[:, None]

    @property
    def _summed(self) -> Floats:
        return self.reached.reshape(*self.penalties.shape[:2], -1, len(self.nodes)).sum(axis=2)

    @property
    def rates(self) -> Floats:
        """(cells, terms of a cell, nodes): the derivative of A by theta."""
        return self._summed * self.slopes[:, None, None]

    @property
    def stretched(self) -> Floats:
        """And by the slope."""
        return self._summed * self.locations[:, None, :]


class Chunk:
    """Consecutive patterns, with their counts of terms as a dense or a sparse matrix."""

    def __init__(self, patterns: slice, responses: Responses, parameters: Parameters, is_dense: bool) -> None:
        self.patterns, self.responses, self.is_dense = patterns, responses, is_dense
        self.places, n_patterns = parameters.places, responses.n_persons
        item = responses.cells.item.take(responses.cell)
        met = parameters.family.terms_met(parameters, item, responses.score)
        terms = responses.cell[:, None] * met.shape[1] + np.arange(met.shape[1]) if met.shape[1] > 1 else responses.cell
        shape = (n_patterns, len(responses.cells.item) * met.shape[1])
        counts = sparse.csr_array(
            (met.ravel(), terms.ravel(), (responses.starts * met.shape[1]).astype(terms.dtype)), shape
        )
        self.counts: Matrix = counts.toarray() if is_dense else counts
        self._met = None if is_dense else met
        self._raw = None if parameters.has_slopes else responses.raw_scores * 1.0
        if parameters.has_slopes:
            statistic = parameters.family.statistic(responses.score).astype(float)
            self.totals = sparse.csr_array((statistic, item, responses.starts), (n_patterns, len(parameters.slopes)))

    def weighted_scores(self, slopes: Floats) -> Floats:
        """r"""
        return self.totals @ slopes if self._raw is None else self._raw

    def log_likelihoods(self, curves: Curves, linear: Floats | float = 0, square: Floats | float = 0) -> Floats:
        """(patterns, nodes), each up to a constant; plus linear theta + square theta^2, as a normal prior adds."""
        penalties = curves.penalties.reshape(-1, len(curves.nodes))
        factors = np.array(np.broadcast_arrays(self.weighted_scores(curves.parameters.slopes) + linear, square))
        powers = np.array([curves.nodes, curves.nodes**2])
        if self.is_dense:  # a node to a row, so that rows are long
            return dgemm(1, factors.T, powers.T, -1, (penalties.T @ self.counts.T).T, trans_b=True, overwrite_c=True)
        return dgemm(1, powers.T, factors.T, -1, (self.counts @ penalties).T, trans_b=True, overwrite_c=True).T

    def derivatives(self, curves: Curves, mix: Floats, width: int) -> Matrix:
        """(patterns, flat vector up to `width`): those of `log_likelihoods`, summed over the nodes with weights `mix`.

        The constants that `log_likelihoods` leaves out do not matter where a row of `mix` sums to zero.
        """
        return (self._dense_derivatives if self.is_dense else self._sparse_derivatives)(curves, mix, width)

    def _dense_derivatives(self, curves: Curves, mix: Floats, width: int) -> Floats:
        (n_patterns, n_nodes), places, n_steps = mix.shape, self.places, self.places.steps.size
        found = np.zeros((width, n_patterns), mix.dtype)  # a parameter to a row, so that rows are long
        counts = self._counts_by_term.reshape(len(curves.reached), -1, n_patterns)
        np.matmul(curves.reached.reshape(-1, n_nodes).astype(mix.dtype), mix.T, out=found[:n_steps])
        found[:n_steps].reshape(len(counts), -1, n_patterns)[:] *= counts
        if curves.parameters.has_slopes:
            stretched = (curves.stretched.reshape(-1, n_nodes).astype(mix.dtype) @ mix.T).reshape(counts.shape)
            gained = self.totals.T.toarray() * (mix @ curves.nodes)
            found[places.slopes] = gained - (stretched * counts).sum(axis=1)
        return found.T

    @cached_property
    def _counts_by_term(self) -> Floats:
        return np.ascontiguousarray(self.counts.T, np.float32)

    def _sparse_derivatives(self, curves: Curves, mix: Floats, width: int) -> sparse.csr_array:
        responses, met = self.responses, self._met
        assert met is not None
        by_step, n_facets = self._mixed(curves.reached, mix), responses.cells.levels.shape[1]
        if met.shape[1] > 1:
            by_step *= met
        data = np.empty((len(by_step), by_step.shape[1] + n_facets + curves.parameters.has_slopes), mix.dtype)
        data[:, : by_step.shape[1]] = by_step
        by_shift = by_step @ np.ones(by_step.shape[1], mix.dtype)
        if curves.parameters.has_slopes:
            by_shift *= curves.slopes[responses.cell]
            gained = self.totals.data * (mix @ curves.nodes)[responses.person]
            data[:, -1] = gained - np.einsum("at,at->a", self._mixed(curves.stretched, mix), met)
        data[:, by_step.shape[1] : by_step.shape[1] + n_facets] = by_shift[:, None]
        starts = (responses.starts * data.shape[1]).astype(np.int32)
        return sparse.csr_array((data.ravel(), self._columns, starts), (len(mix), width))

    @cached_property
    def _columns(self) -> Ints:
        places = cell_places(self.places, self.responses.cells).astype(np.int32)
        return (places if self._raw is None else places[:, :-1]).take(self.responses.cell, axis=0).ravel()

    def picked(self, functions: Floats, mix: Floats, answer: Ints | slice, score: Ints) -> Floats:
        """(answers, k): `functions` (cells, categories, k, nodes), weighted by the pattern's `mix`, at these scores."""
        (n_cells, n_categories, width, n_nodes), responses = functions.shape, self.responses
        if self.is_dense:
            table, places = mix @ functions.reshape(-1, n_nodes).T, responses.person * n_cells + responses.cell
        else:
            table, places = self._tiled(functions.reshape(n_cells, -1, n_nodes), mix), self._tiles[1]
        return table.reshape(-1, width).take(places[answer] * n_categories + score, axis=0)

    def _mixed(self, functions: Floats, mix: Floats) -> Floats:
        """(answers, k): `functions` (cells, k, nodes) of each answer's cell, weighted by its pattern's row of `mix`."""
        return self._tiled(functions, mix).reshape(-1, functions.shape[1]).take(self._tiles[1], axis=0)

    def _tiled(self, functions: Floats, mix: Floats) -> Any:
        tiles, width = self._tiles[0], functions.shape[1]
        functions = functions.astype(mix.dtype, copy=False).reshape(-1, mix.shape[1])
        tables = [mix.take(patterns, axis=0) @ functions[low * width : high * width].T for low, high, patterns in tiles]
        return np.concatenate(tables, axis=None)

    @cached_property
    def _tiles(self) -> tuple[list[tuple[int, int, Ints]], Ints]:
        """Runs of cells with the patterns that met them, and each answer's place in these patterns x cells tables.

        There is a tile for each context or, where a pattern meets few of a context's cells, for each cell.
        """
        responses, cells = self.responses, self.responses.cells
        context = cells.context[responses.cell]
        sheets = 1 + np.count_nonzero(np.diff(context) | np.diff(responses.person))
        is_sparse = len(context) / sheets < DENSE_SHARE * len(cells.item) / len(cells.levels)
        tile_of_cell = np.arange(len(cells.item)) if is_sparse else cells.context
        tile = tile_of_cell[responses.cell]
        order = np.argsort(tile, kind="stable")
        tile, person = tile[order], responses.person[order]
        is_new = np.concatenate([[True], (np.diff(tile) | np.diff(person)) != 0])
        sheet, patterns = np.cumsum(is_new) - 1, person[is_new]
        edges = np.concatenate([[0], np.flatnonzero(np.diff(tile)) + 1, [len(tile)]])
        first, last = (np.searchsorted(tile_of_cell, tile[edges[:-1]], side) for side in ("left", "right"))
        sheet_edges = np.append(sheet[edges[:-1]], len(patterns))
        widths = np.repeat(last - first, np.diff(sheet_edges))
        places = np.empty(len(order), np.intp)
        places[order] = (np.cumsum(widths) - widths)[sheet] + responses.cell[order] - np.repeat(first, np.diff(edges))
        return list(zip(first.tolist(), last.tolist(), np.split(patterns, sheet_edges[1:-1]), strict=True)), places


def cell_places(places: Places, cells: Cells) -> Ints:
    """(cells, boundaries + facets + 1): the parameters that a cell depends on: steps, effects, then the slope."""
    return np.column_stack([places.steps[cells.item], places.effects[cells.effects], places.slopes[cells.item]])


def chunks_of(patterns: Responses, parameters: Parameters) -> list[Chunk]:
    cells, n_items = patterns.cells, len(parameters.slopes)
    is_plain = cells.levels.shape[1] == 0 and np.array_equal(cells.item, np.arange(n_items))
    is_dense = is_plain and patterns.lengths.mean() > DENSE_SHARE * n_items
    length = DENSE_PATTERNS if is_dense else SPARSE_PATTERNS
    spans = [slice(start, min(start + length, patterns.n_persons)) for start in range(0, patterns.n_persons, length)]
    return [Chunk(span, patterns.between(span), parameters, is_dense) for span in spans]
