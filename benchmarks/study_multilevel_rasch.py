"""Recovery of both variances by `calibrate --cluster`, and the coverage of their 95% intervals.

python benchmarks/study_multilevel_rasch.py [SAMPLES] [halo]
"""

import sys
from functools import partial

import numpy as np
import pandas as pd
from harness import print_header, print_row

import scalegauge as sg
from scalegauge.numerics.parallel import parallel_map
from scalegauge.simulate.questionnaire import draw_scores

# Schools, sizes, forms, variance between. The variance within is 1, and there are 9 items of three categories.
DESIGNS = [(100, (10, 30), 1, 0.25), (100, (3, 9), 3, 0.25), (40, (10, 30), 3, 0.05), (60, (5, 15), 1, 1.5)]
# Schools, their size, the ICC of a trait with variance 1, the halo's SD, and the model. Two raters mark each.
RATED = [
    (60, 8, 0.3, 0, "pcm"),
    (60, 8, 0.3, 0.7, "pcm"),
    (60, 8, 0.3, 0.7, "gpcm"),
    (60, 8, 0.3, 1.2, "pcm"),
    (30, 5, 0.8, 0.8, "pcm"),
]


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


def rated_sample(design, seed):
    (n_schools, size, icc, halo, model), rng = design, np.random.default_rng([8, seed])
    school, essay = np.arange(n_schools).repeat(size), np.arange(n_schools * size).repeat(2)
    trait = rng.normal(0, icc**0.5, n_schools)[school] + rng.normal(0, (1 - icc) ** 0.5, len(school))
    rater = rng.random((len(school), 8)).argsort(axis=1)[:, :2].ravel()
    seen = trait[essay] + rng.normal(0, halo, len(essay)) - np.linspace(-0.5, 0.5, 8)[rater]
    marks = {f"c{k}": draw_scores(rng, seen, k / 4 + np.array([-1.8, -0.6, 0.6]), 1, False) for k in range(6)}
    frame = pd.DataFrame(marks | {"essay": essay, "rater": rater, "school": school[essay]})
    options = {"person": "essay", "facets": "rater", "cluster": "school", "model": model, "plausible_values": 2}
    tables = sg.calibrate(frame, items="c*", **options).tables
    summary, found = tables["summary"].set_index("name")["value"], tables["coefficients"].set_index("name")
    return [
        *summary[["variance_between", "variance_between_se", "variance_within", "variance_within_se"]],
        found["estimate"]["icc_latent"],
        found["lower"]["icc_latent"] <= icc <= found["upper"]["icc_latent"],
        *np.corrcoef([tables["persons"]["pv1"], tables["persons"]["pv2"], trait])[0, 1:],
    ]


def with_halo(samples):
    spread = "mean (SD; mean SE)"
    names = "Schools", "Size", "True ICC", "Halo", "Model", f"Between: {spread}", f"Within: {spread}", "ICC", "Covered"
    print_header(*names, "A plausible value with another; with the trait")
    for design in RATED:
        found = np.array(parallel_map(partial(rated_sample, design), range(samples), "Samples"), float)
        means = found.mean(axis=0)
        print_row(*design, *variances(found), f"{means[4]:.3f}", f"{means[5]:.1%}", "{:.3f}; {:.3f}".format(*means[6:]))


def variances(found):
    means, sds = found.mean(axis=0), found.std(axis=0, ddof=1)
    return [f"{means[place]:.3f} ({sds[place]:.3f}; {means[place + 1]:.3f})" for place in (0, 2)]


def without_halo(samples):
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
        means = found.mean(axis=0)
        print_row(
            design[0],
            "{}–{}".format(*design[1]),
            *design[2:],
            *variances(found),
            f"{means[4]:.1%}",
            f"{means[5]:.2f}; {means[6]:.2f}",
        )


if __name__ == "__main__":
    (with_halo if "halo" in sys.argv else without_halo)(int(sys.argv[1]) if sys.argv[1:] else 200)
