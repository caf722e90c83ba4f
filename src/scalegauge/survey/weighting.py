"""From the design's weights to the final ones: non-response cells, then raking and trimming."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from scalegauge.arrays import Floats, Mask
from scalegauge.errors import InputError
from scalegauge.survey.design import Domains, ratio_or_zero
from scalegauge.survey.raking import Margin, Margins, combined, rake
from scalegauge.words import listing


@dataclass(frozen=True)
class Adjustments:
    """What is done to the design's weights."""

    responded: Mask
    cells: Domains | None = None
    cell_names: tuple[str, ...] = ()
    margins: Sequence[Margin] = ()
    trim: float | None = None  # the largest weight, as a multiple of the mean weight

    @property
    def replace_nonrespondents(self) -> bool:
        """Whether the respondents' weights come to stand for the others too."""
        return bool(self.cells or self.margins)

    @cached_property
    def constraints(self) -> Margins | None:
        """What the final weights must add up to."""
        return combined(len(self.responded), self.margins) if self.margins or self.trim else None


@dataclass(frozen=True)
class Weighting:
    """The weights after each adjustment."""

    plan: Adjustments
    base: Floats
    cell_factors: Floats  # for each unit
    final: Floats  # zero for a non-respondent
    capped: Mask

    @property
    def response_chances(self) -> Floats:
        """The chance of responding that the adjustments assume for each respondent."""
        if self.plan.cells:
            return ratio_or_zero(1, self.cell_factors)
        if self.plan.responded[self.base > 0].all():
            return np.ones(len(self.base))
        if self.plan.margins:
            return np.minimum(ratio_or_zero(self.base / self.base.sum(), self.final / self.final.sum()), 1)
        return np.full(len(self.base), np.average(self.plan.responded, weights=self.base))


def adjust(base: Floats, plan: Adjustments, multiplicity: Floats | None = None) -> Weighting:
    """Apply the plan to the sample, or to the replicate that counts each unit `multiplicity` times."""
    times = np.ones(len(base)) if multiplicity is None else multiplicity
    factors = _cell_factors(base * times, plan, plan.cells) if plan.cells else np.ones(len(base))
    weights: Floats = base * plan.responded * factors
    capped = np.zeros(len(base), bool)
    if (known := plan.constraints) and times @ weights > 0:
        total = known.total or times @ (base if plan.replace_nonrespondents else weights)
        cap = plan.trim / float(times @ (weights > 0)) if plan.trim else np.inf
        shares = rake(weights, times, known, cap)
        if shares is None:
            raise _margins_not_met(plan, in_replicate=multiplicity is not None)
        weights, capped = shares * total, shares >= cap
    return Weighting(plan, base, factors, weights * times, capped)


def _cell_factors(weights: Floats, plan: Adjustments, cells: Domains) -> Floats:
    sampled, responding = cells.sums(weights), cells.sums(weights * plan.responded)
    empty = np.flatnonzero((sampled > 0) & (responding <= 0))
    if len(empty):
        raise InputError(
            f"Some replicates leave no respondent in {listing(plan.cell_names[cell] for cell in empty)}, "
            "so the weights cannot be adjusted in them.\nMerge small cells, or use fewer --cells or --classes."
        )
    return cells.spread(ratio_or_zero(sampled, responding))


def _margins_not_met(plan: Adjustments, in_replicate: bool) -> InputError:
    where = " in one of the replicates" if in_replicate else ""
    capped = f" with no weight above {plan.trim:g} times the mean" if plan.trim else ""
    return InputError(
        f"No weights meet all the margins of --rake{capped}{where}: some combinations of levels have too few "
        f"respondents.\nMerge rare levels{', raise --trim,' if plan.trim else ''} or rake to fewer variables."
    )
