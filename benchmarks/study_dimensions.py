"""How often parallel analysis finds a second component between clusters, with and without one.

    python benchmarks/study_dimensions.py [SAMPLES]

Ten items load .7 on a factor with variance 1 within and .1 between clusters; residual variances are .51 within and
.02 between. The second factor exists only between clusters, and loads +.7 on five items and -.7 on the others.
"""

import sys
from functools import partial

import numpy as np
from harness import print_header, print_row

import scalegauge as sg
from scalegauge.numerics.parallel import parallel_map

N_ITEMS = 10


def usual_rule(frame, rng):
    """Horn's rule as if the between correlations came from one independent row per cluster. None where undefined."""
    groups = frame.groupby("school")
    means, size = groups.mean(), len(frame) / groups.ngroups
    within = (frame[means.columns] - groups.transform("mean")).cov() * (len(frame) - 1) / (len(frame) - len(means))
    between = (means.cov() - within / size).to_numpy()
    if (between.diagonal() <= 0).any():
        return None
    scale = np.sqrt(between.diagonal())
    null = [np.linalg.eigvalsh(np.corrcoef(rng.standard_normal((N_ITEMS, len(means))))) for _ in range(20)]
    return np.cumprod(
        (np.linalg.eigvalsh(between / np.outer(scale, scale)) > np.quantile(null, 0.95, axis=0))[::-1]
    ).sum()


def components(design, seed):
    n_clusters, size, second = design
    rng = np.random.default_rng([3, seed])
    frame = sg.simulate.schools(
        n_clusters, size, loadings=[0.7] * N_ITEMS, icc=1 / 11, residual_within=0.51, seed=[4, seed]
    )
    frame[frame.columns[1:]] += np.outer(
        rng.normal(0, np.sqrt(second), n_clusters + 1)[frame["school"]], [0.7, -0.7] * 5
    )
    summary = sg.reliability(frame, items="y*", cluster="school").tables["summary"].set_index("name")["value"]
    return summary["ncomp_between"], usual_rule(frame, rng)


def main(samples=400):
    print_header(
        "Clusters",
        "Size",
        "Variance of a second factor",
        "None",
        "One",
        "Two or more",
        "Usual rule: two or more",
        "undefined",
    )
    for design in [
        (100, 5, 0),
        (100, 5, 0.05),
        (100, 5, 0.1),
        (30, 5, 0),
        (200, 15, 0),
        (200, 15, 0.02),
        (200, 15, 0.05),
    ]:
        ours, usual = np.array(parallel_map(partial(components, design), range(samples), "Samples"), float).T
        shares = [ours == 0, ours == 1, ours >= 2, usual >= 2, np.isnan(usual)]
        print_row(*design, *(f"{each.mean():.1%}" for each in shares))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
