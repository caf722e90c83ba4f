"""Parallel analysis (Horn, 1965) at each level, against a null that keeps the cluster structure.

The between matrix is not a covariance of independent rows: it is what is left of the cluster means' covariance when
their sampling error is taken out, and it inherits that error's correlations. The null therefore has uncorrelated
between parts, plus the sampling error that the data's own within covariance and cluster sizes give.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial

import numpy as np

from scalegauge.arrays import Floats
from scalegauge.composite.coefficients import WITHIN, ratio
from scalegauge.composite.fitting import Point
from scalegauge.composite.layouts import Anova
from scalegauge.composite.sample import well_conditioned
from scalegauge.composite.uncertainty import admissible
from scalegauge.numerics.inverses import eigh

SIMULATIONS = 100
PERCENTILE = 95
LARGEST_RESIDUALS = 5


@dataclass(frozen=True)
class Scree:
    """Eigenvalues, largest first, and the correlations (SIMULATIONS, items, items) that uncorrelated items show."""

    observed: Floats
    null: Callable[[], Floats]  # made anew when needed: a result would otherwise hold those of all its groups

    @cached_property
    def threshold(self) -> Floats:
        """The percentile of each eigenvalue."""
        return np.sort(np.linalg.eigvalsh(self.null()), axis=0)[SIMULATIONS * PERCENTILE // 100, ::-1]

    @cached_property
    def n_components(self) -> int:
        """One is mostly clear without the threshold: no eigenvalue exceeds the norm, and they sum to the trace."""
        null, (first, *rest) = self.null(), self.observed.tolist()
        flat = null.reshape(len(null), -1)
        largest = np.vecdot(flat, flat).max() ** 0.5
        if rest and first > largest and len(rest) * rest[0] < null.trace(0, 1, 2).min() - largest:
            return 1
        return int(np.cumprod(self.observed > self.threshold).sum())


def effective_df(anova: Anova, coverage: Floats) -> Floats:
    """(levels,): the rows count for the share of their information that they hold."""
    return np.array([*anova.df[:WITHIN].tolist(), anova.df[WITHIN] * coverage.size / (1 / coverage).sum()])


@dataclass(frozen=True)
class MeanSquares:
    """What the data say of each level's covariances: `matrices` plus `noise` are Wishart on `df` degrees of freedom."""

    matrices: Floats
    noise: Floats
    df: Floats

    @classmethod
    def of(cls, saturated: Point, anova: Anova) -> "MeanSquares":
        coverage, matrices = saturated.problem.likelihood.coverage, saturated.matrices
        gaps = coverage / np.outer(coverage.diagonal(), coverage.diagonal())
        # Correlations that were found pair by pair may be those of no distribution.
        inner = np.concatenate([matrices[:WITHIN], [well_conditioned(matrices[WITHIN] * gaps, 1e-6)]])
        df = effective_df(anova, coverage)
        if saturated.problem.semidefinite:  # one free scoring step undoes the constraint
            base = admissible(saturated)
            free = base.structure.unpack(base.own + base.solve(base.gradient)[len(base.mean) :]).residuals
            matrices = np.concatenate([free[:WITHIN], matrices[WITHIN:]])
        return cls(matrices, (inner.T @ anova.mixes.T).T - inner, np.maximum(df, 1))

    def screes(self, seed: int) -> list[Scree]:
        df = self.df.round()
        outer = [
            between_scree(self.matrices[level], self.noise[level], (df[level], df[WITHIN]), seed)
            for level in range(len(df) - 1)
        ]
        return [*outer, within_scree(self.matrices[WITHIN], df[WITHIN], seed)]


def residual_correlations(saturated: Floats, implied: Floats) -> Floats:
    """(levels, items, items): observed less implied correlations; NaN for an item with no variance at a level."""

    def correlations(matrices: Floats) -> Floats:
        scale = np.sqrt(matrices.diagonal(0, 1, 2) * (matrices.diagonal(0, 1, 2) > 1e-8))
        return ratio(matrices, scale[:, :, None] * scale[:, None, :])

    return correlations(saturated) - correlations(implied)


def srmr(saturated: Floats, implied: Floats) -> Floats:
    """(levels,): the root mean square of the residual correlations, over each matrix's triangle with its diagonal."""
    n_items = saturated.shape[1]
    return np.sqrt((residual_correlations(saturated, implied) ** 2).sum(axis=(1, 2)) / (n_items * (n_items + 1)))


def largest_residuals(
    saturated: Floats, implied: Floats, levels: Sequence[int]
) -> Iterator[tuple[int, int, int, float]]:
    """The level, the two items and the residual correlation of the worst pairs at these levels, the innermost first."""
    first, second = np.triu_indices(saturated.shape[1], 1)
    for level in levels[::-1]:
        residuals = residual_correlations(saturated, implied)[level, first, second]
        worst = np.argsort(-np.abs(residuals), kind="stable")[:LARGEST_RESIDUALS]
        yield from (
            (level, first[pair], second[pair], residuals[pair]) for pair in worst if np.isfinite(residuals[pair])
        )


def within_scree(within: Floats, df: float, seed: int) -> Scree:
    """For a covariance matrix on `df` degrees of freedom."""
    return Scree(eigh(_correlations(within))[0][::-1], partial(_within_null, len(within), df, seed))


def _within_null(n_items: int, df: float, seed: int) -> Floats:
    return _correlations(_unit_covariances(n_items, df, seed, 0))


def between_scree(between: Floats, sampling: Floats, df: tuple[float, float], seed: int) -> Scree:
    """`sampling` is the error covariance of a cluster's means; `df` is that of the means and of `sampling`."""
    roots = np.linalg.cholesky([np.diag(np.maximum(between.diagonal(), 0)) + sampling, sampling])
    # An estimated variance may be tiny or negative. Below its standard error, that stands in for it.
    floor = np.sqrt(2 / df[0] + 2 / df[1]) * sampling.diagonal()
    return Scree(eigh(_correlations(between, floor))[0][::-1], partial(_between_null, roots, floor, df, seed))


def _between_null(roots: Floats, floor: Floats, df: tuple[float, float], seed: int) -> Floats:
    of_means, of_error = roots
    means = of_means @ _unit_covariances(len(floor), df[0], seed, 1) @ of_means.T
    error = of_error @ _unit_covariances(len(floor), df[1], seed, 0) @ of_error.T
    return _correlations(means - error, floor)


def _correlations(covariances: Floats, floor: Floats | float = 0.0) -> Floats:
    """Of one matrix, or of each of a stack."""
    scale = np.maximum(covariances.diagonal(0, -2, -1), floor) ** -0.5
    return covariances * (scale[..., None] * scale[..., None, :])


@lru_cache(maxsize=4)
def _unit_covariances(n_items: int, df: float, seed: int, stream: int) -> Floats:
    """(SIMULATIONS, items, items): sample covariances of uncorrelated unit normals, by Bartlett's decomposition."""
    rng = np.random.default_rng([seed, stream])
    rank = min(n_items, max(int(df), 1))
    roots = np.tril(rng.standard_normal((SIMULATIONS, n_items, rank)), -1)
    places = np.arange(rank)
    roots[:, places, places] = np.sqrt(rng.chisquare(max(df, 1) - places, (SIMULATIONS, rank)))
    return roots @ roots.swapaxes(1, 2) / max(df, 1)
