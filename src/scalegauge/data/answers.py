"""The items' answers as arrays: chosen, scored, checked and turned round."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, TypedDict, Unpack

import numpy as np
import pandas as pd

from scalegauge.arrays import Floats, Ints
from scalegauge.data import limits
from scalegauge.data.alphabetical_codes import refuse_alphabetical_codes
from scalegauge.data.cells import Codes, written
from scalegauge.data.direction import (
    against_the_rest,
    entries_against_the_rest,
    scale_ends,
    stated_ends,
    turning_note,
)
from scalegauge.data.groups import Groups, crossed_codes, groups_of
from scalegauge.data.long_form import item_of_rows, row_of_answers
from scalegauge.data.missing_codes import refuse_missing_codes
from scalegauge.data.names import NameIndex
from scalegauge.data.non_items import odd_names, refuse_non_items, wide_items_note
from scalegauge.data.odd_coding import refuse_odd_coding
from scalegauge.data.rescoring import item_scorings, keys_of
from scalegauge.data.scoring import Scoring, Unscorable
from scalegauge.data.screening import SAMPLE_ITEMS, ItemAnswers, refuse_fractions, refuse_many_categories
from scalegauge.data.table import Table
from scalegauge.errors import InputError
from scalegauge.numerics.groups import first_rows
from scalegauge.options import Names, as_list
from scalegauge.words import listing


class AnswerOptions(TypedDict, total=False):
    """How the answers are read."""

    items: Names
    long: Names  # the column that names the item, and the column that holds the answer
    keys: Names  # the columns that together say who answered, and when; never items
    scales: Sequence[Sequence[str]]  # sets of the items, each of which may have an answer scale of its own
    reverse: Names
    levels: Names
    missing_codes: Codes
    key: Names | Mapping[str, Any]  # the right answers, in the items' order or by item
    recode: Mapping[Any, Any] | None
    whole_numbers: bool  # the answers are categories
    turning: Mapping[str, float] | None  # a saved `reversed`. The caller then knows the codes, and nothing is screened
    check_direction: bool  # name the items that run against the rest; true unless given


@dataclass(frozen=True, kw_only=True)
class Scored:
    """How the items were scored."""

    items: tuple[str, ...]
    reversed: Mapping[str, float]  # item -> the lowest plus the highest answer, from which its answers were taken
    stated_ends: Mapping[str, tuple[float, float]]  # of the scales that the key, the levels or the labels give
    ends: Mapping[str, tuple[float, float]]  # of every answered item: as stated, or as the answers show them
    chosen_ends: Floats  # (items, 2): the lowest and the highest answer, after any reversal; NaN if there is none
    key: Mapping[str, Sequence[str]]  # item -> its right answers
    choices: Mapping[str, Groups]  # keyed item -> what was chosen, for each row or in long input each of its answers
    notes: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Answers(Scored):
    """Answers as a matrix."""

    values: Floats  # rows x items, NaN for no answer; a new array, stored item by item
    table: Table  # one row for each row of `values`
    position: Ints  # for each row of the source, its row of `values`, or -1


@dataclass(frozen=True, kw_only=True)
class Entries(Scored):
    """Answers as a list, item by item, without the blanks."""

    item: Ints
    value: Floats
    row: Ints  # into the table


def wide_answers(table: Table, **options: Unpack[AnswerOptions]) -> Answers:
    """The answers as rows x items. Long input gets one row for each combination of `keys`."""
    if long := as_list(options.get("long")):
        scored, item, value, row = _long_entries(table, options)
        position, notes = row_of_answers(table, scored.items, item, row, long, options.get("keys"))
        by_item, row, table = (
            _matrix(len(scored.items), int(position.max()) + 1),
            position[row],
            table.take(first_rows(position)),
        )
        by_item[:] = np.nan
        by_item[item[row >= 0], row[row >= 0]] = value[row >= 0]
    else:
        (scored, by_item), position, notes = _wide_columns(table, options), np.arange(len(table)), ()
    if _direction_wanted(options):
        notes += against_the_rest(scored.items, by_item.T, [*scored.reversed])
    return Answers(**vars(_noting(scored, notes)), values=by_item.T, table=table, position=position)


def long_answers(table: Table, **options: Unpack[AnswerOptions]) -> Entries:
    """The answers as a list, from input with one answer a row. They never become a matrix."""
    scored, item, value, row = _long_entries(table, options)
    if options.get("keys") and _direction_wanted(options):
        unit = _units(table, options)[row]
        scored = _noting(scored, entries_against_the_rest(scored.items, unit, item, value, [*scored.reversed]))
    return Entries(**vars(scored), item=item, value=value, row=row)


def _noting(scored: Scored, notes: tuple[str, ...]) -> Scored:
    return replace(scored, notes=scored.notes + notes)


def _units(table: Table, options: AnswerOptions) -> Ints:
    keys = as_list(options.get("keys"))
    return crossed_codes([table.groups(key) for key in keys]) if keys else np.full(len(table), -1)


def item_index(table: Table, items: Sequence[str], long: Names, what: str = "item") -> NameIndex:
    """A range first:last runs in the file's order, whatever order the items were named in."""
    columns, chosen = as_list(long), set(items)
    names = map(written, table.groups(columns[0]).labels) if columns else table.columns.names
    return NameIndex([name for name in names if name in chosen], what)


