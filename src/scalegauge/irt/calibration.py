"""A calibration: all that it takes to put new answers on the same scale."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.irt import blanks, categories
from scalegauge.irt.diagnostics.curves import mean_expected_score
from scalegauge.irt.estimator import Fit
from scalegauge.irt.halo import Halo
from scalegauge.irt.parameters import Parameters
from scalegauge.irt.predictors import Predictors
from scalegauge.irt.regrouping import Regrouping
from scalegauge.irt.scoring import inflated, score_table
from scalegauge.irt.source import Source

MOST_COVERED = 2_000  # parameters whose covariance a calibration holds


@dataclass(frozen=True)
class Facet:
    """Its levels sum to zero, unless one is the `reference` or they were anchored."""

    name: str
    levels: tuple[str, ...]
    reference: str | None = None


def term_columns(covariates: Mapping[str, Sequence[str] | None]) -> list[str]:
    """The column of each term. Groups have a term for each but the first."""
    return [name for name, levels in covariates.items() for _ in range(1 if levels is None else len(levels) - 1)]


@dataclass(frozen=True, kw_only=True)
class Coding:
    """How a table's cells become scores, facet levels and covariates."""

    items: tuple[str, ...]
    lowest: Floats  # (items,): the answer that the model counts as 0, after any reversal
    reversed: Mapping[str, float]  # the file's item -> the number from which its answers are subtracted
    unchosen: Mapping[str, Sequence[int]] = field(default_factory=dict)  # item -> see `margins`
    regrouping: Regrouping = field(default_factory=Regrouping)
    key: Mapping[str, Sequence[str]] = field(default_factory=dict)  # item -> its right answers
    recode: Mapping[str, str] = field(default_factory=dict)  # OLD or ITEM:OLD -> NEW
    levels: Sequence[str] = ()
    missing_codes: Sequence[str | float] = ()
    person: str | None = None
    long: Sequence[str] = ()
    facets: tuple[Facet, ...] = ()
    covariates: Mapping[str, Sequence[str] | None] = field(default_factory=dict)  # column -> its levels, if it has any
    terms: tuple[str, ...] = ()
    centres: Floats = field(default_factory=lambda: np.empty(0))  # (terms,)
    term_covariance: Floats | None = None  # (terms, terms), from which blanks are predicted
    spread_terms: tuple[int, ...] = ()  # the places of the terms that have an SD of their own

    @cached_property
    def margins(self) -> Ints:
        """(2, items): the categories at the bottom and at the top of each scale that nobody chose.

        The model gives them a probability of zero and runs between them, but raw scores count them.
        """
        return np.array([self.unchosen.get(item, (0, 0)) for item in self.items], int).T

    @cached_property
    def counted(self) -> Mask:
        """(items,): those that a total score counts."""
        return self.regrouping.counted(self.items)

    def turning(self, item: str) -> float | None:
        """For one of the model's items. A testlet is a sum of answers that are turned already."""
        whole = self.regrouping.unsplit(item)
        return None if whole in self.regrouping.testlets else self.reversed.get(whole)

    @cached_property
    def turnings(self) -> Floats:
        """(items,), with NaN for those that are not turned."""
        return np.array([self.turning(name) for name in self.items], float)

    @cached_property
    def effect_places(self) -> list[Ints]:
        """For each facet, the places of its levels among the effects."""
        edges = np.cumsum([0, *(len(facet.levels) for facet in self.facets)])
        return list(map(np.arange, edges[:-1], edges[1:]))

    @cached_property
    def effect_names(self) -> list[tuple[str, str]]:
        return [(facet.name, level) for facet in self.facets for level in facet.levels]

    def predictors(self, covariates: Floats, *factors: Ints) -> Predictors:
        """`covariates` (persons, terms) are centred, and may have blanks. With no columns, all stand at the centres."""
        known = covariates if covariates.shape[1] else np.zeros((len(covariates), len(self.terms)))
        return Predictors.of(blanks.filled(known, self.term_covariance), *factors, spread_terms=self.spread_terms)

    def of_items(self, items: Ints) -> "Coding":
        return replace(self, items=tuple(self.items[item] for item in items), lowest=self.lowest[items])

    def codes(self, item: Ints, score: Ints) -> Ints:
        """The answers, as the file has them, that earn these scores."""
        turning, answers = self.turnings[item], self.lowest[item] + score
        return np.where(np.isnan(turning), answers, turning - answers).round().astype(int)


