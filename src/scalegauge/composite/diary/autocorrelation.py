"""The autocorrelation of the within factor, and the reliability of person means that allows for it.

The factor is taken to be a first-order autoregression. Differences between a person's rows cancel the person's own
level, and products of two different items cancel the items' residuals, autocorrelated or not. What remains is the
factor: its differences between neighbouring rows, beside those between all of a person's rows, give the correlation.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import stdtrit

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.composite.coefficients import WITHIN, Variances
from scalegauge.composite.three_levels import OCCASION, PERSON, Crossing
from scalegauge.composite.uncertainty import SamplingDistribution
from scalegauge.inference.intervals import Estimate
from scalegauge.numerics.groups import group_sums

GRID = np.concatenate([np.linspace(-0.9, -0.1, 9), np.linspace(-0.05, 0.6, 14), np.linspace(0.62, 0.98, 19)])
FEWEST_PERSONS = 5
NEIGHBOURS = 1.5  # rows up to this many usual steps apart


class NotEstimable(Exception):
    """The message says why, as the end of a sentence."""


class Series:
    """Each person's rows in order of time. Rows whose person and occasion are not their own have no place in it."""

    def __init__(self, layout: Crossing) -> None:
        if isinstance(times := layout.times, str):
            raise NotEstimable(times)
        (person, occasion), self.weights = layout.codes, layout.unit_weights
        position = _position(person, times)
        single = np.flatnonzero(layout.cells[person, occasion] == 1)
        if len(single) < len(person) / 2:
            raise NotEstimable("most rows share their person and occasion with another, so their order is not known")
        self.rows = single[np.lexsort((position[single], person[single]))]
        self.person, self.n_persons = person[self.rows], layout.shape[PERSON]
        self.sizes = np.bincount(self.person, minlength=self.n_persons)
        follows = np.diff(self.person) == 0
        self.gaps, self.gap = np.unique(np.where(follows, np.diff(position[self.rows]), np.inf), return_inverse=True)
        # A night is no step like those between prompts, so it does not enter the estimate.
        same_day = np.all([np.diff(larger[self.rows]) == 0 for larger in times[:-1]], axis=0)
        near = self.gaps[self.gap] <= NEIGHBOURS
        self.neighbours = np.flatnonzero(near & same_day if (near & same_day).any() else near)

    def correlations(self, rho: Floats | float) -> Floats:
        """(..., distinct gaps). A negative correlation changes sign with every whole step."""
        rho = np.asarray(rho)[..., None]
        return abs(rho) ** self.gaps * np.where(rho < 0, np.cos(np.pi * np.minimum(self.gaps, 1e6)), 1)

    def added_variance(self, rho: Floats | float) -> Floats:
        """(..., persons): what the correlations between a person's rows add to the variance of the factor's mean."""
        correlations, longest = np.ascontiguousarray(self.correlations(rho).T), np.argsort(-self.sizes)
        earlier, totals = np.zeros((2, self.n_persons, *np.shape(rho)))
        starts = (np.cumsum(self.sizes) - self.sizes)[longest]
        # A row's correlations with all earlier rows sum to (that with the last) * (1 + the last's sum).
        for step, n_going in enumerate(self.n_persons - np.cumsum(np.bincount(self.sizes))[1:-1]):
            earlier = correlations[self.gap[starts[:n_going] + step]] * (1 + earlier[:n_going])
            totals[:n_going] += earlier
        return 2 * totals[np.argsort(longest)].T / np.maximum(self.sizes, 1) ** 2

    def mean_correlation(self, added: Floats) -> Floats:
        """Between two rows of a person, from `added_variance`. Centring takes this share from the factor's variance."""
        return added @ (self.weights * self.sizes) / max(self.weights @ np.maximum(self.sizes - 1, 0), 1)


def _position(person: Ints, times: Sequence[Floats]) -> Floats:
    """Time in usual steps. A day's first prompt counts as one step after the last prompt of the day before."""
    position = np.zeros(len(person))
    for own in times:
        steps = (own - own.min()) / _usual_step(person, own)
        position = position * (steps.max() + 1) + steps
    return position / _usual_step(person, position)


def _usual_step(person: Ints, times: Floats) -> float:
    """The shortest gap that is common between a person's rows: the lowest decile of those gaps."""
    order = np.lexsort((times, person))
    gaps = np.diff(times[order])[np.diff(person[order]) == 0]
    gaps = gaps[gaps > 0]
    return float(np.quantile(gaps, 0.1, method="lower")) if len(gaps) else 1.0


def _cross_products(rows: Floats) -> Floats:
    return rows.sum(axis=1) ** 2 - np.einsum("ra,ra->r", rows, rows)


def _within_persons(values: Floats, seen: Mask, signals: Floats, series: Series) -> Floats:
    """(2, persons): the cross-products around each person's means, and their expectation at a factor variance of 1."""
    person, n_persons = series.person, series.n_persons
    counts = group_sums(person, seen, n_persons)
    shares = 1 / np.maximum(counts, 1)
    centred = (values - (group_sums(person, values, n_persons) * shares)[person]) * seen
    expected = np.zeros(n_persons)
    for item, signal in enumerate(signals):
        both = counts if seen.all() else group_sums(person, seen & seen[:, [item]], n_persons)
        df = both * (1 - shares - shares[:, [item]] + both * shares * shares[:, [item]])
        expected += signal * (df @ signals - df[:, item] * signal)
    return np.array([np.bincount(person, _cross_products(centred), n_persons), expected])


