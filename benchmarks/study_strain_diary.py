"""Small, awkward diaries: each must end in a sound result or in one of the product's own errors.

    python benchmarks/study_strain_diary.py [samples] [jobs]

A result is faulty if it leaks a warning, has an unexplained blank or an interval that misses its own estimate, or
falls short of the likelihood of the two-level model that it contains.
"""

import sys
import warnings
from collections import Counter

import numpy as np
import pandas as pd
from harness import print_header, print_row

import scalegauge as sg
from scalegauge.errors import ScalegaugeError
from scalegauge.numerics.parallel import parallel_map, workers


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
    return frame, keys | {"items": "y*", "missing_codes": "none", "unbounded": bool(rng.random() < 0.1)}


def faults(result, options):
    table, summary = result.tables["coefficients"], result.tables["summary"].set_index("name")["value"]
    blank = table[table.isna().any(axis=1)]
    if any(f"{name} is undefined" not in " ".join(result.cautions) for name in blank["name"]):
        yield "an unexplained blank"
    if ((table["lower"] > table["estimate"]) | (table["upper"] < table["estimate"])).any():
        yield "an interval without its estimate"
    shares = table.loc[table["name"] != "autocorrelation", ["estimate", "lower", "upper"]]
    if not options["unbounded"] and ((shares < -1e-9) | (shares > 1 + 1e-9)).any(axis=None):
        yield "a coefficient outside 0 to 1"
    if summary["loglik"] < summary["loglik_two_level"] - 1e-4:
        yield "a likelihood below the two-level model's"
    if " nan" in result.methods or any(" nan" in finding for finding in result.findings):
        yield "nan in a sentence"


def outcome(seed):
    frame, options = study(seed)
    try:
        with warnings.catch_warnings(action="error"):
            result = sg.reliability(frame, **options)
            result.to_json()
            for curve in result.curves.values():
                curve()
    except ScalegaugeError as error:
        return f"{type(error).__name__}{', --unbounded' * (options['unbounded'] and error.exit_status == 3)}"
    except Exception as error:
        return f"FAULT at seed {seed}: {error!r}"
    return next((f"FAULT at seed {seed}: {fault}" for fault in faults(result, options)), "Result")


if __name__ == "__main__":
    samples, jobs = (int(each) for each in [*sys.argv[1:], *["500", "1"][len(sys.argv) - 1 :]])
    with workers(jobs):
        outcomes = Counter(parallel_map(outcome, range(samples), "Awkward diaries"))
    print_header("Outcome", "Data sets")
    for name, number in outcomes.most_common():
        print_row(name, number)
    sys.exit(any(name.startswith("FAULT") for name in outcomes))
