"""Reliability of designs that have not been run: other numbers of items, cluster sizes and ICCs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from scalegauge.arrays import Floats, Ints
from scalegauge.composite.coefficients import BETWEEN, WITHIN, Score, Size, Variances, lai_scores, mixed, ratio
from scalegauge.composite.covariances import Covariances, alpha_variances, sum_variances

MOST_ITEMS = 1000
ICCS = (0.05, 0.1, 0.2, 0.4, 0.6)


@dataclass(frozen=True)
class Components:
    """(levels,): the parts of the variance of a sum of `n_items` items.

    The `common` part, of which `true` is some or all, grows with the square of the number of items. The `unique` part
    grows with the number itself. Added items are taken to be like the average present one.
    """

    true: Floats
    common: Floats
    unique: Floats
    n_items: int

    @classmethod
    def of(cls, covariances: Covariances, weights: Floats) -> "Components":
        """At a saturated level the common part is the one that alpha counts."""
        variances, common = (
            covariances.variances(weights),
            covariances.clipped(sum_variances(covariances.common, weights)),
        )
        common = np.where(covariances.is_saturated, alpha_variances(covariances.total, weights).true, common)
        return cls(variances.true, common, variances.total - common, len(weights))

    @classmethod
    def assumed(cls, common: float, unique: float, n_items: int, iccs: tuple[float, float] | None) -> "Components":
        """`iccs` are the shares of the common and of the unique variance that lie between any clusters."""
        shares = np.array([iccs, np.subtract(1, iccs)]) if iccs else np.ones((1, 2))
        return cls(common * shares[:, 0], common * shares[:, 0], unique * shares[:, 1], n_items)

    def variances(self, n_items: Ints | float) -> Variances:
        """(levels, ...) for sums of `n_items` items, up to a factor that no coefficient depends on."""
        growth = np.asarray(n_items) / self.n_items
        unique = np.multiply.outer(self.unique, np.ones_like(growth))
        return Variances(np.multiply.outer(self.true, growth), np.multiply.outer(self.common, growth) + unique)

    def with_more_true(self, added: Floats) -> "Components":
        return replace(self, true=self.true + added, common=self.common + added)

    @property
    def icc(self) -> float:
        return float(ratio(self.common[BETWEEN], self.common.sum()))

    def with_icc(self, icc: float, scores: Sequence[Score]) -> "Components":
        """The same common variance, divided between the two levels in another way."""
        common, has_true_score = (
            self.common.sum() * np.array([icc, 1 - icc]),
            np.any([own.true for own in scores], axis=0),
        )
        share = np.where(self.common > 0, ratio(self.true, self.common), has_true_score)
        return replace(self, true=common * share, common=common)

    def size_needed(self, n_items: Ints | float, target: float) -> Floats:
        """The least cluster size at which the means reach `target`; NaN where none does."""
        variances = self.variances(n_items)
        room = variances.true[BETWEEN] / target - variances.total[BETWEEN]
        return np.maximum(np.ceil(ratio(variances.total[WITHIN], np.maximum(room, 0)) - 1e-9), 1)

    def items_needed(self, score: Score, target: float) -> int | None:
        room = mixed(score.true, self.true) / target - mixed(score.total, self.common)
        needed = np.ceil(self.n_items * ratio(mixed(score.total, self.unique), np.maximum(room, 0)) - 1e-9)
        return max(int(needed), 1) if needed < MOST_ITEMS else None

    def cheapest(self, target: float) -> tuple[int, int] | None:
        """The number of items, at least 2, and the cluster size that reach the target with the fewest answers."""
        n_items = np.arange(2, MOST_ITEMS + 1)
        sizes = self.size_needed(n_items, target)
        if np.isnan(sizes).all():
            return None
        best = np.nanargmin(sizes * n_items)
        return int(n_items[best]), int(sizes[best])

    def of_means(self, n_items: Ints | float, size: Size) -> Floats:
        return lai_scores(size)[1].reliability(self.variances(n_items))

    def by_size(self, scores: Sequence[Score], size: float) -> dict[str, Floats]:
        """The reliability of cluster means against their size, at the present ICC and at others."""
        sizes = np.unique(np.geomspace(1, max(100, 2 * size), 80).round())
        others = {icc: self.with_icc(icc, scores) for icc in ICCS if abs(icc - self.icc) > 0.2 * icc}
        iccs, lines = zip(*sorted(({self.icc: self} | others).items()), strict=True)
        return {
            "size": np.tile(sizes, len(lines)),
            "icc": np.repeat(iccs, len(sizes)),
            "reliability": np.concatenate([own.of_means(own.n_items, sizes) for own in lines]),
            "current": np.repeat([own is self for own in lines], len(sizes)),
        }


def fewest(reliability: Callable[[Ints], Floats], target: float) -> int | None:
    """The least number, up to a thousand, at which `reliability` reaches `target`."""
    is_reached = reliability(np.arange(1, 1001)) >= target
    return int(is_reached.argmax()) + 1 if is_reached.any() else None
