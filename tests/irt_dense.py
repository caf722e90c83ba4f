"""The item response models as textbooks state them: one person and one answer at a time. And data to try them on."""

import numpy as np
from scipy.special import expit, logsumexp, softmax
from scipy.stats import norm

from scalegauge.irt.families import FAMILIES
from scalegauge.irt.parameters import Parameters
from scalegauge.irt.predictors import Predictors
from scalegauge.irt.responses import Cells, Responses


def category_probabilities(parameters, item, location):
    """(categories, thetas)"""
    z = parameters.slopes[item] * location - parameters.steps[item, : parameters.tops[item], None]
    if parameters.model == "grm":
        return -np.diff(np.vstack([np.ones_like(location), expit(z), np.zeros_like(location)]), axis=0)
    logits = np.vstack([np.zeros_like(location), np.cumsum(z, axis=0)])
    return softmax(np.where(parameters.possible[item, : len(logits), None], logits, -np.inf), axis=0)


def conditional_logliks(parameters, responses, thetas):
    """(persons, thetas)"""
    cells, found = responses.cells, np.zeros((responses.n_persons, len(thetas)))
    tables = [
        category_probabilities(parameters, item, thetas - parameters.effects[cells.levels[context]].sum())
        for item, context in zip(cells.item, cells.context, strict=True)
    ]
    for person, cell, score in zip(responses.person, responses.cell, responses.score, strict=True):
        found[person] += np.log(tables[cell][score] + 1e-300)
    return found


def marginal_logliks(parameters, responses, thetas):
    """(persons,), by a plain sum over evenly spaced thetas."""
    means = parameters.mean + responses.predictors.covariates @ parameters.regression
    priors = norm.logpdf(thetas, means[:, None], parameters.sd) + np.log(thetas[1] - thetas[0])
    return logsumexp(conditional_logliks(parameters, responses, thetas) + priors, axis=1)


def small_problem(model, layout, seed=1, n_persons=25):
    """Items of 2 to 4 categories, one of them with an unused middle one; covariates, weights and repeats."""
    rng = np.random.default_rng(seed)
    n_items, n_effects = (40 if layout == "sparse" else 5), 5 * (layout in ("facets", "ratings"))
    possible = np.arange(4) <= np.resize([3, 1, 2], n_items)[:, None]
    steps = np.sort(rng.normal(size=(n_items, 3)), axis=1) + 0.3 * np.arange(3)
    possible[0, 1], steps[0, 0] = False, steps[0, 1] * (model == "grm")
    slopes = np.ones(n_items) if model == "pcm" else rng.uniform(0.5, 1.5, n_items) * np.resize([1, 1, -1], n_items)
    parameters = Parameters(
        FAMILIES[model], possible, steps, slopes, rng.normal(0, 0.5, n_effects), 0.3, np.array([0.4]), 1.2
    )
    cells = Cells.plain(n_items)
    if n_effects:
        levels = np.array([[rater, task] for rater in range(3) for task in (3, 4)])
        cells = Cells(np.tile(np.arange(n_items), 6), np.repeat(np.arange(6), n_items), levels)
    met = [np.sort(rng.integers(len(cells.item), size=rng.integers(1, 9))) for _ in range(n_persons - 5)]
    if layout == "matrix":  # no repeats
        met = list(map(np.unique, met))
    if layout == "ratings":  # whole ones, in two contexts
        met = [(n_items * np.sort(rng.choice(6, 2, replace=False))[:, None] + np.arange(n_items)).ravel() for _ in met]
    met += [met[0]] * 5
    cell = np.concatenate(met)
    score = np.array([rng.choice(np.flatnonzero(possible[item])) for item in cells.item[cell]])
    starts, covariates = np.cumsum([0, *map(len, met)]), rng.integers(2, size=(n_persons, 1)) - 0.5
    return (
        rng,
        parameters,
        Responses(starts, cell, score, cells, Predictors.of(covariates), rng.uniform(0.5, 1.5, n_persons)),
    )
