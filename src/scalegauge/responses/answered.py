"""A table's answers, item by item, on their way to becoming scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Unpack

import numpy as np

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.data import Table, long_answers, wide_answers
from scalegauge.data.answers import AnswerOptions, Scored
from scalegauge.data.screening import extremes
from scalegauge.numerics.blocks import even_blocks


@dataclass(frozen=True)
class Answered:
    """The answers of a table, row by row. Wide input keeps its matrix, which is the faster."""

    items: tuple[str, ...]
    columns: Sequence[Floats]  # for each item; in wide input a value for each row, with NaN for blanks
    rows: Sequence[Ints] | None  # in long input: for each item, the rows of its answers
    scored: Scored  # how the file's own items were read

    @classmethod
    def of(cls, table: Table, **options: Unpack[AnswerOptions]) -> "Answered":
        options["whole_numbers"] = True
        if not options.get("long"):
            wide = wide_answers(table, **options)
            return cls(wide.items, list(wide.values.T), None, wide)
        long = long_answers(table, **options)
        edges = np.searchsorted(long.item, range(1, len(long.items)))
        return cls(long.items, np.split(long.value, edges), np.split(long.row, edges), long)

    def has_answer(self, n_rows: int, items: Sequence[int]) -> Mask:
        """(rows,)"""
        found = np.zeros(n_rows, bool)
        for item in items:
            if self.rows is None:
                found |= self.columns[item] == self.columns[item]
            else:
                found[self.rows[item]] = True
            if found.all():
                break
        return found

    def among(self, item: int, kept: Mask) -> Floats:
        """An item's answers in the rows that are kept, with any blanks."""
        if kept.all():
            return self.columns[item]
        return self.columns[item][kept if self.rows is None else kept[self.rows[item]]]

    def ends(self, kept: Mask) -> Floats:
        """(items, 2): the lowest and the highest answer in the rows that are kept; NaN if there is none."""
        return extremes([self.among(item, kept) for item in range(len(self.items))])

    def listed(self, sources: Sequence[int | None], lowest: Floats, kept: Mask) -> tuple[Ints, Ints, Ints]:
        """The number of answers in each row; then each answer's item and score, row by row.

        `sources` gives, for each item of the model, its place in `items`.
        """
        present = [(item, source) for item, source in enumerate(sources) if source is not None]
        if self.rows is None:
            scores = np.empty((len(present), len(kept)), np.int8)
            items = np.array([item for item, _ in present], np.int32)
            for block in even_blocks(len(present), 4 * len(kept)):
                own = np.array([self.columns[source] for _, source in present[block]], float)
                own -= lowest[items[block], None]
                scores[block] = np.fmax(own, -1, out=own)
            scores[:, ~kept] = -1
            lengths = (scores >= 0).sum(axis=0, dtype=np.int16)
            if lengths.min() == len(items):
                return lengths.astype(int), np.tile(items, len(kept)), scores.T.ravel()
            spans = even_blocks(len(kept), 4 * len(items))
            blocks = ((own, np.flatnonzero(own >= 0)) for own in (scores[:, span].T.ravel() for span in spans))
            parts = [(np.tile(items, len(own) // len(items)).take(given), own.take(given)) for own, given in blocks]
            item_parts, score_parts = zip(*parts, strict=True)
            return lengths.astype(int), np.concatenate(item_parts), np.concatenate(score_parts)
        row = np.concatenate([self.rows[source] for _, source in present])
        items = np.concatenate([np.full(len(self.rows[source]), item, np.int32) for item, source in present])
        scores = np.concatenate([(self.columns[source] - lowest[item]).astype(np.int8) for item, source in present])
        order = np.argsort(row, kind="stable")
        order = order[kept[row[order]]]
        return np.bincount(row[order], minlength=len(kept)), items[order], scores[order]
