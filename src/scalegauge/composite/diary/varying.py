"""Reliability that varies: between persons at each occasion, and over occasions within each person.

A group of rows keeps the pooled loadings and the pooled pattern of residual variances, and has a factor variance and
an error variance of its own. Each row is split into its projection on the loadings (signal) and the rest (misfit).
The ratio of their mean squares is an F ratio that determines the group's omega.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.special import stdtrit

from scalegauge.arrays import Floats, Ints
from scalegauge.composite.diary.occasion_test import OccasionTest, occasion_test
from scalegauge.composite.sample import Sample
from scalegauge.numerics.blocks import even_blocks
from scalegauge.numerics.groups import group_sums
from scalegauge.numerics.newton import maximise
from scalegauge.numerics.quadrature import draws_from

FEWEST_AT_OCCASION = 10
NODES = np.linspace(-5, 5, 81)
LEAST_LOG_RATIO = -12.0
BIN = 0.08  # persons whose F ratios and degrees of freedom are this close, as logs, enter the population's fit as one


class Split:
    """Each row's signal and misfit around its group's means, and their expectations at unit factor and error.

    Args:
        weights: (items,): the composite's weights, on the scale of the fit, as are `loadings` and `residuals`.
    """

    def __init__(self, sample: Sample, group: Ints, weights: Floats, loadings: Floats, residuals: Floats) -> None:
        self.group, self.n_groups = group, group.max() + 1
        counts = group_sums(group, ~sample.missing, self.n_groups)
        means = group_sums(group, sample.values, self.n_groups) / np.maximum(counts, 1)
        seen = ~sample.missing & (counts > 1)[group]
        rows = (sample.values - means[group]) * (weights * np.sqrt(counts / np.maximum(counts - 1, 1)))[group] * seen
        loadings = weights * loadings / np.linalg.norm(weights * loadings)
        residuals = np.maximum(weights**2 * residuals, 1e-3 * (weights**2 * np.abs(residuals)).mean())
        residuals = residuals / residuals.mean()
        self.is_split = seen.sum(axis=1) > 1
        self.of_factor = seen @ loadings**2 * self.is_split
        length = np.where(self.of_factor > 0, self.of_factor, np.inf)
        self.signal = (rows @ loadings) ** 2 / length
        self.misfit = np.maximum(np.einsum("ra,ra->r", rows, rows) * self.is_split - self.signal, 0)
        self.of_signal = seen @ (residuals * loadings**2) / length
        self.of_misfit = seen @ residuals * self.is_split - self.of_signal
        self._gain = loadings.sum() ** 2 / len(loadings)
        left = (np.eye(len(loadings)) - np.outer(loadings, loadings)) * residuals
        self.misfit_df = self.of_misfit * left.trace() / np.vdot(left, left.T)  # Satterthwaite's, for each row

    def total(self, by_row: Floats) -> Floats:
        return group_sums(self.group, by_row, self.n_groups)

    @cached_property
    def sizes(self) -> Ints:
        return np.bincount(self.group[self.is_split], minlength=self.n_groups)

    @cached_property
    def squares(self) -> Floats:
        """(3, groups): the mean squares of signal and misfit, and the slope of their ratio in factor over error."""
        pairs = (self.signal, self.of_signal), (self.misfit, self.of_misfit), (self.of_factor, self.of_signal)
        return np.array([self.total(part) / np.maximum(self.total(whole), 1e-150) for part, whole in pairs])

    def omega(self, factor_over_error: Floats) -> Floats:
        true = np.maximum(factor_over_error, 0) * self._gain
        return true / (true + 1)


@dataclass(frozen=True)
class Omegas:
    """One for each group, with NaN where there is none."""

    estimate: Floats
    lower: Floats
    upper: Floats


def by_occasion(split: Split, person: Ints, confidence: float) -> tuple[Omegas, OccasionTest | None]:
    """Omega among the persons of each occasion, and the test that it stays the same for the same persons."""
    signal, misfit, slope = split.squares
    usable = (split.sizes >= FEWEST_AT_OCCASION) & (np.minimum(signal, misfit) > 1e-12)
    signal, misfit, slope = np.where(usable, split.squares, np.nan)
    group, sizes = split.group, np.where(usable, split.sizes, np.nan)
    totals = [np.where(usable, split.total(own), np.nan) for own in (split.signal, split.misfit, split.misfit_df)]
    moves = split.signal / totals[0][group] - split.misfit / totals[1][group]
    robust = split.total(moves**2) * (sizes / (sizes - 2)) ** 2
    normal = (2 / sizes + 2 / totals[2]) * sizes / (sizes - 1)
    reach = stdtrit(sizes - 1, (1 + confidence) / 2) * np.sqrt(np.maximum(robust, normal))
    omegas = Omegas(*(split.omega((signal / misfit * np.exp(side * reach) - 1) / slope) for side in (0, -1, 1)))
    rows = np.flatnonzero(usable[group] & split.is_split)
    if usable.sum() < 2:
        return omegas, None
    return omegas, occasion_test(_departures(split, rows), person[rows], group[rows], 1 / (sizes[group[rows]] - 1))


def _departures(split: Split, rows: Ints) -> Floats:
    """Each row's signal beyond what its misfit predicts. It averages zero wherever omega has its pooled value."""
    signal, of_signal, of_factor = split.signal[rows], split.of_signal[rows], split.of_factor[rows]
    misfit, of_misfit = split.misfit[rows], split.of_misfit[rows]
    pooled = (signal.sum() * of_misfit.sum() / misfit.sum() - of_signal.sum()) / of_factor.sum()
    expected = of_signal + max(pooled, 0) * of_factor
    return (signal / expected - misfit / np.maximum(of_misfit, 1e-12)) * split.misfit_df[rows].clip(max=1)


