"""The layouts with three levels: persons crossed with occasions, and clusters nested in larger ones."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from scalegauge.arrays import Floats, Ints
from scalegauge.composite.coefficients import WITHIN, Score
from scalegauge.composite.layouts import Anova, Clusters, Contrasts, Layout, scaled_within
from scalegauge.numerics.groups import group_sums

OUTER, MIDDLE = PERSON, OCCASION = range(2)


def tally(rows: Ints, columns: Ints, shape: tuple[int, int], values: Floats | None = None) -> csr_array:
    """How often each pair of codes occurs, or the sum of its `values`."""
    return csr_array((np.ones(len(rows)) if values is None else values, (rows, columns)), shape=shape)


class ThreeLevels(Layout):
    """Each row has an outer unit (a person) and a middle unit (an occasion). `clusters` has them at two levels."""

    clusters: Clusters

    def __init__(self, outer: Ints, middle: Ints, weights: Floats | None) -> None:
        self.codes, self.shape = (outer, middle), (int(outer.max()) + 1, int(middle.max()) + 1)
        self.cells = tally(outer, middle, self.shape)
        super().__init__(len(outer), weights)

    @cached_property
    def _squared_counts(self) -> tuple[Floats, Floats]:
        squares = self.cells.power(2)
        return squares.sum(axis=1), squares.sum(axis=0)

    def surviving_share(self, level: int = OUTER) -> float:
        """q: the share of the other level's variance that remains in the differences between this level's means."""
        shares = self.weights[level] / self.weights[level].sum()
        own = self._squared_counts[level] / self.counts[level] ** 2.0
        totals = np.bincount(self.codes[1 - level], (shares / self.counts[level])[self.codes[level]])
        return max(float(shares @ own - (totals @ totals - shares**2 @ own) / max(1 - shares @ shares, 1e-12)), 0.0)

    @cached_property
    def _outer_mean(self) -> Score:
        return Score("cluster_mean", "_b", (1, 0, 0), (1, self.surviving_share(), 1 / self.harmonic_size))

    def contrasts(self, answered: float) -> Contrasts:
        """For rows in which a share of the items is `answered`. Classes that differ by less than half are merged."""
        outer, middle = self.unit_contrasts(OUTER), self.unit_contrasts(MIDDLE)
        df = np.concatenate([outer.df, middle.df, [max(self.within_df, 1) * answered**2]])
        mixes = np.concatenate([np.concatenate([outer.mixes, middle.mixes]) / [1, 1, answered], [[0, 0, 1]]])
        steps = np.round(2 * np.log(mixes + 1e-4)).astype(int) + 32
        _, kind = np.unique(steps @ [1, 64, 64**2], return_inverse=True)
        totals = np.stack([group_sums(kind, df * mix) for mix in (1, *mixes.T)], axis=1)
        totals = totals[totals[:, 0] > 0]
        return Contrasts(totals[:, 0], totals[:, 1:] / totals[:, :1])

    @cached_property
    def _narrowest(self) -> Floats:
        """The mixes of the outer and the middle unit whose mean has the least sampling error, in units of that."""
        mixes = [self.unit_contrasts(level).mixes for level in (OUTER, MIDDLE)]
        return np.array([own[own[:, WITHIN].argmin()] / own[:, WITHIN].min() for own in mixes])

    def is_degenerate(self, matrices: Floats, basis: Floats) -> bool:
        """W, which `basis` whitens, is all but singular; or negative variance all but cancels a mean's error."""
        margins = np.linalg.eigvalsh(basis.T @ np.einsum("kl,lab->kab", self._narrowest, matrices) @ basis)
        return bool(np.abs(basis).max() > 3e4 or margins.min() < 1e-2)


