"""Identifiers to integer codes: persons, clusters, raters, strata, occasions."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from scalegauge.arrays import Ints
from scalegauge.data.cells import written


@dataclass(frozen=True)
class Groups:
    """Which group each row belongs to."""

    codes: Ints  # for each row, its place in `labels`, or -1 for a blank
    labels: NDArray[Any]  # as the user wrote them, in natural order


def groups_of(column: pd.Series) -> Groups:
    """The groups of one column."""
    codes, labels = pd.factorize(column, sort=True)
    values = np.asarray(labels)
    if values.dtype.kind == "f" and (np.abs(values) < 2**63).all() and (values == np.rint(values)).all():
        values = values.astype(np.int64)
    return Groups(codes, values)


def crossed_codes(parts: Sequence[Groups]) -> tuple[Ints, Ints]:
    """For each row, its combination of groups (-1 if any is blank); and for each combination, its first row."""
    rows = np.flatnonzero(np.logical_and.reduce([part.codes >= 0 for part in parts]))
    combined = parts[0].codes[rows]
    for part in parts[1:]:
        combined = pd.factorize(combined.astype(np.int64) * len(part.labels) + part.codes[rows], sort=True)[0]
    codes = np.full(len(parts[0].codes), -1)
    codes[rows] = combined
    first = np.empty(combined.max(initial=-1) + 1, np.intp)
    first[combined[::-1]] = rows[::-1]
    return codes, first


def crossed(parts: Sequence[Groups]) -> Groups:
    """The combinations that occur, labelled '3/b'."""
    codes, first = crossed_codes(parts)
    texts = [np.array([written(label) for label in part.labels], object)[part.codes[first]] for part in parts]
    labels = texts[0]
    for text in texts[1:]:
        labels = labels + "/" + text
    return Groups(codes, labels)
