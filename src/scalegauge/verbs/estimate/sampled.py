"""A file of answers as sampled units: one row each, with what the calibration makes of them."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.data import Groups, Table, load
from scalegauge.data.names import NameIndex
from scalegauge.data.where import conditions_of
from scalegauge.errors import InputError
from scalegauge.irt import blanks
from scalegauge.numerics.groups import first_rows
from scalegauge.options import Data, as_list
from scalegauge.responses.new_answers import units_under, wanted_under
from scalegauge.responses.units import Units
from scalegauge.sampling.design import without_unplaced_rows
from scalegauge.sampling.groupings import with_blank
from scalegauge.sampling.options import DesignOptions
from scalegauge.survey.correction import evident_mode
from scalegauge.survey.design import Domains
from scalegauge.survey.evidence import Evidence
from scalegauge.survey.population import Conditioning
from scalegauge.verbs.calibrate.saved import open_calibration
from scalegauge.verbs.estimate.request import Request
from scalegauge.words import command_line, count, flag, listing

MOST_KINDS = 100  # a column of --where with more values is an id or a measurement


class Sampled:
    """`table` has a row for each unit, with the columns that describe it. `options` include the calibration's."""

    def __init__(self, data: Data, request: Request) -> None:
        self.request, self.cautions = request, list[str]()
        self.calibration, self.paths = open_calibration(request.calibration)
        self.coding = coding = self.calibration.coding
        saved, codes = self.calibration.source.design, as_list(request.missing_codes)
        wanted = [*wanted_under(coding, request.long), request.person, *saved.values(), *request.columns]
        table = load(data, wanted, request.missing_codes, coding.missing_codes, subpopulation=True, **request.file)
        person = request.person or next(iter(table.columns.matching(coding.person) if coding.person else ()), None)
        self.options, table = _carried_over(saved, request.design, table)
        table = without_unplaced_rows(_whole_units(table, person) if person else table, self.options, person)
        self.units = units = units_under(self.calibration, table, person, long=request.long, missing_codes=codes)
        self.evidence = Evidence.of(self.calibration, units.responses, units.answered, len(units.persons.labels))
        self.table = _one_row_each(units, table.select(replace(request, design=self.options).columns))

    def kinds(self) -> list[Ints]:
        """What the model tells apart under --where: the subpopulation, and the groups that it was chosen from."""
        if (table := self.units.table).selected is None:
            return []
        columns = [each.column for each in conditions_of(self.request.file.get("where")) if each.sign in ("=", "!=")]
        parts = [Groups(table.selected * 1, np.arange(2)), *(with_blank(table.groups(column)) for column in columns)]
        return [each.codes[first_rows(self.units.persons.of_row)] for each in parts if len(each.labels) <= MOST_KINDS]

    def predictors(self, sampled: Mask) -> Conditioning:
        """The calibration's covariates. What to say of the units that rest on them goes to the `cautions`."""
        coding, values, answered = self.coding, self.units.covariates, self.evidence.answered
        if values.shape[1] < len(coding.terms):
            absent = listing(column for column in coding.covariates if not self.units.table.columns.matching(column))
            if silent := int((sampled & ~answered).sum()):
                raise InputError(
                    f"The calibration predicts units without answers from {absent}, which the data lack, and there "
                    f"{'is' if silent == 1 else 'are'} {count(silent, 'such unit')}. Add the column, or remove those "
                    "rows."
                )
            self.cautions.append(f"The data lack {absent}, so the calibration's covariates are not used.")
            return Conditioning(np.zeros((len(sampled), len(coding.terms))))
        filled = blanks.filled(values, coding.term_covariance) * sampled[:, None]
        if (alike := (np.ptp(filled[sampled], axis=0) > 0) & (np.ptp(filled[sampled & answered], axis=0) == 0)).any():
            self.cautions.append(
                f"All the units with answers are alike on {listing(compress(coding.terms, alike))}, so how the others "
                "differ is taken from the calibration, with its error."
            )
        blank = np.isnan(values).any(axis=1) & sampled
        if n := int(blank.sum()):
            self.cautions.append(f"A covariate is blank for {count(n, 'unit')}, which share a mean of their own.")
        return Conditioning(filled, [Domains(blank.astype(np.intp), 2)] if n else [])

    def mode(self, weights: Floats) -> int | None:
        """The place of self-report among the effects."""
        coding, responses, chosen = self.coding, self.units.responses, self.request.self_report
        if not chosen:
            return evident_mode(coding, responses)
        if len(chosen) != 1 or not coding.facets:
            raise InputError("--self-report takes one FACET=LEVEL, and needs a calibration with that facet.")
        [(column, given)], facets = chosen.items(), {facet.name: facet for facet in coding.facets}
        facet = facets[NameIndex(facets, "facet").one(column)]
        level = NameIndex(facet.levels, f"level of '{facet.name}'").one(given)
        if facet.reference in (None, level):
            raise InputError(
                f"The bias of {facet.name}={level} is measured from a trusted level, and the calibration has no other "
                f"as its reference. Calibrate with --reference {facet.name}=LEVEL, naming the trusted one."
            )
        mode = coding.effect_names.index((facet.name, level))
        if not weights[self.units.answered] @ responses.sums(responses.under(mode)):
            raise InputError(f"No unit with weight has answers with {facet.name}={level}. Check --self-report.")
        return mode


def _carried_over(saved: Mapping[str, str], given: DesignOptions, table: Table) -> tuple[DesignOptions, Table]:
    """The calibration's weights, strata and PSUs hold, unless the options or supplied replicates take their place."""
    kept = ("weights",) if given.is_shipped else saved
    left = {role: name for role, name in saved.items() if role in kept and not getattr(given, role)}
    found = {role: name for role, name in left.items() if table.columns.matching(name)}
    if found:
        spelt = command_line(word for role, name in found.items() for word in (flag(role), name))
        table = table.noting(f"The design is the calibration's: {spelt}.")
    if absent := [role for role in left if role not in found]:
        table = table.noting(
            f"The calibration's design has {listing(map(left.get, absent))}, which these data lack. If they have a "
            f"design of their own, give {listing(map(flag, absent), quote=False)}."
        )
    chosen: dict[str, Any] = {role: [name] if role == "strata" else name for role, name in found.items()}
    return replace(given, **chosen), table


def _whole_units(table: Table, person: str) -> Table:
    """A unit is in the subpopulation if any of its rows is. Its other rows are then not wanted."""
    if table.selected is None:
        return table
    unit = table.groups(person).codes
    unwanted = np.isin(unit, unit[table.selected]) & ~table.selected
    note = f"Left out {count(int(unwanted.sum()), 'other row')} of the units in that subpopulation."
    return table.take(~unwanted).noting(note) if unwanted.any() else table


def _one_row_each(units: Units, columns: list[str]) -> Table:
    table, persons = units.table, units.persons
    if persons.column is None:
        return table
    frame = pd.DataFrame(index=range(len(persons.labels)))
    for column in columns:
        groups = table.groups(column)
        fix = "The design, the weights and the subgroups take one value for each unit: correct those rows."
        persons.own_codes(groups, column, fix)
        source = np.empty(len(frame), np.intp)
        for rows in (np.flatnonzero(persons.of_row >= 0), np.flatnonzero((persons.of_row >= 0) & (groups.codes >= 0))):
            source[persons.of_row[rows]] = rows  # any row of the unit, then one with a value if there is one
        frame[column] = table.frame[column].iloc[source].reset_index(drop=True)
    selected = None if table.selected is None else table.selected[first_rows(persons.of_row)]
    return Table(frame, labels=table.labels, value_labels=table.value_labels, selected=selected)
