"""Unrestricted factors of each level's covariances, by least squares (MINRES; Harman and Jones, 1966).

Given the residual matrix, the best loadings are the leading eigenvectors of what it leaves, so only the residuals are
searched for. With Q the projection off the loadings, a change dS of the covariances moves them by the least-squares
solution of Q (dS - dResiduals) Q = 0. The true score is all but the residuals. So it owes nothing to a rotation, and
is a smooth function of the saturated fit, with that fit's sandwich in every layout.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from scalegauge.arrays import Floats, Ints
from scalegauge.composite.covariances import Covariances
from scalegauge.composite.sample import well_conditioned
from scalegauge.numerics.newton import maximise, positive_definite

# A factor of two items does not determine their residuals. A pull toward each item's unexplained variance does, and
# weighs as much as this many rows.
PULL = 1.5


@dataclass(frozen=True)
class FactorProblem:
    """`n_factors` factors of one level, whose estimate has `df` degrees of freedom and the sampling error `noise`.

    The residuals of the `pairs` of items may covary. With `given` loadings (items, factors), the factors are those,
    and only their covariances are free.
    """

    n_factors: int
    noise: Floats
    df: float
    pairs: tuple[tuple[int, int], ...] = ()
    given: Floats | None = None

    @cached_property
    def cells(self) -> tuple[Ints, Ints]:
        """The rows and the columns of the free residuals."""
        first, second = np.array(self.pairs, int).reshape(-1, 2).T
        return np.append(np.arange(len(self.noise)), first), np.append(np.arange(len(self.noise)), second)

    @cached_property
    def copies(self) -> Floats:
        """How often each cell stands in the matrix."""
        return 2.0 - np.equal(*self.cells)

    def matrix(self, residuals: Floats) -> Floats:
        matrix = np.zeros(self.noise.shape)
        matrix[self.cells] = matrix[self.cells[::-1]] = residuals
        return matrix

    def gram(self, metric: Floats) -> Floats:
        """trace(metric A metric B), for the matrices A and B of any two cells."""
        rows, columns = metric[self.cells[0]], metric[self.cells[1]]
        first, second = self.cells
        products = rows[:, first] * columns[:, second] + rows[:, second] * columns[:, first]
        return products * np.outer(self.copies, self.copies) / 2

    def solved(self, covariance: Floats) -> "FactorSolution":
        scale = np.sqrt(np.maximum(covariance.diagonal() + self.noise.diagonal(), self.noise.diagonal() + 1e-12))
        scales = np.outer(scale, scale)
        unexplained = 1 / np.linalg.inv(well_conditioned((covariance + self.noise) / scales, 1e-3)).diagonal()
        start = np.diag(np.maximum(unexplained - self.noise.diagonal() / scale**2, 0))[self.cells]
        trial = partial(FactorSolution, self, covariance / scales, scale, start)
        return maximise(trial, start, np.where(self.copies == 1, 0, -np.inf), tolerance=1e-12, memory=4).point


class FactorSolution:
    """The best loadings at given `parameters`, the free residuals of the `standardised` covariances.

    Attributes:
        eigenvalues: Of what the residuals leave, largest first.
    """

    def __init__(
        self, problem: FactorProblem, standardised: Floats, scale: Floats, start: Floats, parameters: Floats
    ) -> None:
        self.problem, self.standardised, self.scale, self.parameters = problem, standardised, scale, parameters
        reduced = standardised - problem.matrix(parameters)
        if problem.given is None:
            values, vectors = np.linalg.eigh(reduced)
            self.eigenvalues, n_kept = values[::-1], min(problem.n_factors, np.count_nonzero(values > 0))
            self._axes = vectors[:, ::-1][:, :n_kept]
            self._loadings = self._axes * np.sqrt(self.eigenvalues[:n_kept])
            self._left = reduced - self._loadings @ self._loadings.T
        else:
            self._loadings = problem.given / scale[:, None]
            self._axes = np.linalg.qr(self._loadings)[0]
            self._left = self._projection @ reduced @ self._projection
        self._pull, away = PULL / problem.df * problem.copies, parameters - start
        self.value = -float(np.vdot(self._left, self._left) + self._pull @ away**2) / 2
        self.gradient = problem.copies * self._left[problem.cells] - self._pull * away

    @cached_property
    def _projection(self) -> Floats:
        return np.eye(len(self.scale)) - self._axes @ self._axes.T

    @cached_property
    def _information(self) -> Floats:
        return self.problem.gram(self._projection) + np.diag(self._pull)

    def curvatures(self) -> Iterator[Floats]:
        yield self._information

    @property
    def loadings(self) -> Floats:
        """(items, factors): principal axes, without any that has no variance."""
        return self._loadings * self.scale[:, None]

    @property
    def implied(self) -> Floats:
        return (self.standardised - self._left) * np.outer(self.scale, self.scale)

    @cached_property
    def residuals(self) -> Floats:
        """(items, items). Between clusters some meet their bound by chance, which must not inflate their sum."""
        variances = self.problem.copies == 1
        released = (self.parameters + np.linalg.solve(self._information, self.gradient))[variances].sum()
        share = (
            np.clip(released / max(self.parameters[variances].sum(), 1e-150), 0, 1) if self.problem.noise.any() else 1
        )
        return self.problem.matrix(self.parameters) * share * np.outer(self.scale, self.scale)

    def inflation(self, weights: Floats) -> Floats:
        """(sums,): by how much these factors raise the sampling variance of each sum's error variance."""
        cells = np.pad((weights * self.scale) ** 2, ((0, 0), (0, len(self.problem.pairs))))
        return np.vecdot(cells, np.linalg.solve(self._information, cells.T).T) / np.vecdot(cells, cells)

    def pull_back(self, gradient: Floats) -> Floats:
        """From a gradient by `residuals` to one by the covariances."""
        problem, scales = self.problem, np.outer(self.scale, self.scale)
        by_cells = np.linalg.solve(self._information, (gradient * scales)[problem.cells] * problem.copies)
        return self._projection @ problem.matrix(by_cells) @ self._projection / scales

    def misfit(self, blur: Floats) -> "Misfit":
        """`blur` is what categories add to the noise."""
        problem, scales = self.problem, np.outer(self.scale, self.scale)
        noise = (problem.noise + blur) / scales
        unique = np.linalg.inv(
            np.diag(np.maximum(self.parameters[: len(noise)], 0.02 * (noise.diagonal() == 0))) + noise
        )
        along = unique @ self._loadings
        metric = unique - along @ np.linalg.solve(self._loadings.T @ along, along.T)
        gram = positive_definite(problem.gram(metric))
        step = np.linalg.solve(gram, (metric @ self._left @ metric)[problem.cells] * problem.copies)
        left = metric @ (self._left - problem.matrix(step))
        rank = len(noise) - self._loadings.shape[1]
        by_pair = left @ metric / np.sqrt(np.outer(metric.diagonal(), metric.diagonal()) + metric**2 + 1e-150)
        return Misfit(
            problem.df * np.vdot(left, left.T) / 2, rank * (rank + 1) // 2 - len(step), by_pair, metric / scales
        )


