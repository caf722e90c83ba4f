"""Draws that allow for answers that are not normal.

The normal likelihood misjudges the error of the sum score's mean squares when the answers are skewed or heavy-tailed.
Where the sandwich finds more error than the model, the excess passes into the posterior as any error of the data does:
fully under a weak prior, and hardly at all under a strong one (compare Müller, 2013).
"""

import numpy as np
from scipy.special import ndtri

from scalegauge.arrays import Floats
from scalegauge.composite.bayes.density import Density, Levels
from scalegauge.composite.influence import whitening
from scalegauge.composite.layouts import Anova
from scalegauge.composite.targets import Target
from scalegauge.composite.uncertainty import SamplingDistribution, influences, sampling_distribution
from scalegauge.numerics.blocks import even_blocks


def widened(density: Density, coordinates: Floats, target: Target, anova: Anova, seed: int) -> Floats:
    """The draws (draws, coordinates), stretched about their mean along the mean squares of the target's composite."""
    statistic, structure, stacks = target.composite(target.point), density.structure, []
    for block in even_blocks(len(coordinates), target.point.matrices.size):
        levels = Levels(density, coordinates[block])
        true = structure.common(levels.at, structure.is_true_score)
        stacks.append(np.tensordot(true, statistic.by_true.T, ((1, 2, 3), (2, 1, 0))))
        stacks[-1] += np.tensordot(levels.matrices, statistic.by_total.T, ((1, 2, 3), (2, 1, 0)))
    to_squares, _ = anova.to_and_from_squares
    squares = np.concatenate(stacks) @ to_squares.T
    to_logs, logs = to_squares / np.median(squares, axis=0)[:, None], np.log(squares)
    (found,) = influences(target.point, [statistic], anova.design_effect)
    robust = _of_logs(sampling_distribution(statistic.values, found, anova, seed), to_squares)
    # Axes on which the model's error is 1, and the sandwich's is uncorrelated.
    unit = whitening(to_logs @ found.model_vcov @ to_logs.T)
    inflation, axes = np.linalg.eigh(unit @ robust @ unit.T)
    # Principal components of the draws there. Their SDs, at most 1, are how far the data decide each.
    components, lengths, turn = np.linalg.svd((logs - logs.mean(axis=0)) @ unit.T @ axes, full_matrices=False)
    passed = np.minimum(lengths / np.sqrt(len(logs)), 1)[:, None] * turn
    added, directions = np.linalg.eigh(passed * np.maximum(inflation - 1, 0) @ passed.T)
    components = components @ directions
    return coordinates + components * (np.sqrt(1 + added) - 1) @ (components.T @ coordinates)


def _of_logs(distribution: SamplingDistribution, to_squares: Floats) -> Floats:
    """The log mean squares' covariance. Its SDs come from the 95% limits, which allow for the sandwich's noise."""
    vcov = to_squares @ distribution.vcov @ to_squares.T
    lower, upper = np.quantile(to_squares @ distribution.draws.stack(), [0.025, 0.975], axis=1)
    errors = -np.log(np.clip(lower / upper, 1e-2, 1)) / (2 * ndtri(0.975))
    scales = errors / np.sqrt(np.maximum(vcov.diagonal(), 1e-300))
    return vcov * np.outer(scales, scales)
