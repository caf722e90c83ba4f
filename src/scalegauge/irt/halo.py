"""Halo: a rater's impression of a person colours all the answers of that rating.

It is the two-level model, with the person as the cluster and the rating as its member. The items and the facets keep
their values, so that all stays on one scale. The two variances then follow from how well ratings agree.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from scalegauge.arrays import Floats
from scalegauge.irt import categories
from scalegauge.irt.covariance import Covariance
from scalegauge.irt.design import LOG_SD_UNIT, Design
from scalegauge.irt.estimator import NUDGE, Fit, NoMaximum, maximum_likelihood
from scalegauge.irt.influence import through_estimates
from scalegauge.irt.kernel import Chunk, Curves
from scalegauge.irt.latent.clusters import ClusterEvaluation, Clusters, split_sd
from scalegauge.irt.latent.normal import Normal
from scalegauge.irt.likelihood import Evaluation
from scalegauge.irt.parameters import Parameters
from scalegauge.irt.ratings import Ratings
from scalegauge.irt.responses import Responses
from scalegauge.numerics.quadrature import draws_from

LEAST_Z, LEAST_SD = 1.645, 0.05
LEAST_SHARE = 0.02  # of a rating's error variance; less would change nothing that is reported


@dataclass(frozen=True)
class Halo:
    """`facets` define a rating, and `sd` is that of its impression. The persons keep a `share` of the plain SD."""

    facets: tuple[int, ...]
    sd: float
    share: float

    def nested(self, parameters: Parameters) -> Parameters:
        between = self.share * parameters.sd
        return replace(parameters, sd=np.hypot(between, self.sd), nesting=np.arctan2([between], self.sd))

    def evaluate(self, parameters: Parameters, responses: Responses) -> ClusterEvaluation:
        ratings, nested = Ratings.of(responses, self.facets), self.nested(parameters)
        latent = Clusters(ratings.responses, nested, ratings.person)
        return latent.at(nested, *(grid.nodes for grid in latent.grids(nested, 7.0, 0.9)))

    def added_variances(self, parameters: Parameters, responses: Responses, thetas: Floats) -> Floats:
        """(persons,): a measure averages the impressions by their ratings' information."""
        ratings = Ratings.of(responses, self.facets)
        known = ratings.sums(_information(parameters, responses, thetas))
        return self.sd**2 * np.bincount(ratings.person, (known / ratings.totals(known)) ** 2)

    def covariance(self, fit: Fit) -> Covariance:
        """Of the plain fit. The part of the impressions that a person's ratings do not share acts on the effects."""
        responses, places, inverse = fit.sample.responses, fit.parameters.places, fit.covariance.inverse
        ratings, thetas = Ratings.of(responses, self.facets), fit.evaluation.means[fit.sample.patterns.of_person]
        known, own = _information(fit.parameters, responses, thetas), ratings.responses
        effects = places.effects[own.cells.effects[own.cell]]
        entries = known[ratings.order].repeat(effects.shape[1]), effects.ravel(), own.starts * effects.shape[1]
        loads = sparse.csr_array(entries, (own.n_persons, places.size)) @ fit.design.matrix
        members = sparse.eye_array(responses.n_persons, format="csr")[ratings.person]
        shares = ratings.sums(known) / ratings.totals(ratings.sums(known))
        loads = loads - (members @ (members.T @ loads)).multiply(shares[:, None])
        excess = self.sd**2 * (loads.T @ loads) @ inverse
        design_effects = 1 + np.array([excess.diagonal(), 2 * excess.diagonal() + np.vecdot(excess, excess.T)])
        return replace(fit.covariance, sandwich=inverse + inverse @ excess, design_effects=design_effects)


def _information(parameters: Parameters, responses: Responses, thetas: Floats) -> Floats:
    locations = responses.locations(thetas, responses.cells.shifts(parameters.effects))
    return categories.information(parameters, responses.item, locations) + 1e-12


def fit_halo(evaluation: Evaluation, start: Halo | None = None) -> tuple[Halo, Fit] | None:
    """From a `start`, or else for the kind of rating in which the answers show it most clearly, if in any."""
    parameters = evaluation.parameters
    if parameters.sd < LEAST_SD or not (start := start or _clearest(evaluation)):
        return None
    ratings, like = Ratings.of(evaluation.sample.responses, start.facets), start.nested(parameters)
    if np.bincount(ratings.person).max() < 2 or ratings.responses.lengths.max() < 2:
        return None
    design = Design.held(like).freeing(np.array([like.places.log_sd]), LOG_SD_UNIT).freeing(like.places.nesting, 0.3)
    try:
        fit = maximum_likelihood(Clusters(ratings.responses, like, ratings.person), like, design, with_items=False)
    except NoMaximum as failure:
        if abs(failure.parameters.nesting[0]) > 1.3:  # the impressions' variance runs to zero
            return None
        raise
    between, within = split_sd(fit.parameters)
    return Halo(start.facets, float(within), float(abs(between) / parameters.sd)), fit


