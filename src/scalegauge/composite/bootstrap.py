"""The bootstrap of the independent units. Where it can, a resample only reweights their own means and scatters."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from scalegauge.arrays import Floats
from scalegauge.composite.covariances import Linear
from scalegauge.composite.estimation import ROUGH
from scalegauge.composite.fitting import Point, Problem, fit_from
from scalegauge.composite.likelihoods import Likelihood
from scalegauge.errors import FitError
from scalegauge.numerics.parallel import parallel_map

BATCH = 100
MOST_FAILED = 0.05
MOST_STEPS = 6
NEXT_RISE = 3 * ROUGH  # a replicate is then, on average, within a few thousandths of a standard error of its maximum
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
        refits = {place: refit for place, point in enumerate(points) if (refit := refitted(resample, point))}
        if len(refits) == len(points):
            found.append([statistic(refits[place]).values for place, statistic in statistics])
    return found


def refitted(resample: Likelihood, fitted: Point) -> Point | None:
    """The same model on a resample, or None. Full scoring steps from the first fit nearly always find it.

    They shrink geometrically, so the last two tell what the next would be, and the end point needs no evaluation.
    """
    problem, rise, value = Problem(resample.starting_from(fitted.evaluation), fitted.structure), 0.0, -np.inf
    point, lower = Point(problem, fitted.parameters), fitted.structure.lower
    for _ in range(0 if fitted.problem.semidefinite else MOST_STEPS):
        guide = point if rise else fitted  # whose information is at hand, and serves as well for the first step
        if not point.value > value or guide.is_diverging:
            break
        step = guide.solve(point.gradient, lower - point.own)
        last, rise, value = rise, float(point.gradient @ step), point.value
        point = Point(problem, np.maximum(point.parameters + step, problem.lower(step)))
        if 0 <= rise < max(ROUGH, np.sqrt(NEXT_RISE * max(last, 0))):
            return point
    fit = fit_from(resample, fitted.structure, fitted.parameters, ROUGH)
    return fit.point if fit.converged else None
