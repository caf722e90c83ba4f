"""The meat of a sandwich estimator: the covariance of a total over sampled units, and its small-sample form.

With t the total of a primary sampling unit (PSU), n PSUs in a stratum and a sampling fraction f,

    V = sum over strata of (1 - f) n/(n - 1) * sum over its PSUs of (t - mean t)(t - mean t)'
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.numerics.groups import group_sums

FEW_UNITS = 40  # up to this many, the model's variance is a firm floor under the sandwich; chosen by simulation


@dataclass(frozen=True)
class Sampling:
    """How units nest in PSUs, and PSUs in strata."""

    psu: Ints  # for each unit
    stratum: Ints  # for each PSU
    fraction: Floats  # for each stratum: the share of its population's PSUs that was sampled

    @cached_property
    def sizes(self) -> Ints:
        """The number of PSUs in each stratum."""
        return np.bincount(self.stratum, minlength=len(self.fraction))

    @property
    def lonely(self) -> Mask:
        """The strata whose one PSU cannot show their variance. A stratum sampled in full has none to show."""
        return (self.sizes == 1) & (self.fraction < 1)

    @property
    def degrees_of_freedom(self) -> int:
        """PSUs less strata."""
        return len(self.stratum) - int(np.count_nonzero(self.sizes))

    @cached_property
    def multipliers(self) -> Floats:
        """For each stratum, what turns its sum of squares into its variance."""
        return (1 - self.fraction) * self.sizes / np.maximum(self.sizes - 1, 1)

    def deviations(self, scores: Floats) -> Floats:
        """D (PSUs x k) such that D'D is the covariance of the total of `scores` (units x k).

        A lonely PSU is measured from the mean of all PSUs, which errs on the large side.
        """
        totals = group_sums(self.psu, scores, len(self.stratum))
        centres = group_sums(self.stratum, totals, len(self.fraction)) / np.maximum(self.sizes, 1)[:, None]
        if self.lonely.any():
            centres[self.lonely] = totals.mean(axis=0)
        totals -= centres[self.stratum]
        totals *= np.sqrt(self.multipliers)[self.stratum, None]
        return totals

    def covariance(self, scores: Floats) -> Floats:
        """The covariance (k x k) of the total of `scores` (units x k, already weighted)."""
        deviations = self.deviations(scores)
        return deviations.T @ deviations


def sampling(
    units: int, strata: Ints | None = None, psu: Ints | None = None, fraction: Floats | None = None
) -> Sampling:
    """The layout from codes (0, 1, ...) for each unit. PSU codes may repeat across strata.

    Without `psu` each unit is its own PSU. `fraction` has one value for each stratum code.
    """
    strata = np.zeros(units, np.intp) if strata is None else strata
    if psu is None:
        nested, stratum = np.arange(units), strata
    else:
        keys = strata.astype(np.int64) * (int(psu.max(initial=0)) + 1) + psu
        _, first, nested = np.unique(keys, return_index=True, return_inverse=True)
        stratum = strata[first]
    return Sampling(nested, stratum, np.zeros(int(strata.max(initial=0)) + 1) if fraction is None else fraction)


def small_sample_sandwich(by_unit: Floats, leverage: Floats, model: Floats) -> tuple[Floats, Floats]:
    """The covariance (k, k), and the degrees of freedom (k,) with which its diagonal is known.

    With few units the plain sandwich is noisy, and usually too small. Each unit's term is corrected for its leverage,
    as the jackknife would, and no variance may fall below that of `model`. Both changes fade as the units grow.
    """
    terms = (by_unit - leverage * by_unit.sum(axis=0)) / np.maximum(1 - leverage, 0.2)
    robust = terms.T @ terms + 1e-9 * model
    variance = np.maximum(robust.diagonal(), 1e-150)
    doubt = np.minimum(FEW_UNITS * np.vecdot(leverage.T, leverage.T), 1)
    raised = np.sqrt(1 + doubt * np.maximum(model.diagonal() / variance - 1, 0))
    scatter = (terms**2 - leverage * variance) / (variance * raised**2)
    noise = np.vecdot(scatter.T, scatter.T)
    return robust * np.outer(raised, raised), np.maximum(2 / np.maximum(noise, 1e-12), 3)
