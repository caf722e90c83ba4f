"""`score`: where do new respondents stand on a saved calibration?"""

from dataclasses import replace
from typing import Unpack

import numpy as np

from scalegauge.data import Codes, load
from scalegauge.errors import InputError
from scalegauge.files import FilePath
from scalegauge.irt.posterior import evaluate
from scalegauge.options import Data, FileOptions, Names, as_list, verb
from scalegauge.results import Result, summary_section
from scalegauge.verbs.calibrate.persons import Measure, measure_persons
from scalegauge.verbs.calibrate.saved import CalibrationResult, open_calibration
from scalegauge.verbs.calibrate.units import units_under, wanted_under
from scalegauge.words import count, listing

FEWEST_FOR_RELIABILITY = 10
MOST_PRINTED = 20


@verb
def score(
    data: Data,
    *,
    calibration: CalibrationResult | FilePath,
    items: Names = None,
    person: str | None = None,
    long: Names = None,
    measure: Measure = "ml",
    plausible_values: int = 0,
    levels: Names = None,
    missing_codes: Codes = None,
    confidence: float = 0.95,
    seed: int = 1,
    **file: Unpack[FileOptions],
) -> Result:
    """Where do new respondents stand on a saved calibration?

    The answers are read and reversed as the calibration's own were. Any subset of its items will do.

    Args:
        calibration: The file that calibrate --save wrote or, in Python, the result of calibrate.
        items: Use only these of the calibration's items.
        person: The column that says whose answers a row holds, if it is not the calibration's.
        measure: The persons' measures: maximum likelihood, Warm's weighted likelihood, or the posterior mean.
        plausible_values: The number of draws from each person's posterior to add to the table of persons.
    """
    saved, saved_paths = open_calibration(calibration)
    table = load(data, [*wanted_under(saved.coding, as_list(long)), person], **file)
    units = units_under(
        saved, table, person, items=items, long=as_list(long), levels=levels, missing_codes=as_list(missing_codes)
    )
    responses, parameters = units.responses, saved.parameters
    knows_prior = (
        responses.covariates.shape[1] == len(parameters.regression) and np.isfinite(responses.covariates).all()
    )
    if not knows_prior:
        if measure == "eap" or plausible_values:
            raise InputError(
                f"Posteriors under this calibration need {listing(saved.coding.covariates)} for every person.\n"
                "Fill that in, or use --measure ml or wle without --plausible-values."
            )
        responses = replace(responses, covariates=np.zeros((responses.n_persons, len(parameters.regression))))
    measured = measure_persons(
        saved,
        units,
        evaluate(parameters, responses),
        measure=measure,
        n_plausible=plausible_values,
        confidence=confidence,
        seed=seed,
    )
    *reliabilities, persons = measured.sections
    if responses.n_persons < FEWEST_FOR_RELIABILITY:
        reliabilities = []
    elif not knows_prior:
        reliabilities = [
            replace(each, frame=each.frame[each.frame["name"] != "eap"]) for each in reliabilities if len(each.frame)
        ]
    estimates, n_persons = measured.chosen.estimate, responses.n_persons
    summary = {"n_persons": n_persons, "n_extreme": np.count_nonzero(measured.chosen.extreme), "mean": estimates.mean()}
    silent = len(units.persons.labels) - n_persons
    used = int((measured.row_scores.position >= 0).sum())
    return Result(
        title="Measures on a saved calibration",
        sections=(
            replace(persons, role="main" if n_persons <= MOST_PRINTED else "rows"),
            *reliabilities,
            summary_section(summary),
        ),
        cautions=(*table.notes, *units.notes, *[f"Left out {count(silent, 'person')} with no answer."] * bool(silent)),
        provenance={"rows_used": used, "rows_left_out": len(table) - used, "seed": seed},
        labels=table.labels,
        row_scores=measured.row_scores,
        inputs=(*table.paths, *saved_paths),
    )
