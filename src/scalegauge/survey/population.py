"""The distribution of the trait among the units at hand, with the items held at their calibrated values.

    trait = the calibration's prediction + x'b + exp(z'c) * a mixture of normals

x holds the covariates, cells and subgroups, and z the subgroups. Fitting b and c afresh keeps a new population, or a
subgroup that the calibration did not know of, from being pulled toward the calibration's mean. They have faint normal
priors, so whatever these answers cannot tell stays as the calibration has it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag, cho_solve

from scalegauge.arrays import Floats
from scalegauge.errors import FitError
from scalegauge.irt.design import LOG_SD_UNIT, Design
from scalegauge.irt.estimator import Fit, NoMaximum, maximum_likelihood
from scalegauge.irt.latent.flexible import BATCH, Batch, Flexible, FlexibleEvaluation, Form, linked
from scalegauge.irt.likelihood import Sample
from scalegauge.irt.parameters import Parameters
from scalegauge.irt.source import Link
from scalegauge.numerics.groups import first_rows
from scalegauge.survey.design import Domains
from scalegauge.survey.evidence import Evidence

# The SDs of normal priors, which matter only where the answers say little.
MEAN_PRIOR_SD, LOG_SD_PRIOR_SD = 10.0, 1.0
COMPONENT_PRIOR_SDS = (3.0, 1.0, 2.0)  # a further component's mean, log SD and log odds
LEANING_PRIOR_SD = 0.5  # for a subgroup, or for one SD of a covariate
LEAST_CENTRAL_SD = 0.5  # near zero the likelihood is flat in the log of the SD, and the prior would hold it there
REACH, FINENESS = 7.0, 0.6  # of the grid: shares are then good to about 1e-5, and moments to rounding


@dataclass(frozen=True)
class Conditioning:
    """What is known of each unit besides its answers."""

    covariates: Floats  # units x terms, centred as in the calibration
    cells: Sequence[Domains] = ()  # each has its own mean
    subgroups: Sequence[Domains] = ()  # each has its own mean and SD


@dataclass(frozen=True)
class Distribution:
    """A form with its values. `centres` are those of the priors on the log SD and on the form's shared numbers."""

    form: Form
    parameters: Parameters
    centres: Floats
    link_root: Floats

    @classmethod
    def calibrated(cls, parameters: Parameters, link: Link | None = None) -> "Distribution":
        """The calibration's normal distribution."""
        form, sd = Form(1, link.mode if link else None, parameters.mean), max(parameters.sd, LEAST_CENTRAL_SD)
        values, root = (link.values, np.array(link.root)) if link else ([], np.empty((0, 0)))
        return cls(form, replace(parameters, sd=sd, nesting=np.array(values)), np.append(np.log(sd), values), root)


