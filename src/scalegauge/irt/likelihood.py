"""The marginal log-likelihood and its gradient, by the flat vector of parameters."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy import sparse

from scalegauge.arrays import Floats, Ints
from scalegauge.irt.kernel import Chunk, Curves, cell_places, chunks_of, posterior
from scalegauge.irt.parameters import Parameters
from scalegauge.irt.responses import Cells, Patterns, Responses

MOST_KEPT = 20_000_000  # posterior weights that an evaluation holds on to; past this they are recomputed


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
        self.category_counts = (
            responses.category_counts(parameters.possible.shape[1]) if category_counts is None else category_counts
        )
        self.cell_places = cell_places(parameters.places, self.cells)


class Constants:
    """The part of an answer's log-probability that does not depend on theta, for each cell and category.

    Attributes:
        values: (cells, categories)
        rates: (cells, categories, boundaries): their derivatives by z_h.
        bends: (cells, categories): in the GRM, minus their second derivative by the width of the category.
    """

    def __init__(self, parameters: Parameters, cells: Cells) -> None:
        n_items, n_boundaries = parameters.steps.shape
        category, boundary = np.arange(n_boundaries + 1)[:, None], np.arange(1, n_boundaries + 1)
        passed = (category == boundary if parameters.is_graded else category >= boundary).astype(float)
        at_zero = (
            -(parameters.slopes[cells.item] * cells.shifts(parameters.effects))[:, None] - parameters.steps[cells.item]
        )
        self.values, self.is_ordered = at_zero @ passed.T, True
        self.rates: Floats = np.broadcast_to(passed, (len(cells.item), *passed.shape))
        self.bends = np.zeros(self.values.shape)
        if parameters.is_graded:
            inner = parameters.possible & (category.T > 0) & (parameters.tops[:, None] > category.T)
            widths = np.full((n_items, n_boundaries + 1), np.inf)
            widths[:, 1:-1] = np.diff(parameters.steps, axis=1)
            self.is_ordered = bool((widths[inner] > 0).all())
            shares = -np.expm1(-np.where(inner & (widths > 0), widths, np.inf))[cells.item]
            odds = 1 / shares - 1
            self.values += np.log(shares)
            self.rates = passed + odds[:, :, None] * (passed - (category + 1 == boundary))
            self.bends = odds * (1 + odds)


def by_parameters(by_boundary: Floats, curves: Curves) -> Floats:
    """(cells, ..., boundaries + facets + 1), ordered as `cell_places`, from a derivative by each z_h at theta = 0."""
    total = by_boundary.sum(axis=-1, keepdims=True)
    slopes, shifts = (each.reshape(-1, *[1] * (by_boundary.ndim - 1)) for each in (curves.slopes, curves.shifts))
    by_effect = np.repeat(slopes * total, curves.cells.levels.shape[1], axis=-1)
    return -np.concatenate([by_boundary, by_effect, shifts * total], axis=-1)


class Evaluation:
    """The E-step at one set of parameters.

    Attributes:
        means, variances: (patterns,): of the posteriors.
        exposure: (cells, terms of a cell, nodes): the expected number of times that each term is met at each node.
    """

    def __init__(self, sample: Sample, parameters: Parameters, nodes: Floats) -> None:
        self.sample, self.parameters, self.nodes = sample, parameters, nodes
        self.constants, self.curves = Constants(parameters, sample.cells), Curves(parameters, sample.cells, nodes)
        weights = sample.patterns.weights
        self.value = (
            float(np.vdot(sample.category_counts, self.constants.values)) if self.constants.is_ordered else -np.inf
        )
        self._start_totals()
        self._kept: list[Floats] = []
        for chunk in sample.chunks:
            spread, marginals = posterior(chunk, self.curves)
            self.value += float(weights[chunk.patterns] @ marginals)
            self._add_posteriors(chunk, spread)
            if len(weights) * len(nodes) <= MOST_KEPT:
                self._kept.append(spread)

    def _start_totals(self) -> None:
        self.means, self.variances = np.empty((2, len(self.sample.patterns.weights)))
        self.exposure = np.zeros(self.curves.penalties.shape)

    def _add_posteriors(self, chunk: Chunk, spread: Floats) -> None:
        first, second = np.array([self.nodes, self.nodes**2]) @ spread.T
        self.means[chunk.patterns], self.variances[chunk.patterns] = first, np.maximum(second - first**2, 0)
        weighted = spread * self.sample.patterns.weights[chunk.patterns, None]
        self.exposure += (chunk.counts.T @ weighted).reshape(self.exposure.shape)

    def posteriors(self) -> Iterator[tuple[Chunk, Floats]]:
        """Each chunk, with its patterns' posteriors (patterns, nodes)."""
        for place, chunk in enumerate(self.sample.chunks):
            yield chunk, self._kept[place] if self._kept else posterior(chunk, self.curves)[0]

    @cached_property
    def residuals(self) -> Floats:
        """(cells, boundaries): the derivative of the log-likelihood by each z_h."""
        observed = np.einsum("ck,ckh->ch", self.sample.category_counts, self.constants.rates)
        return observed - np.einsum(
            "chq,chq->ch", np.broadcast_to(self.exposure, self.curves.reached.shape), self.curves.reached
        )

    @cached_property
    def predictors(self) -> Floats:
        """(patterns, 1 + terms): what the mean and the regression multiply."""
        covariates = self.sample.patterns.responses.covariates
        return np.column_stack([np.ones(len(covariates)), covariates])

    @cached_property
    def offsets(self) -> Floats:
        """(patterns,): posterior less prior means."""
        return self.means - self.parameters.prior_means(self.sample.patterns.responses.covariates)

    @cached_property
    def population_scores(self) -> Floats:
        """(patterns, 1 + terms + 1): the derivatives by the mean, the regression and the log of the SD."""
        variance = self.parameters.sd**2
        by_spread = (self.offsets**2 + self.variances) / variance - 1
        return np.column_stack([self.predictors * (self.offsets / variance)[:, None], by_spread])

    @cached_property
    def gradient(self) -> Floats:
        sample, curves, places = self.sample, self.curves, self.parameters.places
        by_cell = by_parameters(self.residuals, curves)
        gradient = np.bincount(sample.cell_places.ravel(), by_cell.ravel(), places.size).astype(float)
        weights = sample.patterns.weights
        if self.parameters.has_slopes:
            expected = (self.exposure * curves.reached).sum(axis=1) @ self.nodes
            gradient[places.slopes] -= np.bincount(sample.cells.item, expected, len(places.slopes))
            gradient[places.slopes] += sum(
                chunk.totals.T @ (weights * self.means)[chunk.patterns] for chunk in sample.chunks
            )
        else:
            gradient[places.slopes] = 0
        gradient[places.mean :] = weights @ self.population_scores
        return gradient

    def person_scores(self) -> sparse.csr_array:
        """(persons, flat vector): the derivatives of each person's own, unweighted, marginal log-likelihood."""
        sample, places, responses = self.sample, self.parameters.places, self.sample.responses
        by_pattern = sparse.vstack(
            [sparse.csr_array(chunk.derivatives(self.curves, spread)) for chunk, spread in self.posteriors()], "csr"
        )
        by_pattern = sparse.hstack([by_pattern[:, : places.mean], sparse.csr_array(self.population_scores)], "csr")
        by_category = by_parameters(self.constants.rates, self.curves)
        by_category[:, :, -1] *= self.parameters.has_slopes
        n_cells, n_categories, width = by_category.shape
        columns = np.repeat(sample.cell_places, n_categories, axis=0).ravel()
        rows = np.arange(n_cells * n_categories + 1) * width
        table = sparse.csr_array((by_category.ravel(), columns, rows), (n_cells * n_categories, places.size))
        given = (np.ones(len(responses.cell)), responses.cell * n_categories + responses.score, responses.starts)
        return (
            sparse.csr_array(given, (responses.n_persons, table.shape[0])) @ table
            + by_pattern[sample.patterns.of_person]
        )
