"""The autocorrelation of the within factor, and the reliability of person means that allows for it.

The factor is a first-order autoregression, perhaps beside a drift: a slower autoregression, or each person's own linear
trend. A short study seldom tells these apart, so the estimates and intervals average over them, given the variogram.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtri, ndtr, ndtri

from scalegauge.arrays import Floats, Ints
from scalegauge.composite.coefficients import WITHIN, Score, Size, Variances, mixed
from scalegauge.composite.diary.series import Series, correlations_at
from scalegauge.composite.diary.variogram import Variogram
from scalegauge.composite.three_levels import PERSON, Crossing
from scalegauge.composite.uncertainty import SamplingDistribution
from scalegauge.inference.intervals import Estimate, percentiles

GRID = np.concatenate([np.linspace(-0.9, -0.1, 9), np.linspace(-0.05, 0.6, 14), np.linspace(0.62, 0.98, 19)])
STEP, N_DRAWS = 0.005, 2000
FAST = np.arange(GRID[0], GRID[-1], STEP)  # the posterior's grid; sums over the rows are interpolated from `GRID`
SLOW = np.geomspace(1 / 64, 1, 13)  # the times in which a drift's correlation falls to 1/e, in spans of the study
PRIOR = np.append(np.full(len(SLOW), 0.5 / len(SLOW)), 0.5)  # of each, and of a trend, where no drift has 1


@dataclass(frozen=True)
class Autocorrelation:
    """Posterior draws of the correlation of neighbours, and of what the fit mistook for person variance.

    `beyond` (persons,) is what each one's mean has of the factor beyond that and 1 / size. Both are in units of the
    fitted within factor.
    """

    rhos: Floats
    mistaken: Floats
    beyond: Floats

    @classmethod
    def of(cls, series: Series, variogram: Variogram, sizes: Floats, leverage: Floats) -> "Autocorrelation":
        """`sizes` count all of the persons' rows, and `leverage` is their weight in the fit."""
        slow, lags = np.exp(-1 / (SLOW * variogram.span)), np.append(1, variogram.lags)
        spread, of_trend = series.trend()
        drifts = np.vstack([correlations_at(lags, slow), 1 - lags**2 / 2 / spread])
        fast, of_fast = variogram.expected(correlations_at(variogram.lags, FAST))
        drifting, of_drift = variogram.expected(drifts[:, 1:])
        rng = np.random.default_rng(0)  # the estimates are medians of the draws, and must not depend on the seed
        rho, kind, share = _posterior(variogram, fast, drifting, np.append(slow, 1), rng)
        variances = np.array([(1 - share) * np.interp(rho, FAST, of_fast), share * of_drift[kind]])

        # A line for each process: those of the grid, then the drifts.
        added = series.added_variance(np.append(GRID, slow))
        lost = np.append(series.mean_correlation(added), 0)
        excess = np.vstack([added, of_trend - 1 / sizes]) + lost[:, None] / sizes
        lines = np.append(np.searchsorted((GRID[1:] + GRID[:-1]) / 2, rho), len(GRID) + kind)

        def summed(by_line: Floats) -> Floats:
            return variances[0] * np.interp(rho, GRID, by_line[: len(GRID)]) + variances[1] * by_line[len(GRID) + kind]

        # Where levels go with slopes, the trends fan out from some other time than the middle of the study.
        fanning = spread * rng.normal(*variogram.fanning, N_DRAWS) ** 2 / (variances[1] + 1e-100)
        fanning, within = np.minimum(fanning, 3 * variances[1]) * (kind == len(SLOW)), summed(1 - lost)
        beyond = np.bincount(lines, (variances / within).ravel(), len(lost)) @ excess / N_DRAWS
        rhos = summed(np.append(GRID, drifts[:, 0])) / variances.sum(axis=0)
        return cls(rhos, (summed(excess @ leverage) + fanning) / within, beyond - beyond @ leverage)

    @property
    def carried_over(self) -> float:
        """The estimate of `mistaken`."""
        return float(np.median(self.mistaken))

    def estimate(self, confidence: float) -> Estimate:
        lower, median, upper = percentiles(self.rhos, confidence)
        return Estimate("autocorrelation", median, float(self.rhos.std()), lower, upper)

    def own_means(self, variances: Variances, layout: Crossing) -> Variances:
        """(1, persons): of each person's mean."""
        found = _of_mean(variances, layout.own_means(), self.carried_over, self.beyond)
        return Variances.unstack(np.maximum(found, 0))

    def of_means(self, plain: SamplingDistribution, layout: Crossing) -> SamplingDistribution:
        """The sampling distribution of the true and the total variance of person means, as one level."""
        score, beyond = layout.scores[1], float(np.average(self.beyond, weights=layout.unit_weights))
        mapping = _of_mean(Variances.unstack(np.eye(6)), score, self.carried_over, beyond)
        draws = _of_mean(plain.draws, score, np.resize(self.mistaken, plain.draws.true.shape[1]), beyond)
        vcov = mapping @ plain.vcov @ mapping.T + np.diag([self.mistaken.var() * plain.estimate.true[WITHIN] ** 2, 0])
        estimate = Variances.unstack(np.maximum(mapping @ plain.estimate.stack(), 0))
        return replace(plain, estimate=estimate, vcov=vcov, draws=Variances.unstack(draws))


def _of_mean(variances: Variances, score: Score, mistaken: Size, beyond: Size) -> Floats:
    """(2, ...): the true and the total variance of the mean that `score` describes for independent rows."""
    factor = variances.true[WITHIN]
    true, total = variances.true[PERSON] - factor * mistaken, mixed(score.total, variances.total) + factor * beyond
    return np.array(np.broadcast_arrays(true, total))


def _posterior(
    variogram: Variogram, fast: Floats, drifts: Floats, limits: Floats, rng: np.random.Generator
) -> tuple[Floats, Ints, Floats]:
    """Draws of the fast correlation, the kind of drift, and the drift's share of the variogram.

    `fast` and `drifts` are the processes' expected values, and a drift's fast partner lies from 0 to its `limits`.
    Given both, the share is a regression coefficient with a uniform prior from 0 to 1.
    """
    errors, slopes = variogram.whitened(variogram.values - fast), variogram.whitened(drifts[:, None] - fast)
    plain, information = np.vecdot(errors, errors), np.vecdot(slopes, slopes) + 1e-6
    share, is_allowed = np.vecdot(slopes, errors) / information, (FAST > -0.05) & (limits[:, None] > FAST)
    rest = plain - information * share**2
    least = np.min(rest + information * (share - share.clip(0, 1)) ** 2, where=is_allowed, initial=plain.min())
    misfit = max(least / chdtri(max(errors.shape[1] - 2, 1), 0.05), 1)  # the errors grow until some process fits
    se = np.sqrt(misfit / information)
    low, high = ndtr(-share / se), ndtr((1 - share) / se)
    with np.errstate(divide="ignore"):
        logs = np.log(PRIOR[:, None] * is_allowed * np.sqrt(2 * np.pi) * se * (high - low)) - rest / misfit / 2
    logs = np.append(logs, -plain / misfit / 2)
    below = np.cumsum(np.exp(logs - logs.max()))
    cell = rng.permutation(np.searchsorted(below, (np.arange(N_DRAWS) + 0.5) / N_DRAWS * below[-1]))
    kind, place = at = np.divmod(cell % share.size, len(FAST))
    drawn = (share[at] + se[at] * ndtri(rng.uniform(low[at], high[at]))).clip(0, 1)
    return FAST[place] + STEP * rng.uniform(-0.5, 0.5, N_DRAWS), kind, np.where(cell < share.size, drawn, 0)