def _logs(parameters: Floats) -> Floats:
    return np.minimum(parameters[0] + parameters[1] * NODES, 30)


class _Population:
    """The persons' likelihood if the log of factor over error variance is normal, with this mean and SD."""

    def __init__(self, squares: Floats, df: Floats, counts: Floats, parameters: Floats) -> None:
        self.counts = counts
        (signal, misfit, slope), (first, second) = squares[:, :, None], df[:, :, None]
        self.inflation, self.df = 1 + slope * np.exp(_logs(parameters)), (first, second)
        self.misfit, self.signal = second * misfit, first * signal / self.inflation
        logs = -(first * np.log(self.inflation) + (first + second) * np.log(self.signal + self.misfit) + NODES**2) / 2
        peak = logs.max(axis=1, keepdims=True)
        self.posterior = np.exp(logs - peak)
        totals = self.posterior.sum(axis=1, keepdims=True)
        self.posterior /= totals
        self.value = float(counts @ (peak + np.log(totals))[:, 0])

    @cached_property
    def _derivatives(self) -> tuple[Floats, Floats]:
        """Each person's gradient (persons, 2), and the two terms that Louis's identity sets against its square."""
        first, second = self.df
        true, share = 1 - 1 / self.inflation, self.signal / (self.signal + self.misfit)
        slope = true * ((first + second) * share - first) / 2
        bend = slope * (1 - true) - true**2 * (first + second) * share * (1 - share) / 2
        along = np.stack([np.ones(len(NODES)), NODES], axis=1)
        return (self.posterior * slope) @ along, along.T * (self.counts @ (self.posterior * (slope**2 + bend))) @ along

    @property
    def gradient(self) -> Floats:
        return self.counts @ self._derivatives[0]

    def curvatures(self) -> Iterable[Floats]:
        scores, second = self._derivatives
        yield scores.T * self.counts @ scores - second


def by_person(split: Split, correlation: float, confidence: float) -> Omegas:
    """Each person's posterior mean of omega, by empirical Bayes. `correlation` is the signal's autocorrelation."""
    usable = (split.sizes > 1) & (split.squares[:2].sum(axis=0) > 1e-12)
    found = np.full((3, split.n_groups), np.nan)
    if not usable.any():
        return Omegas(*found)
    squares, sizes = split.squares[:, usable], split.sizes[usable]
    pooled = squares @ (sizes - 1) / (sizes - 1).sum()
    # Coarse answers can fit the loadings exactly, which would be boundless evidence of a perfect score.
    squares[1] += 0.02 * max(pooled[1], 1e-6 * pooled[0]) / sizes
    alike = (1 - correlation**2) / (1 + correlation**2)  # autocorrelated rows say less about a variance
    df = np.array([np.maximum((sizes - 1) * alike, 1), split.total(split.misfit_df)[usable] * (1 - 1 / sizes)])
    prior = _prior(squares, df, pooled)
    omegas, places = split.omega(np.exp(_logs(prior))), np.flatnonzero(usable)
    for block in even_blocks(len(places), len(NODES)):
        posterior = _Population(squares[:, block], df[:, block], np.ones(len(places[block])), prior).posterior
        rows, chances = np.arange(len(posterior)), np.tile([1 - confidence, 1 + confidence], (len(posterior), 1)) / 2
        limits = draws_from([(slice(0, len(rows)), NODES[0], posterior)], NODES[1] - NODES[0], rows, chances)
        found[:, places[block]] = posterior @ omegas, *np.interp(limits.T, NODES, omegas)
    return Omegas(*found)


def _prior(squares: Floats, df: Floats, pooled: Floats) -> Floats:
    """The mean and the SD over persons of the log of factor over error variance."""
    logs = np.log(np.maximum([squares[0] / squares[1], squares[2], *df], 1e-6))
    bins = np.unique(np.round(logs.T / BIN).astype(int) @ 1024 ** np.arange(4), return_inverse=True)[1]
    counts = np.bincount(bins) * 1.0
    ratio, slope, *binned_df = np.exp(group_sums(bins, logs.T, len(counts)).T / counts)
    mean, deviation = maximise(
        partial(_Population, np.array([ratio, np.ones(len(counts)), slope]), np.array(binned_df), counts),
        np.array([np.log(max((pooled[0] / squares[1].mean() - 1) / pooled[2], 1e-2)), 0.5]),
        np.array([LEAST_LOG_RATIO, -np.inf]),
        tolerance=1e-6,
        max_step=1,
        max_iterations=40,
    ).parameters
    # These two are estimates too; without this, a variance of zero would give no interval.
    precisions = 1 / (deviation**2 + (2 / df).sum(axis=0) * min(1 + np.exp(-mean) / pooled[2], 3) ** 2)
    variance = max(deviation**2, np.sqrt(2 / (precisions @ precisions))) + 1 / precisions.sum()
    return np.array([mean, np.sqrt(variance)])
