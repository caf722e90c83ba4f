"""--where: the rows to use."""

import operator
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from scalegauge.arrays import Mask
from scalegauge.data.cells import answer_key, number, written
from scalegauge.data.groups import groups_of
from scalegauge.data.table import Table
from scalegauge.errors import InputError
from scalegauge.options import as_list
from scalegauge.words import count, did_you_mean, listing, nearest

_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class Condition(NamedTuple):
    column: str
    sign: str
    value: str

    def __str__(self) -> str:
        return "".join(self)


def conditions_of(where: Any) -> list[Condition]:
    if isinstance(where, Mapping):
        return [Condition(str(name), "=", ",".join(map(written, as_list(each)))) for name, each in where.items()]
    found = []
    for text in map(str, as_list(where)):
        if not (parts := re.fullmatch(r"\s*(.+?)\s*(?:=(?==))?([!<>]?=|[<>])\s*(.*?)\s*", text, re.DOTALL)):
            raise InputError(f"--where takes COLUMN=A,B or COLUMN!=A, or a limit such as age>=18; it got '{text}'.")
        found.append(Condition(*parts.groups()))
    return found


def with_conditions(table: Table, conditions: Sequence[Condition], subpopulation: bool) -> Table:
    """The rows that meet all the conditions."""
    if not conditions:
        return table
    notes: list[str] = []
    meets = np.logical_and.reduce([_meets(table, each, notes) for each in conditions])
    spelt = listing(conditions)
    if not meets.any():
        raise InputError(f"No row meets {spelt}. Check --where: a row must meet all its conditions.")
    if subpopulation:
        note = f"The estimates are for the subpopulation with {spelt}: {meets.sum():,} of {count(len(table), 'row')}."
        return replace(table, selected=meets).noting(note, *notes)
    return table.take(meets).noting(f"Used the {meets.sum():,} of {count(len(table), 'row')} with {spelt}.", *notes)


def _meets(table: Table, condition: Condition, notes: list[str]) -> Mask:
    name, sign = table.name(condition.column), condition.sign
    if sign in _COMPARISONS:
        if (limit := number(condition.value)) is None or np.isnan(limit):
            raise InputError(f"--where '{condition}' compares '{name}' with something that is no number. Give one.")
        return _COMPARISONS[sign](table.numbers(name), limit)
    groups, worded = groups_of(table.frame[name]), table.value_labels.get(name, {})
    places: dict[float | str, list[int]] = {"": [-1]}
    for place, code in enumerate(groups.labels.tolist()):
        for spelling in (code, worded.get(code, code)):
            places.setdefault(answer_key(spelling), []).append(place)
    chosen = []
    for value in [condition.value] if answer_key(condition.value) in places else condition.value.split(","):
        if (key := answer_key(value)) not in places and number(value) != number(value):  # NA and the like
            key = ""
        if key not in places:
            known = [written(each) for each in table.groups(name).labels[:10_000]]
            # Leaving out what is not there does no harm, unless it is a slip of the pen.
            if sign == "=" or (isinstance(key, str) and nearest(key, known)):
                raise InputError(f"--where '{condition}': no row holds '{value}'. {did_you_mean(value, known)}")
            notes.append(f"No row holds '{value}' in '{name}' (--where).")
        chosen += places.get(key, [])
    return np.isin(groups.codes, chosen) == (sign == "=")
