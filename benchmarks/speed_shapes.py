"""`reliability` on large and oddly shaped data: the seconds and the peak memory of each, in a process of its own.

python benchmarks/speed_shapes.py [WORD ...]        only the shapes whose names hold one of the words
"""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
from harness import print_header, print_row

import scalegauge as sg

NESTED = {"cluster": "school"}
# Name: clusters, sizes, items, share missing, options.
SHAPES = {
    "100,000 rows × 20 items, one level": (5_000, 20, 20, 0, {}),
    "1,000,000 rows × 20 items, one level": (50_000, 20, 20, 0, {}),
    "1,000,000 rows × 20 items, one level, 10% missing": (50_000, 20, 20, 0.1, {}),
    "5,000 clusters of 20, 20 items": (5_000, (10, 30), 20, 0, NESTED),
    "50,000 clusters of 20, 20 items": (50_000, (10, 30), 20, 0, NESTED),
    "5,000 clusters of 20, 20 items, 10% missing": (5_000, (10, 30), 20, 0.1, NESTED),
    "50,000 clusters of 20, 20 items, 10% missing": (50_000, (10, 30), 20, 0.1, NESTED),
    "200,000 clusters of 2, 6 items": (200_000, 2, 6, 0, NESTED),
    "200,000 clusters of 2, 6 items, 5% missing": (200_000, 2, 6, 0.05, NESTED),
    "One cluster of 100,000 among 500 of 5, 6 items": (500, 5, 6, 0, NESTED),
    "300 clusters of 20, 100 items": (300, (10, 30), 100, 0, NESTED),
    "300 clusters of 20, 100 items, 2% missing": (300, (10, 30), 100, 0.02, NESTED),
    "300 clusters of 20, 100 items, shared construct": (300, (10, 30), 100, 0, NESTED | {"construct": "shared"}),
    "300 clusters of 20, 30 items, --checks": (300, (10, 30), 30, 0, NESTED | {"checks": True}),
    "300 clusters of 20, 8 items, 50% missing": (300, (10, 30), 8, 0.5, NESTED),
    "5,000 rows × 300 items, one level": (250, 20, 300, 0, {}),
}


def measure(name):
    n_clusters, size, n_items, missing, options = SHAPES[name]
    loadings = np.linspace(0.5, 0.9, n_items)
    frame = sg.simulate.schools(n_clusters, size, loadings=loadings, missing=missing, seed=5)
    if name.startswith("One cluster"):
        frame = pd.concat([frame, sg.simulate.schools(1, 100_000, loadings=loadings).assign(school=0)])
    sg.reliability(sg.simulate.schools(), items="y*")  # imports are not timed
    start = time.perf_counter()
    sg.reliability(frame, items="y*", **options)
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def main(words):
    print_header("Data", "Seconds", "Peak GiB, with the data")
    for name in SHAPES:
        if not words or any(word in name for word in words):
            with ProcessPoolExecutor(1) as pool:
                print_row(name, *(f"{figure:.2f}" for figure in pool.submit(measure, name).result()))


if __name__ == "__main__":
    main(sys.argv[1:])
