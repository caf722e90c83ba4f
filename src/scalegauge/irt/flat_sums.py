"""A long testlet's sum has a flatter slope than a short one's, and equal slopes make it look more reliable."""

from dataclasses import replace

import numpy as np

from scalegauge.inference.significance import SIGNIFICANCE, chi_square_p
from scalegauge.irt.calibration import Coding
from scalegauge.irt.design import Specification
from scalegauge.irt.estimator import Fit, NoMaximum
from scalegauge.irt.families import FAMILIES
from scalegauge.irt.likelihood import Sample
from scalegauge.irt.measurement import QUOTED, Measure, Measurement
from scalegauge.irt.reliability import ErrorShare, squared_correlation
from scalegauge.irt.starts import fit_afresh


def error_inflation(fit: Fit, coding: Coding, wanted: Specification, kind: Measure) -> float:
    """The factor by which the measures' ratio of error to true variance grows, if the GPCM judges them."""
    own, responses = fit.parameters, fit.sample.responses
    if coding.regrouping.testlets.keys().isdisjoint(map(coding.regrouping.unsplit, coding.items)):
        return 1.0
    if own.has_slopes or fit.is_flat or responses.lengths.max() < 3:
        return 1.0
    items, given = np.arange(len(own.slopes)), replace(own, family=FAMILIES["gpcm"])
    try:
        free = fit_afresh(Sample(responses, given), given, replace(wanted, scale_of_item=items, fixed_items=items < 0))
    except NoMaximum:
        return 1.0
    if chi_square_p(max(2 * (free.loglik - fit.loglik), 0), len(items) - 1) >= SIGNIFICANCE:
        return 1.0
    plain, theirs = Measurement(fit.evaluation, kind), free.sample.patterns.of_person
    weights = np.ones(len(theirs)) if responses.weights is None else responses.weights
    measures, posteriors = plain.of_persons, (free.evaluation.means[theirs], free.evaluation.variances[theirs])
    error = ErrorShare(squared_correlation, weights, len(theirs), measures.estimate, measures.se**2, *posteriors).value
    return float(np.fmax((1 / plain.shares[QUOTED].value - 1) / (1 / error - 1), 1))
