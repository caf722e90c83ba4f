"""The result of `calibrate`: its tables and notes, put together."""

from pathlib import Path

from scalegauge.verbs.calibrate import tables
from scalegauge.verbs.calibrate.fitting import Calibrated
from scalegauge.verbs.calibrate.persons import measure_persons
from scalegauge.verbs.calibrate.request import Request
from scalegauge.verbs.calibrate.saved import CalibrationResult

TITLES = {
    "pcm": "Partial credit model",
    "rsm": "Rating scale model",
    "gpcm": "Generalized partial credit model",
    "grm": "Graded response model",
}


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
    sections = [
        *measured.sections,
        *tables.facets(calibrated),
        *tables.regression(calibrated),
        tables.items(calibrated, measured),
        tables.summary(calibrated, measured),
        tables.steps(calibrated),
        tables.categories(calibrated, measured),
        *tables.score_table(calibrated, request.measure == "wle"),
    ]
    used = int((measured.row_scores.position >= 0).sum())
    return CalibrationResult(
        title=TITLES[request.model],
        sections=tuple(sections),
        cautions=(*units.table.notes, *units.notes),
        provenance={
            "rows_used": used,
            "rows_left_out": len(units.table) - used,
            "seed": request.seed,
            "optimiser": fit.record,
        },
        labels=units.table.labels,
        row_scores=measured.row_scores,
        inputs=inputs,
        calibration=calibrated.calibration,
    )
