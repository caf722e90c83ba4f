"""The fit statistics of data that follow the fitted model exactly: a parametric bootstrap on the data's own design."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from scalegauge import progress
from scalegauge.arrays import Floats, Ints
from scalegauge.irt import categories
from scalegauge.irt.design import Design
from scalegauge.irt.diagnostics.residuals import first_component
from scalegauge.irt.estimator import Fit, NoMaximum, maximum_likelihood
from scalegauge.irt.fit_statistics import Residuals
from scalegauge.irt.latent.independent import Independent
from scalegauge.irt.latent.normal import Normal
from scalegauge.irt.likelihood import Sample
from scalegauge.irt.parameters import Parameters
from scalegauge.irt.responses import Responses
from scalegauge.irt.scoring import likelihood_measures
from scalegauge.numerics.parallel import parallel_map

SAMPLES_A_TASK = 5


@dataclass(frozen=True)
class Replicates:
    """`mean_squares` (samples, 2, items + effects) are infit and outfit; `eigenvalues` the first residual one's."""

    mean_squares: Floats
    eigenvalues: Floats

    def limits(self, confidence: float) -> Floats:
        """(lower and upper, 2, items + effects)"""
        draws, tails = self.mean_squares, [(1 - confidence) / 2, (1 + confidence) / 2]
        known, found = ~np.isnan(draws).all(axis=0), np.full((2, *draws.shape[1:]), np.nan)
        found[:, known] = np.nanquantile(draws[:, known], tails, axis=0, method="weibull")
        return found

    def outside(self, observed: Floats, confidence: float) -> tuple[Ints, float]:
        """The places with a mean square beyond its limits, the furthest first; and how many chance would put there."""
        (lower, upper), draws = self.limits(confidence), self.mean_squares
        with np.errstate(divide="ignore", invalid="ignore"):
            distance = np.nan_to_num(np.abs(2 * observed - lower - upper) / (upper - lower)).max(axis=0)
        found = np.flatnonzero(((observed < lower) | (observed > upper)).any(axis=0))
        return found[np.argsort(-distance[found])], ((draws < lower) | (draws > upper)).any(axis=1).sum(axis=1).mean()


def mean_squares(residuals: Residuals) -> Floats:
    """(2, items + effects)"""
    parameters = residuals.parameters
    items = residuals.of_units(residuals.responses.cells.item, len(parameters.slopes))
    levels = residuals.responses.cells.effects
    by_facet = [residuals.of_units(own - own.min(), own.max() - own.min() + 1) for own in levels.T]
    return np.hstack([[each.infit, each.outfit] for each in (items, *by_facet)])


def replicates(fit: Fit, number: int, with_component: bool, seed: int) -> Replicates:
    task = partial(_samples, fit.parameters, fit.restart, fit.sample.responses, with_component, seed)
    runs = [range(start, min(start + SAMPLES_A_TASK, number)) for start in range(0, number, SAMPLES_A_TASK)]
    found = [each for run in parallel_map(task, runs, "Simulating fit limits") for each in run]
    return Replicates(*map(np.array, zip(*found, strict=True)))


def _samples(
    parameters: Parameters, design: Design, responses: Responses, with_component: bool, seed: int, numbers: range
) -> list[tuple[Floats, float]]:
    found = []
    for number in numbers:
        sample = Sample(_drawn(parameters, responses, np.random.default_rng([seed, number])), parameters)
        try:
            with progress.shown_by(None):
                own = maximum_likelihood(
                    Independent(sample), parameters, replace(design, tilt=0 * design.tilt)
                ).parameters
        except NoMaximum:  # rare, in small samples; the values that made the data then stand in for its estimates
            own = parameters
        measures = likelihood_measures(own, sample.patterns.responses)
        residuals = Residuals(own, sample, measures)
        found.append((mean_squares(residuals), first_component(residuals).eigenvalue if with_component else np.nan))
    return found


def _drawn(parameters: Parameters, responses: Responses, rng: np.random.Generator) -> Responses:
    prior = Normal.of(parameters, responses.predictors)
    thetas = rng.normal(prior.means, prior.sds)
    shifts, scores = responses.cells.shifts(parameters.effects), []
    for span, part in responses.in_blocks():
        chances = categories.probabilities(parameters, part.item, part.locations(thetas[span], shifts))
        scores.append((rng.random(len(part.cell)) < categories.at_least(chances)).sum(axis=0))
    return replace(responses, score=np.concatenate(scores).astype(responses.score.dtype))
