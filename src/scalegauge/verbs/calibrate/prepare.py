"""The answers to calibrate: which rows and items count, and how they are coded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.data import Table
from scalegauge.data.answers import item_index
from scalegauge.data.cells import written
from scalegauge.data.names import NameIndex
from scalegauge.errors import InputError
from scalegauge.irt.calibration import Coding
from scalegauge.irt.diagnostics.links import identifies_persons
from scalegauge.options import as_list
from scalegauge.responses.answered import Answered
from scalegauge.responses.new_answers import blanks_note, refuse_other_choices
from scalegauge.responses.ranges import answer_scales, rating_scales, scales_of, usable_items
from scalegauge.responses.regrouped import asked_for, regrouped, standing_for
from scalegauge.responses.units import Persons, Units, leave_out, responses_of
from scalegauge.verbs.calibrate.anchors import anchored_items, with_anchored_codes, with_remembered
from scalegauge.verbs.calibrate.request import Request
from scalegauge.verbs.calibrate.terms import covariates_of, facets_of
from scalegauge.words import command_line, count, listing


@dataclass(frozen=True)
class Prepared:
    """`anchors` (items,) holds each item's place in the anchoring calibration, or -1; `scales` its rating scale."""

    units: Units
    coding: Coding
    tops: Ints
    anchors: Ints
    scales: Ints


def prepare(table: Table, request: Request, unequal: Sequence[str] = ()) -> Prepared:
    """The groups of the `unequal` covariates get their own SDs. So do a split's, or those would leak into its items."""
    _refuse_double_duty(table, request)
    request = with_remembered(table, request, notes := list[str]())
    read = _read(table, request, notes)
    persons = Persons.of(table, request.person)
    known, chosen = item_index(table, read.items, request.long), read.scored.chosen_ends
    scales = answer_scales(read, chosen)
    regrouping = asked_for(table, read, known, scales, request.testlets, request.split, request.anchored_splits)
    answers = regrouped(read, regrouping, table, persons, [table.name(name) for name in request.facets], notes)
    kept, weights = _kept_rows(table, request, answers, persons, notes)
    chosen = chosen if answers is read and kept.all() else answers.ends(kept)
    anchors = anchored_items(answers.items, regrouping, request)
    sources = usable_items(answers.items, chosen, anchors, notes)
    items, anchors, chosen = tuple(answers.items[source] for source in sources), anchors[sources], chosen[sources]
    if len(sources) < len(answers.items):
        kept &= answers.has_answer(len(table), sources)
    ends = scales_of(items, scales, regrouping)
    shared: Ints = np.arange(len(items))
    if request.model == "rsm":
        named = [standing_for(as_list(each), items, known, regrouping) for each in request.rating_scales.values()]
        testlets = [np.array([regrouping.unsplit(item) == name for item in items]) for name in regrouping.testlets]
        shared = rating_scales(items, named, testlets, chosen, ends, notes)
    facets, levels = facets_of(table, request, kept)
    answered = np.flatnonzero(np.bincount(persons.of_row[kept]))
    splitting = [*regrouping.splits.values(), *unequal]
    covariates, described = covariates_of(table, request, splitting, persons, answered, weights)
    notes += blanks_note(covariates[answered])
    used, margins = set(regrouping.sources(items)), np.abs(ends - chosen).astype(int).tolist()
    coding = Coding(
        items=items,
        lowest=chosen[:, 0].copy(),
        reversed={item: total for item, total in read.scored.reversed.items() if item in used},
        unchosen={item: own for item, own in zip(items, margins, strict=True) if any(own)},
        regrouping=regrouping,
        key={item: right for item, right in read.scored.key.items() if item in used},
        recode=_without_patterns(request.recode, NameIndex(read.items)),
        levels=request.levels,
        missing_codes=request.missing_codes,
        person=persons.column,
        long=[table.name(column) for column in request.long],
        facets=facets,
        **described,
    )
    tops = np.ptp(chosen, axis=1).astype(int)
    if request.anchor:
        columns = [answers.among(source, kept) for source in sources]
        coding, tops = with_anchored_codes(coding, tops, anchors, columns, request.anchor)
    listed, predictors = answers.listed(sources, coding.lowest, kept), coding.predictors(covariates)
    responses = responses_of(listed, persons, levels, len(items), predictors, weights)[0]
    if silent := len(persons.labels) - len(answered):
        notes.append(f"Left out {count(silent, 'person')} with no answer that counts.")
    keyed = read if coding.key else None
    units = Units(table, persons, answered, responses, covariates, (*table.notes, *notes), keyed=keyed)
    units = replace(units, clusters=units.groups(request.cluster)) if request.cluster else units
    return Prepared(units, coding, tops, anchors, shared)


