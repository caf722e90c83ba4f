"""The items' answers as arrays: chosen, scored, checked and turned round."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypedDict, Unpack

import numpy as np

from scalegauge.arrays import Floats, Ints
from scalegauge.data import limits
from scalegauge.data.cells import Codes, written
from scalegauge.data.groups import crossed_codes
from scalegauge.data.names import NameIndex
from scalegauge.data.scoring import Scoring, Unscorable
from scalegauge.data.screening import against_the_rest
from scalegauge.data.table import Table
from scalegauge.errors import InputError
from scalegauge.options import Names, as_list
from scalegauge.words import count, listing


class AnswerOptions(TypedDict, total=False):
    """How the answers are read."""

    items: Names
    long: Names  # the column that names the item, and the column that holds the answer
    keys: Names  # in long form, the columns that together say who answered, and when
    reverse: Names
    levels: Names
    missing_codes: Codes
    whole_numbers: bool  # the answers are categories
    turning: Mapping[str, float] | None  # a saved `reversed`. The caller then knows the codes, and nothing is screened
    check_direction: bool  # name the items that run against the rest; true unless given


@dataclass(frozen=True)
class Answers:
    """Answers as a matrix."""

    items: tuple[str, ...]
    values: Floats  # rows x items, NaN for no answer; a new array, stored item by item
    table: Table  # one row for each row of `values`
    position: Ints  # for each row of the source, its row of `values`, or -1
    reversed: Mapping[str, float]  # item -> the lowest plus the highest answer, from which its answers were taken
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Entries:
    """Answers as a list, item by item, without the blanks."""

    items: tuple[str, ...]
    item: Ints
    value: Floats
    row: Ints  # into the table
    reversed: Mapping[str, float]
    notes: tuple[str, ...]


def wide_answers(table: Table, **options: Unpack[AnswerOptions]) -> Answers:
    """The answers as rows x items. Long input gets one row for each combination of `keys`."""
    if as_list(options.get("long")):
        return _pivoted(table, long_answers(table, **options), as_list(options.get("keys")))
    items = table.select(as_list(options.get("items")))
    if not items:
        raise InputError(
            "No items are named. Give their columns with --items, or --long ITEM_COLUMN ANSWER_COLUMN for a file "
            f"with one answer a row. The columns are {listing(table.columns.names, most=12)}."
        )
    scoring = Scoring(options.get("missing_codes"), options.get("levels"))
    by_item = _matrix(len(items), len(table))
    for item, answers in zip(items, by_item, strict=True):
        try:
            answers[:] = scoring.apply(table.frame[item], table.value_labels.get(item))
        except Unscorable as cells:
            raise _not_answers(item, cells, scoring) from None
    turning, notes = _check_and_turn(items, list(by_item), scoring, options)
    if _direction_wanted(options):
        notes += against_the_rest(items, by_item.T, list(turning))
    return Answers(tuple(items), by_item.T, table, np.arange(len(table)), turning, notes)


def long_answers(table: Table, **options: Unpack[AnswerOptions]) -> Entries:
    """The answers as a list. Long input never becomes a matrix."""
    long = as_list(options.get("long"))
    if not long:
        wide = wide_answers(table, **options)
        item, row = np.nonzero(~np.isnan(wide.values.T))
        return Entries(wide.items, item, wide.values[row, item], row, wide.reversed, wide.notes)
    if len(long) != 2 or table.name(long[0]) == table.name(long[1]):
        raise InputError("--long takes two columns: the one that names the item, then the one that holds the answer.")
    items, item_of_row, unnamed = _long_items(table, long[0], as_list(options.get("items")))
    row = np.flatnonzero(item_of_row >= 0)
    row = row[np.argsort(item_of_row[row].astype(np.int16), kind="stable")]
    scoring, answer = Scoring(options.get("missing_codes"), options.get("levels")), table.name(long[1])
    try:
        value = scoring.apply(table.frame[answer].iloc[row], table.value_labels.get(answer))
    except Unscorable as cells:
        raise _not_answers(items[item_of_row[row[cells.rows.argmax()]]], cells, scoring) from None
    answered = ~np.isnan(value)
    row, value = row[answered], value[answered]
    item = item_of_row[row]
    turning, notes = _check_and_turn(
        items, np.split(value, np.searchsorted(item, range(1, len(items)))), scoring, options
    )
    if unnamed:
        notes += (f"Left out {count(unnamed, 'row')} in which '{table.name(long[0])}' names no item.",)
    return Entries(tuple(items), item, value, row, turning, notes)


def _direction_wanted(options: AnswerOptions) -> bool:
    return options.get("check_direction", True) and options.get("turning") is None


def _matrix(items: int, rows: int) -> Floats:
    limits.at_most(limits.ITEMS, items, "items", "Check what --items matches.")
    limits.at_most(limits.ANSWER_CELLS, items * rows, "cells in the rows x items", "Analyse fewer items or rows.")
    return np.empty((items, rows))


def _not_answers(item: str, cells: Unscorable, scoring: Scoring) -> InputError:
    if scoring.levels:
        fix = "That is not among --levels. Add it there in its place, or to --missing-codes if it means 'no answer'."
    else:
        fix = (
            "If the answers are words, list them all, lowest first, with --levels. "
            "If a word means 'no answer', add it to --missing-codes. Otherwise correct the cells, or leave the item out."
        )
    return InputError(f"Item '{item}' holds {cells}.\n{fix}")


def _long_items(table: Table, column: str, patterns: Sequence[str]) -> tuple[list[str], Ints, int]:
    """The chosen items, each row's item (-1 for none of them), and the number of rows that name no item."""
    named = table.groups(column)
    if not patterns:
        limits.at_most(limits.ITEMS, len(named.labels), f"items in '{column}'", "Give the item column first in --long.")
    known = [written(label) for label in named.labels]
    items = NameIndex(known, f"item in '{column}' named").select(patterns) if patterns else known
    limits.at_most(limits.ITEMS, len(items), "items", "Check what --items matches.")
    if not items:
        raise InputError(
            f"Column '{column}' is blank in every row. Give the column that names the item first in --long."
        )
    place = {item: index for index, item in enumerate(items)}
    return items, np.array([*(place.get(name, -1) for name in known), -1])[named.codes], int((named.codes < 0).sum())


