"""What a fit says of the items' covariances at each level, and the variances of sums that follow from them."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from scalegauge.arrays import Floats, Mask
from scalegauge.composite.coefficients import Variances, ratio
from scalegauge.composite.parameters import Matrices, Structure


class Covariances:
    """(levels, items, items): the `total`, the part of it that is `true` score, and that with any nuisance factor.

    Attributes:
        is_saturated: (levels,): where the model does not say what is true score, and `true` is zero.
        is_clipped: The matrices may give a sum a negative variance, which then counts as zero.
    """

    total: Floats
    true: Floats
    common: Floats
    is_saturated: Mask
    is_clipped = False

    def gradients(self, by_true: Floats, by_total: Floats) -> Floats:
        """(k, parameters), from k gradients by the two stacks of matrices. Further columns are by the thresholds."""
        raise NotImplementedError

    @property
    def errors(self) -> Floats:
        return self.total - self.true

    def variances(self, weights: Floats) -> Variances:
        """Of the composites with `weights` (items,) or (composites, items)."""
        return Variances(*(self.clipped(sum_variances(own, weights)) for own in (self.true, self.total)))

    def clipped(self, variances: Floats) -> Floats:
        return np.maximum(variances, 0) if self.is_clipped else variances


class Implied(Covariances):
    """Those of a structure. The true score is that of `factors`, or of all but the nuisance ones."""

    def __init__(self, structure: Structure, at: Matrices, total: Floats, factors: Mask | None = None) -> None:
        self.structure, self.at, self.total, self.is_saturated = structure, at, total, structure.is_saturated
        self.factors = structure.is_true_score if factors is None else factors
        self.true, self.common = structure.common(at, self.factors), total - at.residuals

    def gradients(self, by_true: Floats, by_total: Floats) -> Floats:
        pull_back = partial(self.structure.pull_back, self.at)
        return pull_back(by_total) + (pull_back(by_true, self.factors) if self.structure.n_factors else 0)


def sum_variances(matrices: Floats, weights: Floats) -> Floats:
    """(levels, ...)"""
    return np.vecdot(weights, weights @ matrices)


def alpha_variances(total: Floats, weights: Floats) -> Variances:
    """Alpha's true score is the one that equal covariances would imply."""
    variances, n_items = sum_variances(total, weights), np.count_nonzero(weights, axis=-1)
    return Variances(ratio((variances - total.diagonal(0, 1, 2) @ (weights**2).T) * n_items, n_items - 1.0), variances)


@dataclass(frozen=True)
class Linear:
    """k statistics, each the sum of the covariances' entries times coefficients (k, levels, items, items)."""

    covariances: Covariances
    by_true: Floats
    by_total: Floats

    @classmethod
    def at_each_level(cls, covariances: Covariances, total: Floats, true: Floats | None = None) -> "Linear":
        """A `Variances.stack()`. The coefficients `total` give both variances, unless `true` draws on the total too."""
        levels = np.eye(len(covariances.total))[:, :, None, None]
        own, nothing = levels * total, np.zeros((len(levels), *covariances.total.shape))
        of_true = (own, nothing) if true is None else (nothing, levels * true)
        return cls(covariances, np.concatenate([of_true[0], nothing]), np.concatenate([of_true[1], own]))

    @property
    def values(self) -> Floats:
        return self.covariances.clipped(self.unclipped)

    @cached_property
    def unclipped(self) -> Floats:
        by_true, by_total = (own.reshape(len(own), -1) for own in (self.by_true, self.by_total))
        return by_true @ self.covariances.true.ravel() + by_total @ self.covariances.total.ravel()

    def gradients(self) -> Floats:
        return self.covariances.gradients(self.by_true, self.by_total)


def omega(covariances: Covariances, weights: Floats) -> Linear:
    return Linear.at_each_level(covariances, np.outer(weights, weights))


def alpha(covariances: Covariances, weights: Floats) -> Linear:
    products, n_items = np.outer(weights, weights), np.count_nonzero(weights)
    return Linear.at_each_level(
        covariances, products, (products - np.diag(weights**2)) * n_items / max(int(n_items) - 1, 1)
    )


def best_sum(covariances: Covariances, weights: Floats) -> Linear:
    """The most reliable composite of one factor at one level, whatever `weights` are. Its omega is coefficient H."""
    loadings = covariances.true[0, covariances.true[0].diagonal().argmax()]
    # Least squares, since two items without error make the matrix singular.
    best = np.linalg.lstsq(covariances.total[0], loadings)[0] if loadings.any() else weights
    return omega(covariances, best / np.abs(best).max())
