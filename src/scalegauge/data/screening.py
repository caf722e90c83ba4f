"""The answers in the form that is screened, and what categories cannot hold: half points, or too wide a range."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.data import limits
from scalegauge.data.cells import written
from scalegauge.errors import InputError
from scalegauge.numerics.blocks import BLOCK_CELLS
from scalegauge.words import count, listing

SAMPLE = 5000  # rows that are looked at
SAMPLE_ITEMS, SAMPLE_CELLS = 100, 4000


@dataclass(frozen=True)
class ItemAnswers:
    """Each item's answers, NaN among them, with the lowest and the highest (NaN if there are none).

    In long input, `units` holds for each item whose answers they are; -1 where that is not known.
    `clusters` gives for each item the diarist or school that each answer comes from, or None.
    """

    items: Sequence[str]
    columns: Sequence[Floats]
    low: Floats
    high: Floats
    value_labels: Sequence[Mapping[float, str]]
    units: Sequence[Ints] | None = None
    clusters: Callable[[], Sequence[Ints]] | None = None

    @property
    def sample(self) -> Floats:
        """Some rows x the first items. An end of the scale that few give is still in it."""
        return self._sampled[1]

    @cached_property
    def sample_clusters(self) -> Ints:
        """The cluster of each row of `sample`. A row without one is alone in its own."""
        rows = self._sampled[0]
        if self.clusters is None:
            return np.arange(len(rows))
        codes = np.fmax.reduce([column[rows] for column in self._by_unit(self.clusters())])
        return np.unique(np.where(codes >= 0, codes, -1 - rows), return_inverse=True)[1]

    def by_row(self, places: Sequence[int]) -> list[Floats]:
        """These items' answers in up to `SAMPLE` rows, spread evenly."""
        units = self.units and [self.units[place] for place in places]
        columns = replace(self, units=units)._by_unit([self.columns[place] for place in places])
        return [np.asarray(own[spaced(len(own), SAMPLE)], float) for own in columns]

    def _by_unit(self, by_item: Sequence[Any]) -> list[Any]:
        columns = list(by_item[:SAMPLE_ITEMS])
        if self.units is not None:
            n_units = max(own.max(initial=-1) for own in self.units) + 1
            step = n_units // (10 * SAMPLE) + 1
            for place, own in enumerate(self.units[:SAMPLE_ITEMS]):
                taken, columns[place] = (own >= 0) & (own % step == 0), np.full(n_units // step + 1, np.nan)
                columns[place][own[taken] // step] = by_item[place][taken]
        return columns

    @cached_property
    def _sampled(self) -> tuple[Ints, Floats]:
        columns = self._by_unit(self.columns)
        rows = spaced(len(columns[0]), max(SAMPLE_CELLS // len(columns), 6 * len(columns) + 200))
        sample = np.array([column.take(rows) for column in columns]).T
        enough, is_coded = max(200 // len(columns), 2), ((self.low % 1 == 0) | (self.high % 1 == 0))[: len(columns)]
        rare = [
            (own := np.flatnonzero(columns[place] == ends[place]))[spaced(len(own), enough)]
            for ends in (self.low, self.high)
            if len(rows) < len(columns[0]) and is_coded.any()
            for place in np.flatnonzero(is_coded & ((sample == ends[: len(columns)]).sum(axis=0) < enough / 4))
        ]
        if not rare:
            return rows, sample
        rows = np.unique(np.concatenate([rows, *rare]))
        return rows, np.array([column[rows] for column in columns]).T

    @classmethod
    def of(
        cls,
        items: Sequence[str],
        columns: Sequence[Floats] | Floats,
        labels: Sequence[Mapping[float, str]],
        units: Sequence[Ints] | None = None,
        clusters: Callable[[], Sequence[Ints]] | None = None,
    ) -> "ItemAnswers":
        low, high = extremes(columns).T
        for place in np.flatnonzero(np.fmax(-low, high) > limits.MAGNITUDE)[:1].tolist():
            raise InputError(
                f"'{items[place]}' runs from {low[place]:g} to {high[place]:g}, and the limit is "
                f"{limits.MAGNITUDE:g} in size. Leave such cells blank, or use a larger unit."
            )
        return cls(items, list(columns), low, high, labels, units, clusters)


def extremes(columns: Sequence[Floats] | Floats) -> Floats:
    """(columns, 2): the lowest and the highest value of each; NaN if there is none."""
    if isinstance(columns, np.ndarray) and (columns.ndim == 1 or columns.size < BLOCK_CELLS):
        return np.array([end.reduce(columns, axis=-1, initial=np.nan) for end in (np.fmin, np.fmax)]).T
    return np.array([extremes(column) for column in columns])


def spaced(size: int, most: int) -> Ints:
    """At most `most` places, evenly spaced. Rounding keeps them from falling in with a design that repeats."""
    return np.arange(size) if size <= most else np.arange(most) * (size - 1) // (most - 1)


def standardised(values: Floats, kept: Mask) -> Floats:
    """Columns of length 1 about their means, in single precision, which is ample for a screen. The rest is 0."""
    has_gaps = not kept.all()
    scores = np.where(kept, values, 0) if has_gaps else values
    scores = scores - scores.sum(axis=0) / (np.maximum(np.count_nonzero(kept, axis=0), 1) if has_gaps else len(kept))
    if has_gaps:
        scores *= kept
    scales = 1 / (np.sqrt(np.vecdot(scores.T, scores.T)) + 1e-150)
    return np.multiply(scores, scales, out=np.empty_like(scores, np.float32))


def refuse_fractions(answers: ItemAnswers) -> None:
    """Categories are whole numbers."""
    for item, column in zip(answers.items, answers.columns, strict=True):
        if (part := np.floor(column) < column).any():
            values = listing(map(written, np.unique(column[part])[:3].tolist()), quote=False)
            raise InputError(
                f"Item '{item}' holds values such as {values} in "
                f"{count(int(part.sum()), 'row')}, but this model needs categories, coded as whole numbers.\n"
                "If these are half points, double the item's scores. If they are imputed, leave them blank."
            )


def refuse_many_categories(answers: ItemAnswers) -> None:
    for place in np.flatnonzero(answers.high - answers.low >= limits.CATEGORIES)[:1].tolist():
        raise InputError(
            f"Item '{answers.items[place]}' runs from {written(answers.low[place])} to {written(answers.high[place])}, "
            f"and the limit is {limits.CATEGORIES} categories.\nIf it is an identifier or a total, take it out of "
            "--items. If a value means 'no answer', add it to --missing-codes."
        )
