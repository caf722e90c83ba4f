"""The change from a calibration's own population, with the error of the link between the two.

Items drift from one occasion to the next. Their drift counts as random, with a mean of zero and a variance that
their displacements show, so other items would have given another change.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.errors import FitError
from scalegauge.inference.significance import SIGNIFICANCE, holm
from scalegauge.irt import categories
from scalegauge.irt.design import LOG_SD_UNIT, Design
from scalegauge.irt.estimator import maximum_likelihood
from scalegauge.irt.latent.independent import Independent
from scalegauge.irt.likelihood import Sample
from scalegauge.irt.parameters import Parameters
from scalegauge.survey.design import Design as SamplingDesign
from scalegauge.survey.design import ratio_or_zero
from scalegauge.survey.estimates import Estimate, Spread
from scalegauge.survey.evidence import Evidence, Instrument
from scalegauge.survey.latent import LatentEstimates
from scalegauge.survey.population import LOG_SD_PRIOR_SD, MEAN_PRIOR_SD, Distribution, Fitted

DRIFT_PRIOR_SD = 5.0  # logits: it keeps an item finite that everybody now passes
DRIFTED = 0.3  # logits: a smaller displacement is not worth naming
FEWEST_UNITS, MOST_FITS = 30, 100  # so many of the largest subgroups have their own drift fitted


@dataclass(frozen=True)
class Drift:
    """How much harder each of the `items` has become, against the others, with both samples' errors.

    Attributes:
        shares: Each item's share in the link.
        variance: Of the drift, beyond what those errors explain.
        is_of_slope: The items that hardly moved, once slopes other than the calibration's are allowed for.
    """

    items: Ints
    estimate: Floats
    se: Floats
    shares: Floats
    variance: float
    is_of_slope: Mask | bool = False

    @property
    def p_holm(self) -> Floats:
        return holm(2 * ndtr(-np.abs(self.estimate / self.se)))

    @property
    def flagged(self) -> Mask:
        return (self.p_holm < SIGNIFICANCE) & (np.abs(self.estimate) >= DRIFTED) & np.logical_not(self.is_of_slope)

    @property
    def link_error(self) -> float:
        return float(np.sqrt(self.variance * self.shares @ self.shares))

    def beside(self, calibrated: Parameters, refit: Parameters) -> "Drift":
        """An item that is steeper than its calibration says seems easier to abler persons, though it is as it was."""
        nodes, masses = np.polynomial.hermite_e.hermegauss(21)
        thetas = calibrated.mean + calibrated.sd * nodes
        before, now, above = (
            categories.moments(*categories.crossed(own, at, self.items)).expected @ masses
            for own, at in ((calibrated, thetas), (refit, thetas), (calibrated, thetas + DRIFTED))
        )
        return replace(
            self, is_of_slope=self.is_of_slope | (np.sign(self.estimate) * (before - now) < np.abs(above - before))
        )


def item_drift(
    evidence: Evidence, weights: Floats, sample: SamplingDesign, mode: int | None, gradient: Floats
) -> Drift:
    """Among the units with `weights`. `gradient` is their mean's, by the calibration's parameters."""
    instrument, persons = evidence.instrument, np.flatnonzero(weights[evidence.unit])
    parameters, units = Distribution.calibrated(instrument.parameters).parameters, evidence.unit[persons]
    places, predictors = parameters.places, instrument.calibration.coding.predictors(np.empty((len(units), 0)))
    responses = evidence.responses.of_persons(persons)
    responses = replace(responses, predictors=predictors, weights=weights[units] / weights[units].mean())
    items = np.flatnonzero(np.bincount(responses.item))
    # Moving an item's location moves all its steps; and a location is the mean of the steps, over the slope.
    moves, locations = np.zeros((2, len(items), places.size))
    own = np.arange(len(items))[:, None], places.steps[items]
    moves[own] = parameters.has_step[items] * parameters.slopes[items, None]
    locations[own] = parameters.location_weights[items] / parameters.slopes[items, None]
    design = Design.held(parameters).along(moves.T, DRIFT_PRIOR_SD**-2)  # a change in the mean moves them all
    design = design if mode is None else design.freeing(places.effects[[mode]], 1.5, MEAN_PRIOR_SD)
    design = design.freeing(np.array([places.log_sd]), LOG_SD_UNIT, LOG_SD_PRIOR_SD)
    fit = maximum_likelihood(Independent(Sample(responses, parameters)), parameters, design)
    shares = moves @ gradient
    contrasts = (
        locations - (shares / shares.sum() if shares.sum() > 0 else np.ones(len(items)) / len(items)) @ locations
    )
    estimate = contrasts @ (fit.parameters.vector() - parameters.vector())
    noise = (
        fit.covariance.over(sample.of_items(units, weights), fit.evaluation).errors(contrasts) ** 2
        + instrument.covariance(contrasts).variances
    )
    if len(items) < 2:
        return Drift(items[:0], estimate[:0], noise[:0], shares[:0], 0.0)
    excess = (estimate**2 / noise - 1).sum() / (1 / noise).sum() * len(items) / (len(items) - 1)
    # A steep short form spreads its items out.
    at, is_short = contrasts @ parameters.vector(), 3 < len(items) < len(evidence.items) and not parameters.has_slopes
    is_of_slope = np.abs(estimate - is_short * at * (at @ estimate) / (at @ at + 0.5)) < DRIFTED
    return Drift(items, estimate, np.sqrt(noise), shares, max(float(excess), 0), is_of_slope)


def subgroup_drifts(overall: Drift, sizes: Floats, fitted: Callable[[int], Drift]) -> list[Drift]:
    """Each subgroup's own. One that is too small to show it takes the others' average, and no less than `overall`."""
    own = {}
    for group in np.argsort(-sizes, kind="stable")[:MOST_FITS]:
        with suppress(FitError):
            if sizes[group] >= FEWEST_UNITS and len((found := fitted(group)).items):
                own[group] = found
    average = sum(each.variance for each in own.values()) / max(len(own), 1)
    typical = replace(overall, variance=max(average, overall.variance))
    return [own.get(group, typical) for group in np.arange(len(sizes))]


@dataclass(frozen=True)
class ShortForm:
    """A short form may show another SD only because its items are steeper, or lie elsewhere in a skewed trait.

    If so, a change would be off by `shift` and too large by `stretch`. The answers cannot tell if it is so.
    """

    shift: float = 0.0
    stretch: float = 1.0

    @classmethod
    def of(cls, normal: Fitted, is_as_calibrated: bool) -> "ShortForm":
        """`is_as_calibrated`: neither the trait's shape nor the slopes speak against the `normal` fit."""
        evidence, found = normal.model.evidence, normal.fit.parameters
        left_out = 1 - int(np.count_nonzero(np.bincount(evidence.responses.item))) / len(evidence.items)
        if found.has_slopes and is_as_calibrated:
            return cls()
        log_ratio = min(2 * left_out, 1) * np.log(found.sd / evidence.instrument.parameters.sd)
        (_, both), (_, of_sd) = normal.fit.covariance.among(np.array([found.places.mean, found.places.log_sd]))
        return cls(float(both / of_sd * log_ratio), 1.0 if found.has_slopes else float(np.exp(log_ratio)))


def change(
    found: LatentEstimates, instrument: Instrument, baseline: Floats, drifts: Sequence[Drift], form: ShortForm
) -> Estimate:
    """`baseline` holds the centred covariates' means in the calibration's own population.

    From a short `form` it lies halfway between the two readings, and each is one further standard error away.
    """
    mean, parameters = found.mean, instrument.parameters
    earlier = np.zeros(parameters.places.size)
    earlier[parameters.places.mean], earlier[parameters.places.regression] = 1, baseline
    gradients, link = found.mean_gradients, Spread.independent(np.array([each.link_error**2 for each in drifts]))
    spread = mean.spread + instrument.covariance(gradients) * -1 + instrument.covariance(gradients - earlier) + link
    share = ratio_or_zero(link.variances, spread.variances)
    link_df = np.array([max(len(each.items) - 1, 1) for each in drifts])
    df = ratio_or_zero(mean.freedom, (1 - share) ** 2 + share**2 * mean.freedom / link_df)
    value = mean.value - earlier @ parameters.vector()
    doubt = (value - (value - form.shift) / form.stretch) / 2
    value, spread = value - doubt, spread + Spread.of(doubt[None])
    return replace(mean, name="change", value=value, spread=spread, freedom=np.minimum(df, mean.freedom))
