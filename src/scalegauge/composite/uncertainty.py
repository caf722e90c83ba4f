"""Standard errors and intervals of coefficients.

A coefficient depends on the fit only through the sum score's true and total variance at each level. These are
rearranged into the mean squares of an analysis of variance, which are positive, nearly independent and nearly
chi-square even with few clusters, and the draws are made there.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Literal

import numpy as np

from scalegauge.arrays import Floats
from scalegauge.composite.coefficients import BETWEEN, Formula, Variances
from scalegauge.composite.covariances import Linear
from scalegauge.composite.fitting import Point, Problem
from scalegauge.composite.influence import Influence, influence
from scalegauge.composite.layouts import Anova
from scalegauge.inference.intervals import (
    Estimate,
    limits_above_zero,
    mean_square_draws,
    normal_limits,
    percentiles,
    share_estimate,
)
from scalegauge.inference.sandwich import small_sample_sandwich
from scalegauge.numerics.inverses import eigh

IntervalMethod = Literal["monte-carlo", "delta", "bootstrap"]
BORROWED = 0.75  # chosen by simulation; benchmarks/study_coverage.py checks it on other samples


@dataclass(frozen=True)
class Intervals:
    """How the intervals are made."""

    method: IntervalMethod = "monte-carlo"
    confidence: float = 0.95
    replicates: int = 1000
    seed: int = 1


@dataclass(frozen=True)
class SamplingDistribution:
    """The sum score's variances, the covariance of their `stack()`, and draws of their true values or replicates.

    Attributes:
        unbiased: Those that give the reliability of cluster means no bias.
    """

    estimate: Variances
    vcov: Floats
    draws: Variances
    unbiased: Variances
    is_bootstrap: bool = False


def admissible(point: Point) -> Point:
    """The nearest point without negative variance in a saturated level, at which the information is sound."""
    problem, outer = Problem(point.problem.likelihood, point.structure), point.structure.saturated_outer
    is_sound = all(eigh(point.matrices[level])[0][0] >= 0 for level in outer)
    if problem.likelihood.is_least_squares or (is_sound and not point.problem.semidefinite):
        return point.evaluated
    return Point(problem, problem.project(point.parameters))


def influences(
    point: Point, statistics: Sequence[Linear], design_effect: float, may_misfit: bool = True
) -> list[Influence]:
    """One for each set of statistics. They are found together, since that takes passes over the rows."""
    base, gradients = admissible(point), [each.gradients() for each in statistics]
    edges = [0, *accumulate(map(len, gradients))]
    stacked = np.zeros((edges[-1], max(each.shape[1] for each in gradients)))
    for start, own in zip(edges, gradients, strict=False):
        stacked[start : start + len(own), : own.shape[1]] = own
    found = influence(base, stacked, design_effect, may_misfit)
    found.release[:] += stacked[:, : len(point.own)] @ (base.own - point.own)
    found.release[:] += np.concatenate([each.unclipped - each.values for each in statistics])
    return [found[own] for own in map(slice, edges, edges[1:])]


def sampling_distribution(estimate: Floats, found: Influence, anova: Anova, seed: int) -> SamplingDistribution:
    """Of a `Variances.stack()`.

    The draws are centred where the estimates would lie without their bounds: bounded estimates are biased when a true
    variance is at or near zero, and draws around them miss.
    """
    (to_squares, from_squares), total = anova.to_and_from_squares, np.maximum(Variances.unstack(estimate).total, 1e-12)
    level = np.arange(len(estimate)) % len(total)  # of each mean square
    centre = to_squares @ (estimate + found.release) / (1 - anova.lost[level])
    model, by_unit = to_squares @ found.model_vcov @ to_squares.T, (to_squares @ found.by_unit.T).T
    tails = np.sqrt(_borrowed_tails(by_unit, model, total / (anova.mixes @ total)))
    vcov, df = small_sample_sandwich(by_unit, anova.leverage.T[level].T, model * tails * tails[:, None])
    draws = Variances.unstack(from_squares @ mean_square_draws(centre, vcov, df, seed))
    centre[BETWEEN] *= 1 + 2 / max(anova.df[BETWEEN], 2)  # by this much a mean square's inverse is too high
    unbiased = Variances.unstack(from_squares @ centre)
    return SamplingDistribution(Variances.unstack(estimate), from_squares @ vcov @ from_squares.T, draws, unbiased)


def bootstrapped(plain: SamplingDistribution, replicates: Floats, anova: Anova) -> SamplingDistribution:
    """From `replicates` (k, n) of a `Variances.stack()`. They are expanded, as few units make percentiles too narrow.

    Each mean square's log spreads as Student's t does. It falls short by about 2 / df in the estimate, and again in a
    replicate, so both falls are made up.
    """
    (to_squares, from_squares), df = anova.to_and_from_squares, np.tile(np.maximum(anova.df, 3), 2)[:, None]
    squares, drawn = (np.maximum(to_squares @ own, 1e-12) for own in (plain.estimate.stack()[:, None], replicates))
    stretch = np.sqrt((df + 1) / (df - 2))
    draws = from_squares @ (squares * (drawn / squares) ** stretch * np.exp(2 * (1 + stretch) / df))
    return replace(plain, vcov=np.cov(replicates), draws=Variances.unstack(draws), is_bootstrap=True)


def _borrowed_tails(by_unit: Floats, model: Floats, own_share: Floats) -> Floats:
    """(2 * levels,): by how much heavy tails are taken to inflate the normal-theory variance of each mean square.

    A few clusters seldom show the heavy tails that they were drawn from, but their many rows do. The outer levels
    borrow part of the innermost one's inflation, as far as their mean squares consist of their own variance.
    """
    inner = slice(len(own_share) - 1, None, len(own_share))
    powers, own = [*(BORROWED * min(max(share, 0), 1) for share in own_share[:-1].tolist()), 0], by_unit.T[inner]
    squares = np.vecdot(own, own) - own.sum(axis=1) ** 2 / len(by_unit)
    inflations = squares / np.maximum(model.diagonal()[inner], 1e-150)
    return np.array([min(max(each, 1), 10) ** power for each in inflations.tolist() for power in powers])


def estimates(formulas: Mapping[str, Formula], distribution: SamplingDistribution, how: Intervals) -> list[Estimate]:
    """Each coefficient with its standard error and interval."""
    at = distribution.estimate.stack()
    step = 1e-6 * np.abs(at).max()
    around, draws = at[:, None] + step * np.eye(len(at), len(at) + 1, 1), distribution.draws.stack()
    points = Variances.unstack(around if how.method == "delta" else np.concatenate([around, draws], axis=1))
    found = []
    for name, formula in formulas.items():
        values = formula(points)
        estimate, changes = float(values[0]), values[1 : len(at) + 1] - values[0]
        se = math.sqrt(max(changes @ distribution.vcov @ changes, 0)) / step
        if how.method == "delta":
            lower, upper = normal_limits(estimate, se, how.confidence)
        else:
            lower, middle, upper = percentiles(values[len(at) + 1 :], how.confidence)
            # Alpha is truly negative when items run in opposite directions.
            if not distribution.is_bootstrap and (upper > 0 or estimate > -1e-6):
                lower, upper = limits_above_zero(lower, middle, upper, how.confidence)
        found.append(share_estimate(name, estimate, se, lower, upper))
    return found
