"""The topics of a result, in the order of their importance. Each gives a `Part`, which is empty if it has no say."""

from scalegauge.verbs.part import Part
from scalegauge.verbs.reliability.case import Case
from scalegauge.verbs.reliability.topics import bayes, checks, coefficients, diary, estimation, items, ordinal, scores

TOPICS = (
    coefficients.headline,
    coefficients.table,
    coefficients.nuisance,
    estimation.data,
    estimation.model,
    ordinal.categories,
    estimation.intervals,
    bayes.posterior,
    estimation.bounds,
    checks.dimensions,
    checks.fit,
    checks.equal_loadings,
    items.items,
    scores.variances,
    diary.autocorrelation,
    diary.occasions,
    diary.generalizability,
    scores.scores,
)


def described(case: Case) -> Part:
    return Part.joined(topic(case) for topic in TOPICS)
