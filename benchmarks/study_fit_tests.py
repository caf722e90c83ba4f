"""The tests of `--checks` in small samples: how often do they reject a true model, and a false one?

python benchmarks/study_fit_tests.py [SAMPLES [JOBS]]
"""

import sys
from functools import partial

import numpy as np
import pandas as pd
from harness import print_header, print_row

import scalegauge as sg
from scalegauge.numerics.parallel import parallel_map, workers

LIKERT = (0.1, 0.2, 0.35, 0.25, 0.1)


def schools(n_schools, size, n_items, seed, **more):
    more = {"icc": 0.2, "residual_between": 0.04} | more
    frame = sg.simulate.schools(n_schools, size, loadings=np.linspace(0.5, 0.8, n_items), **more, seed=seed)
    return frame, {"items": "y*", "cluster": "school" if n_schools > 1 else None}


def subscales(n, size, seed):
    frame = sg.simulate.subscales(n, size, seed=seed)
    return frame, {"subscales": frame.attrs["subscales"], "cluster": size and "school"}


def diary(*shape, seed):
    is_nested = len(shape) > 2
    variances = {"person": 1, "occasion": 0.3, "residual_person": 0.08, "residual_occasion": 0.03}
    frame = sg.simulate.diary(*shape, loadings=np.linspace(0.4, 0.6, 6), **variances, nested=is_nested, seed=seed)
    return frame, {
        "items": "y*",
        "cluster": ["person", "day"] if is_nested else "person",
        "time": None if is_nested else "day",
    }


def one_item_out_of_line(n_schools, seed):
    frame, options = schools(n_schools, 15, 6, seed)
    frame["y1"] += 1.2 * frame.groupby("school")["y6"].transform("mean")
    return frame, options


def two_factors_between(n_schools, seed):
    frame, options = schools(n_schools, 15, 6, seed)
    frame[["y1", "y2", "y3"]] += np.random.default_rng([seed, 1]).normal(0, 0.35, (n_schools + 1, 1))[frame["school"]]
    return frame, options


DESIGNS = {
    "14 clusters, 6 items": partial(schools, 14, 25, 6),
    "20 clusters, 10 items": partial(schools, 20, (10, 30), 10),
    "25 clusters, 5 skewed items": partial(schools, 25, (3, 25), 5, skew=1.5),
    "30 clusters, 8 Likert items with gaps": partial(schools, 30, (10, 25), 8, shares=LIKERT, missing=0.05),
    "40 clusters, 12 items": partial(schools, 40, 8, 12, residual_between=0.01),
    "60 clusters, 7 skewed items": partial(schools, 60, (5, 20), 7, skew=2),
    "40 clusters, three subscales": partial(subscales, 40, 12),
    "Diary of 30 persons, 20 days": partial(diary, 30, 20),
    "Diary of 100 persons, 10 days": partial(diary, 100, 10),
    "Three levels, 25 persons": partial(diary, 25, 5, 4),
    "70 rows, 15 Likert items": partial(schools, 1, 70, 15, shares=LIKERT),
    "100 rows, 25 skewed items with gaps": partial(schools, 1, 100, 25, skew=1, missing=0.03),
    "80 rows, three subscales": partial(subscales, 80, None),
    "False: an item out of line, 30 clusters": partial(one_item_out_of_line, 30),
    "False: two factors between 40 clusters": partial(two_factors_between, 40),
}


def one_sample(simulate, seed):
    frame, options = simulate(seed=seed)
    tables = sg.reliability(frame, **options, checks=True).tables
    lines = {"fit": tables["fit"].iloc[int("subscales" in options)]}
    found = {}
    if "equal_loadings" in tables:
        lines["equal"], found["item"] = tables["equal_loadings"].iloc[0], tables["free_loadings"]["holm_p"].min() < 0.05
    return found | {name + p: line[p] < 0.05 for name, line in lines.items() for p in ("robust_p", "adjusted_p")}


def main(samples=300, jobs=1):
    print_header("Data", "Fit: robust", "adjusted", "Equal loadings: robust", "adjusted", "An item named")
    for number, (name, simulate) in enumerate(DESIGNS.items()):
        with workers(jobs):
            seeds = range(10_000 * number, 10_000 * number + samples)
            shares = pd.DataFrame(parallel_map(partial(one_sample, simulate), seeds, "Samples")).mean()
        names = "fitrobust_p", "fitadjusted_p", "equalrobust_p", "equaladjusted_p", "item"
        print_row(name, *(f"{shares[own]:.0%}" if own in shares else "" for own in names))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