@dataclass(frozen=True)
class Misfit:
    """The residual-based chi-square of normal theory (Browne, 1984).

    Attributes:
        by_pair: (items, items): the partial correlations that the factors leave.
        metric: (items, items): the precision of answers, apart from the factors.
    """

    chi_square: float
    df: int
    by_pair: Floats
    metric: Floats


class Factored(Covariances):
    """Those of a saturated fit, with unrestricted factors at the levels of `solutions`."""

    def __init__(self, saturated: Covariances, solutions: Mapping[int, FactorSolution], bounded: bool) -> None:
        self.saturated, self.solutions, self.total, self.is_clipped = saturated, solutions, saturated.total, bounded
        self.is_saturated = ~np.isin(np.arange(len(self.total)), list(solutions))
        self.true = self.common = np.zeros(self.total.shape)
        for level, solution in solutions.items():
            self.true[level] = self.total[level] - solution.residuals

    def gradients(self, by_true: Floats, by_total: Floats) -> Floats:
        by_total = by_total.copy()
        for level, solution in self.solutions.items():
            for place in np.flatnonzero(by_true[:, level].any(axis=(1, 2))):
                by_total[place, level] += by_true[place, level] - solution.pull_back(by_true[place, level])
        return self.saturated.gradients(0 * by_true, by_total)
