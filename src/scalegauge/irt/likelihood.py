"""The marginal log-likelihood and its gradient, by the flat vector of parameters."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from scalegauge.arrays import Floats, Ints
from scalegauge.irt.distinct import Distinct
from scalegauge.irt.kernel import Chunk, Curves, SparseChunk, cell_places, chunks_of
from scalegauge.irt.parameters import Parameters
from scalegauge.irt.ratings import Ratings
from scalegauge.irt.responses import Patterns, Responses
from scalegauge.irt.runs import marks
from scalegauge.numerics.matrices import Matrix, dense
from scalegauge.numerics.quadrature import powers_of

FEW_DIRECTIONS = 4  # up to here, scores are quicker to find along each direction than by each parameter


class Sample:
    """The answers, reduced once to patterns and to counts of categories."""

    def __init__(
        self,
        responses: Responses,
        parameters: Parameters,
        category_counts: Floats | None = None,
        apart: Ints | None = None,
    ) -> None:
        self.responses, self.cells = responses, responses.cells
        self.patterns = Patterns.of(responses, parameters, apart)
        self.chunks = chunks_of(self.patterns.responses, parameters)
        if category_counts is None:
            category_counts = responses.category_counts(parameters.possible.shape[1], responses.weights)
        self.category_counts = category_counts
        self.cell_places = cell_places(parameters.places, self.cells)
        self._like, self._ratings = parameters, dict[tuple[int, ...], list[tuple[slice, Ratings, SparseChunk]]]()

    def ratings(self, facets: tuple[int, ...]) -> list[tuple[slice, Ratings, SparseChunk]]:
        """Blocks of persons, with their ratings under these facets, and those as a chunk."""
        if facets not in self._ratings:
            found = ((span, Ratings.of(part, facets)) for span, part in self.responses.in_blocks())
            self._ratings[facets] = [(span, own, SparseChunk(span, own.responses, self._like)) for span, own in found]
        return self._ratings[facets]

    @cached_property
    def distinct(self) -> Distinct:
        are_alike = self._like.has_slopes or len(self.patterns.weights) == self.responses.n_persons
        return Distinct(self.responses, self.patterns, self.category_counts.shape[1], are_alike)


def by_parameters(by_boundary: Floats, curves: Curves) -> Floats:
    """(cells, ..., boundaries + facets + 1), ordered as `cell_places`, from a derivative by each z_h at theta = 0."""
    total = by_boundary.sum(axis=-1, keepdims=True)
    slopes, shifts = (each.reshape(-1, *[1] * (by_boundary.ndim - 1)) for each in (curves.slopes, curves.shifts))
    by_effect = np.repeat(slopes * total, curves.cells.levels.shape[1], axis=-1)
    return -np.concatenate([by_boundary, by_effect, shifts * total], axis=-1)


@dataclass(frozen=True)
class Posteriors:
    """Those of a chunk's patterns, as `weights` (patterns, nodes) on the `window` of the grid that holds them."""

    chunk: Chunk
    window: slice
    curves: Curves  # in the window
    weights: Floats

    def derivatives(self, mix: Floats, width: int | None = None) -> Matrix:
        """By the items and effects, unless the flat vector is wanted up to another `width`."""
        return self.chunk.derivatives(self.curves, mix, width or self.chunk.places.mean)