def _read(table: Table, request: Request, notes: list[str]) -> Answered:
    try:
        read = Answered.of(
            table,
            items=request.items,
            long=request.long,
            keys=request.keys,
            reverse=request.reverse,
            levels=request.levels,
            key=request.key,
            recode=request.recode,
            check_direction=not as_list(request.key),  # the remedy for a keyed item is another key
            missing_codes=request.missing_codes or None,
        )
    except InputError as error:
        raise InputError(" ".join([*notes, str(error)])) from None  # the fault may lie in what the anchors brought
    if request.facets and not request.person:
        _refuse_unnamed_persons(table, request, read.items)
    if request.anchor:
        refuse_other_choices(read)
    notes += read.scored.notes
    return read


def _kept_rows(
    table: Table, request: Request, answers: Answered, persons: Persons, notes: list[str]
) -> tuple[Mask, Floats | None]:
    """The rows that count, and the persons' weights."""
    kept, weights = answers.has_answer(len(table), range(len(answers.items))), None
    leave_out(kept, persons.of_row < 0, f"in which '{persons.column}' is blank", notes)
    if not len(persons.labels):
        raise InputError(f"'{persons.column}' is blank in every row. Name another column in --person.")
    for name in [*request.facets, *as_list(request.cluster)]:
        leave_out(kept, table.groups(name).codes < 0, f"in which '{table.name(name)}' is blank", notes)
    if request.weights:
        weights = persons.own_values(table.weights(request.weights), table.name(request.weights))
        leave_out(kept, weights[persons.of_row] == 0, "whose weight is 0 or blank", notes)
    if not kept.any():
        raise InputError(" ".join(["No row is left to analyse.", *notes, "Check the columns that the options name."]))
    return kept, weights


def _without_patterns(recode: Mapping[Any, Any], items: NameIndex) -> dict[str, str]:
    """Each item by its own name, since a pattern or a range could stand for other items in another file."""
    found: dict[str, str] = {}
    for old, new in recode.items():
        pattern, _, code = written(old).rpartition(":")
        named = [f"{item}:{code}" for item in items.matching(pattern)] if pattern else []
        found |= dict.fromkeys(named or [written(old)], "NA" if new is None else written(new))
    return found


def _refuse_double_duty(table: Table, request: Request) -> None:
    covariates = table.select(request.covariates)
    names = [table.name(column) for column in (*request.keys, *covariates, *request.long)]
    for place, name in enumerate(names):
        if name in names[:place]:
            raise InputError(
                f"Column '{name}' is named twice among --person, --cluster, --facets, --covariates and --long. Name "
                "it once."
            )
    roles = (*covariates, *request.dif, *request.split.values(), request.weights, request.strata, request.psu)
    others = [table.name(each) for each in roles if each]
    if not request.long and (both := [name for name in table.select(request.items) if name in others]):
        raise InputError(f"Column {listing(both)} has another role, and is among the items too. Narrow --items.")


def _refuse_unnamed_persons(table: Table, request: Request, items: Sequence[str]) -> None:
    context, taken = table.groups(*request.facets).codes, {*items, *map(table.name, request.keys)}
    others = {name: table.groups(name).codes for name in table.frame if name not in taken}
    if found := [name for name, codes in others.items() if identifies_persons(codes, context)]:
        name = max(found, key=lambda name: others[name].max())
        raise InputError(
            f"Rows with the same '{name}' lie at different levels of {listing(request.facets)}, as one person's rows "
            f"do, but without --person each row counts as a person.\nAdd {command_line(['--person', name])}. If the "
            "rows are different persons, give --person a column with another value in each row."
        )
