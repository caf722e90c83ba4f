"""Error rates of --invariance, and the coverage of latent means and of correlations between scales.

python benchmarks/study_scales.py invariance|correlations [SAMPLES]
"""

import sys

import numpy as np
import pandas as pd
from harness import print_header, print_row

import scalegauge as sg

LOADINGS = np.array([0.8, 0.7, 0.6, 0.7, 0.5, 0.8])
DIFFERENCE = 0.4
# Name: clusters, their size, whether the groups are of whole clusters, and the shift of one intercept.
GROUPS = {
    "2 x 100 rows": (200, 1, True, 0),
    "2 x 500 rows": (1000, 1, True, 0),
    "2 x 500 rows, one intercept 0.4 higher": (1000, 1, True, 0.4),
    "2 x 15 clusters of 20": (30, 20, True, 0),
    "2 x 50 clusters of 20": (100, 20, True, 0),
    "30 clusters of 20 that hold both groups": (30, 20, False, 0),
}
# Name: clusters, their size, the traits' correlation, whether the first scale has two factors, and cross-loadings.
SCALES = {
    "100 rows": (100, 1, 0.5, False, 0),
    "100 rows, correlation .9": (100, 1, 0.9, False, 0),
    "500 rows, one scale with two factors": (500, 1, 0.5, True, 0),
    "500 rows, cross-loadings": (500, 1, 0.3, False, 0.3),
    "30 clusters of 10": (30, 10, 0.5, False, 0),
    "100 clusters of 10": (100, 10, 0.5, False, 0),
    "100 clusters of 10, cross-loadings": (100, 10, 0.3, False, 0.3),
}


def skewed(rng, *shape):
    return (rng.gamma(4, size=shape) - 4) / 2


def with_gaps(rng, answers, cluster):
    answers[rng.random(answers.shape) < 0.03] = np.nan
    return pd.DataFrame(answers).add_prefix("y").assign(cluster=cluster)


def two_groups(rng, n_clusters, size, by_cluster, shift):
    cluster = np.repeat(np.arange(n_clusters), size)
    group = (cluster if by_cluster else np.arange(len(cluster))) % 2
    trait, errors = (
        np.sqrt(share) * skewed(rng, n_clusters, width)[cluster] + np.sqrt(1 - share) * skewed(rng, len(cluster), width)
        for share, width in ((0.2, 1), (0.05, 6))
    )
    answers = (trait + DIFFERENCE * group[:, None]) * LOADINGS + errors * np.sqrt(1 - LOADINGS**2)
    answers[:, 1] += shift * group
    return with_gaps(rng, answers, cluster).assign(group=group)


def invariance(n_samples):
    print_header("Data", "Metric rejected", "Scalar", "Strict", "An item freed", "Latent mean: bias", "Coverage")
    for name, design in GROUPS.items():
        lines = []
        for seed in range(n_samples):
            frame, cluster = two_groups(np.random.default_rng(seed), *design), "cluster" if design[1] > 1 else None
            tables = sg.reliability(frame, items="y*", cluster=cluster, invariance="group").tables
            mean = tables["latent_means"].iloc[1]
            p = tables["invariance"][["difference_p", "score_p"]][1:4].max(axis=1)
            errors = [*(p < 0.05), tables["invariance_items"]["freed"].any()]
            lines.append([*errors, mean["estimate"] - DIFFERENCE, mean["lower"] <= DIFFERENCE <= mean["upper"]])
        *rates, bias, coverage = np.mean(lines, axis=0)
        print_row(name, *(f"{rate:.1%}" for rate in rates), f"{bias:+.3f}", f"{coverage:.1%}")


def two_scales(rng, n_clusters, size, correlation, has_two, cross):
    """The first scale's halves may have parts of their own, which count in its true score."""
    cluster, answers = np.repeat(np.arange(n_clusters), size), 0
    for units, spread, error in ((np.arange(len(cluster)), 1, 0.7), (cluster, 0.5 * (size > 1), 0.15 * (size > 1))):
        first, other, apart = skewed(rng, 3, units.max() + 1, 1)
        second = correlation * first + np.sqrt(1 - correlation**2) * other
        halves = has_two * apart * 0.7 * np.array([1, 1, 1, -1, -1, -1])  # whose sum is zero
        common = np.hstack([first * LOADINGS + halves, second * LOADINGS[:4]])
        common += cross * np.hstack([second * [1, 0, 0, 0, -1, 0], first * [1, 0, -1, 0]])  # as are these
        answers = answers + (spread * common + error * skewed(rng, *common.shape))[units]
    return with_gaps(rng, answers, cluster)


def correlations(n_samples):
    print_header("Data", "Level", "Bias", "Coverage")
    for name, design in SCALES.items():
        options = {"scales": {"a": "y0:y5", "b": "y6:y9"}, "cluster": "cluster" if design[1] > 1 else None}
        frames = (two_scales(np.random.default_rng(seed), *design) for seed in range(n_samples))
        found = pd.concat(sg.reliability(frame, **options).tables["correlations"] for frame in frames)
        for level, own in found.dropna(subset="estimate").groupby("level"):
            is_covered = (own["lower"] <= design[2]) & (design[2] <= own["upper"])
            print_row(name, level, f"{own['estimate'].mean() - design[2]:+.3f}", f"{is_covered.mean():.1%}")


if __name__ == "__main__":
    {"invariance": invariance, "correlations": correlations}[sys.argv[1]](int((sys.argv[2:] or [400])[0]))
