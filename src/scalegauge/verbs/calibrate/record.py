"""What `compare` needs to know of a fit. It travels in a result's provenance and in the saved calibration."""

from dataclasses import dataclass
from hashlib import sha256

import numpy as np

from scalegauge.verbs.calibrate.fitting import Calibrated
from scalegauge.verbs.calibrate.request import Request


@dataclass(frozen=True, kw_only=True)
class ModelRecord:
    """Plain values, which JSON holds as they are.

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


def record_of(calibrated: Calibrated, request: Request) -> ModelRecord:
    coding, fit, wanted = calibrated.coding, calibrated.fit, calibrated.wanted
    names, parameters = np.array(coding.items), fit.parameters
    item, score = np.nonzero(calibrated.counts)
    table = np.array(
        [names.argsort().argsort()[item], coding.codes(item, score), calibrated.counts[item, score]], "<i8"
    )
    groups = {facet.name: facet.levels for facet in coding.facets} | dict(coding.covariates)
    scales = np.unique(wanted.scale_of_item).tolist() if request.model == "rsm" else []
    held = [
        *sorted((coding.items[own], parameters.steps[own].tolist()) for own in np.flatnonzero(wanted.fixed_items)),
        *sorted(
            (coding.effect_names[own], float(parameters.effects[own]))
            for own in np.flatnonzero(calibrated.anchored_effects)
        ),
    ]
    return ModelRecord(
        model=request.model,
        loglik=fit.loglik,
        n_parameters=calibrated.n_parameters,
        n_persons=calibrated.units.responses.n_persons,
        answers=_digest(repr(sorted(coding.items)).encode() + table[:, np.lexsort(table[::-1])].tobytes()),
        is_binary=bool(parameters.tops.max() == 1),
        is_design_based=calibrated.sampling is not None,
        reversed=sorted(coding.reversed),
        facets=[facet.name for facet in coding.facets],
        covariates=list(coding.covariates),
        terms=[*groups, *(f"{name}=*" for name, levels in groups.items() if len(levels or ()) > 2)],
        scales=[names[wanted.scale_of_item == scale].tolist() for scale in scales],
        anchors=_digest(repr(held).encode()) if held else "",
        cluster=calibrated.clustered.name if calibrated.clustered else None,
    )


def _digest(content: bytes) -> str:
    return sha256(content).hexdigest()[:16]
