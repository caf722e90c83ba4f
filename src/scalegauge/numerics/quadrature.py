"""Evenly spaced nodes for integrals over a latent trait.

For a smooth density the trapezoid rule's error falls faster than any power of the spacing: it is about 1e-7 when the
spacing is 1.1 standard deviations. Its leading term changes sign when the nodes move by half a step.
"""

from dataclasses import dataclass

import numpy as np

from scalegauge.arrays import Floats

SPACING_PER_SD = 1.1


@dataclass(frozen=True)
class Grid:
    low: float
    high: float
    spacing: float

    @property
    def nodes(self) -> Floats:
        half = int(np.ceil((self.high - self.low) / 2 / self.spacing))
        return (self.low + self.high) / 2 + self.spacing * np.arange(-half, half + 1)

    @property
    def check_nodes(self) -> Floats:
        """The midpoints, over a range a third wider. An integral that differs on these is off by about as much."""
        margin = (self.high - self.low) / 6
        return Grid(self.low - margin, self.high + margin, self.spacing).nodes + self.spacing / 2
