"""Comparing fits: what must be known of each, which is a special case of which, and the tests."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from hashlib import sha256

import numpy as np

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.inference.significance import chi_square_p
from scalegauge.irt.calibration import Coding, term_columns
from scalegauge.irt.covariance import Covariance
from scalegauge.irt.design import Specification
from scalegauge.irt.estimator import Fit

SPECIAL_CASES = {"pcm": ("rsm",), "gpcm": ("rsm", "pcm")}


@dataclass(frozen=True, kw_only=True)
class ModelRecord:
    """Plain values, which travel in a result's provenance and in a saved calibration.

    Attributes:
        answers: A digest of each item's counts of answers, which tells whether two fits are of the same data.
        terms: The facets and covariates. One with three or more groups is listed a second time, as 'NAME=*',
            and one whose groups have their own SDs as 'SD of NAME'.
        scales: The items that share each rating scale; empty for the other models.
        anchors: A digest of the anchored values; empty if there are none.
        splits: Each split item's column.
        design_effects: For each facet: its number of free parameters, and the mean and the mean square of the factors
            by which a halo inflates their share of a likelihood ratio. Earlier versions wrote none.
    """

    model: str
    loglik: float
    n_parameters: int
    n_persons: int
    answers: str
    is_binary: bool
    is_design_based: bool
    reversed: list[str]
    facets: list[str]
    covariates: list[str]
    terms: list[str]
    scales: list[list[str]]
    anchors: str
    cluster: str | None
    splits: dict[str, str] = field(default_factory=dict)
    design_effects: dict[str, list[float]] = field(default_factory=dict)

    @property
    def has_halo(self) -> bool:
        return any(mean > 1 for _, mean, _ in self.design_effects.values())

    def criteria(self, rivals: Iterable["ModelRecord"] = ()) -> dict[str, float]:
        """Among `rivals`, a facet's parameters count by their design effect in the best model that has the facet.

        All must pay alike for one facet, though a model that lacks another may miss the halo, or see a false one.
        """
        ranked = sorted(rivals, key=lambda own: own.loglik)
        best = {facet: own for rival in ranked for facet, own in rival.design_effects.items()}
        size = self.n_parameters + sum(self._n_free(facet, n) * (mean - 1) for facet, (n, mean, _) in best.items())
        return {name: cost * size - 2 * self.loglik for name, cost in {"aic": 2, "bic": np.log(self.n_persons)}.items()}

    def _n_free(self, facet: str, if_unknown: float) -> float:
        return self.design_effects.get(facet, [if_unknown * (facet in self.facets)])[0]

    def is_within(self, large: "ModelRecord") -> bool:
        """Is this model a special case of the other, or the same?"""
        family = "gpcm" if large.model == "grm" and large.is_binary and self.model != "grm" else large.model
        shares_scales = all(any(set(fine) <= set(coarse) for coarse in self.scales) for fine in large.scales)
        return (
            (self.model in SPECIAL_CASES.get(family, ()) or (self.model == family and shares_scales))
            and (self.reversed == large.reversed or family in ("gpcm", "grm"))  # a slope can turn an item round
            and set(self.terms) <= set(large.terms)
            and self.splits.items() <= large.splits.items()
            and large.anchors in ("", self.anchors)
            and self.cluster in (None, large.cluster)
        )

    def against(self, large: "ModelRecord") -> tuple[float, int, float, float] | None:
        """The likelihood-ratio chi-square, its degrees of freedom, design effect and p, if the other model is wider.

        The ratio is a weighted sum of chi-squares, and is referred to a scaled one with the same mean and variance.
        """
        if (df := large.n_parameters - self.n_parameters) <= 0 or not self.is_within(large):
            return None
        chi_square = max(2 * (large.loglik - self.loglik), 0)
        total, squares = np.full(2, df) + sum(
            max(n - self._n_free(facet, n), 0) * (np.array(means) - 1)
            for facet, (n, *means) in large.design_effects.items()
        )
        p = chi_square_p(chi_square * total / squares, total**2 / squares, on_boundary=self.cluster != large.cluster)
        return chi_square, df, total / df, p


def record_of(
    fit: Fit, coding: Coding, wanted: Specification, counts: Floats, anchored: Mask, cluster: str | None, designed: bool
) -> ModelRecord:
    """`counts` are (items, categories), `anchored` marks effects, and `designed` means a sampling design."""
    names, parameters, splits = _unsplit(coding), fit.parameters, coding.regrouping.splits
    groups = {facet.name: facet.levels for facet in coding.facets} | dict(coding.covariates)
    scales = np.unique(wanted.scale_of_item).tolist() if parameters.model == "rsm" else []
    terms = [*groups, *(f"{name}=*" for name, levels in groups.items() if len(levels or ()) > 2)]
    held = [
        *sorted((coding.items[own], parameters.steps[own].tolist()) for own in np.flatnonzero(wanted.fixed_items)),
        *sorted((coding.effect_names[own], float(parameters.effects[own])) for own in np.flatnonzero(anchored)),
    ]
    return ModelRecord(
        model=parameters.model,
        loglik=fit.loglik,
        n_parameters=fit.design.n_free + (0 if scales else _n_unused(coding, counts, ~wanted.fixed_items)),
        n_persons=fit.sample.responses.n_persons,
        answers=answers_digest(coding, counts),
        is_binary=bool(parameters.tops.max() == 1),
        is_design_based=designed,
        reversed=sorted(coding.reversed),
        facets=[facet.name for facet in coding.facets],
        covariates=list(coding.covariates),
        terms=[*terms, *dict.fromkeys(f"SD of {term_columns(coding.covariates)[own]}" for own in coding.spread_terms)],
        scales=[names[wanted.scale_of_item == scale].tolist() for scale in scales],
        anchors=_digest(repr(held).encode()) if held else "",
        cluster=cluster,
        splits=splits,
    )


def design_effects(covariance: Covariance, facets: dict[str, Ints]) -> dict[str, list[float]]:
    """As the record holds them. `facets` has the places of each one's levels in the flat vector."""
    design, factors, found = covariance.design, covariance.design_effects, {}
    for facet, places in facets.items():
        own = design.moving(places)
        n = len(own) - int(design.constraints[:, own].any(axis=1).sum())
        excess = np.zeros(2) if factors is None else (factors[:, own] - 1).sum(axis=1, dtype=float) / max(n, 1)
        found[facet] = [n, *(1 + excess.round(6)).tolist()]
    return found


