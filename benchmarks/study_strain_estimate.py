"""Runs `estimate` on small, nasty, seeded data sets over its options.

    python benchmarks/study_strain_estimate.py [DATA_SETS [FIRST_SEED]]

Each must give an admissible result or a clear refusal: no other exception, no warning, no unexplained blank.
"""

import sys

import numpy as np
import pandas as pd
from strain import attempt, pick, report

import scalegauge as sg
from scalegauge.numerics.parallel import parallel_map


def units(rng, size):
    frame = pd.DataFrame({name: rng.integers(0, pick(rng, 1, 2, 3, 6), size) for name in ("s", "g", "h", "c", "r")})
    frame["g"] = frame["g"].where(rng.random(size) > pick(rng, 0, 0, 0.2))
    frame["p"], frame["half"] = rng.integers(0, pick(rng, 2, 4, 20), size), rng.integers(0, 2, size)
    frame["x"] = rng.normal(size=size) * pick(rng, 0, 1e-6, 1, 1e6)
    frame["w"] = rng.lognormal(0, pick(rng, 0, 0.5, 3), size) * pick(rng, 1e-6, 1, 1e6)
    frame["w"] *= rng.random(size) > pick(rng, 0, 0, 0.3)
    frame["size"] = frame.groupby("s")["s"].transform("size") * pick(rng, 1, 2, 100)
    return frame.assign(**{f"rep{k}": frame["w"] * rng.choice([0, 2], size) for k in range(4)})


def design_options(rng, frame):
    lonely = {"lonely_psu": pick(rng, "refuse", "adjust", "adjust", "average", "certainty")}
    design = pick(
        rng,
        {},
        {"census": True},
        {"psu": "p"},
        {"strata": "s", "psu": "p", **lonely},
        {"strata": "s", "fpc": "size", **lonely},
        {"strata": "s", "psu": "p", "replication": "jkn", **lonely},
        {"strata": "s", "psu": "half", "replication": pick(rng, "brr", "fay")},
        {"jackknife_zones": ["p", "half"]},
        {"weights": "w", "replicate_weights": "rep*", "replication": "bootstrap"},
    )
    levels = np.unique(frame["r"])
    rake = {"r": dict(zip(levels, rng.dirichlet(np.ones(len(levels))) * pick(rng, 1, 1e4), strict=True))}
    return (
        design
        | pick(rng, {}, {"weights": "w"})
        | pick(rng, {}, {}, {"cells": "c"}, {"cells": ["c", "g"]}, {"propensity": ["x", "g"], "classes": 2})
        | pick(rng, {}, {}, {"rake": rake}, {"rake": rake | {"half": {0: 0.3, 1: 0.7}}})
        | pick(rng, {}, {}, {"trim": pick(rng, 1.1, 3, 10)})
        | pick(rng, {}, {"by": "g"}, {"by": ["g", "h"]}, {"by": ["g", "h"], "cross": True})
    )


def observed(rng):
    size = pick(rng, 2, 5, 12, 40, 40, 150)
    frame, unit = units(rng, size), pick(rng, 1e-6, 1, 1e6)
    normal = rng.normal(size=size)
    values = pick(
        rng, normal * unit, 1e6 + normal, np.full(size, 0.1), normal > 1.5, np.exp(4 * normal), normal.round()
    )
    frame["y"] = pd.Series(values, dtype=float).where(rng.random(size) > pick(rng, 0, 0.2, 0.6))
    frame["y2"], frame["word"] = (
        frame["y"] + unit * rng.normal(size=size),
        np.sign(frame["y"]).map({1: "up", -1: "down"}),
    )
    outcome = pick(rng, {}, {}, {"cuts": [0, 1]}, {"outcome": "word"}, {"outcome": ["y", "y2"], "pool": True})
    outcome |= pick(rng, {}, {}, {"quantiles": [0.1, 0.5]}, {"outcome": ["y", "y2"]}, {"where": "half=1"})
    return sg.estimate(frame, **{"outcome": "y"} | outcome | design_options(rng, frame))


def latent(rng):
    size = pick(rng, 25, 60, 200)
    gaps = {"inflation": pick(rng, 0, 0.6, 4), "respondent_gap": pick(rng, 0, 3), "urban_gap": pick(rng, 0, 8)}
    study = sg.simulate.job_centres(size, pick(rng, 5, 20, 25), seed=rng.integers(2**31), **gaps)
    items = list(rng.choice(study.columns[4:-1], pick(rng, 3, 6, 12), replace=False))
    calibration = sg.calibrate(
        study,
        person="centre",
        items=items,
        model=pick(rng, "pcm", "gpcm", "grm") if size == 200 and len(items) > 3 else "pcm",
        **pick(rng, {}, {"facets": "mode"}, {"facets": "mode", "reference": {"mode": "visit"}}),
        **pick(rng, {}, {"covariates": ["urban", "responded"]}),
        **pick(rng, {}, {"subscales": {"first": items[:1], "rest": items[1:]}}),
    )
    if rng.random() < 0.6:
        size = pick(rng, 3, 12, 80)
        study = sg.simulate.job_centres(size, pick(rng, 0, 3), seed=rng.integers(2**31), **gaps)
        study[items] = study[items].where(rng.random((len(study), len(items))) > pick(rng, 0, 0.6))
    frame = units(rng, size)
    options = design_options(rng, frame) | pick(rng, {}, {"cuts": [-1, 30]}, {"cut_scores": [1, 2]})
    options |= pick(rng, {}, {}, {"quantiles": [0.1, 0.5]}, {"where": "half=1"})
    study = study.join(frame.set_axis(frame.index + 1), on="centre")
    return sg.estimate(study, calibration=calibration, plausible_values=pick(rng, 0, 0, 2), **options)


def faults_of(result):
    for name in {"estimates", "subscales", "correction", "self_report", "visits_alone"} & set(result.tables):
        table = result.tables[name]
        known = table.dropna(subset="se")
        slack, shares = 1e-9 * (1 + known["estimate"].abs()), known[known["name"].str.startswith("share=")]
        sound = {
            "an estimate is not a number": np.isfinite(table["estimate"]).all(),
            "an unexplained blank": len(known) == len(table) or any("blank" in note for note in result.cautions),
            "a limit is not a number": np.isfinite(known[["se", "lower", "upper"]]).all(axis=None),
            "outside its interval": known["estimate"].between(known["lower"] - slack, known["upper"] + slack).all(),
            "a share outside 0 to 1": (shares["lower"] >= 0).all() and (shares["upper"] <= 1).all(),
        }
        yield from (fault for fault, is_sound in sound.items() if not is_sound)


def try_one(seed):
    """Every fourth data set has a latent outcome."""
    return attempt(lambda: (observed if seed % 4 else latent)(np.random.default_rng(seed)), faults_of)[:2]


def main(n_sets=1200, first=0):
    seeds = range(first, first + n_sets)
    report(seeds, parallel_map(try_one, seeds, "Data sets"))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
