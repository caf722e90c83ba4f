"""The parameter table, and the covariance structure that it defines.

Every model has one covariance matrix for each level, from the outermost (between clusters) to the innermost:

    loadings paths diag(variances) paths' loadings' + residuals

`paths` has a unit diagonal, and lets factors correlate while only variances need bounds. A level whose residual
covariances are all free is saturated. A cell that the table does not list is zero.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.numerics.groups import renumbered

RESIDUAL, LOADING, PATH, VARIANCE = range(4)
FIXED = -1


class Table(NamedTuple):
    """One line for each cell. A cell is `value` times the parameter `label`, or `value` itself if that is FIXED."""

    matrix: Ints
    level: Ints
    row: Ints
    column: Ints
    value: Floats
    label: Ints


def cells(
    matrix: int,
    level: ArrayLike,
    row: ArrayLike,
    column: ArrayLike,
    value: ArrayLike = 1.0,
    label: ArrayLike | None = None,
) -> Table:
    """Lines of a table, by broadcasting. Those of one call that share a label are equal; without labels none are."""
    lines = np.empty((6, *np.broadcast(level, row, column, value).shape))
    for own, given in zip(lines[:, None], (matrix, level, row, column, value, label), strict=True):
        own[...] = np.arange(own.size).reshape(own.shape) if given is None else given
    matrices, levels, rows, columns, _, labels = lines.reshape(6, -1).astype(int)
    return Table(matrices, levels, rows, columns, lines[4].ravel(), labels)


class Matrices(NamedTuple):
    """Each has the levels on an axis: (levels, items, items), (levels, items, factors), and so on."""

    residuals: Floats
    loadings: Floats
    paths: Floats
    variances: Floats  # (levels, 1, factors)


class Structure:
    """A map from parameters to the levels' covariance matrices, with its derivatives.

    Args:
        parts: The table, as calls of `cells` give it. Residual covariances lie above the diagonal.
        bounded: Keep the variances of factors and residuals at or above zero. Saturated levels are never bounded.
        nuisance: The factors that are no part of the true score.
    """

    def __init__(
        self, n_levels: int, n_items: int, parts: Sequence[Table], bounded: bool = True, nuisance: Sequence[int] = ()
    ) -> None:
        self.n_levels, self.n_items, self.bounded, self.parts = n_levels, n_items, bounded, parts
        table = Table(*map(np.concatenate, zip(*parts, strict=True)))
        offsets = np.cumsum([0, *(part.label.max(initial=0) + 1 for part in parts[:-1])])
        is_free = table.label != FIXED
        labels, used = renumbered((table.label + offsets.repeat([len(part.label) for part in parts]))[is_free])
        table.label[is_free] = labels
        self.table, self.size = table, len(used)
        self.n_factors = n_factors = int(table.column[table.matrix == LOADING].max(initial=-1)) + 1
        self._has_paths = bool((table.matrix == PATH).any())
        self.is_true_score = np.ones(n_factors, bool)
        self.is_true_score[list(nuisance)] = False
        shapes = [(n_items, n_items), (n_items, n_factors), (n_factors, n_factors), (1, n_factors)]
        self._edges = edges = [0, *np.cumsum(n_levels * np.prod(shapes, axis=1)).tolist()]
        self._spans = [(slice(edges[at], edges[at + 1]), (n_levels, *shape)) for at, shape in enumerate(shapes)]
        is_mirrored = self.is_covariance
        heights, widths = np.array(shapes)[table.matrix].T
        corners = np.take(self._edges, table.matrix) + table.level * heights * widths
        places = np.append(
            corners + table.row * widths + table.column, (corners + table.column * widths + table.row)[is_mirrored]
        )
        values, labels, is_free = (np.append(own, own[is_mirrored]) for own in (table.value, table.label, is_free))
        self._places, self._values, self._labels = places[is_free], values[is_free], labels[is_free]
        self._fixed = np.zeros(self._edges[-1])
        self._fixed[places[~is_free]] = values[~is_free]
        self._split(self._fixed).paths[...] += np.eye(n_factors)
        n_residuals = np.bincount(table.level, table.matrix == RESIDUAL, n_levels)
        has_factor = np.bincount(table.level, table.matrix == LOADING, n_levels) > 0
        self.is_saturated = (n_residuals == n_items * (n_items + 1) // 2) & ~has_factor
        self.saturated: list[int] = np.flatnonzero(self.is_saturated).tolist()
        self.saturated_outer = [level for level in self.saturated if level < n_levels - 1]

    def among(self, lines: Mask) -> Mask:
        """The parameters that these lines of the table hold."""
        found = np.zeros(self.size + 1, bool)
        found[self.table.label[lines]] = True
        return found[:FIXED]

    def lines_of(self, matrix: int, factor: int) -> Mask:
        """The lines of a factor's loadings or of its variances."""
        return (self.table.matrix == matrix) & (self.table.column == factor)

    @cached_property
    def modelled(self) -> Mask:
        """The parameters that are not entries of a saturated level."""
        return self.among(~self.is_saturated[self.table.level])

    @cached_property
    def is_variance(self) -> Mask:
        table = self.table
        return self.among((table.matrix == VARIANCE) | ((table.matrix == RESIDUAL) & (table.row == table.column)))

    @cached_property
    def is_covariance(self) -> Mask:
        """The lines of the table that are residual covariances."""
        return (self.table.matrix == RESIDUAL) & (self.table.row != self.table.column)

    @cached_property
    def lower(self) -> Floats:
        """The parameters' lower bounds."""
        return np.where(self.is_variance & self.modelled & self.bounded, 0.0, -np.inf)

    @cached_property
    def unscaled(self) -> list[int]:
        """The factors whose scale no fixed loading or variance sets."""
        table = self.table
        scaled = table.column[(table.label == FIXED) & ((table.matrix == LOADING) | (table.matrix == VARIANCE))]
        return sorted(set(range(self.n_factors)) - set(scaled.tolist()))

    @cached_property
    def constraints(self) -> Floats:
        """(constraints, parameters): sums that a fit holds. The variances of each unscaled factor are one."""
        sums = [self.among(self.lines_of(VARIANCE, factor)) for factor in self.unscaled]
        return np.array(sums, float).reshape(len(sums), self.size)

    @property
    def n_free(self) -> int:
        """The number of parameters that the data determine."""
        return self.size - len(self.unscaled)

    @cached_property
    def n_free_by_level(self) -> Ints:
        """A parameter that levels share counts at the innermost of them, which has most to say of it."""
        levels = np.zeros(self.size + 1, int)
        np.maximum.at(levels, self.table.label, self.table.level)
        held = (self.constraints * levels[:FIXED]).max(axis=1, initial=0).astype(int)
        return np.bincount(levels[:FIXED], minlength=self.n_levels) - np.bincount(held, minlength=self.n_levels)

    def _split(self, flat: Floats) -> Matrices:
        vectors = flat.shape[:-1]
        return Matrices._make([flat[..., span].reshape(vectors + shape) for span, shape in self._spans])

    def unpack(self, parameters: Floats) -> Matrices:
        """Here, and in `implied` and `pull_back`, a first axis may hold several vectors of parameters."""
        flat = self._fixed.copy() if parameters.ndim == 1 else self._fixed[None].repeat(len(parameters), axis=0)
        flat.T[self._places] = (self._values * parameters.take(self._labels, axis=-1)).T
        return self._split(flat)

    def _gather(self, matrices: Sequence[Floats]) -> Floats:
        shape = (*matrices[0].shape[:-3], -1)
        parts = [own.reshape(shape) for own in matrices]
        if len(parts) < len(self._spans) and self.n_factors:
            parts.append(np.zeros((*shape[:-1], self._edges[-1] - self._edges[len(parts)])))
        flat = np.concatenate(parts, axis=-1)
        labels = self._labels + self.size * np.arange(len(flat))[:, None] if flat.ndim > 1 else self._labels
        sums = np.bincount(labels.ravel(), (self._values * flat.take(self._places, axis=-1)).ravel())
        return np.asarray(sums, float).reshape(shape)

    @cached_property
    def _counts(self) -> Floats:
        return np.asarray(np.bincount(self._labels, self._values**2, self.size), float)

    def pack(self, *matrices: Floats) -> Floats:
        """The parameters nearest to these `Matrices`, or to the first few with zeros for the rest."""
        return self._gather(matrices) / self._counts

    def residual_gradient(self, gradient: Floats) -> Floats:
        """(levels, items, items): the inverse of `pull_back` for the saturated levels."""
        return self.unpack(gradient * ~self.modelled / self._counts).residuals

    def _effects(self, at: Matrices) -> Floats:
        return at.loadings @ at.paths if self._has_paths else at.loadings

    def common(self, at: Matrices, factors: Mask | None = None) -> Floats:
        """(levels, items, items): the covariances that these factors give, or all."""
        effects = self._effects(at)
        return (effects * (at.variances if factors is None else at.variances * factors)) @ effects.mT

    def implied(self, at: Matrices) -> Floats:
        """(levels, items, items)"""
        return at.residuals + self.common(at) if self.n_factors else at.residuals

    def pull_back(self, at: Matrices, gradient: Floats, factors: Mask | None = None) -> Floats:
        """Turn a gradient by the implied matrices, or by the part that `factors` give, into one by the parameters."""
        by_residuals, effects = gradient if factors is None else 0 * gradient, self._effects(at)
        if not self.n_factors:
            return self._gather([by_residuals])
        along = gradient @ effects if factors is None else gradient @ effects * factors
        by_effects = along * (2 * at.variances)
        by_loadings, by_paths = by_effects @ at.paths.mT if self._has_paths else by_effects, at.loadings.mT @ by_effects
        return self._gather([by_residuals, by_loadings, by_paths, np.vecdot(effects.mT, along.mT)])

    def push_forward(self, at: Matrices, changes: Floats) -> Floats:
        """(..., levels, items, items): the implied matrices' first-order changes for `changes` (..., parameters)."""
        flat = np.zeros((*changes.shape[:-1], len(self._fixed)))
        flat[..., self._places] = self._values * changes.take(self._labels, axis=-1)
        change, effects = self._split(flat), self._effects(at)
        if not self.n_factors:
            return change.residuals
        moved = change.loadings @ at.paths + at.loadings @ change.paths if self._has_paths else change.loadings
        half = (moved * at.variances + effects * change.variances / 2) @ effects.swapaxes(1, 2)
        return change.residuals + half + half.swapaxes(-1, -2)

    @cached_property
    def _recipes(self) -> list[tuple[Ints, Ints, Floats]]:
        """For each level's free cells: their parameters, where `derivatives` finds their u and v, and the scale."""
        table, (items, factors) = self.table, (self.n_items, self.n_factors)
        left = np.array([0, 0, items + factors, items + 3 * factors])[table.matrix]
        left += np.where(table.matrix == VARIANCE, table.column, table.row)
        right = np.array([0, items, items + 2 * factors, items + 3 * factors])[table.matrix] + table.column
        scales = table.value / (1 + (left == right))
        lines = [(table.level == level) & (table.label != FIXED) for level in range(self.n_levels)]
        return [(table.label[own], np.array([left[own], right[own]]), scales[own]) for own in lines]

    def derivatives(self, at: Matrices, level: int, basis: Floats) -> tuple[Ints, Floats, Floats]:
        """For each free cell of a level's matrix M: its parameter, and the u and v of d(basis' M basis) = uv' + vu'."""
        loadings = at.loadings[level].T @ basis
        effects = at.paths[level].T @ loadings
        scaled = effects * at.variances[level].T
        labels, places, scales = self._recipes[level]
        left, right = np.concatenate([basis, at.paths[level] @ scaled, loadings, scaled, effects]).take(places, axis=0)
        return labels, left, right * scales[:, None]
