"""Comparing fits: what must be known of each, which is a special case of which, and the tests."""

from dataclasses import dataclass
from hashlib import sha256

import numpy as np

from scalegauge.arrays import Floats, Mask
from scalegauge.inference.significance import chi_square_p
from scalegauge.irt.calibration import Coding
from scalegauge.irt.design import Specification
from scalegauge.irt.estimator import Fit

SPECIAL_CASES = {"pcm": ("rsm",), "gpcm": ("rsm", "pcm")}


@dataclass(frozen=True, kw_only=True)
class ModelRecord:
    """Plain values, which travel in a result's provenance and in a saved calibration.

    Attributes:
        answers: A digest of each item's counts of answers, which tells whether two fits are of the same data.
        terms: The facets and covariates. One with three or more groups is listed a second time, as 'NAME=*'.
        scales: The items that share each rating scale; empty for the other models.
        anchors: A digest of the anchored values; empty if there are none.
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

    @property
    def criteria(self) -> dict[str, float]:
        costs = {"aic": 2, "bic": np.log(self.n_persons)}
        return {name: cost * self.n_parameters - 2 * self.loglik for name, cost in costs.items()}

    def is_within(self, large: "ModelRecord") -> bool:
        """Is this model a special case of the other, or the same?"""
        family = "gpcm" if large.model == "grm" and large.is_binary and self.model != "grm" else large.model
        shares_scales = all(any(set(fine) <= set(coarse) for coarse in self.scales) for fine in large.scales)
        return (
            (self.model in SPECIAL_CASES.get(family, ()) or (self.model == family and shares_scales))
            and (self.reversed == large.reversed or family in ("gpcm", "grm"))  # a slope can turn an item round
            and set(self.terms) <= set(large.terms)
            and large.anchors in ("", self.anchors)
            and self.cluster in (None, large.cluster)
        )

    def against(self, large: "ModelRecord") -> tuple[float, int, float] | None:
        """The likelihood-ratio chi-square, its degrees of freedom and its p value, if the other model is wider."""
        if (df := large.n_parameters - self.n_parameters) <= 0 or not self.is_within(large):
            return None
        chi_square = max(2 * (large.loglik - self.loglik), 0)
        return chi_square, df, chi_square_p(chi_square, df, on_boundary=self.cluster != large.cluster)


def record_of(
    fit: Fit, coding: Coding, wanted: Specification, counts: Floats, anchored: Mask, cluster: str | None, designed: bool
) -> ModelRecord:
    """`counts` are (items, categories), `anchored` marks effects, and `designed` means a sampling design."""
    names, parameters = np.array(coding.items), fit.parameters
    groups = {facet.name: facet.levels for facet in coding.facets} | dict(coding.covariates)
    scales = np.unique(wanted.scale_of_item).tolist() if parameters.model == "rsm" else []
    held = [
        *sorted((coding.items[own], parameters.steps[own].tolist()) for own in np.flatnonzero(wanted.fixed_items)),
        *sorted((coding.effect_names[own], float(parameters.effects[own])) for own in np.flatnonzero(anchored)),
    ]
    return ModelRecord(
        model=parameters.model,
        loglik=fit.loglik,
        n_parameters=fit.design.n_free,
        n_persons=fit.sample.responses.n_persons,
        answers=answers_digest(coding, counts),
        is_binary=bool(parameters.tops.max() == 1),
        is_design_based=designed,
        reversed=sorted(coding.reversed),
        facets=[facet.name for facet in coding.facets],
        covariates=list(coding.covariates),
        terms=[*groups, *(f"{name}=*" for name, levels in groups.items() if len(levels or ()) > 2)],
        scales=[names[wanted.scale_of_item == scale].tolist() for scale in scales],
        anchors=_digest(repr(held).encode()) if held else "",
        cluster=cluster,
    )


def answers_digest(coding: Coding, counts: Floats) -> str:
    item, score = np.nonzero(counts)
    rank = np.array(coding.items).argsort().argsort()
    table = np.array([rank[item], coding.codes(item, score), counts[item, score]], "<i8")
    return _digest(repr(sorted(coding.items)).encode() + table[:, np.lexsort(table[::-1])].tobytes())


def _digest(content: bytes) -> str:
    return sha256(content).hexdigest()[:16]
