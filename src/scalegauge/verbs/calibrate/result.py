"""The result of `calibrate`: its tables and notes, put together."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from scalegauge.irt.diagnostics.simulated import replicates
from scalegauge.verbs.calibrate import checks, interactions, methods, tables, wording
from scalegauge.verbs.calibrate.curves import Drawn
from scalegauge.verbs.calibrate.displacement import displacement
from scalegauge.verbs.calibrate.facets import facets
from scalegauge.verbs.calibrate.fitting import Calibrated
from scalegauge.verbs.calibrate.multilevel import with_clusters
from scalegauge.verbs.calibrate.persons import Measured, measure_persons
from scalegauge.verbs.calibrate.record import record_of
from scalegauge.verbs.calibrate.request import Request
from scalegauge.verbs.calibrate.saved import CalibrationResult
from scalegauge.verbs.part import Part


def describe(calibrated: Calibrated, request: Request, inputs: tuple[Path, ...]) -> CalibrationResult:
    units, fit = calibrated.units, calibrated.fit
    measured = measure_persons(
        calibrated.calibration,
        units,
        fit.evaluation,
        measure=request.measure,
        n_plausible=request.plausible_values,
        confidence=request.confidence,
        seed=request.seed,
    )
    drawn = Drawn(calibrated.calibration, measured.residuals, measured.chosen.estimate)
    parts = [
        _persons(calibrated, measured, request),
        facets(calibrated, measured),
        _regression(calibrated),
        _items(calibrated, measured, request),
        displacement(calibrated),
        interactions.dif(calibrated, request),
        interactions.bias(calibrated, request),
        *_checks(calibrated, measured, drawn, request),
    ]
    used = int((measured.row_scores.position >= 0).sum())
    paragraph = " ".join(sentence for part in parts for sentence in part.methods)
    result = CalibrationResult(
        title=methods.MODELS[request.model][0].capitalize() + " with facets" * bool(calibrated.coding.facets),
        sections=(*(section for part in parts for section in part.sections), tables.summary(calibrated, measured)),
        findings=tuple(finding for part in parts for finding in part.findings),
        cautions=(*units.table.notes, *units.notes, *(caution for part in parts for caution in part.cautions)),
        methods=paragraph,
        provenance={
            "rows_used": used,
            "rows_left_out": len(units.table) - used,
            "seed": request.seed,
            "optimiser": fit.record,
            "fit": asdict(record_of(calibrated, request)),
        },
        curves=drawn.curves(),
        labels=units.table.labels,
        row_scores=measured.row_scores,
        inputs=inputs,
        calibration=calibrated.calibration,
    )
    return with_clusters(result, calibrated.clustered, request.confidence) if calibrated.clustered else result


def _persons(calibrated: Calibrated, measured: Measured, request: Request) -> Part:
    return Part(
        sections=measured.sections,
        findings=[wording.reliability_finding(measured, request.measure, request.confidence)],
        cautions=list(wording.person_cautions(measured, request.measure)),
        methods=[
            *methods.of_model(calibrated, request),
            *methods.of_persons(measured, request.measure, calibrated.calibration.rescale),
        ],
    )


def _regression(calibrated: Calibrated) -> Part:
    sections = tables.regression(calibrated)
    return Part(sections=sections, findings=[wording.regression_finding(each.frame) for each in sections])


def _items(calibrated: Calibrated, measured: Measured, request: Request) -> Part:
    items, steps = tables.items(calibrated, measured), tables.steps(calibrated)
    categories = tables.categories(calibrated, measured)
    return Part(
        sections=[
            items,
            *tables.rating_scales(calibrated, list(request.rating_scales)),
            steps,
            categories,
            *tables.score_table(calibrated, request.measure == "wle"),
        ],
        findings=list(wording.item_findings(calibrated, items.columns)),
        cautions=[
            *wording.model_cautions(calibrated, items.columns),
            *wording.category_cautions(calibrated, steps.columns, categories.columns),
        ],
    )


def _checks(calibrated: Calibrated, measured: Measured, drawn: Drawn, request: Request) -> Iterator[Part]:
    simulated = None
    if request.simulate_limits:
        with_component = request.checks and checks.has_correlations(calibrated)
        simulated = replicates(calibrated.fit, request.simulate_limits, with_component, request.seed)
        yield checks.fit_limits(calibrated, measured, simulated, request.confidence)
    if request.checks:
        yield from checks.dependence(calibrated, measured, simulated)
        yield checks.agreements(calibrated, request.seed)
        yield checks.unexpected(calibrated, measured)
        yield checks.information(drawn)
