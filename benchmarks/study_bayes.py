"""How the sampler of --bayes fares on awkward data: divergences, second runs and failures.

python benchmarks/study_bayes.py [--samples 3] [--chains 2] [--jobs 1]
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


def run(cell, chains, seed):
    """The runs needed, the divergences and the least effective sample size; None for a failure."""
    simulate, options = CELLS[cell]
    try:
        result = sg.reliability(simulate(seed=seed), items="y*", bayes=True, chains=chains, **options)
    except sg.FitError:
        return None
    record = result.provenance["sampler"]
    repeated = any(tuning["warmup"] != TUNINGS[0].warmup for tuning in record["tuning"])
    return repeated, record["divergences"], result.tables["posterior"][["ess_bulk", "ess_tail"]].min(axis=None)


def main(options):
    print_header("Data", "Samples", "Second run needed", "Failed", "Divergent draws", "Least ESS")
    for cell in CELLS:
        with workers(options.jobs):
            outcomes = parallel_map(partial(run, cell, options.chains), range(options.samples), cell)
        passed = np.array([outcome for outcome in outcomes if outcome], int).reshape(-1, 3)
        failed = options.samples - len(passed)
        least = f"{passed[:, 2].min():,}" if len(passed) else ""
        print_row(cell, options.samples, passed[:, 0].sum() + failed, failed, passed[:, 1].sum(), least)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, default in (("samples", 3), ("chains", 2), ("jobs", 1)):
        parser.add_argument(f"--{name}", type=int, default=default)
    main(parser.parse_args())
