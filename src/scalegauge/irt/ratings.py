"""A rating is one person's answers at one level of a facet, or at one combination of the levels of several."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from scalegauge.arrays import Floats, Ints
from scalegauge.irt.responses import Responses
from scalegauge.numerics.groups import combined_codes, group_sums


@dataclass(frozen=True)
class Ratings:
    """Attributes:

    responses: The answers, with each rating in the place of a person.
    person: (ratings,), in order.
    order: Where these answers lie among the persons' own.
    """

    responses: Responses
    person: Ints
    order: Ints | slice

    @classmethod
    def of(cls, responses: Responses, facets: Sequence[int]) -> "Ratings":
        cells = responses.cells
        level = combined_codes(cells.levels[:, facets].T, len(cells.levels))[cells.context]
        keys = responses.person.astype(np.int64) * len(cells.levels) + level.take(responses.cell)
        order = np.argsort(keys, kind="stable") if (np.diff(level) < 0).any() else slice(None)
        starts = np.flatnonzero(np.concatenate([[True], np.diff(keys[order]) != 0, [True]]))
        person = responses.person[starts[:-1]]
        weights = None if responses.weights is None else responses.weights[person]
        answers = responses.cell[order], responses.score[order]
        return cls(Responses(starts, *answers, cells, responses.predictors[person], weights), person, order)

    def sums(self, values: Floats) -> Floats:
        """(ratings,), from a value for each of the persons' answers."""
        return self.responses.sums(values[self.order])

    def totals(self, values: Floats) -> Floats:
        """(ratings,): the sum of a value over all ratings of the same person."""
        return group_sums(self.person, values)[self.person]

    def levels(self, facet: int) -> Ints:
        """(ratings,): places among the effects, for a facet that defines the ratings."""
        return self.responses.cells.effects[self.responses.cell[self.responses.starts[:-1]], facet]
