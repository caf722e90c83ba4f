"""How the standing behind some answers is linked to the trait, and where that is known from."""

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from scalegauge.arrays import Floats
from scalegauge.errors import FitError
from scalegauge.irt import categories
from scalegauge.irt.calibration import Calibration
from scalegauge.irt.latent.flexible import EVERY_ANSWER
from scalegauge.irt.ratings import Ratings
from scalegauge.irt.responses import Responses
from scalegauge.irt.source import Link
from scalegauge.survey.correction import evident_mode
from scalegauge.survey.evidence import Evidence
from scalegauge.survey.population import Conditioning, Distribution, PopulationModel

FEWEST_LINKING = 10  # units seen in both modes
USUAL_VALUES, USUAL_ROOT = [0.0, 0.0, float(np.log(0.2))], np.diag([10.0, 0.5, 1.0]).tolist()
HELD = 1e-3  # the SD of a prior that holds its number


def n_linking(evidence: Evidence, mode: int | None, weights: Floats) -> int:
    """The units with weight that were seen in both modes."""
    if mode is None:
        return 0
    responses = evidence.responses
    own = responses.sums(responses.under(mode))
    return int(((own > 0) & (own < responses.lengths) & (weights[evidence.unit] > 0)).sum())


def link_for(evidence: Evidence, mode: int | None, weights: Floats) -> Link | None:
    """That of self-report, from these units or else from the calibration's; or else that of the raters' halo."""
    calibration = evidence.instrument.calibration
    if mode is not None and n_linking(evidence, mode, weights) >= FEWEST_LINKING:
        return Link(mode, USUAL_VALUES, USUAL_ROOT)
    if saved := calibration.source.self_report:
        return saved if evidence.responses.under(saved.mode).any() else None
    return _of_halo(calibration, evidence.responses)


def _of_halo(calibration: Calibration, responses: Responses) -> Link | None:
    """A unit's answers rest on its trait plus the mean of its ratings' impressions. All take the average such SD."""
    if not (halo := calibration.halo):
        return None
    parameters = calibration.parameters
    thetas = np.full(responses.n_persons, parameters.mean)
    variance = np.average(halo.added_variances(parameters, responses, thetas), weights=responses.weights)
    known = categories.information(
        parameters, responses.item, responses.locations(thetas, responses.cells.shifts(parameters.effects))
    )
    noise = 1 / Ratings.of(responses, halo.facets).sums(known).mean()
    # The variance rests on about one contrast between ratings for each of the calibration's persons.
    error = (1 + noise / halo.sd**2) / np.sqrt(2 * (calibration.source.n_persons or responses.n_persons))
    root = np.diag([HELD, HELD, min(error, 1.0)])
    return Link(EVERY_ANSWER, [0.0, 0.0, float(np.log(variance) / 2)], root.tolist())


def with_self_report(calibration: Calibration, responses: Responses) -> Calibration:
    """Remembering the slope and the scatter that its own `responses` show, for later data without visits."""
    if (mode := evident_mode(calibration.coding, responses)) is None:
        return calibration
    n_persons = responses.n_persons
    whole = Evidence.of(calibration, responses, np.arange(n_persons), n_persons)
    known = Conditioning(responses.predictors.covariates)
    weights = np.ones(n_persons) if responses.weights is None else responses.weights

    def remembering(evidence: Evidence) -> Calibration:
        own = evidence.instrument.calibration
        if n_linking(evidence, mode, weights) < FEWEST_LINKING:
            return own
        start = Distribution.calibrated(own.parameters, Link(mode, USUAL_VALUES, USUAL_ROOT))
        try:
            fit = PopulationModel(evidence, known, weights, mode).fit(start).fit
        except FitError:
            return own
        # The level's error is that of the mode's effect, which the calibration has already.
        parameters = fit.parameters
        covariance = fit.covariance.of(np.eye(2, parameters.places.size, parameters.places.nesting[1]))
        link = Link(mode, parameters.nesting.tolist(), block_diag(HELD, np.linalg.cholesky(covariance)).tolist())
        return replace(own, source=replace(own.source, self_report=link))

    traits = {name: remembering(whole.of_subscale(name)) for name in calibration.traits}
    return replace(remembering(whole), traits=traits)
