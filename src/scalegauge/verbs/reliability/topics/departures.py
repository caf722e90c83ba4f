"""Where the data are not those that the coefficients assume: many gaps, a floor, and inner units that carry over."""

import numpy as np

from scalegauge.composite.likelihoods.gaps import expected_totals
from scalegauge.numerics.groups import group_means
from scalegauge.verbs.part import Part
from scalegauge.verbs.reliability.case import Case
from scalegauge.words import command_line, decimal

LEAST_LOSS = 0.02  # of reliability
MOST_SAVED = 0.9  # of the rows; under a stricter --min-answered the saved scores are another population's
PILED = 0.5  # of an item's answers, at one end
LEAST_CARRY_OVER, CLEAR = 0.1, 3  # a correlation, and its standard errors


def gaps(case: Case) -> Part:
    """The coefficients describe complete answers. Scores that rest on far fewer get a figure of their own."""
    analysis, quoted, sample = case.analysis, case.analysis.headline.get("sum"), case.analysis.sample
    share = 1 - sample.coverage.trace() / sample.n_items
    if not (analysis.fit and quoted) or (1 - quoted.estimate) * share < LEAST_LOSS / 2 or case.opposed:
        return Part()
    total, true = (own.sum(axis=0) for own in (analysis.covariances.total, analysis.covariances.true))
    weights, is_saved = analysis.weights, ~np.isnan(case.scores)
    if is_saved.mean() < MOST_SAVED or weights @ true @ weights <= 0 or np.linalg.eigvalsh(total)[0] < 1e-6:
        return Part()
    # A score covaries with the true score as it does with the true score's best prediction from the same answers.
    means, best = analysis.likelihood.item_means(analysis.saturated.point.mean), np.linalg.solve(total, true @ weights)
    predicted = expected_totals(
        case.scale.values, means, total * np.outer(sample.scale, sample.scale), best / sample.scale
    )
    (variance, shared), _ = np.cov(case.sums, predicted, aweights=analysis.layout.row_weights)
    lower = min(shared**2 / variance / (weights @ true @ weights), quoted.estimate)
    finding = (
        f"The coefficients describe complete answers. With their gaps, the saved scores have reliability "
        f"{decimal(lower)} in the place of {decimal(quoted.estimate)}."
    )
    return Part(
        summary={"reliability_with_gaps": lower}, findings=[finding] * bool(quoted.estimate - lower >= LEAST_LOSS)
    )


def floor(case: Case) -> Part:
    """Answers that pile up at an end are no straight-line function of the trait."""
    found, values = case.analysis.unrestricted, case.scale.values
    doubts = ["Such items can form factors by their means alone: --ordinal tells whether the factors are real."] * bool(
        found and max(found.counts.values()) > 1 and not case.ordinal
    )
    doubts += [
        "Such items seem to work differently in groups whose means differ: calibrate with --dif allows for that."
    ] * bool(case.request.invariance)
    if not doubts:
        return Part()
    at_end = np.maximum(*((values == end(values, axis=0)).sum(axis=0) for end in (np.nanmin, np.nanmax)))
    n_piled = np.count_nonzero(at_end > PILED * np.sum(~np.isnan(values), axis=0))
    opening = f"In {n_piled} of the {len(at_end)} items, most answers lie at one end."
    return Part(findings=[" ".join([opening, *doubts])] * bool(3 * n_piled >= len(at_end)))


def carry_over(case: Case) -> Part:
    """Days in persons are taken to be independent, like classes in schools."""
    layout = case.analysis.layout
    if len(case.scale.clusters) < 2 or "cluster_mean" not in case.analysis.headline:
        return Part()
    outer = np.empty(len(layout.counts[1]), int)
    outer[layout.codes[1]] = layout.codes[0]
    means, sizes = layout.means(case.sums, 1), np.bincount(outer)
    place = np.arange(len(outer)) - (np.cumsum(sizes) - sizes)[outer]
    for shared in (outer, place, outer):  # a trend that all share is no error of their means
        means = means - group_means(shared, means)[shared]
    squares = np.bincount(outer, means**2)
    # In any order, neighbours' products would sum to minus the mean square.
    excess = np.bincount(outer[1:], means[1:] * means[:-1] * (np.diff(outer) == 0), len(sizes)) + squares / sizes
    if not excess.sum() > max(LEAST_CARRY_OVER * squares.sum(), CLEAR * np.linalg.norm(excess)):
        return Part()
    first, second = case.scale.cluster_names
    finding = (
        f"Scores carry over from one '{second}' to the next, so the reliability of the means by '{first}' is too high. "
        f"If '{second}' is a time, --cluster {command_line([first])} --time {command_line([second])} PROMPT "
        "allows for that, where the column PROMPT numbers the rows within it."
    )
    return Part(findings=[finding])
