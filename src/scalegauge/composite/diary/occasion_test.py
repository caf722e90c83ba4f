"""A test of whether a quantity differs between occasions, which assumes only that persons are independent.

Each person's values are centred, and laid out as a vector over the occasions. If occasions do not differ, the vectors
of different persons are unrelated, and the sum of their inner products has mean zero whatever the autocorrelation.
Its variance and skewness are those under random changes of each person's sign, and a chi-square is matched to them.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from scalegauge.arrays import Floats, Ints
from scalegauge.composite.three_levels import tally

MOST_DF = 1e4  # the chi-square is then as good as normal


@dataclass(frozen=True)
class OccasionTest:
    chi_square: float
    df: float
    p: float


def occasion_test(values: Floats, person: Ints, occasion: Ints, coupling: Floats | None = None) -> OccasionTest | None:
    """None if too few persons vary at the same occasions.

    `coupling` (rows,) is the sum of a row's correlations with the other rows of its occasion under the hypothesis.
    """
    centred = values - (np.bincount(person, values) / np.maximum(np.bincount(person), 1))[person]
    vectors = tally(person, occasion, (person.max() + 1, occasion.max() + 1), centred)
    own = vectors.multiply(vectors).sum(axis=1)
    if vectors.shape[0] <= vectors.shape[1]:
        gram = (vectors @ vectors.T).toarray()
        through = own @ (gram**2).sum(axis=1)
    else:
        gram = (vectors.T @ vectors).toarray()
        through = np.vdot((vectors.T @ (vectors * own[:, None])).toarray(), gram)
    # The traces of the square and the cube of the persons' inner products, without their diagonal.
    second = np.vdot(gram, gram) - own @ own
    third = np.vdot(gram @ gram, gram) - 3 * through + 2 * (own**3).sum()
    if not second > 1e-9 * (own @ own):
        return None
    totals = vectors.sum(axis=0)
    excess = totals @ totals - own.sum() - (0 if coupling is None else coupling @ centred**2)
    df = min(second**3 / third**2, MOST_DF) if third > 0 else MOST_DF
    chi_square = max(df + excess * np.sqrt(df / second), 0.0)
    return OccasionTest(float(chi_square), float(df), float(chdtrc(df, chi_square)))
