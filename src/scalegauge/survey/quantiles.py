"""Quantiles of an observed outcome, with Woodruff's intervals."""

from dataclasses import replace

import numpy as np
from scipy.special import stdtrit

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.survey.design import Domains, ratio_or_zero
from scalegauge.survey.estimates import Estimate

ROUNDING = 1e-10  # of a sum of shares


class Ordered:
    """An outcome's weighted distribution in each subgroup, over all its plausible values (versions, units)."""

    def __init__(self, versions: Floats, weights: Floats, domains: Domains) -> None:
        self._domains = domains = domains.within(weights > 0)
        shares = ratio_or_zero(weights, len(versions) * domains.spread(domains.sums(weights)))
        order = np.lexsort((versions.ravel(), np.tile(domains.codes, len(versions))))
        units = order % len(weights)
        self._values, self._reached = versions.ravel()[order], np.append(0, np.cumsum(shares[units]))
        self._edges = np.searchsorted(domains.codes[units], np.arange(domains.count + 1))
        self._alone = [Ordered(each[None], weights, domains) for each in versions] if len(versions) > 1 else []

    def estimate(self, chance: float) -> Floats:
        """The mean over the plausible values, as the surveys publish it."""
        return np.mean([each.quantiles(chance) for each in self._alone or [self]], axis=0)

    def quantiles(self, chances: Floats | float, groups: Ints | slice = slice(None)) -> Floats:
        """For each of the `groups`: the least value at or below which that share of the weight lies."""
        first, stop = self._edges[:-1][groups], self._edges[1:][groups]
        places = np.searchsorted(self._reached, self._reached[first] + chances - ROUNDING) - 1
        return self._values[np.minimum(np.maximum(places, first), stop - 1)]

    def below(self, chance: float, values: Floats) -> Mask:
        """The units at or below their subgroup's quantile, less its highest value: a share of 1 shows no error."""
        cut, highest = (self._domains.spread(self.quantiles(each)) for each in (chance, 1))
        return (values <= cut) & (values < highest)


def woodruff(below: Estimate, ordered: Ordered, chance: float, confidence: float) -> Estimate:
    """From the share `below` the quantile, whose interval is read off the distribution."""
    critical = stdtrit(np.maximum(below.freedom, 1), (1 + confidence) / 2)
    # Ties can put that share far from the chance. The chance then takes its place, with the same design effect.
    at_chance = below.se * np.sqrt(ratio_or_zero(chance * (1 - chance), below.value * (1 - below.value)))
    is_near = (below.value > chance - ROUNDING) & (below.value - chance <= critical * below.se)
    centre, se = np.where(is_near, below.value, chance), np.nan_to_num(np.where(is_near, below.se, at_chance))
    lower, upper = (ordered.quantiles(centre + side * critical * se) + 0 * below.se for side in (-1, 1))
    spread = below.spread.scaled(ratio_or_zero(np.nan_to_num(upper - lower) / 2, critical * np.nan_to_num(below.se)))

    def limit_at(groups: Ints, criticals: Floats) -> Floats:
        """Blank where the data end before it."""
        chances = chance + criticals * at_chance[groups]
        return np.where((chances > 0) & (chances < 1), ordered.quantiles(chances, groups), np.nan)

    found = replace(below, kind="mean", value=ordered.estimate(chance), spread=spread, simple_variance=None)
    return replace(found, limits=(lower, upper), limit_at=limit_at)
