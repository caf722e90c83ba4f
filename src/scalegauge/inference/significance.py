"""P values: of chi-squares, and corrected for multiple tests."""

import numpy as np
from scipy.special import chdtrc

from scalegauge.arrays import Floats

SIGNIFICANCE = 0.05


def holm(p: Floats) -> Floats:
    """Holm's (1979) adjusted p values. NaN stays NaN, and does not count as a test."""
    order = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)), 1)
    return adjusted


def chi_square_p(chi_square: float, df: float, on_boundary: bool = False) -> float:
    """With one parameter on its boundary, as a variance of 0 is, df and df - 1 are equally likely."""
    p = chdtrc(df, chi_square)
    return float((p + (chdtrc(df - 1, chi_square) if df > 1 else chi_square == 0)) / 2 if on_boundary else p)
