"""What an analysis needs of a likelihood, whatever the layout of the data."""

from collections.abc import Callable
from functools import cached_property
from typing import Protocol

import numpy as np

from scalegauge.arrays import Floats
from scalegauge.composite.covariances import Covariances
from scalegauge.composite.layouts import Anova, Layout
from scalegauge.composite.parameters import Matrices, Structure
from scalegauge.composite.sample import Sample
from scalegauge.numerics.blocks import even_blocks

# Maps a gradient by the structure's parameters, and the room down to their bounds, to a Fisher scoring step.
# Without any constraint it takes several gradients at once, as rows.
Scoring = Callable[[Floats, Floats | None], Floats]
Changes = tuple[Floats, Floats]  # the arguments of `Evaluation.scores`
LOG_TWO_PI = float(np.log(2 * np.pi))


class Information(Protocol):
    """The expected information, or an approximation to it that is cheap to solve with."""

    @property
    def is_exact(self) -> bool: ...

    @property
    def of_means(self) -> Floats:
        """(items, items). Always exact."""

    @property
    def is_degenerate(self) -> bool:
        """A cluster's covariance is all but singular: the likelihood is on its way to infinity."""

    def scoring(self, structure: Structure, at: Matrices, semidefinite: bool = False) -> Scoring:
        """With `semidefinite`, steps keep the saturated outer levels positive semi-definite."""


class Evaluation(Protocol):
    """The log-likelihood, with all constants, at one mean vector and one matrix for each level."""

    @property
    def value(self) -> float: ...

    @property
    def mean_gradient(self) -> Floats:
        """(items,), or empty if the likelihood has no means."""

    @property
    def gradient(self) -> Floats:
        """(levels, items, items), symmetric: the value changes by sum(gradient * change)."""

    @property
    def determinant_gradient(self) -> Floats:
        """The part of `gradient` that comes from the log-determinant. Its derivative is the expected information."""

    @property
    def information(self) -> Information: ...

    def scores(self, means: Floats, matrices: Floats) -> Floats:
        """(independent units, k): each unit's derivative along k changes (k, items) and (k, levels, items, items)."""


class Likelihood:
    """The methods here are those of the normal likelihoods.

    Attributes:
        is_least_squares: The value is minus half a weighted sum of squares around `moments`, and has no means.
        accuracy: A fit may end when no parameter would move by this much. The items are standardised.
    """

    is_least_squares = False
    accuracy = 3e-6
    sample: Sample
    layout: Layout

    def __call__(self, mean: Floats, matrices: Floats) -> Evaluation | None:
        """None where the matrices do not make a distribution."""
        raise NotImplementedError

    def scored(self, mean: Floats, matrices: Floats, changes: Changes) -> tuple[Evaluation, Floats] | None:
        """The evaluation and its scores, which may then take one pass over the rows."""
        return (found, found.scores(*changes)) if (found := self(mean, matrices)) else None

    def gradients_near(self, evaluation: Evaluation, means: Floats, matrices: Floats) -> tuple[Floats, Floats]:
        """At k points a tiny step from the `evaluation`: by the means; and by the matrices, whole and determinant's."""
        by_mean, by_matrices = np.full(means.shape, np.nan), np.full((2, *matrices.shape), np.nan)
        for index, moved in enumerate(map(self, means, matrices)):
            if moved:
                by_mean[index] = moved.mean_gradient
                by_matrices[:, index] = moved.gradient, moved.determinant_gradient
        return by_mean, by_matrices

    @cached_property
    def two_level(self) -> "Likelihood | None":
        """For three levels, the same rows at two."""
        return None

    def moments(self) -> Floats:
        """(levels, items, items): a start for the saturated fit."""
        raise NotImplementedError

    def reweighted(self, counts: Floats) -> "Likelihood":
        """With each independent unit counted `counts` times."""
        raise NotImplementedError

    def resampled(self, rng: np.random.Generator) -> "Likelihood":
        n_units = len(self.layout.unit_weights)
        return self.reweighted(np.bincount(rng.integers(n_units, size=n_units), minlength=n_units).astype(float))

    def starting_from(self, original: Evaluation) -> "Likelihood":
        """Of a resample: the same, with whatever it can use of the `original` data's evaluation at its start."""
        return self

    def anova(self, total: Floats) -> Anova:
        return self.layout.anova(total)

    @property
    def coverage(self) -> Floats:
        """(items, items): the share of complete normal answers' information on each covariance that the data hold."""
        return self.sample.coverage

    def observed(self, fitted: Covariances) -> Covariances:
        """The covariances of the standardised answers, from those that are fitted."""
        return fitted

    def units(self, matrices: Floats) -> Floats:
        """(items,): what turns fitted loadings into reported ones."""
        return self.sample.scale

    def item_means(self, mean: Floats) -> Floats:
        return self.sample.centre + self.sample.scale * mean


def quadratic_forms(rows: Floats, matrices: Floats) -> Floats:
    """(rows, k): row' matrix row, for k symmetric matrices."""
    if len(rows) > 2 * rows.shape[1] > 100 and len(matrices) > 8:
        # The correlations of many scales reach the items only through the scales' sums.
        stacked = matrices.reshape(-1, rows.shape[1])
        values, vectors = np.linalg.eigh(stacked.T @ stacked)
        if (span := vectors[:, values > 1e-14 * values[-1]]).shape[1] in range(1, len(span) // 2):
            rows, matrices = rows @ span, span.T @ matrices @ span
    forms = np.empty((len(matrices), len(rows)))
    for block in even_blocks(len(rows), 2 * max(len(matrices), 4) * rows.shape[1]):
        columns = np.ascontiguousarray(rows[block].T)
        np.einsum("kij,ij->kj", matrices @ columns, columns, out=forms[:, block])
    return forms.T
