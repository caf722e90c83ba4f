"""The analysis of one observed outcome: its weights, its estimates, and what the weighting did."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.survey.design import Design, Domains
from scalegauge.survey.estimates import QUANTILE, SHARE, Estimate, Spread, pooled
from scalegauge.survey.nonresponse import Comparison, compare_means, mean_comparison
from scalegauge.survey.observed import Statistic, estimate_observed
from scalegauge.survey.quantiles import Ordered, woodruff
from scalegauge.survey.raking import Margin, combined
from scalegauge.survey.subgroups import Block, Grouping
from scalegauge.survey.weighting import Adjustments, Weighting, adjust


@dataclass(frozen=True)
class Outcome:
    """One outcome. Its values are zero for non-respondents, and have one array for each plausible value."""

    name: str
    responded: Mask
    numbers: list[Floats]  # empty for categories
    levels: list[Ints]  # empty without categories or cut points
    labels: list[str]

    @property
    def versions(self) -> int:
        return max(len(self.numbers), len(self.levels))

    def statistics(self, version: int, totals: bool) -> list[Statistic]:
        found = []
        if self.numbers:
            values = self.numbers[version]
            binary = all(((each == 0) | (each == 1)).all() for each in self.numbers)
            found += [Statistic("mean", "share" if binary else "mean", values)]
            found += [Statistic("sd", "sd", values)] * (not binary) + [Statistic("total", "total", values)] * totals
        members = {label: self.levels[version] == level for level, label in enumerate(self.labels)}
        found += [Statistic(SHARE + label, "share", member) for label, member in members.items()]
        return found + [Statistic(f"total={label}", "total", member) for label, member in members.items() if totals]


@dataclass(frozen=True)
class ObservedAnalysis:
    """The first grouping is the population or subpopulation as a whole. `totals`: the weights count the population."""

    outcome: Outcome
    design: Design
    groupings: Sequence[Grouping]
    cells: Grouping | None
    margins: Sequence[Margin]
    trim: float | None
    totals: bool
    quantiles: Sequence[float]
    confidence: float

    @property
    def inside(self) -> Mask:
        return self.groupings[0].domains.codes == 0

    @cached_property
    def weighting(self) -> Weighting:
        plan = Adjustments(self.outcome.responded, margins=combined(self.margins), trim=self.trim)
        if self.cells:
            plan = replace(plan, cells=self.cells.domains, cell_names=self.cells.names)
        elif (self.design.layout.fraction == 1).all() and not self.margins:
            # All of a census's error is in who responded. One cell makes that count.
            plan = replace(plan, cells=Domains.whole(len(plan.responded)), cell_names=("all",))
        return adjust(self.design.weights, plan)

    @property
    def response_rate(self) -> float:
        return float(np.average(self.outcome.responded, weights=self.design.weights * self.inside))

    @cached_property
    def comparison(self) -> Comparison | None:
        """Of the means with and without the cells' weights."""
        outcome, cells = self.outcome, self.cells
        if not cells or not outcome.numbers or not self.inside[self.design.weights > 0].all():
            return None
        return mean_comparison(
            [compare_means(values, outcome.responded, cells.domains, self.design) for values in outcome.numbers]
        )

    @property
    def is_pooled(self) -> bool:
        """Whether the overall mean's variance comes from Little and Vartivarian's formula."""
        return bool(self.comparison and self.comparison.pooled and not self.weighting.plan.constraints)

    @cached_property
    def blocks(self) -> list[Block]:
        versions, blocks = [self._estimates(version) for version in range(self.outcome.versions)], list[Block]()
        for grouping, *each in zip(self.groupings, *versions, strict=True):
            estimates = [pooled(one) for one in zip(*each, strict=True)]
            if not blocks and self.comparison and self.is_pooled:
                variance = np.array([self.comparison.weighted_variance])
                estimates[0] = replace(estimates[0], spread=Spread.independent(variance))
            blocks.append(Block(grouping, estimates, grouping.domains.sums(self.weighting.final > 0)))
        return blocks

    def _estimates(self, version: int) -> list[list[Estimate]]:
        groupings = [each.domains for each in self.groupings]
        found = estimate_observed(self.outcome.statistics(version, self.totals), groupings, self.design, self.weighting)
        for estimates, domains in zip(found, groupings if self.quantiles else (), strict=False):
            estimates += self._quantiles(self.outcome.numbers[version], domains)
        return found

    def _quantiles(self, values: Floats, domains: Domains) -> list[Estimate]:
        ordered = Ordered(values, self.weighting.final, domains)
        below = [Statistic(f"{QUANTILE}{chance:g}", "share", ordered.below(chance)) for chance in self.quantiles]
        shares = zip(estimate_observed(below, [domains], self.design, self.weighting)[0], self.quantiles, strict=True)
        return [woodruff(share, ordered, chance, self.confidence) for share, chance in shares]
