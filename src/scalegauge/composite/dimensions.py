"""Parallel analysis (Horn, 1965) at each level, against a null that keeps the cluster structure.

The between matrix is not a covariance of independent rows: it is what is left of the cluster means' covariance when
their sampling error is taken out, and it inherits that error's correlations. The null therefore has uncorrelated
between parts, plus the sampling error that the data's own within covariance and cluster sizes give.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from scalegauge.arrays import Floats

SIMULATIONS = 100
PERCENTILE = 95


@dataclass(frozen=True)
class Scree:
    """Eigenvalues, largest first, and the percentile of each that uncorrelated items reach."""

    observed: Floats
    threshold: Floats

    @property
    def n_components(self) -> int:
        return int(np.cumprod(self.observed > self.threshold).sum())


def within_scree(within: Floats, freedom: float, seed: int) -> Scree:
    """For a covariance matrix on `freedom` degrees of freedom."""
    null = _unit_covariances(len(within), freedom, seed, 0)
    return _scree(np.concatenate([within[None], null]), 0.0)


def between_scree(between: Floats, sampling: Floats, freedom: tuple[float, float], seed: int) -> Scree:
    """`sampling` is the error covariance of a cluster's means; `freedom` is that of the means and of `sampling`."""
    n_items = len(between)
    of_means = np.linalg.cholesky(np.diag(np.maximum(between.diagonal(), 0)) + sampling)
    of_error = np.linalg.cholesky(sampling)
    means = of_means @ _unit_covariances(n_items, freedom[0], seed, 1) @ of_means.T
    error = of_error @ _unit_covariances(n_items, freedom[1], seed, 0) @ of_error.T
    # An estimated variance may be tiny or negative. Below its standard error, that stands in for it.
    floor = np.sqrt(2 / freedom[0] + 2 / freedom[1]) * sampling.diagonal()
    return _scree(np.concatenate([between[None], means - error]), floor)


def _scree(covariances: Floats, floor: Floats | float) -> Scree:
    """The first matrix is the observed one."""
    scale = np.sqrt(np.maximum(covariances.diagonal(0, 1, 2), floor))
    values = np.linalg.eigvalsh(covariances / (scale[:, :, None] * scale[:, None, :]))[:, ::-1]
    return Scree(values[0], np.sort(values[1:], axis=0)[SIMULATIONS * PERCENTILE // 100])


@lru_cache(maxsize=2)
def _unit_covariances(n_items: int, freedom: float, seed: int, stream: int) -> Floats:
    """(SIMULATIONS, items, items): sample covariances of uncorrelated unit normals, by Bartlett's decomposition."""
    rng = np.random.default_rng([seed, stream])
    rank = min(n_items, max(int(freedom), 1))
    roots = np.tril(rng.standard_normal((SIMULATIONS, n_items, rank)), -1)
    places = np.arange(rank)
    roots[:, places, places] = np.sqrt(rng.chisquare(max(freedom, 1) - places, (SIMULATIONS, rank)))
    return roots @ roots.swapaxes(1, 2) / max(freedom, 1)
