"""The exact normal likelihood of three nested levels. The matrices are outer (A), middle (B), within (W).

A middle unit whose rows have precision E in sum passes the precision Q = inv(I + EB) E up to its outer unit, where the
same step is taken with A. The complete middle units of one size in one outer unit are of one "kind", and share these.
The complete rows of a middle unit enter as one row: their mean, weighted by their number.
"""

from copy import copy
from functools import cached_property

import numpy as np

from scalegauge.arrays import Floats, Ints
from scalegauge.composite.coefficients import WITHIN
from scalegauge.composite.likelihoods import LOG_TWO_PI, quadratic_forms
from scalegauge.composite.likelihoods.contrasts import ContrastInformation
from scalegauge.composite.likelihoods.information import joint_basis
from scalegauge.composite.likelihoods.patterns import Patterns, RowPrecisions
from scalegauge.composite.likelihoods.three_level import MOST_MATRIX_CELLS, ThreeLevelLikelihood
from scalegauge.composite.sample import Sample, weighted_scatter
from scalegauge.composite.three_levels import MIDDLE, OUTER, Nesting, tally
from scalegauge.data import limits
from scalegauge.numerics.groups import group_sums


class Nested(ThreeLevelLikelihood):
    """The independent units are the outer ones."""

    layout: Nesting

    def __init__(self, sample: Sample, layout: Nesting) -> None:
        super().__init__(sample, layout)
        (n_outer, n_middle), middle, parent = layout.shape, layout.codes[MIDDLE], layout.parent
        _, middle_weights, inner_weights = layout.weights
        size_class = np.unique(layout.sizes[MIDDLE], return_inverse=True)[1]
        own = np.where(np.bincount(middle, sample.n_missing) > 0, -1 - np.arange(n_middle), size_class)
        _, first, self.kind = np.unique(own * n_outer + parent, True, True)
        _, alike, self.like = np.unique(own[first], True, True)  # kinds that differ only in their outer unit
        self.parent, kinds, two_level = parent[first], np.arange(len(first)), self.two_level
        limit = MOST_MATRIX_CELLS // sample.n_items**2
        what = f"kinds of inner cluster (by outer cluster, size and missing answers) with {sample.n_items} items"
        limits.at_most(limit, len(kinds), what, "Analyse a sample of the clusters.")
        partial = np.flatnonzero(sample.n_missing)
        limits.at_most(limit, len(partial), f"rows that miss some of {sample.n_items} items", "Add --missing listwise.")
        self.values, self.middle = (
            np.concatenate([two_level.means, sample.values[partial]]),
            np.append(np.arange(n_middle), middle[partial]),
        )
        self.missing = np.concatenate([np.zeros(two_level.means.shape, bool), sample.missing[partial]])
        weights, rows = np.append(two_level.whole_sizes, inner_weights[partial]), np.arange(len(self.middle))
        self.kinds_by_outer = tally(self.parent, kinds, (n_outer, len(kinds)), group_sums(self.kind, middle_weights))
        self.rows_by_middle = tally(self.middle, rows, (n_middle, len(rows)), weights)
        self.middle_by_outer = tally(parent, np.arange(n_middle), (n_outer, n_middle), middle_weights)
        self._weigh(layout.unit_weights)
        self.kind_patterns = tally(self.middle, self.patterns.of_row, (n_middle, len(self.patterns)), weights)[first]
        self.distinct_patterns = self.kind_patterns[alike]

    def _weigh(self, outer: Floats) -> None:
        middle = outer @ self.middle_by_outer
        self.weights, self.counts = (outer, middle, middle @ self.rows_by_middle), outer @ self.kinds_by_outer
        self.patterns, self.n_answers = Patterns(self.missing, self.weights[WITHIN]), middle @ self.two_level.answers
        self.scatter = weighted_scatter(self.two_level.deviations, middle[self.two_level.deviation_cluster])

    def reweighted(self, counts: Floats) -> "Nested":
        other = copy(self)
        other._weigh(self.layout.unit_weights * counts)
        return other

    def __call__(self, mean: Floats, matrices: Floats) -> "NestedEvaluation | None":
        found = joint_basis(matrices[MIDDLE], matrices[WITHIN])
        if found is None or not 1 + self.layout.sizes[MIDDLE].max() * found[0][0] > 1e-6:
            return None
        try:
            return NestedEvaluation(_Covariance(self, matrices, found[1]), mean)
        except np.linalg.LinAlgError:
            return None


class _Level:
    """The units of one level, from the precision (units, items * items) that their members pass up.

    With `copies`, each unit takes that line of `evidence`.
    """

    def __init__(self, evidence: Floats, matrix: Floats, copies: Ints | slice = slice(None)) -> None:
        evidence = evidence.reshape(-1, *matrix.shape)
        inflation = np.eye(len(matrix)) + evidence @ matrix
        shrinkage = np.linalg.inv(inflation)
        self.shrinkage, self.log_determinants = shrinkage[copies], np.linalg.slogdet(inflation)[1][copies]
        self.precisions, self.posteriors = (shrinkage @ evidence)[copies], (matrix @ shrinkage)[copies]


