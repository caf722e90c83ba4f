"""The tables of an ordinal analysis."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from scalegauge.arrays import Floats
from scalegauge.composite.constructs import BETWEEN, WITHIN
from scalegauge.composite.gaps import expected_totals
from scalegauge.composite.ordinal.analysis import OrdinalAnalysis
from scalegauge.composite.sample import well_conditioned
from scalegauge.inference.intervals import Estimate
from scalegauge.results import Section, summary_section
from scalegauge.verbs.reliability import tables as shared
from scalegauge.verbs.reliability.scale import Scale
from scalegauge.words import coverage

MOST_SHOWN_PAIRS = 200

MEANINGS = shared.MEANINGS | {
    "H": "the best weighted sum of latent responses",
    "omega_latent": "contrast only: a sum that nobody observes",
}


def coefficients(analysis: OrdinalAnalysis, linear: Sequence[Estimate], confidence: float) -> Section:
    section = shared.coefficients(analysis.coefficients, confidence, MEANINGS)
    beside = {each.name: each.estimate for each in linear}
    *numbers, meaning = section.columns.items()
    added = "linear", [beside.get(each.name, np.nan) for each in analysis.coefficients]
    return replace(section, columns=dict([*numbers, added, meaning]))


def linear_coefficients(linear: Sequence[Estimate], confidence: float) -> Section:
    caption = f"The linear model's coefficients, with {coverage(confidence)} intervals"
    return replace(shared.coefficients(linear, confidence), name="linear_coefficients", caption=caption, role="detail")


def items(analysis: OrdinalAnalysis, scale: Scale) -> Section:
    likelihood, point = analysis.likelihood, analysis.fit.point
    categories, variances = likelihood.crosstabs.categories, analysis.observed.scales.diagonal()
    columns = {
        "item": list(scale.items),
        "n": categories.n_answers,
        "categories": categories.n_categories,
        "mean": likelihood.score_means,
        "sd": np.sqrt(analysis.observed.total.sum(axis=0).diagonal()),
    }
    if analysis.is_nested:
        columns["icc"] = np.maximum(likelihood.moments[BETWEEN].diagonal(), 0)
    columns |= shared.factor_columns(point, analysis.weights, variances**-0.5, shared.level_names(analysis.is_nested))
    caption = "Items, with loadings on latent responses of variance 1, and the coefficients without each"
    return shared.items_section(columns, analysis.without_each_item(), caption)


def summary(analysis: OrdinalAnalysis) -> Section:
    crosstabs = analysis.likelihood.crosstabs
    values: dict[str, float | None] = {"n_rows": len(crosstabs.row_weights), "n_items": crosstabs.n_items}
    if not analysis.is_nested:
        return summary_section(values | {"srmr": analysis.srmr[WITHIN]})
    values |= {"n_clusters": len(crosstabs.sizes), "harmonic_n": analysis.size}
    return summary_section(values | {"srmr_within": analysis.srmr[WITHIN], "srmr_between": analysis.srmr[BETWEEN]})


def thresholds(analysis: OrdinalAnalysis, scale: Scale) -> Section:
    categories, margins = analysis.likelihood.crosstabs.categories, analysis.likelihood.margins
    item, cut = np.nonzero(categories.steps)
    columns = {
        "item": np.array(scale.items, object)[item],
        "category": categories.scores[item, cut + 1].astype(int),
        "estimate": margins.thresholds[item, cut],
    }
    caption = "The threshold below each category, as scored after any reversal"
    return Section("thresholds", caption, columns, "detail")


def polychorics(analysis: OrdinalAnalysis, scale: Scale) -> Section:
    first, second = np.triu_indices(len(scale.items), 1)
    found = analysis.likelihood.correlations[:, first, second]
    implied = (np.cumsum(analysis.fit.point.matrices, axis=0) / analysis.observed.scales)[:, first, second]
    names = np.array(scale.items, object)
    columns = {"item": names[first], "other_item": names[second]}
    columns |= {"polychoric": found[WITHIN], "residual": found[WITHIN] - implied[WITHIN]}
    caption = "Polychoric correlations, and what the model leaves of them"
    if analysis.is_nested:
        columns |= {"polychoric_between": found[BETWEEN], "residual_between": found[BETWEEN] - implied[BETWEEN]}
        caption += ": within a row, and between two rows of one cluster"
    return Section("polychorics", caption, columns, "rows" if len(first) > MOST_SHOWN_PAIRS else "detail")


def sum_scores(analysis: OrdinalAnalysis, scale: Scale) -> Floats:
    """Each row's composite. A missing answer counts as what the row's other answers predict."""
    covariance = well_conditioned(analysis.observed.total.sum(axis=0), 0.01)
    return scale.offset + expected_totals(scale.values, analysis.likelihood.score_means, covariance, scale.item_weights)


def nuisance_range(analysis: OrdinalAnalysis) -> Section:
    iccs = sorted({*shared.NUISANCE_ICCS, analysis.model.nuisance_icc})
    fits = {icc: analysis.nearby(replace(analysis.model, nuisance_icc=icc)) for icc in iccs}
    scores = {icc: analysis.score_of(fit) for icc, fit in fits.items() if fit.converged}
    return shared.nuisance_section(iccs, dict(zip(scores, analysis.estimates(list(scores.values())), strict=True)))
