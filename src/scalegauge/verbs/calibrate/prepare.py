"""The answers to calibrate: which rows and items count, and how they are coded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.data import Table, covariate_matrix
from scalegauge.data.answers import item_index
from scalegauge.data.cells import written
from scalegauge.data.names import NameIndex
from scalegauge.errors import InputError
from scalegauge.irt import blanks
from scalegauge.irt.calibration import Coding, Facet
from scalegauge.irt.diagnostics.links import identifies_persons
from scalegauge.irt.regrouping import Regrouping
from scalegauge.numerics.groups import renumbered
from scalegauge.options import as_list
from scalegauge.verbs.calibrate.anchors import anchored_items, with_anchored_codes, with_remembered
from scalegauge.verbs.calibrate.answered import Answered
from scalegauge.verbs.calibrate.new_answers import blanks_note, refuse_other_choices
from scalegauge.verbs.calibrate.ranges import answer_scales, rating_scales, scales_of, usable_items
from scalegauge.verbs.calibrate.regrouped import asked_for, regrouped, standing_for
from scalegauge.verbs.calibrate.request import Request
from scalegauge.verbs.calibrate.units import Persons, Units, leave_out, responses_of
from scalegauge.words import command_line, count, listing


@dataclass(frozen=True)
class Prepared:
    """`anchors` (items,) holds each item's place in the anchoring calibration, or -1; `scales` its rating scale."""

    units: Units
    coding: Coding
    tops: Ints
    anchors: Ints
    scales: Ints


def prepare(table: Table, request: Request) -> Prepared:
    _refuse_double_duty(table, request)
    request = with_remembered(table, request, notes := list[str]())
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
    if request.facets and not request.person:
        _refuse_unnamed_persons(table, request, read.items)
    if request.anchor:
        refuse_other_choices(read)
    notes += read.scored.notes
    persons, every_row = Persons.of(table, request.person), np.ones(len(table), bool)
    known, chosen = item_index(table, read.items, request.long), read.ends(every_row)
    scales = answer_scales(read, chosen)
    regrouping = asked_for(table, known, scales, request.testlets, request.split)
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
    facets, levels = _facets(table, request, kept)
    covariates, described = _covariates(table, request, regrouping, persons, kept, weights, notes)
    used = set(regrouping.sources(items))
    coding = Coding(
        items=items,
        lowest=chosen[:, 0].copy(),
        reversed={item: total for item, total in read.scored.reversed.items() if item in used},
        unchosen={
            item: own for item, own in zip(items, np.abs(ends - chosen).astype(int).tolist(), strict=True) if any(own)
        },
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
    listed, predictors = answers.listed(sources, coding.lowest, kept), blanks.filled(covariates, coding.term_covariance)
    responses, answered = responses_of(listed, persons, levels, len(items), predictors, weights)
    if silent := len(persons.labels) - len(answered):
        notes.append(f"Left out {count(silent, 'person')} with no answer that counts.")
    units = Units(
        table, persons, answered, responses, covariates, (*table.notes, *notes), keyed=read if coding.key else None
    )
    units = replace(units, clusters=units.groups(request.cluster)) if request.cluster else units
    return Prepared(units, coding, tops, anchors, shared)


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


def _covariates(
    table: Table,
    request: Request,
    regrouping: Regrouping,
    persons: Persons,
    kept: Mask,
    weights: Floats | None,
    notes: list[str],
) -> tuple[Floats, dict[str, Any]]:
    """(persons, terms), centred and with blanks; and their fields of the coding.

    The groups of a split get their own means. Otherwise a real difference between them would leak into the item.
    """
    taken = {*table.select(request.covariates), *map(table.name, request.facets)}
    groups = [column for column in regrouping.splits.values() if column not in taken]
    found = covariate_matrix(table, [*request.covariates, *groups], categorical=[*request.categorical, *groups])
    values = persons.own_covariates(found.values, found.terms)
    if not found.terms:
        return values, {"covariates": found.coding}
    answered = np.flatnonzero(np.bincount(persons.of_row[kept]))
    centres, covariance = blanks.moments(
        values[answered], np.ones(len(answered)) if weights is None else weights[answered]
    )
    notes += blanks_note(values[answered])
    return values - centres, {
        "covariates": found.coding,
        "terms": found.terms,
        "centres": centres,
        "term_covariance": covariance,
    }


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


def _facets(table: Table, request: Request, kept: Mask) -> tuple[tuple[Facet, ...], Ints]:
    """The facets with the levels that have answers, and each row's places among the effects."""
    names = [table.name(column) for column in request.facets]
    if request.reference and not names:
        raise InputError("--reference names a level of a facet. Name the facet's column with --facets too.")
    references = {NameIndex(names, "facet").one(name): level for name, level in request.reference.items()}
    facets, levels, first = [], np.zeros((len(table), len(names)), int), 0
    for own, name in zip(levels.T, names, strict=True):
        groups = table.groups(name)
        codes, present = renumbered(groups.codes[kept])
        labels, own[kept] = tuple(map(written, groups.labels[present])), first + codes
        reference = NameIndex(labels, f"{name} level").one(written(references[name])) if name in references else None
        facets.append(Facet(name, labels, reference))
        first += len(labels)
    return tuple(facets), levels
