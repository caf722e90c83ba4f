"""What the population model says of each unit: its chance of each level, and plausible values."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from scalegauge.arrays import Floats
from scalegauge.irt.latent.flexible import FlexibleEvaluation
from scalegauge.numerics.groups import group_sums
from scalegauge.numerics.parallel import parallel_map
from scalegauge.numerics.quadrature import draws_from
from scalegauge.survey.design import ratio_or_zero
from scalegauge.survey.evidence import Evidence, normal_draws
from scalegauge.survey.levels import level_weights
from scalegauge.survey.population import FINENESS, Distribution, Fitted, PopulationModel

FINER = 3  # than the nodes of the fit: draws that are spread evenly about their nodes then keep the shares of levels


def level_chances(population: FlexibleEvaluation, cuts: Floats) -> Floats:
    """Profiles x levels."""
    weights = level_weights(population.nodes, cuts).T
    chances = np.maximum(np.vstack([each.weights @ weights for _, each in population.posteriors()]), 0)
    return chances / chances.sum(axis=1, keepdims=True)


def posterior_moments(population: FlexibleEvaluation, evidence: Evidence) -> Floats:
    """(2, profiles): the means and SDs."""
    measures = evidence.instrument.reported(evidence.items, population.nodes)[0].values
    powers = np.array([measures, measures**2])
    first, second = np.hstack([powers @ each.weights.T for _, each in population.posteriors()])
    return np.array([first, np.sqrt(np.maximum(second - first**2, 0))])


@dataclass(frozen=True)
class Classification:
    """What comes of placing each unit at its most probable level."""

    placed: Floats  # the share of units at each level
    really: Floats  # placed level x true level, each row summing to 1
    accuracy: float
    consistency: float  # the chance that two independent draws from a unit's posterior agree


def classify(chances: Floats, weights: Floats) -> Classification:
    shares, level = weights / weights.sum(), chances.argmax(axis=1)
    joint = group_sums(level, shares[:, None] * chances, chances.shape[1])
    placed = joint.sum(axis=1)
    consistency = float(shares @ (chances**2).sum(axis=1))
    return Classification(placed, ratio_or_zero(joint, placed[:, None]), float(np.trace(joint)), consistency)


def plausible_values(fitted: Fitted, count: int, seed: int) -> Floats:
    """Count x units. Each set has its own draw of the calibration and of the population model."""
    rng, model = np.random.default_rng(seed), fitted.model
    tasks = list(zip(model.evidence.instrument.errors(count, rng), rng.spawn(count), strict=True))
    return np.array(parallel_map(partial(_one_set, model, fitted.distribution), tasks, "Plausible values"))


def _one_set(model: PopulationModel, found: Distribution, task: tuple[Floats, np.random.Generator]) -> Floats:
    (error, rng), vector = task, found.parameters.vector()
    vector[model.evidence.instrument.parameters.places_in(found.parameters)] += error
    fitted = model.fit(replace(found, parameters=replace(found.parameters.with_vector(vector), sd=found.parameters.sd)))
    parameters, own = fitted.fit.parameters, fitted.fit.design.matrix @ normal_draws(fitted.covariance, 1, rng)[0]
    drawn = fitted.population(parameters.with_vector(parameters.vector() + own), FINENESS / FINER)
    parts = ((batch.rows, drawn.nodes[0], each.weights) for batch, each in drawn.posteriors())
    traits = draws_from(parts, drawn.nodes[1] - drawn.nodes[0], model.profile, rng.random((len(model.profile), 1)))
    measures = model.evidence.instrument.reported(model.evidence.items, drawn.nodes)[0]
    return np.interp(traits[:, 0], drawn.nodes, measures.values + measures.gradients @ error)
