"""The reliability of cluster means, where they have more error than one variance within implies.

That variance rests on the large clusters, but the error of the means comes from the small ones, and persons who answer
a diary on few days often fluctuate most. Several rows of a person at one occasion also tell less than as many apart.
"""

import numpy as np

from scalegauge.arrays import Floats, Ints
from scalegauge.composite import few_clusters
from scalegauge.composite.coefficients import BETWEEN, WITHIN, Variances
from scalegauge.composite.layouts import Anova, Layout
from scalegauge.composite.sample import Sample
from scalegauge.inference.intervals import Estimate, normal_limits, share_estimate
from scalegauge.numerics.groups import group_means, renumbered

SUFFIX = "_het"
CLEAR = 1.65  # standard errors: a one-sided test at 5%


def plain_name(quoted: str) -> str:
    """Without this adjustment, or that for few clusters before it."""
    return quoted.removesuffix(SUFFIX).removesuffix(few_clusters.SUFFIX)


def _scatters(values: Floats, cluster: Ints, n_clusters: int) -> tuple[Floats, Floats]:
    """(clusters,): the variance of each one's values, and its degrees of freedom."""
    counts, totals, squares = (np.bincount(cluster, own, n_clusters) for own in (None, values, values**2))
    df = np.maximum(counts - 1.0, 0)
    return (squares - totals**2 / np.maximum(counts, 1)) / np.maximum(df, 1) * (df > 0), df


def _within(sample: Sample, layout: Layout, weights: Floats) -> tuple[Floats, Floats]:
    """(2, clusters): the variance within and its degrees of freedom, as the fit sees it and as the means feel it."""
    sums, n_clusters, cluster = sample.values @ weights, len(layout.counts[BETWEEN]), layout.codes[BETWEEN]
    if sample.n_missing.any():  # prorated: the complete rows alone may be a biased choice
        sums /= np.maximum(1 - sample.n_missing / sample.n_items, 0.5)
    if len(layout.codes) == 1:
        seen = felt = _scatters(sums, cluster, n_clusters)
    else:
        occasion = layout.codes[1]
        sums -= group_means(occasion, sums)[occasion]
        seen, (cell, used) = _scatters(sums, cluster, n_clusters), renumbered(occasion * n_clusters + cluster)
        scatters, df = _scatters(group_means(cell, sums), used % n_clusters, n_clusters)
        felt = scatters * (seen[1] + 1) / (df + 1), df
    return np.array([seen[0], felt[0]]), np.array([seen[1], felt[1]])


def allowed_for(
    plain: Estimate, sample: Sample, layout: Layout, weights: Floats, variances: Variances, anova: Anova, level: float
) -> Estimate:
    """The coefficient to quote for `plain`, with limits at that `level`."""
    (scatters, df), sizes, between = _within(sample, layout, weights), layout.counts[BETWEEN], variances.total[BETWEEN]
    if not (between > 0 and (scatters.max(axis=1) > 1e-9).all()):
        return plain
    # How a cluster's scatter counts: in the fit within, in the error of the means, and in the fit between.
    leverage, scatters = anova.leverage[: len(sizes), BETWEEN], scatters[[0, 1, 1]]
    counts = np.array(
        [layout.unit_weights * df[0], layout.unit_weights / layout.unit_weights.sum() / sizes, leverage / sizes]
    )
    errors, shares = variances.total[WITHIN] * counts[1:].sum(axis=1), counts * (df[[0, 1, 1]] > 0)
    shares /= shares.sum(axis=1, keepdims=True)
    means = np.vecdot(shares, scatters)
    moves = shares * (scatters / means[:, None] - 1)

    def kept(ratios: Floats) -> float:
        error, mistaken = errors * (ratios - [0, 1])
        return float(max(between - mistaken, 0) / (max(between - mistaken, 0) + error) * (1 + errors[0] / between))

    ratios, ratio_errors = means[1:] / means[0], np.sqrt(((moves[1:] - moves[0]) ** 2).sum(axis=1))
    if not np.log(ratios[0]) > CLEAR * ratio_errors[0]:
        return plain
    if not plain.estimate * (1 - (share := kept(ratios))) >= few_clusters.MATTERS:
        return plain
    estimate, added = plain.estimate * share, plain.estimate * (share - kept(ratios * np.exp(ratio_errors)))
    reach = np.hypot([plain.estimate - plain.lower, plain.upper - plain.estimate], normal_limits(0, added, level)[1])
    limits = np.clip([estimate - reach[0], estimate + reach[1]], 0, 1)
    return share_estimate(plain.name + SUFFIX, estimate, float(np.hypot(plain.se, added)), *limits)
