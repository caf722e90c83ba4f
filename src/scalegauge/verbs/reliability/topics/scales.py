"""The two tables of several scales or subscales: a row for each, and the correlations between them."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from scalegauge.arrays import Floats
from scalegauge.composite.analysis import Analysis
from scalegauge.composite.classical import mean_and_sd
from scalegauge.composite.coefficients import Score, level_share
from scalegauge.composite.correlations import Sums, by_level, correlations
from scalegauge.composite.covariances import alpha_variances
from scalegauge.composite.fitting import Point
from scalegauge.contents import Section
from scalegauge.inference.intervals import Estimate
from scalegauge.verbs.part import Part
from scalegauge.verbs.reliability.case import Case
from scalegauge.verbs.reliability.scale import Rule
from scalegauge.words import decimal

CAPTION = "Each scale's mean, SD and quoted reliability"
PLACES = {"all": "", "within": " within {}s", "middle": " between inner clusters", "between": " between {}s"}


def _line(case: Case, rule: Rule, quoted: Mapping[str, Estimate]) -> dict[str, Any]:
    analysis, moments = case.analysis, mean_and_sd(case.plain, rule.weights, rule.offset, rule.divisor)
    line = {"n_items": np.count_nonzero(rule.weights), "n": analysis.layout.n_rows} | moments
    variances = alpha_variances(case.plain.saturated.point.covariances.total, rule.weights * analysis.sample.scale)
    line |= {"icc": float(level_share(variances))} if case.units else {}
    scores = [score for score in analysis.scores if score.name in quoted]
    if case.request.construct != "shared-configural" and len(case.scale.items) > 1:
        line["alpha" + scores[0].suffix] = float(scores[0].reliability(variances))
    if not analysis.fit:
        return line | {own.name: own.estimate for own in quoted.values()}
    return line | {"omega" + score.suffix: quoted[score.name].estimate for score in scores}


def own_row(case: Case) -> Part:
    """For stacking."""
    line = _line(case, case.rule, case.analysis.headline)
    return Part(sections=[Section("scales", CAPTION, pd.DataFrame([line]))] * (not case.analysis.subscales))


def of_subscales(case: Case) -> Part:
    analysis = case.analysis
    if not (named := analysis.subscales):
        return Part()
    lines = [
        {"scale": name} | _line(case, case.scale.rule(case.request, name), own) for name, own in analysis.parts.items()
    ]
    lines.append({"scale": "total"} | _line(case, case.rule, analysis.headline))
    table = Part(sections=[Section("scales", CAPTION, pd.DataFrame(lines))])
    return Part.joined([table, related(case, named.weights, analysis.scores, named.point)])


def related(case: Case, weights: Mapping[str, Floats], scores: Sequence[Score], factors: Point | None) -> Part:
    """The correlations of these composites. Their true scores are those of the fit of `factors`, if there is one."""
    frame = _correlations(case.plain, weights, scores, factors)
    level = frame[frame["level"] == frame["level"][0]].dropna(subset="estimate" if factors else "observed")
    ends = level.sort_values("estimate" if factors else "observed").iloc[[0, -1][: len(level)]].to_dict("records")
    values = [
        decimal(own["observed"])
        + (f" ({decimal(own['estimate'])} free of error)" if factors else "")
        + f" for {own['first']} with {own['second']}" * (len(frame["first"].unique()) > 1)
        for own in ends
    ]
    place = PLACES[frame["level"][0]].format(*case.units[-1:])
    text = f"The scores correlate{place} {'from' if len(ends) > 1 else 'at'} {' to '.join(values)}."
    caption = f"Correlations, observed{' and estimated free of error' * bool(factors)}, with {case.coverage} intervals"
    which = "the means and between the centred scores" if case.units else "the scores"
    freed = ", and were freed of error by a model of correlated factors" * bool(factors)
    methods = f"Correlations between {which} had robust intervals in Fisher's z{freed}."
    return Part(sections=[Section("correlations", caption, frame)], remarks=[text] * bool(ends), methods=[methods])


def _correlations(
    analysis: Analysis, weights: Mapping[str, Floats], scores: Sequence[Score], factors: Point | None
) -> pd.DataFrame:
    frames, matrix, confidence = [], np.array(list(weights.values())), analysis.intervals.confidence
    for level, score in by_level(scores).items():
        frame = pd.DataFrame(
            [(level, *pair) for pair in combinations(weights, 2)], columns=["level", "first", "second"]
        )
        observed = list(correlations(Sums(analysis.saturated.point, matrix, score, False), analysis.anova, confidence))
        frame[["observed", "observed_lower", "observed_upper"]] = np.delete(observed, 1, axis=1)
        if factors:
            true = correlations(Sums(factors, matrix, score, True), analysis.anova, confidence)
            frame[["estimate", "se", "lower", "upper"]] = np.array(list(true))
        frames.append(frame)
    return pd.concat(frames, ignore_index=True)
