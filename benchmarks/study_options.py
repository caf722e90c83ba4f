"""Options in combination: do the tests of fit hold their level, and do the intervals cover?

python benchmarks/study_options.py [SAMPLES [JOBS]]
"""

import sys
from functools import partial

import numpy as np
import pandas as pd
from harness import print_header, print_row

import scalegauge as sg
from scalegauge.numerics.parallel import parallel_map, workers

LOADINGS = np.linspace(0.4, 0.6, 5)
VARIANCES = {"loadings": LOADINGS, "person": 1, "occasion": 0.3, "residual_person": 0.08, "residual_occasion": 0.03}
KEYS = {"diary": {"cluster": "person", "time": "day"}, "three levels": {"cluster": ["person", "day"]}}


def three_levels(layout, seed, n_persons=150, **more):
    shape = (n_persons, 20) if layout == "diary" else (n_persons, 4, 4)
    return sg.simulate.diary(*shape, nested=layout != "diary", **VARIANCES, **more, seed=seed)


def plain(layout, seed):
    return three_levels(layout, seed, missing=0.03)


def with_a_pair(layout, seed):
    """The first two items share something more within. It counts as error."""
    frame = three_levels(layout, seed)
    frame[["y1", "y2"]] += np.random.default_rng([*seed, 1]).normal(0, 0.3, (len(frame), 1))
    true, total = LOADINGS.sum() ** 2 * np.array([0.3 * (layout == "diary"), 1]), [0.15 * (layout == "diary"), 1.61]
    frame.attrs["truth"] = {"omega_w": true.sum() / (true.sum() + sum(total))}
    return frame


def oversampled(layout, seed):
    """Persons far from the mean are kept three times as often as the others."""
    frame = three_levels(layout, seed, 300, true_scores=True)
    chance = np.where(frame["true_person"].abs() > LOADINGS.sum(), 1, 1 / 3)
    return frame.assign(w=1 / chance)[np.random.default_rng([*seed, 1]).random(301)[frame["person"]] < chance]


def categories(layout, seed):
    shape = (400, 1) if layout == "one level" else (100, 8)
    return sg.simulate.ordered(*shape, loadings=LOADINGS * 1.6, icc=0.25, residual_between=0.1, seed=seed)


def few_rows(layout, seed):
    frame = sg.simulate.schools(22, 1, loadings=[0.35] * 30, icc=0, residual_between=0, missing=0.02, seed=seed)
    frame.attrs["truth"] = {"alpha": frame.attrs["truth"]["alpha_2l"]}
    return frame


CELLS = [
    *((layout, plain, {"checks": True}) for layout in KEYS),
    *((layout, with_a_pair, {"correlated": "y1,y2", "checks": True}) for layout in KEYS),
    *((layout, oversampled, {"weights": "w", "checks": True}) for layout in KEYS),
    *((layout, plain, {"interval": "bootstrap", "replicates": 100}) for layout in KEYS),
    ("one level", categories, {"ordinal": True, "checks": True}),
    ("two levels", categories, {"ordinal": True, "checks": True, "cluster": "school"}),
    ("22 rows of 30 items", few_rows, {}),
]


def one_sample(layout, simulate, options, seed):
    frame = simulate(layout, seed)
    tables = sg.reliability(frame, items="y*", **KEYS.get(layout, {}), **options).tables
    truth = pd.Series(frame.attrs["truth"]).filter(regex="^(omega|alpha)(_2l|_3l|_b|_w)?$")
    found, summary = tables["coefficients"].set_index("name").loc[truth.index], tables["summary"].set_index("name")
    rejected = {name: tables[name]["adjusted_p"][0] < 0.05 for name in ("fit", "equal_loadings") if name in tables}
    more = {"more": summary["value"].filter(like="ncomp").max() > 1}
    return found["estimate"] - truth, truth.between(found["lower"], found["upper"]), rejected | more


def main(samples=300, jobs=1):
    names = "Largest bias", "Coverage", "Fit rejected", "Equal loadings rejected", "A second component"
    print_header("Layout", "Options", "Samples", *names)
    for number, (layout, simulate, options) in enumerate(CELLS):
        seeds = [[number, seed] for seed in range(samples // 3 if "replicates" in options else samples)]
        with workers(jobs):
            found = parallel_map(partial(one_sample, layout, simulate, options), seeds, "Samples")
        errors, covers, flags = (pd.DataFrame(each).mean() for each in zip(*found, strict=True))
        shares = [f"{flags[name]:.1%}" if name in flags else "" for name in ("fit", "equal_loadings", "more")]
        named = " ".join(f"`--{name}`" for name in options if name not in ("cluster", "replicates"))
        coverage = " to ".join(dict.fromkeys(f"{share:.0%}" for share in (covers.min(), covers.max())))
        print_row(layout, named, len(seeds), f"{errors[errors.abs().idxmax()]:+.3f}", coverage, *shares)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
