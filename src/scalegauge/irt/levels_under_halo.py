"""Clusters of persons who were rated with a halo.

The two-level fit takes a person's mean impression for a part of their own trait. The variance between clusters is not
affected. So of the fitted trait, only the share that the halo leaves of the reliability is real, and the rest comes out
of the variance within clusters.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from scalegauge.arrays import Floats
from scalegauge.inference.intervals import Estimate, share_estimate
from scalegauge.irt.latent.clusters import ClusterEvaluation
from scalegauge.irt.measurement import QUOTED, Measurement


@dataclass(frozen=True)
class LevelsUnderHalo:
    """`kept` is that real share, and `variance` the trait's own. `between` and `within` are the fitted variances."""

    kept: float
    kept_se: float
    variance: float
    between: float
    within: float

    @classmethod
    def of(cls, measurement: Measurement, quoted: Estimate) -> "LevelsUnderHalo | None":
        fitted, plain = measurement.evaluation, measurement.margin
        if not (measurement.halo and isinstance(fitted, ClusterEvaluation)):
            return None
        reliability, between, within = 1 - plain.shares[QUOTED].value, fitted.between**2, fitted.within**2
        kept = float(np.clip(quoted.estimate / reliability, between / (between + within) + 1e-9, 1))
        variance = measurement.halo.share**2 * (between + within)
        return cls(kept, quoted.se / reliability, variance, between, within)

    @property
    def _icc(self) -> float:
        return self.between / (self.between + self.within)

    @property
    def _kept_within(self) -> float:
        return (self.kept - self._icc) / (1 - self._icc)

    @property
    def variances(self) -> Floats:
        """Between and within."""
        return self.variance * np.array([self._icc, self.kept - self._icc]) / self.kept

    def icc(self, plain: Estimate, confidence: float) -> Estimate:
        return self._scaled(plain, 1 / self.kept, 1 / self.kept**2, confidence)

    def of_members(self, plain: Estimate, confidence: float) -> Estimate:
        return self._scaled(plain, self._kept_within, 1 / (1 - self._icc), confidence)

    def _scaled(self, plain: Estimate, factor: float, by_kept: float, confidence: float) -> Estimate:
        """`by_kept` is the size of the factor's derivative."""
        estimate, added = factor * plain.estimate, by_kept * plain.estimate * self.kept_se
        margins = factor * (np.array([plain.lower, plain.upper]) - plain.estimate)
        below, above = np.hypot(margins, ndtri((1 + confidence) / 2) * added)
        se = np.hypot(factor * plain.se, added)
        return share_estimate(plain.name, estimate, se, estimate - below, estimate + above)

    def own_parts(self, means: Floats, variances: Floats) -> tuple[Floats, Floats]:
        """From the posterior moments of the fitted own parts, those of the real ones."""
        within, explained = self.variances[1], self._kept_within / self.within
        return means * np.sqrt(within * explained), within * (1 - explained * (self.within - variances))
