"""Small and nasty data sets through `reliability`. Each must give an admissible result or a clear refusal.

    python benchmarks/study_strain_reliability.py [DATA_SETS [FIRST_SEED]]

Every tenth fit is also restarted from random values. With Rscript on the path, some are refitted by lavaan.
"""

import shutil
import sys
from functools import partial

import numpy as np
import pandas as pd
import strain
from harness import run_r
from strain import attempt, coefficient_faults, report

import scalegauge as sg
from scalegauge.composite.analysis import Analysis
from scalegauge.composite.fitting import fit_from
from scalegauge.composite.layouts import Clusters, Layout
from scalegauge.composite.likelihoods.one_level import OneLevel
from scalegauge.composite.likelihoods.two_level import TwoLevel
from scalegauge.composite.models import Model
from scalegauge.composite.sample import Sample
from scalegauge.composite.uncertainty import Intervals
from scalegauge.numerics.parallel import parallel_map


def nasty(seed):
    """A data frame and options for it."""
    rng = np.random.default_rng([7, seed])
    pick = partial(strain.pick, rng)
    n_items = pick(2, 3, 3, 4, 5, 8)
    frame = sg.simulate.schools(
        pick(5, 6, 10, 30, 80),
        pick((1, 3), (2, 2), (2, 8), (1, 40), (10, 10)),
        loadings=rng.uniform(0.3, 1, n_items) * pick(0, 0.3, 1, 1, 1, 3) * pick(1, 1, 1, rng.choice([-1, 1], n_items)),
        icc=pick(0, 0.02, 0.2, 0.6, 0.98),
        residual_between=pick(0, 0, 0.1, 1),
        skew=pick(0, 0, 2),
        shares=pick(None, None, (1, 2, 2, 1), (85, 10, 5), (1, 1)),
        missing=pick(0, 0, 0, 0.1, 0.3, 0.6),
        seed=[8, seed],
    )
    items = list(frame.columns[1:])
    if rng.random() < 0.12:
        frame["y2"] = frame["y1"] + pick(0, 1e-4, 1e-2) * rng.standard_normal(len(frame))
    frame[items] *= pick(1, 1, 1, 1e-6, 1e6)
    frame["weight"] = rng.lognormal(0, 0.7, len(frame))
    options = {"items": items, "missing_codes": "none", "checks": rng.random() < 0.15}
    if rng.random() < 0.8:
        construct = pick("individual", "individual", "individual", "within", "shared", "shared-configural")
        options |= {"cluster": "school", "construct": construct}
        options |= {"nuisance_icc": 0.05} if construct == "shared-configural" else {}
    extras = [{"unbounded": True}, {"missing": "listwise"}, {"weights": "weight"}, {"correlated": "y1,y2"}]
    return frame, options | pick({}, {}, {}, {}, {"interval": "delta"}, *extras)


def plain_analysis(frame, options):
    """The engine's own analysis, where no option or left-out item stands between it and the data."""
    rows = frame.dropna(subset=options["items"], how="all")
    if set(options) & {"unbounded", "missing", "weights", "correlated"} or (rows[options["items"]].nunique() < 2).any():
        return None
    sample, n_items = Sample.of(rows[options["items"]].to_numpy()), len(options["items"])
    likelihood = (
        TwoLevel(sample, Clusters(pd.factorize(rows["school"])[0]))
        if "cluster" in options
        else OneLevel(sample, Layout(len(rows)))
    )
    model = Model(len(likelihood.layout.levels), n_items, options.get("construct", "individual"), 0.05)
    return Analysis(likelihood, model, np.ones(n_items), Intervals())


def best_restart(analysis, rng):
    """How far the best of ten random restarts rises above the reported likelihood."""
    fit, gains = analysis.fit, [0.0]
    structure = fit.point.structure
    for _ in range(10):
        random = np.where(
            structure.lower == 0, rng.uniform(0.05, 1, structure.size), rng.normal(0, 0.5, structure.size)
        )
        start = np.concatenate([fit.point.mean, np.where(structure.modelled, random, fit.point.own)])
        other = fit_from(analysis.likelihood, structure, start)
        if other.converged and other.point.problem.semidefinite == fit.point.problem.semidefinite:
            gains.append(other.point.value - fit.point.value)
    return max(gains)


def try_one(seed):
    frame, options = nasty(seed)
    faults_of = partial(coefficient_faults, shares=None if "unbounded" in options else "omega|H")
    outcomes, seconds, result = attempt(lambda: sg.reliability(frame, **options), faults_of)
    if outcomes == ["result"] and "variances" not in result.tables:
        return ["alpha alone"], seconds
    if outcomes == ["result"] and seed % 10 == 0 and (analysis := plain_analysis(frame, options)):
        gain = best_restart(analysis, np.random.default_rng(seed))
        outcomes.append("restarts: none higher" if gain < 1e-3 else f"FAULT: a restart is {gain:.3f} higher")
    return outcomes, seconds


def against_lavaan(seeds, most=80):
    """Bounded fits of the individual construct, by both. With gaps in such data, lavaan searches for minutes."""
    frames, ours = [], {}
    for seed in seeds:
        frame, options = nasty(seed)
        is_wanted = (
            options.get("construct", "individual") == "individual" and len(options["items"]) > 2 and len(ours) < most
        )
        if is_wanted and frame.notna().all(axis=None) and (analysis := plain_analysis(frame, options)):
            standardised = (frame[options["items"]] - analysis.sample.centre) / analysis.sample.scale
            frames.append(standardised.assign(school=frame["school"] if "cluster" in options else None, set=seed))
            ours[str(seed)] = analysis.fit.point.value
    theirs = {seed: value for seed, value in run_r("lavaan_bounded.R", pd.concat(frames)).items() if value is not None}
    higher = [seed for seed, value in theirs.items() if value > ours[seed] + 1e-3]
    lower = sum(value < ours[seed] - 1e-3 for seed, value in theirs.items())
    print(f"\nOf {len(ours)} sets, lavaan gave an admissible fit for {len(theirs)}.", end=" ")
    print(f"Its likelihood was lower in {lower}, and higher in {len(higher)} {higher or ''}.")


def main(n_sets=2000, first=0):
    seeds = range(first, first + n_sets)
    fitted = report(seeds, parallel_map(try_one, seeds, "Data sets"))
    if shutil.which("Rscript"):
        against_lavaan(fitted)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
