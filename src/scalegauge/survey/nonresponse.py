"""Weighting cells (Little and Vartivarian, 2005): what the adjustment did, and whether it helped."""

from dataclasses import astuple, dataclass, replace

import numpy as np

from scalegauge.arrays import Floats, Mask
from scalegauge.survey.design import Design, Domains, ratio_or_zero
from scalegauge.survey.linearise import Influence, Linearisation
from scalegauge.survey.observed import Statistic
from scalegauge.survey.subgroups import Grouping
from scalegauge.survey.weighting import Adjustments, adjust

PLAIN, IMPLIED, WEIGHTED, DIFFERENCE = range(4)
POOLING_SHORTFALL = 1.05  # how far the linearised standard error may exceed the pooled one before it takes its place


@dataclass(frozen=True)
class ResponseCells(Grouping):
    """With how they were made, and what is doubtful in them."""

    description: str
    cautions: list[str]
    propensities: Floats | None


@dataclass(frozen=True)
class Cells:
    """The weighting cells. Shares use the design's weights."""

    sampled: Floats  # counts
    respondents: Floats
    sample_shares: Floats
    respondent_shares: Floats
    response_rates: Floats

    @property
    def weights(self) -> Floats:
        """Each cell's non-response weight, with a mean of 1 over the respondents."""
        return ratio_or_zero(self.sample_shares, self.respondent_shares)

    @property
    def kish_l(self) -> float:
        """The variance of the non-response weights."""
        return float(self.respondent_shares @ (self.weights - 1) ** 2)


def describe_cells(weights: Floats, responded: Mask, cells: Domains) -> Cells:
    sampled, responding = cells.sums(weights), cells.sums(weights * responded)
    return Cells(
        cells.sums(weights > 0),
        cells.sums((weights > 0) & responded),
        sampled / sampled.sum(),
        responding / responding.sum(),
        ratio_or_zero(responding, sampled),
    )


@dataclass(frozen=True)
class Comparison:
    """Arrays are of four means: the respondents' own, that which the cells imply for the others (NaN if all
    responded), the weighted one, and its difference from the first.
    """

    cell_means: Floats
    means: Floats
    variances: Floats
    pooled: bool  # whether the variances are Little and Vartivarian's, which pool the cells' variances

    @property
    def mean_squared_errors(self) -> Floats:
        squared_bias = max(0.0, self.means[DIFFERENCE] ** 2 - self.variances[DIFFERENCE])
        return self.variances + np.array([squared_bias, np.nan, 0, np.nan])


def compare_means(outcome: Floats, responded: Mask, cells: Domains, design: Design) -> Comparison:
    """Both means and their errors. The pooled formulas hold for a simple random sample with equal cell variances."""
    base, whole = design.weights, Domains.whole(len(outcome))
    weighting, mean = adjust(base, Adjustments(responded, cells)), Statistic("mean", "mean", outcome)
    linear, units = Linearisation(design, weighting), whole.sums(responded)
    weighted = linear.influence(whole.fast_columns(mean.influence(weighting.final, whole, units)))
    plain = Influence(whole.fast_columns(mean.influence(base * responded, whole, units)), 0 * weighted.loadings)
    difference = Influence(weighted.own - plain.own, weighted.loadings)
    of_plain, of_weighted, of_difference = (linear.spread(each).variances[0] for each in (plain, weighted, difference))
    means, missing = cells.means(outcome, base * responded), cells.sums(base * ~responded)
    described = describe_cells(base, responded, cells)
    before, after = described.respondent_shares @ means, described.sample_shares @ means
    values = np.array([before, missing @ means / missing.sum() if missing.any() else np.nan, after, after - before])
    linearised = Comparison(means, values, np.array([of_plain, np.nan, of_weighted, of_difference]), pooled=False)
    if not design.is_simple or units[0] <= cells.count:
        return linearised
    within = ((outcome - cells.spread(means))[responded] ** 2).sum() / (units[0] - cells.count)
    pooled = _pooled(linearised, described, within, float(outcome[responded].var(ddof=1)))
    return pooled if of_weighted <= POOLING_SHORTFALL**2 * pooled.variances[WEIGHTED] else linearised


def _pooled(linearised: Comparison, cells: Cells, within: float, overall: float) -> Comparison:
    sampled, responding = cells.sampled.sum(), cells.respondents.sum()
    missing, means, cell_means = sampled - responding, linearised.means, linearised.cell_means
    between = cells.sample_shares @ (cell_means - means[WEIGHTED]) ** 2
    weighted, difference = (1 + cells.kish_l) * within / responding + between / sampled, 0.0
    if missing:
        shares = (cells.sampled - cells.respondents) / missing
        at_fixed_rate = (
            shares @ (cell_means - means[IMPLIED]) ** 2 / missing
            + cells.respondent_shares @ (cell_means - means[PLAIN]) ** 2 / responding
            + within * ((shares - cells.respondent_shares) ** 2 / cells.respondents).sum()
        )
        of_rate = (means[IMPLIED] - means[PLAIN]) ** 2 * responding * missing / sampled**3
        difference = (missing / sampled) ** 2 * at_fixed_rate + of_rate
    return replace(linearised, variances=np.array([overall / responding, np.nan, weighted, difference]), pooled=True)


def mean_comparison(each: list[Comparison]) -> Comparison:
    """One comparison from those of several plausible values, by Rubin's rules."""
    if len(each) == 1:
        return each[0]
    cell_means, means, variances, pooled = map(np.array, zip(*map(astuple, each), strict=True))
    total = variances.mean(axis=0) + (1 + 1 / len(each)) * means.var(axis=0, ddof=1)
    return Comparison(cell_means.mean(axis=0), means.mean(axis=0), total, bool(pooled.all()))
