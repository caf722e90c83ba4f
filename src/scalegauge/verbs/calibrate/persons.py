"""The persons' measures, fit and reliability: what `calibrate` and `score` both report."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from scalegauge.arrays import Floats
from scalegauge.errors import InputError
from scalegauge.inference.intervals import Estimate
from scalegauge.irt.calibration import Calibration
from scalegauge.irt.diagnostics.thresholds import mean_expected_score
from scalegauge.irt.fit_statistics import MeanSquares, Residuals
from scalegauge.irt.likelihood import Evaluation
from scalegauge.irt.posterior import evaluate, plausible_values, unshrunk
from scalegauge.irt.reliability import reliabilities
from scalegauge.irt.scoring import Measures, likelihood_measures
from scalegauge.results import RowScores, Section
from scalegauge.verbs.calibrate.units import Units
from scalegauge.verbs.estimates import coefficients_section, estimate_columns

Measure = Literal["ml", "wle", "eap"]

MOST_PLAUSIBLE_VALUES = 100
EXTREMES = np.array(["lowest", "", "highest"])
MEANINGS = {
    "marginal": "ML measures of all persons",
    "marginal_nonextreme": "the same, without extreme scores",
    "eap": "posterior means",
    "marginal_wle": "weighted likelihood measures",
}
DESCRIBING = {"ml": "marginal", "wle": "marginal_wle", "eap": "eap"}  # the reliability of each kind of measure


@dataclass(frozen=True)
class Measured:
    """`ml` and `residuals` are by pattern; `chosen` is by person."""

    ml: Measures
    chosen: Measures
    residuals: Residuals
    coefficients: list[Estimate]
    sections: list[Section]
    row_scores: RowScores
    n_plausible: int


def measure_persons(
    calibration: Calibration,
    units: Units,
    evaluation: Evaluation,
    *,
    measure: Measure,
    n_plausible: int,
    confidence: float,
    seed: int,
    is_fitted: bool = True,
    reported: Sequence[str] = tuple(MEANINGS),
) -> Measured:
    """`is_fitted`: the calibration is of these very persons. `reported` names the reliabilities to give."""
    if not 0 <= n_plausible <= MOST_PLAUSIBLE_VALUES:
        raise InputError(f"--plausible-values runs from 0 to {MOST_PLAUSIBLE_VALUES}; it is {n_plausible:,}.")
    parameters, responses, patterns = evaluation.parameters, evaluation.sample.responses, evaluation.sample.patterns
    ml, by_pattern = _measures(evaluation, measure)
    chosen, residuals = by_pattern.take(patterns.of_person), Residuals(parameters, responses, patterns, ml)
    columns: dict[str, Any] = {"estimate": chosen.estimate, "se": chosen.se} | scaled(
        calibration, chosen.estimate, chosen.se
    )
    if len(parameters.effects):
        at_face_value = replace(parameters, effects=np.zeros(len(parameters.effects)))
        if measure == "eap":
            plain = evaluate(at_face_value, patterns.responses)
            unadjusted: Floats = plain.means[plain.sample.patterns.of_person]
        else:
            unadjusted = likelihood_measures(at_face_value, patterns.responses, ml.estimate, measure == "wle").estimate
        columns["unadjusted"] = unadjusted[patterns.of_person]
        fair = fair_averages(calibration, by_pattern.estimate - mean_effects(calibration).sum())
        columns["fair_average"] = fair[patterns.of_person]
    most = patterns.responses.sums(parameters.tops.take(patterns.responses.item) * 1.0)[patterns.of_person]
    columns |= {
        "n": responses.lengths,
        "raw_score": responses.raw_scores.astype(int),
        "max_score": most.astype(int),
        "extreme": pd.Categorical.from_codes(chosen.extreme + 1, EXTREMES),
        **fit_columns(residuals.persons),
    }
    fitted = residuals.relative_error * is_fitted
    found = reliabilities(ml, evaluation, confidence, fitted, by_pattern if measure == "wle" else None)
    coefficients = [each for each in found if each.name in reported]
    sections = [coefficients_section(coefficients, confidence, MEANINGS)] if coefficients else []
    if calibration.subscales:
        by_subscale, section = _subscales(calibration, evaluation, measure, confidence, fitted)
        columns |= by_subscale
        if coefficients and len(section.frame):
            sections.append(replace(section, columns=section.frame[section.frame["name"].isin(reported)]))
    if n_plausible:
        columns |= {
            f"pv{number}": own for number, own in enumerate(plausible_values(evaluation, n_plausible, seed).T, 1)
        }
    table = {"person": units.persons.labels[units.answered]} | columns
    brief = ("person", "estimate", "se", "raw_score", "max_score", "infit", "outfit")
    sections.append(Section("persons", "Each person's measure", table, "rows", brief))
    return Measured(
        ml,
        chosen,
        residuals,
        coefficients,
        sections,
        RowScores(units.table, "persons", tuple(columns), units.line_of_row),
        n_plausible,
    )


def _measures(evaluation: Evaluation, measure: Measure) -> tuple[Measures, Measures]:
    """By pattern: the ML measures, and those of the kind that was asked for."""
    parameters, patterns = evaluation.parameters, evaluation.sample.patterns.responses
    ml = likelihood_measures(parameters, patterns, unshrunk(evaluation))
    if measure == "wle":
        return ml, likelihood_measures(parameters, patterns, ml.estimate, warm=True)
    return ml, Measures(evaluation.means, np.sqrt(evaluation.variances), ml.extreme) if measure == "eap" else ml


def scaled(calibration: Calibration, estimates: Floats, errors: Floats) -> dict[str, Floats]:
    """The columns on the reporting scale, if there is one."""
    if calibration.rescale is None:
        return {}
    origin, unit = calibration.rescale
    return {"scaled": origin + unit * estimates, "scaled_se": unit * errors}


def mean_effects(calibration: Calibration) -> Floats:
    """(facets,): the mean of each facet's levels."""
    return np.array([calibration.parameters.effects[places].mean() for places in calibration.coding.effect_places])