class Crossing(ThreeLevels):
    """Persons share occasions, and may have several rows at one. A sampling weight is the person's.

    Args:
        times: Where each row lies in each column of the occasion, or the reason why that is not known.
    """

    levels = ("person", "occasion", "within")
    split = np.array([[1, 0], [0, 0.05], [0, 0.95]])

    def __init__(
        self, person: Ints, occasion: Ints, weights: Floats | None = None, times: Sequence[Floats] | str = ""
    ) -> None:
        self.clusters, self.times = Clusters(person, weights), times
        super().__init__(person, occasion, weights)

    def _by_level(self, weights: Floats) -> list[Floats]:
        """The persons' weights sum to their effective number, so that an occasion's mean has its true error."""
        own = self.clusters.unit_weights
        return [own / np.mean(own**2), np.ones(self.shape[OCCASION]), np.ones(self.n_rows)]

    @cached_property
    def sizes(self) -> list[Floats]:
        return [self.counts[PERSON] * 1.0, group_sums(self.codes[OCCASION], self.row_weights)]

    @cached_property
    def scores(self) -> list[Score]:
        return [
            Score("sum", "_2l", (1, 1, 1), (1, 1, 1)),
            self._outer_mean,
            Score("centred", "_w", (0, 1, 1), (0, 1, 1)),
        ]

    def own_means(self, level: int = PERSON) -> Score:
        return replace(self._outer_mean, total=(1, self._outer_mean.total[OCCASION], 1 / self.counts[PERSON]))

    @property
    def n_alone(self) -> int:
        """The rows whose occasion no other person shares."""
        return int(self.counts[OCCASION][np.bincount(self.cells.indices) == 1].sum())

    @property
    def within_df(self) -> float:
        return float(self.unit_weights @ (self.counts[PERSON] - 1)) - self.shape[OCCASION] + 1

    @cached_property
    def _confounded(self) -> list[float]:
        """The other level's effects act as noise only so far as they are neither shared nor told by other rows."""
        return [
            self.surviving_share(level) / np.mean(1 / self.counts[level]) * self.shape[1 - level] / self.n_rows
            for level in (PERSON, OCCASION)
        ]

    def unit_contrasts(self, level: int) -> Contrasts:
        mixes = np.ones((self.shape[level], 3))
        mixes[:, 1 - level], mixes[:, WITHIN] = self._confounded[level] / self.sizes[level], 1 / self.sizes[level]
        return Contrasts(self.weights[level], mixes)

    def _leverage(self, shares: list[Floats]) -> Floats:
        """The units are the persons, then the occasions."""
        n_persons, leverage = self.shape[PERSON], np.zeros((sum(self.shape), 3))
        leverage[:n_persons, PERSON], leverage[n_persons:, OCCASION] = shares
        within = self.unit_weights * (self.counts[PERSON] - 1)
        leverage[:n_persons, WITHIN] = within / within.sum()
        return leverage

    def anova(self, total: Floats) -> Anova:
        # Persons and occasions pay for the one grand mean together, each by its part in that mean's variance.
        anova = super().anova(total)
        lost = (anova.leverage**2).sum(axis=0) * [1, 1, 0]
        parts = lost * (anova.mixes @ np.maximum(total, [0, 0, 1e-12]))
        return replace(anova, df=anova.df - [0, 1, 0], lost=lost * parts / parts.sum())


class Nesting(ThreeLevels):
    """Each middle unit lies in one outer unit. Weights are scaled within each, as at two levels."""

    levels = ("outer", "middle", "within")
    split = np.array([[0.5, 0], [0.5, 0], [0, 1]])

    def __init__(self, outer: Ints, middle: Ints, weights: Floats | None = None) -> None:
        self.clusters, self.parent = Clusters(middle, weights), np.empty(middle.max() + 1, int)
        self.parent[middle] = outer
        super().__init__(outer, middle, weights)
        self.n_children = np.bincount(self.parent, self.weights[MIDDLE])

    def _by_level(self, weights: Floats) -> list[Floats]:
        outer, middle = scaled_within(self.clusters.unit_weights, self.parent)
        return [outer / outer.mean(), middle, self.clusters.weights[WITHIN]]

    @cached_property
    def sizes(self) -> list[Floats]:
        (middle,) = self.clusters.sizes
        return [group_sums(self.parent, self.weights[MIDDLE] * middle), middle]

    @cached_property
    def scores(self) -> list[Score]:
        # A middle unit that is alone in its outer one has no deviation, and one of two keeps half of its variance.
        centred = float(np.average(1 / self.counts[MIDDLE], weights=self.unit_contrasts(MIDDLE).df))
        return [
            Score("sum", "_3l", (1, 1, 1), (1, 1, 1)),
            self._outer_mean,
            Score("middle_mean", "_middle", (1, 1, 0), (1, 1, 1 / self.clusters.harmonic_size)),
            Score("middle_centred", "_middle_centred", (0, 1, 0), (0, 1, centred)),
            Score("centred", "_w", (0, 0, 1), (0, 0, 1)),
        ]

    def own_means(self, level: int = OUTER) -> Score:
        counts = self.counts[level]
        if level == MIDDLE:
            return replace(self.scores[2], total=(1, 1, 1 / counts))
        return replace(self._outer_mean, total=(1, self._squared_counts[OUTER] / counts**2, 1 / counts))

    def score_columns(self, sums: Floats) -> dict[str, Floats]:
        (outer, middle), means = self.codes, self.means(sums, MIDDLE)
        # Each middle unit counts once in its outer unit's centre, so that the centred means sum to zero.
        centres = Clusters(self.parent, self.clusters.unit_weights).means(means)
        own = {"middle_mean": means[middle], "middle_centred": means[middle] - centres[outer]}
        return {"score": sums, "cluster_mean": self.means(sums)[outer], **own, "centred": sums - means[middle]}

    @property
    def within_df(self) -> float:
        return float(self.unit_weights @ (self.sizes[OUTER] - self.n_children))

    def unit_contrasts(self, level: int) -> Contrasts:
        ones, errors = np.ones(self.shape[level]), 1 / self.sizes[level]
        if level == OUTER:
            return Contrasts(self.unit_weights, np.column_stack([ones, 1 / self.n_children, errors]))
        kept = (self.unit_weights * (1 - 1 / self.n_children))[self.parent] * self.weights[MIDDLE]
        return Contrasts(np.maximum(kept, 0), np.column_stack([0 * ones, ones, errors]))

    def _leverage(self, shares: list[Floats]) -> Floats:
        within = self.unit_weights * (self.sizes[OUTER] - self.n_children) / self.within_df
        return np.column_stack([shares[OUTER], np.bincount(self.parent, shares[MIDDLE]), within])
