"""Reliability of designs that have not been run: other numbers of items, cluster sizes and ICCs."""

from dataclasses import dataclass, replace

import numpy as np

from scalegauge.arrays import Floats, Ints
from scalegauge.composite.coefficients import Variances, ratio, variances_at
from scalegauge.composite.constructs import BETWEEN, WITHIN
from scalegauge.composite.fitting import Point


@dataclass(frozen=True)
class Components:
    """(levels,): the parts of the variance of a sum of `n_items` items.

    The `common` part, of which `true` is some or all, grows with the square of the number of items. The `unique` part
    grows with the number itself. Added items are taken to be like the average present one.
    """

    true: Floats
    common: Floats
    unique: Floats
    n_items: int

    @classmethod
    def of(cls, fit: Point, saturated: Point, weights: Floats) -> "Components":
        variances = variances_at(fit, weights)
        common = weights @ fit.structure.common(fit.own) @ weights
        by_covariances = variances_at(saturated, weights)
        for level in fit.structure.saturated:
            common[level] = variances.total[level] - (by_covariances.total - by_covariances.true)[level]
        return cls(variances.true, common, variances.total - common, len(weights))

    def variances(self, n_items: Ints | float) -> Variances:
        """(levels, ...) for sums of `n_items` items, up to a factor that no coefficient depends on."""
        growth = np.asarray(n_items) / self.n_items
        unique = np.multiply.outer(self.unique, np.ones_like(growth))
        return Variances(np.multiply.outer(self.true, growth), np.multiply.outer(self.common, growth) + unique)

    @property
    def icc(self) -> float:
        return float(ratio(self.common[BETWEEN], self.common.sum()))

    def with_icc(self, icc: float, has_true_score: tuple[bool, bool]) -> "Components":
        """The same common variance, divided between the two levels in another way."""
        common = self.common.sum() * np.array([icc, 1 - icc])
        share = np.where(self.common > 0, ratio(self.true, self.common), has_true_score)
        return replace(self, true=common * share, common=common)


def size_needed(variances: Variances, target: float) -> Floats:
    """The least cluster size at which the means reach `target`; NaN where none does."""
    room = variances.true[BETWEEN] / target - variances.total[BETWEEN]
    return np.maximum(np.ceil(ratio(variances.total[WITHIN], np.maximum(room, 0)) - 1e-9), 1)


def items_needed(components: Components, true: Floats, error: Floats, target: float) -> float:
    """The fewest items at which a score reaches `target`; NaN if none do.

    `true` and `error` (levels,) are how much of each level enters the score's true and its total variance.
    """
    room = true @ components.true / target - error @ components.common
    if room <= 0:
        return np.nan
    return float(np.maximum(np.ceil(components.n_items * (error @ components.unique) / room - 1e-9), 1))