@dataclass(frozen=True, kw_only=True)
class Calibration:
    """The parameters, their precision, and the coding.

    Attributes:
        errors: (flat vector,): standard errors; 0 for what was not estimated.
        covered: The places in the flat vector that `covariance` is of: all that were estimated, unless too many.
        rescale: The reported value of 0 logits, and the points for each logit.
        traits: The subscales' own calibrations, each of its items alone. `correlations` are of pairs of them.
        error_inflation: By how much equal slopes for testlets understate the ratio of error to true variance.
    """

    coding: Coding
    parameters: Parameters
    errors: Floats
    covered: Ints
    covariance: Floats
    subscales: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    rescale: tuple[float, float] | None = None
    source: Source = field(default_factory=Source)
    halo: Halo | None = None
    traits: Mapping[str, "Calibration"] = field(default_factory=dict)
    correlations: Mapping[tuple[str, str], float] = field(default_factory=dict)
    error_inflation: float = 1.0

    @classmethod
    def of(cls, fit: Fit, coding: Coding, **rest: Any) -> "Calibration":
        """The covariance leaves out the largest groups of parameters, until it is small enough to keep."""
        parameters = replace(fit.parameters, nesting=np.empty(0))
        places = parameters.places
        errors = fit.covariance.errors()[: places.size]
        groups = [np.append(places.steps, places.slopes), *(places.effects[own] for own in coding.effect_places)]
        kept = errors > 0
        for group in sorted(groups, key=lambda group: -kept[group].sum()):
            kept[group] &= kept.sum() <= MOST_COVERED
        covered = np.flatnonzero(kept)
        covariance = fit.covariance.among(covered)
        return cls(coding=coding, parameters=parameters, errors=errors, covered=covered, covariance=covariance, **rest)

    @property
    def trait_sd(self) -> float:
        """Without any halo."""
        return self.parameters.sd * (self.halo.share if self.halo else 1)

    @property
    def is_published(self) -> bool:
        """Such parameters come without errors. Any fit estimates something, if only its persons' mean."""
        return not self.errors.any()

    @property
    def mean_effects(self) -> Floats:
        """(facets,): the mean of each facet's levels."""
        return np.array([self.parameters.effects[places].mean() for places in self.coding.effect_places])

    @cached_property
    def max_scores(self) -> Ints:
        """(items,): the highest raw score on each one's answer scale."""
        return self.parameters.tops + self.coding.margins.sum(axis=0)

    def max_total(self, items: Ints | slice = np.s_[:]) -> int:
        """The highest raw score on these items."""
        return int((self.max_scores * self.coding.counted)[items].sum())

    def expected_total(self, items: Ints, thetas: Floats) -> tuple[Floats, Floats]:
        """The expected raw score on these items, with the facets at zero, and its Jacobian (thetas, flat vector)."""
        items = items[self.coding.counted[items]]
        totals, jacobian = categories.expected_total(self.parameters, items, thetas)
        return totals + self.coding.margins[0, items].sum(), jacobian

    def fair_averages(self, locations: Floats) -> Floats:
        """The mean answer that is expected over all items, on the file's scale after any reversal."""
        return mean_expected_score(self.parameters, locations) + self.coding.lowest.mean()

    def scaled(self, estimates: Floats, errors: Floats) -> dict[str, Floats]:
        """Estimates in logits, and beside them on the reporting scale if there is one."""
        found = {"estimate": estimates, "se": errors}
        if self.rescale:
            found |= {"scaled": self.rescale[0] + self.rescale[1] * estimates, "scaled_se": self.rescale[1] * errors}
        return found

    def score_table(self, items: Ints, warm: bool) -> dict[str, Any]:
        """Totals that only unused end categories reach share the measure of the extreme score beside them."""
        found, raw = score_table(self.parameters, items, warm), np.arange(self.max_scores[items].sum() + 1)
        found = found.take(np.clip(raw - self.coding.margins[0, items].sum(), 0, len(found.se) - 1))
        se = np.sqrt(inflated(found.se**2, self.error_inflation, self.parameters.sd))
        return {"raw_score": raw} | self.scaled(found.estimate, se)

    def subscale_items(self, name: str) -> Ints:
        return np.flatnonzero(np.isin(self.coding.items, self.subscales[name]))
