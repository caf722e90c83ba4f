"""Answers as the estimator takes them, and the patterns into which persons fall."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.irt.parameters import Parameters
from scalegauge.irt.predictors import Predictors
from scalegauge.numerics.blocks import blocks
from scalegauge.numerics.groups import combined_codes, first_rows, group_sums, renumbered

MOSTLY_UNLIKE, MANY_PATTERNS = 0.6, 1_000
MOST_KEPT = 1_000_000  # answers
FEW_PERSONS = 1_000  # whose answers are picked before a sparse matrix is set up


@dataclass(frozen=True)
class Cells:
    """A context is a combination of facet levels, and a cell is an item in a context. Cells are sorted by context."""

    item: Ints
    context: Ints
    levels: Ints  # (contexts, facets): places among the effects

    @classmethod
    def plain(cls, n_items: int) -> "Cells":
        """Without facets, each item is a cell."""
        return cls(np.arange(n_items), np.zeros(n_items, int), np.empty((1, 0), int))

    @classmethod
    def of(cls, item: Ints, lengths: Ints, levels: Ints, n_items: int) -> tuple["Cells", Ints]:
        """The cells of rows that have `lengths` answers under `levels` (rows, facets), and each answer's cell."""
        if not levels.shape[1]:
            return cls.plain(n_items), item
        context = combined_codes(levels.T, len(levels))
        cell, used = renumbered(np.repeat(context * n_items, lengths) + item)
        return cls(used % n_items, used // n_items, levels[first_rows(context)]), cell.astype(np.int32)

    @cached_property
    def effects(self) -> Ints:
        """(cells, facets): places among the effects."""
        return self.levels[self.context]

    @property
    def are_items(self) -> bool:
        return not self.levels.size and np.array_equal(self.item, np.arange(len(self.item)))

    def item_sums(self, by_cell: Floats, n_items: int) -> Floats:
        return group_sums(self.item, by_cell, n_items)

    def shifts(self, effects: Floats) -> Floats:
        """(cells,): the sum of each cell's facet effects."""
        return effects[self.levels].sum(axis=1)[self.context]


@dataclass(frozen=True)
class Responses:
    """Answers sorted by person, then by cell. Every person has at least one.

    Attributes:
        starts: (persons + 1,): where each person's answers begin.
        cell, score: (answers,). Scores count from 0.
        weights: (persons,), with a mean of 1; None if all are 1.
    """

    starts: Ints
    cell: Ints
    score: Ints
    cells: Cells
    predictors: Predictors
    weights: Floats | None = None
    given = 1.0  # a list holds no blanks

    @classmethod
    def of_rows(
        cls,
        person: Ints,
        lengths: Ints,
        cell: Ints,
        score: Ints,
        cells: Cells,
        predictors: Predictors,
        weights: Floats | None = None,
    ) -> tuple["Responses", Ints]:
        """From rows that each hold `lengths` answers of one `person`; and which persons have any."""
        if (np.diff(person) <= 0).any():
            order = np.argsort(np.repeat(person.astype(np.int64) * len(cells.item), lengths) + cell, kind="stable")
            cell, score = cell[order], score[order]
        by_person = np.bincount(person, lengths).astype(np.int64)
        answered = np.flatnonzero(by_person)
        starts = np.concatenate([[0], np.cumsum(by_person[answered])])
        weights = None if weights is None else weights[answered] / weights[answered].mean()
        return cls(starts, cell, score, cells, predictors[answered], weights), answered

    @property
    def n_persons(self) -> int:
        return len(self.starts) - 1

    @cached_property
    def lengths(self) -> Ints:
        return np.diff(self.starts)

    @cached_property
    def longest(self) -> "Responses":
        """A few of the persons with the most answers."""
        narrow = self.lengths.astype(np.min_scalar_type(self.lengths.max()))
        return self.of_persons(np.argsort(narrow, kind="stable")[-40:])

    @cached_property
    def person(self) -> Ints:
        """(answers,)"""
        return np.repeat(np.arange(self.n_persons, dtype=np.int32), self.lengths)

    @cached_property
    def item(self) -> Ints:
        """(answers,)"""
        return self.cells.item.take(self.cell)

    @cached_property
    def raw_scores(self) -> Ints:
        return np.add.reduceat(self.score, self.starts[:-1], dtype=np.int32)

    @property
    def share_answered(self) -> float:
        return len(self.cell) / max(self.n_persons * len(self.cells.item), 1)

    @cached_property
    def matrix(self) -> Ints | None:
        """(items, persons): each score plus 1, or 0 for a blank. None with facets, or if anybody repeats an item."""
        if not self.cells.are_items:
            return None
        marks = np.ascontiguousarray(self.table(self.score.astype(np.uint8) + 1).toarray().T)
        return marks if np.count_nonzero(marks) == len(self.cell) else None

    def table(self, values: Floats | Ints) -> sparse.csr_array:
        """(persons, cells)"""
        starts = self.starts.astype(np.int32 if len(values) < 2**31 else np.int64)
        return sparse.csr_array((values, self.cell, starts), (self.n_persons, len(self.cells.item)))

    def each(self, by_person: Floats) -> Floats:
        """(answers,)"""
        return by_person.repeat(self.lengths)

    def sums(self, values: Floats | Ints | Mask, by_item: Floats | None = None) -> Floats:
        """(persons,): the sum of a value of each answer, times any factor of its item."""
        if by_item is not None and (by_item != 1).any():
            values = values * by_item.take(self.item)
        if self._are_even and values.dtype == float:
            return values.reshape(self.n_persons, -1) @ np.ones(len(values) // self.n_persons)
        return np.add.reduceat(values, self.starts[:-1], dtype=float)

    @cached_property
    def _are_even(self) -> bool:
        """Whether all gave as many answers, which are then quicker to sum as the rows of a matrix."""
        return bool(self.n_persons and self.lengths.max() * self.n_persons == len(self.cell))

    def item_sums(self, by_item: Floats | Ints) -> Floats:
        """(persons,): the sum of a value of each answer's item."""
        if np.ptp(by_item) == 0:
            return self.lengths * float(by_item[0])
        return self.table(np.ones(len(self.cell))) @ by_item[self.cells.item]

    def cell_sums(self, terms: Sequence[Floats], weights: Floats) -> Floats:
        """(1 + terms, cells): the sums of the answers' `weights`, and of each term with those weights."""
        entries = weights, self.cell, np.arange(len(weights) + 1, dtype=self.cell.dtype)
        table = sparse.csc_array(entries, (len(self.cells.item), len(weights)))
        return np.array([table @ own for own in (np.ones(len(weights)), *terms)])

    def _placed(self, n_categories: int) -> Iterator[tuple[slice, "Responses", Ints]]:
        """`in_blocks`, with the answers' places in a table (cells, categories). Those of small data are kept."""
        for persons, part in self.in_blocks():
            if (places := self._places.get((n_categories, persons.start))) is None:
                places = (part.cell * n_categories + part.score).astype(np.intp, copy=False)
                if len(self.cell) < MOST_KEPT:
                    self._places[n_categories, persons.start] = places
            yield persons, part, places

    @cached_property
    def _places(self) -> dict[tuple[int, int], Ints]:
        return {}

    def looked_up(self, table: Any) -> Any:
        """(persons,): the sum of the answers' entries in a `table` (cells, categories)."""
        parts = ((table.take(places, mode="wrap"), own.starts[:-1]) for _, own, places in self._placed(table.shape[1]))
        return np.concatenate([np.add.reduceat(*each) for each in parts])

    def under(self, effect: int) -> Mask:
        """(answers,): those given at this facet level."""
        return (self.cells.effects == effect).any(axis=1)[self.cell]

    def locations(self, thetas: Floats, shifts: Floats) -> Floats:
        """(answers,): the person's theta less the cell's shift."""
        locations = self.each(thetas)
        return locations - shifts.take(self.cell) if self.cells.levels.size else locations

    def between(self, persons: slice) -> "Responses":
        """Consecutive persons, without a copy."""
        if persons.stop - persons.start >= self.n_persons:
            return self
        starts = self.starts[persons.start : persons.stop + 1]
        answers = slice(starts[0], starts[-1])
        return self._part(persons, starts - starts[0], self.cell[answers], self.score[answers])

    def of_persons(self, persons: Ints) -> "Responses":
        if len(persons) < FEW_PERSONS:
            starts = np.concatenate([[0], np.cumsum(lengths := self.lengths[persons])])
            answers = (self.starts[persons] - starts[:-1]).repeat(lengths) + np.arange(starts[-1])
            return self._part(persons, starts, self.cell[answers], self.score[answers])
        rows = self.table(self.score)[persons]
        return self._part(persons, rows.indptr.astype(np.int64), rows.indices, rows.data)

    def where(self, answers: Mask) -> tuple["Responses", Ints]:
        """These answers only, and the persons who still have one."""
        lengths = self.sums(answers).astype(int)
        persons = np.flatnonzero(lengths)
        starts = np.concatenate([[0], np.cumsum(lengths[persons])])
        return self._part(persons, starts, self.cell[answers], self.score[answers]), persons

    def within(self, tops: Ints, pools: Ints) -> "Responses":
        """With each score between 0 and its item's top. Items of one pool take each other's excess, as far as they can.

        In the Rasch family that keeps the raw score, and with it the likelihood's shape.
        """
        top, pool = tops[self.item], renumbered(self.person.astype(np.int64) * (pools.max() + 1) + pools[self.item])[0]
        score = np.clip(self.score, 0, top)
        excess = np.bincount(pool, self.score - score).astype(int)[pool]
        room = np.where(excess > 0, top - score, score)
        taken = pd.Series(room).groupby(pool).cumsum().to_numpy() - room
        score += np.sign(excess) * np.clip(np.abs(excess) - taken, 0, room)
        return replace(self, score=score.astype(self.score.dtype))

    def of_items(self, items: Ints) -> tuple["Responses", Ints]:
        """The answers to these `items`, which are in order and count from 0 anew; and the persons who gave any."""
        cells, is_kept = self.cells, np.isin(self.cells.item, items)
        own, persons = self.where(is_kept[self.cell])
        kept = Cells(np.searchsorted(items, cells.item[is_kept]), cells.context[is_kept], cells.levels)
        return replace(own, cell=(np.cumsum(is_kept, dtype=np.int32) - 1)[own.cell], cells=kept), persons

    def _part(self, persons: slice | Ints, starts: Ints, cell: Ints, score: Ints) -> "Responses":
        weights = None if self.weights is None else self.weights[persons]
        return Responses(starts, cell, score, self.cells, self.predictors[persons], weights)

    def in_blocks(self) -> Iterator[tuple[slice, "Responses"]]:
        """Blocks of persons whose answers fit the cache."""
        return ((persons, self.between(persons)) for persons in self._blocks)

    @cached_property
    def _blocks(self) -> list[slice]:
        return list(blocks(4 * self.lengths))

    def category_counts(self, n_categories: int, by_person: Floats | None = None) -> Floats:
        """(cells, categories): the numbers of answers, or their sums of a value of each person."""
        counts = np.zeros(len(self.cells.item) * n_categories)
        for persons, part, places in self._placed(n_categories):
            weights = None if by_person is None else part.each(by_person[persons])
            counts += np.bincount(places, weights, len(counts))
        return counts.reshape(-1, n_categories)


@dataclass(frozen=True)
class Patterns:
    """Persons whose likelihoods are proportional in theta, and who share their predictors, form one pattern.

    In the Rasch family those are the persons with the same cells and the same raw score. Patterns are in the order of
    their mean answer, so that neighbours have their posteriors in the same part of a grid.

    Attributes:
        responses: One person of each pattern, with the weight of them all.
        of_person: (persons,): each person's pattern.
    """

    responses: Responses
    of_person: Ints

    @classmethod
    def of(cls, responses: Responses, parameters: Parameters, apart: Ints | None = None) -> "Patterns":
        """Persons who differ in `apart` (persons,) never share a pattern."""
        # Each cell and each score gets a random 64-bit code, and a person the sum of theirs. The chance that any two
        # of a million different patterns share a sum is about 1 in 30 million.
        rng, n_categories = np.random.default_rng(0), parameters.possible.shape[1]
        codes = rng.integers(2**64, size=(len(responses.cells.item), n_categories), dtype=np.uint64)
        if not parameters.has_slopes:
            codes = codes[:, :1] + np.arange(n_categories, dtype=np.uint64) * codes[0, 1]
        keys = responses.looked_up(codes)
        for place in (responses.predictors.kinds(), apart):
            if place is not None and place.any():
                keys += rng.integers(2**64, size=place.max() + 1, dtype=np.uint64)[place]
        pattern, distinct = pd.factorize(keys)
        if len(distinct) > max(MOSTLY_UNLIKE * len(keys), MANY_PATTERNS):
            pattern = np.arange(len(keys))  # little is saved, and their answers are quicker to read
        first = first_rows(pattern)
        # Ties go by the key, so that the order of the rows does not matter.
        shares = responses.raw_scores[first] / responses.lengths[first] * 2**24
        order = np.argsort(shares.astype(np.uint64) << np.uint64(32) | keys[first] >> np.uint64(32))
        first, pattern = first[order], first_rows(order)[pattern]
        weights = np.bincount(pattern, responses.weights).astype(float)
        own = replace(responses.of_persons(first), weights=weights)
        vars(own).update(raw_scores=responses.raw_scores[first])
        return cls(own, pattern)

    @property
    def weights(self) -> Floats:
        assert self.responses.weights is not None
        return self.responses.weights

    @cached_property
    def sizes(self) -> Floats:
        """(patterns,): the numbers of persons."""
        return np.bincount(self.of_person).astype(float)
