"""The answers that occur in each pattern. In the Rasch family, its persons reach their common total in many ways."""

import numpy as np
from scipy import sparse

from scalegauge.arrays import Floats, Ints
from scalegauge.irt.responses import Patterns, Responses


class Distinct:
    """Each has a `cell` and a `score`, a number of persons in `counts`, and their total in `weights`."""

    def __init__(self, responses: Responses, patterns: Patterns, n_categories: int, are_alike: bool) -> None:
        """`are_alike`: the persons of a pattern gave the very same answers."""
        own, self._patterns = patterns.responses, patterns
        self._keys: Ints | None = None
        if are_alike:
            self.cell, self.score = own.cell, own.score
            self.counts = np.bincount(patterns.of_person).astype(float).repeat(own.lengths)
            self.weights = self.counts if responses.weights is None else patterns.weights.repeat(own.lengths)
            return
        kind: type[np.signedinteger] = np.int32 if len(responses.cell) * n_categories < 2**31 else np.int64
        firsts = (own.starts[patterns.of_person] - responses.starts[:-1]) * n_categories
        self._keys = np.arange(0, len(responses.cell) * n_categories, n_categories, dtype=kind)
        self._keys += firsts.astype(kind).repeat(responses.lengths)
        self._keys += responses.score
        shape = (responses.n_persons, len(own.cell) * n_categories)
        self._marks = sparse.csr_array((np.ones(len(self._keys)), self._keys, responses.starts.astype(kind)), shape)
        counts = self._marks.T @ np.ones(responses.n_persons)
        self._used = np.flatnonzero(counts)
        (self._place, self.score), self.counts = np.divmod(self._used, n_categories), counts[self._used]
        self.cell = own.cell[self._place]
        self.weights = self.counts if responses.weights is None else (self._marks.T @ responses.weights)[self._used]

    def of(self, patterns: slice) -> tuple[slice, Ints | slice]:
        """Which are those of consecutive patterns, and where they lie among these patterns' own answers."""
        first, last = self._patterns.responses.starts[[patterns.start, patterns.stop]]
        if self._keys is None:
            return slice(first, last), slice(None)
        rows = slice(*np.searchsorted(self._place, [first, last]))
        return rows, self._place[rows] - first

    def by_person(self, values: Floats) -> Floats:
        """(persons,): the sum of a value of each distinct answer."""
        if self._keys is None:
            return self._patterns.responses.sums(values)[self._patterns.of_person]
        return self._marks @ np.bincount(self._used, values, self._marks.shape[1])
