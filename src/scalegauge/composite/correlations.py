"""Correlations between the sums of several scales at each level: as observed, and between their true scores."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np

from scalegauge.arrays import Floats, Ints
from scalegauge.composite.classical import fisher_limits
from scalegauge.composite.coefficients import WITHIN, Score, ratio
from scalegauge.composite.covariances import Linear
from scalegauge.composite.fitting import Point
from scalegauge.composite.influence import Influence
from scalegauge.composite.layouts import Anova
from scalegauge.composite.targets import Source, of_answers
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
    """One score of several composites, whose `weights` are (composites, items); or its true score.

    Attributes:
        factors: A fit whose `source` serves only to say what is error. All else that `point` has is then true score,
            since items that also measure another scale would inflate the factors' own correlations.
        carried_over: The share of the true covariances within that is taken out of those between.
    """

    point: Point
    weights: Floats
    score: Score
    is_true: bool = False
    factors: Point | None = None
    source: Source = of_answers
    carried_over: float = 0.0

    @property
    def _shares(self) -> Floats:
        shares = np.array(self.score.true if self.is_true else self.score.total, float)
        shares[WITHIN] -= self.carried_over * (self.score.name == "cluster_mean")
        return shares

    @property
    def _is_modelled(self) -> bool:
        return self.is_true and not self.factors

    def _of_sums(self, matrices: Floats) -> Floats:
        return self.weights @ np.tensordot(self._shares, matrices, 1) @ self.weights.T

    def _of_items(self, slopes: Floats) -> Floats:
        """From gradients by the sums' covariances to those by the items', at each level."""
        return (self.weights.T @ slopes @ self.weights)[:, None] * self._shares[:, None, None]

    @cached_property
    def _errors(self) -> Floats | float:
        return self._of_sums(self.source(self.factors).errors) if self.factors else 0.0

    @cached_property
    def covariances(self) -> Floats:
        own = self.point.covariances
        return self._of_sums(own.true if self._is_modelled else own.total) - self._errors

    @cached_property
    def reliabilities(self) -> Floats:
        return ratio(self.covariances.diagonal(), Sums(self.point, self.weights, self.score).covariances.diagonal())

    @cached_property
    def _units(self) -> Floats:
        return ratio(np.ones(len(self.weights)), np.sqrt(self.covariances.diagonal() * (self.reliabilities > 1e-7)))

    @cached_property
    def correlations(self) -> Floats:
        return self.covariances * np.outer(self._units, self._units)

    def _slopes(self, first: Ints, second: Ints) -> Floats:
        """(pairs, composites, composites): the gradients of these correlations by the sums' covariances."""
        left, right = (np.diag(np.nan_to_num(self._units))[own] for own in (first, second))
        halves = np.nan_to_num(self.correlations[first, second])[:, None] / 2
        slopes = left[:, :, None] * (right - halves * left)[:, None] - (halves * right)[:, :, None] * right[:, None]
        return (slopes + slopes.swapaxes(1, 2)) / 2

    def influences(self, design_effect: float) -> Iterator[Influence]:
        """On the correlations of all pairs, a block at a time."""
        pairs, unit = np.array(np.triu_indices(len(self.weights), 1)), np.eye(len(self.weights))
        if self.factors:
            rows, columns = np.nonzero(np.triu((np.abs(self._errors) > 1e-9) + unit))
            cells = unit[rows, :, None] * unit[columns, None]
            by_items = self._of_items(np.maximum(cells, cells.swapaxes(1, 2)))
            (of_errors,) = influences(self.factors, [Linear(self.source(self.factors), by_items, -by_items)], 1)
        for block in even_blocks(pairs.shape[1], self.weights.shape[1] ** 2 // 8):
            by_items = self._of_items(slopes := self._slopes(*pairs[:, block]))
            parts = (by_items, 0 * by_items) if self._is_modelled else (0 * by_items, by_items)
            (found,) = influences(self.point, [Linear(self.point.covariances, *parts)], design_effect)
            if self.factors:
                found = replace(found, by_unit=found.by_unit + of_errors.by_unit @ slopes[:, rows, columns].T)
            yield found


def correlations(sums: Sums, anova: Anova, confidence: float) -> Iterator[tuple[float, float, float, float]]:
    """For each pair in turn: the estimate, its robust standard error and its limits.

    A correlation of true scores is an observed one divided by the root of the reliabilities. So it is the observed one
    that is near normal in Fisher's z, and the limits are made there.
    """
    pairs = combinations(range(len(sums.weights)), 2)
    level = sums.score.true.index(1) if sums.score.name != "centred" else -1
    for found in sums.influences(anova.design_effect):
        vcov, df = small_sample_sandwich(found.by_unit, anova.leverage[:, [level]], found.model_vcov)
        for se, own, pair in zip(np.sqrt(vcov.diagonal()), df, pairs, strict=False):
            value, share = sums.correlations[pair], np.sqrt(np.clip(sums.reliabilities[list(pair)].prod(), 1e-12, 1))
            limits = np.array(fisher_limits(value * share, se * share, own, confidence)) / share
            value = np.clip(value, -1, 1) if sums.factors or sums.point.structure.bounded else value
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
