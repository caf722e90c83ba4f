"""The options on a latent outcome's levels to checked labels and cut points."""

import numpy as np

from scalegauge.data.cells import written
from scalegauge.errors import InputError
from scalegauge.irt.calibration import Calibration
from scalegauge.survey.evidence import Evidence, Linearised
from scalegauge.verbs.estimate.request import Request
from scalegauge.words import listing

FURTHEST_CUT = 20  # logits


def check_cuts(calibration: Calibration, request: Request) -> None:
    scores, most, rescale = request.cut_scores, calibration.max_total(), calibration.rescale
    if request.cuts and scores:
        raise InputError("Give the cut points once: --cuts in logits, or --cut-scores as expected totals.")
    request.level_labels(scores or request.cuts, "cut_scores" if scores else "cuts")
    if outside := [written(score) for score in scores if not 0 < score < most]:
        raise InputError(
            f"--cut-scores holds {listing(outside, quote=False)}, but totals run from 0 to {most}, with each item "
            "scored from 0. Give cut points between those ends."
        )
    if far := [written(cut) for cut in request.cuts if abs(cut - calibration.parameters.mean) > FURTHEST_CUT]:
        convert = f" From the reporting scale, subtract {rescale[0]:g} and divide by {rescale[1]:g}." if rescale else ""
        raise InputError(
            f"--cuts is in logits, and {listing(far, quote=False)} is far off that scale. "
            f"For raw scores, use --cut-scores.{convert}"
        )


def read_levels(evidence: Evidence, whole: Calibration, request: Request) -> tuple[Linearised, list[str]]:
    """One scale's cut points in logits, and its levels' names. A cut score keeps its fraction of the highest score."""
    instrument, scores = evidence.instrument, np.array(request.cut_scores) * evidence.max_total / whole.max_total()
    if not len(scores):
        gradients = np.zeros((len(request.cuts), instrument.parameters.places.size))
        return Linearised(np.array(request.cuts, float), gradients), request.level_labels(request.cuts, "cuts")
    if (found := instrument.measures_of(evidence.items, scores)) is None:
        raise InputError(
            "The expected total does not rise through each of --cut-scores exactly once, so they mark no levels "
            "of the trait.\nReverse the items with negative slopes and calibrate again, or give --cuts in logits."
        )
    rounded = scores.round(2) if len(set(scores.round(2))) == len(scores) else scores
    named = request.cut_scores if evidence.max_total == whole.max_total() else rounded.tolist()
    return found, request.level_labels(named, "cut_scores")
