"""Large and oddly shaped data: the seconds of CPU and the peak memory of each, in a process of its own.

python benchmarks/speed_shapes.py [WORD ...]        only the shapes whose names hold one of the words
"""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
from harness import print_header, print_row

import scalegauge as sg


def nested(n_clusters, size, n_items, missing=0.0, huge=0, **options):
    simulate = partial(sg.simulate.schools, loadings=np.linspace(0.5, 0.9, n_items), missing=missing, seed=5)
    frame = simulate(n_clusters, size)
    if huge:
        frame = pd.concat([frame, simulate(1, huge).assign(school=0)])
    return partial(sg.reliability, frame, items="y*", **{"cluster": "school"} | options)


def diary(n_persons, n_occasions, n_items, missing=0.02):
    loadings = np.linspace(0.3, 0.5, n_items)
    frame = sg.simulate.diary(n_persons, n_occasions, loadings=loadings, missed=0.2, missing=missing, seed=5)
    return partial(sg.reliability, frame, items="y*", cluster="person", time="day")


def answers(n_persons, n_items, missing=0.0, categories=4, **options):
    frame = sg.simulate.questionnaire(n_persons, n_items, categories=categories, missing=missing, seed=5)
    frame["x"] = frame["true_measure"] + np.random.default_rng(1).normal(0, 2, n_persons)
    return partial(sg.calibrate, frame, items="q*", **options)


def scored(n_persons, n_items):
    return partial(sg.score, answers(n_persons, n_items).args[0], calibration=answers(2_000, n_items)())


def classes(n_schools):
    return partial(sg.calibrate, sg.simulate.classrooms(n_schools, n_items=20, forms=4), items="q*", cluster="school")


SHAPES = {
    "reliability: 100,000 × 20": partial(nested, 5_000, 20, 20, cluster=None),
    "reliability: 1,000,000 × 20": partial(nested, 50_000, 20, 20, cluster=None),
    "reliability: 1,000,000 × 20, 10% missing": partial(nested, 50_000, 20, 20, 0.1, cluster=None),
    "reliability: 5,000 × 300": partial(nested, 250, 20, 300, cluster=None),
    "reliability: 5,000 clusters of 20 × 20": partial(nested, 5_000, (10, 30), 20),
    "reliability: 50,000 clusters of 20 × 20": partial(nested, 50_000, (10, 30), 20),
    "reliability: 5,000 clusters of 20 × 20, 10% missing": partial(nested, 5_000, (10, 30), 20, 0.1),
    "reliability: 50,000 clusters of 20 × 20, 10% missing": partial(nested, 50_000, (10, 30), 20, 0.1),
    "reliability: 200,000 clusters of 2 × 6": partial(nested, 200_000, 2, 6),
    "reliability: one cluster of 100,000 among 500 of 5 × 6": partial(nested, 500, 5, 6, huge=100_000),
    "reliability: 300 clusters of 20 × 100": partial(nested, 300, (10, 30), 100),
    "reliability: 300 clusters of 20 × 100, 2% missing": partial(nested, 300, (10, 30), 100, 0.02),
    "reliability: 300 clusters of 20 × 30, --checks": partial(nested, 300, (10, 30), 30, checks=True),
    "reliability: 5,000 clusters of 20 × 60, 10% missing": partial(nested, 5_000, (10, 30), 60, 0.1),
    "bootstrap: 300 clusters of 16 × 8, 5% missing": partial(nested, 300, (8, 24), 8, 0.05, interval="bootstrap"),
    "bayes: 300 clusters of 16 × 8": partial(nested, 300, (8, 24), 8, bayes=True),
    "bayes: 300 clusters of 16 × 8, 5% missing": partial(nested, 300, (8, 24), 8, 0.05, bayes=True),
    "diary: 200 persons × 100 prompts × 10, 2% missing": partial(diary, 200, 100, 10),
    "diary: 200 persons × 100 prompts × 20, 2% missing": partial(diary, 200, 100, 20),
    "diary: 500 persons × 365 days × 4, 2% missing": partial(diary, 500, 365, 4),
    "diary: 500 persons × 365 days × 10, 2% missing": partial(diary, 500, 365, 10),
    "calibrate: 100,000 × 20": partial(answers, 100_000, 20),
    "calibrate: 1,000,000 × 20": partial(answers, 1_000_000, 20),
    "calibrate: 1,000,000 × 20, 10% missing": partial(answers, 1_000_000, 20, 0.1),
    "calibrate: 20,000 × 2,000 binary, 98% missing": partial(answers, 20_000, 2_000, 0.98, 2),
    "calibrate: 20,000 × 30 of 11 categories": partial(answers, 20_000, 30, 0.0, 11),
    "calibrate: 100,000 × 20, continuous covariate": partial(answers, 100_000, 20, covariates="x"),
    "calibrate: 20,000 × 20, --model gpcm": partial(answers, 20_000, 20, model="gpcm"),
    "calibrate: 20,000 × 20, --model grm": partial(answers, 20_000, 20, model="grm"),
    "calibrate: 1,000 clusters of 20 × 20, four forms": partial(classes, 1_000),
    "score: 1,000,000 × 20": partial(scored, 1_000_000, 20),
}


def measure(name):
    analysis = SHAPES[name]()
    start = time.process_time()
    analysis()
    return time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def main(words):
    print_header("Data: rows × items", "Seconds", "Peak GiB")
    for name in SHAPES:
        if not words or any(word in name for word in words):
            with ProcessPoolExecutor(1) as pool:
                print_row(name, *(f"{figure:.2f}" for figure in pool.submit(measure, name).result()))


if __name__ == "__main__":
    main(sys.argv[1:])
