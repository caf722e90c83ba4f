"""Correlations between the sums of several scales at each level: as observed, and between their true scores."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from scalegauge.arrays import Floats, Ints
from scalegauge.composite.classical import fisher_limits
from scalegauge.composite.coefficients import Score, ratio
from scalegauge.composite.covariances import Linear
from scalegauge.composite.fitting import Point
from scalegauge.composite.layouts import Anova
from scalegauge.composite.uncertainty import influences
from scalegauge.inference.sandwich import small_sample_sandwich
from scalegauge.numerics.blocks import even_blocks

LEVELS = {"centred": "within", "middle_centred": "middle", "cluster_mean": "between"}


def by_level(scores: Sequence[Score]) -> dict[str, Score]:
    """The score that stands for each level, the innermost first."""
    named = {score.name: score for score in scores}
    return {level: named[name] for name, level in LEVELS.items() if name in named} or {"all": scores[0]}


@dataclass(frozen=True)
class Sums:
    """One score of several composites, whose `weights` are (composites, items); or its true score."""

    point: Point
    weights: Floats
    score: Score
    is_true: bool

    def covariances(self, is_true: bool) -> Floats:
        matrices = self.point.covariances.true if is_true else self.point.covariances.total
        return self.weights @ np.tensordot(self._shares(is_true), matrices, 1) @ self.weights.T

    def _shares(self, is_true: bool) -> Floats:
        return np.array(self.score.true if is_true else self.score.total, float)

    def correlations(self, first: Ints, second: Ints) -> tuple[Floats, Linear]:
        """Of these pairs, and the statistics that change as they do."""
        covariances = self.covariances(self.is_true)
        variances = covariances.diagonal() * (covariances.diagonal() > 1e-7 * self.covariances(False).diagonal())
        units = ratio(np.ones(len(variances)), np.sqrt(variances))
        values = covariances[first, second] * units[first] * units[second]
        left, right = (np.nan_to_num(self.weights * units[:, None])[own] for own in (first, second))
        halves = np.nan_to_num(values)[:, None] / 2
        slopes = left[:, :, None] * (right - halves * left)[:, None] - (halves * right)[:, :, None] * right[:, None]
        slopes = (slopes + slopes.swapaxes(1, 2))[:, None] / 2 * self._shares(self.is_true)[:, None, None]
        by_true, by_total = (slopes, 0 * slopes) if self.is_true else (0 * slopes, slopes)
        return values, Linear(self.point.covariances, by_true, by_total)


def correlations(sums: Sums, anova: Anova, confidence: float) -> Iterator[tuple[float, float, float, float]]:
    """For each pair in turn: the estimate, its robust standard error and its limits.

    A correlation of true scores is an observed one divided by the root of the reliabilities. So it is the observed one
    that is near normal in Fisher's z, and the limits are made there.
    """
    pairs, level = np.array(np.triu_indices(len(sums.weights), 1)), sums.score.true.index(1)
    level = level if sums.score.name != "centred" else -1
    reliabilities = ratio(sums.covariances(sums.is_true).diagonal(), sums.covariances(False).diagonal())
    for block in even_blocks(pairs.shape[1], sums.weights.shape[1] ** 2 // 8):
        values, linear = sums.correlations(*pairs[:, block])
        (found,) = influences(sums.point, [linear], anova.design_effect)
        vcov, df = small_sample_sandwich(found.by_unit, anova.leverage[:, [level]], found.model_vcov)
        kept = np.sqrt(np.clip(reliabilities[pairs[:, block]].prod(axis=0), 1e-12, 1))
        for value, se, own, share in zip(values, np.sqrt(vcov.diagonal()), df, kept, strict=True):
            limits = np.array(fisher_limits(value * share, se * share, own, confidence)) / share
            lower, upper = np.clip(limits, min(value, -1), max(value, 1))
            yield value, se if np.isfinite(value) else np.nan, lower, upper


def factor_groups(scales: Sequence[Sequence[Ints]], n_items: int) -> tuple[tuple[int, ...], ...]:
    """The items that share a factor in a joint model, from the items of each scale's own factors.

    Scales may overlap, so items go together if they do in every scale. An item that would be alone joins the one that
    is most like it.
    """
    roles = np.full((n_items, len(scales)), -1)
    for scale, factors in enumerate(scales):
        for factor, items in enumerate(factors):
            roles[items, scale] = factor
    likeness = ((roles[:, None] == roles) * 1 + ((roles[:, None] < 0) == (roles < 0)) * (roles >= 0) * len(scales)).sum(
        axis=2
    )
    group = np.unique(roles, axis=0, return_inverse=True)[1].ravel()
    for item in range(n_items):
        if np.count_nonzero(group == group[item]) == 1:
            group[item] = group[np.where(np.arange(n_items) == item, -1, likeness[item]).argmax()]
    return tuple(sorted(tuple(np.flatnonzero(group == own).tolist()) for own in np.unique(group)))
