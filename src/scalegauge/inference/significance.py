"""Corrections for multiple tests."""

import numpy as np

from scalegauge.arrays import Floats


def holm(p: Floats) -> Floats:
    """Holm's (1979) adjusted p values. NaN stays NaN, and does not count as a test."""
    order = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    adjusted = np.full(len(p), np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(len(order), 0, -1)), 1)
    return adjusted
