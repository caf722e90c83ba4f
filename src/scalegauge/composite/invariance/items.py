"""Which items differ between the groups: a robust score test for each, and one for all of them."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.composite.fitting import Point
from scalegauge.composite.invariance.likelihood import mean_and_covariance
from scalegauge.composite.invariance.models import LOADINGS, RESIDUALS, GroupModel
from scalegauge.composite.invariance.sandwich import Sandwich, inverse
from scalegauge.composite.parameters import FIXED
from scalegauge.inference.significance import holm

LEVEL = 0.01  # for each of three kinds of parameter
SIZEABLE = 0.1  # on the scale of `standardised`


@dataclass(frozen=True)
class ItemTest:
    """`by_group` holds the standardised values, were they free: after one step from the fit, unless `is_freed`."""

    kind: int
    item: int
    chi_square: float
    df: int
    p: float
    holm_p: float
    by_group: Floats
    is_freed: bool = False

    @property
    def is_at_fault(self) -> bool:
        return self.is_freed or bool(self.holm_p < LEVEL and np.ptp(self.by_group) >= SIZEABLE)


def _units(point: Point, model: GroupModel, kind: int) -> Floats:
    """(items, lines): what standardises an item's cells, by the mean of the groups' variances."""
    variances, at = mean_and_covariance(point.matrices)[1].diagonal(0, 1, 2).mean(axis=0), point.at
    units = model.item_lines[kind] / variances[:, None] ** (1 if kind == RESIDUALS else 0.5)
    if kind != LOADINGS:
        return units
    of_factors = np.sqrt(np.abs((at.paths[:, :, :-1] ** 2 * at.variances[:, :, :-1]).sum(axis=2).mean(axis=0)))
    return units * (of_factors * np.sign(at.loadings[:, :-1].sum(axis=(0, 1)))).take(model.lines.column, mode="clip")


def _cells(point: Point) -> Floats:
    table = point.structure.table
    return np.where(table.label == FIXED, table.value, point.own[table.label]).reshape(len(point.matrices), -1)


def standardised(point: Point, model: GroupModel, kind: int) -> Floats:
    """(groups, items)"""
    return _cells(point) @ _units(point, model, kind).T


def _freed(fit: Sandwich, item_lines: Mask) -> Ints:
    """(groups, lines): a new label for each of these items' cells, in all groups but the first."""
    is_tested = item_lines.any(axis=0) & (np.arange(len(fit.labels)) > 0)[:, None]
    return np.where(is_tested, np.cumsum(is_tested).reshape(is_tested.shape) - 1, FIXED)


def joint_p(fit: Sandwich, model: GroupModel, kind: int, df: int) -> float:
    """Of freeing all parameters of one kind, which adds `df` of them.

    The scaled difference test rejects too often in small samples, since it takes its scaling as known. This statistic
    is referred to the mean and variance that it would have if each unit's scores had a random sign.
    """
    information, scores, gradient = fit.beyond(_freed(fit, model.item_lines[kind]))
    values, axes = np.linalg.eigh(information)
    root = axes[:, -df:] / np.sqrt(np.maximum(values[-df:], 1e-9 * values[-1]))
    scores, gradient = scores @ root, gradient @ root
    meat, own = scores.T @ scores, (scores**2).sum(axis=1) * fit.units.are_clusters
    scaling = max(np.vdot(meat, meat) - own @ own, 1e-9) / meat.trace()
    return float(chdtrc(meat.trace() / scaling, gradient @ gradient / scaling))


def item_tests(fit: Sandwich, model: GroupModel, kind: int, items: Ints) -> list[ItemTest]:
    """Of freeing each of these items' parameters of one kind, alone. The statistics are scaled as the steps' are."""
    extra = _freed(fit, model.item_lines[kind][items])
    information, scores, gradient = fit.beyond(extra)
    units, lines = _units(fit.point, model, kind), list[tuple[int, float, int, Floats]]()
    for item in items.tolist():
        cells = (extra != FIXED) & model.item_lines[kind, item]
        own = extra[cells]
        bread = inverse(*[information[np.ix_(own, own)]] * 2)
        scaling, values = np.vdot(scores[:, own] @ bread, scores[:, own]) / len(own), _cells(fit.point)
        values[cells] += bread @ gradient[own]
        lines.append((item, gradient[own] @ bread @ gradient[own] / scaling, len(own), values @ units[item]))
    p = np.array([chdtrc(df, chi_square) for _, chi_square, df, _ in lines])
    return [
        ItemTest(kind, item, chi_square, df, own, corrected, by_group)
        for (item, chi_square, df, by_group), own, corrected in zip(lines, p, holm(p), strict=True)
    ]
