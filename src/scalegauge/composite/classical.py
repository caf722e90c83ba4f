"""Classical statistics of the observed answers and sums. They need no model."""

from dataclasses import dataclass

import numpy as np
from scipy.special import fdtrc, fdtri, stdtrit

from scalegauge.arrays import Floats, Ints
from scalegauge.composite.analysis import Analysis
from scalegauge.composite.coefficients import ratio
from scalegauge.composite.layouts import Layout
from scalegauge.composite.sample import Sample
from scalegauge.inference.intervals import Estimate
from scalegauge.numerics.blocks import even_blocks
from scalegauge.numerics.groups import group_sums


def shape(sample: Sample, weights: Floats, ends: Floats) -> dict[str, Floats]:
    """Each column's skewness and excess kurtosis, and its shares of answers at the `ends` (2, columns)."""
    low, high = (ends - sample.centre) / sample.scale + [[1e-9], [-1e-9]]
    totals = np.zeros((7, sample.n_items))
    for block in even_blocks(len(weights), 8 * sample.n_items):
        values, own = sample.values[block], weights[block]
        squares = values * values
        terms = (~sample.missing[block], values, squares, squares * values, squares**2, values < low, values > high)
        totals += [own @ term for term in terms]  # a gap holds 0, which adds to none of the others
    mean, second, third, fourth, floor, ceiling = totals[1:] / totals[0]
    variance = second - mean**2
    return {
        "skewness": (third - 3 * mean * second + 2 * mean**3) / variance**1.5,
        "kurtosis": (fourth - 4 * mean * third + 6 * mean**2 * second - 3 * mean**4) / variance**2 - 3,
        "floor": floor,
        "ceiling": ceiling,
    }


def mean_and_sd(analysis: Analysis, item_weights: Floats, offset: float = 0, divisor: float = 1) -> dict[str, float]:
    """Of the score (offset + weighted sum) / divisor, from all the answers that there are."""
    saturated, weights = analysis.saturated.point, item_weights * analysis.sample.scale
    mean = offset + analysis.likelihood.item_means(saturated.mean) @ item_weights
    variance = weights @ saturated.covariances.total.sum(axis=0) @ weights
    return {"mean": float(mean / divisor), "sd": float(np.sqrt(max(variance, 0)) / divisor)}


def item_rest(covariance: Floats, weights: Floats) -> Floats:
    """Each item's correlation with the weighted sum of the others. An item that is subtracted counts as turned."""
    weighted = covariance * np.outer(weights, weights)
    own, with_all = weighted.diagonal(), weighted.sum(axis=1)
    return ratio(with_all - own, np.sqrt(own * np.maximum(with_all.sum() - 2 * with_all + own, 0)))


def mean_correlation(covariance: Floats, weights: Floats) -> float:
    """The mean over all pairs of items."""
    unit, n_items = np.sign(weights) / np.sqrt(covariance.diagonal()), len(weights)
    return float((unit @ covariance @ unit - n_items) / (n_items * (n_items - 1)))


@dataclass(frozen=True)
class OneWay:
    """The one-way analysis of variance of a score, without weights."""

    f: float
    df_between: int
    df_within: int

    @classmethod
    def of(cls, scores: Floats, cluster: Ints) -> "OneWay | None":
        """None if the scores that are not blank leave a mean square without degrees of freedom, or at zero."""
        if (is_blank := np.isnan(scores)).any():
            scores, cluster = scores[~is_blank], cluster[~is_blank]
        n_clusters = int(np.count_nonzero(counts := np.bincount(cluster)))
        df_between, df_within = n_clusters - 1, len(scores) - n_clusters
        if min(df_between, df_within) < 1:
            return None
        means = np.bincount(cluster, scores) / np.maximum(counts, 1)
        deviations = scores - means.take(cluster)
        between, within = counts @ (means - counts @ means / len(scores)) ** 2, deviations @ deviations
        if min(between, within) <= 1e-12 * (between + within):
            return None
        return cls(float(between / df_between / (within / df_within)), df_between, df_within)

    @property
    def p(self) -> float:
        return float(fdtrc(self.df_between, self.df_within, self.f))

    def iccs(self, confidence: float) -> list[Estimate]:
        """ICC(1) and ICC(2) as Bliese (2000) has them, with the limits that follow from the F distribution."""
        size = 1 + self.df_within / (self.df_between + 1)
        quantiles = fdtri(self.df_between, self.df_within, [(1 + confidence) / 2, (1 - confidence) / 2])
        f, se = self.f / np.append(1, quantiles), self.f * np.sqrt(2 / self.df_between + 2 / self.df_within)
        single, mean = (f - 1) / (f + size - 1), 1 - 1 / f
        return [
            Estimate("icc1_anova", single[0], se * size / (self.f + size - 1) ** 2, *single[1:]),
            Estimate("icc2_anova", mean[0], se / self.f**2, *mean[1:]),
        ]


