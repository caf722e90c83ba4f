"""The topics of a result, in the order of their importance. Each gives a `Part`, which is empty if it has no say."""

from scalegauge.verbs.part import Part
from scalegauge.verbs.reliability.case import Case
from scalegauge.verbs.reliability.topics import (
    bayes,
    checks,
    coefficients,
    departures,
    descriptives,
    diary,
    estimation,
    factors,
    invariance,
    items,
    ordinal,
    scales,
    scores,
    single_item,
    subscales,
)

TOPICS = (
    factors.direction,
    estimation.data,
    coefficients.headline,
    estimation.model,
    coefficients.table,
    departures.gaps,
    departures.carry_over,
    invariance.invariance,
    factors.unrestricted,
    departures.floor,
    subscales.subscales,
    scales.of_subscales,
    factors.misfit,
    factors.general,
    coefficients.nuisance,
    ordinal.categories,
    estimation.intervals,
    bayes.posterior,
    estimation.bounds,
    checks.dimensions,
    checks.fit,
    checks.equal_loadings,
    items.items,
    descriptives.distribution,
    descriptives.sizes,
    descriptives.aggregation,
    descriptives.retest,
    scores.variances,
    diary.autocorrelation,
    coefficients.adjustment,
    coefficients.scatter,
    diary.occasions,
    diary.generalizability,
    scores.scores,
)
OF_ONE_ITEM = (
    single_item.headline,
    diary.autocorrelation,
    coefficients.adjustment,
    coefficients.scatter,
    coefficients.table,
    estimation.data,
    estimation.intervals,
    invariance.invariance,
    descriptives.distribution,
    descriptives.sizes,
    descriptives.aggregation,
    descriptives.retest,
    scores.scores,
)


def described(case: Case) -> Part:
    return Part.joined(topic(case) for topic in (TOPICS if len(case.scale.items) > 1 else OF_ONE_ITEM))
