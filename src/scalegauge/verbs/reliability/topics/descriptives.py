"""What reviewers ask for beside reliability: the score's distribution and error, agreement, and retest."""

from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.special import ndtri

from scalegauge.composite import classical
from scalegauge.composite.sample import Sample
from scalegauge.contents import Section
from scalegauge.numerics.groups import first_rows
from scalegauge.verbs.part import Part
from scalegauge.verbs.reliability.case import Case
from scalegauge.words import count, decimal, p_value

FEW_OCCASIONS = 10
PULLED_DOWN = 0.03  # by this much, tiny clusters are worth a word


def distribution(case: Case) -> Part:
    return Part(later_summary=[partial(_distribution, case)])


def _distribution(case: Case) -> dict[str, float]:
    analysis, scale, scores, rule = case.analysis, case.scale, case.scores, case.rule
    covariances, unit = case.plain.saturated.point.covariances, analysis.unit / rule.divisor
    summary = classical.mean_and_sd(case.plain, rule.weights, rule.offset, rule.divisor)
    if np.fmin.reduce(scores) < np.fmax.reduce(scores):
        ends = (np.sort(scale.ends * rule.weights, axis=0).sum(axis=1) + rule.offset) / rule.divisor
        shape = classical.shape(Sample.of(scores[:, None]), analysis.layout.row_weights, ends[:, None])
        summary |= {name: float(value[0]) for name, value in shape.items()}
    if len(scale.items) == 1:
        return summary
    summary["mean_inter_item_r"] = classical.mean_correlation(covariances.total.sum(axis=0), analysis.weights)
    if "sum" in analysis.headline:
        summary["sem"] = summary["sd"] * np.sqrt(max(1 - analysis.headline["sum"].estimate, 0))
    # A member keeps the error that belongs to the cluster, so only that of the centred score blurs a change.
    if (score := analysis.scores[-1]).name in ("sum", "centred"):
        variance = np.array(score.total) @ covariances.variances(analysis.weights).total
        error = unit * np.sqrt(max(2 * variance * (1 - analysis.headline[score.name].estimate), 0))
        summary["reliable_change"] = ndtri((1 + case.request.intervals.confidence) / 2) * error
    return summary


def sizes(case: Case) -> Part:
    """The quoted reliability of means is that at the harmonic mean size, which the smallest clusters govern."""
    analysis, layout = case.analysis, case.analysis.layout
    if "cluster_mean" not in analysis.headline:
        return Part()
    counts, quoted, unit = layout.counts[0], analysis.headline["cluster_mean"].estimate, case.units[0]
    own = analysis.own_means(0)
    median = int(np.sort(counts)[(len(counts) - 1) // 2])
    typical, noun = (
        float(own[counts == median].mean()),
        "occasion" if case.scale.time and counts.max() <= len(case.scale.time.labels) else "row",
    )
    summary = {"median_n": median, "reliability_at_median_n": typical}
    if not abs(typical - quoted) >= 0.01:
        return Part(summary=summary)
    text = (
        f"The typical {unit} has {count(median, noun)}, and a mean of so many has reliability {decimal(typical)}. The "
        f"quoted {decimal(quoted)} holds for all {unit}s together, whose harmonic mean size is "
        f"{layout.harmonic_size:.1f}."
    )
    n_tiny, largest, others = classical.without_tiny(layout, own, median)
    if not n_tiny or others - quoted < PULLED_DOWN:
        return Part(summary=summary, remarks=[text])
    rows = "at most " * (largest > 1) + count(largest, noun)
    pull = f"It is pulled down by {count(n_tiny, unit)} with {rows}: the other means have {decimal(others)}."
    return Part(summary=summary, findings=[f"{text} {pull}"])


def _aggregation(case: Case) -> dict[str, float]:
    anova = case.one_way
    assert anova
    summary = {"anova_f": anova.f, "anova_df_between": anova.df_between, "anova_df_within": anova.df_within}
    summary["anova_p"] = anova.p
    summary |= {f"{name}_median": float(np.nanmedian(own)) for name, own in case.agreement.items()}
    return summary | {"rwg_mean": float(np.nanmean(case.agreement["rwg"]))}


def aggregation(case: Case) -> Part:
    if not (anova := case.one_way):
        return Part()
    if not case.request.construct.startswith("shared") and len(case.scale.items) > 1:
        return Part(later_summary=[partial(_aggregation, case)])
    summary, (icc1, icc2) = _aggregation(case), anova.iccs(case.request.intervals.confidence)
    text = (
        f"By one-way analysis of variance, ICC(1) was {decimal(icc1.estimate)} and ICC(2) {decimal(icc2.estimate)}, "
        f"F({anova.df_between}, {anova.df_within}) = {anova.f:.2f}, {p_value(anova.p)}; the median rwg(j) was "
        f"{decimal(summary['rwg_median'])}, and the median average deviation {summary['average_deviation_median']:.2f}."
    )
    methods = (
        f"Aggregation was judged by the{' unweighted' * bool(case.request.weights)} ICCs of Bliese (2000), at the "
        "arithmetic mean size, and by rwg(j) against a uniform null (James et al., 1984)."
    )
    return Part(summary=summary, remarks=[text], methods=[methods], results=[text])


def retest(case: Case) -> Part:
    time, layout, confidence = case.scale.time, case.analysis.layout, case.request.intervals.confidence
    if not time or len(time.labels) > FEW_OCCASIONS:
        return Part()
    by_occasion = classical.cell_means(case.scores, layout.codes[1], layout.codes[0])
    weights = layout.row_weights[first_rows(layout.codes[0])]
    lines = [
        {"first": time.labels[first], "second": time.labels[second]}
        | classical.retest(by_occasion[first], by_occasion[second], weights, confidence)
        for first, second in combinations(range(len(time.labels)), 2)
    ]
    frame = pd.DataFrame(lines)
    values = frame.drop_duplicates("first").reindex(columns=["estimate"])["estimate"].dropna().sort_values()
    span = " to ".join(dict.fromkeys(map(decimal, values.iloc[[0, -1][: len(values)]])))
    results = [f"Scores at successive occasions correlated {span}."] * bool(span)
    caption = f"Retest correlations, and ICCs for absolute agreement, with {case.coverage} intervals"
    return Part(sections=[Section("retest", caption, frame, "main" if len(lines) <= 6 else "detail")], results=results)
