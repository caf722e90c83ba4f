"""The reliability of cluster means, without the bias that few clusters give it.

One less the reliability is the means' error variance over their total variance. From J clusters, ML puts that total
too low by 1/J, and its inverse is too high by a further 2/J on average. Like R squared, the coefficient has an adjusted
form that undoes both.
"""

import numpy as np

from scalegauge.arrays import Floats
from scalegauge.composite.coefficients import BETWEEN, Formula, Score, Variances, mixed
from scalegauge.composite.uncertainty import Intervals, SamplingDistribution
from scalegauge.inference.intervals import Estimate, normal_limits, share_estimate

SUFFIX = "_adj"
MATTERS = 0.015  # below this the coefficient stays the one that other tools reproduce
LOW = 0.2  # the adjustment fades out toward this estimate, below which the bound at zero makes up for the bias


def adjusted(plain: Estimate, formula: Formula, distribution: SamplingDistribution, how: Intervals) -> Estimate:
    """The coefficient to quote for `plain`. Limits from draws stay, since those already allow for the bias."""
    error, unbiased_error = (1 - float(formula(own)) for own in (distribution.estimate, distribution.unbiased))
    factor = unbiased_error / error if error > 0 else 1.0
    estimate = plain.estimate + min((1 - factor) * (1 - plain.estimate), max(plain.estimate - LOW, 0) / 2)
    if not (factor > 0 and estimate - plain.estimate >= MATTERS):
        return plain
    se = plain.se * (1 - estimate) / (1 - plain.estimate)
    limits = normal_limits(estimate, se, how.confidence) if how.method == "delta" else (plain.lower, plain.upper)
    return share_estimate(plain.name + SUFFIX, estimate, se, *limits)


def missed_variance(variances: Variances, score: Score, plain: float, quoted: float) -> Floats:
    """(levels,): the true variance between clusters that takes the means' reliability from `plain` to `quoted`."""
    missed = np.zeros(len(variances.total))
    if quoted != plain and np.isfinite(plain) and quoted < 1:
        missed[BETWEEN] = mixed(score.total, variances.total) * (quoted - plain) / (1 - quoted)
    return missed
