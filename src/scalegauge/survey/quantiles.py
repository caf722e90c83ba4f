"""Quantiles of an observed outcome, with Woodruff's intervals."""

from dataclasses import replace

import numpy as np
from scipy.special import stdtrit

from scalegauge.arrays import Floats
from scalegauge.survey.design import Domains, ratio_or_zero
from scalegauge.survey.estimates import Estimate


class Ordered:
    """An outcome's weighted distribution in each subgroup."""

    def __init__(self, values: Floats, weights: Floats, domains: Domains) -> None:
        domains = domains.within(weights > 0)
        order = np.lexsort((values, domains.codes))
        shares = ratio_or_zero(weights, domains.spread(domains.sums(weights)))[order]
        self._values, self._reached = values[order], np.append(0, np.cumsum(shares))
        self._edges = np.searchsorted(domains.codes[order], np.arange(domains.count + 1))

    def quantiles(self, chances: Floats | float) -> Floats:
        """(subgroups,): the least value at or below which that share of the weight lies."""
        first, stop = self._edges[:-1], self._edges[1:]
        places = np.searchsorted(self._reached, self._reached[first] + chances - 1e-10) - 1
        return self._values[np.minimum(np.maximum(places, first), stop - 1)]


def woodruff(below: Estimate, ordered: Ordered, chance: float, confidence: float) -> Estimate:
    """From the share at or `below` the quantile, whose interval is read off the distribution."""
    critical = stdtrit(np.maximum(below.freedom, 1), (1 + confidence) / 2)
    margin = critical * np.nan_to_num(below.se)
    # Many ties can put that share far above the chance, and the interval would then miss the values below.
    centre = np.where(below.value - chance > margin, chance, below.value)
    lower, upper = (ordered.quantiles(centre + side * margin) + 0 * below.se for side in (-1, 1))
    spread = below.spread.scaled(ratio_or_zero(np.nan_to_num(upper - lower) / 2, margin))
    value = ordered.quantiles(chance)
    return replace(below, kind="mean", value=value, spread=spread, simple_variance=None, limits=(lower, upper))
