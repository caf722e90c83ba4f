"""The persons' measures, fit and reliability: what `calibrate` and `score` both report."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from scalegauge.arrays import Floats, Ints
from scalegauge.errors import InputError
from scalegauge.inference.intervals import Estimate
from scalegauge.irt.calibration import Calibration
from scalegauge.irt.design import EXTREME_ADJUSTMENT
from scalegauge.irt.diagnostics.links import n_repeats
from scalegauge.irt.fit_statistics import MeanSquares
from scalegauge.irt.latent.clusters import ClusterEvaluation
from scalegauge.irt.measurement import Measurement
from scalegauge.results import Role, RowScores, Section
from scalegauge.verbs.calibrate.units import Units
from scalegauge.verbs.estimates import coefficients_section, estimate_columns
from scalegauge.verbs.part import Part
from scalegauge.words import count, coverage, decimal, listing

MOST_PLAUSIBLE_VALUES = 100
EXTREMES = np.array(["lowest", "", "highest"])
MEANINGS = {
    "marginal": "ML measures of all persons",
    "marginal_nonextreme": "the same, without extreme scores",
    "eap": "posterior means",
    "marginal_wle": "weighted likelihood measures",
}
DESCRIBING = {"ml": "marginal", "wle": "marginal_wle", "eap": "eap"}  # the reliability of each kind of measure
MEASURES = {
    "ml": f"maximum likelihood estimates, with extreme scores moved {EXTREME_ADJUSTMENT} points inward",
    "wle": "weighted likelihood estimates (Warm, 1989)",
    "eap": "posterior means (Bock & Mislevy, 1982)",
}


@dataclass(frozen=True)
class Measured:
    """`is_fitted`: the calibration is of these very persons. `reported` names the reliabilities to give."""

    calibration: Calibration
    units: Units
    measurement: Measurement
    n_plausible: int
    confidence: float
    seed: int
    is_fitted: bool = True
    reported: Sequence[str] = tuple(MEANINGS)

    def __post_init__(self) -> None:
        if not 0 <= self.n_plausible <= MOST_PLAUSIBLE_VALUES:
            raise InputError(f"--plausible-values runs from 0 to {MOST_PLAUSIBLE_VALUES}; it is {self.n_plausible:,}.")

    def coefficients(self, measurement: Measurement) -> list[Estimate]:
        share = len(measurement.evaluation.sample.responses.cell) / len(self.units.responses.cell)
        fitted = self.measurement.residuals.relative_error * self.is_fitted / np.sqrt(share)
        return [each for each in measurement.reliabilities(self.confidence, fitted) if each.name in self.reported]

    @cached_property
    def subscales(self) -> dict[str, tuple[Measurement | None, Ints]]:
        calibration = self.calibration
        return {name: self.measurement.of_items(calibration.subscale_items(name)) for name in calibration.subscales}

    @cached_property
    def columns(self) -> dict[str, Any]:
        calibration, measurement, responses = self.calibration, self.measurement, self.units.responses
        evaluation, chosen = measurement.evaluation, measurement.of_persons
        patterns, pattern = evaluation.sample.patterns.responses, evaluation.sample.patterns.of_person
        columns: dict[str, Any] = calibration.scaled(chosen.estimate, chosen.se)
        if calibration.coding.facets:
            fair = calibration.fair_averages(measurement.chosen.estimate - calibration.mean_effects.sum())
            columns |= {"unadjusted": measurement.unadjusted()[pattern], "fair_average": fair[pattern]}
        columns |= {
            "n": responses.lengths,
            "raw_score": self.units.raw_scores(calibration.coding).astype(int),
            "max_score": patterns.sums(calibration.max_scores.take(patterns.item) * 1.0)[pattern].astype(int),
            "extreme": pd.Categorical.from_codes(chosen.extreme + 1, EXTREMES),
            **fit_columns(measurement.residuals.persons),
        }
        for name, (own, persons) in self.subscales.items():
            found: Floats = np.full((2, responses.n_persons), np.nan)
            found[:, persons] = (own.of_persons.estimate, own.of_persons.se) if own else 0
            columns |= {f"{name}_{column}": values for column, values in calibration.scaled(*found).items()}
        if self.n_plausible:
            draws = evaluation.draws(self.n_plausible, np.random.default_rng(self.seed))
            columns |= {f"pv{number}": own for number, own in enumerate(draws.T, 1)}
        if isinstance(evaluation, ClusterEvaluation):
            means, variances, _ = evaluation.own_parts
            columns |= {"within_estimate": means[pattern], "within_se": np.sqrt(variances[pattern])}
        return columns

    def sources(self, **provenance: Any) -> dict[str, Any]:
        """The fields of a result that tie it to the data's rows."""
        table, line = self.units.table, self.units.line_of_row
        used = int((line >= 0).sum())
        return {
            "provenance": {"rows_used": used, "rows_left_out": len(table) - used, "seed": self.seed} | provenance,
            "labels": table.labels,
            "row_scores": RowScores(table, "persons", tuple(self.columns), line),
        }


