"""Coverage of the default 95% intervals of Lai's three alphas, and of the three quoted omegas.

    python benchmarks/study_coverage.py [SAMPLES [JOBS]]

The cells cross the number of clusters, their sizes and the latent ICC in full. Between residuals (0 or .1), skewness
(0 or 1.5, of the factor and the residuals at both levels) and missing answers (none or 15%) rotate over them, so that
every combination of those three occurs at every number of clusters.
"""

import sys
from functools import partial
from itertools import product

import numpy as np
from harness import print_header, print_row

import scalegauge as sg
from scalegauge.numerics.parallel import parallel_map, workers

NAMES = ["alpha_2l", "alpha_b", "alpha_w", "omega_2l", "omega_b", "omega_w"]
LOADINGS = (0.55, 0.7, 0.8, 0.95)


def cells():
    troubles = list(product((0.0, 0.1), (0.0, 1.5), (0.0, 0.15)))
    for shift, n_clusters in enumerate((30, 100, 500)):
        for place, (size, icc) in enumerate(product(((3, 7), (3, 30), (20, 30)), (0.05, 0.25, 0.6))):
            yield (n_clusters, size, icc, *troubles[(3 * place + 5 * shift + 4) % 8])
    yield from [
        (30, (3, 7), 0.05, 0.0, 0.0, 0.0),
        (30, (3, 30), 0.6, 0.0, 1.5, 0.0),
        (30, (3, 7), 0.05, 0.0, 1.5, 0.15),
    ]


def sample_covers(cell, seed):
    """Whether each interval holds the truth, and whether all limits are possible; None if there is no result."""
    n_clusters, size, icc, between, skew, missing = cell
    frame = sg.simulate.schools(
        n_clusters, size, loadings=LOADINGS, icc=icc, residual_between=between, skew=skew, missing=missing, seed=seed
    )
    try:
        tables = sg.reliability(frame, items="y*", cluster="school").tables
    except sg.ScalegaugeError:
        return None
    table = tables["coefficients"].set_index("name").loc[[*NAMES[:3], *tables["headline"]["name"]]]
    truth = np.array([frame.attrs["truth"][name] for name in NAMES])
    possible = (table["upper"] <= 1).all() and (table["lower"][table["estimate"] >= 0] >= 0).all()
    return [*((table["lower"] <= truth) & (truth <= table["upper"])), possible]


def main(samples=1000, jobs=1):
    print_header("Clusters", "Sizes", "ICC", "Between residual", "Skew", "Missing", *NAMES, "No result", "Out of range")
    for number, cell in enumerate(cells()):
        with workers(jobs):
            outcomes = parallel_map(
                partial(sample_covers, cell), [(number, each) for each in range(samples)], "Samples"
            )
        found = np.array([outcome for outcome in outcomes if outcome is not None])
        coverage = [f"{share:.1%}" for share in found[:, :-1].mean(axis=0)]
        sizes = "{}–{}".format(*cell[1])
        print_row(cell[0], sizes, *cell[2:5], f"{cell[5]:.0%}", *coverage, samples - len(found), (~found[:, -1]).sum())
    print(f"\n{samples:,} samples a cell: the Monte Carlo standard error is {np.sqrt(0.95 * 0.05 / samples):.1%}.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
