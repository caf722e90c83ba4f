"""New answers, read and coded as a saved calibration's own were."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Unpack

import numpy as np

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.data import Table, covariate_matrix
from scalegauge.data.answers import AnswerOptions
from scalegauge.data.cells import answer_key, folded, written
from scalegauge.errors import InputError
from scalegauge.irt.calibration import Calibration, Coding
from scalegauge.options import as_list
from scalegauge.responses.answered import Answered
from scalegauge.responses.regrouped import regrouped
from scalegauge.responses.units import Persons, Units, leave_out, responses_of
from scalegauge.words import count, listing


def units_under(
    calibration: Calibration, table: Table, person: str | None = None, **reading: Unpack[AnswerOptions]
) -> Units:
    """Options that are not given are the calibration's."""
    coding = calibration.coding
    if person is None and coding.person and table.columns.matching(coding.person):
        person = coding.person
    persons = Persons.of(table, person)
    read = _answers_under(coding, table, person, reading)
    notes, facets = list(read.scored.notes), [facet.name for facet in coding.facets]
    read, present = _respelt(read, coding), [name for name in facets if table.columns.matching(name)]
    for members in coding.regrouping.testlets.values():
        for name, column in zip(read.items, read.columns, strict=True):
            if name in members:
                refuse_unknown_codes(name, column, members[name], coding.reversed.get(name))
    answers = regrouped(read, coding.regrouping, table, persons, present, notes)
    sources = _sources(calibration, answers)
    notes += _coverage_notes(calibration, answers, sources)
    kept = answers.has_answer(len(table), [source for source in sources if source is not None])
    leave_out(kept, persons.of_row < 0, f"in which '{persons.column}' is blank", notes)
    levels = _known_levels(coding, table, kept, notes)
    if not kept.any():
        raise InputError(" ".join(["No row holds an answer to the calibration's items.", *notes, "Check the file."]))
    covariates = np.empty((len(persons.labels), 0))
    if coding.covariates and all(table.columns.matching(column) for column in coding.covariates):
        by_row = covariate_matrix(table, coding=coding.covariates).values
        covariates = persons.own_covariates(by_row, coding.terms) - coding.centres
    lengths, item, score = answers.listed(sources, coding.lowest - coding.margins[0], kept)
    if coding.margins[0].any():
        score = score - coding.margins[0].astype(score.dtype)[item]
    predictors = coding.predictors(covariates)
    responses, answered = responses_of((lengths, item, score), persons, levels, len(coding.items), predictors)
    units = Units(table, persons, answered, responses, covariates, (*table.notes, *notes))
    return _within_the_model(units, calibration) if coding.unchosen else units


def _within_the_model(units: Units, calibration: Calibration) -> Units:
    """Answers in end categories that nobody chose in the calibration have no step of their own."""
    given, parameters, items = units.responses, calibration.parameters, np.array(calibration.coding.items)
    if not (beyond := (given.score < 0) | (given.score > parameters.tops[given.item])).any():
        return units
    pools, how = np.arange(len(items)), "as the nearest category that was chosen"
    if not parameters.has_slopes:
        pools, how = np.zeros(len(items), int), "through the raw score"
        for number, name in enumerate(calibration.subscales, 1):
            pools[calibration.subscale_items(name)] = number
    note = (
        f"{count(int(beyond.sum()), 'answer')} to {listing(items[np.unique(given.item[beyond])])} chose an end of the "
        f"scale that nobody chose in the calibration. Such an answer counts {how}."
    )
    return replace(units, responses=given.within(parameters.tops, pools), given=given, notes=(*units.notes, note))


def blanks_note(covariates: Floats) -> list[str]:
    n_blank, others = int(np.isnan(covariates).any(axis=1).sum()), "their other covariates predict"
    return [f"A covariate is blank for {count(n_blank, 'person')}. It takes the value that {others}."] * (n_blank > 0)


def wanted_under(coding: Coding, long: Sequence[str] = ()) -> list[Sequence[str | None]]:
    """The columns that mark the header row of new data."""
    facets = [facet.name for facet in coding.facets]
    return [
        long or [*coding.regrouping.sources(coding.items), *coding.long],
        [coding.person],
        facets,
        list(coding.covariates),
    ]


def _answers_under(coding: Coding, table: Table, person: str | None, reading: AnswerOptions) -> Answered:
    items = coding.regrouping.sources(coding.items)
    present = [item for item in items if table.columns.matching(item)]
    long = reading.get("long") or (coding.long if all(map(table.columns.matching, coding.long)) and not present else ())
    if long and person is None:
        raise InputError("One answer a row needs --person: the column that says whose answer a row holds.")
    if not long and not present:
        raise InputError(
            f"The data have none of the calibration's items, {listing(items)}; their columns are "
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
    refuse_other_choices(answers, [*coding.key.values()] * (not as_list(key)))
    return answers


def refuse_other_choices(answers: Answered, saved_key: Sequence[Sequence[str]] = ()) -> None:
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
            f"{listing(scored.key[item], last='or')}.\nGive the choices as the key spells them. In calibrate and "
            "score, --key gives another key, with 1 for each item that is scored already."
        )


def _respelt(answers: Answered, coding: Coding) -> Answered:
    """With the items' names as the calibration spells them."""
    saved = coding.regrouping.sources(coding.items)
    spelling = {folded(item): item for item in set(saved).difference(answers.items)} | {item: item for item in saved}
    return replace(answers, items=tuple(spelling.get(item, spelling.get(folded(item), item)) for item in answers.items))


def _sources(calibration: Calibration, answers: Answered) -> list[int | None]:
    """For each of the calibration's items, its place among the answers; a code that it does not have is refused."""
    coding, place = calibration.coding, {item: place for place, item in enumerate(answers.items)}
    for item, (name, top) in enumerate(zip(coding.items, calibration.parameters.tops.tolist(), strict=True)):
        if name in place:
            refuse_unknown_codes(name, answers.columns[place[name]], *scale_of(coding, item, top))
    return [place.get(item) for item in coding.items]


def scale_of(coding: Coding, item: int, top: int) -> tuple[Sequence[float], float | None]:
    """The ends of an item's answer scale after any reversal, and the number from which it was turned."""
    (below, above), lowest = coding.margins[:, item], coding.lowest[item]
    return (lowest - below, lowest + top + above), coding.turning(coding.items[item])


def refuse_unknown_codes(item: str, answers: Floats, ends: Sequence[float], turning: float | None) -> None:
    if (outside := (answers < ends[0]) | (answers > ends[1])).any():
        stray = answers[outside][0]
        code, *codes = (round(each if turning is None else turning - each) for each in (stray, *ends))
        raise InputError(
            f"Item '{item}' holds {code} in {count(int((answers == stray).sum()), 'row')}, but was "
            f"calibrated on answers from {min(codes)} to {max(codes)}.\nIf {code} means 'no answer', add "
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
        groups = table.groups(facet.name)
        leave_out(kept, groups.codes < 0, f"in which '{facet.name}' is blank", notes)
        own[:] = np.append(np.append(places, -1)[groups.places_among(facet.levels)], 0)[groups.codes]
        if len(new := np.unique(groups.codes[kept & (own < 0)])):
            raise InputError(
                f"The calibration does not know {facet.name} {listing(map(written, groups.labels[new]))}, so it cannot "
                "adjust for it.\nCalibrate these data with --anchor, which keeps the scale and measures new levels."
            )
    return levels
