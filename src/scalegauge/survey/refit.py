"""Items whose slopes are not the calibration's are fitted again, together with the trait's shape.

How much of the totals' spread is error depends on the slopes, so wrong ones bias the shares and pass for a shape. The
scale stays the calibration's: a unit's measure is the one at which the calibration expects the same total.
"""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logit

from scalegauge.arrays import Floats, Ints
from scalegauge.errors import FitError
from scalegauge.inference.significance import chi_square_p
from scalegauge.irt import categories
from scalegauge.irt.design import Design, Specification, design_of
from scalegauge.irt.estimator import Fit, maximum_likelihood
from scalegauge.irt.families import FAMILIES
from scalegauge.irt.information import MOST_DENSE
from scalegauge.irt.latent.flexible import Form
from scalegauge.irt.latent.joint import Joint
from scalegauge.irt.parameters import Parameters
from scalegauge.survey.design import Design as SamplingDesign
from scalegauge.survey.estimates import Spread
from scalegauge.survey.evidence import Evidence, Instrument, Linearised, normal_draws
from scalegauge.survey.population import Conditioning, Distribution, Fitted, PopulationModel
from scalegauge.survey.shape import best_shape, explained

WORTH_REFITTING = 0.001  # the p of the slopes' score test
FEWEST_ANSWERS = 3  # by one unit, that can show slopes
MOST_TESTED, MOST_REFITTED = 5_000, 50_000  # units
MOST_COMPONENTS = 2  # a third costs much and hardly moves the items
STEP_PRIOR_SD, SLOPE_PRIOR_SD = 3.0, 0.5  # about the calibrated values
PROBES = np.linspace(-2, 2, 21)  # in the calibration's SDs


@dataclass(frozen=True)
class Refitted(Instrument):
    """`refit_covariance` is of the steps and the slopes, and adds to the `original` calibration's."""

    original: Instrument
    refit_covariance: Floats

    def covariance(self, gradients: Floats) -> Spread:
        own = gradients[:, : len(self.refit_covariance)].T
        return super().covariance(gradients) + Spread.of(own, self.refit_covariance @ own)

    def errors(self, count: int, rng: np.random.Generator) -> Floats:
        errors = super().errors(count, rng)
        errors[:, : len(self.refit_covariance)] += normal_draws(self.refit_covariance, count, rng)
        return errors

    def reported(self, items: Ints, traits: Floats) -> tuple[Linearised, Floats]:
        probes = self.original.parameters.mean + np.linspace(-20, 20, 2001)
        (totals, slopes), (known, known_slopes) = self.expected(items, traits), self.original.expected(items, probes)
        measures = np.interp(totals.values, known.values, probes)
        units = 1 / np.maximum(np.interp(measures, probes, known_slopes), 1e-9)
        return Linearised(measures, totals.gradients * units[:, None]), slopes * units


def slopes_differ(held: Fitted, weights: Floats) -> bool:
    """By a score test at the `held` fit's shape, which allows for the steps and the shape to move as well."""
    evidence, form, at = held.model.evidence, held.distribution.form, held.fit.parameters
    if evidence.responses.lengths.max() < FEWEST_ANSWERS or at.places.slopes[-1] >= MOST_DENSE:
        return False
    evidence = _part(evidence, MOST_TESTED).on(_sloped(evidence.instrument.parameters))
    model = PopulationModel(evidence, Conditioning(held.model.known.covariates), weights)
    nesting = at.nesting[form.n_linking : form.n_shared + len(at.regression)]
    at = _sloped(replace(at.with_groups(0), nesting=nesting))
    latent, places = Joint.of(model.sample, Form(form.n_components)), at.places
    free = _item_directions(at, evidence).freeing(np.arange(places.mean, places.size))
    scores = latent.at(at, latent.grids(at, 6, 1)[0].nodes).scores(free.matrix).T * model.weights[evidence.unit]
    slopes, ones = free.moving(places.slopes), np.ones(len(evidence.unit))
    chi_square = explained(scores, ones) - explained(np.delete(scores, slopes, axis=0), ones)
    return chi_square_p(max(chi_square, 0), len(slopes) - 1) < WORTH_REFITTING


