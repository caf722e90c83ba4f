"""How the rows are grouped and weighted: the levels, the scores that can be made, and the analysis of variance."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from scalegauge.arrays import Floats, Ints
from scalegauge.composite.coefficients import BETWEEN, SUM, WITHIN, Score, lai_scores, ratio
from scalegauge.numerics.groups import group_sums
from scalegauge.numerics.inverses import inverse


@dataclass(frozen=True)
class Contrasts:
    """Classes of nearly independent contrasts of the rows.

    Attributes:
        df: (classes,)
        mixes: (classes, levels): a contrast's covariance as a combination of the levels' matrices.
    """

    df: Floats
    mixes: Floats


@dataclass(frozen=True)
class Anova(Contrasts):
    """The sum score's analysis of variance, with one class of contrasts, or mean square, for each level.

    Attributes:
        leverage: (units, levels): each independent unit's share of the information on each mean square.
        lost: (levels,): the share of each mean square that ML loses to estimating the mean.
        design_effect: The factor by which unequal sampling weights inflate a variance.
    """

    leverage: Floats
    lost: Floats
    design_effect: float = 1.0

    @cached_property
    def to_and_from_squares(self) -> tuple[Floats, Floats]:
        """From a `Variances.stack()` to each level's total and error mean square, and back."""
        forward = np.zeros((2, len(self.df), 2, len(self.df)))
        forward[0, :, 1], forward[1, :, 0], forward[1, :, 1] = self.mixes, -self.mixes, self.mixes
        return (square := forward.reshape(2 * len(self.df), -1)), inverse(square)


def scaled_within(weights: Floats, group: Ints) -> tuple[Floats, Floats]:
    """Each group's mean weight, and its members' weights scaled to sum to its effective size.

    That scaling leaves the variances unbiased when the weights carry no information.
    """
    totals = np.bincount(group, weights)
    return totals / np.bincount(group), weights * (totals / np.bincount(group, weights**2))[group]


def varies_within(values: Floats, group: Ints) -> bool:
    """Two rows of some group have different values. NaN is no value."""
    for rows in (slice(200), slice(None)):  # the first rows nearly always settle it
        given = ~np.isnan(values[rows])
        own, codes = values[rows][given], group[rows][given]
        some = np.empty(codes.max(initial=0) + 1)
        some[codes] = own
        if (some[codes] != own).any():
            return True
    return False


class Layout:
    """Independent rows. The other layouts group them, by `codes` that run from 0 with none empty.

    Attributes:
        weights: For each level, the weights of its units, given the unit above.
        split: For three levels, (3, 2): roughly how the matrices of the same rows at two levels divide among them.
    """

    levels: tuple[str, ...] = ("all",)
    codes: tuple[Ints, ...] = ()
    split: Floats

    def __init__(self, n_rows: int, weights: Floats | None = None) -> None:
        self.n_rows, self.sampling_weights = n_rows, weights
        self.counts = [np.bincount(codes) for codes in self.codes]
        self.weights: list[Floats] = [np.ones(size) for size in (*map(len, self.counts), n_rows)]
        if weights is not None:
            self.weights = self._by_level(weights / weights.mean())

    def _by_level(self, weights: Floats) -> list[Floats]:
        return [weights]

    @property
    def unit_weights(self) -> Floats:
        """Of the independent units."""
        return self.weights[BETWEEN]

    @cached_property
    def row_weights(self) -> Floats:
        """How much each row counts in the likelihood."""
        weights = self.weights[WITHIN]
        for own, codes in zip(self.weights, self.codes if self.sampling_weights is not None else (), strict=False):
            weights = weights * own[codes]
        return weights

    @cached_property
    def sizes(self) -> list[Floats]:
        """For each grouping, its units' effective numbers of rows."""
        if self.sampling_weights is None:
            return [own.astype(float) for own in self.counts]
        return [group_sums(codes, self.weights[WITHIN]) for codes in self.codes]

    @cached_property
    def harmonic_size(self) -> float:
        return float(self.unit_weights.sum() / (self.unit_weights @ (1 / self.counts[BETWEEN]))) if self.codes else 1.0

    @cached_property
    def scores(self) -> list[Score]:
        return [SUM]

    def own_means(self, level: int = BETWEEN) -> Score:
        """The means of a grouping's units, each at its own size."""
        return lai_scores(self.counts[level])[1]

    def means(self, sums: Floats, level: int = BETWEEN) -> Floats:
        """The mean of each unit's sums that are not blank, with the sampling weights."""
        weights = (is_given := ~np.isnan(sums)) * (1.0 if self.sampling_weights is None else self.sampling_weights)
        return ratio(*(group_sums(self.codes[level], own) for own in (np.where(is_given, sums, 0) * weights, weights)))

    def score_columns(self, sums: Floats) -> dict[str, Floats]:
        """Each row's value of each score."""
        if not self.codes:
            return {"score": sums}
        means = self.means(sums)[self.codes[BETWEEN]]
        return {"score": sums, "cluster_mean": means, "centred": sums - means}

    def unit_contrasts(self, level: int) -> Contrasts:
        """One class for each unit of an outer level."""
        return Contrasts(self.unit_weights, np.column_stack([np.ones(len(self.sizes[level])), 1 / self.sizes[level]]))

    @property
    def within_df(self) -> float:
        return self.n_rows

    def anova(self, total: Floats) -> Anova:
        """`total` holds the sum score's variance at each level, which says how much each unit tells."""
        weights, total = self.unit_weights, np.append(np.maximum(total[:WITHIN], 0), max(total[WITHIN], 1e-12))
        mixes, df, shares = np.eye(len(total)), np.full(len(total), float(self.within_df)), []
        for level in range(len(self.codes)):
            contrasts = self.unit_contrasts(level)
            precisions = 1 / (contrasts.mixes @ total)
            information = contrasts.df * precisions**2
            shares.append(information / information.sum())
            mixes[level], df[level] = (
                shares[level] @ contrasts.mixes,
                (contrasts.df @ precisions) ** 2 / information.sum(),
            )
        design_effect = float(weights @ weights / weights.sum())
        df /= design_effect
        df[BETWEEN] -= 1
        leverage = self._leverage(shares)
        lost = np.eye(len(total))[BETWEEN] * (leverage[:, BETWEEN] @ leverage[:, BETWEEN])
        return Anova(df, mixes, leverage, lost, design_effect)

    def _leverage(self, shares: list[Floats]) -> Floats:
        return (self.unit_weights / self.unit_weights.sum())[:, None]


class Clusters(Layout):
    """Rows nested in clusters. With sampling weights, a cluster counts by the mean weight of its rows."""

    levels = ("between", "within")

    def __init__(self, cluster: Ints, weights: Floats | None = None) -> None:
        self.codes = (cluster,)
        super().__init__(len(cluster), weights)

    def _by_level(self, weights: Floats) -> list[Floats]:
        outer, inner = scaled_within(weights, self.codes[BETWEEN])
        return [outer / outer.mean(), inner]

    @cached_property
    def scores(self) -> list[Score]:
        return lai_scores(self.harmonic_size)

    @property
    def within_df(self) -> float:
        return float((self.sizes[BETWEEN] - 1).sum())

    def _leverage(self, shares: list[Floats]) -> Floats:
        within = self.unit_weights * (self.sizes[BETWEEN] - 1)
        return np.column_stack([*shares, within / within.sum()])
