"""The persons' measures, fit and reliability: what `calibrate` and `score` both report."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from scalegauge.arrays import Floats
from scalegauge.contents import Columns, LazyColumns, Role, RowScores, Section
from scalegauge.inference.intervals import Estimate
from scalegauge.irt.calibration import Calibration, Coding
from scalegauge.irt.design import EXTREME_ADJUSTMENT
from scalegauge.irt.diagnostics.links import n_repeats
from scalegauge.irt.latent.clusters import ClusterEvaluation
from scalegauge.irt.measurement import QUOTED, Measurement
from scalegauge.irt.subscales import Subscales
from scalegauge.responses.units import Units
from scalegauge.verbs.estimates import estimate_columns
from scalegauge.verbs.part import Part, joined
from scalegauge.words import count, coverage, decimal, listing

EXTREMES = np.array(["lowest", "", "highest"])
_EXTREME = pd.CategoricalDtype(EXTREMES)
MEANINGS = {
    QUOTED: "the saved measures' squared correlation with the trait",
    "marginal": "ML measures of all persons",
    "marginal_nonextreme": "the same, without extreme scores",
    "eap": "posterior means",
    "marginal_wle": "weighted likelihood measures",
}
MEASURES = {
    "ml": f"maximum likelihood estimates, with extreme scores moved {EXTREME_ADJUSTMENT} points inward",
    "wle": "weighted likelihood estimates (Warm, 1989)",
    "eap": "posterior means (Bock & Mislevy, 1982)",
}


@dataclass(frozen=True)
class Measured:
    """The reliability is given only if the persons are a group."""

    subscales: Subscales
    units: Units
    n_plausible: int
    confidence: float
    seed: int
    is_group: bool

    @property
    def calibration(self) -> Calibration:
        return self.subscales.calibration

    @property
    def coding(self) -> Coding:
        return self.calibration.coding

    @property
    def measurement(self) -> Measurement:
        return self.subscales.whole

    @cached_property
    def headline(self) -> Estimate:
        return self.measurement.reliability(self.confidence)

    def coefficients(self) -> Columns:
        own, plain = self.measurement, ", without the halo" * bool(self.measurement.halo)
        meanings = {name: text + plain * (name != QUOTED) for name, text in MEANINGS.items()}
        estimates = [own.reliability(self.confidence, name) for name in own.shares]
        return estimate_columns(estimates) | {"describes": [meanings[name] for name in own.shares]}

    def subscale_coefficients(self) -> Columns:
        return pd.DataFrame(
            {"subscale": name, "n_items": len(self.calibration.subscales[name]), "n_persons": len(trait.persons)}
            | asdict(trait.measurement.reliability(self.confidence, each))
            for name, trait in self.subscales.traits.items()
            for each in trait.measurement.shares
        )

    @cached_property
    def columns(self) -> dict[str, Any]:
        calibration, measurement, responses = self.calibration, self.measurement, self.units.responses
        evaluation, chosen = measurement.of_trait, measurement.of_persons
        patterns, pattern = evaluation.sample.patterns.responses, evaluation.sample.patterns.of_person
        columns: dict[str, Any] = calibration.scaled(chosen.estimate, chosen.se)
        if self.coding.facets:
            distinct, place = np.unique(chosen.estimate, return_inverse=True)
            fair = calibration.fair_averages(distinct - calibration.mean_effects.sum())[place]
            columns |= {"unadjusted": measurement.unadjusted(), "fair_average": fair}
        columns |= {
            "n": responses.lengths,
            "raw_score": self.units.raw_scores(calibration.coding).astype(int),
            "max_score": patterns.item_sums(calibration.max_scores)[pattern].astype(int),
            "extreme": pd.Categorical.from_codes(chosen.extreme + 1, dtype=_EXTREME),
            **measurement.residuals.persons.columns,
            **measurement.residuals.person_misfit,
        }
        for name in calibration.subscales:
            found: Floats = np.full((2, responses.n_persons), np.nan)
            if trait := self.subscales.traits.get(name):
                found[:, trait.persons] = trait.measurement.of_persons.estimate, trait.measurement.of_persons.se
            columns |= {f"{name}_{column}": values for column, values in calibration.scaled(*found).items()}
        if number := self.n_plausible:
            rng = np.random.default_rng(self.seed)
            draws = {"": measurement.draws(number, rng)}
            draws |= {f"{name}_": own for name, own in self.subscales.draws(number, rng).items()}
            columns |= {f"{name}pv{k}": each for name, own in draws.items() for k, each in enumerate(own.T, 1)}
        if isinstance(evaluation, ClusterEvaluation):
            means, variances, _ = evaluation.own_parts
            columns |= {"within_estimate": means[pattern], "within_se": np.sqrt(variances[pattern])}
        return columns

    def result(self, parts: Sequence[Part], inputs: Sequence[Path]) -> dict[str, Any]:
        scores = RowScores(self.units.table, "persons", tuple(self.columns), self.units.line_of_row)
        return joined(parts, scores, int((scores.position >= 0).sum()), *inputs)


def measures(persons: Measured, role: Role = "rows") -> Part:
    units = persons.units
    table = {"person": units.persons.labels[units.answered]} | persons.columns
    table |= {"cluster": units.clusters.labels[units.clusters.codes]} if units.clusters else {}
    brief = ("person", "estimate", "se", "raw_score", "max_score", "infit", "outfit")
    return Part(
        sections=[*_reliabilities(persons), Section("persons", "Each person's measure", table, role, brief)],
        quotes=[_quote(persons, persons.headline)] if persons.is_group else [],
        cautions=list(_cautions(persons)),
        methods=list(_methods(persons)),
        provenance={"seed": persons.seed},
    )


def _reliabilities(persons: Measured) -> Iterator[Section]:
    if not persons.is_group:
        return
    columns, level = {"score": ["measure"]} | estimate_columns([persons.headline]), coverage(persons.confidence)
    yield Section("headline", f"Reliability of the measures, with {level} intervals", columns)
    yield Section("coefficients", f"Coefficients, with {level} intervals", LazyColumns(persons.coefficients), "detail")
    if persons.subscales.traits:
        yield Section("subscales", "Reliability of the subscale measures", LazyColumns(persons.subscale_coefficients))


def _with_interval(persons: Measured, own: Estimate) -> str:
    limits = f"{coverage(persons.confidence)} interval {decimal(own.lower)} to {decimal(own.upper)}"
    return f"{decimal(own.estimate)} ({limits})"


def _quote(persons: Measured, own: Estimate) -> str:
    typical = f"A typical measure has a standard error of {np.median(persons.measurement.of_persons.se):.2f} logits."
    if not own.estimate > 0.005:
        return f"The measures do not tell the persons apart: they vary no more than their errors do. {typical}"
    meaning = "that is their squared correlation with the trait"
    return f"The persons' measures have reliability {_with_interval(persons, own)}: {meaning}. {typical}"


def _cautions(persons: Measured) -> Iterator[str]:
    extreme, units = persons.measurement.of_persons.extreme, persons.units
    ends = [(int((extreme == sign).sum()), end) for sign, end in ((-1, "lowest"), (1, "highest"))]
    if who := [f"{count(number, 'person')} gave the {end}" for number, end in ends if number]:
        moved = f"their totals were moved {EXTREME_ADJUSTMENT} inward, and " * (persons.measurement.kind == "ml")
        yield (
            f"{' and '.join(who)} possible answers throughout. Such scores have no finite ML measure: {moved}"
            "they have no infit or outfit."
        )
    shares = persons.measurement.shares if persons.is_group else {}
    found = {name: persons.headline.estimate if name == QUOTED else 1 - own.value for name, own in shares.items()}
    if undefined := [name for name, value in found.items() if np.isnan(value)]:
        yield f"The reliability {listing(undefined)} is undefined, since the measures that it describes do not vary."
    elif QUOTED in found and found[QUOTED] - found["marginal"] > 0.05:
        yield (
            f"The usual formula, marginal, gives only {decimal(found['marginal'])}. It takes the errors of ML measures "
            "at face value, and near the ends of the scale they are too large."
        )
    if units.persons.column and (repeats := n_repeats(units.responses)):
        same = [units.persons.column, "item", *(facet.name for facet in persons.coding.facets)]
        yield (
            f"Repeated ratings: {count(repeats, 'answer')} had the same {listing(same, quote=False)} as an earlier "
            "one. All of them count, as independent ratings. If they are copies, remove them; if they differ in a "
            "column, it may be a facet."
        )


def _methods(persons: Measured) -> Iterator[str]:
    rescale = persons.calibration.rescale
    scale = f", and are reported as {rescale[0]:g} + {rescale[1]:g} × logits" if rescale else ""
    yield f"Person measures are {MEASURES[persons.measurement.kind]}{scale}."
    if persons.is_group and persons.headline.estimate > 0:
        own = _with_interval(persons, persons.headline)
        yield f"Their reliability, their squared correlation with the latent trait, was {own}."
        each = {name: own.measurement.reliability(persons.confidence) for name, own in persons.subscales.traits.items()}
        if parts := [f"{_with_interval(persons, own)} for {name}" for name, own in each.items() if own.estimate > 0]:
            yield f"That of the subscale measures was {listing(parts, most=30, quote=False)}."
    if persons.n_plausible:
        yield f"Each person has {count(persons.n_plausible, 'plausible value')} (Mislevy, 1991) from their posterior."
    yield "Infit and outfit (Wright & Masters, 1982) were computed at the ML measures, without extreme scores."
