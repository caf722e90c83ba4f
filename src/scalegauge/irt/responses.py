"""Answers as the estimator takes them, and the patterns into which persons fall."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.irt.parameters import Parameters
from scalegauge.irt.predictors import Predictors
from scalegauge.numerics.blocks import blocks
from scalegauge.numerics.groups import first_rows, group_sums, renumbered

MOSTLY_UNLIKE, MANY_PATTERNS = 0.9, 1_000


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
        context: Ints = np.zeros(len(levels), np.int64)
        for column in levels.T:
            context = renumbered(context * (int(column.max()) + 1) + column)[0]
        cell, used = renumbered(np.repeat(context * n_items, lengths) + item)
        return cls(used % n_items, used // n_items, levels[first_rows(context)]), cell.astype(np.int32)

    @cached_property
    def effects(self) -> Ints:
        """(cells, facets): places among the effects."""
        return self.levels[self.context]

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
        return self.of_persons(np.argsort(self.lengths, kind="stable")[-40:])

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

    def sums(self, values: Floats | Ints | Mask) -> Floats:
        """(persons,): the sum of a value of each answer."""
        return np.add.reduceat(values, self.starts[:-1], dtype=float)

    def under(self, effect: int) -> Mask:
        """(answers,): those given at this facet level."""
        return (self.cells.effects == effect).any(axis=1)[self.cell]

    def locations(self, thetas: Floats, shifts: Floats) -> Floats:
        """(answers,): the person's theta less the cell's shift."""
        locations = thetas.repeat(self.lengths)
        return locations - shifts.take(self.cell) if self.cells.levels.size else locations

    def between(self, persons: slice) -> "Responses":
        """Consecutive persons, without a copy."""
        if persons.stop - persons.start >= self.n_persons:
            return self
        starts = self.starts[persons.start : persons.stop + 1]
        return self._part(persons, slice(starts[0], starts[-1]), starts - starts[0])

    def of_persons(self, persons: Ints) -> "Responses":
        starts = np.concatenate([[0], np.cumsum(self.lengths[persons])])
        answers = np.repeat(self.starts[persons] - starts[:-1], self.lengths[persons]) + np.arange(starts[-1])
        return self._part(persons, answers, starts)

    def where(self, answers: Mask) -> tuple["Responses", Ints]:
        """These answers only, and the persons who still have one."""
        lengths = self.sums(answers).astype(int)
        persons = np.flatnonzero(lengths)
        return self._part(persons, answers, np.concatenate([[0], np.cumsum(lengths[persons])])), persons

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

    def _part(self, persons: slice | Ints, answers: slice | Ints | Mask, starts: Ints) -> "Responses":
        weights = None if self.weights is None else self.weights[persons]
        return Responses(starts, self.cell[answers], self.score[answers], self.cells, self.predictors[persons], weights)

    def in_blocks(self) -> list[tuple[slice, "Responses"]]:
        """Blocks of persons whose answers fit the cache."""
        return [(persons, self.between(persons)) for persons in blocks(4 * self.lengths)]

    def category_counts(self, n_categories: int, weighted: bool = True) -> Floats:
        """(cells, categories)"""
        counts = np.zeros(len(self.cells.item) * n_categories)
        for _, part in self.in_blocks():
            weights = np.repeat(part.weights, part.lengths) if weighted and part.weights is not None else None
            counts += np.bincount(part.cell * n_categories + part.score, weights, len(counts))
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
        keys, shares = np.empty(responses.n_persons, np.uint64), responses.raw_scores / responses.lengths
        for persons, part in responses.in_blocks():
            keys[persons] = np.add.reduceat(codes.take(part.cell * n_categories + part.score), part.starts[:-1])
        for place in (responses.predictors.kinds(), apart):
            if place is not None and place.any():
                keys += rng.integers(2**64, size=place.max() + 1, dtype=np.uint64)[place]
        _, first, pattern = np.unique(keys, return_index=True, return_inverse=True)
        if len(first) > max(
            MOSTLY_UNLIKE * len(keys), MANY_PATTERNS
        ):  # little is saved, and their answers are quicker to read
            first = np.argsort(keys, kind="stable")
            pattern = np.argsort(first)
        order = np.argsort(shares[first], kind="stable")
        first, pattern = first[order], np.argsort(order)[pattern]
        weights = np.bincount(pattern, responses.weights).astype(float)
        return cls(replace(responses.of_persons(first), weights=weights), pattern)

    @property
    def weights(self) -> Floats:
        assert self.responses.weights is not None
        return self.responses.weights
