"""The analysis of one observed outcome: its weights, its estimates, and what the weighting did."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.survey.design import Design, Domains
from scalegauge.survey.estimates import QUANTILE, SHARE, Estimate, Spread, pooled
from scalegauge.survey.nonresponse import WEIGHTED, Comparison, ResponseCells, compare_means, mean_comparison
from scalegauge.survey.observed import Statistic, estimate_observed
from scalegauge.survey.quantiles import Ordered, woodruff
from scalegauge.survey.raking import Margin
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
    cells: ResponseCells | None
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
        plan = Adjustments(self.outcome.responded, margins=self.margins, trim=self.trim)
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
        each = [compare_means(values, outcome.responded, cells.domains, self.design) for values in outcome.numbers]
        return mean_comparison(each)

    @property
    def is_pooled(self) -> bool:
        """Whether the overall mean's variance comes from Little and Vartivarian's formula."""
        return bool(self.comparison and self.comparison.pooled and not self.weighting.plan.constraints)

    @cached_property
    def blocks(self) -> list[Block]:
        outcome, blocks = self.outcome, list[Block]()
        versions = [outcome.statistics(version, self.totals) for version in range(outcome.versions)]
        for grouping, estimates in zip(self.groupings, self._pooled(versions, self.groupings), strict=True):
            if not blocks and self.comparison and self.is_pooled:
                variance = self.comparison.variances[[WEIGHTED]]
                estimates[0] = replace(estimates[0], spread=Spread.independent(variance))
            estimates += self._quantiles(grouping) if self.quantiles else []
            blocks.append(Block(grouping, estimates, grouping.domains.sums(self.weighting.final > 0)))
        return blocks

    def _pooled(self, versions: Iterable[Sequence[Statistic]], groupings: Sequence[Grouping]) -> list[list[Estimate]]:
        """For each grouping, each statistic's estimates over the plausible values."""
        domains = [each.domains for each in groupings]
        found = [estimate_observed(statistics, domains, self.design, self.weighting) for statistics in versions]
        return [[pooled(one) for one in zip(*each, strict=True)] for each in zip(*found, strict=True)]

    def _quantiles(self, grouping: Grouping) -> list[Estimate]:
        """Rubin's rules hold for the shares below a value, but not for quantiles, which jump between tied values."""
        ordered = Ordered(np.array(self.outcome.numbers), self.weighting.final, grouping.domains)
        versions = (
            [Statistic(f"{QUANTILE}{chance:g}", "share", ordered.below(chance, values)) for chance in self.quantiles]
            for values in self.outcome.numbers
        )
        shares = zip(self._pooled(versions, [grouping])[0], self.quantiles, strict=True)
        return [woodruff(share, ordered, chance, self.confidence) for share, chance in shares]
