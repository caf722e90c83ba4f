"""The structure of each model: saturated, independent, and one for each type of construct."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from scalegauge.arrays import Floats, Mask
from scalegauge.composite.structure import Factor, Structure

Construct = Literal["individual", "within", "shared", "shared-configural"]
BETWEEN, WITHIN = 0, -1


def saturated(n_levels: int, n_items: int) -> Structure:
    return Structure(np.ones((n_levels, n_items, n_items), bool))


def independent(n_levels: int, n_items: int, bounded: bool) -> Structure:
    """Uncorrelated items: the baseline of the CFI."""
    return Structure(np.tile(np.eye(n_items, dtype=bool), (n_levels, 1, 1)), bounded=bounded)


@dataclass(frozen=True)
class Model:
    """What the user assumes of the items.

    Attributes:
        equal_loadings: Loadings that are equal in the items' own units, on the scale of the fit; None to estimate them.
        correlated: (level, item, item) of each residual covariance.
    """

    n_levels: int
    n_items: int
    construct: Construct = "individual"
    nuisance_icc: float = 0.0
    bounded: bool = True
    equal_loadings: Floats | None = None
    correlated: Sequence[tuple[int, int, int]] = ()

    def structure(self) -> Structure:
        """The model of methods/sum-scores.md for this construct."""
        free, inner = self._residuals(), self.n_levels - 1
        if self.construct == "individual":
            factors = [self._factor(*range(self.n_levels))]
        elif self.construct == "within":
            free[:inner], factors = True, [self._factor(inner)]
        elif self.construct == "shared":
            free[inner], factors = True, [self._factor(BETWEEN)]
        else:
            ratio = self.nuisance_icc / (1 - self.nuisance_icc)
            nuisance = Factor((BETWEEN, inner), variances=(ratio, 1.0), is_true_score=False)
            factors = [self._factor(BETWEEN), nuisance]
        return Structure(free, factors, self.bounded)

    def free_loadings(self) -> Structure:
        """One factor at each level, each with loadings of its own (Geldhof, Preacher and Zyphur, 2014)."""
        return Structure(self._residuals(), [self._factor(level) for level in range(self.n_levels)], self.bounded)

    def _residuals(self) -> Mask:
        free = np.tile(np.eye(self.n_items, dtype=bool), (self.n_levels, 1, 1))
        for level, first, second in self.correlated:
            free[level, first, second] = free[level, second, first] = True
        return free

    def _factor(self, *levels: int) -> Factor:
        loadings_set_the_scale = self.equal_loadings is None and len(levels) == 1
        return Factor(levels, self.equal_loadings, (1.0,) if loadings_set_the_scale else None)
