"""What a test of fit shows by chance when a level has few units for its parameters.

A level with t parameters is taken to behave as a free covariance matrix of the order q that has as many,
q (q + 1) / 2 = t (Swain, 1975). For that matrix the expectations under normality are known.
"""

import numpy as np
from scipy.special import gammaln

from scalegauge.arrays import Floats
from scalegauge.composite.parameters import Structure

MANY_UNITS = 1e5  # beyond this the log-gammas' rounding exceeds what is left to correct


def by_chance(structure: Structure, df: Floats) -> Floats:
    """The mean likelihood ratio of a true model against the truth, and its mean effective number of parameters.

    Both tend to the number of parameters. `df` holds each level's degrees of freedom.
    """
    counts = structure.n_free_by_level
    order = (np.sqrt(1 + 8 * counts) - 1) / 2
    units = np.clip(df, order + 0.5, MANY_UNITS) + 1
    # A Wishart's mean log-determinant, with an integral for its sum of digammas, since the order need not be whole.
    digammas = 2 * (gammaln((units - 0.5) / 2) - gammaln((units - 0.5 - order) / 2))
    ratio = units * (order * np.log(units / 2) - digammas) - order
    # Mardia's (1974) mean kurtosis. The inner levels' scores are centred over the outermost units, too.
    effective = counts.sum() - (order * (order + 2) / (units + 1)).sum() - counts[1:].sum() / units[0]
    return np.array([ratio.sum(), effective])