def _flat(matrices: Floats) -> Floats:
    return matrices.reshape(len(matrices), -1)


def _times(matrices: Floats, vectors: Floats) -> Floats:
    return np.einsum("uab,ub->ua", matrices, vectors)


class _Covariance:
    """All that does not depend on the mean."""

    def __init__(self, data: Nested, matrices: Floats, basis: Floats) -> None:
        self.data, self.matrices, self.basis = data, matrices, basis
        self.rows = RowPrecisions(data.patterns, matrices[WITHIN])
        self.middle = _Level(data.distinct_patterns @ _flat(self.rows.matrices), matrices[MIDDLE], data.like)
        self.outer = _Level(data.kinds_by_outer @ _flat(self.middle.precisions), matrices[OUTER])
        # With negative variances, the covariance is a proper one only while these stay positive definite.
        np.linalg.cholesky(self.outer.precisions + 1e-9 * np.eye(len(basis)))
        self.log_determinant = self.rows.log_determinant + data.counts @ self.middle.log_determinants
        self.log_determinant += data.weights[OUTER] @ self.outer.log_determinants
        self.of_means = np.tensordot(data.weights[OUTER], self.outer.precisions, 1)

    @cached_property
    def by_kind(self) -> tuple[Floats, Floats]:
        """Each kind's block of Z' inv(V) Z, and the posterior covariance of its outer plus its middle effect."""
        middle, above = self.middle, self.outer.posteriors[self.data.parent]
        joint = middle.posteriors + middle.shrinkage.swapaxes(1, 2) @ above @ middle.shrinkage
        return middle.precisions - middle.precisions @ above @ middle.precisions, joint

    @cached_property
    def determinant_gradient(self) -> Floats:
        data, (precisions, joint) = self.data, self.by_kind
        by_row = self.rows.remaining(data.kind_patterns.T @ (_flat(joint) * data.counts[:, None]))
        return np.array([self.of_means, np.tensordot(data.counts, precisions, 1), by_row]) / -2


class NestedEvaluation:
    def __init__(self, covariance: _Covariance, mean: Floats) -> None:
        self.covariance, self.data = covariance, covariance.data
        data, matrices, rows = self.data, covariance.matrices, covariance.rows
        residuals = data.values - mean
        passed = _times(
            covariance.middle.shrinkage.take(data.kind, axis=0), data.rows_by_middle @ rows.times(residuals)
        )
        by_outer = _times(covariance.outer.shrinkage, data.middle_by_outer @ passed)
        above = (by_outer @ matrices[OUTER])[data.layout.parent]
        by_middle = passed - _times(covariance.middle.precisions.take(data.kind, axis=0), above)
        by_row = rows.times(residuals - (above + by_middle @ matrices[MIDDLE]).take(data.middle, axis=0))
        self.pulls = by_outer, by_middle, by_row  # inv(V) times the residuals, summed at each level
        form = data.weights[WITHIN] @ np.einsum("ra,ra->r", residuals, by_row) + np.vdot(data.scatter, rows.matrices[0])
        self.value = -float(data.n_answers * LOG_TWO_PI + covariance.log_determinant + form) / 2
        self.mean_gradient = data.weights[OUTER] @ by_outer

    def at(self, mean: Floats) -> "NestedEvaluation":
        """The same matrices with another mean."""
        return NestedEvaluation(self.covariance, mean)

    @property
    def determinant_gradient(self) -> Floats:
        return self.covariance.determinant_gradient

    @cached_property
    def gradient(self) -> Floats:
        fitted, precision = (
            np.array(list(map(weighted_scatter, self.pulls, self.data.weights))),
            self.covariance.rows.matrices[0],
        )
        fitted[WITHIN] += precision @ self.data.scatter @ precision
        return self.determinant_gradient + fitted / 2

    @cached_property
    def information(self) -> ContrastInformation:
        return self.data.information(self.covariance.matrices, self.covariance.basis, self.covariance.of_means)

    def scores(self, means: Floats, matrices: Floats) -> Floats:
        data, covariance, rows = self.data, self.covariance, self.covariance.rows.matrices
        outer, middle, within = matrices.swapaxes(0, 1)
        by_outer, by_middle, by_row = self.pulls
        forms = quadratic_forms(by_middle, middle) + data.rows_by_middle @ quadratic_forms(by_row, within)
        of_deviations = quadratic_forms(data.two_level.deviations, rows[0] @ within @ rows[0])
        forms += group_sums(data.two_level.deviation_cluster, of_deviations, len(forms))
        precisions, joint = covariance.by_kind
        expected = _flat(precisions) @ _flat(middle).T + data.kind_patterns @ (_flat(rows) @ _flat(within).T)
        for column, change in zip(expected.T, within, strict=True):
            column -= np.einsum("kc,kc->k", data.kind_patterns @ _flat(rows @ change @ rows), _flat(joint))
        doubled = (
            quadratic_forms(by_outer, outer)
            - _flat(covariance.outer.precisions) @ _flat(outer).T
            + data.middle_by_outer @ forms
            - data.kinds_by_outer @ expected
        )
        return (by_outer @ means.T + doubled / 2) * data.weights[OUTER][:, None]