def refitted(evidence: Evidence, covariates: Floats, weights: Floats, design: SamplingDesign) -> Evidence | None:
    """The same answers on refitted items, if any can be found. Rasch items take the likelier of two families."""
    original, given = evidence.instrument, evidence.instrument.parameters
    part, fits = _part(evidence, MOST_REFITTED), []
    for start in [_sloped(given)] if given.has_slopes or given.tops.max() == 1 else [_sloped(given), _graded(given)]:
        with suppress(FitError):
            model = _JointModel(part.on(start), Conditioning(covariates), weights)
            fits.append(model.fit(Distribution.calibrated(start)))
    if not fits or given.slopes.min() <= 0:  # a total that can fall defines no measure
        return None
    fit = best_shape(max(fits, key=lambda each: each.fit.loglik), MOST_COMPONENTS).fit
    covariance = fit.covariance.over(design.of_items(part.unit, weights), fit.evaluation)
    found = replace(given, family=fit.parameters.family, steps=fit.parameters.steps, slopes=fit.parameters.slopes)
    own = covariance.among(np.arange(given.places.slopes[-1] + 1)) + _of_unanswered(given, found, part)
    return replace(evidence, instrument=Refitted(replace(original.calibration, parameters=found), original, own))


def _of_unanswered(given: Parameters, found: Parameters, evidence: Evidence) -> Floats:
    """The covariance of the items that nobody answered: their slopes are as far off as the others proved to be."""
    answered, places = np.unique(evidence.responses.item), given.places
    turns = np.zeros((len(found.slopes), places.slopes[-1] + 1))
    for item in np.setdiff1d(evidence.items, answered):
        turns[item, places.slopes[item]], turns[item, places.steps[item]] = 1, given.mean
    return turns.T @ turns * np.var((found.slopes - given.slopes)[answered])


def _part(evidence: Evidence, most: int) -> Evidence:
    """So many of the units, at random: booklets are dealt in turn, so every kth unit would miss some."""
    if len(evidence.unit) <= most:
        return evidence
    return evidence.where((np.random.default_rng(0).permutation(len(evidence.unit)) < most)[evidence.responses.person])


def _item_directions(like: Parameters, evidence: Evidence) -> Design:
    """The steps and slopes of the items that were answered, with their priors."""
    unanswered = np.bincount(evidence.responses.item, minlength=len(like.slopes)) == 0
    effects = np.ones(len(like.effects), bool)
    whole = design_of(like, Specification(0 * unanswered, unanswered, effects, [], 0 * effects), like.regression**0)
    own = whole.moving(np.arange(like.places.mean))
    sds = np.where(np.isin(own, whole.moving(like.places.slopes)), SLOPE_PRIOR_SD, STEP_PRIOR_SD)
    return Design.held(like).along(whole.matrix[:, own], sds**-2)


class _JointModel(PopulationModel):
    """The expected total keeps its level and its slope, so facets and unanswered items still fit the scale."""

    def _maximum(self, form: Form, like: Parameters, design: Design) -> Fit:
        instrument, items, first = self.evidence.instrument, _item_directions(like, self.evidence), like.places.mean
        given = instrument.parameters
        offset = np.append(given.vector()[:first], design.offset[first:])
        design = replace(design, offset=offset).along(items.matrix, items.ridge)
        totals = instrument.expected(self.evidence.items, given.mean + given.sd * PROBES)[0].gradients[:, :first]
        constraints = np.array([PROBES**0, PROBES]) * np.exp(-(PROBES**2) / 2) @ totals @ design.matrix[:first]
        start = design.transposed @ (like.vector() - offset) / (design.matrix**2).sum(axis=0)
        latent = Joint.of(self.sample, form)
        return maximum_likelihood(latent, like, replace(design, constraints=constraints), True, start)


def _sloped(given: Parameters) -> Parameters:
    return given if given.has_slopes else replace(given, family=FAMILIES["gpcm"])


def _graded(given: Parameters) -> Parameters:
    """Graded items with about the same chance of reaching each category, by weighted least squares on its log odds."""
    thetas = given.mean + given.sd * PROBES
    reached = categories.at_least(categories.probabilities(*categories.crossed(given, thetas))).clip(1e-12, 1 - 1e-12)
    weights, logits = reached * (1 - reached), logit(reached)  # (boundaries, items, probes)
    centres, levels = (np.vecdot(weights, each) / weights.sum(axis=2) for each in (thetas, logits))
    centred = thetas - centres[..., None]
    slopes = (weights * centred * logits).sum(axis=(0, 2)) / (weights * centred**2).sum(axis=(0, 2))
    steps = np.maximum.accumulate(slopes * centres - levels).T * given.has_step
    return replace(given, family=FAMILIES["grm"], steps=steps, slopes=slopes)
