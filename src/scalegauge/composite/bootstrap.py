"""The bootstrap of the independent units. Where it can, a resample only reweights their own means and scatters."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from scalegauge.arrays import Floats
from scalegauge.composite.covariances import Linear
from scalegauge.composite.estimation import ROUGH
from scalegauge.composite.fitting import Point, Problem, fit_near
from scalegauge.errors import FitError
from scalegauge.numerics.parallel import parallel_map

BATCH = 100
MOST_FAILED = 0.05
Statistic = Callable[[Point], Linear]


def bootstrap(wanted: Sequence[tuple[Point, Statistic]], replicates: int, seed: int) -> list[Floats]:
    """The values (k, replicates) of each statistic of a fit, over the resamples in which all models fit."""
    points = list(dict.fromkeys(point for point, _ in wanted))
    fits = [(point.problem, point.parameters) for point in points]
    statistics = [(points.index(point), statistic) for point, statistic in wanted]
    batches = [range(start, min(start + BATCH, replicates)) for start in range(0, replicates, BATCH)]
    outcomes = parallel_map(partial(_batch, fits, statistics, seed), batches, "Bootstrap")
    kept = [replicate for batch in outcomes for replicate in batch]
    if len(kept) < (1 - MOST_FAILED) * replicates:
        raise FitError(
            f"The model could not be fitted to {replicates - len(kept):,} of {replicates:,} bootstrap samples, so "
            "their interval cannot be trusted. There are too few data to resample: use --interval monte-carlo."
        )
    return [np.array(values).T for values in zip(*kept, strict=True)]


def _batch(
    fits: Sequence[tuple[Problem, Floats]], statistics: Sequence[tuple[int, Statistic]], seed: int, numbers: range
) -> list[list[Floats]]:
    points, found = [Point(*fit) for fit in fits], []
    for number in numbers:
        resample = points[0].problem.likelihood.resampled(np.random.default_rng([seed, number]))
        refits = [fit_near(resample, point, ROUGH) for point in points]
        if all(fit.converged for fit in refits):
            found.append([statistic(refits[place].point).values for place, statistic in statistics])
    return found
