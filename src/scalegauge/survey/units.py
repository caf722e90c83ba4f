"""What the population model says of each unit: its chance of each level, and plausible values."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from scalegauge.arrays import Floats
from scalegauge.irt.parameters import Parameters
from scalegauge.numerics.groups import group_sums
from scalegauge.numerics.parallel import parallel_map
from scalegauge.numerics.quadrature import draws_from
from scalegauge.survey.design import ratio_or_zero
from scalegauge.survey.evidence import normal_draws
from scalegauge.survey.levels import level_weights
from scalegauge.survey.population import FINENESS, Population, PopulationModel, sampling_covariance

FINER = 3  # than the nodes of the fit: draws that are spread evenly about their nodes then keep the shares of levels


def level_chances(population: Population, cuts: Floats) -> Floats:
    """Units x levels."""
    weights = level_weights(population.nodes, cuts).T
    chances = np.maximum(np.vstack([part.weights @ weights[part.window] for part in population.posteriors()]), 0)
    return (chances / chances.sum(axis=1, keepdims=True))[population.model.profile]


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


def plausible_values(model: PopulationModel, count: int, seed: int) -> Floats:
    """Count x units. Each set has its own draw of the calibration and of the population model."""
    rng = np.random.default_rng(seed)
    tasks = list(zip(model.evidence.instrument.draws(count, rng), rng.spawn(count), strict=True))
    return np.array(parallel_map(partial(_one_set, model), tasks, "Plausible values"))


def _one_set(model: PopulationModel, task: tuple[Parameters, np.random.Generator]) -> Floats:
    parameters, rng = task
    fit = model.fit(replace(parameters, sd=model.evidence.instrument.parameters.sd))
    error = fit.design.matrix @ normal_draws(sampling_covariance(fit), 1, rng)[0]
    drawn = Population(model, fit.parameters.with_vector(fit.parameters.vector() + error), FINENESS / FINER)
    parts = ((part.rows, drawn.nodes[part.window][0], part.weights) for part in drawn.posteriors())
    return draws_from(parts, drawn.nodes[1] - drawn.nodes[0], model.profile, rng.random((len(model.profile), 1)))[:, 0]
