"""Each pattern's likelihood on a grid of theta, and its derivatives.

In all four models a pattern's log-likelihood is, up to a constant, r theta - sum(n A(theta)). r is its weighted raw
score, and n counts the terms that it met. A term is a cell, with A the log of the normaliser; in the GRM it is one
boundary of a cell, with A = log(1 + exp z). Either way, the derivative of A by z_h is S_h = P(X >= h).
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import cached_property, reduce
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg.blas import dgemm

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.irt.parameters import Parameters, Places
from scalegauge.irt.responses import Cells, Responses
from scalegauge.irt.runs import DENSE_SHARE, Runs, marks
from scalegauge.irt.sheets import Sheet
from scalegauge.numerics.blocks import even_blocks
from scalegauge.numerics.matrices import Matrix

DENSE_PATTERNS, SPARSE_PATTERNS = 2_000, 40_000  # in one chunk


class Curves:
    """The model's functions of theta for every cell, at the nodes: S is `reached`, and A `penalties`."""

    def __init__(self, parameters: Parameters, cells: Cells, nodes: Floats) -> None:
        self.parameters, self.cells, self.nodes = parameters, cells, nodes
        self.shifts, self.slopes = cells.shifts(parameters.effects), parameters.slopes[cells.item]
        n_cells, n_boundaries, family = len(cells.item), parameters.steps.shape[1], parameters.family
        n_terms = len(family.terms_met(parameters, cells.item[:0], cells.item[:0]))
        self.reached, self.penalties = (np.empty((n_cells, each, len(nodes))) for each in (n_boundaries, n_terms))
        for block in even_blocks(n_cells, 2 * n_boundaries * len(nodes)):
            locations = nodes - self.shifts[block, None] if cells.levels.size else nodes[None]
            found = family.curves(parameters, cells.item[block, None], locations)
            self.reached[block], self.penalties[block] = (each.swapaxes(0, 1) for each in found)

    def within(self, window: slice) -> "Curves":
        """The same curves at some of the nodes."""
        part = Curves.__new__(Curves)  # `copy` takes as long as a small product
        vars(part).update(vars(self), nodes=self.nodes[window])
        part.reached, part.penalties = self.reached[..., window], self.penalties[..., window]
        return part

    @property
    def locations(self) -> Floats:
        """(cells, nodes)"""
        return self.nodes - self.shifts[:, None]

    def _by_term(self, by_boundary: Floats) -> Floats:
        return by_boundary.reshape(*self.penalties.shape[:2], -1, len(self.nodes)).sum(axis=2)

    def changes(self, direction: Floats) -> Floats:
        """(cells, terms of a cell, nodes): the derivative of A along a `direction` of the flat vector."""
        places, item = self.parameters.places, self.cells.item
        by_shift = self.slopes * self.cells.shifts(direction[places.effects])
        shared = direction[places.slopes[item], None] * self.locations * self.parameters.has_slopes - by_shift[:, None]
        return self._by_term(self.reached * (shared[:, None] - direction[places.steps[item], None]))

    @property
    def rates(self) -> Floats:
        """(cells, terms of a cell, nodes): the derivative of A by theta."""
        return self._by_term(self.reached) * self.slopes[:, None, None]

    @property
    def stretched(self) -> Floats:
        """And by the slope."""
        return self._by_term(self.reached) * self.locations[:, None, :]


