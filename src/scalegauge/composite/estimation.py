"""The saturated and the factor fit: their starting values, and restarts where there may be several maxima."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from scalegauge.arrays import Floats, Ints
from scalegauge.composite.fitting import Fit, Point, best_of, fit_from
from scalegauge.composite.layouts import Contrasts
from scalegauge.composite.likelihoods import Likelihood
from scalegauge.composite.likelihoods.contrasts import Wishart
from scalegauge.composite.likelihoods.information import project_outer_levels
from scalegauge.composite.models import saturated
from scalegauge.composite.parameters import FIXED, LOADING, VARIANCE, Structure
from scalegauge.numerics.inverses import eigh

MOST_RESTARTS = 14
MANY_ITEMS = 60  # among more, no single item can draw the factor to itself, so no restart begins at one
FEW_ROWS = 200  # up to here restarts are made on the data themselves, whose maxima a stand-in may miss
MANY_GAPS = 5000  # from here on a pass over the rows costs more than a whole fit of the stand-in
ROUGH = 1e-3  # a tolerance: three hundredths of a standard error at most


def fit_saturated(likelihood: Likelihood, tolerance: float, two_level: Point | None = None) -> Fit:
    """Three levels start from the saturated fit at two."""
    structure = saturated(len(likelihood.layout.levels), likelihood.sample.n_items)
    if two_level:
        start = structure.pack(np.tensordot(likelihood.layout.split, project_outer_levels(two_level.matrices), 1))
        return fit_from(likelihood, structure, np.append(two_level.mean, start), ROUGH)
    mean = np.zeros(0 if likelihood.is_least_squares else structure.n_items)
    return fit_from(likelihood, structure, np.append(mean, structure.pack(likelihood.moments())), tolerance)


def fit_factors(structure: Structure, saturated: Point, contrasts: Contrasts, tolerance: float) -> Fit:
    """Fit a factor model, starting from the saturated one, whose mean squares are `contrasts`.

    A fit that falls far short of that, for what its factors gain, or that leaves an item almost no error, may be one of
    several maxima. It is then tried against other starts.
    """
    likelihood, matrices = saturated.problem.likelihood, project_outer_levels(saturated.matrices)
    starts = starting_values(structure, matrices)
    start, stand_in = next(starts), None
    if likelihood.layout.n_rows > FEW_ROWS and not (likelihood.is_least_squares or structure.saturated):
        stand_in = Wishart(contrasts, matrices)
        if likelihood.sample.n_missing.sum() > MANY_GAPS:
            near = fit_from(Wishart(contrasts, saturated.matrices), structure, start, ROUGH)
            start = near.parameters if near.converged else start
    fit = fit_from(likelihood, structure, np.append(saturated.mean, start), tolerance)
    has_perfect_item = (fit.point.at.residuals[-1].diagonal() < 0.02).any()
    shortfall = saturated.value - fit.point.value
    cheapest = stand_in if stand_in and (structure.n_levels > 2 or likelihood.sample.missing.any()) else likelihood
    if fit.converged and not has_perfect_item and shortfall <= 0.2 * _least_gain(fit.point, cheapest):
        return fit
    if stand_in and fit.converged:
        starts = _rivals(stand_in, fit.point, starts, 3 + 0.05 * shortfall)
    return best_of(
        [fit, *(fit_from(likelihood, structure, np.append(saturated.mean, start), tolerance) for start in starts)]
    )


def _rivals(stand_in: Wishart, fitted: Point, starts: Iterator[Floats], margin: float) -> Iterator[Floats]:
    """The other maxima of the stand-in that come within `margin` of its highest."""
    own, *others = (fit_from(stand_in, fitted.structure, start, ROUGH) for start in (fitted.own, *starts))
    seen, highest = [own.point.value], best_of([own, *others]).point.value
    for fit in others:
        if fit.point.value > highest - margin and np.abs(np.subtract(seen, fit.point.value)).min() > 0.05:
            seen.append(fit.point.value)
            yield fit.parameters


def fit_nearby(fitted: Point, structure: Structure, saturated: Point) -> Fit:
    """A structure with the same parameters and other constants, from `fitted` and from the usual first start."""
    first = np.append(saturated.mean, next(starting_values(structure, project_outer_levels(saturated.matrices))))
    return best_of([fit_from(fitted.problem.likelihood, structure, start) for start in (fitted.parameters, first)])


@dataclass(frozen=True)
class _Factor:
    """What a table says of one factor: its `loadings` if they are fixed, and the `ratios` that its variances keep."""

    number: int
    levels: Ints
    items: Ints
    loadings: Floats | None
    ratios: Floats | None


@lru_cache(maxsize=16)
def _factors(structure: Structure) -> list[_Factor]:
    table, found = structure.table, []
    for number in range(structure.n_factors):
        variances = structure.lines_of(VARIANCE, number)
        levels, labels = table.level[variances], table.label[variances]
        own = structure.lines_of(LOADING, number) & (table.level == levels[0])
        fixed = table.value[own] if (table.label[own] == FIXED).all() else None
        ratios = table.value[variances] if (labels == labels[0]).all() else None
        found.append(_Factor(number, levels, table.row[own], fixed, ratios))
    return found


def _least_gain(point: Point, likelihood: Likelihood) -> float:
    """How much likelihood is lost without the covariances of the weakest factor."""
    structure, losses = point.structure, [np.inf]
    at_fit = point if likelihood is point.problem.likelihood else likelihood(point.mean, point.matrices)
    for factor in _factors(structure):
        if factor.loadings is None and at_fit:
            common = structure.common(point.at, np.arange(structure.n_factors) == factor.number)
            without = likelihood(point.mean, point.matrices - common * (1 - np.eye(structure.n_items)))
            losses.append(np.inf if without is None else at_fit.value - without.value)
    return min(losses)


def starting_values(structure: Structure, matrices: Floats) -> Iterator[Floats]:
    """The structure's parameters near `matrices`: the best guess first, then others."""
    for attempt in range(min(4 + structure.n_items * (structure.n_items <= MANY_ITEMS), MOST_RESTARTS)):
        left, start = matrices.copy(), structure.unpack(np.zeros(structure.size))
        # A factor that spans more levels is better determined, so it takes its share first.
        for factor in sorted(_factors(structure), key=lambda factor: -len(factor.levels)):
            block = np.ix_(factor.levels, factor.items, factor.items)
            loadings, variances = _factor_start(factor, left[block], matrices[-1].diagonal()[factor.items], attempt)
            left[block] -= variances[:, None, None] * np.outer(loadings, loadings)
            start.loadings[:, factor.items, factor.number] = loadings
            start.variances[factor.levels, 0, factor.number] = variances
        floor = 0.05 * matrices.diagonal(0, 1, 2)
        residuals = np.maximum(left.diagonal(0, 1, 2), floor)[:, :, None] * np.eye(structure.n_items)
        residuals[structure.saturated] = matrices[structure.saturated]
        yield structure.pack(residuals, *start[1:])


