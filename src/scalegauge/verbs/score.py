"""`score`: where do new respondents stand on a saved calibration?"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Unpack

import numpy as np

from scalegauge.data import Codes, load
from scalegauge.errors import InputError
from scalegauge.files import FilePath
from scalegauge.irt.calibration import Calibration
from scalegauge.irt.diagnostics.links import n_repeats
from scalegauge.irt.posterior import evaluate
from scalegauge.options import Data, FileOptions, Names, as_list
from scalegauge.results import Result, summary_section
from scalegauge.verbs.calibrate import methods, wording
from scalegauge.verbs.calibrate.new_answers import units_under, wanted_under
from scalegauge.verbs.calibrate.persons import MEANINGS, Measure, Measured, measure_persons
from scalegauge.verbs.calibrate.saved import CalibrationResult, open_calibration
from scalegauge.verbs.calibrate.units import Units
from scalegauge.verbs.wrapper import verb
from scalegauge.version import __version__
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
    table = load(
        data, [*wanted_under(saved.coding, as_list(long)), person], missing_codes, saved.coding.missing_codes, **file
    )
    units = units_under(
        saved, table, person, items=items, long=as_list(long), levels=levels, missing_codes=as_list(missing_codes)
    )
    responses, n_terms = units.responses, len(saved.parameters.regression)
    reported = list(MEANINGS) if responses.n_persons >= FEWEST_FOR_RELIABILITY else []
    if responses.covariates.shape[1] != n_terms or not np.isfinite(responses.covariates).all():
        if measure == "eap" or plausible_values:
            raise InputError(
                f"Posteriors under this calibration need {listing(saved.coding.covariates)} for every person.\n"
                "Fill that in, or use --measure ml or wle without --plausible-values."
            )
        responses = replace(responses, covariates=np.zeros((responses.n_persons, n_terms)))
        reported = [name for name in reported if name != "eap"]
    measured = measure_persons(
        saved,
        units,
        evaluate(saved.parameters, responses),
        measure=measure,
        n_plausible=plausible_values,
        confidence=confidence,
        seed=seed,
        is_fitted=False,
        reported=reported,
    )
    *reliabilities, persons = measured.sections
    estimates, n_persons = measured.chosen.estimate, responses.n_persons
    summary = {"n_persons": n_persons, "n_extreme": np.count_nonzero(measured.chosen.extreme), "mean": estimates.mean()}
    used = int((measured.row_scores.position >= 0).sum())
    paragraph = " ".join([_method(saved, n_persons), *methods.of_persons(measured, measure, saved.rescale)])
    return Result(
        title="Measures on a saved calibration",
        sections=(
            replace(persons, role="main" if n_persons <= MOST_PRINTED else "rows"),
            *reliabilities,
            summary_section(summary),
        ),
        findings=tuple(_findings(saved, measured, measure, confidence)),
        cautions=(*table.notes, *units.notes, *_cautions(saved, units), *wording.person_cautions(measured, measure)),
        methods=paragraph,
        provenance={"rows_used": used, "rows_left_out": len(table) - used, "seed": seed},
        labels=table.labels,
        row_scores=measured.row_scores,
        inputs=(*table.paths, *saved_paths),
    )


def _findings(saved: Calibration, measured: Measured, measure: Measure, confidence: float) -> Iterator[str]:
    estimates, errors = measured.chosen.estimate, measured.chosen.se
    scale = f", or {saved.rescale[0] + saved.rescale[1] * estimates.mean():.4g} points" if saved.rescale else ""
    own = f"{estimates.mean():z.2f} logits{scale}"
    yield (
        f"The person's measure is {own}, with a standard error of {errors[0]:.2f} logits."
        if len(estimates) == 1
        else f"The measures of {len(estimates):,} persons average {own}, and run from {estimates.min():z.2f} to "
        f"{estimates.max():z.2f} logits."
    ) + f" The calibration's own persons averaged {saved.parameters.mean:z.2f}."
    if measured.coefficients:
        yield wording.reliability_finding(measured, measure, confidence)


def _cautions(saved: Calibration, units: Units) -> Iterator[str]:
    responses = units.responses
    if silent := len(units.persons.labels) - responses.n_persons:
        yield f"Left out {count(silent, 'person')} with no answer."
    if units.persons.column is None and saved.coding.person:
        yield f"The data have no column '{saved.coding.person}', so each row is a person. If not, use --person."
    if units.persons.column and (repeats := n_repeats(responses)):
        yield wording.repeated_ratings(repeats, units.persons.column, saved.coding)
    if saved.parameters.possible.sum() < (saved.parameters.tops + 1).sum():
        unseen = ~saved.parameters.possible[responses.item, responses.score]
        if len(items := np.unique(responses.item[unseen])):
            yield (
                f"Some answers to {listing(np.array(saved.coding.items)[items])} fall in a middle category that nobody "
                "chose in the calibration. They count by their place in the scoring."
            )


def _method(saved: Calibration, n_persons: int) -> str:
    facets = [facet.name for facet in saved.coding.facets]
    return (
        f"With scalegauge {__version__}, measures were estimated for {count(n_persons, 'person')} under a saved "
        f"{methods.model_named(saved.parameters.model)} of {count(len(saved.coding.items), 'item')}"
        f"{f', adjusted for {listing(facets, quote=False)}' * bool(facets)}. Its parameters were taken as known."
    )
