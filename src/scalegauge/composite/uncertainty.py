"""Standard errors and intervals of coefficients.

A coefficient depends on the fit only through the sum score's true and total variance at each level. These are
rearranged into the mean squares of an analysis of variance, which are positive, nearly independent and nearly
chi-square even with few clusters, and the draws are made there.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import ndtri

from scalegauge.arrays import Floats
from scalegauge.composite.coefficients import Formula, Variances, variance_gradients, variances_at
from scalegauge.composite.fitting import Point, Problem
from scalegauge.composite.influence import Influence, influence
from scalegauge.inference.intervals import Estimate, limits_above_zero, mean_square_draws, percentiles, share_estimate
from scalegauge.inference.sandwich import small_sample_sandwich

IntervalMethod = Literal["monte-carlo", "delta", "bootstrap"]

BORROWED = 0.75  # chosen by simulation; benchmarks/study_coverage.py checks it on other samples


@dataclass(frozen=True)
class Strata:
    """The analysis of variance of the sum score.

    Attributes:
        mean_squares: (levels, levels): each level's mean square as a combination of the levels' variances.
        leverage: (units, levels): each independent unit's share of the information on each mean square.
        lost: (levels,): the share of each mean square that ML loses to estimating the mean.
        weighting: The factor by which unequal sampling weights inflate a variance.
    """

    mean_squares: Floats
    leverage: Floats
    lost: Floats
    weighting: float = 1.0

    @classmethod
    def of_rows(cls, weights: Floats) -> "Strata":
        shares = weights / weights.sum()
        return cls(np.ones((1, 1)), shares[:, None], np.array([shares @ shares]), _kish(weights))

    @classmethod
    def of_clusters(cls, sizes: Floats, weights: Floats, total: Floats) -> "Strata":
        """`total` holds the sum score's variance between and within clusters."""
        between = weights / (max(total[0] / total[1], 0) + 1 / sizes) ** 2
        between /= between.sum()
        within = weights * (sizes - 1)
        mean_squares = np.array([[1, between @ (1 / sizes)], [0, 1]])
        leverage = np.stack([between, within / within.sum()], axis=1)
        return cls(mean_squares, leverage, np.array([between @ between, 0]), _kish(weights))


def _kish(weights: Floats) -> float:
    return float(weights @ weights / weights.sum())


@dataclass(frozen=True)
class Spread:
    """The sum score's variances, the covariance of their `stack()`, and draws of their true values."""

    estimate: Variances
    covariance: Floats
    draws: Variances


def admissible(point: Point) -> Point:
    """The nearest point without negative variance in a saturated level, at which the information is sound."""
    structure = point.structure
    outer = structure.saturated_outer
    if not point.problem.semidefinite and all(np.linalg.eigvalsh(point.matrices[level])[0] >= 0 for level in outer):
        return point
    problem = Problem(point.problem.likelihood, structure)
    return Point(problem, problem.project(point.parameters))


def spread_at(point: Point, weights: Floats, strata: Strata, seed: int) -> Spread:
    """The sampling distribution for the composite with `weights`.

    The draws are centred where the estimates would lie without their bounds: bounded estimates are biased when a true
    variance is at or near zero, and draws around them miss.
    """
    base = admissible(point)
    found = influence(base, variance_gradients(base, weights))
    return spread_of(variances_at(point, weights), variances_at(base, weights), found, strata, seed)


def spread_of(estimate: Variances, base: Variances, found: Influence, strata: Strata, seed: int) -> Spread:
    """`found` is the influence on the `stack()` of `base`, the variances at an admissible point."""
    to_squares = np.kron([[0, 1], [-1, 1]], strata.mean_squares)  # total and error, from true and total
    from_squares = np.linalg.inv(to_squares)
    centre = to_squares @ (base.stack() + found.release) / (1 - np.tile(strata.lost, 2))
    model = to_squares @ found.model_covariance @ to_squares.T * strata.weighting
    by_unit, total = (to_squares @ found.by_unit.T).T, base.total
    tails = np.sqrt(_borrowed_tails(by_unit, model, total / (strata.mean_squares @ total)))
    covariance, freedom = small_sample_sandwich(
        by_unit, np.tile(strata.leverage.T, (2, 1)).T, model * np.outer(tails, tails)
    )
    draws = from_squares @ mean_square_draws(centre, covariance, freedom, seed)
    return Spread(estimate, from_squares @ covariance @ from_squares.T, Variances.unstack(draws))


def _borrowed_tails(by_unit: Floats, model: Floats, own_share: Floats) -> Floats:
    """(2 * levels,): by how much heavy tails are taken to inflate the normal-theory variance of each mean square.

    A few clusters seldom show the heavy tails that they were drawn from, but their many rows do. The outer levels
    borrow part of the innermost one's inflation, as far as their mean squares consist of their own variance.
    """
    inflation = (by_unit.var(axis=0) * len(by_unit) / np.maximum(model.diagonal(), 1e-150)).reshape(2, -1)[:, -1:]
    powers = BORROWED * np.clip(own_share, 0, 1) * (np.arange(len(own_share)) < len(own_share) - 1)
    return (np.clip(inflation, 1, 10) ** powers).ravel()


def estimates(
    formulas: Mapping[str, Formula], spread: Spread, method: IntervalMethod, confidence: float
) -> list[Estimate]:
    """Each coefficient with its standard error and interval. For the bootstrap, `spread.draws` are its replicates."""
    at = spread.estimate.stack()
    step = 1e-6 * np.abs(at).max()
    around = Variances.unstack(at[:, None] + step * np.eye(len(at), len(at) + 1, 1))
    found = []
    for name, formula in formulas.items():
        values = formula(around)
        estimate, slope = values[0], (values[1:] - values[0]) / step
        se = np.sqrt(np.maximum(slope @ spread.covariance @ slope, 0))
        if method == "delta":
            half = ndtri((1 + confidence) / 2) * se
            lower, upper = estimate - half, estimate + half
        else:
            draws = formula(spread.draws)
            lower, middle, upper = percentiles(draws, confidence)
            if method == "bootstrap":
                se = np.std(draws[np.isfinite(draws)], ddof=1) if np.isfinite(draws).sum() > 1 else np.nan
            else:
                lower, upper = limits_above_zero(lower, middle, upper, confidence)
        found.append(share_estimate(name, estimate, se, lower, upper))
    return found
