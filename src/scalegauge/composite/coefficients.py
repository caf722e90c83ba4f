"""Reliability coefficients as functions of the sum score's variances.

One formula serves the estimate, Monte Carlo and posterior draws, the bootstrap and planning: levels are on the first
axis of the variances, and any further axes are carried along.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from scalegauge.arrays import Floats, Ints

BETWEEN, WITHIN = 0, -1
Size = float | Floats | Ints


@dataclass(frozen=True)
class Variances:
    """(levels, ...): the sum score's variance at each level, and the part of it that counts as true score."""

    true: Floats
    total: Floats

    @classmethod
    def unstack(cls, stacked: Floats) -> "Variances":
        return cls(stacked[: len(stacked) // 2], stacked[len(stacked) // 2 :])

    def stack(self) -> Floats:
        return np.concatenate([self.true, self.total])

    def with_more_true(self, added: Floats) -> "Variances":
        return Variances(self.true + added, self.total + added)


Formula = Callable[[Variances], Floats]


def ratio(part: Floats, whole: Floats) -> Floats:
    """NaN, without a warning, where there is no whole."""
    return part / (whole if np.asarray(whole).all() else np.where(whole == 0, np.nan, whole))


def mixed(shares: Sequence[Size], by_level: Floats) -> Floats:
    """The levels' values, each times its share. A share may be an array, such as one for each cluster size."""
    if by_level.ndim < 3 and np.ndarray not in map(type, shares):
        return np.dot(np.array(shares, float), by_level)
    return np.asarray(sum(share * own for share, own in zip(shares, by_level, strict=True)))


@dataclass(frozen=True)
class Score:
    """A score that is made from the sums.

    Attributes:
        suffix: What the names of its coefficients end in.
        true: For each level, whether the score's true score lies there.
        total: The share of each level's variance that the score keeps.
    """

    name: str
    suffix: str
    true: tuple[int, ...]
    total: tuple[Size, ...]

    def reliability(self, variances: Variances) -> Floats:
        return ratio(mixed(self.true, variances.true), mixed(self.total, variances.total))

    def icc(self, variances: Variances) -> Floats:
        """The reliability, were the items without error of their own. For cluster means it is ICC(2)."""
        return ratio(mixed(self.true, variances.total), mixed(self.total, variances.total))


SUM = Score("sum", "", (1,), (1,))


def lai_scores(size: Size) -> list[Score]:
    """The three scores of two-level data (Lai, 2021). A mean of `size` members keeps that share of the within part."""
    return [
        Score("sum", "_2l", (1, 1), (1, 1)),
        Score("cluster_mean", "_b", (1, 0), (1, 1 / size)),
        Score("centred", "_w", (0, 1), (0, 1)),
    ]


def reliabilities(prefix: str, scores: Sequence[Score]) -> dict[str, Formula]:
    return {prefix + score.suffix: score.reliability for score in scores}


def level_share(variances: Variances, level: int = BETWEEN) -> Floats:
    """For the outermost level it is ICC(1)."""
    return ratio(variances.total[level], variances.total.sum(axis=0))


def latent_between(variances: Variances) -> Floats:
    """Geldhof's between coefficient: the reliability that means of infinitely many members would have."""
    true = np.maximum(variances.true[BETWEEN], 0)
    # A drawn variance may be negative; a share of it would then come out on the wrong side.
    return np.where(
        variances.total[BETWEEN] > 0, ratio(variances.true[BETWEEN], variances.total[BETWEEN]), np.sign(true)
    )


def latent_icc(variances: Variances) -> Floats:
    """The share of the factor's variance that lies at the outermost level."""
    return ratio(variances.true[BETWEEN], variances.true[BETWEEN] + np.maximum(variances.true[1:].sum(axis=0), 0))
