"""Each item's own statistics, and its parameters under a fit."""

from collections.abc import Iterator, Sequence

import numpy as np

from scalegauge.arrays import Floats
from scalegauge.composite.coefficients import BETWEEN, ratio
from scalegauge.composite.fitting import Point
from scalegauge.composite.parameters import VARIANCE


def descriptives(saturated: Point, bounded: bool) -> dict[str, Floats]:
    """In the items' own units. They owe nothing to the factor model."""
    likelihood, variances = saturated.problem.likelihood, saturated.matrices.diagonal(0, 1, 2)
    found = {
        "n": likelihood.sample.pair_counts.diagonal().astype(int),
        "mean": likelihood.item_means(saturated.mean),
        "sd": likelihood.sample.scale * np.sqrt(saturated.covariances.total.sum(axis=0).diagonal()),
    }
    if len(variances) > 1:
        found["icc"] = np.maximum(variances[BETWEEN] / variances.sum(axis=0), 0 if bounded else -np.inf)
    return found


def signed_loadings(point: Point, weights: Floats) -> Floats:
    """(levels, items, factors): at unit variances, with the signs that the sum score gives them."""
    at = point.at
    variances = (at.paths**2 * at.variances).sum(axis=2)[:, None]
    deviations = np.sqrt(np.where(variances >= 0, variances, np.nan))
    return np.copysign(deviations, (weights @ at.loadings)[:, None]) * at.loadings + 0.0


def parameters_by_level(
    point: Point, weights: Floats, units: Floats, levels: Sequence[str], standardised: bool = False
) -> Iterator[tuple[str, Floats]]:
    """The loadings and residual variances of each level with a factor, the innermost first, in the items' `units`."""
    structure, loadings = point.structure, signed_loadings(point, weights)
    for level in np.flatnonzero(~structure.is_saturated)[::-1]:
        suffix = f"_{levels[level]}" * (len(levels) > 1)
        factors = structure.table.column[(structure.table.matrix == VARIANCE) & (structure.table.level == level)]
        is_true = structure.is_true_score[factors]
        own = loadings[level][:, factors[is_true]].sum(axis=1)
        if is_true.any():
            yield f"loading{suffix}", own * units
        if not is_true.all():
            yield f"nuisance_loading{suffix}", loadings[level][:, factors[~is_true]].sum(axis=1) * units
        yield f"residual{suffix}", point.at.residuals[level].diagonal() * units**2
        if standardised and is_true.any():
            yield f"standardised{suffix}", ratio(own, np.sqrt(np.maximum(point.matrices[level].diagonal(), 0)))


def shares_by_level(matrices: Floats, weights: Floats) -> Floats:
    """(levels, items + 1): each item's shares of variance, and then the sum score's."""
    variances = np.maximum(np.column_stack([matrices.diagonal(0, 1, 2), weights @ matrices @ weights]), 0)
    return variances / variances.sum(axis=0)
