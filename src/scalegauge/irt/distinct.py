"""The answers that occur in each pattern. In the Rasch family, its persons reach their common total in many ways."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from scalegauge.arrays import Floats, Ints
from scalegauge.irt.responses import Patterns, Responses
from scalegauge.irt.sheets import Sheet, sheet_of


class Occurring(NamedTuple):
    """The `answers` of some patterns, and where they lie `at` among these patterns' own.

    Each was given by a number of persons, `counts`, with their total in `weights`.
    """

    answers: Sheet
    at: Ints | slice
    counts: Floats
    weights: Floats


class Distinct:
    def __init__(self, responses: Responses, patterns: Patterns, n_categories: int, are_alike: bool) -> None:
        """`are_alike`: the persons of a pattern gave the very same answers."""
        self._patterns, self.are_alike = patterns, are_alike
        if are_alike:
            return
        own = patterns.responses
        kind: type[np.signedinteger] = np.int32 if len(responses.cell) * n_categories < 2**31 else np.int64
        firsts, counts = own.starts[patterns.of_person], np.zeros(len(own.cell) * n_categories)
        weights, self._keys = counts if responses.weights is None else counts.copy(), []
        for span, part in responses.in_blocks():
            keys = ((firsts[span] - part.starts[:-1]) * n_categories).astype(kind).repeat(part.lengths)
            keys += np.arange(0, len(keys) * n_categories, n_categories, dtype=kind)
            keys += part.score
            np.add.at(counts, keys, 1.0)
            if part.weights is not None:
                np.add.at(weights, keys, part.each(part.weights))
            self._keys.append((keys, part.starts[:-1]))
        self._size, self._used = len(counts), np.flatnonzero(counts > 0)
        self._place, self._counts, self._weights = self._used // n_categories, counts[self._used], weights[self._used]
        starts, score = np.searchsorted(self._place, own.starts), self._used - self._place * n_categories
        self._answers = replace(own, starts=starts, cell=own.cell[self._place], score=score.astype(own.score.dtype))

    def of(self, patterns: slice, sheet: Sheet | None = None) -> Occurring:
        """Of consecutive patterns, whose own `sheet` may be at hand."""
        if self.are_alike:
            sheet = sheet or sheet_of(self._patterns.responses, patterns)
            counts, weights = (sheet.each(own[patterns]) for own in (self._patterns.sizes, self._patterns.weights))
            return Occurring(sheet, slice(None), counts, weights)
        rows = slice(*self._answers.starts[[patterns.start, patterns.stop]])
        at = self._place[rows] - self._patterns.responses.starts[patterns.start]
        return Occurring(self._answers.between(patterns), at, self._counts[rows], self._weights[rows])

    def gathered(self, answers: Sheet, values: Floats) -> Floats:
        """What `by_person` needs of a value of each of these answers."""
        return answers.sums(values) if self.are_alike else values

    def by_person(self, gathered: Floats) -> Floats:
        """(2, persons): the sums of two values, from what was `gathered` (2, ...) over all the patterns."""
        if self.are_alike:
            return gathered.take(self._patterns.of_person, axis=1)
        table = np.zeros(self._size, complex)  # so that one look-up serves both
        table[self._used] = gathered[0] + 1j * gathered[1]
        sums = np.concatenate([np.add.reduceat(table.take(keys), starts) for keys, starts in self._keys])
        return np.array([sums.real, sums.imag])
