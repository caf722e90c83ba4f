"""The covariance of a fit's estimates: from the information, or from a sandwich over sampled units."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.special import stdtr

from scalegauge.arrays import Floats, Ints
from scalegauge.inference.sandwich import Sampling, small_sample_sandwich
from scalegauge.irt.design import Design
from scalegauge.irt.likelihood import Evaluation
from scalegauge.numerics.blocks import even_blocks
from scalegauge.numerics.matrices import Matrix


@dataclass(frozen=True)
class Covariance:
    """Of the flat vector, kept as that of the free parameters: the `inverse` information, or else the `sandwich`."""

    design: Design
    inverse: Floats
    sandwich: Floats | None = None
    sampling: Sampling | None = None
    design_effects: Floats | None = None  # (2, free), of a halo: the diagonals of information @ sandwich and its square

    @property
    def free(self) -> Floats:
        return self.inverse if self.sandwich is None else self.sandwich

    @property
    def df(self) -> float:
        """The degrees of freedom of t tests."""
        return np.inf if self.sampling is None else self.sampling.degrees_of_freedom

    def p_values(self, z: Floats) -> Floats:
        return 2 * stdtr(self.df, -np.abs(z))

    def over(self, sampling: Sampling | None, evaluation: Evaluation) -> "Covariance":
        """The sandwich over these sampling units, if there are any."""
        if sampling is None:
            return self
        influences = evaluation.scores(self.design.matrix) @ self.inverse
        found = sandwich(influences, evaluation.sample.responses.weights, sampling, self.inverse)
        return replace(self, sandwich=found, sampling=sampling)

    def of(self, jacobian: Matrix) -> Floats:
        """The covariance of the functions whose derivatives by the flat vector are the rows of `jacobian`."""
        return self._of_free(jacobian @ self.design.matrix)

    def among(self, places: Ints) -> Floats:
        return self._of_free(self.design.matrix[places])

    def _of_free(self, rows: Matrix) -> Floats:
        return rows @ (rows @ self.free).T

    def errors(self, jacobian: Matrix | None = None) -> Floats:
        """Their standard errors; without a Jacobian, those of the flat vector itself."""
        rows = self.design.matrix if jacobian is None else sparse.csr_array(jacobian @ self.design.matrix)
        variances = np.zeros(rows.shape[0])
        for block in even_blocks(rows.shape[0], len(self.free) // 16):
            own = rows[block] if block.start or block.stop < len(variances) else rows
            row = np.repeat(np.arange(own.shape[0]), np.diff(own.indptr))
            variances[block] = np.bincount(row, own.data * (own @ self.free)[row, own.indices], own.shape[0])
        return np.sqrt(np.maximum(variances, 0))


def sandwich(influences: Floats, weights: Floats | None, sampling: Sampling, model: Floats) -> Floats:
    """The covariance of estimates on which the persons have these unweighted `influences` (persons, k).

    A PSU's leverage is its share of the weights. `model` is the covariance that the model itself gives.
    """
    deviations = sampling.deviations(influences if weights is None else influences * weights[:, None])
    shares = np.bincount(sampling.psu, weights, len(deviations))
    # The deviations have been stretched for the loss of their mean, which the leverage allows for too.
    deviations *= np.sqrt(1 - 1 / len(deviations))
    return small_sample_sandwich(deviations, (shares / shares.sum())[:, None], model)[0]
