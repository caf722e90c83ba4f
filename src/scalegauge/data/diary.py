"""Diaries in wide form, with a column for each item and occasion, stacked to a row for each occasion."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from scalegauge.data import limits
from scalegauge.data.header import unique_names
from scalegauge.data.table import Table
from scalegauge.errors import InputError
from scalegauge.words import count, listing

_PLACEHOLDER = re.compile(r"\{([^\W\d]\w*)\}")


@dataclass(frozen=True)
class Stacked:
    """A wide diary in long form, and the names of its new columns."""

    table: Table
    items: tuple[str, ...]
    time: tuple[str, ...]
    person: str  # numbers the rows of the wide file


def stack_occasions(table: Table, template: str) -> Stacked:
    """Stack the columns whose names fit `template`, such as '{item}_d{time}' or '{item}_{day}_{beep}'.

    The other columns are repeated for each occasion. An item that lacks a column for some occasion is blank there.
    """
    fields = _PLACEHOLDER.findall(template)
    time = [field for field in fields if field != "item"]
    if fields.count("item") != 1 or not time or len(set(fields)) < len(fields):
        raise InputError(
            f"--wide is '{template}', but must show where a column's name has the item and the occasion: "
            '"{item}_d{time}" fits happy_d1, happy_d2 and calm_d1.'
        )
    cells = _cells(table, template, time, r"\d+") or _cells(table, template, time, r"[^\W_]+")
    if not cells:
        raise InputError(
            f"No columns for two occasions fit --wide '{template}'. There are {listing(table.columns.names)}."
        )
    items = list(dict.fromkeys(item for item, _ in cells))
    occasions = list(dict.fromkeys(occasion for _, occasion in cells))
    others = table.frame.drop(columns=list(cells.values()))
    limits.at_most(
        limits.CELLS, len(table) * len(occasions) * (len(items) + others.shape[1]), "cells", "Use fewer columns."
    )
    person = np.repeat(np.arange(len(table)), len(occasions))
    columns = [pd.Series(person + 1), *(_occasion_column(part, len(table)) for part in zip(*occasions, strict=True))]
    columns += [_item_column(table, [cells.get((item, occasion)) for occasion in occasions]) for item in items]
    # The items keep their names, and so do the file's own columns where they can.
    names = unique_names([*items, *others.columns, "row", *time])[0]
    row, *time = names[len(items) + others.shape[1] :]
    frame = pd.concat([others.iloc[person].reset_index(drop=True), *columns], axis=1)
    frame.columns = pd.Index([*names[len(items) :], *items])
    first = {item: name for (item, _), name in reversed(cells.items())}
    note = f"Stacked {len(cells):,} columns into {count(len(items), 'item')} at {len(occasions):,} occasions."
    stacked = Table(
        frame,
        (*table.notes, note),
        {**table.labels, **{item: table.labels[name] for item, name in first.items() if name in table.labels}},
        table.paths,
        {**table.value_labels, **{item: table.answer_labels(name) for item, name in first.items()}},
        missing_codes=table.missing_codes,
    )
    return Stacked(stacked, tuple(items), tuple(time), row)


def _cells(table: Table, template: str, time: list[str], spelling: str) -> dict[tuple[str, tuple[str, ...]], str]:
    """(item, occasion) -> column, for the items that have columns for two occasions or more."""
    pieces = _PLACEHOLDER.split(template)
    pieces[::2] = map(re.escape, pieces[::2])
    pieces[1::2] = [f"(?P<{field}>{'.+?' if field == 'item' else spelling})" for field in pieces[1::2]]
    pattern = re.compile("".join(pieces), re.IGNORECASE)
    cells: dict[tuple[str, tuple[str, ...]], str] = {}
    spelt: dict[str, list[str]] = {}
    for name in table.columns.names:
        if found := pattern.fullmatch(name):
            own = spelt.setdefault(found["item"].casefold(), [])
            own.append(found["item"])
            key = own[0], tuple(str(int(part)) if part.isdecimal() else part.lower() for part in map(found.group, time))
            if cells.setdefault(key, table.name(name)) != name:
                raise InputError(f"'{cells[key]}' and '{name}' are the same item at the same occasion. Rename one.")
    return {key: name for key, name in cells.items() if len(spelt[key[0].casefold()]) > 1}


def _occasion_column(labels: tuple[str, ...], persons: int) -> pd.Series:
    if all(label.isdecimal() for label in labels):
        return pd.Series(np.tile([int(label) for label in labels], persons))
    return pd.Series(pd.Categorical(np.tile(labels, persons), list(dict.fromkeys(labels)), ordered=True))


def _item_column(table: Table, names: list[str | None]) -> pd.Series:
    blank = np.full(len(table), np.nan)
    return pd.Series(np.column_stack([table.frame[name].to_numpy() if name else blank for name in names]).ravel())
