"""The result of --ordinal: a probit factor model at one or two levels, with the linear model's values beside it."""

from dataclasses import replace
from functools import partial

from scalegauge.composite.ordinal.analysis import OrdinalAnalysis
from scalegauge.composite.ordinal.crosstabs import Categories, Crosstabs
from scalegauge.composite.ordinal.likelihood import Probit
from scalegauge.data import limits
from scalegauge.errors import FitError, InputError, refuse_any
from scalegauge.inference.intervals import Estimate
from scalegauge.results import Result
from scalegauge.verbs import designs
from scalegauge.verbs.reliability import tables as shared
from scalegauge.verbs.reliability.model import fit_analysis, model_of
from scalegauge.verbs.reliability.ordinal import tables, wording
from scalegauge.verbs.reliability.request import Request
from scalegauge.verbs.reliability.scale import Scale

MOST_CATEGORIES = 21  # 0 to 20
MOST_ITEMS = 200
MOST_NESTED_ITEMS = 100


def analyse(scale: Scale, request: Request) -> Result:
    _refuse_options(request)
    categories = _categories(scale)
    linear = _linear_coefficients(scale, request)
    crosstabs = Crosstabs(categories, scale.clusters[0].codes if scale.clusters else None, scale.weights)
    model = model_of(scale, request, crosstabs.n_levels)
    analysis = OrdinalAnalysis(Probit(crosstabs), model, scale.item_weights, request.intervals)
    return _describe(analysis, linear, scale, request)


def _refuse_options(request: Request) -> None:
    faults = {
        "--ordinal has no model of occasions. Leave out --time to treat each person's rows as a cluster, or leave out "
        "--ordinal.": request.time,
        "--ordinal works at one or two levels. Name one column in --cluster, or leave out --ordinal.": (
            len(request.cluster) > 1
        ),
        "--ordinal cannot take --unbounded: a negative residual variance gives the categories no probabilities. "
        "Leave one of them out.": not request.bounded,
        "--checks tests the linear model, so leave out --checks or --ordinal. With --ordinal, the summary has the "
        "SRMR, and the table polychorics has each residual.": request.checks,
    }
    refuse_any(faults)


def _categories(scale: Scale) -> Categories:
    most, where = (MOST_NESTED_ITEMS, "two-level ordinal") if scale.clusters else (MOST_ITEMS, "ordinal")
    fix = "Leave out --ordinal: the sum of so many items is as good as continuous."
    limits.at_most(most, len(scale.items), f"items in this {where} analysis", fix)
    categories = Categories.of(scale.values)
    if categories.width > MOST_CATEGORIES:
        raise InputError(
            f"Item '{scale.items[categories.n_categories.argmax()]}' has {categories.width} different answers, and "
            f"--ordinal takes at most {MOST_CATEGORIES}.\nA slider is as good as continuous: leave out --ordinal. If "
            "the column is a total or an identifier, take it out of --items."
        )
    return categories


def _linear_coefficients(scale: Scale, request: Request) -> list[Estimate]:
    """Empty if only the linear model has no fit. Answers that no sum score can be made of are refused here."""
    interval = "monte-carlo" if request.interval == "bootstrap" else request.interval
    try:
        return fit_analysis(scale, replace(request, interval=interval)).coefficients
    except FitError:
        return []


def _describe(analysis: OrdinalAnalysis, linear: list[Estimate], scale: Scale, request: Request) -> Result:
    scores = shared.scores(scale, tables.sum_scores(analysis, scale))
    sections = [
        tables.coefficients(analysis, linear, request.confidence),
        tables.items(analysis, scale),
        tables.summary(analysis),
        tables.thresholds(analysis, scale),
        tables.polychorics(analysis, scale),
        shared.variances(analysis.components, analysis.unit),
        tables.linear_coefficients(linear, request.confidence),
        scores,
    ]
    curves = designs.curves(analysis.components, tuple(analysis.omega_formulas), analysis.size)
    if analysis.is_nested:
        has_means = "omega_b" in analysis.omega_formulas
        sections.append(shared.clusters(scale, scores, analysis.variances if has_means else None))
        curves["variance_by_level"] = partial(
            shared.variance_by_level, scale.items, analysis.observed.total, analysis.weights
        )
    if request.construct == "shared-configural":
        sections.insert(1, tables.nuisance_range(analysis))
        curves["nuisance_icc"] = sections[1].frame.copy
    return Result(
        title=f"Reliability of ordered categories{' at two levels' if analysis.is_nested else ''}",
        sections=tuple(sections),
        findings=tuple(wording.findings(analysis, linear, scale, request)),
        cautions=tuple(wording.cautions(analysis, linear, scale)),
        methods=wording.methods(analysis, scale, request),
        provenance={"optimiser": {"factor": analysis.fit.record()}},
        curves=curves,
    )
