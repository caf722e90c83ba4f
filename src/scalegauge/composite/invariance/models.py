"""The parameter tables of the steps, and their starting values.

The last factor is the constant. Its loadings are the intercepts, and its paths to the other factors their means. Each
other factor takes its unit from a marker item, and its origin from the first group.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.composite.invariance.likelihood import mean_and_covariance
from scalegauge.composite.parameters import FIXED, LOADING, PATH, RESIDUAL, VARIANCE, Matrices, Structure, Table, cells
from scalegauge.composite.sample import well_conditioned

KINDS = ("loading", "intercept", "residual")
LOADINGS, INTERCEPTS, RESIDUALS = range(3)


@dataclass(frozen=True)
class GroupModel:
    """What all the steps share.

    Attributes:
        pattern: (items, factors): where there is a loading.
        correlated: The pairs of items with a residual covariance, which is each group's own.
    """

    pattern: Mask
    correlated: tuple[tuple[int, int], ...] = ()
    bounded: bool = True

    @cached_property
    def lines(self) -> Table:
        """One group's cells."""
        (n_items, n_factors), items = self.pattern.shape, np.arange(len(self.pattern))
        parts = [
            cells(LOADING, 0, *np.nonzero(self.pattern)),
            cells(LOADING, 0, np.arange(n_items + 1), n_factors),
            cells(RESIDUAL, 0, items, items),
            cells(RESIDUAL, 0, *np.array(self.correlated, int).reshape(-1, 2).T),
            cells(PATH, 0, *np.tril_indices(n_factors, -1)),
            cells(PATH, 0, np.arange(n_factors), n_factors),
            cells(VARIANCE, 0, 0, np.arange(n_factors + 1)),
        ]
        return Table(*map(np.concatenate, zip(*parts, strict=True)))

    @cached_property
    def item_lines(self) -> Mask:
        """(kinds, items, lines): the cells that hold each item's loadings, intercept and residual variance."""
        lines, (n_items, constant) = self.lines, self.pattern.shape
        kinds = [
            (lines.matrix == LOADING) & (lines.column < constant),
            (lines.matrix == LOADING) & (lines.column == constant),
            (lines.matrix == RESIDUAL) & (lines.column == lines.row),
        ]
        return np.array(kinds)[:, None] & (lines.row == np.arange(n_items)[:, None])

    @cached_property
    def is_mean(self) -> Mask:
        """The lines of the factors' means."""
        return (self.lines.matrix == PATH) & (self.lines.column == self.pattern.shape[1])

    @cached_property
    def changes(self) -> Matrices:
        """For each line, matrices with a 1 in its cell."""
        lines, (items, factors) = self.lines, np.add(self.pattern.shape, 1)
        shapes = (items, items), (items, factors), (factors, factors), (1, factors)
        found = Matrices(*(np.zeros((len(lines.row), *shape)) for shape in shapes))
        for line, (matrix, row, column) in enumerate(zip(lines.matrix, lines.row, lines.column, strict=True)):
            found[matrix][line, row, column] = 1
        return found._replace(residuals=np.maximum(found.residuals, found.residuals.swapaxes(1, 2)))

    def structure(self, n_groups: int, is_equal: Mask, markers: Ints) -> Structure:
        """`is_equal` (kinds, items) marks what the groups share. The table runs group by group."""
        lines, (n_items, constant), groups = self.lines, self.pattern.shape, np.arange(n_groups)[:, None]
        is_shared = self.item_lines[is_equal].any(axis=0)
        labels = np.arange(len(lines.row)) + len(lines.row) * groups * ~is_shared
        is_one = (lines.matrix == LOADING) & (lines.row == np.append(markers, n_items).take(lines.column, mode="clip"))
        is_one |= (lines.matrix == VARIANCE) & (lines.column == constant)
        is_zero = self.is_mean & ((groups == 0) | ~is_equal[INTERCEPTS].any())
        columns = (
            lines.matrix,
            groups,
            lines.row,
            lines.column,
            1.0 - is_zero,
            np.where(is_one | is_zero, FIXED, labels),
        )
        table = Table(*(np.broadcast_to(own, labels.shape).ravel() for own in columns))
        return Structure(n_groups, n_items + 1, [table], self.bounded)

    def first_guess(self, moments: Floats) -> Matrices:
        """From each group's principal axes. The factors have a variance of 1."""
        (n_items, n_factors), covariances = self.pattern.shape, mean_and_covariance(moments)[1]
        variances, n_groups = covariances.diagonal(0, 1, 2), len(moments)
        correlations = covariances / np.sqrt(variances[:, :, None] * variances[:, None])
        loadings, paths = (
            np.zeros((n_groups, n_items + 1, n_factors + 1)),
            np.tile(np.eye(n_factors + 1), (n_groups, 1, 1)),
        )
        for factor, own in enumerate(self.pattern.T):
            values, vectors = np.linalg.eigh(correlations[:, own][:, :, own])
            common = np.maximum(values[:, -1] - values[:, :-1].mean(axis=1), 0.05)
            loadings[:, np.flatnonzero(own), factor] = vectors[:, :, -1] * np.sqrt(common[:, None] * variances[:, own])
        own, residuals = loadings[:, :-1, :-1], np.zeros_like(moments)
        unique = np.maximum(variances - (own**2).sum(axis=2), 0.1 * variances)
        residuals[:, range(n_items), range(n_items)] = unique
        for group, inverse in enumerate(np.linalg.pinv(own) if n_factors else ()):
            of_factors = inverse @ (covariances[group] - np.diag(unique[group])) @ inverse.T
            paths[group, :-1, :-1] = np.linalg.cholesky(well_conditioned(of_factors, 0.1))
        loadings[:, :, -1] = moments[:, :, -1]
        roots = paths.diagonal(0, 1, 2)[:, None]
        return Matrices(residuals, loadings, paths / roots, roots**2)

    def markers(self, guess: Matrices, is_wanted: Mask) -> Ints:
        """For each factor, the item whose loading is most surely not zero in any group; a wanted one if possible."""
        loadings = guess.loadings[:, :-1, :-1]
        signs = np.sign((loadings * loadings[0]).sum(axis=1, keepdims=True))
        least = np.abs(np.tanh(loadings * signs * np.sign(loadings[0]))).min(axis=0)
        is_apt = is_wanted & (self.pattern.sum(axis=1) == 1)
        return np.asarray(((1 + least + is_apt[:, None]) * self.pattern).argmax(axis=0))


def start_from(at: Matrices, structure: Structure, markers: Ints, has_means: bool) -> Floats:
    """The structure's parameters near another model's matrices."""
    units = np.append(at.loadings[:, markers, np.arange(len(markers))], np.ones((len(at.paths), 1)), axis=1)[:, None]
    units = np.where(np.abs(units) < 1e-3, 1e-3, units)
    loadings, paths = at.loadings / units, at.paths * units.swapaxes(1, 2) / units
    means = loadings @ paths[:, :, -1:]
    paths[:, :-1, -1:] = np.linalg.pinv(loadings[:, :, :-1]) @ (means - means[0]) if has_means else 0
    loadings[:, :, -1:] = means - loadings[:, :, :-1] @ paths[:, :-1, -1:]
    return structure.pack(at.residuals, loadings, paths, at.variances * units**2)
