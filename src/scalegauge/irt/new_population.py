"""The distribution of new persons on a calibration whose items are held."""

from dataclasses import replace

import numpy as np

from scalegauge.irt.design import LOG_SD_UNIT, Design
from scalegauge.irt.estimator import maximum_likelihood
from scalegauge.irt.latent.independent import Independent
from scalegauge.irt.likelihood import Evaluation, Sample
from scalegauge.irt.parameters import Parameters
from scalegauge.irt.responses import Responses

FEWEST_IN_A_GROUP = 10  # persons
# Weak priors about the calibration's own values, which keep a small or uniform sample from running away.
MEAN_PRIOR, REGRESSION_PRIOR = 3.0, 0.5  # in SDs of the calibration's persons; the second for an SD of a covariate
LOG_SD_PRIOR = 0.5


def refitted(parameters: Parameters, responses: Responses) -> Evaluation:
    """The posteriors under these persons' own mean, SD and regressions on whichever covariates vary among them."""
    places, spreads = parameters.places, responses.predictors.covariates.std(axis=0)
    design = Design.held(parameters).freeing(np.array([places.mean]), prior_sd=MEAN_PRIOR * max(parameters.sd, 1))
    design = design.freeing(np.array([places.log_sd]), LOG_SD_UNIT, LOG_SD_PRIOR)
    if (varies := spreads > 1e-9 * np.abs(responses.predictors.covariates).max(axis=0)).any():
        directions = np.zeros((places.size, varies.sum()))
        directions[places.regression[varies], np.arange(varies.sum())] = 1 / spreads[varies]
        design = design.along(directions, (REGRESSION_PRIOR * max(parameters.sd, 1)) ** -2)
    design = design.freeing_spreads(places.spreads, responses.predictors.of_spread)
    start = replace(parameters, sd=max(parameters.sd, 0.5))  # from an SD at its floor the prior would not let go
    design = replace(design, offset=start.vector())
    return maximum_likelihood(Independent(Sample(responses, start)), start, design, with_items=False).evaluation