def through_items(of_halo: Fit, plain: Fit) -> Floats:
    """(persons,): each one's unweighted influence on the log of the trait's SD, by way of the parameters held."""
    nested, design, places = of_halo.parameters, of_halo.design, plain.parameters.places
    rates = np.zeros(nested.places.size)
    rates[places.log_sd], rates[-1] = 1, 1 / np.tan(nested.nesting[0])
    direction = design.matrix @ (of_halo.covariance.inverse @ (design.transposed @ rates))
    step = NUDGE / np.abs(direction).max()
    moved = of_halo.latent.at(nested.with_vector(nested.vector() + step * direction), *of_halo.evaluation.grids)
    by_held = (moved.gradient - of_halo.evaluation.gradient)[: places.size] / step
    by_held[places.log_sd] = 0
    return through_estimates(plain, by_held[:, None])[:, 0]


def _clearest(evaluation: Evaluation) -> Halo | None:
    responses, parameters, curves = evaluation.sample.responses, evaluation.parameters, evaluation.curves
    pattern = evaluation.sample.patterns.of_person
    every, posteriors = tuple(range(responses.cells.levels.shape[1])), evaluation.dense_posteriors.astype(np.float32)
    bends = (Curves(parameters, responses.cells, curves.nodes + NUDGE).rates - curves.rates) / NUDGE
    functions = [own.astype(np.float32) for own in (curves.rates, bends)]
    found, best = None, LEAST_Z
    for facets in dict.fromkeys([*zip(every), every]):
        score, information, noise, known, n = sum(
            _score_sums(ratings, chunk, parameters, posteriors.take(pattern[span][ratings.person], axis=0), *functions)
            for span, ratings, chunk in evaluation.sample.ratings(facets)
        )  # type: ignore[misc]
        if score > best * np.sqrt(noise) > 0 and score / information * known / n > LEAST_SHARE:
            sd, best = np.sqrt(score / information), score / np.sqrt(noise)
            found = Halo(facets, min(max(sd, 0.15 * parameters.sd), 2), 0.85) if sd > 0.08 * parameters.sd else found
    return found


def _score_sums(
    ratings: Ratings, chunk: Chunk, parameters: Parameters, weights: Floats, rates: Floats, bends: Floats
) -> Floats:
    """For Rao's test of no halo: the score, its rate and its variance; and the ratings' information and number.

    The score is the posterior mean of L''/L, summed over the ratings. The next two are as in a linear model.
    """
    own = ratings.responses
    slopes = chunk.weighted_scores(parameters.slopes).astype(np.float32)[:, None] - chunk.summed(rates)
    known = np.maximum(np.einsum("rq,rq->r", weights, chunk.summed(bends)), 1e-12).astype(float)
    scores, shares = (
        np.einsum("rq,rq->r", weights, np.square(slopes, out=slopes)) - known,
        known / ratings.totals(known),
    )
    is_new = np.diff(own.cell, prepend=-1) != 0  # repeats of one answer are no sign of a halo
    is_new[own.starts[:-1]] = True
    rate = known**2 * (1 - 1 / own.sums(is_new)) * np.maximum(1 - 2 * shares + ratings.totals(shares**2), 0)
    sampled = np.ones(own.n_persons) if own.weights is None else own.weights
    return np.array([scores, rate, 2 * sampled * rate, known * (shares < 1), shares < 1]) @ sampled


def person_posteriors(evaluation: ClusterEvaluation, prior: Normal) -> tuple[Floats, Floats]:
    """(persons,): the mean and the variance of the trait, without the impressions."""
    means, variances = evaluation.units
    between = evaluation.between_by_cluster
    return prior.means + between * means, between**2 * variances


def person_draws(evaluation: ClusterEvaluation, prior: Normal, number: int, rng: np.random.Generator) -> Floats:
    nodes, persons = evaluation.unit_nodes, np.arange(len(prior.means))
    parts = [(slice(0, len(persons)), nodes[0], evaluation.shared)]
    draws = draws_from(parts, nodes[1] - nodes[0], persons, rng.random((len(persons), number)))
    return prior.means[:, None] + evaluation.between_by_cluster[:, None] * draws
