"""What the fitting routine needs of a normal likelihood, whatever the layout of the data."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from scalegauge.arrays import Floats
from scalegauge.composite.structure import Structure
from scalegauge.numerics.blocks import even_blocks

# Maps a gradient by the structure's parameters, and the room down to their bounds, to a Fisher scoring step.
Scoring = Callable[[Floats, Floats | None], Floats]

LOG_TWO_PI = float(np.log(2 * np.pi))


class Metric(Protocol):
    """The expected information, or an approximation to it that is cheap to solve with."""

    @property
    def is_exact(self) -> bool: ...

    @property
    def mean_information(self) -> Floats:
        """(items, items). Always exact."""

    @property
    def is_degenerate(self) -> bool:
        """A cluster's covariance is all but singular: the likelihood is on its way to infinity."""

    def scoring(self, structure: Structure, parameters: Floats, semidefinite: bool = False) -> Scoring:
        """With `semidefinite`, steps keep the saturated outer levels positive semi-definite."""


class Evaluation(Protocol):
    """The log-likelihood, with all constants, at one mean vector and one matrix for each level."""

    @property
    def value(self) -> float: ...

    @property
    def mean_gradient(self) -> Floats:
        """(items,)"""

    @property
    def gradient(self) -> Floats:
        """(levels, items, items), symmetric: the value changes by sum(gradient * change)."""

    @property
    def determinant_gradient(self) -> Floats:
        """The part of `gradient` that comes from the log-determinant. Its derivative is the expected information."""

    @property
    def metric(self) -> Metric: ...

    def scores(self, means: Floats, matrices: Floats) -> Floats:
        """(independent units, k): each unit's derivative along k changes (k, items) and (k, levels, items, items)."""


class Likelihood(Protocol):
    def __call__(self, mean: Floats, matrices: Floats) -> Evaluation | None:
        """None where the matrices do not make a distribution."""


def quadratic_forms(rows: Floats, matrices: Floats) -> Floats:
    """(rows, k): row' matrix row, for k matrices."""
    forms = np.empty((len(matrices), len(rows)))
    for block in even_blocks(len(rows), 8 * rows.shape[1]):
        columns = np.ascontiguousarray(rows[block].T)
        for form, matrix in zip(forms, matrices, strict=True):
            np.einsum("ij,ij->j", matrix @ columns, columns, out=form[block])
    return forms.T
