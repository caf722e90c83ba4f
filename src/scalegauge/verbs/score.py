"""`score`: where do new respondents stand on a saved calibration?"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from scalegauge.data import Codes, load
from scalegauge.data.names import NameIndex
from scalegauge.errors import InputError
from scalegauge.files import FilePath
from scalegauge.irt.calibration import Calibration
from scalegauge.irt.measurement import Measure, Measurement
from scalegauge.irt.new_population import FEWEST_IN_A_GROUP
from scalegauge.irt.subscales import Subscales
from scalegauge.options import Data, FileOptions, Names, as_list
from scalegauge.responses.new_answers import blanks_note, scale_of, units_under, wanted_under
from scalegauge.responses.units import Units
from scalegauge.results import Result
from scalegauge.verbs.calibrate.model import model_named
from scalegauge.verbs.calibrate.persons import Measured, measures
from scalegauge.verbs.calibrate.saved import CalibrationResult, open_calibration
from scalegauge.verbs.part import Part
from scalegauge.verbs.wrapper import verb
from scalegauge.version import __version__
from scalegauge.words import count, listing

MOST_PRINTED = 20


@verb
def score(
    data: Data,
    *,
    calibration: CalibrationResult | FilePath,
    items: Names = None,
    person: str | None = None,
    long: Names = None,
    reverse: Names = None,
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
        calibration: The file that calibrate --save wrote, or a CSV file of published item parameters. In Python,
            also the result of calibrate.
        items: Use only these of the calibration's items.
        person: The column that says whose answers a row holds, if it is not the calibration's.
        reverse: Items to turn round, as published parameters may need. Those that the calibration turns stay so.
        key: The right answers, in the items' order, if they are not the calibration's.
        recode: More answers to score anew, beside the calibration's: OLD=NEW, or ITEM:OLD=NEW.
    """
    saved, saved_paths = open_calibration(calibration)
    saved = _turning(saved, as_list(reverse)) if as_list(reverse) else saved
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
    is_group, has_covariates = responses.n_persons >= FEWEST_IN_A_GROUP, units.covariates.shape[1] == n_terms
    if not has_covariates and (measure == "eap" or (plausible_values and not is_group)):
        raise InputError(
            f"Posteriors under this calibration need {listing(saved.coding.covariates)}.\n"
            "Add that to the data, or use --measure ml or wle without --plausible-values."
        )
    has_prior = saved.parameters.has_slopes or not saved.is_published  # published slopes are for a standard normal
    measurement = Measurement.of_new(saved, responses, measure, has_prior)
    measured = Measured(Subscales.under(saved, measurement), units, plausible_values, confidence, seed, is_group)
    parts = [_applied(measured), measures(measured, "main" if responses.n_persons <= MOST_PRINTED else "rows")]
    return Result(title="Measures on a saved calibration", **measured.result(parts, saved_paths))


def _turning(saved: Calibration, patterns: Sequence[str]) -> Calibration:
    """With these items turned round on their calibrated scales, unless they are already."""
    coding, tops = saved.coding, saved.parameters.tops.tolist()
    ends = {
        coding.regrouping.unsplit(item): scale_of(coding, place, tops[place])[0]
        for place, item in enumerate(coding.items)
    }
    for members in coding.regrouping.testlets.values():
        ends |= members
    chosen = NameIndex(coding.regrouping.sources(coding.items), "item of the calibration").select(patterns)
    return replace(
        saved, coding=replace(coding, reversed={item: sum(ends[item]) for item in chosen} | dict(coding.reversed))
    )


def _applied(measured: Measured) -> Part:
    saved, found = measured.calibration, measured.measurement.of_persons
    estimates, facets = found.estimate, [facet.name for facet in saved.coding.facets]
    summary = {"n_persons": len(estimates), "n_extreme": np.count_nonzero(found.extreme), "mean": estimates.mean()}

    def logits(value: float) -> str:
        points = f" ({saved.rescale[0] + saved.rescale[1] * value:.4g} points)" if saved.rescale else ""
        return f"{value:z.2f} logits{points}"

    finding = (
        f"The measures of {len(estimates):,} persons run from {estimates.min():z.2f} to {estimates.max():z.2f} logits."
    )
    if len(estimates) == 1:
        finding = f"The person's measure is {logits(estimates[0])}, with a standard error of {found.se[0]:.2f} logits."
    source = "published parameters of the" if saved.is_published else "a saved"
    methods = [
        f"With scalegauge {__version__}, measures were estimated for {count(len(estimates), 'person')} under "
        f"{source} {model_named(saved.parameters.model)} for {count(len(saved.coding.items), 'item')}"
        f"{f', adjusted for {listing(facets, quote=False)}' * bool(facets)}. The parameters were taken as known."
    ]
    if len(estimates) >= FEWEST_IN_A_GROUP:
        mean, sd = measured.measurement.population.trait_moments()
        summary |= {"trait_mean": mean, "trait_sd": sd}
        before = "" if saved.is_published else f", against {logits(saved.parameters.mean)} in the calibration"
        finding += f" Allowing for measurement error, their mean is {logits(mean)}{before}."
        methods.append("The persons' latent distribution was estimated anew, with the items held fixed.")
    return Part(summary=summary, findings=[finding], cautions=list(_cautions(saved, measured.units)), methods=methods)


def _cautions(saved: Calibration, units: Units) -> Iterator[str]:
    responses = units.responses
    yield from units.notes
    if silent := len(units.persons.labels) - responses.n_persons:
        yield f"Left out {count(silent, 'person')} with no answer."
    yield from blanks_note(units.covariates[units.answered])
    if saved.is_published:
        ends = sorted({(low, low + top) for low, top in zip(saved.coding.lowest, saved.parameters.tops, strict=True)})
        codes = listing((f"{low:g} to {high:g}" for low, high in ends), quote=False, last="or")
        yield f"The published parameters take the answers to run from {codes}. If yours do not, use --recode."
    if units.persons.column is None and saved.coding.person:
        yield f"The data have no column '{saved.coding.person}', so each row is a person. If not, use --person."
    if saved.parameters.possible.sum() < (saved.parameters.tops + 1).sum():
        unseen = ~saved.parameters.possible[responses.item, responses.score]
        if len(items := np.unique(responses.item[unseen])):
            yield (
                f"Some answers to {listing(np.array(saved.coding.items)[items])} fall in a middle category that nobody "
                "chose in the calibration. They count by their place in the scoring."
            )
