"""Recovery of both variances by `calibrate --cluster`, and the coverage of their 95% intervals.

python benchmarks/study_multilevel_rasch.py [SAMPLES]
"""

import sys
from functools import partial

import numpy as np
from harness import print_header, print_row

import scalegauge as sg
from scalegauge.numerics.parallel import parallel_map

# Schools, sizes, forms, variance between. The variance within is 1, and there are 9 items of three categories.
DESIGNS = [(100, (10, 30), 1, 0.25), (100, (3, 9), 3, 0.25), (40, (10, 30), 3, 0.05), (60, (5, 15), 1, 1.5)]


def one_sample(design, seed):
    n_schools, size, forms, between = design
    frame = sg.simulate.classrooms(n_schools, size, n_items=9, forms=forms, between=between, seed=[5, seed])
    tables = sg.calibrate(frame, items="q*", cluster="school").tables
    summary, found = tables["summary"].set_index("name")["value"], tables["coefficients"].set_index("name")
    effects = frame.groupby("school")["true_school"].first().to_numpy()
    return [
        *summary[["variance_between", "variance_between_se", "variance_within", "variance_within_se"]],
        found["lower"]["icc_latent"] <= between / (1 + between) <= found["upper"]["icc_latent"],
        found["estimate"]["marginal_cluster"],
        np.corrcoef(tables["clusters"]["estimate"] + 1e-9 * np.arange(n_schools), effects)[0, 1] ** 2,
    ]


def main(samples=200):
    spread = "mean (SD; mean SE)"
    print_header(
        "Schools",
        "Sizes",
        "Forms",
        "True between",
        f"Between: {spread}",
        f"Within: {spread}",
        "ICC covered",
        "Cluster reliability; true",
    )
    for design in DESIGNS:
        found = np.array(parallel_map(partial(one_sample, design), range(samples), "Samples"), float)
        means, sds = found.mean(axis=0), found.std(axis=0, ddof=1)
        variances = [f"{means[place]:.3f} ({sds[place]:.3f}; {means[place + 1]:.3f})" for place in (0, 2)]
        print_row(
            design[0],
            "{}–{}".format(*design[1]),
            *design[2:],
            *variances,
            f"{means[4]:.1%}",
            f"{means[5]:.2f}; {means[6]:.2f}",
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
