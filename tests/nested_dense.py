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
