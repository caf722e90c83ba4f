"""--bayes: how the sampler fares on awkward data, and how often its quoted intervals cover on skewed answers.

python benchmarks/study_bayes.py [--samples 5] [--covering 200] [--jobs 1]
"""

import argparse
from functools import partial

import numpy as np
from harness import print_header, print_row

import scalegauge as sg
from scalegauge.composite.bayes.posterior import TUNINGS
from scalegauge.numerics.parallel import parallel_map, workers

NESTED, CROSSED = {"cluster": "school"}, {"cluster": "person", "time": "day"}
CELLS = {
    "300 clusters, no between variance": (partial(sg.simulate.schools, 300, icc=0, residual_between=0), NESTED),
    "5 clusters": (partial(sg.simulate.schools, 5, icc=0.3), NESTED),
    "30 clusters of 3, weak items": (partial(sg.simulate.schools, 30, 3, loadings=[0.45] * 4), NESTED),
    "Latent ICC .99": (partial(sg.simulate.schools, 100, 5, loadings=[0.1] * 4, icc=0.99), NESTED),
    "40 persons on 3 days": (partial(sg.simulate.diary, 40, 3, occasion=0.5), CROSSED),
    "One level, 30 rows of 3 items": (partial(sg.simulate.schools, 5, 6, loadings=[0.7] * 3, icc=0), {}),
    "No common factor": (partial(sg.simulate.schools, 30, loadings=[0.001] * 4), NESTED),
}
FLOOR = (0.7, 0.18, 0.08, 0.04)
# Clusters, their size, and the answers.
ANSWERS = {
    "100 clusters of 10, four categories, 70% in the lowest": (100, 10, {"shares": FLOOR}),
    "100 clusters of 10, skewness 2": (100, 10, {"skew": 2}),
    "400 rows, four categories, 70% in the lowest": (400, 1, {"shares": FLOOR, "icc": 0, "residual_between": 0}),
    "100 clusters of 10, normal": (100, 10, {}),
}


def run(cell, seed):
    """The runs needed, the divergences and the least effective sample size; None for a failure."""
    simulate, options = CELLS[cell]
    try:
        result = sg.reliability(simulate(seed=seed), items="y*", bayes=True, **options)
    except sg.FitError:
        return None
    record = result.provenance["sampler"]
    repeated = any(tuning["warmup"] != TUNINGS[0].warmup for tuning in record["tuning"])
    return repeated, record["divergences"], result.tables["posterior"][["ess_bulk", "ess_tail"]].min(axis=None)


def headline(cell, times, seed, **options):
    n_clusters, size, answers = ANSWERS[cell]
    frame = sg.simulate.schools(n_clusters * times, size, **{"icc": 0.25} | answers, seed=seed)
    return sg.reliability(frame, items="y*", cluster="school" if size > 1 else None, **options).tables


def covers(cell, truth, seed):
    """(2, scores): whether the credible interval, and the default one, holds the truth."""
    tables = [headline(cell, 1, seed, **options)["headline"] for options in ({"bayes": True, "draws": 400}, {})]
    return [(table["lower"] <= truth) & (truth <= table["upper"]) for table in tables]


def awkward(samples):
    print_header("Data", "Samples", "Run repeated", "Failed", "Divergent draws", "Least ESS")
    for cell in CELLS:
        outcomes = parallel_map(partial(run, cell), range(samples), cell)
        passed = np.array([outcome for outcome in outcomes if outcome], int).reshape(-1, 3)
        failed = samples - len(passed)
        least = f"{passed[:, 2].min():,}" if len(passed) else ""
        print_row(cell, samples, passed[:, 0].sum() + failed, failed, passed[:, 1].sum(), least)


def coverage(samples):
    """The truth is the estimate from a sample 500 times as large."""
    print_header("Data", "--bayes: raw score, cluster mean, centred score", "Default interval")
    for cell in ANSWERS:
        truth = headline(cell, 500, 10**6)["headline"]["estimate"]
        shares = np.mean(parallel_map(partial(covers, cell, truth), range(samples), cell), axis=0)
        print_row(cell, *(", ".join(f"{share:.1%}" for share in own) for own in shares))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, default in (("samples", 5), ("covering", 200), ("jobs", 1)):
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    with workers(options.jobs):
        for study, samples in ((awkward, options.samples), (coverage, options.covering)):
            if samples:
                study(samples)