def fit_columns(fit: MeanSquares) -> dict[str, Any]:
    return vars(fit) | {"misfit": fit.misfits}


def measures(persons: Measured, role: Role = "rows") -> Part:
    units, coefficients = persons.units, persons.coefficients(persons.measurement)
    table = {"person": units.persons.labels[units.answered]} | persons.columns
    table |= {"cluster": units.clusters.labels[units.clusters.codes]} if units.clusters else {}
    brief = ("person", "estimate", "se", "raw_score", "max_score", "infit", "outfit")
    sections = [Section("persons", "Each person's measure", table, role, brief)]
    if coefficients:
        sections.append(coefficients_section(coefficients, persons.confidence, MEANINGS))
        for name, (own, who) in persons.subscales.items():
            if own:
                sizes = {"subscale": name, "n_items": len(persons.calibration.subscales[name]), "n_persons": len(who)}
                rows = sizes | estimate_columns(persons.coefficients(own))
                sections.append(Section("subscales", "Reliability of the subscale measures", rows))
    found = {each.name: each for each in coefficients}
    return Part(
        sections=sections,
        findings=[_finding(persons, found[DESCRIBING[persons.measurement.kind]])] if found else [],
        cautions=list(_cautions(persons, {name: each.estimate for name, each in found.items()})),
        methods=list(_methods(persons, coefficients)),
    )


def _finding(persons: Measured, own: Estimate) -> str:
    typical = f"A typical measure has a standard error of {np.median(persons.measurement.of_persons.se):.2f} logits."
    if not own.estimate > 0:
        return f"The measures do not tell the persons apart: they vary no more than their errors do. {typical}"
    return (
        f"The persons' measures have reliability {decimal(own.estimate)} ({own.name}, {coverage(persons.confidence)} "
        f"interval {decimal(own.lower)} to {decimal(own.upper)}). {typical}"
    )


def _cautions(persons: Measured, found: dict[str, float]) -> Iterator[str]:
    extreme, units = persons.measurement.of_persons.extreme, persons.units
    ends = [(int((extreme == sign).sum()), end) for sign, end in ((-1, "lowest"), (1, "highest"))]
    if who := [f"{count(number, 'person')} gave the {end}" for number, end in ends if number]:
        moved = f"their totals were moved {EXTREME_ADJUSTMENT} inward, and " * (persons.measurement.kind == "ml")
        yield (
            f"{' and '.join(who)} possible answers throughout. Such scores have no finite ML measure: {moved}"
            "they are left out of the fit statistics."
        )
    usual = [value for name, value in found.items() if name != "marginal_wle"]
    if undefined := [name for name, value in found.items() if np.isnan(value)]:
        yield f"The reliability {listing(undefined)} is undefined, since the measures that it describes do not vary."
    elif len(usual) == 3 and np.ptp(usual) > 0.05:
        with_all, without, eap = map(decimal, usual)
        negative = " A value below 0 means that the errors exceed the spread." * int(min(usual) < 0)
        yield (
            f"The reliabilities differ. marginal ({with_all}) describes the ML measures, whose errors are large near "
            f"the ends of the scale. marginal_nonextreme ({without}) leaves out the extreme scores, and their spread "
            f"with them. eap ({eap}) describes the posterior means, which also draw on the persons' distribution."
            + negative
        )
    if units.persons.column and (repeats := n_repeats(units.responses)):
        same = [units.persons.column, "item", *(facet.name for facet in persons.calibration.coding.facets)]
        yield (
            f"Repeated ratings: {count(repeats, 'answer')} had the same {listing(same, quote=False)} as an earlier "
            "one. All of them count, as independent ratings. If they are copies, remove them; if they differ in a "
            "column, it may be a facet."
        )


def _methods(persons: Measured, coefficients: list[Estimate]) -> Iterator[str]:
    rescale = persons.calibration.rescale
    scale = f", and are reported as {rescale[0]:g} + {rescale[1]:g} × logits" if rescale else ""
    yield f"Person measures are {MEASURES[persons.measurement.kind]}{scale}."
    quoted = [each for each in coefficients if each.name in DESCRIBING.values() and each.estimate > 0]
    if known := [f"{decimal(each.estimate)} for the {MEANINGS[each.name]}" for each in quoted]:
        yield f"Reliability was {listing(known, quote=False)}."
    if persons.n_plausible:
        yield f"Each person has {count(persons.n_plausible, 'plausible value')} (Mislevy, 1991) from their posterior."
    yield "Infit and outfit (Wright & Masters, 1982) were computed at the ML measures, without extreme scores."
