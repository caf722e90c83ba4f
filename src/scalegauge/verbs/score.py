"""`score`: where do new respondents stand on a saved calibration?"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from scalegauge.data import Codes, load
from scalegauge.errors import InputError
from scalegauge.files import FilePath
from scalegauge.irt.calibration import Calibration
from scalegauge.irt.latent.independent import evaluate
from scalegauge.irt.measurement import QUOTED, Measure, Measurement
from scalegauge.irt.predictors import Predictors
from scalegauge.irt.subscales import Subscales
from scalegauge.options import Data, FileOptions, Names, as_list
from scalegauge.results import Result, summary_section
from scalegauge.verbs.calibrate.model import model_named
from scalegauge.verbs.calibrate.new_answers import units_under, wanted_under
from scalegauge.verbs.calibrate.persons import MEANINGS, Measured, measures
from scalegauge.verbs.calibrate.saved import CalibrationResult, open_calibration
from scalegauge.verbs.calibrate.units import Units
from scalegauge.verbs.part import Part, joined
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
    key: Names = None,
    recode: Mapping[Any, Any] | None = None,
    measure: Measure = "ml",
    plausible_values: int = 0,
    levels: Names = None,
    missing_codes: Codes = None,
    confidence: float = 0.95,
    seed: int = 1,
    **file: Unpack[FileOptions],
) -> Result:
    """Where do new respondents stand on a saved calibration?

    The answers are read, keyed and reversed as the calibration's own were. Any subset of its items will do.

    Args:
        calibration: The file that calibrate --save wrote or, in Python, the result of calibrate.
        items: Use only these of the calibration's items.
        person: The column that says whose answers a row holds, if it is not the calibration's.
        key: The right answers, in the items' order, if they are not the calibration's.
        recode: More answers to score anew, beside the calibration's: OLD=NEW, or ITEM:OLD=NEW.
        measure: The persons' measures: maximum likelihood, Warm's weighted likelihood, or the posterior mean.
        plausible_values: The number of draws from each person's posterior to add to the table of persons.
    """
    saved, saved_paths = open_calibration(calibration)
    table = load(
        data, [*wanted_under(saved.coding, as_list(long)), person], missing_codes, saved.coding.missing_codes, **file
    )
    units = units_under(
        saved,
        table,
        person,
        items=items,
        long=as_list(long),
        key=key,
        recode=recode,
        levels=levels,
        missing_codes=as_list(missing_codes),
    )
    responses, n_terms = units.responses, len(saved.parameters.regression)
    reported = list(MEANINGS) if responses.n_persons >= FEWEST_FOR_RELIABILITY else []
    if units.covariates.shape[1] != n_terms or not np.isfinite(responses.predictors.covariates).all():
        if measure == "eap" or plausible_values:
            raise InputError(
                f"Posteriors under this calibration need {listing(saved.coding.covariates)} for every person.\n"
                "Fill that in, or use --measure ml or wle without --plausible-values."
            )
        responses = replace(responses, predictors=Predictors.of(np.zeros((responses.n_persons, n_terms))))
        reported = [name for name in reported if name not in ("eap", QUOTED)]
    measurement = Measurement(evaluate(saved.parameters, responses), measure, None, saved.halo)
    measured = Measured(Subscales.under(saved, measurement), units, plausible_values, confidence, seed, reported)
    parts = [_applied(measured), measures(measured, "main" if responses.n_persons <= MOST_PRINTED else "rows")]
    inputs = (*table.paths, *saved_paths)
    return Result(title="Measures on a saved calibration", **joined(parts), **measured.sources(), inputs=inputs)


def _applied(measured: Measured) -> Part:
    saved, found = measured.calibration, measured.measurement.of_persons
    estimates, facets = found.estimate, [facet.name for facet in saved.coding.facets]
    summary = {"n_persons": len(estimates), "n_extreme": np.count_nonzero(found.extreme), "mean": estimates.mean()}
    scale = f", or {saved.rescale[0] + saved.rescale[1] * estimates.mean():.4g} points" if saved.rescale else ""
    own = f"{estimates.mean():z.2f} logits{scale}"
    finding = (
        f"The person's measure is {own}, with a standard error of {found.se[0]:.2f} logits."
        if len(estimates) == 1
        else f"The measures of {len(estimates):,} persons average {own}, and run from {estimates.min():z.2f} to "
        f"{estimates.max():z.2f} logits."
    )
    return Part(
        sections=[summary_section(summary)],
        findings=[f"{finding} The calibration's own persons averaged {saved.parameters.mean:z.2f}."],
        cautions=[*measured.units.notes, *_cautions(saved, measured.units)],
        methods=[
            f"With scalegauge {__version__}, measures were estimated for {count(len(estimates), 'person')} under a "
            f"saved {model_named(saved.parameters.model)} of {count(len(saved.coding.items), 'item')}"
            f"{f', adjusted for {listing(facets, quote=False)}' * bool(facets)}. Its parameters were taken as known."
        ],
    )


def _cautions(saved: Calibration, units: Units) -> Iterator[str]:
    responses = units.responses
    if silent := len(units.persons.labels) - responses.n_persons:
        yield f"Left out {count(silent, 'person')} with no answer."
    if units.persons.column is None and saved.coding.person:
        yield f"The data have no column '{saved.coding.person}', so each row is a person. If not, use --person."
    if saved.parameters.possible.sum() < (saved.parameters.tops + 1).sum():
        unseen = ~saved.parameters.possible[responses.item, responses.score]
        if len(items := np.unique(responses.item[unseen])):
            yield (
                f"Some answers to {listing(np.array(saved.coding.items)[items])} fall in a middle category that nobody "
                "chose in the calibration. They count by their place in the scoring."
            )
