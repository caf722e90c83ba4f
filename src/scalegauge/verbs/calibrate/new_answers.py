"""New answers, read and coded as a saved calibration's own were."""

from collections.abc import Sequence
from typing import Unpack

import numpy as np

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.data import Table, covariate_matrix
from scalegauge.data.answers import AnswerOptions
from scalegauge.data.cells import answer_key, folded, written
from scalegauge.errors import InputError
from scalegauge.irt.calibration import Calibration, Coding
from scalegauge.options import as_list
from scalegauge.verbs.calibrate.answered import Answered
from scalegauge.verbs.calibrate.units import Persons, Units, leave_out, responses_of
from scalegauge.words import count, listing


def units_under(
    calibration: Calibration, table: Table, person: str | None = None, **reading: Unpack[AnswerOptions]
) -> Units:
    """Options that are not given are the calibration's."""
    coding = calibration.coding
    if person is None and coding.person and table.columns.matching(coding.person):
        person = coding.person
    persons = Persons.of(table, person)
    answers = _answers_under(coding, table, person, reading)
    sources = _sources(calibration, answers)
    notes = [*answers.scored.notes, *_coverage_notes(calibration, answers, sources)]
    kept = answers.has_answer(len(table), [source for source in sources if source is not None])
    leave_out(kept, persons.of_row < 0, f"in which '{persons.column}' is blank", notes)
    levels = _known_levels(coding, table, kept, notes)
    if not kept.any():
        raise InputError(" ".join(["No row holds an answer to the calibration's items.", *notes, "Check the file."]))
    covariates = np.empty((len(persons.labels), 0))
    if coding.covariates and all(table.columns.matching(column) for column in coding.covariates):
        by_row = covariate_matrix(table, coding=coding.covariates).values
        covariates = persons.own_covariates(by_row, coding.terms) - coding.centres
    listed = answers.listed(sources, coding.lowest, kept)
    responses, answered = responses_of(listed, persons, levels, len(coding.items), covariates)
    return Units(table, persons, answered, responses, covariates, (*table.notes, *notes))


def wanted_under(coding: Coding, long: Sequence[str] = ()) -> list[Sequence[str | None]]:
    """The columns that mark the header row of new data."""
    facets = [facet.name for facet in coding.facets]
    return [long or [*coding.items, *coding.long], [coding.person], facets, list(coding.covariates)]


def _answers_under(coding: Coding, table: Table, person: str | None, reading: AnswerOptions) -> Answered:
    present = [item for item in coding.items if table.columns.matching(item)]
    long = reading.get("long") or (coding.long if all(map(table.columns.matching, coding.long)) and not present else ())
    if long and person is None:
        raise InputError("One answer a row needs --person: the column that says whose answer a row holds.")
    if not long and not present:
        raise InputError(
            f"The data have none of the calibration's items, {listing(coding.items)}; their columns are "
            f"{listing(table.columns.names)}.\nName the columns as the items, or use --long for one answer a row."
        )
    names = [written(label) for label in table.groups(long[0]).labels] if long else table.select(present)
    turning = {folded(item): total for item, total in coding.reversed.items()}
    key = reading.get("key")
    answers = Answered.of(
        table,
        items=reading.get("items") or (None if long else present),
        long=long,
        key=key if as_list(key) else coding.key,
        recode={**coding.recode, **(reading.get("recode") or {})},
        levels=reading.get("levels") or coding.levels,
        missing_codes=[*coding.missing_codes, *(reading.get("missing_codes") or ())],  # type: ignore[misc]
        turning={name: turning[folded(name)] for name in names if folded(name) in turning},
    )
    _refuse_other_choices(answers, [*coding.key.values()] * (not as_list(key)))
    return answers


def _refuse_other_choices(answers: Answered, saved_key: Sequence[Sequence[str]]) -> None:
    """Answers that are scored already, or spelt in another way, would all count as wrong."""
    scored = answers.scored
    keyed = (own for item, own in zip(answers.items, answers.columns, strict=True) if item in scored.key)
    given = {answer_key(choice) for own in scored.choices.values() for choice in own.labels.tolist()}
    right = {answer_key(choice) for own in (*saved_key, *scored.key.values()) for choice in own}
    is_scored = 0 in given and given <= {0, 1} and not right <= {0, 1}
    is_other_kind = given and set(map(type, given)).isdisjoint(map(type, right))
    if is_scored or (is_other_kind and not any(map(np.nansum, keyed))):
        item = next(item for item, own in scored.choices.items() if len(own.labels))
        raise InputError(
            f"'{item}' holds {listing(map(written, scored.choices[item].labels))}, but its right answer is "
            f"{listing(scored.key[item], last='or')}.\nGive the choices as the key spells them. In score, --key gives "
            "another key, with 1 for each item that is scored already."
        )


def _sources(calibration: Calibration, answers: Answered) -> list[int | None]:
    """For each of the calibration's items, its place among the answers; a code that it does not have is refused."""
    coding, tops = calibration.coding, calibration.parameters.tops
    exact, loose = ({key(item): place for place, item in enumerate(answers.items)} for key in (str, folded))
    sources = [exact.get(item, loose.get(folded(item))) for item in coding.items]
    for item, source in enumerate(sources):
        if source is not None:
            refuse_unknown_codes(coding, item, int(tops[item]), answers.columns[source])
    return sources


def refuse_unknown_codes(coding: Coding, item: int, top: int, answers: Floats) -> None:
    scores = answers - coding.lowest[item]
    if (outside := (scores < 0) | (scores > top)).any():
        stray = scores[outside][0]
        code, *ends = coding.codes(np.full(3, item), np.array([stray, 0, top]))
        raise InputError(
            f"Item '{coding.items[item]}' holds {code} in {count(int((scores == stray).sum()), 'row')}, but was "
            f"calibrated on answers from {min(ends)} to {max(ends)}.\nIf {code} means 'no answer', add "
            f"--missing-codes {code}. Otherwise recode it, or calibrate again with these data."
        )


def _coverage_notes(calibration: Calibration, answers: Answered, sources: Sequence[int | None]) -> list[str]:
    items, notes = calibration.coding.items, []
    if absent := [item for item, source in zip(items, sources, strict=True) if source is None]:
        notes.append(f"The data lack {count(len(absent), 'item')} of the calibration: {listing(absent)}.")
    used = set(sources)
    if unknown := [item for place, item in enumerate(answers.items) if place not in used]:
        notes.append(f"Left out {listing(unknown)}, which the calibration does not have.")
    return notes


def _known_levels(coding: Coding, table: Table, kept: Mask, notes: list[str]) -> Ints:
    levels = np.zeros((len(table), len(coding.facets)), int)
    for own, facet, places in zip(levels.T, coding.facets, coding.effect_places, strict=True):
        if not table.columns.matching(facet.name):
            raise InputError(
                f"The calibration adjusts for '{facet.name}', and the data have no such column.\n"
                f"Add it, with the calibration's levels: {listing(facet.levels)}."
            )
        groups, known = table.groups(facet.name), dict(zip(map(folded, facet.levels), places, strict=True))
        leave_out(kept, groups.codes < 0, f"in which '{facet.name}' is blank", notes)
        own[:] = np.array([*(known.get(folded(written(label)), -1) for label in groups.labels), 0])[groups.codes]
        if len(new := np.unique(groups.codes[kept & (own < 0)])):
            raise InputError(
                f"The calibration does not know {facet.name} {listing(map(written, groups.labels[new]))}, so it cannot "
                "adjust for it.\nCalibrate these data with --anchor, which keeps the scale and measures new levels."
            )
    return levels