def outcome_values(table: Table, column: str, missing_codes: Codes = None) -> Floats:
    """One column of numbers that need not be an item, checked for missing codes that were not declared."""
    name, values = table.name(column), table.numbers(column, missing_codes)
    table.screen(name, values if table.selected is None else values[table.selected])
    return values


def _direction_wanted(options: AnswerOptions) -> bool:
    return options.get("check_direction", True) and options.get("turning") is None


def _matrix(items: int, rows: int) -> Floats:
    limits.at_most(limits.ITEMS, items, "items", "Check what --items matches.")
    limits.at_most(limits.CELLS, items * rows, "cells in the rows x items", "Analyse fewer items or rows.")
    return np.empty((items, rows))


def _wide_columns(table: Table, options: AnswerOptions) -> tuple[Scored, Floats]:
    patterns = as_list(options.get("items"))
    items, notes = _item_columns(table, patterns, as_list(options.get("keys")))
    caught = [[name for name in table.columns.matching(each) if name in items] for each in patterns if "*" in str(each)]
    named = table.columns.matching_any(each for each in patterns if "*" not in str(each))
    odd = {name for names in caught for name in odd_names(names) if name not in named}
    by_item = _matrix(len(items), len(table))
    labels = [table.answer_labels(item) for item in items]
    cells = [table.frame[item] for item in items] if as_list(options.get("key")) else table.cells(items)
    scored = _scored(table, items, cells, by_item, labels, options, odd)
    return replace(scored, notes=notes + scored.notes), by_item


def _item_columns(table: Table, patterns: Sequence[str], keys: Sequence[str]) -> tuple[list[str], tuple[str, ...]]:
    """The item columns. A pattern may take in a key by chance, as s* takes in 'school'."""
    items = table.select(patterns)
    taken = [key for key in dict.fromkeys(map(table.name, keys)) if key in items]
    for key in taken:
        if any(table.columns.matching(pattern) == [key] for pattern in patterns):
            raise InputError(f"'{key}' is given both as an item and as an identifier. Take it out of --items.")
    if len(items) == len(taken):
        raise InputError(
            "No items are named. Give their columns with --items, or --long ITEM_COLUMN ANSWER_COLUMN for a file "
            f"with one answer a row. The columns are {listing(table.columns.names, most=12)}."
        )
    notes = tuple(f"--items also matches '{key}', which has another role and is not used as an item." for key in taken)
    return [item for item in items if item not in taken], notes


def _long_entries(table: Table, options: AnswerOptions) -> tuple[Scored, Ints, Floats, Ints]:
    """Also each answer's item, value and row."""
    long = [table.name(column) for column in as_list(options.get("long"))]
    if len(set(long)) != 2 or len(long) != 2:
        raise InputError("--long takes two columns: the one that names the item, then the one that holds the answer.")
    items, item_of_row, notes = item_of_rows(table, long[0], as_list(options.get("items")))
    row = np.flatnonzero(item_of_row >= 0)
    row = row[np.argsort(item_of_row[row].astype(np.int16), kind="stable")]
    edges = np.searchsorted(item_of_row[row], range(1, len(items)))
    column, value = table.frame[long[1]].iloc[row], np.empty(len(row))
    cells = [column.iloc[start:stop] for start, stop in zip([0, *edges], [*edges, len(row)], strict=True)]
    labels, units = [table.answer_labels(long[1])] * len(items), np.split(_units(table, options)[row], edges)
    scored = _scored(table, items, cells, np.split(value, edges), labels, options, (), units)
    choices = {item: replace(own, codes=own.codes[own.codes >= 0]) for item, own in scored.choices.items()}
    row, value = row[~np.isnan(value)], value[~np.isnan(value)]
    return replace(scored, choices=choices, notes=notes + scored.notes), item_of_row[row], value, row


