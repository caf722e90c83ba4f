"""Population estimates on the default calibration, when the items' true slopes are equal and when they are not.

    python benchmarks/study_slopes.py [--samples 200] [--persons 2000] [DESIGN ...]

The true measure of a person is the one at which the calibration expects that person's true total.
"""

import argparse
import time

import numpy as np
import pandas as pd
from scipy.special import expit

import scalegauge as sg

LOCATIONS = np.linspace(1.2, -1.2, 12)[:, None]
ITEMS = {  # slopes, thresholds and cut scores
    "equal": (np.full(12, 1.2), LOCATIONS, [3, 6, 9]),
    "binary": (np.linspace(0.6, 2, 12), LOCATIONS, [3, 6, 9]),
    "symptoms": (np.linspace(1.3, 2.7, 9), np.add.outer(0.12 * np.arange(9), [0.2, 1.1, 1.7]), [2, 5, 10]),
    "ratings": (np.linspace(0.6, 2.5, 6), np.add.outer(0.2 * np.arange(6), [-1.5, -0.6, 0.2, 1]), [6, 12, 18]),
}
SHAPES = {
    "normal": lambda rng, n: rng.normal(size=n),
    "skewed": lambda rng, n: (rng.gamma(8, 1, n) - 8) / 8**0.5,
    "floor": lambda rng, n: np.where(rng.random(n) < 0.2, -4, rng.normal(0.4, 0.9, n)),
}


def answers(rng, traits, slopes, thresholds):
    noisy = traits[:, None] + rng.logistic(size=(len(traits), len(slopes))) / slopes
    return pd.DataFrame((noisy[..., None] > thresholds).sum(axis=2)).add_prefix("q")


def study(items, shape, samples, persons):
    (slopes, thresholds, cuts), rng, rows = ITEMS[items], np.random.default_rng(list(f"{items}{shape}".encode())), []
    traits = np.quantile(SHAPES[shape](rng, 10**6), (np.arange(5000) + 0.5) / 5000)
    totals = expit(slopes[:, None] * (traits[:, None, None] - thresholds)).sum(axis=(1, 2))
    truth = {f"share={k}": share for k, share in enumerate(np.bincount(np.digitize(totals, cuts)) / len(totals))}
    for _ in range(samples):
        frame = answers(rng, SHAPES[shape](rng, persons), slopes, thresholds)
        fitted, started = sg.calibrate(frame, items="q*"), time.process_time()
        result = sg.estimate(frame, calibration=fitted, cut_scores=cuts, labels=list("0123"), quantiles=0.75)
        seconds, probes = time.process_time() - started, np.linspace(-20, 20, 2001)
        measures = np.interp(totals, fitted.calibration.expected_total(np.arange(len(slopes)), probes)[0], probes)
        truth |= {"expected_score": totals.mean(), "mean": measures.mean(), "sd": measures.std()}
        truth["quantile=0.75"] = np.quantile(measures, 0.75)
        found = result.tables["estimates"].set_index("name").assign(true=pd.Series(truth), seconds=seconds)
        rows.append(found.assign(refitted="refitted" in result.methods, normal=len(result.tables["shape"]) == 1))
    found = pd.concat(rows).eval("bias = estimate - true").eval("covered = lower <= true <= upper").groupby("name")
    return found[["bias", "se", "covered", "refitted", "normal", "seconds"]].mean().assign(sd=found["bias"].std())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("designs", nargs="*", default=[f"{items}-{shape}" for items in ITEMS for shape in SHAPES])
    parser.add_argument("--samples", type=int, default=200)
    parser.add_argument("--persons", type=int, default=2000)
    options = parser.parse_args()
    for design in options.designs:
        print(design, study(*design.split("-"), options.samples, options.persons).round(4), sep="\n", flush=True)
