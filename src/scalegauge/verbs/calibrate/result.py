"""The result of `calibrate`: its topics, put together."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from scalegauge.irt import blanks
from scalegauge.irt.source import Source
from scalegauge.survey.links import with_self_report
from scalegauge.verbs.calibrate import (
    checks,
    clusters,
    distractors,
    facets,
    fit,
    interactions,
    items,
    model,
    persons,
    raters,
    scoring,
    traits,
)
from scalegauge.verbs.calibrate.analysis import Analysis
from scalegauge.verbs.calibrate.saved import CalibrationResult

TOPICS = (
    model.described,
    persons.measures,
    fit.assignment,
    facets.facets,
    model.regression,
    distractors.distractors,
    fit.misfit,
    fit.dependence,
    fit.halo,
    items.items,
    items.rating_scales,
    items.steps,
    scoring.categories,
    scoring.conversion,
    traits.traits,
    clusters.levels,
    interactions.displacement,
    interactions.dif,
    interactions.bias,
    checks.fit_limits,
)
CHECKS = (
    raters.centralities,
    checks.dependence,
    raters.agreements,
    checks.unexpected,
    checks.information,
)


def describe(analysis: Analysis, inputs: tuple[Path, ...]) -> CalibrationResult:
    kind = " with facets" * bool(analysis.coding.facets) + " at two levels" * bool(analysis.units.clusters)
    parts = [topic(analysis) for topic in TOPICS + CHECKS * bool(analysis.request.checks)]
    return CalibrationResult(
        title=model.MODELS[analysis.request.model][0].capitalize() + kind,
        **analysis.result(parts, inputs),
        calibration=with_self_report(replace(analysis.calibration, source=_source(analysis)), analysis.units.responses),
    )


def _source(analysis: Analysis) -> Source:
    request, units, table = analysis.request, analysis.units, analysis.units.table
    named = {"weights": request.weights, "strata": request.strata, "psu": request.psu or request.cluster}
    covariates = blanks.filled(units.covariates, analysis.coding.term_covariance)
    weights = units.persons.own_values(table.weights(request.weights), request.weights) if request.weights else None
    return Source(
        data=table.paths[0].name if table.paths else "",
        n_persons=analysis.record.n_persons,
        answers=analysis.record.answers,
        design={role: table.name(column) for role, column in named.items() if column},
        covariate_means=tuple(np.average(covariates, 0, weights).tolist()) if covariates.size else (),
    )
