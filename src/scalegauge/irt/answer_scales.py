"""Which items plainly share an answer scale, although some of them never got its end categories."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from scalegauge.arrays import Floats

THIN = 10  # answers at an item's end, up to which the next category may be empty by chance
LEAST_SHARE = 0.25  # of the items must span a scale
MOST_STRETCH = 3  # times an item's own range


def shared_scales(ends: Floats, count: Callable[[int, float], int]) -> Floats:
    """(items, 2): the ends of each item's scale, from its lowest and highest answer and `count(item, answer)`.

    An item takes a wider scale of the others if its answers thin out before each end that they miss. One with three
    categories or more that misses only the bottom takes it in any case: scales that end alike also start alike, and
    screened samples lack the lowest answers. So a right-or-wrong item among ratings keeps a scale of its own.
    """
    n_items, found = Counter((low, high) for low, high in ends.tolist() if low == low), ends.copy()
    scales = [scale for scale, number in n_items.items() if number >= LEAST_SHARE * n_items.total()]
    for first, last in sorted(scales, key=lambda scale: (scale[1] - scale[0], scale)) if len(n_items) > 1 else ():
        low, high = ends.T
        inside = (low >= first) & (high <= last) & (high - low < last - first)
        for item in np.flatnonzero(inside & (last - first <= MOST_STRETCH * np.maximum(high - low, 1))).tolist():
            missed = ends[item][ends[item] != (first, last)]
            if (high[item] == last and high[item] - low[item] > 1) or all(count(item, end) <= THIN for end in missed):
                found[item] = first, last
    return found