def _pivoted(table: Table, entries: Entries, keys: Sequence[str]) -> Answers:
    position, first = crossed_codes([table.groups(key) for key in keys])
    row = position[entries.row]
    placed = row >= 0
    by_item = _matrix(len(entries.items), len(first))
    by_item[:] = np.nan
    by_item[entries.item[placed], row[placed]] = entries.value[placed]
    if np.count_nonzero(~np.isnan(by_item)) < placed.sum():
        raise InputError(f"An item is answered more than once for the same {listing(keys)}.")
    return Answers(entries.items, by_item.T, table.take(first), position, entries.reversed, entries.notes)


def _check_and_turn(
    items: Sequence[str], columns: Sequence[Floats], scoring: Scoring, options: AnswerOptions
) -> tuple[dict[str, float], tuple[str, ...]]:
    """Refuse what cannot be answers, and turn the reversed items round in place."""
    low = np.array([np.fmin.reduce(column, initial=np.nan) for column in columns])
    high = np.array([np.fmax.reduce(column, initial=np.nan) for column in columns])
    if options.get("whole_numbers"):
        for item, column in zip(items, columns, strict=True):
            if (part := np.floor(column) < column).any():
                raise InputError(f"Item '{item}' holds {written(column[part][0])}, which is not a whole number.")
    saved = options.get("turning")
    if saved is None:
        chosen = NameIndex(items, "item").select(as_list(options.get("reverse")))
        turning = {item: float(np.nanmin(low) + np.nanmax(high)) for item in chosen}
    else:
        turning = {item: saved[item] for item in items if item in saved}
    for item, column in zip(items, columns, strict=True):
        if item in turning:
            np.subtract(turning[item], column, out=column)
    return turning, ()
