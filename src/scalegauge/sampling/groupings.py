"""Columns to named subgroups, cells and strata."""

from collections.abc import Sequence

import numpy as np

from scalegauge.data import Groups, Table
from scalegauge.data.cells import written
from scalegauge.data.groups import crossed_codes
from scalegauge.errors import InputError
from scalegauge.numerics.groups import first_rows
from scalegauge.survey.design import Domains
from scalegauge.survey.subgroups import Grouping
from scalegauge.words import count

MOST_LEVELS = 200


def grouping(table: Table, columns: Sequence[str], keep_blank: bool = False) -> Grouping:
    """The combinations of `columns` that occur. A blank is a level of its own, or puts its row outside them all."""
    parts = [table.groups(column) for column in columns]
    if keep_blank:
        parts = [with_blank(part) for part in parts]
    codes = crossed_codes(parts)
    first = first_rows(codes)
    if not len(first):
        raise InputError(f"No row has a value in '{', '.join(columns)}'. Name other columns.")
    levels = [
        [f"{column}={written(label)}" for label in part.labels[part.codes[first]]]
        for column, part in zip(columns, parts, strict=True)
    ]
    names = tuple(", ".join(combination) for combination in zip(*levels, strict=True))
    return Grouping(", ".join(columns), names, Domains(np.where(codes < 0, len(names), codes), len(names)))


def with_blank(groups: Groups) -> Groups:
    if (groups.codes >= 0).all():
        return groups
    labels = np.array([*map(written, groups.labels), "(blank)"], object)
    return Groups(np.where(groups.codes < 0, len(groups.labels), groups.codes), labels)


def complete_groups(table: Table, column: str, role: str) -> Groups:
    """The groups of a column that every row must have."""
    groups = table.groups(column)
    if blank := int((groups.codes < 0).sum()):
        raise InputError(
            f"The {role} '{table.name(column)}' is blank in {count(blank, 'row')}. Fill it in, or remove those rows."
        )
    return groups
