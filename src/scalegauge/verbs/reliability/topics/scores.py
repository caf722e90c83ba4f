"""The scores: their variance at each level, each row's values, and each cluster's mean."""

from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np

from scalegauge.contents import Columns, LazyColumns, Section
from scalegauge.verbs import designs
from scalegauge.verbs.estimates import estimate_columns
from scalegauge.verbs.part import Part
from scalegauge.verbs.reliability.case import Case
from scalegauge.words import count, listing


def variances(case: Case) -> Part:
    if not (analysis := case.analysis).fit:
        return Part()
    components = analysis.fitted_components
    total = components.common + components.unique
    parts = {"true": components.true, "common": components.common, "unique": components.unique, "total": total}
    columns = (
        {"level": case.levels}
        | {name: own * analysis.unit**2 for name, own in parts.items()}
        | {"share": total / total.sum()}
    )
    caption = "Variance of the sum score under the factor model"
    if not analysis.two_level:
        scores = dict(zip(analysis.quoted_names.values(), analysis.scores, strict=True))
        curves = designs.curves(analysis.components, scores, analysis.layout.harmonic_size)
        return Part(sections=[Section("variances", caption, columns, "detail")], curves={} if case.opposed else curves)
    from scalegauge.composite.diary.generalizability import score_components  # which others need not load

    limits = estimate_columns(analysis.shares)
    columns |= {
        "lower": limits["lower"],
        "upper": limits["upper"],
        "reml": score_components(analysis.likelihood, case.sums, total),
    }
    shares = [f"{percent(own.estimate)}{place}" for own, place in zip(analysis.shares, case.places, strict=True)]
    brief = ("level", "true", "total", "share", "lower", "upper", "reml")
    return Part(
        sections=[Section("variances", f"{caption}, and by REML without it", columns, brief=brief)],
        remarks=[f"The score's variance lies {listing(shares, quote=False)}."],
    )


def percent(share: float) -> str:
    """Never 0%, since a test may find even the smallest share."""
    return "under 0.1%" if 0 <= share < 0.001 else f"{share:.1%}" if abs(share) < 0.1 else f"{share:.0%}"


def _rows(case: Case) -> Columns:
    analysis, scale, layout = case.analysis, case.scale, case.analysis.layout
    keys = {"row": scale.row_numbers} | (
        {"cluster": scale.clusters[-1].labels[scale.clusters[-1].codes]} if scale.clusters else {}
    )
    answered = {"answered": len(scale.items) - analysis.sample.n_missing}
    saved = layout.score_columns(case.scores) | answered
    for part in case.request.subscales:
        own = layout.score_columns(case.scores_by(scale.rule(case.request, part)))
        saved |= {f"{part}_{name}": column for name, column in own.items()}
    return keys | saved


def scores(case: Case) -> Part:
    analysis, scale = case.analysis, case.scale
    sections = [Section("scores", "Scores of each row", LazyColumns(partial(_rows, case)), "rows")]
    for level, name in enumerate(("clusters", "middle_clusters")[: len(scale.clusters)]):
        caption = f"Each {case.units[level]}'s mean score"
        caption += ", and its reliability at its own size" * ("cluster_mean" in analysis.headline)
        if analysis.diary and analysis.diary.is_scale:
            caption += "; and the reliability of the person's own changes"
        sections.append(Section(name, caption, LazyColumns(partial(_clusters, case, level)), "rows"))
    n_blank, fewest = int(np.isnan(case.scores).sum()), count(case.rule.fewest, "answer")
    blank = f"No score is saved for {count(n_blank, 'row')} with fewer than {fewest}. --min-answered sets that limit."
    methods = ["Scores were the means of the items."] * case.request.average
    results = [f"A score required at least {fewest}."] * bool(n_blank)
    return Part(sections=sections, cautions=[blank] * bool(n_blank), methods=methods, results=results)


def _clusters(case: Case, level: int) -> dict[str, Any]:
    analysis, scale, layout = case.analysis, case.scale, case.analysis.layout
    columns = {
        "cluster": scale.clusters[level].labels,
        "n": layout.counts[level],
        "mean": layout.means(case.scores, level),
    }
    if "cluster_mean" in analysis.headline:
        columns["reliability"] = analysis.own_means(level)
    if not scale.time and level == len(scale.clusters) - 1:
        columns |= case.agreement
    if analysis.diary and analysis.diary.is_scale:
        names = {"estimate": "omega_w", "lower": "omega_w_lower", "upper": "omega_w_upper"}
        columns |= {names[key]: np.asarray(own) for key, own in asdict(analysis.diary.by_person).items()}
    return columns
