"""Textbook likelihoods, written without any of the package's algebra."""

import numpy as np
from scipy.stats import multivariate_normal


def cluster_logliks(values, cluster, mean, between, within):
    """Each cluster's answers as one long normal vector."""
    logliks = []
    for code in np.unique(cluster):
        rows = values[cluster == code]
        seen = ~np.isnan(rows.ravel())
        covariance = np.kron(np.ones((len(rows), len(rows))), between) + np.kron(np.eye(len(rows)), within)
        normal = multivariate_normal(np.tile(mean, len(rows))[seen], covariance[np.ix_(seen, seen)])
        logliks.append(normal.logpdf(rows.ravel()[seen]))
    return np.array(logliks)


def three_level_loglik(values, codes, matrices):
    """All answers as one normal vector, at the best means: the value, and its gradient by the three matrices."""
    n_rows, n_items = values.shape
    links, seen = [own[:, None] == own for own in (*codes, np.arange(n_rows))], ~np.isnan(values.ravel())
    covariance = sum(np.kron(link, matrix) for link, matrix in zip(links, matrices, strict=True))[np.ix_(seen, seen)]
    try:
        log_determinant = 2 * np.log(np.linalg.cholesky(covariance).diagonal()).sum()
    except np.linalg.LinAlgError:
        return -1e4, np.zeros_like(matrices)
    precision, design, answers = np.zeros((seen.size, seen.size)), np.tile(np.eye(n_items), (n_rows, 1)), values.ravel()
    precision[np.ix_(seen, seen)], answers = np.linalg.inv(covariance), np.nan_to_num(answers)
    residuals = answers - design @ np.linalg.solve(design.T @ precision @ design, design.T @ precision @ answers)
    pulls = precision @ residuals
    value = -(seen.sum() * np.log(2 * np.pi) + log_determinant + residuals @ pulls) / 2
    blocks = (np.outer(pulls, pulls) - precision).reshape(n_rows, n_items, n_rows, n_items)
    return value, np.tensordot(np.array(links, float), blocks, [(1, 2), (0, 2)]) / 2
