"""The distribution of the trait among the units at hand, with the items held at their calibrated values.

    trait ~ Normal(the calibration's prediction + x'b, (the calibration's SD * exp(z'c))^2)

x holds the covariates, cells and subgroups, and z the subgroups. Fitting b and c afresh keeps a new population, or a
subgroup that the calibration did not know of, from being pulled toward the calibration's mean. They have faint normal
priors, so whatever these answers cannot tell stays as the calibration has it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from scalegauge.arrays import Floats
from scalegauge.errors import FitError
from scalegauge.irt.design import LOG_SD_UNIT, Design
from scalegauge.irt.estimator import Fit, NoMaximum, maximum_likelihood
from scalegauge.irt.latent.independent import Independent, IndependentEvaluation, grid_for
from scalegauge.irt.latent.normal import Normal
from scalegauge.irt.likelihood import Posteriors, Sample
from scalegauge.irt.parameters import Parameters
from scalegauge.irt.predictors import Predictors
from scalegauge.numerics.blocks import even_blocks
from scalegauge.numerics.groups import first_rows
from scalegauge.numerics.quadrature import normalised
from scalegauge.survey.design import Domains
from scalegauge.survey.evidence import Evidence

MEAN_PRIOR_SD = 10.0  # logits
LOG_SD_PRIOR_SD = 1.0
LEAST_CENTRAL_SD = 0.25  # near zero the likelihood is flat in the log of the SD, and the prior would hold it there
REACH, FINENESS = 8.0, 0.6  # of the grid: shares are then good to about 1e-5, and moments to rounding


@dataclass(frozen=True)
class Conditioning:
    """What is known of each unit besides its answers."""

    covariates: Floats  # units x terms, centred as in the calibration
    cells: Sequence[Domains] = ()  # each has its own mean
    subgroups: Sequence[Domains] = ()  # each has its own mean and SD


class PopulationModel:
    """Units with the same answers and predictors share a profile. The profiles without answers come last.

    Attributes:
        weights: (units,), with a mean of 1 over those that answered; zero without answers.
    """

    def __init__(self, evidence: Evidence, known: Conditioning, weights: Floats) -> None:
        self.evidence, answering = evidence, weights * evidence.answered
        self.weights = answering / answering[answering > 0].mean()
        units = Predictors.of(known.covariates, *(each.codes for each in (*known.subgroups, *known.cells)))
        responses = replace(evidence.responses, predictors=units[evidence.unit], weights=self.weights[evidence.unit])
        like = evidence.instrument.parameters.with_groups(units.n_groups)
        self.latent = Independent(Sample(responses, like))
        patterns, silent = self.latent.sample.patterns, np.flatnonzero(~evidence.answered)
        self.profile, kind = np.empty(len(weights), int), units[silent].kinds()
        self.profile[evidence.unit], self.profile[silent] = patterns.of_person, len(patterns.weights) + kind
        self.predictors, self.n_answering = units[first_rows(self.profile)], len(patterns.weights)
        places, covariates = like.places, known.covariates
        # Centred on those who answered, a covariate that does not vary among them drops out of the fit.
        slopes, centres = np.zeros((places.size, len(like.regression))), self.weights @ covariates / self.weights.sum()
        slopes[places.regression], slopes[places.mean] = np.eye(len(centres)), -centres
        slopes /= np.where(np.ptp(covariates, axis=0) > 0, covariates.std(axis=0), 1)
        design = Design.held(like).freeing(np.append(places.mean, places.group_means), 1.5, MEAN_PRIOR_SD)
        design = design.along(slopes, MEAN_PRIOR_SD**-2) if slopes.size else design
        spreads = places.group_spreads[: sum(each.codes.max() + 1 for each in known.subgroups)]
        self._design = design.freeing(np.append(places.log_sd, spreads), 2 * LOG_SD_UNIT, LOG_SD_PRIOR_SD)

    def fit(self, calibrated: Parameters) -> Fit:
        like = replace(calibrated, sd=max(calibrated.sd, LEAST_CENTRAL_SD)).with_groups(self.predictors.n_groups)
        try:
            return maximum_likelihood(self.latent, like, replace(self._design, offset=like.vector()), with_items=False)
        except NoMaximum:
            raise FitError(
                "The trait's distribution could not be estimated from these answers: the fit did not converge.\n"
                "Check that the data belong with this calibration, and merge very small --by groups or --cells."
            ) from None


def sampling_covariance(fit: Fit) -> Floats:
    """Of the free parameters. It is zero for whatever the answers cannot tell, which has the calibration's error."""
    scales = np.outer(*[fit.design.ridge**-0.5] * 2)
    values, vectors = np.linalg.eigh(fit.covariance.inverse / scales)  # shares of the priors' variance
    return (vectors * values * np.maximum(1 - values, 1e-9)) @ vectors.T * scales


@dataclass(frozen=True)
class Profiles:
    """Consecutive profiles' posteriors, as `weights` on the `window` of the nodes."""

    rows: slice
    window: slice
    weights: Floats
    answers: Posteriors | None


@dataclass(frozen=True)
class Population:
    """Every profile's posterior under some parameters. `narrowing` is the share taken from each prior's variance."""

    model: PopulationModel
    parameters: Parameters
    fineness: float = FINENESS
    narrowing: Floats | float = 0.0

    @cached_property
    def prior(self) -> Normal:
        prior = Normal.of(self.parameters, self.model.predictors)
        return replace(prior, sds=prior.sds * np.sqrt(1 - self.narrowing))

    @cached_property
    def nodes(self) -> Floats:
        patterns = self.model.latent.sample.patterns.responses
        return grid_for(self.parameters, patterns, self.prior, REACH, self.fineness).nodes

    def posteriors(self) -> Iterator[Profiles]:
        for part in self._evaluation.posteriors():
            yield Profiles(part.chunk.patterns, part.window, part.weights, part)
        first = self.model.n_answering
        for block in even_blocks(len(self.prior.means) - first, len(self.nodes)):
            rows = slice(first + block.start, first + block.stop)
            yield Profiles(rows, *normalised(self.prior[rows].joint(self.nodes)[0])[:2], None)

    @cached_property
    def _evaluation(self) -> IndependentEvaluation:
        return self.model.latent.at(self.parameters, self.nodes)

    @cached_property
    def moments(self) -> tuple[Floats, Floats]:
        """(profiles,): the posterior means and variances."""
        powers = np.array([self.nodes, self.nodes**2])
        first, second = np.hstack([powers[:, part.window] @ part.weights.T for part in self.posteriors()])
        return first, np.maximum(second - first**2, 0)
