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
from scalegauge.irt.calibration import Coding, Facet
from scalegauge.irt.diagnostics.links import identifies_persons
from scalegauge.numerics.groups import renumbered
from scalegauge.options import as_list
from scalegauge.verbs.calibrate.anchors import adopt_anchored_codes, anchored_items
from scalegauge.verbs.calibrate.answered import Answered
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
    answers = Answered.of(
        table,
        items=request.items,
        long=request.long,
        keys=request.keys,
        reverse=request.reverse,
        levels=request.levels,
        key=request.key,
        recode=request.recode,
        missing_codes=request.missing_codes or None,
    )
    if request.facets and not request.person:
        _refuse_unnamed_persons(table, request, answers.items)
    persons, notes = Persons.of(table, request.person), list(answers.scored.notes)
    kept = answers.has_answer(len(table), range(len(answers.items)))
    leave_out(kept, persons.of_row < 0, f"in which '{persons.column}' is blank", notes)
    if not len(persons.labels):
        raise InputError(f"'{persons.column}' is blank in every row. Name another column in --person.")
    for name in [*request.facets, *as_list(request.cluster)]:
        leave_out(kept, table.groups(name).codes < 0, f"in which '{table.name(name)}' is blank", notes)
    weights = None
    if request.weights:
        weights = persons.own_values(table.weights(request.weights), table.name(request.weights))
        leave_out(kept, weights[persons.of_row] == 0, "whose weight is 0 or blank", notes)
    predictors = covariate_matrix(table, request.covariates, categorical=request.categorical)
    covariates = persons.own_covariates(predictors.values, predictors.terms)
    leave_out(kept, np.isnan(covariates.sum(axis=1))[persons.of_row], "of persons with a blank covariate", notes)

    if not kept.any():
        raise InputError(" ".join(["No row is left to analyse.", *notes, "Check the columns that the options name."]))
    anchors = anchored_items(answers.items, request)
    sources, low, high = _usable_items(answers, kept, anchors, notes)
    items, anchors = tuple(answers.items[source] for source in sources), anchors[sources]
    if len(sources) < len(answers.items):
        kept &= answers.has_answer(len(table), sources)
    scales = _rating_scales(items, item_index(table, answers.items, request.long), low, high, request, notes)
    facets, levels = _facets(table, request, kept)
    is_answered = np.bincount(persons.of_row[kept], minlength=len(persons.labels)) > 0
    shares = np.ones(is_answered.sum()) if weights is None else weights[is_answered]
    centres = shares @ covariates[is_answered] / shares.sum()
    coding = Coding(
        items=items,
        lowest=low,
        reversed={item: total for item, total in answers.scored.reversed.items() if item in items},
        key={item: right for item, right in answers.scored.key.items() if item in items},
        recode=_without_patterns(request.recode, NameIndex(answers.items)),
        levels=request.levels,
        missing_codes=request.missing_codes,
        person=persons.column,
        long=[table.name(column) for column in request.long],
        facets=facets,
        covariates=predictors.coding,
        terms=tuple(predictors.terms),
        centres=centres,
    )
    tops = (high - low).astype(int)
    if request.anchor:
        adopt_anchored_codes(coding, tops, anchors, [answers.among(source, kept) for source in sources], request.anchor)
    covariates -= centres
    responses, answered = responses_of(
        answers.listed(sources, coding.lowest, kept), persons, levels, len(items), covariates, weights
    )
    if silent := len(persons.labels) - len(answered):
        notes.append(f"Left out {count(silent, 'person')} with no answer that counts.")
    units = Units(table, persons, answered, responses, covariates, (*table.notes, *notes))
    units = replace(units, clusters=units.groups(request.cluster)) if request.cluster else units
    return Prepared(units, coding, tops, anchors, scales)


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
    roles = (*covariates, *request.dif, request.weights, request.strata, request.psu)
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


def _usable_items(answers: Answered, kept: Mask, anchors: Ints, notes: list[str]) -> tuple[list[int], Floats, Floats]:
    """The items that vary, or are anchored and answered, with their lowest and highest answers."""
    columns = (answers.among(item, kept) for item in range(len(answers.items)))
    low, high = np.array([[end.reduce(own, initial=np.nan) for end in (np.fmin, np.fmax)] for own in columns]).T
    usable = (low < high) | ((anchors >= 0) & (low == high))
    for unusable, why in ((np.isnan(low), "nobody answered"), (~usable & (low == high), "everybody answered alike")):
        if unusable.any():
            notes.append(f"Left out {listing(np.array(answers.items)[unusable], most=20)}, which {why}.")
    if not usable.any():
        raise InputError(
            " ".join(["No item has answers that differ.", *notes, "Check the columns that the options name."])
        )
    return np.flatnonzero(usable).tolist(), low[usable], high[usable]


def _rating_scales(
    items: Sequence[str], known: NameIndex, low: Floats, high: Floats, request: Request, notes: list[str]
) -> Ints:
    """Each item's rating scale. The items of one scale take its ends, in place."""
    if request.model != "rsm":
        return np.arange(len(items))
    scales = np.zeros(len(items), int)
    for number, patterns in enumerate(request.rating_scales.values(), 1):
        own = np.isin(items, known.select(as_list(patterns)))
        if twice := [item for item, is_twice in zip(items, own & (scales > 0), strict=True) if is_twice]:
            raise InputError(f"{listing(twice)} is in two of --rating-scales. Put each item in one.")
        scales[own] = number
    for scale in np.unique(scales):
        own = scales == scale
        ends = low[own].min(), high[own].max()
        short = own & ((low > ends[0]) | (high < ends[1]))
        if (binary := own & (high - low == 1)).any() and ends[1] - ends[0] > 2:
            raise InputError(
                f"{listing(np.array(items)[binary])} take two values, but share a rating scale from {ends[0]:g} to "
                f"{ends[1]:g}.\nGive the items that share a scale with --rating-scales, or use --model pcm."
            )
        if short.any():
            notes.append(
                f"The answers to {listing(np.array(items)[short])} do not span their rating scale, {ends[0]:g} to "
                f"{ends[1]:g}. If they have another scale, say so with --rating-scales."
            )
        low[own], high[own] = ends
    return scales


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
