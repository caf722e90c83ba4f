"""The item response models as textbooks state them: one person and one answer at a time."""

import numpy as np
from scipy.special import expit, logsumexp, softmax
from scipy.stats import norm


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
    means = parameters.mean + responses.covariates @ parameters.regression
    priors = norm.logpdf(thetas, means[:, None], parameters.sd) + np.log(thetas[1] - thetas[0])
    return logsumexp(conditional_logliks(parameters, responses, thetas) + priors, axis=1)
