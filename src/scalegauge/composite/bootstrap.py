"""The cluster bootstrap. A resample is a vector of counts, which reweights the clusters' own means and scatters."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np

from scalegauge.arrays import Floats
from scalegauge.composite.coefficients import Variances, optimal_weights, variances_at
from scalegauge.composite.fitting import Point, Problem, fit_near
from scalegauge.composite.likelihood import Likelihood
from scalegauge.composite.structure import Structure
from scalegauge.errors import FitError
from scalegauge.numerics.parallel import parallel_map

BATCH = 100
TOLERANCE = 1e-3  # three hundredths of a standard error at most: below the noise of the resampling
MOST_FAILED = 0.05


class Resamplable(Likelihood, Protocol):
    unit_weights: Floats

    def resampled(self, counts: Floats) -> Likelihood:
        """The likelihood with each independent unit counted `counts` times."""


@dataclass(frozen=True)
class Refit:
    """A model to refit, and the composite to follow. None stands for each refit's own best weights."""

    structure: Structure
    start: Floats
    weights: Floats | None

    def variances(self, point: Point) -> Floats:
        return variances_at(point, optimal_weights(point) if self.weights is None else self.weights).stack()


def bootstrap(likelihood: Resamplable, refits: Sequence[Refit], replicates: int, seed: int) -> list[Variances]:
    """The variances (levels, replicates) of each model's composite, over the resamples in which all fit."""
    batches = [range(start, min(start + BATCH, replicates)) for start in range(0, replicates, BATCH)]
    outcomes = parallel_map(partial(_batch, likelihood, refits, seed), batches, "Bootstrap")
    kept = [replicate for batch in outcomes for replicate in batch]
    if len(kept) < (1 - MOST_FAILED) * replicates:
        raise FitError(
            f"The model could not be fitted to {replicates - len(kept):,} of {replicates:,} bootstrap samples, so "
            "their interval cannot be trusted. There are too few data to resample: use --interval monte-carlo."
        )
    return [Variances.unstack(stacked) for stacked in np.array(kept).transpose(1, 2, 0)]


def _batch(likelihood: Resamplable, refits: Sequence[Refit], seed: int, numbers: range) -> list[list[Floats]]:
    n_units, found = len(likelihood.unit_weights), []
    fitted = [Point(Problem(likelihood, refit.structure), refit.start) for refit in refits]
    for number in numbers:
        drawn = np.random.default_rng([seed, number]).integers(n_units, size=n_units)
        resample = likelihood.resampled(np.bincount(drawn, minlength=n_units).astype(float))
        fits = [fit_near(resample, point, TOLERANCE) for point in fitted]
        if all(fit.converged for fit in fits):
            found.append([refit.variances(fit.point) for fit, refit in zip(fits, refits, strict=True)])
    return found
