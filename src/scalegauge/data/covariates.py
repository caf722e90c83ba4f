"""Covariates to a numeric matrix, by a coding that can be saved and applied to new data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from scalegauge.arrays import Floats
from scalegauge.data import limits
from scalegauge.data.cells import written
from scalegauge.data.declared_codes import rows_holding
from scalegauge.data.scoring import Scoring, Unscorable
from scalegauge.data.table import Table
from scalegauge.errors import InputError
from scalegauge.options import Names, as_list
from scalegauge.words import command_line, count, listing

Coding = Mapping[str, Sequence[str] | None]  # column -> its levels, the reference first; None for a number


@dataclass(frozen=True)
class Covariates:
    """The terms of a regression, without an intercept and not centred."""

    values: Floats  # rows x terms, NaN for blank
    terms: tuple[str, ...]  # 'urban', 'region=west'
    coding: Coding


def covariate_matrix(
    table: Table, columns: Names = None, coding: Coding | None = None, categorical: Names = None
) -> Covariates:
    """Numbers enter as they are. Text, labelled codes and `categorical` columns get a term for each later level.

    A saved `coding` takes the place of `columns`, and gives new data the same terms.
    """
    if coding is None:
        as_levels = table.select(as_list(categorical))
        coding = {name: _levels(table, name, name in as_levels) for name in table.select(as_list(columns))}
    blocks: list[Floats] = [np.empty((len(table), 0))]
    terms = []
    for name, levels in coding.items():
        blocks.append(
            _numbers(table, table.name(name))[:, None] if levels is None else _indicators(table, name, levels)
        )
        terms += [name] if levels is None else [f"{name}={level}" for level in levels[1:]]
    return Covariates(np.hstack(blocks), tuple(terms), coding)


def _numbers(table: Table, name: str) -> Floats:
    """The reader has blanked the declared codes that stand apart. One with a value on each side is a value too."""
    values = table.numbers(name)
    table.screen(name, values)
    for code in rows_holding(table, name, table.declared_codes()) if "none" not in table.declared_codes(name) else ():
        distinct = np.unique(values[~np.isnan(values)])
        if (
            isinstance(code, float)
            and code != 0
            and len(distinct) > 2
            and not np.isin([code - 1, code + 1], distinct).all()
        ):
            blank, keep = (command_line([f"{name}={each}"]) for each in (written(code), "none"))
            raise InputError(
                f"The covariate '{name}' holds {written(code)} in {count(int((values == code).sum()), 'row')}, which "
                f"could be one of its values or the missing code.\nAdd {blank} to --missing-codes if it means 'no "
                f"answer' there too, and {keep} if it does not."
            )
    return values


def _levels(table: Table, name: str, categorical: bool) -> list[str] | None:
    column, labelled = table.frame[name], table.value_labels.get(name)
    fully_labelled = bool(labelled) and bool(column.dropna().isin(list(labelled or ())).all())
    if not (categorical or fully_labelled or column.dtype == "category"):
        try:
            Scoring().apply(column)
        except Unscorable as cells:
            # A few words among many numbers are faulty cells, and not the levels of a factor.
            if cells.decimal_fix or column[~cells.rows].nunique() > max(10, len(cells.cells)):
                table.numbers(name)
        else:
            return None
    labels = table.groups(name).labels
    limits.at_most(
        limits.COVARIATE_LEVELS, len(labels), f"levels of the covariate '{name}'", "Group them, or leave it out."
    )
    return [written(label) for label in labels]


def _indicators(table: Table, name: str, levels: Sequence[str]) -> Floats:
    groups = table.groups(name)
    if ((places := groups.places_among(levels)) < 0).any():
        unknown = listing(map(written, groups.labels[places < 0]))
        raise InputError(
            f"The covariate '{name}' holds {unknown}, but the calibration knows only {listing(levels)}. "
            "Recode those rows, or calibrate again with them."
        )
    rows = np.vstack([np.eye(len(levels))[places, 1:], np.full(max(len(levels) - 1, 0), np.nan)])
    return rows[groups.codes]
