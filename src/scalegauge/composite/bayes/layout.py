"""A fitted structure, restated as what the priors are about: variances, directions of loadings, and correlations."""

from dataclasses import replace

import numpy as np

from scalegauge.arrays import Floats, Mask
from scalegauge.composite.bayes.settings import Priors
from scalegauge.composite.fitting import Point
from scalegauge.composite.sample import well_conditioned
from scalegauge.composite.structure import Structure


def falls_into_blocks(free: Mask) -> bool:
    """Whether two items that may correlate with a third may always correlate with each other."""
    return bool(((free @ free) == free).all())


class Layout:
    """Every factor of `structure` has loadings with a mean square of 1, and its variances carry its size.

    The variances are the diagonals of the free entries, level by level, then the factors'. A factor whose variances
    were fixed in a ratio has a single one.

    Attributes:
        spreading: (parameters, variances): how much of each variance each parameter of `structure` is.
        level: (variances,): the level whose prior each has.
        directions: For each factor with estimated loadings, its number and its variances' places.
        variances, loadings, correlations: The fit's own values, made admissible.
    """

    def __init__(self, fit: Point) -> None:
        given = fit.structure
        values = given.factor_values(fit.own)
        sizes = [np.mean(loadings**2) for loadings, _ in values]
        self.loadings = [
            loadings / np.sqrt(size) if size > 0 else np.ones(given.n_items)
            for (loadings, _), size in zip(values, sizes, strict=True)
        ]
        factors = [
            replace(factor, loadings=None if factor.loadings is None else loadings, variances=None)
            for factor, loadings in zip(given.factors, self.loadings, strict=True)
        ]
        self.structure = structure = Structure(given.free, factors)
        is_diagonal = structure.row == structure.column
        self.pairs = np.flatnonzero(~is_diagonal)
        self.pair_places = structure.level[self.pairs], structure.row[self.pairs], structure.column[self.pairs]
        self.n_residuals = structure.n_levels * structure.n_items

        entries = given.entries(fit.own)
        variances, levels = list(entries.diagonal(0, 1, 2).ravel()), list(structure.level[is_diagonal])
        columns = [np.arange(structure.size) == place for place in np.flatnonzero(is_diagonal)]
        self.directions: dict[int, slice] = {}
        for number, (factor, (_, own), size) in enumerate(zip(given.factors, values, sizes, strict=True)):
            start, first = structure.loading_places(number).stop, len(variances)
            for ratios in np.eye(len(own)) if factor.variances is None else [own / own.max()]:
                columns.append(np.zeros(structure.size))
                columns[-1][start : start + len(own)] = ratios
                variances.append(own[ratios.argmax()] * size)
                levels.append(factor.levels[ratios.argmax()])
            if factor.loadings is None:
                self.directions[number] = slice(first, len(variances))
        self.spreading, self.level = np.array(columns, float).T, np.array(levels)
        self.variances = np.maximum(variances, 0)
        self.correlations = np.array([_correlations(matrix) for matrix in entries])

    def prior_scales(self, priors: Priors) -> Floats:
        is_residual = np.arange(len(self.level)) < self.n_residuals
        return np.where(is_residual, priors.residual[self.level], priors.factor[self.level])

    def covariances(self, variances: Floats, correlations: Floats) -> tuple[Floats, Floats]:
        """For the free pairs of items: their covariances, and the products of their standard deviations."""
        level, row, column = self.pair_places
        deviations = np.sqrt(variances[: self.n_residuals]).reshape(self.structure.n_levels, -1)
        products = deviations[level, row] * deviations[level, column]
        return products * correlations[level, row, column], products

    def parameters(self, variances: Floats, loadings: dict[int, Floats], correlations: Floats | None) -> Floats:
        """The parameters of `structure`. `loadings` has an entry for each of the `directions`."""
        parameters = self.spreading @ variances
        for number, own in loadings.items():
            parameters[self.structure.loading_places(number)] = own
        if correlations is not None:
            parameters[self.pairs] = self.covariances(variances, correlations)[0]
        return parameters


def _correlations(covariance: Floats) -> Floats:
    deviations = np.sqrt(np.maximum(covariance.diagonal(), 1e-10))
    correlations = np.clip(covariance / np.outer(deviations, deviations), -1, 1)
    np.fill_diagonal(correlations, 1)
    correlations = well_conditioned(correlations, 0.02)
    return correlations / np.sqrt(np.outer(correlations.diagonal(), correlations.diagonal()))
