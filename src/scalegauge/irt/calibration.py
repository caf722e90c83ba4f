"""A calibration: all that it takes to put new answers on the same scale."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from scalegauge.arrays import Floats, Ints
from scalegauge.irt.parameters import Parameters


@dataclass(frozen=True)
class Facet:
    """Its levels sum to zero, unless one is the `reference` or they were anchored."""

    name: str
    levels: tuple[str, ...]
    reference: str | None = None


@dataclass(frozen=True, kw_only=True)
class Coding:
    """How a table's cells become scores, facet levels and covariates."""

    items: tuple[str, ...]
    lowest: Floats  # (items,): the answer that scores 0, after any reversal
    reversed: Mapping[str, float]  # item -> the number from which its answers are subtracted
    levels: Sequence[str] = ()
    missing_codes: Sequence[str | float] = ()
    person: str | None = None
    long: Sequence[str] = ()
    facets: tuple[Facet, ...] = ()
    covariates: Mapping[str, Sequence[str] | None] = field(default_factory=dict)  # column -> its levels, if it has any
    terms: tuple[str, ...] = ()
    centres: Floats = field(default_factory=lambda: np.empty(0))  # (terms,)

    @cached_property
    def effect_places(self) -> list[Ints]:
        """For each facet, the places of its levels among the effects."""
        edges = np.cumsum([0, *(len(facet.levels) for facet in self.facets)])
        return list(map(np.arange, edges[:-1], edges[1:]))

    @cached_property
    def effect_names(self) -> list[tuple[str, str]]:
        return [(facet.name, level) for facet in self.facets for level in facet.levels]

    def codes(self, item: Ints, score: Ints) -> Ints:
        """The answers, as the file has them, that earn these scores."""
        turning = np.array([self.reversed.get(name, np.nan) for name in self.items])[item]
        answers = self.lowest[item] + score
        return np.where(np.isnan(turning), answers, turning - answers).round().astype(int)


@dataclass(frozen=True, kw_only=True)
class Calibration:
    """The parameters, their precision, and the coding.

    Attributes:
        errors: (flat vector,): standard errors; 0 for what was not estimated.
        covered: The places in the flat vector that `covariance` is of: all that were estimated, unless too many.
        rescale: The reported value of 0 logits, and the points for each logit.
    """

    coding: Coding
    parameters: Parameters
    errors: Floats
    covered: Ints
    covariance: Floats
    subscales: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    rescale: tuple[float, float] | None = None

    def subscale_items(self, name: str) -> Ints:
        return np.flatnonzero(np.isin(self.coding.items, self.subscales[name]))
