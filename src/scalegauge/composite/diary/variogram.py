"""How far the within factor moves between a person's rows, by the time that lies between them.

Differences between rows cancel the person's own level. Products of two halves of the items cancel the residuals,
autocorrelated or not. What remains is the factor's variogram: its variance, less its covariance at each lag.
"""

from dataclasses import dataclass

import numpy as np

from scalegauge.arrays import Floats, Mask
from scalegauge.composite.diary.series import NEIGHBOURS, NotEstimable, Series
from scalegauge.composite.three_levels import tally
from scalegauge.numerics.groups import group_sums

FEWEST_PERSONS = 5
MOST_BANDS, PERSONS_A_BAND = 8, 5
WHOLE_LAGS = 64  # lags are rounded to so many digits that whole steps up to this stay exact


@dataclass(frozen=True)
class Variogram:
    """In bands of lags, the first of which holds the neighbours; and as a multiple of its mean over all the pairs.

    Attributes:
        influences: (persons, bands): how far each person moves the `values`.
        weights: (lags, bands): each lag's share of all the pairs.
        span: The time from first to last row that a tenth of the persons reach.
        fanning: The covariance of the persons' levels with their slopes, in the same unit, and its standard error.
    """

    values: Floats
    influences: Floats
    lags: Floats
    weights: Floats
    span: float
    fanning: tuple[float, float]

    @classmethod
    def of(cls, series: Series, residuals: Floats, missing: Mask, weights: Floats, loadings: Floats) -> "Variogram":
        """From `residuals` without the occasions' effects. The `weights` (items,) favour the better items."""
        (one, other), levels, reach = _halves(series, residuals * weights, ~missing, weights * loadings)
        (first, second), person, n_persons = series.pairs(), series.person, series.n_persons
        lag, who = series.elapsed[second] - series.elapsed[first], person[first]
        counts = np.minimum(reach[first], reach[second]) * (series.weights / np.maximum(series.sizes, 1))[who]
        span = max(float(np.quantile(series.elapsed[np.diff(person, append=-1) != 0], 0.9)), 3)
        fraction, exponent = np.frexp(lag)
        lags, kind = np.unique(np.ldexp(np.round(fraction * WHOLE_LAGS) / WHOLE_LAGS, exponent), return_inverse=True)
        n_bands = np.clip(n_persons // PERSONS_A_BAND, 2, MOST_BANDS)
        band = np.searchsorted(np.geomspace(NEIGHBOURS, 0.7 * span, n_bands - 1), lags)
        products = (one[second] - one[first]) * (other[second] - other[first]) / 2 * counts
        sums, sizes = (tally(who, band[kind], (n_persons, n_bands), own).toarray() for own in (products, counts))
        if not (kept := np.count_nonzero(sizes > 1e-12, axis=0) >= FEWEST_PERSONS)[0]:
            raise NotEstimable(f"fewer than {FEWEST_PERSONS} persons answered at two occasions in a row")
        if kept.sum() < 2:
            raise NotEstimable("that takes three or more occasions from each person")
        shares = np.eye(n_bands)[band][:, kept] * np.bincount(kind, counts)[:, None] / sizes[:, kept].sum()
        values, moves = _pooled(sums[:, kept], sizes[:, kept])
        mean, by_mean = values @ shares.sum(axis=0), moves @ shares.sum(axis=0)
        if not mean > 2 * np.linalg.norm(by_mean):
            raise NotEstimable("the items show no clear common change within persons")
        moves = (moves - np.outer(by_mean, values / mean))[sizes[:, kept].any(axis=1)]
        fanning, by_fanning = _fanning(series, one, other, levels, reach)
        return cls(values / mean, moves / mean, lags, shares, span, (fanning / mean, np.linalg.norm(by_fanning) / mean))

    def expected(self, correlations: Floats) -> tuple[Floats, Floats]:
        """For a process with these `correlations` (..., lags): the `values`, and its variance in their unit."""
        by_band = (1 - correlations) @ self.weights
        variance = 1 / by_band.sum(axis=-1)
        return by_band / self.weights.sum(axis=0) * variance[..., None], variance

    def whitened(self, errors: Floats) -> Floats:
        """(..., bands - 1): independent, with variance 1. The last band follows from the others."""
        n, k = (moves := self.influences[:, :-1]).shape
        covariance = moves.T @ moves * ((n - 1) / max(n - k - 2, 1)) ** 2  # its own noise costs precision twice
        return errors[..., :-1] @ np.linalg.inv(np.linalg.cholesky(covariance + 1e-12 * np.eye(k))).T


def _halves(series: Series, values: Floats, seen: Mask, signals: Floats) -> tuple[Floats, Floats, Floats]:
    """Two readings of the factor: about the person's level (2, rows), and of that level (2, persons).

    Also how much each row tells (rows,). The items are dealt to the halves in the order of their `signals`. A single
    item is both, so its error counts as a part of the factor that does not carry over.
    """
    seen, person = seen[series.rows], series.person
    values, counts = values[series.rows] * seen, group_sums(person, seen, series.n_persons)
    means = group_sums(person, values, series.n_persons) / np.maximum(counts, 1)
    halves = np.eye(2)[(np.argsort(np.argsort(signals)) + 1) // 2 % 2].T if len(signals) > 1 else np.ones((2, 1))
    strengths, of_levels = (np.maximum(halves * signals @ own.T, 1e-30) for own in (seen, counts > 0))
    readings = halves @ ((values - means[person]) * seen).T / strengths
    return readings, halves @ means.T / of_levels, strengths.prod(axis=0)


def _fanning(series: Series, one: Floats, other: Floats, levels: Floats, reach: Floats) -> tuple[Floats, Floats]:
    """Each half's level goes with the other's slope."""
    times = series.elapsed - series.middles[series.person]
    products = (reach * times * np.array([other, one, times])).T
    *slopes, sizes = group_sums(series.person, products, series.n_persons).T * series.weights
    centred = levels - np.average(levels, 1, sizes + 1e-100)[:, None]
    return _pooled((centred * slopes).mean(axis=0), sizes)


def _pooled(sums: Floats, sizes: Floats) -> tuple[Floats, Floats]:
    """The ratios of two sums over the persons, and how far each person moves them."""
    total = sizes.sum(axis=0)
    pooled = sums.sum(axis=0) / total
    return pooled, (sums - pooled * sizes) / total / np.maximum(1 - sizes / total, 0.2)
