"""Monte Carlo draws of variances, and the limits of an interval."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import ndtr, ndtri

from scalegauge.arrays import Floats
from scalegauge.numerics.inverses import eigh

# Korobov's lattice, with the generator that spreads it best in five to seven dimensions. With its mirror image it
# gives limits as exact as 10,000 independent draws do.
LATTICE, GENERATOR = 2039, 818
DRAWS = 2 * LATTICE


@dataclass(frozen=True)
class Estimate:
    """One line of a table of coefficients."""

    name: str
    estimate: float
    se: float
    lower: float
    upper: float


@lru_cache(maxsize=8)
def standard_draws(dimensions: int, seed: int) -> Floats:
    """(dimensions, DRAWS), normal, with means of exactly 0 and a covariance of exactly I."""
    steps = np.array([pow(GENERATOR, power, LATTICE) for power in range(dimensions)]) / LATTICE
    half = ndtri((np.outer(steps, np.arange(LATTICE)) + np.random.default_rng(seed).random((dimensions, 1))) % 1)
    draws = np.concatenate([half, -half], axis=1)
    draws = np.linalg.solve(np.linalg.cholesky(draws @ draws.T / DRAWS), draws)
    draws.flags.writeable = False
    return draws


def mean_square_draws(centre: Floats, covariance: Floats, df: Floats, seed: int) -> Floats:
    """(k, DRAWS): plausible true values of k estimated variances.

    A variance with standard error s is a mean square on 2 (centre / s)^2 degrees of freedom, so its true value is
    drawn as a scaled inverse chi-square. `df` (k,) says how well each s is itself known, as in Student's t.
    """
    errors = np.sqrt(np.maximum(covariance.diagonal(), 1e-300))
    values, vectors = eigh(covariance / np.outer(errors, errors))
    normal = standard_draws(len(centre) + 1, seed)
    # The symmetric root is continuous in the covariance, so the same data in another order give the same draws.
    deviates = (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T @ normal[1:]
    shares = _chi_square_share(normal[0], 2 / df[:, None])
    deviates /= np.sqrt(shares, out=shares)
    # Where the estimate is not clearly positive, the skew is held at that of four degrees of freedom.
    size = np.maximum(centre, np.sqrt(2) * errors)[:, None]
    shares = _chi_square_share(deviates, (errors[:, None] / size) ** 2)
    return np.add(np.divide(size, shares, out=shares), centre[:, None] - size, out=shares)


def _chi_square_share(deviates: Floats, variance: Floats) -> Floats:
    """Chi-square over its degrees of freedom, from normal deviates (Wilson and Hilferty, 1931)."""
    root = deviates * (np.sqrt(variance) / 3)
    root += 1 - variance / 9
    if root.min() < 0.05:
        np.maximum(root, 0.05, out=root)
    return np.multiply(root, np.square(root), out=root)


def percentiles(draws: Floats, confidence: float) -> tuple[float, float, float]:
    """The lower limit, the median and the upper limit of the draws that are numbers."""
    ordered = np.sort(draws)
    n_numbers = int(ordered.searchsorted(np.nan))
    if not n_numbers:
        return np.nan, np.nan, np.nan
    outside = max(round((1 - confidence) / 2 * (n_numbers + 1)) - 1, 0)
    return float(ordered[outside]), float(ordered[n_numbers // 2]), float(ordered[n_numbers - 1 - outside])


def normal_limits(estimate: float, se: float, confidence: float) -> tuple[float, float]:
    half = float(ndtri((1 + confidence) / 2) * se)
    return estimate - half, estimate + half


def limits_above_zero(lower: float, middle: float, upper: float, confidence: float) -> tuple[float, float]:
    """Percentile limits of a reliability, given that it is not negative (Feldman and Cousins, 1998).

    Merely cutting the limits at zero would give empty or absurdly short intervals when the data fall below zero by
    chance. This rule does not, keeps the coverage, and changes nothing far from zero. It works on -log(1 - x).
    """
    if not lower < middle < upper < 1 or confidence <= 0.5:
        return lower, upper
    truths, least, most = _acceptance_belt(confidence)
    low, mid, high = (-math.log1p(-limit) for limit in (lower, middle, upper))
    if mid < 0:
        error = (high - mid) / truths[-1]
        return lower, -math.expm1(-error * np.interp(mid / error, least, truths))
    error = (mid - low) / truths[-1]
    if mid > error * most[-1]:
        return lower, upper
    return -math.expm1(error * np.interp(mid / error, most, most - truths) - mid), upper


@lru_cache(maxsize=8)
def _acceptance_belt(confidence: float) -> tuple[Floats, Floats, Floats]:
    """True means of a unit normal, from near 0 to where the bound stops mattering, and the values that each accepts."""
    one_sided, two_sided = ndtri([confidence, (1 + confidence) / 2])
    above = one_sided + (two_sided - one_sided) * np.geomspace(1e-12, 1, 400)
    below = -ndtri(ndtr(above) - confidence)
    truths = below - np.sqrt(np.maximum(below**2 - above**2, 0))
    return truths, truths - below, truths + above


def share_estimate(name: str, estimate: float, se: float, lower: float, upper: float) -> Estimate:
    """A coefficient from 0 to 1. Its limits hold the estimate, and leave that range only where the estimate does."""
    if math.isnan(estimate):
        return Estimate(name, np.nan, np.nan, np.nan, np.nan)
    lower, upper = min(lower, estimate), max(upper, estimate)
    if estimate > -1e-9:
        lower = max(lower, min(estimate, 0.0))
    if estimate < 1 + 1e-9:
        upper = min(upper, max(estimate, 1.0))
    return Estimate(name, float(estimate), float(se), float(lower), float(upper))