class Chunk(ABC):
    """Consecutive patterns.

    Attributes:
        counts: (patterns, terms): how often each met each.
        totals: (patterns, items): what the answers add to r, before the slopes.
        span: Of the nodes that last held the posteriors, and so are likely to hold the next.
    """

    is_dense = False

    def __init__(self, patterns: slice, responses: Responses, parameters: Parameters, counts: Any, totals: Any) -> None:
        self.patterns, self.responses, self.places = patterns, responses, parameters.places
        self.counts, self.totals, self.span = counts, totals, tuple[float, ...]()
        self._raw = None if parameters.has_slopes else responses.raw_scores * 1.0

    def weighted_scores(self, slopes: Floats) -> Floats:
        """r"""
        return self.totals.astype(float, copy=False) @ slopes if self._raw is None else self._raw

    def log_likelihoods(self, curves: Curves, linear: Floats | float = 0, square: Floats | float = 0) -> Floats:
        """(patterns, nodes), each up to a constant; plus linear theta + square theta^2, as a normal prior adds."""
        factors, powers = np.empty((2, self.responses.n_persons)), np.array([curves.nodes, curves.nodes**2])
        factors[0], factors[1] = self.weighted_scores(curves.parameters.slopes) + linear, square
        if self.is_dense:
            table = np.concatenate([-curves.penalties.reshape(-1, len(curves.nodes)), powers])
            return (table.T @ np.concatenate([self.counts.T, factors])).T
        return dgemm(1, powers.T, factors.T, -1, self.summed(curves.penalties).T, trans_b=True, overwrite_c=True).T

    def summed(self, by_term: Floats) -> Floats:
        """(patterns, nodes): functions (cells, terms of a cell, nodes), summed over the terms that were met."""
        table = by_term.reshape(-1, by_term.shape[-1])
        return (table.T @ self.counts.T.astype(table.dtype)).T if self.is_dense else self.counts @ table

    def exposure(self, mix: Floats) -> Floats:
        """(terms, nodes): the sum of `mix` (patterns, nodes) over the patterns that met each term."""
        return (self.counts.T.astype(mix.dtype) if self.is_dense else self.counts.T) @ mix

    @abstractmethod
    def derivatives(self, curves: Curves, mix: Floats, width: int) -> Matrix:
        """(patterns, flat vector up to `width`): those of `log_likelihoods`, summed over the nodes with weights `mix`.

        The constants that `log_likelihoods` leaves out do not matter where a row of `mix` sums to zero.
        """

    @abstractmethod
    def picked(self, functions: Floats, mix: Floats, answers: Sheet, at: Ints | slice) -> Iterable[Floats]:
        """(k, ...): `functions` (cells, categories, k, nodes) at some `answers`, weighted by their patterns' `mix`.

        They lie `at` these places among the patterns' own.
        """


class DenseChunk(Chunk):
    """Its matrices are stored a pattern to a column, so that rows are long."""

    is_dense = True

    @classmethod
    def of(cls, patterns: slice, whole: Responses, parameters: Parameters) -> "DenseChunk":
        own, family = whole.between(patterns), parameters.family
        if whole.matrix is None:  # some answers repeat
            tables = _term_counts(own, parameters)[0], own.table(family.statistic(own.score).astype(float))
            return cls(patterns, own, parameters, *(each.toarray("F") for each in tables))
        given, item = whole.matrix[:, patterns] > 0, np.arange(len(whole.matrix))[:, None]
        score = whole.matrix[:, patterns] - given
        met = (family.terms_met(parameters, item, score) & given).swapaxes(0, 1)
        return cls(patterns, own, parameters, met.reshape(-1, own.n_persons).T, family.statistic(score).T)

    def derivatives(self, curves: Curves, mix: Floats, width: int) -> Floats:
        (n_patterns, n_nodes), n_steps = mix.shape, self.places.steps.size
        found = np.empty((width, n_patterns), mix.dtype)
        counts = self.counts.T.astype(mix.dtype).reshape(len(curves.reached), -1, n_patterns)
        np.matmul(curves.reached.reshape(-1, n_nodes).astype(mix.dtype), mix.T, out=found[:n_steps])
        found[:n_steps].reshape(len(counts), -1, n_patterns)[:] *= counts
        found[n_steps:] = 0
        if curves.parameters.has_slopes:
            stretched = (curves.stretched.reshape(-1, n_nodes).astype(mix.dtype) @ mix.T).reshape(counts.shape)
            by_slope = found[n_steps : n_steps + len(counts)]
            np.multiply(self.totals.T, mix @ curves.nodes.astype(mix.dtype), out=by_slope)
            by_slope -= np.einsum("itp,itp->ip", stretched, counts)
        return found.T

    def picked(self, functions: Floats, mix: Floats, answers: Sheet, at: Ints | slice) -> Iterable[Floats]:
        places = np.multiply(answers.score, len(mix), dtype=np.intp)
        places += answers.cell * (functions.shape[1] * len(mix))
        places += answers.person
        tables = (own.reshape(-1, mix.shape[1]) @ mix.T for own in np.moveaxis(functions, 2, 0))
        return [own.take(places, mode="wrap") for own in tables]


def _term_counts(responses: Responses, parameters: Parameters) -> tuple[sparse.csr_array, Mask]:
    """(patterns, terms), and the same for each answer (answers, terms of a cell)."""
    met = parameters.family.terms_met(parameters, responses.item, responses.score).T
    terms = (responses.cell[:, None] * (width := met.shape[1]) + np.arange(width, dtype=np.int32)).ravel()
    entries = met.astype(np.float32).ravel(), terms, (responses.starts * width).astype(terms.dtype)
    return sparse.csr_array(entries, (responses.n_persons, len(responses.cells.item) * width)), met