def _scored(
    table: Table,
    items: Sequence[str],
    cells: Sequence[Any],
    values: Sequence[Floats] | Floats,
    labels: Sequence[Mapping[float, str]],
    options: AnswerOptions,
    odd: Collection[str],
    units: Sequence[Ints] | None = None,
) -> Scored:
    """Fill each item's `values` from its `cells`, screen them, and turn the reversed ones round."""
    shared, key = Scoring(options.get("missing_codes"), options.get("levels")), keys_of(items, options.get("key"))
    saved = options.get("turning")
    scorings = item_scorings(shared, items, options.get("recode"), key, strict=saved is None)
    for item, column, own, its_labels, scoring in zip(items, cells, values, labels, scorings, strict=True):
        try:
            own[:] = scoring.apply(column, its_labels)
        except Unscorable as unknown:
            raise _not_answers(item, unknown, scoring) from None
    labels = [each[0].labels_of_scores(*each[1:]) for each in zip(scorings, cells, labels, strict=True)]
    keys, rows = as_list(options.get("keys")), [own.index if units else slice(None) for own in cells[:SAMPLE_ITEMS]]
    clusters = (lambda: [table.groups(keys[0]).codes[own] for own in rows]) if keys else None
    answers, notes = ItemAnswers.of(items, values, labels, units, clusters), tuple[str, ...]()
    if options.get("whole_numbers") and any(column.dtype.kind not in "biu" for column in cells):
        refuse_fractions(answers)
    if saved is None:
        notes = _screen(answers, shared, odd) + _idle_rescoring(items, cells, scorings)
        if options.get("whole_numbers"):
            refuse_many_categories(answers)
    if not (shared.levels or shared.all_are_answers):
        refuse_alphabetical_codes(answers, if_unsure=saved is None)
    found = zip(answers.low.tolist(), answers.high.tolist(), strict=True)
    given = {item: (low, high) for item, (low, high) in zip(items, found, strict=True) if low == low}
    stated = {item: stated_ends(answers, place, scorings[place]) for place, item in enumerate(items) if item in given}
    scales = [tuple(item_index(table, items, options.get("long")).select(own)) for own in options.get("scales", ())]
    smallest = {item: own for own in sorted(scales, key=len, reverse=True) for item in own}
    from_peers = cache(partial(scale_ends, answers))
    ends = {item: own or from_peers(*given[item], smallest.get(item)) for item, own in stated.items()}
    if saved is None:
        reverse, what = as_list(options.get("reverse")), "item (among --items, for --reverse) named"
        chosen = item_index(table, items, options.get("long"), what).select(reverse) if reverse else []
        turned = {item: ends[item] for item in chosen if item in ends}
        saved, notes = {item: each.low + each.high for item, each in turned.items()}, notes + turning_note(turned)
    choices, chosen_ends = {}, np.column_stack([answers.low, answers.high])
    for place, (item, column, own) in enumerate(zip(items, cells, values, strict=True)):
        if item in saved:
            np.subtract(saved[item], own, out=own)
            chosen_ends[place] = saved[item] - chosen_ends[place, ::-1]
        if item in key:
            choices[item] = groups_of(column.mask(np.isnan(own)), table.value_labels.get(str(column.name)))
    return Scored(
        items=tuple(items),
        reversed={item: total for item, total in saved.items() if item in items},
        stated_ends={item: own[:2] for item, own in stated.items() if own},
        ends={item: own[:2] for item, own in ends.items()},
        chosen_ends=chosen_ends,
        key=key,
        choices=choices,
        notes=notes,
    )


def _screen(answers: ItemAnswers, scoring: Scoring, odd: Collection[str]) -> tuple[str, ...]:
    """Refuse what cannot be answers, and note what is doubtful."""
    if scoring.all_are_answers or any(isinstance(level, float) for level in scoring.levels):
        return ()
    refuse_non_items(answers, odd)
    refuse_odd_coding(answers)
    refuse_missing_codes(answers)
    return wide_items_note(answers)


def _idle_rescoring(items: Sequence[str], cells: Sequence[pd.Series], scorings: Sequence[Scoring]) -> tuple[str, ...]:
    """Name the recodings that met no answer, and refuse a key that meets none."""
    asked = {old for scoring in scorings for old in scoring.recoded}
    idle = sorted(map(written, asked.difference(*(scoring.met for scoring in scorings))))
    keyed = {item: scoring for item, scoring in zip(items, scorings, strict=True) if scoring.right}
    if keyed and not any(scoring.right & scoring.met for scoring in keyed.values()):
        item = next(iter(keyed))
        given = listing(groups_of(cells[items.index(item)]).labels)
        raise InputError(f"Nobody gave an answer of --key. Spell it as the answers are: '{item}' has {given}.")
    return (f"No answer is {listing(idle, last='or')}, which --recode names.",) * bool(idle)


def _not_answers(item: str, cells: Unscorable, scoring: Scoring) -> InputError:
    if scoring.levels:
        fix = "That is not among --levels. Add it there in its place, or to --missing-codes if it means 'no answer'."
    elif all(len(str(cell).strip()) == 1 for cell in cells.cells) and not cells.among_numbers:
        fix = (
            "If these are the choices of a test, give each item's right answer with --key. If they are grades, list "
            "them all, lowest first, with --levels."
        )
    else:
        fix = cells.decimal_fix or (
            f"If these are answers, list them all{' with the numbers' * cells.among_numbers}, lowest first, with "
            "--levels. Give those that mean 'no answer' with --missing-codes. If it is no item, take it out of --items."
        )
    return InputError(f"Item '{item}' holds {cells}.\n{fix}")