def _unsplit(coding: Coding) -> np.ndarray:
    return np.array([*map(coding.regrouping.unsplit, coding.items)] if coding.regrouping.variants else coding.items)


def _answer_counts(coding: Coding, counts: Floats) -> Ints:
    """(3, k), sorted: an item's rank by name, an answer, and its count. The groups of a split item count together."""
    item, score = np.nonzero(counts)
    rank = np.unique(_unsplit(coding), return_inverse=True)[1]
    keys, place = np.unique(rank[item] + 1j * coding.codes(item, score), return_inverse=True)  # sorted by both parts
    return np.array([keys.real, keys.imag, np.bincount(place, counts[item, score])]).astype("<i8")


def _n_unused(coding: Coding, counts: Floats, is_free: Mask) -> int:
    """The categories of split items that only other groups used. Each has a step too, whose estimate is infinite."""
    if not coding.regrouping.variants:
        return 0
    used = np.bincount(_answer_counts(coding, counts)[0])[np.unique(_unsplit(coding), return_inverse=True)[1]]
    return int((used - np.count_nonzero(counts, axis=1)) @ is_free)


def answers_digest(coding: Coding, counts: Floats) -> str:
    return _digest(repr(sorted({*_unsplit(coding).tolist()})).encode() + _answer_counts(coding, counts).tobytes())


def _digest(content: bytes) -> str:
    return sha256(content).hexdigest()[:16]
