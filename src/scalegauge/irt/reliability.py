"""Reliability of person measures.

Each coefficient is 1 less a share of error, which is a function of some means over the persons. Its interval is normal
for the log of that share, with the variance of the persons' influences: on those means, and on the parameters.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from scalegauge.arrays import Floats
from scalegauge.inference.intervals import Estimate, share_estimate

LEAST_VARIANCE = 1e-13
NUDGE = 1e-30j  # a complex step gives exact derivatives


class Means(NamedTuple):
    """Over the persons. `eap` is the posterior mean of theta, and `theta_square` that of its square."""

    measure: float
    measure_square: float
    error: float
    eap: float
    eap_square: float
    theta_square: float
    product: float


def marginal(means: Means, n: int) -> float:
    """The mean error variance over the measures' variance, with n - 1."""
    return means.error / (means.measure_square - means.measure**2) * (n - 1) / n


def eap(means: Means, n: int) -> float:
    """The mean posterior variance over the total."""
    error = means.theta_square - means.eap_square
    return error / (error + (means.eap_square - means.eap**2) * n / (n - 1))


def squared_correlation(means: Means, n: int) -> float:
    """A measure bears on the trait only through the answers, so it covaries with it as with the posterior mean."""
    variances = (means.measure_square - means.measure**2) * (means.eap_square - means.eap**2 + LEAST_VARIANCE**2)
    return 1 - (1 - eap(means, n)) * (means.product - means.measure * means.eap) ** 2 / variances


@dataclass(frozen=True)
class ErrorShare:
    """Arrays have a value for each group of like persons, of whom there are `n` in all."""

    formula: Callable[[Means, int], float]
    weights: Floats
    n: int
    measures: Floats
    errors: Floats
    eaps: Floats
    variances: Floats

    @cached_property
    def _centred(self) -> tuple[Floats, Floats]:
        return self.measures - self.measures[len(self.measures) // 2], self.eaps - self.eaps[0]

    @cached_property
    def _features(self) -> Floats:
        measures, eaps = self._centred
        return np.array([measures, measures**2, self.errors, eaps, eaps**2, eaps**2 + self.variances, measures * eaps])

    @cached_property
    def _means(self) -> Floats:
        return self._features @ self.weights / max(self.weights.sum(), 1e-300)

    @cached_property
    def value(self) -> float:
        """NaN where the measures do not vary."""
        means = Means(*self._means)
        varies = self.formula is eap or means.measure_square - means.measure**2 > LEAST_VARIANCE
        return float(self.formula(means, self.n)) if self.n > 1 and varies else np.nan

    @cached_property
    def _rates(self) -> Means:
        """Of the log of the share, for a unit of weight."""
        if not self.value > 0:
            return Means(*np.zeros(len(self._means)))
        nudged = self._means[:, None] + NUDGE * np.eye(len(self._means))
        return Means(*np.imag(self.formula(Means(*nudged), self.n)) / abs(NUDGE) / self.value / self.weights.sum())

    @property
    def influences(self) -> Floats:
        """Of one person in each group, on the log of the share, with the parameters held."""
        return (self.weights > 0) * (self._rates @ (self._features - self._means[:, None]))

    @property
    def by_groups(self) -> Floats:
        """(4, groups): that log's derivatives by the measure, its error variance, and the posterior means of theta and
        of its square.
        """
        (measures, eaps), rates = self._centred, self._rates
        by_measure = rates.measure + 2 * rates.measure_square * measures + rates.product * eaps
        by_mean = (
            rates.eap + 2 * rates.eap_square * eaps + rates.product * measures - 2 * self.eaps[0] * rates.theta_square
        )
        return np.array([self.weights * each for each in (by_measure, rates.error, by_mean, rates.theta_square)])

    def estimate(self, name: str, log_se: float, confidence: float, df: float = np.inf, kept: float = 1) -> Estimate:
        """Of the reliability, times `kept`."""
        share = self.value + (1 - kept) * (1 - self.value)
        log_se *= kept * self.value / share if share else 1
        if self.formula is not marginal and share > 0.99:  # no variance to speak of, and so no influence on it
            log_se = max(log_se, np.sqrt(2 / self.n))
        factor = np.exp(min(stdtrit(min(df, self.n - 1), (1 + confidence) / 2) * log_se, 50))
        return share_estimate(name, 1 - share, share * log_se, 1 - share * factor, 1 - share / factor)
