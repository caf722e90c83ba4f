"""Small and nasty data sets through `calibrate`. Each must give an admissible result or a clear refusal.

    python benchmarks/study_strain_rasch.py [DATA_SETS [FIRST_SEED]]

Every second plain fit is also restarted from random values. With Rscript on the path, some are refitted by R's mirt.
"""

import shutil
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import strain
from harness import run_r
from strain import attempt, report

import scalegauge as sg
from scalegauge.data import load
from scalegauge.irt.design import Specification, design_of
from scalegauge.irt.estimator import NoMaximum, maximum_likelihood
from scalegauge.irt.latent.independent import Independent
from scalegauge.irt.likelihood import Sample
from scalegauge.numerics.parallel import parallel_map
from scalegauge.responses.new_answers import units_under


def nasty(seed):
    rng = np.random.default_rng([9, seed])
    pick = partial(strain.pick, rng)
    n_items, n_raters = pick(2, 3, 4, 6, 12), pick(2, 3, 8)
    floor, per_person = pick(0, 0, 0, 3), pick(1, 1, 2)
    frame = sg.simulate.raters(
        pick(6, 15, 40, 150),
        n_raters,
        per_person,
        steps=[floor + rng.normal(0, 1, pick(1, 2, 3, 3, 10)) for _ in range(n_items)],
        slopes=pick(1, 1, rng.uniform(-0.5, 2.5, n_items)),
        sd=pick(0, 0.3, 1, 1, 2, 6),
        severity_sd=pick(0, 0.5, 4),
        missing=pick(0, 0, 0.2, 0.6),
        halo_sd=(0, 0, 0.5, 2)[seed % 4],
        seed=[10, seed],
    )
    if rng.random() < 0.1:
        frame["c2"] = frame["c1"]
    by_person = lambda values: values[frame["person"] - 1]  # noqa: E731
    frame["x"] = by_person(rng.normal(size=150) * pick(1, 1e-6, 1e6))
    frame["w"], frame["school"] = by_person(rng.lognormal(0, 1, 150)), by_person(rng.integers(pick(5, 12), size=150))
    options = {
        "items": "c*",
        "person": "person",
        "missing_codes": "none",
        "model": pick("pcm", "pcm", "pcm", "rsm", "gpcm", "grm"),
    }
    options |= pick({}, {"facets": "rater"})
    extras = [{"covariates": "x"}, {"weights": "w"}, {"cluster": "school"}, {"measure": "wle"}, {"measure": "eap"}]
    options |= pick({}, {}, {}, *extras)
    frame["group"], half = by_person(rng.integers(2, size=150)), n_items // 2
    subscales = {"subscales": {"a": f"c1:c{half}", "b": f"c{half + 1}:c{n_items}"}, "plausible_values": 2}
    return frame, options | pick({}, {}, subscales, {"dif": "group"})


def faults_of(result):
    persons, steps = result.tables["persons"], result.tables["steps"].dropna(subset="estimate")
    for name, table in {"persons": persons, "steps": steps, "items": result.tables["items"]}.items():
        if not np.isfinite(table[["estimate", "se"]].to_numpy(float)).all():
            yield f"a bare NaN in {name}"
    if result.provenance["optimiser"]["quadrature_error"] > 0.01:
        yield "inaccurate quadrature"
    if result.tables["coefficients"]["estimate"].isna().any() and "undefined" not in " ".join(result.notes):
        yield "a bare NaN in coefficients"


def is_plain(options):
    return not set(options) & {"facets", "weights", "cluster", "covariates"} and options["model"] != "rsm"


def loglik(result):
    return result.tables["summary"].set_index("name")["value"]["loglik"]


def best_restart(result, frame, rng):
    fitted, best = result.calibration.parameters, loglik(result)
    sample, n_items = Sample(units_under(result.calibration, load(frame)).responses, fitted), len(fitted.slopes)
    wanted = Specification(np.arange(n_items), np.zeros(n_items, bool), np.zeros(0, bool), [], np.zeros(0, int))
    for _ in range(3):
        slopes = rng.uniform(0.3, 2, n_items) if fitted.has_slopes else fitted.slopes
        start = replace(
            fitted,
            steps=fitted.steps * rng.uniform(0.3, 1.5),
            slopes=slopes,
            sd=1 if fitted.has_slopes else rng.uniform(0.3, 3),
        )
        try:
            best = max(
                best, maximum_likelihood(Independent(sample), start, design_of(start, wanted, np.empty(0))).loglik
            )
        except NoMaximum:
            continue
    return best - loglik(result)


def try_one(seed):
    frame, options = nasty(seed)
    outcomes, seconds, result = attempt(lambda: sg.calibrate(frame, **options), faults_of)
    if outcomes == ["result"] and is_plain(options) and seed % 2 == 0:
        gain = best_restart(result, frame, np.random.default_rng(seed))
        outcomes.append("restarts: none higher" if gain < 0.01 else f"FAULT: a restart is {gain:.2f} higher")
    return outcomes, seconds


def against_mirt(seeds, most=40):
    frames, ours = [], {}
    for seed in seeds:
        frame, options = nasty(seed)
        if len(ours) < most and is_plain(options) and frame["person"].is_unique:
            result = sg.calibrate(frame, **options)
            # mirt closes up an unused category, which makes it another model.
            if (result.tables["categories"]["n"] > 0).all():
                ours[str(seed)] = loglik(result)
                frames.append(
                    frame[result.tables["items"]["item"]].dropna(how="all").assign(set=seed, model=options["model"])
                )
    theirs = {seed: value for seed, value in run_r("mirt_models.R", pd.concat(frames)).items() if value is not None}
    higher = [seed for seed, value in theirs.items() if value > ours[seed] + 0.01]
    lower = sum(value < ours[seed] - 0.01 for seed, value in theirs.items())
    print(
        f"\nOf {len(ours)} sets, R's mirt fitted {len(theirs)}. "
        f"Its likelihood was lower in {lower}, and higher in {len(higher)} {higher or ''}."
    )


def main(n_sets=1500, first=0):
    seeds = range(first, first + n_sets)
    fitted = report(seeds, parallel_map(try_one, seeds, "Data sets"))
    if shutil.which("Rscript"):
        against_mirt(fitted)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