def _pooled(sums: Floats) -> tuple[float, Floats]:
    """The ratio of two sums (2, persons), and how far each person moves it."""
    pooled, leverage = sums[0].sum() / sums[1].sum(), sums[1] / sums[1].sum()
    return pooled, (sums[0] - pooled * sums[1]) / sums[1].sum() / np.maximum(1 - leverage, 0.2)


@dataclass(frozen=True)
class Autocorrelation:
    """`ratios` are what the ratio of the neighbours' variance to that of all rows would be along `GRID`."""

    series: Series
    ratio: float
    ratio_se: float
    df: float
    ratios: Floats
    added: Floats  # (grid, persons)

    @classmethod
    def of(
        cls, series: Series, residuals: Floats, missing: Mask, weights: Floats, loadings: Floats
    ) -> "Autocorrelation":
        """From `residuals` without the occasions' effects. The `weights` (items,) favour the better items."""
        seen, signals, first = ~missing[series.rows], weights * loadings, series.neighbours
        values, both = residuals[series.rows] * weights * seen, seen[first] & seen[first + 1]
        reach = _cross_products(both * signals)
        by_pair = _cross_products((values[first + 1] - values[first]) * both) / 2, reach
        near = np.array([np.bincount(series.person[first], own, series.n_persons) for own in by_pair])
        if (n_persons := np.count_nonzero(near[1] > 1e-12)) < FEWEST_PERSONS:
            raise NotEstimable(f"fewer than {FEWEST_PERSONS} persons answered at two occasions in a row")
        added = series.added_variance(GRID)
        lagged = series.correlations(GRID) @ np.bincount(series.gap[first], reach, len(series.gaps))
        ratios = (1 - lagged / reach.sum()) / (1 - series.mean_correlation(added))
        if not ratios[-1] < 0.9:
            raise NotEstimable("that takes three or more occasions from each person")
        (of_near, by_near), (of_all, by_all) = (
            _pooled(near * series.weights),
            _pooled(_within_persons(values, seen, signals, series) * series.weights),
        )
        if not of_all > 2 * np.linalg.norm(by_all):
            raise NotEstimable("the items show no clear common change within persons")
        se = float(np.linalg.norm(by_near - by_all * of_near / of_all) / of_all)
        return cls(series, of_near / of_all, se, float(n_persons - 1), np.maximum.accumulate(ratios[::-1])[::-1], added)

    def _at(self, deviates: Floats | float) -> Floats:
        """The correlation, were the ratio that many standard errors lower."""
        return np.interp(np.asarray(deviates) * self.ratio_se - self.ratio, -self.ratios, GRID)

    @cached_property
    def rho(self) -> float:
        return float(self._at(0))

    @cached_property
    def se(self) -> float:
        return float(self._at(1) - self._at(-1)) / 2

    def estimate(self, confidence: float) -> Estimate:
        reach = stdtrit(self.df, (1 + confidence) / 2)
        return Estimate("autocorrelation", self.rho, self.se, float(self._at(-reach)), float(self._at(reach)))

    def _corrections(self, added: Floats, sizes: Floats, leverage: Floats) -> tuple[Floats, Floats]:
        """In units of the fitted within factor: what the fit mistook for person variance, and what each mean has
        of the factor beyond 1 / size. `leverage` is the persons' weight in the fit."""
        lost = self.series.mean_correlation(added)[..., None]
        beyond = (added + lost / sizes) / (1 - lost)
        return beyond @ leverage, beyond

    def own_means(self, variances: Variances, layout: Crossing, leverage: Floats) -> Variances:
        """(1, persons): the true and the total variance of each person's mean."""
        sizes, factor = layout.sizes[PERSON], variances.true[WITHIN]
        mistaken, beyond = self._corrections(self.series.added_variance(self.rho), sizes, leverage)
        total = variances.total[PERSON] + layout.surviving_share() * variances.total[OCCASION]
        total = total + variances.total[WITHIN] / sizes + factor * (beyond - mistaken)
        return Variances(np.full((1, len(sizes)), max(variances.true[PERSON] - factor * mistaken, 0)), total[None])

    def of_means(
        self, plain: SamplingDistribution, layout: Crossing, leverage: Floats, seed: int
    ) -> SamplingDistribution:
        """The sampling distribution of the true and the total variance of person means, as one level."""
        mistaken, beyond = self._corrections(self.added, layout.sizes[PERSON], leverage)
        shifts = np.array([-mistaken, np.average(beyond, 1, layout.unit_weights) - mistaken])
        mixes = np.array([[1, 0, 0, 0, 0, 0], [0, 0, 0, 1, layout.surviving_share(), 1 / layout.harmonic_size]])

        def shift(rho: Floats | float) -> Floats:
            return np.array([np.interp(rho, GRID, own) for own in shifts])

        rhos = self._at(np.random.default_rng([seed, 1]).standard_t(self.df, plain.draws.true.shape[1]))
        draws = mixes @ plain.draws.stack() + shift(rhos) * plain.draws.true[WITHIN]
        mapping = mixes + np.outer(shift(self.rho), np.eye(6)[2])
        by_rho = (shift(self.rho + self.se) - shift(self.rho - self.se)) / 2 * plain.estimate.true[WITHIN]
        vcov = mapping @ plain.vcov @ mapping.T + np.outer(by_rho, by_rho)
        estimate = Variances.unstack(np.maximum(mapping @ plain.estimate.stack(), 0))
        return replace(plain, estimate=estimate, vcov=vcov, draws=Variances.unstack(draws))
