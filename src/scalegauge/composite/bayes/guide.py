"""The posterior as the sampler sees it: decorrelated, and with a cheap stand-in to guide the trajectories."""

import numpy as np

from scalegauge.arrays import Floats
from scalegauge.composite.bayes.density import NUDGE, Density, Levels, Position
from scalegauge.composite.likelihoods.contrasts import Wishart
from scalegauge.numerics.blocks import even_blocks

REACH = 2.5  # posterior SDs, beyond which the quadratic levels off for all but the means, and leaves the tails alone


class Whitened:
    """Functions of points z (chains, coordinates), where the density's own coordinates are mode + root z.

    The guide has the true priors, and the likelihood of the analysis of variance in `stand_in`, which costs nothing
    for each row. A quadratic gives it the posterior's own gradient and curvature at the mode.
    """

    def __init__(self, density: Density, stand_in: Wishart) -> None:
        self.density, self.stand_in, mode = density, stand_in, density.mode()
        values, vectors = mode.axes()
        # The symmetric root keeps each axis close to one coordinate, so the sampler can still tune their scales.
        self.mode, self.root = mode.coordinates, (vectors / np.sqrt(values)) @ vectors.T
        gradient, nudged = self._rough(self.mode[None])[1][0], self.mode + NUDGE * np.eye(len(self.mode))
        moved = [self._rough(nudged[block])[1] for block in even_blocks(len(nudged), stand_in.squares.size)]
        differences = (np.concatenate(moved) - gradient) / NUDGE
        self._fading = (np.arange(len(self.mode)) >= len(density.centre)) / REACH**2
        self._slope = (mode.gradient - gradient) @ self.root
        self._bend = self.root @ (mode.hessian - (differences + differences.T) / 2) @ self.root

    def coordinates(self, points: Floats) -> Floats:
        return self.mode + points @ self.root

    def _rough(self, coordinates: Floats) -> tuple[Floats, Floats]:
        levels, df, mixes = Levels(self.density, coordinates), self.stand_in.contrasts.df, self.stand_in.contrasts.mixes
        shape = levels.matrices.shape
        covariances = (mixes @ levels.matrices.reshape(*shape[:2], -1)).reshape(shape)
        precisions = np.linalg.inv(covariances)
        ratios = precisions @ self.stand_in.squares
        values = (np.linalg.slogdet(covariances)[1] + np.einsum("ncaa->nc", ratios)) @ df / -2
        by_matrices = (mixes.T * (df / 2)) @ (ratios @ precisions - precisions).reshape(*shape[:2], -1)
        return values + levels.log_prior, levels.back(np.zeros(shape[::3]), by_matrices.reshape(shape))

    def guide(self, points: Floats) -> tuple[Floats, Floats]:
        """Its values and gradients."""
        (values, gradients), damping = self._rough(self.coordinates(points)), (1 + self._fading * points**2) ** -0.5
        bent = (damped := points * damping) @ self._bend
        values += np.vecdot(damped, self._slope + bent / 2)
        return values, gradients @ self.root + (self._slope + bent) * damping**3

    def exact(self, points: Floats) -> tuple[Floats, Floats]:
        """The same of the posterior itself."""
        positions = [Position(self.density, each) for each in self.coordinates(points)]
        return np.array([each.value for each in positions]), np.array([each.gradient for each in positions]) @ self.root

    def values(self, points: Floats) -> Floats:
        return np.array([Position(self.density, each).value for each in self.coordinates(points)])
