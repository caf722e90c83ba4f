"""The result of `calibrate`: its topics, put together."""

from dataclasses import asdict
from pathlib import Path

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
from scalegauge.verbs.calibrate.curves import Drawn
from scalegauge.verbs.calibrate.saved import CalibrationResult
from scalegauge.verbs.part import Part, joined

TOPICS = (
    model.described,
    scoring.rescoring,
    lambda analysis: persons.measures(analysis.persons),
    facets.facets,
    model.regression,
    model.summary,
    distractors.distractors,
    fit.misfit,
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
CHECKS = (raters.centralities, checks.dependence, raters.agreements, checks.unexpected, checks.information)


def describe(analysis: Analysis, inputs: tuple[Path, ...]) -> CalibrationResult:
    kind = " with facets" * bool(analysis.coding.facets) + " at two levels" * bool(analysis.units.clusters)
    parts = [topic(analysis) for topic in TOPICS + CHECKS * bool(analysis.request.checks)]
    return CalibrationResult(
        title=model.MODELS[analysis.request.model][0].capitalize() + kind,
        **joined(parts),
        **analysis.persons.sources(optimiser=analysis.fit.record, fit=asdict(analysis.record)),
        curves={**Drawn(analysis.calibration, analysis.persons.measurement).curves(), **Part.joined(parts).curves},
        inputs=inputs,
        calibration=analysis.calibration,
    )
