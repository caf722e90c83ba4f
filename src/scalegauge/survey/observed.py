"""Means, standard deviations, shares and totals of an observed outcome."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.numerics.parallel import parallel_map
from scalegauge.survey.design import Design, Domains, ratio_or_zero
from scalegauge.survey.estimates import Estimate, Kind, Spread
from scalegauge.survey.linearise import Linearisation
from scalegauge.survey.replicates import Replicates
from scalegauge.survey.weighting import Weighting, adjust

REPLICATES_PER_TASK = 20


@dataclass(frozen=True)
class Statistic:
    """What to estimate. A non-respondent's value is ignored, but must be a number."""

    name: str
    kind: Kind
    values: Floats | Mask

    def value(self, weights: Floats, domains: Domains, units: Floats) -> Floats:
        """The statistic in each subgroup, which has `units` respondents in the full sample."""
        if self.kind == "total":
            return domains.sums(weights * self.values)
        if self.kind == "sd":
            return np.sqrt(self._variance(weights, domains, units))
        return domains.means(self.values, weights)

    def influence(self, weights: Floats, domains: Domains, units: Floats) -> Floats:
        """Each unit's influence on its own subgroup's statistic, at fixed weights."""
        if self.kind == "total":
            return weights * self.values
        terms = self._deviations(weights, domains)
        if self.kind == "sd":
            variance = self._variance(weights, domains, units)
            squares = terms**2 * domains.spread(ratio_or_zero(units, units - 1))
            terms = ratio_or_zero(squares - domains.spread(variance), domains.spread(2 * np.sqrt(variance)))
        return terms * ratio_or_zero(weights, domains.spread(domains.sums(weights)))

    def simple_variance(self, weights: Floats, domains: Domains, units: Floats) -> Floats | None:
        """The variance that a simple random sample of as many respondents would give."""
        if self.kind == "sd":
            return None
        of_mean = ratio_or_zero(self._variance(weights, domains, units), units)
        return of_mean * domains.sums(weights) ** 2 if self.kind == "total" else of_mean

    def _deviations(self, weights: Floats, domains: Domains) -> Floats:
        means = domains.spread(domains.means(self.values, weights))
        deviations = self.values - means
        # Equal values differ from their mean by rounding alone, which must not pass for variance.
        return np.where(np.abs(deviations) > 1e-13 * np.abs(means), deviations, 0)

    def _variance(self, weights: Floats, domains: Domains, units: Floats) -> Floats:
        squares = domains.means(self._deviations(weights, domains) ** 2, weights)
        return np.maximum(squares, 0) * ratio_or_zero(units, units - 1)


def estimate_observed(
    statistics: Sequence[Statistic], groupings: Sequence[Domains], design: Design, weighting: Weighting
) -> list[list[Estimate]]:
    """For each grouping, each statistic's estimates."""
    weights = weighting.final
    groupings = [domains.within(weights > 0) for domains in groupings]
    replicated = design.replicates and replicate_spreads(statistics, groupings, weighting, design.replicates)
    linear = Linearisation(replace(design, replicates=None), weighting)
    complete = (design.fractions == 1) & (weighting.response_chances == 1)
    results = []
    for number, domains in enumerate(groupings):
        units = domains.sums(weights > 0)
        known = domains.sums(~complete) == 0
        freedom = np.maximum(design.domain_freedom(domains), known)
        size = np.where(known, np.inf, effective_size(weights, domains))
        estimates = []
        for index, statistic in enumerate(statistics):
            influence = linear.influence(domains.fast_columns(statistic.influence(weights, domains, units)))
            if replicated:
                finite = linear.finite_spread(influence)
                spread = replicated[number][index] + finite if finite else replicated[number][index]
            else:
                spread = linear.spread(influence, domains)
            value, simple = statistic.value(weights, domains, units), statistic.simple_variance(weights, domains, units)
            estimates.append(Estimate(statistic.name, statistic.kind, value, spread, freedom, size, simple))
        results.append(estimates)
    return results


def effective_size(weights: Floats, domains: Domains) -> Floats:
    """Kish's number of equally weighted units that would be as precise."""
    relative = weights / weights.max()
    return ratio_or_zero(domains.sums(relative) ** 2, domains.sums(relative**2))


def replicate_spreads(
    statistics: Sequence[Statistic], groupings: Sequence[Domains], weighting: Weighting, replicates: Replicates
) -> list[list[Spread]]:
    """Repeat the weighting and the estimates in each replicate."""
    starts = range(0, len(replicates.scale), REPLICATES_PER_TASK)
    tasks = [replicates.factors[start : start + REPLICATES_PER_TASK] for start in starts]
    done = parallel_map(partial(_shifts, statistics, groupings, weighting, replicates.block), tasks, "Replicates")
    roots = np.sqrt(replicates.scale)[:, None]
    return [
        [Spread.of(roots * shifts) for shifts in np.concatenate([task[number] for task in done], axis=1)]
        for number in range(len(groupings))
    ]


def _shifts(
    statistics: Sequence[Statistic], groupings: Sequence[Domains], full: Weighting, block: Ints, factors: Floats
) -> list[Floats]:
    """For each grouping, statistics x replicates x subgroups: how far the replicate moves the estimate."""
    units = [domains.sums(full.final > 0) for domains in groupings]
    shifts: list[Floats] = [np.zeros((len(statistics), len(factors), domains.count)) for domains in groupings]
    centres = [
        [each.value(full.final, domains, sizes) for each in statistics]
        for domains, sizes in zip(groupings, units, strict=True)
    ]
    for replicate, row in enumerate(factors):
        weights = adjust(full.base, full.plan, row[block]).final
        for domains, sizes, centre, shift in zip(groupings, units, centres, shifts, strict=True):
            present = domains.sums(weights) != 0
            for index, each in enumerate(statistics):
                defined = present | (each.kind == "total")
                shift[index, replicate] = (each.value(weights, domains, sizes) - centre[index]) * defined
    return shifts