def agreement(sample: Sample, cluster: Ints, ends: Floats) -> dict[str, Floats]:
    """Each cluster's rwg(j) against a uniform null, and its average deviation from the item means.

    An item counts in a cluster if two members answered it. `ends` (2, items) are those of the answer scales.
    """
    n_clusters, has_gaps = int(cluster.max()) + 1, bool(sample.n_missing.any())
    counts = group_sums(cluster, ~sample.missing, n_clusters) if has_gaps else np.bincount(cluster)[:, None]
    means = group_sums(cluster, sample.values, n_clusters) / np.maximum(counts, 1)
    deviations = means.take(cluster, axis=0)
    deviations -= sample.values
    np.abs(deviations, out=deviations)
    if has_gaps:
        deviations[sample.missing] = 0
    absolute = group_sums(cluster, deviations, n_clusters) * sample.scale / np.maximum(counts, 1)
    variances = group_sums(cluster, np.square(deviations, out=deviations), n_clusters) / np.maximum(counts - 1, 1)
    first = (sample.values[:200] * sample.scale + sample.centre)[~sample.missing[:200]]
    step = float(np.abs(first - first.round()).max() < 1e-6)  # between categories; 0 for continuous answers
    uniform = ((ends[1] - ends[0] + step) ** 2 - step) / 12
    n_items = np.broadcast_to(counts > 1, means.shape).sum(axis=1)
    share = np.minimum(ratio(variances @ (sample.scale**2 / uniform), n_items), 1)
    return {
        "rwg": n_items * (1 - share) / (n_items * (1 - share) + share),
        "average_deviation": ratio(absolute.sum(axis=1), n_items),
    }


def without_tiny(layout: Layout, reliabilities: Floats, median: int) -> tuple[int, int, float]:
    """Of the clusters with at most a quarter of the median size: their number, the largest's size, and how reliable
    the other clusters' means are together."""
    counts = layout.counts[0]
    is_tiny = counts <= median / 4
    # The inverse of a mean's reliability is linear in the inverse of its size.
    weights = layout.unit_weights * ~is_tiny
    others = weights.sum() / (weights @ (1 / np.maximum(reliabilities, 1e-12)))
    return int(is_tiny.sum()), int(counts[is_tiny].max(initial=0)), float(others)


def cell_means(scores: Floats, occasion: Ints, person: Ints) -> Floats:
    """(occasions, persons), NaN where there is no score."""
    shape = int(occasion.max()) + 1, int(person.max()) + 1
    cell, terms = occasion * shape[1] + person, (np.nan_to_num(scores), ~np.isnan(scores))
    return ratio(*(group_sums(cell, own, shape[0] * shape[1]) for own in terms)).reshape(shape)


def retest(first: Floats, second: Floats, weights: Floats, confidence: float) -> dict[str, float]:
    """Of the persons with both scores: Pearson's correlation, and the ICC for the absolute agreement of one score.

    The intervals are Fisher's, with errors from each person's influence, so they assume no normality.
    """
    has_both = ~np.isnan(first + second)
    pair, weights, n = np.array([first, second])[:, has_both], weights[has_both], int(has_both.sum())
    if n < 4 or not np.ptp(pair, axis=1).all():
        return {"n": n}
    weights = weights / weights.sum()
    means = pair @ weights
    (x, y), change = pair - means[:, None], means[1] - means[0]
    var_x, var_y, covariance = np.array([x * x, y * y, x * y]) @ weights
    correlation = covariance / np.sqrt(var_x * var_y)
    on_correlation = x * y / np.sqrt(var_x * var_y) - correlation * (x * x / var_x + y * y / var_y) / 2
    # McGraw and Wong's ICC(A,1), written in moments.
    spread = var_x + var_y + ((n - 1) * change**2 - (var_x + var_y - 2 * covariance)) / n
    icc = 2 * covariance / spread
    on_icc = (2 * x * y - icc * (x * x + y * y + 2 * change * (y - x))) / spread
    found = {"n": n, "change": change}
    for name, prefix, estimate, influence in (
        ("estimate", "", correlation, on_correlation),
        ("icc", "icc_", icc, on_icc),
    ):
        terms = weights * (influence - weights @ influence) / (1 - weights) ** 2
        lower, upper = fisher_limits(estimate, np.sqrt(terms @ terms), 1 / (weights @ weights) - 2, confidence)
        found |= {name: estimate, f"{prefix}lower": lower, f"{prefix}upper": upper}
    return found


def fisher_limits(correlation: float, se: float, df: float, confidence: float) -> tuple[float, float]:
    """Limits that are symmetric in Fisher's z."""
    correlation = float(np.clip(correlation, -1 + 1e-12, 1 - 1e-12))
    half = stdtrit(df, (1 + confidence) / 2) * se / (1 - correlation**2)
    return float(np.tanh(np.arctanh(correlation) - half)), float(np.tanh(np.arctanh(correlation) + half))