class PopulationModel:
    """Units with the same answers and predictors share a profile. The profiles without answers come last.

    Attributes:
        weights: (units,), with a mean of 1 over those that answered; zero without answers.
    """

    def __init__(self, evidence: Evidence, known: Conditioning, weights: Floats, mode: int | None = None) -> None:
        """The answers under `mode` rest on a standing of their own."""
        self.evidence, self.known, self.mode, answering = evidence, known, mode, weights * evidence.answered
        self.weights = answering / answering[answering > 0].mean()
        factors = (each.codes for each in (*known.subgroups, *known.cells))
        units = evidence.instrument.calibration.coding.predictors(known.covariates, *factors)
        responses = replace(evidence.responses, predictors=units[evidence.unit], weights=self.weights[evidence.unit])
        apart = None if mode is None else responses.sums(responses.score * linked(responses, mode)).astype(int)
        self.sample = Sample(responses, evidence.instrument.parameters, apart=apart)
        patterns, silent = self.sample.patterns, np.flatnonzero(~evidence.answered)
        self.profile, kind = np.empty(len(weights), int), units[silent].kinds()
        self.profile[evidence.unit], self.profile[silent] = patterns.of_person, len(patterns.weights) + kind
        self.predictors, self.n_answering = units[first_rows(self.profile)], len(patterns.weights)
        self._weights = weights
        self.batches = Batch.of(patterns.responses, evidence.instrument.parameters, mode)

    def fit(self, start: Distribution) -> "Fitted":
        """`start` may come from a model without this one's subgroups."""
        form, given, n_terms = start.form, start.parameters, self.predictors.covariates.shape[1]
        like = given if len(given.group_means) == self.predictors.n_groups else self._widened(start)
        places, covariates = like.places, self.known.covariates
        sds = np.where(np.ptp(covariates, axis=0) > 0, covariates.std(axis=0), 1)
        # Centred on those who answered, a covariate that does not vary among them drops out of the fit.
        slopes, shares = np.zeros((places.size, n_terms)), self.weights / self.weights.sum()
        slopes[places.regression], slopes[places.mean] = np.eye(n_terms), -shares @ covariates
        design = Design.held(like).freeing(np.append(places.mean, places.group_means), 1.5, MEAN_PRIOR_SD)
        design = design.along(slopes / sds, MEAN_PRIOR_SD**-2) if n_terms else design
        spreads = places.group_spreads[: sum(each.codes.max() + 1 for each in self.known.subgroups)]
        design = design.freeing(np.append(places.log_sd, spreads), 2 * LOG_SD_UNIT, LOG_SD_PRIOR_SD)
        design = design.freeing_spreads(places.spreads, self.predictors.of_spread[: self.n_answering])
        leanings = LEANING_PRIOR_SD / np.append(sds, np.ones(self.predictors.n_groups))
        of_shape = np.append(COMPONENT_PRIOR_SDS * (form.n_components - 1), leanings if form.n_components > 1 else [])
        root = block_diag(LOG_SD_PRIOR_SD, start.link_root, np.diag(of_shape))
        if len(root) > 1:
            units, directions = np.minimum(1.5 / root.diagonal()[1:], 1), np.zeros((places.size, len(root) - 1))
            directions[places.nesting] = root[1:, 1:] * units
            design = design.along(directions, units**2)
        # A design's priors lie about its start. The tilt moves them to their centres.
        centred, tilt = np.append(places.log_sd, places.nesting), np.zeros(places.size)
        centres = np.pad(start.centres, (0, len(centred) - len(start.centres)))
        tilt[centred] = cho_solve((root, True), centres - design.offset[centred])
        try:
            fit = self._maximum(form, like, replace(design, tilt=tilt))
        except NoMaximum:
            raise FitError(
                "The trait's distribution could not be estimated from these answers: the fit did not converge.\n"
                "Check that the data belong with this calibration, and merge very small --by groups or --cells."
            ) from None
        return Fitted(self, fit, replace(start, parameters=fit.parameters))

    def _maximum(self, form: Form, like: Parameters, design: Design) -> Fit:
        return maximum_likelihood(Flexible(self.sample, self.batches, form), like, design, False)

    def thinned(self, step: int) -> "PopulationModel":
        """With the answers of every `step`th unit, in the order of their mean answers."""
        evidence = self.evidence
        ranks = np.argsort(np.argsort(self.sample.patterns.of_person, kind="stable"))
        return type(self)(
            evidence.where((ranks % step == 0)[evidence.responses.person]), self.known, self._weights, self.mode
        )

    def _widened(self, start: Distribution) -> Parameters:
        given, added = start.parameters, (self.predictors.n_groups - len(start.parameters.group_means), 0)
        before, of_groups = np.split(given.nesting, [start.form.n_shared + len(given.regression)])
        return replace(
            given,
            group_means=np.pad(given.group_means, added),
            group_spreads=np.pad(given.group_spreads, added),
            nesting=np.append(before, np.pad(of_groups, added) if start.form.n_components > 1 else []),
        )


@dataclass(frozen=True)
class Fitted:
    model: PopulationModel
    fit: Fit
    distribution: Distribution

    @cached_property
    def own_priors(self) -> Floats:
        """(free parameters,): the precisions of the priors on what the calibration knows nothing of."""
        ridge = self.fit.design.ridge
        return ridge * (np.arange(len(ridge)) >= len(ridge) - len(self.fit.parameters.nesting))

    @property
    def covariance(self) -> Floats:
        """Of the free parameters. It is zero for what the answers leave to the calibration, which has its own error."""
        inverse = self.fit.covariance.inverse
        values, vectors = np.linalg.eigh(inverse - inverse * (self.fit.design.ridge - self.own_priors) @ inverse)
        return vectors * np.maximum(values, 0) @ vectors.T

    def population(self, parameters: Parameters | None = None, fineness: float = FINENESS) -> FlexibleEvaluation:
        """The posteriors of all profiles."""
        model, parameters = self.model, parameters or self.fit.parameters
        latent = Flexible(model.sample, [*model.batches, *self._silent()], self.distribution.form)
        return latent.at(
            parameters, *(each.nodes for each in latent.grids_for(model.predictors, parameters, REACH, fineness))
        )

    def _silent(self) -> Iterator[Batch]:
        predictors = self.model.predictors
        for start in range(self.model.n_answering, len(predictors.groups), BATCH):
            yield Batch(slice(start, start + BATCH), predictors[start : start + BATCH], ())
