"""The exact normal likelihood of three nested levels. The matrices are outer (A), middle (B), within (W).

A middle unit whose rows have precision E in sum passes the precision Q = inv(I + EB) E up to its outer unit, where the
same step is taken with A. The complete middle units of one size in one outer unit are of one "kind", and share these.
"""

from functools import cached_property

import numpy as np

from scalegauge.arrays import Floats, Ints
from scalegauge.composite.diary.designs import MIDDLE, OUTER, WITHIN, ContrastMetric, Nesting, tally
from scalegauge.composite.diary.patterns import Patterns, RowPrecisions
from scalegauge.composite.likelihood import LOG_TWO_PI, quadratic_forms
from scalegauge.composite.metric import joint_basis
from scalegauge.composite.sample import Sample


class Nested:
    """The independent units are the outer ones. Both kinds of unit are coded from 0, with none empty."""

    n_levels = 3

    def __init__(self, sample: Sample, outer: Ints, middle: Ints) -> None:
        self.sample, self.design, self.patterns = sample, Nesting(outer, middle), Patterns(sample.missing)
        (n_outer, n_middle), sizes, parent = self.design.shape, self.design.sizes[MIDDLE], self.design.parent
        own = np.where(np.bincount(middle, sample.n_missing) > 0, -1 - np.arange(n_middle), sizes)
        _, first, self.kind, self.counts = np.unique(own * n_outer + parent, True, True, True)
        self.parent = parent[first]
        self.kind_patterns = tally(middle, self.patterns.of_row, (n_middle, len(self.patterns)))[first]
        self.kinds_by_outer = tally(self.parent, np.arange(len(first)), (n_outer, len(first)), self.counts * 1.0)
        self.rows_by_middle = tally(middle, np.arange(len(middle)), (n_middle, len(middle)))
        self.middle_by_outer = tally(parent, np.arange(n_middle), (n_outer, n_middle))
        self.n_answers = sample.values.size - int(sample.n_missing.sum())
        self.contrasts = self.design.contrasts(self.n_answers / sample.values.size)

    def __call__(self, mean: Floats, matrices: Floats) -> "NestedEvaluation | None":
        found = joint_basis(matrices[MIDDLE], matrices[WITHIN])
        if found is None or not 1 + self.design.sizes[MIDDLE].max() * found[0][0] > 1e-6:
            return None
        try:
            return NestedEvaluation(_Covariance(self, matrices, found[1]), mean)
        except np.linalg.LinAlgError:
            return None


class _Level:
    """The units of one level, from the precision (units, items * items) that their members pass up."""

    def __init__(self, evidence: Floats, matrix: Floats) -> None:
        evidence = evidence.reshape(-1, *matrix.shape)
        inflation = np.eye(len(matrix)) + evidence @ matrix
        self.shrinkage = np.linalg.inv(inflation)
        self.log_determinants = np.linalg.slogdet(inflation)[1]
        self.precisions, self.posteriors = self.shrinkage @ evidence, matrix @ self.shrinkage


def _flat(matrices: Floats) -> Floats:
    return matrices.reshape(len(matrices), -1)


def _times(matrices: Floats, vectors: Floats) -> Floats:
    return np.einsum("uab,ub->ua", matrices, vectors)


class _Covariance:
    """All that does not depend on the mean."""

    def __init__(self, data: Nested, matrices: Floats, basis: Floats) -> None:
        self.data, self.matrices, self.basis = data, matrices, basis
        self.rows = RowPrecisions(data.patterns, matrices[WITHIN])
        self.middle = _Level(data.kind_patterns @ _flat(self.rows.matrices), matrices[MIDDLE])
        self.outer = _Level(data.kinds_by_outer @ _flat(self.middle.precisions), matrices[OUTER])
        # With negative variances, the covariance is a proper one only while these stay positive definite.
        np.linalg.cholesky(self.outer.precisions + 1e-9 * np.eye(len(basis)))
        self.log_determinant = (
            self.rows.log_determinant + data.counts @ self.middle.log_determinants + self.outer.log_determinants.sum()
        )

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
        return np.array([self.outer.precisions.sum(axis=0), np.tensordot(data.counts, precisions, 1), by_row]) / -2


class NestedEvaluation:
    def __init__(self, covariance: _Covariance, mean: Floats) -> None:
        self.covariance, self.data = covariance, covariance.data
        data, matrices, rows = self.data, covariance.matrices, covariance.rows
        residuals = data.sample.values - mean
        passed = _times(covariance.middle.shrinkage[data.kind], data.rows_by_middle @ rows.times(residuals))
        by_outer = _times(covariance.outer.shrinkage, data.middle_by_outer @ passed)
        above = (by_outer @ matrices[OUTER])[data.design.parent]
        by_middle = passed - _times(covariance.middle.precisions[data.kind], above)
        by_row = rows.times(residuals - (above + by_middle @ matrices[MIDDLE]).take(data.design.codes[MIDDLE], axis=0))
        self.pulls = by_outer, by_middle, by_row  # inv(V) times the residuals, summed at each level
        self.value = -float(data.n_answers * LOG_TWO_PI + covariance.log_determinant + np.vdot(residuals, by_row)) / 2
        self.mean_gradient = by_outer.sum(axis=0)

    def at(self, mean: Floats) -> "NestedEvaluation":
        """The same matrices with another mean."""
        return NestedEvaluation(self.covariance, mean)

    @property
    def determinant_gradient(self) -> Floats:
        return self.covariance.determinant_gradient

    @cached_property
    def gradient(self) -> Floats:
        return self.determinant_gradient + np.array([pulls.T @ pulls for pulls in self.pulls]) / 2

    @cached_property
    def metric(self) -> ContrastMetric:
        is_degenerate = self.data.design.is_degenerate(self.covariance.matrices, self.covariance.basis)
        mean_information = self.covariance.outer.precisions.sum(axis=0)
        return ContrastMetric(self.data.contrasts, self.covariance.matrices, mean_information, is_degenerate)

    def scores(self, means: Floats, matrices: Floats) -> Floats:
        data, covariance, rows = self.data, self.covariance, self.covariance.rows.matrices
        outer, middle, within = matrices.swapaxes(0, 1)
        by_outer, by_middle, by_row = self.pulls
        forms = quadratic_forms(by_middle, middle) + data.rows_by_middle @ quadratic_forms(by_row, within)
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
        return by_outer @ means.T + doubled / 2