def fair_averages(calibration: Calibration, locations: Floats) -> Floats:
    """The mean answer that is expected over all items, on the file's scale after any reversal."""
    return mean_expected_score(calibration.parameters, locations) + calibration.coding.lowest.mean()


def fit_columns(fit: MeanSquares) -> dict[str, Any]:
    return {
        "infit": fit.infit,
        "infit_z": fit.infit_z,
        "outfit": fit.outfit,
        "outfit_z": fit.outfit_z,
        "misfit": fit.misfits,
    }


def _subscales(
    calibration: Calibration, whole: Evaluation, measure: Measure, confidence: float, fitted: float
) -> tuple[dict[str, Floats], Section]:
    responses, frames = whole.sample.responses, []
    columns: dict[str, Floats] = {}
    for name in calibration.subscales:
        items = calibration.subscale_items(name)
        own, persons = responses.where(np.isin(responses.cells.item, items)[responses.cell])
        estimates, errors = np.full((2, responses.n_persons), np.nan)
        if len(persons):
            evaluation = evaluate(whole.parameters, own)
            ml, chosen = _measures(evaluation, measure)
            pattern = evaluation.sample.patterns.of_person
            estimates[persons], errors[persons] = chosen.estimate[pattern], chosen.se[pattern]
            own_error = fitted * np.sqrt(len(responses.cell) / len(own.cell))
            found = estimate_columns(
                reliabilities(ml, evaluation, confidence, own_error, chosen if measure == "wle" else None)
            )
            frames.append(pd.DataFrame({"subscale": name, "n_items": len(items), "n_persons": len(persons)} | found))
        measures = {"estimate": estimates, "se": errors} | scaled(calibration, estimates, errors)
        columns |= {f"{name}_{column}": values for column, values in measures.items()}
    frame = pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()
    return columns, Section("subscales", "Reliability of the subscale measures", frame)