class SparseChunk(Chunk):
    def __init__(self, patterns: slice, responses: Responses, parameters: Parameters) -> None:
        self.runs, family, totals = Runs(responses), parameters.family, None
        self._met: Mask | None
        counts, self._met = (self.runs.counts, None) if family.is_exponential else _term_counts(responses, parameters)
        if parameters.has_slopes:
            entries = family.statistic(responses.score).astype(float), responses.item, responses.starts
            totals = sparse.csr_array(entries, (responses.n_persons, len(parameters.slopes)))
        super().__init__(patterns, responses, parameters, counts, totals)

    def _mixed(self, functions: Floats, mix: Floats) -> list[Floats]:
        """For each of the `functions` (cells, k, nodes), its weighted sum at the answers that met it."""
        table, places = self.runs.mixed(functions, mix)
        found = [table[each:].take(places) for each in range(functions.shape[1])]
        return found if self._met is None else list(map(np.multiply, found, self._met.T))

    def _by_answer(self, curves: Curves, mix: Floats) -> tuple[list[Floats], Floats, list[Floats]]:
        """The derivatives by each step, by an effect, which moves all of a cell's steps, and by any slope."""
        by_step, own = self._mixed(curves.reached, mix), self.responses
        by_effect = reduce(np.add, by_step)
        if not curves.parameters.has_slopes:
            return by_step, by_effect, []
        by_slope = self.totals.data * own.each(mix @ curves.nodes) - sum(self._mixed(curves.stretched, mix))
        return by_step, by_effect * curves.slopes.astype(mix.dtype).take(own.cell), [by_slope.astype(mix.dtype)]

    def derivatives(self, curves: Curves, mix: Floats, width: int) -> sparse.csr_array:
        by_step, by_effect, by_slope = self._by_answer(curves, mix)
        data = np.stack([*by_step, *[by_effect] * curves.cells.levels.shape[1], *by_slope], axis=1)
        starts = (self.responses.starts * data.shape[1]).astype(np.int32)
        return sparse.csr_array((data.ravel(), self._columns, starts), (len(mix), width))

    def split_derivatives(self, curves: Curves, mix: Floats) -> tuple[list[Floats], sparse.csr_array]:
        """The same with facets: (items, patterns) for each step and any slope, and sparse by the effects."""
        by_step, by_effect, by_slope = self._by_answer(curves, mix)
        by_item = [(self._of_items @ own).reshape(-1, len(mix)) for own in (*by_step, *by_slope)]
        return by_item, self.runs.by_effect(by_effect, len(self.places.effects))

    @cached_property
    def _of_items(self) -> sparse.csc_array:
        """(items x patterns, answers)"""
        own, n_items = self.responses, len(self.places.slopes)
        return marks(own.item * own.n_persons + own.person, np.arange(len(own.cell) + 1), own.n_persons * n_items).T

    @cached_property
    def _columns(self) -> Ints:
        places = cell_places(self.places, self.responses.cells).astype(np.int32)
        return (places if self._raw is None else places[:, :-1]).take(self.responses.cell, axis=0).ravel()

    def picked(self, functions: Floats, mix: Floats, answers: Sheet, at: Ints | slice) -> Iterable[Floats]:
        n_cells, _, width, n_nodes = functions.shape
        table, places = self.runs.mixed(functions.reshape(n_cells, -1, n_nodes), mix)
        places = places[at] + answers.score * np.intp(width)
        return [table[each:].take(places) for each in range(width)]


def cell_places(places: Places, cells: Cells) -> Ints:
    """(cells, boundaries + facets + 1): the parameters that a cell depends on: steps, effects, then the slope."""
    return np.column_stack([places.steps[cells.item], places.effects[cells.effects], places.slopes[cells.item]])


def chunks_of(patterns: Responses, parameters: Parameters) -> list[Chunk]:
    is_dense = patterns.cells.are_items and patterns.share_answered > DENSE_SHARE
    length = DENSE_PATTERNS if is_dense else SPARSE_PATTERNS
    spans = [slice(start, min(start + length, patterns.n_persons)) for start in range(0, patterns.n_persons, length)]
    if is_dense:
        return [DenseChunk.of(own, patterns, parameters) for own in spans]
    return [SparseChunk(own, patterns.between(own), parameters) for own in spans]