class Evaluation(ABC):
    """The E-step at one set of parameters. A latent distribution supplies the posteriors, and adds to `value`.

    Attributes:
        rates, bends: Of the answers' constants, as the family gives them.
        differenced: The places in the flat vector that `information` leaves out.
    """

    differenced: Ints = np.empty(0, int)

    def __init__(self, sample: Sample, parameters: Parameters, nodes: Floats) -> None:
        self.sample, self.parameters, self.nodes = sample, parameters, nodes
        self.curves, item = Curves(parameters, sample.cells, nodes), sample.cells.item
        at_zero = -(self.curves.slopes * self.curves.shifts)[:, None] - parameters.steps[item]
        self.constants, self.rates, self.bends = parameters.family.constants(parameters, item, at_zero)
        self.value = float(np.vdot(sample.category_counts, self.constants))

    @abstractmethod
    def posteriors(self) -> Iterator[Posteriors]:
        """Chunk by chunk."""

    @property
    @abstractmethod
    def population_scores(self) -> Matrix:
        """(patterns, the latent distribution's parameters): each pattern's unweighted share of the gradient."""

    @abstractmethod
    def information(self, accuracy: float, with_items: bool) -> Iterator[Matrix]:
        """The observed information of the flat vector, then any stand-ins that are likelier to be positive definite."""

    @abstractmethod
    def draws(self, number: int, rng: np.random.Generator) -> Floats:
        """(persons, number): plausible values."""

    @cached_property
    def _totals(self) -> tuple[Floats, Floats]:
        return self._summed(self.posteriors(), self.sample.patterns.weights)

    @cached_property
    def moments(self) -> tuple[Floats, Floats, Floats, Floats]:
        """(patterns,): the posteriors' means, and their second to fourth central moments."""
        mean, second, third, fourth = self._totals[0]
        variance = np.maximum(second - mean**2, 0)
        third = third - mean * (3 * variance + mean**2)
        return mean, variance, third, fourth - mean * (4 * third + mean * (6 * variance + mean**2))

    def _summed(self, parts: Iterable[Posteriors], weights: Floats | None = None) -> tuple[Floats, Floats]:
        """Over the nodes: theta's powers 1 to 4 (4, patterns). Over the patterns, with any `weights`: the exposure."""
        powers, exposure = np.empty((4, len(self.sample.patterns.weights))), np.zeros(self.curves.penalties.shape)
        weights = None if weights is None or (weights == 1).all() else weights
        for part in parts:
            patterns, nodes, kind = part.chunk.patterns, part.curves.nodes, part.weights.dtype
            powers[:, patterns] = powers_of(nodes, 4)[1:].astype(kind) @ part.weights.T
            weighted = part.weights if weights is None else part.weights * weights[patterns, None].astype(kind)
            exposure[..., part.window] += part.chunk.exposure(weighted).reshape(part.curves.penalties.shape)
        return powers, exposure

    @property
    def means(self) -> Floats:
        """(patterns,): of the posteriors."""
        return self._totals[0][0]

    @property
    def variances(self) -> Floats:
        return self.moments[1]

    @property
    def exposure(self) -> Floats:
        """(cells, terms of a cell, nodes): the expected number of times that each term is met at each node."""
        return self._totals[1]

    @property
    def dense_posteriors(self) -> Floats:
        """(patterns, nodes)"""
        found = np.zeros((len(self.sample.patterns.weights), len(self.nodes)))
        for part in self.posteriors():
            found[part.chunk.patterns, part.window] = part.weights
        return found

    @cached_property
    def residuals(self) -> Floats:
        """(cells, boundaries): the derivative of the log-likelihood by each z_h."""
        return np.einsum("ck,ckh->ch", self.sample.category_counts, self.rates) - self._expected(self.exposure)

    def _expected(self, exposure: Floats) -> Floats:
        return np.einsum("chq,chq->ch", np.broadcast_to(exposure, self.curves.reached.shape), self.curves.reached)

    @cached_property
    def gradient(self) -> Floats:
        weights = self.sample.patterns.weights
        gradient = self._by_items(self.residuals, self.exposure, weights * self.means)
        gradient[self.parameters.places.mean :] = weights @ self.population_scores
        return gradient

    def _by_items(self, residuals: Floats, exposure: Floats, thetas: Floats) -> Floats:
        """The gradient by the items and the effects. `thetas` (patterns,) are the weighted sums of the nodes."""
        sample, curves, places = self.sample, self.curves, self.parameters.places
        by_cell = by_parameters(residuals, curves)
        gradient = np.bincount(sample.cell_places.ravel(), by_cell.ravel(), places.size).astype(float)
        if self.parameters.has_slopes:
            expected = (exposure * curves.reached).sum(axis=1) @ self.nodes
            gradient[places.slopes] -= np.bincount(sample.cells.item, expected, len(places.slopes))
            for chunk in sample.chunks:
                gradient[places.slopes] += thetas[chunk.patterns] @ chunk.totals.astype(float, copy=False)
        else:
            gradient[places.slopes] = 0
        return gradient

    def scores(self, directions: Matrix) -> Floats:
        """(persons, k): the derivatives of each one's unweighted log-likelihood along `directions` (flat vector, k)."""
        sample, places, responses = self.sample, self.parameters.places, self.sample.responses
        by_category, of_person = by_parameters(self.rates, self.curves), sample.patterns.of_person
        by_category[:, :, -1] *= self.parameters.has_slopes
        of_population = dense(self.population_scores @ directions[places.mean :])
        if directions.shape[1] <= FEW_DIRECTIONS:
            found = [
                responses.looked_up(np.vecdot(by_category, own[sample.cell_places][:, None]))
                + self._along(own)[of_person]
                for own in dense(directions).T
            ]
            return np.transpose(found) + of_population.take(of_person, axis=0)
        of_items = [dense(part.derivatives(part.weights) @ directions[: places.mean]) for part in self.posteriors()]
        n_cells, n_categories, width = by_category.shape
        columns = np.repeat(sample.cell_places, n_categories, axis=0).ravel()
        rows = np.arange(n_cells * n_categories + 1) * width
        table = sparse.csr_array((by_category.ravel(), columns, rows), (len(rows) - 1, places.size)) @ directions
        given = marks(responses.cell * n_categories + responses.score, responses.starts, table.shape[0])
        table = dense(table) if table.shape[0] < responses.n_persons else table
        return dense(given @ table) + (np.vstack(of_items) + of_population)[of_person]

    def _along(self, direction: Floats) -> Floats:
        """(patterns,): the posterior mean of the derivative of their `log_likelihoods` along one direction."""
        changes, found = self.curves.changes(direction), np.empty(len(self.means))
        for part in self.posteriors():
            chunk, span = part.chunk, part.chunk.patterns
            found[span] = -np.einsum("pq,pq->p", part.weights, chunk.summed(changes[..., part.window]))
            if self.parameters.has_slopes:
                found[span] += chunk.weighted_scores(direction[self.parameters.places.slopes]) * self.means[span]
        return found
