"""The two tables of several scales or subscales: a row for each, and the correlations between them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from scalegauge.arrays import Floats
from scalegauge.composite.classical import mean_and_sd
from scalegauge.composite.coefficients import Score, level_share
from scalegauge.composite.correlations import Sums, by_level, correlations
from scalegauge.composite.covariances import alpha_variances
from scalegauge.composite.fitting import Point
from scalegauge.composite.targets import of_answers
from scalegauge.contents import Section
from scalegauge.inference.intervals import Estimate
from scalegauge.verbs.part import Part
from scalegauge.verbs.reliability.case import Case
from scalegauge.verbs.reliability.scale import Rule
from scalegauge.words import decimal

CAPTION = "Each scale's mean, SD and quoted reliability"
ESTIMATE: tuple[str, ...] = ("estimate", "se", "lower", "upper")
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
    return Part.joined([table, related(case, named.weights, analysis.scores, named.point, analysis.carried_over)])


def related(
    case: Case, weights: Mapping[str, Floats], scores: Sequence[Score], factors: Point | None, carried_over: float = 0.0
) -> Part:
    """The correlations of these composites. Their errors are those of the fit of `factors`, if there is one."""
    analysis, matrix, is_named = case.plain, np.array(list(weights.values())), bool(case.analysis.subscales)
    # Named factors keep the columns in which other tools give their own correlations.
    freed, frames = _with_limits("disattenuated") if is_named else ESTIMATE, []
    for level, score in by_level(scores).items():
        kinds = {_with_limits("observed"): (observed := Sums(analysis.saturated.point, matrix, score))}
        if factors:
            point, source = case.analysis.part_factors if is_named else (factors, of_answers)
            kinds[freed] = replace(observed, is_true=True, factors=point, source=source, carried_over=carried_over)
            kinds.setdefault(ESTIMATE, replace(observed, is_true=True, point=factors))
        own = pd.DataFrame([(level, *pair) for pair in combinations(weights, 2)], columns=["level", "first", "second"])
        for names, sums in kinds.items():
            own[list(names)] = list(correlations(sums, analysis.anova, analysis.intervals.confidence))
        frames.append(own.filter(regex="(?<!_se)$"))
    frame, quoted = pd.concat(frames, ignore_index=True), freed[0] if factors else "observed"
    ranked = frames[0].dropna(subset=quoted).sort_values(quoted)
    values = [
        decimal(own["observed"])
        + f" ({decimal(own[quoted])} free of error)" * bool(factors)
        + f" for {own['first']} with {own['second']}" * (len(weights) > 2)
        for own in ranked.iloc[[0, -1][: len(ranked)]].to_dict("records")
    ]
    place = PLACES[frame["level"][0]].format(*case.units[-1:])
    text = f"The scores correlate{place} {'from' if len(values) > 1 else 'at'} {' to '.join(values)}."
    caption = f"Correlations, observed{' and free of error' * bool(factors)}, with {case.coverage} intervals"
    caption += "; estimate is that of the factors" * is_named
    brief = ("level", "first", "second", "observed", freed[0], *freed[2:], "estimate") * is_named
    which = "the means and between the centred scores" if case.units else "the scores"
    how = ", and were disattenuated with the items' residual variances from a factor model" * bool(factors)
    return Part(
        sections=[Section("correlations", caption, frame, brief=brief)],
        remarks=[text] * bool(values),
        methods=[f"Correlations between {which} had robust intervals in Fisher's z{how}."],
    )


def _with_limits(name: str) -> tuple[str, ...]:
    return name, *(f"{name}_{own}" for own in ESTIMATE[1:])
