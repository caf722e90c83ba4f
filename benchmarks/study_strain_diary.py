"""Small, awkward diaries: each must end in a sound result or in one of the product's own errors.

    python benchmarks/study_strain_diary.py [DATA_SETS [FIRST_SEED]]

A result is faulty if it leaks a warning, has an unexplained blank or an interval that misses its own estimate, or
falls short of the likelihood of the two-level model that it contains.
"""

import sys

import numpy as np
import pandas as pd
from strain import attempt, coefficient_faults, pick, report

import scalegauge as sg
from scalegauge.numerics.parallel import parallel_map


def simulated(rng, nested):
    n_items = rng.integers(2, 7)
    return sg.simulate.diary(
        rng.choice([6, 10, 20, 50]),
        rng.choice([2, 3, 5, 12, 30]),
        rng.integers(2, 5) if nested else rng.choice([1, 1, 3]),
        loadings=rng.uniform(-0.1, 0.9, n_items) * rng.choice([0.1, 1, 1, 3]),
        person=rng.choice([0, 0.1, 1, 20]),
        occasion=rng.choice([0, 0, 0.2, 5]),
        residual_person=rng.choice([0, 0.1, 2]),
        residual_occasion=rng.choice([0, 0, 0.3]),
        residual_within=rng.uniform(0.02, 1, n_items),
        autocorrelation=0 if nested else rng.choice([0, 0, -0.5, 0.5, 0.95]),
        response_style=rng.choice([0, 0, 0.5]),
        nested=nested,
        missed=rng.choice([0, 0.2, 0.6]),
        missing=rng.choice([0, 0, 0.05, 0.3]),
        seed=rng.integers(2**30),
    )


def roughened(frame, rng):
    """With some of: coarse or skewed answers, wild units, an outlier, repeats, staggered dates, a flat person."""
    items = [name for name in frame if name.startswith("y")]
    answers = frame[items].to_numpy(copy=True)
    answers = [answers, np.round(answers).clip(-2, 2), np.round(answers - 1).clip(0, 1), np.exp(answers / 3)][
        rng.integers(4)
    ]
    if rng.random() < 0.15:
        answers[frame["person"] == frame["person"].iloc[0]] = 0
    if rng.random() < 0.1:
        answers[0] *= 8
    if rng.random() < 0.15:
        answers = answers * 10.0 ** rng.integers(-3, 4, len(items)) + 1000
    frame[items] = answers
    if rng.random() < 0.15:
        frame = pd.concat([frame, frame.sample(frac=0.2, random_state=rng)])
    if rng.random() < 0.25:
        starts = rng.integers(0, rng.choice([5, 60]), frame["person"].max() + 1)
        frame["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(frame["day"] + starts[frame["person"]], "D")
    return frame.sample(frac=1, random_state=rng)


def study(seed):
    rng = np.random.default_rng(seed)
    nested = rng.random() < 0.3
    frame = roughened(simulated(rng, nested), rng)
    time = [name for name in ("day", "prompt") if name in frame]
    keys = {"cluster": ["person", "day"]} if nested else {"cluster": "person", "time": time}
    frame["w"] = 1 + frame["person"] % 3
    keys |= pick(rng, {}, {}, {}, {}, {"checks": True}, {"weights": "w"}, {"correlated": "y1,y2"})
    return frame, keys | {"items": "y*", "missing_codes": "none", "unbounded": bool(rng.random() < 0.1)}


def faults_of(result, options):
    yield from coefficient_faults(result, None if options["unbounded"] else "(?!autocorrelation|alpha|icc[12])")
    summary = result.tables["summary"].set_index("name")["value"]
    if "weights" not in options and summary["loglik"] < summary["loglik_two_level"] - 1e-4:
        yield "a likelihood below the two-level model's"


def try_one(seed):
    frame, options = study(seed)
    return attempt(lambda: sg.reliability(frame, **options), lambda result: faults_of(result, options))[:2]


def main(n_sets=500, first=0):
    seeds = range(first, first + n_sets)
    report(seeds, parallel_map(try_one, seeds, "Data sets"))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
