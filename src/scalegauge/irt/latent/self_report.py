"""Answers about oneself rest on a standing of their own, which differs from theta in level, slope and scatter.

    reported standing = theta + level + slope * (theta - centre) + Normal(0, scatter^2)

The mode's calibrated effect still applies, so a level and a slope of 0 are the calibration's model.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np

from scalegauge.arrays import Floats
from scalegauge.irt.latent.mixture import density_derivatives
from scalegauge.numerics.quadrature import Grid

LEAST_SCATTER = 0.1  # logits: less cannot be told from none, but needs a finer grid
SPACING = 1.25 * LEAST_SCATTER


@dataclass(frozen=True)
class SelfReport:
    """`excess` is the log of the scatter beyond the least."""

    level: float
    slope: float
    excess: float
    centre: float

    @property
    def scatter(self) -> float:
        return float(np.hypot(LEAST_SCATTER, np.exp(self.excess)))

    def expected(self, thetas: Floats) -> Floats:
        return thetas + self.level + self.slope * (thetas - self.centre)

    def grid(self, of_theta: Grid) -> Grid:
        ends, margin = self.expected(np.array([of_theta.low, of_theta.high])), 1 + 3 * self.scatter
        return Grid(ends.min() - margin, ends.max() + margin, min(max(SPACING, self.scatter / 2), of_theta.spacing))


class Kernel:
    """`mass` (standings, thetas): the distribution of the reported standing over its nodes, at each node of theta."""

    def __init__(self, link: SelfReport, thetas: Floats, standings: Floats) -> None:
        self._link, self._leverage = link, thetas - link.centre
        self._standard = (standings[:, None] - link.expected(thetas)) / link.scatter
        unit = (standings[1] - standings[0]) / (np.sqrt(2 * np.pi) * link.scatter)
        self.mass = unit * np.exp(-np.minimum(self._standard**2 / 2, 100))

    @cached_property
    def _derivatives(self) -> Floats:
        powers = list(accumulate([self._standard] * 4, np.multiply, initial=self.mass))
        return np.array(density_derivatives(powers, self._link.scatter, LEAST_SCATTER))

    def rates(self, heights: Floats) -> Floats:
        """(3, persons, thetas): the derivatives of `heights @ mass` by the level, the slope and the excess."""
        m, s = heights @ self._derivatives[:2]
        return np.array([m, m * self._leverage, s])

    def bends(self, heights: Floats, cofactors: Floats) -> Floats:
        """(3, 3, persons): the second derivatives, summed over theta with the weights `cofactors`."""
        powers = self._leverage ** np.arange(3)[:, None]
        mm, ms, ss = (powers @ (each * cofactors).T for each in heights @ self._derivatives[2:])
        return np.array([[mm[0], mm[1], ms[0]], [mm[1], mm[2], ms[1]], [ms[0], ms[1], ss[0]]])
