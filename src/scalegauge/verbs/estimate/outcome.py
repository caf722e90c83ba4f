"""The outcome's columns to the statistics that are estimated."""

import re

import numpy as np

from scalegauge.arrays import Ints
from scalegauge.data import Table, limits, outcome_values
from scalegauge.data.cells import folded, listed_codes, number, written
from scalegauge.errors import InputError
from scalegauge.sampling.groupings import MOST_LEVELS
from scalegauge.survey.outcomes import Outcome
from scalegauge.verbs.estimate.request import Request
from scalegauge.words import count, listing


def read_outcomes(table: Table, request: Request) -> list[Outcome]:
    columns = table.select(request.outcome)
    if request.pool and len(columns) < 2:
        raise InputError(
            f"--outcome names only {listing(columns)}, but --pool needs all of a score's plausible values."
        )
    if not request.pool and len({re.sub(r"(?i)(?<![a-z])pv_?\d+", "pv#", name) for name in columns}) < len(columns):
        raise InputError(f"{listing(columns)} hold plausible values. Name those of one score, and add --pool.")
    limits.at_most(MOST_LEVELS, len(columns), "outcomes", "Narrow --outcome.")
    return [_outcome(table, own, request) for own in ([columns] if request.pool else [[name] for name in columns])]


def _outcome(table: Table, columns: list[str], request: Request) -> Outcome:
    labels = request.level_labels(request.cuts, "cuts")
    if request.shares or _is_text(table, columns[0]):
        if request.pool or request.cuts or request.quantiles:
            raise InputError(f"'{columns[0]}' is taken as categories, but --cuts, --quantiles and --pool need numbers.")
        return _categories(table, columns[0], request)
    numbers = [outcome_values(table, column, request.missing_codes) for column in columns]
    responded = ~np.isnan(numbers[0])
    for column, values in zip(columns, numbers, strict=True):
        if uneven := int((np.isnan(values) == responded).sum()):
            raise InputError(
                f"Only one of '{columns[0]}' and '{column}' is blank in {count(uneven, 'row')}. "
                "A unit has all its plausible values or none: check --outcome."
            )
    numbers = [np.where(responded, values, 0) for values in numbers]
    levels: list[Ints] = [np.searchsorted(request.cuts, values, side="right") for values in numbers if labels]
    name = columns[0] if len(columns) == 1 else f"{columns[0]} to {columns[-1]}"
    return Outcome(name, responded, numbers, levels, labels)


def _is_text(table: Table, column: str) -> bool:
    """Words among numbers are more likely slips than categories, so text is a column without any number."""
    if table.frame[column].dtype.kind in "biuf":
        return False
    values = [number(label) for label in table.groups(column).labels]
    return None in values and all(value is None or np.isnan(value) for value in values)


def _categories(table: Table, column: str, request: Request) -> Outcome:
    groups = table.groups(column)
    fix = f"If '{column}' is a measurement, leave out --shares and give --cuts."
    if _is_text(table, column):
        fix = "It holds text: recode that into a few categories, or check --outcome."
    limits.at_most(MOST_LEVELS, len(groups.labels), f"categories in '{column}'", fix)
    if table.frame[column].dtype.kind in "biuf":
        responded = ~np.isnan(outcome_values(table, column, request.missing_codes))
    else:
        missing = {folded(written(code)) for code in listed_codes(request.missing_codes) if code != "none"}
        responded = np.array([folded(written(label)) not in missing for label in groups.labels] + [False])[groups.codes]
    used = np.unique(groups.codes[responded])
    levels = np.where(responded, np.searchsorted(used, groups.codes), -1)
    return Outcome(column, responded, [], [levels], [written(label) for label in groups.labels[used]])
