"""The first stage of the analysis: the thresholds and all polychoric correlations that some cross-tables give."""

import numpy as np
from scipy.special import ndtr

from scalegauge.arrays import Floats, Mask
from scalegauge.composite.coefficients import WITHIN
from scalegauge.composite.ordinal.crosstabs import Crosstabs
from scalegauge.composite.ordinal.polychoric import Margins, Polychorics


class Correlations:
    """`vector` holds the estimates: the shares below each item's cuts, then the correlations.

    Args:
        tables: As `Crosstabs.counts` gives them.
        expected: What missing answers add to them.
        start: Correlations to start from.
    """

    def __init__(
        self, crosstabs: Crosstabs, tables: Floats, expected: Floats | float = 0.0, start: Floats | None = None
    ) -> None:
        self.crosstabs, self.tables, completed = crosstabs, tables, tables + expected
        self._is_margin = crosstabs.first == crosstabs.second
        self.margins = Margins(completed[WITHIN, self._is_margin].diagonal(0, 1, 2))
        self.is_estimated = np.ones(tables.shape[:2], bool)
        self.is_estimated[WITHIN] = ~self._is_margin
        self._kind, pair = np.nonzero(self.is_estimated)
        self.first, self.second = crosstabs.first[pair], crosstabs.second[pair]
        seen = tables[self.is_estimated]
        is_ordered = _lacks_concordance(seen) | _lacks_concordance(seen[:, ::-1])
        self.polychorics = Polychorics(
            completed[self.is_estimated], is_ordered, self.margins, self.first, self.second, start
        )
        self.vector = np.append(ndtr(self.margins.thresholds), self.polychorics.correlations)

    @property
    def information(self) -> Floats:
        """(correlations,): what the answers that were given say of each."""
        answered = self.tables[self.is_estimated].sum(axis=(1, 2)) / np.maximum(self.polychorics.totals, 1e-300)
        return np.maximum(self.polychorics.information * answered, 1e-12)

    def split(self, vectors: Floats) -> tuple[Floats, Floats]:
        """The parts (..., items, cuts) and (..., correlations) of `vectors`, laid out as `vector` is."""
        size = self.margins.thresholds.size
        return vectors[..., :size].reshape(*vectors.shape[:-1], self.crosstabs.n_items, -1), vectors[..., size:]

    def as_matrices(self, values: Floats | Mask, diagonal: float) -> Floats:
        """(kinds, items, items), from one value for each polychoric correlation."""
        matrices = np.full((self.crosstabs.n_levels, self.crosstabs.n_items, self.crosstabs.n_items), diagonal)
        matrices[self._kind, self.first, self.second] = matrices[self._kind, self.second, self.first] = values
        return matrices

    def from_matrices(self, matrices: Floats) -> Floats:
        """The reverse of `as_matrices`, for (..., kinds, items, items)."""
        return matrices[..., self._kind, self.first, self.second]

    def by_cells(self, slopes: Floats) -> Floats:
        """The derivatives by the tables' counts of k functions with derivatives `slopes` (k, :) by `vector`."""
        by_shares, by_correlations = self.split(slopes)
        values = np.zeros((len(slopes), *self.tables.shape))
        values[:, self.is_estimated], through_correlations = self.polychorics.effects(by_correlations)
        answers = self.margins.answer_effects(by_shares + through_correlations)
        values[:, WITHIN, self._is_margin] = answers[..., None] * np.eye(answers.shape[-1])
        return values


def _lacks_concordance(tables: Floats) -> Mask:
    """No observation lies above another on both items."""
    seen = tables > 0
    below = np.logical_or.accumulate(np.logical_or.accumulate(seen, axis=1), axis=2)
    return np.count_nonzero(seen[:, 1:, 1:] & below[:, :-1, :-1], axis=(1, 2)) == 0