def _factor_start(factor: _Factor, own: Floats, within: Floats, attempt: int) -> tuple[Floats, Floats]:
    loadings = factor.loadings
    if loadings is None:
        pooled = own.sum(axis=0) if factor.ratios is None else own[-1]
        source = own[0] if attempt == 1 else own[-1] if attempt == 2 else pooled
        loadings = _loadings(source, np.sqrt(np.maximum(source.diagonal(), 0) + 1e-3 * within), attempt)
        if factor.ratios is not None:
            return loadings * np.sqrt(1 / factor.ratios[-1]), factor.ratios
    # Least squares on the standardised covariances, without the diagonal.
    scale = np.sqrt(np.abs(own.diagonal(0, 1, 2)).sum(axis=0) + 1e-3 * within)
    unit = loadings / scale
    pattern = np.outer(unit, unit) - np.diag(unit**2)
    variances = (own / np.outer(scale, scale) * pattern).sum(axis=(1, 2)) / max((pattern**2).sum(), 1e-12)
    variances = np.clip(variances, 1e-3 / (unit**2).max(), 1 / (unit**2).max())
    if factor.loadings is not None:
        return loadings, variances
    return loadings * np.sqrt(variances.sum()), variances / variances.sum()


def _loadings(covariance: Floats, scale: Floats, attempt: int) -> Floats:
    """Principal axes for the first attempts; after them, a factor that all but coincides with one item."""
    correlation = covariance / np.outer(scale, scale)
    if attempt >= 4:
        item = np.argsort(-(correlation**2).sum(axis=0), kind="stable")[(attempt - 4) % len(scale)]
        loadings = 0.95 * correlation[item]
    else:
        axis = -2 if attempt == 3 else -1
        for _ in range(1 if attempt else 3):
            values, vectors = eigh(correlation)
            loadings = vectors[:, axis] * np.sqrt(max(values[axis], 0.05))
            np.fill_diagonal(correlation, np.minimum(loadings**2, 0.95))
    # Loadings of exactly zero are a stationary point, from which no step leads away.
    return np.where(np.abs(loadings) < 0.02, 0.02, loadings) * scale
