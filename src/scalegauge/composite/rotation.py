"""Which items go together: an oblique rotation, and the general factor behind correlated ones."""

from collections.abc import Mapping

import numpy as np
from scipy.linalg import qr

from scalegauge.arrays import Floats
from scalegauge.composite.coefficients import ratio
from scalegauge.composite.covariances import Covariances, Linear, omega
from scalegauge.composite.exploratory import FactorProblem

NEGLIGIBLE = 1e-3  # a factor's part of the sum, beside the largest
SECOND_ORDER_DF = 100  # sets how weakly a second-order factor that the correlations do not determine is held


def rotated(loadings: Floats, scale: Floats) -> Floats:
    """The quartimin pattern, by gradient projection (Jennrich, 2002). The factors are in the order of their items."""
    unrotated = loadings / scale[:, None]
    if unrotated.shape[1] < 2:
        return loadings
    # The start puts an axis through each of the items that are most unlike each other.
    axes = _unit_columns(unrotated[qr(unrotated.T, mode="r", pivoting=True)[1][: unrotated.shape[1]]].T)
    (value, gradient, pattern), length = _quartimin(unrotated, axes), 1.0
    for _ in range(500):
        tangent = gradient - axes * (axes * gradient).sum(axis=0)
        if (slope := np.vdot(tangent, tangent)) < 1e-10 or length < 1e-8:
            break
        moved = _unit_columns(axes - length * tangent)
        if (trial := _quartimin(unrotated, moved))[0] < value - length * slope / 2:
            axes, (value, gradient, pattern), length = moved, trial, 2 * length
        else:
            length /= 2
    is_own = np.abs(pattern) == np.abs(pattern).max(axis=1, keepdims=True)
    return (pattern * scale[:, None])[:, np.argsort(np.where(is_own.any(axis=0), is_own.argmax(axis=0), len(scale)))]


def _unit_columns(matrix: Floats) -> Floats:
    return matrix / np.linalg.norm(matrix, axis=0)


def _quartimin(unrotated: Floats, axes: Floats) -> tuple[float, Floats, Floats]:
    """The criterion, its gradient by the `axes`, and the pattern."""
    inverse = np.linalg.inv(axes)
    pattern = unrotated @ inverse.T
    by_pattern = pattern * ((pattern**2).sum(axis=1, keepdims=True) - pattern**2)
    return float(np.vdot(pattern, by_pattern)) / 4, -(pattern.T @ by_pattern @ inverse).T, pattern


def hierarchical(covariances: Covariances, weights: Floats, patterns: Mapping[int, Floats]) -> Linear:
    """Omega of the second-order factor behind each level's `patterns` (items, factors), as in Schmid and Leiman (1957).

    Two factors are taken to load on it equally.
    """
    found = omega(covariances, weights)
    for level, pattern in patterns.items():
        if pattern.shape[1] > 1:
            parts = (weights @ pattern)[:, None] * np.linalg.pinv(pattern)  # what each factor adds to the sum
            shared = parts @ covariances.true[level] @ parts.T
            varies = shared.diagonal() > NEGLIGIBLE * np.abs(shared).max()
            parts, by_parts = parts[varies], _general_variance(shared[np.ix_(varies, varies)])
            found.by_true[level, level] = parts.T @ by_parts @ parts
    return found


def _general_variance(parts: Floats) -> Floats:
    """The gradient of the variance that one factor gives a sum of parts with these covariances.

    That variance grows in proportion to the covariances, so it is their product with this gradient.
    """
    ones, deviations = np.ones(parts.shape), np.sqrt(parts.diagonal())
    if len(parts) < 2 or (len(parts) == 2 and parts[0, 1] > deviations.prod()):
        return ones * (len(parts) - 1)
    if len(parts) == 2:
        spread = deviations[0] / deviations[1] - deviations[1] / deviations[0]
        across = 1 + (deviations @ deviations) / (2 * deviations.prod())
        own = parts[0, 1] * spread / (2 * deviations**2) * [1, -1]
        return across * (1 - np.eye(2)) + np.diag(own)
    solution = FactorProblem(1, 0 * ones, SECOND_ORDER_DF).solved(parts)
    by_parts = ones - solution.pull_back(ones)
    missed = (parts - solution.residuals).sum() - np.vdot(by_parts, parts)  # through the penalty and any bound
    return by_parts + parts * missed / np.vdot(parts, parts)


def observed_patterns(latent: Covariances, observed: Covariances, patterns: Mapping[int, Floats]) -> dict[int, Floats]:
    """Loadings of the answers themselves, from those of any latent responses behind them."""
    kept = ratio(*(np.abs(own.true.sum(axis=0).diagonal()) for own in (observed, latent)))
    return {level: own * np.sqrt(np.nan_to_num(kept))[:, None] for level, own in patterns.items()}
