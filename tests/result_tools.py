"""Reading a result as a user does, and data whose answers are known."""

import numpy as np
import pandas as pd


def summary(result):
    return result.tables["summary"].set_index("name")["value"]


def by_name(result, table="coefficients"):
    return result.tables[table].set_index("name")


def prose(result):
    return " ".join([*result.notes, result.methods])


def short(value, places=2):
    """As journals print a coefficient."""
    return f"{round(value, places) + 0.0:.{places}f}".replace("0.", ".", 1)


def short_p(p):
    return "p < .001" if p < 0.001 else f"p = {short(p, 3)}"


def slopes(function, at, step=1e-5):
    """(parameters, ...): central differences."""
    return np.array([np.subtract(function(at + own), function(at - own)) for own in step * np.eye(len(at))]) / step / 2


def exactly(covariance, n=500, seed=1):
    """Rows with just this covariance, and means of zero."""
    rows = np.random.default_rng(seed).standard_normal((n, len(covariance)))
    rows = np.linalg.qr(rows - rows.mean(axis=0))[0] * np.sqrt(n)
    return pd.DataFrame(rows @ np.linalg.cholesky(covariance).T).add_prefix("y")


def exactly_nested(between, within, n_clusters=100, size=8):
    """Balanced clusters, whose maximum likelihood matrices are just these."""
    means = exactly(between + within / size, n_clusters, seed=2).to_numpy().repeat(size, axis=0)
    rows = np.random.default_rng(1).standard_normal((n_clusters, size, len(within)))
    rows = np.linalg.qr((rows - rows.mean(axis=1, keepdims=True)).reshape(len(means), -1))[0]
    frame = pd.DataFrame(means + np.sqrt(n_clusters * (size - 1)) * rows @ np.linalg.cholesky(within).T)
    return frame.add_prefix("y").assign(school=np.arange(len(frame)) // size)


def one_factor(loadings, residuals):
    return np.outer(loadings, loadings) + np.eye(len(loadings)) * residuals
