"""Bias and coverage of the national shares when self-report and the population are not as the textbook has them.

    python benchmarks/study_self_report.py [--studies 300] [--resume FILE.csv] [--jobs 1]

Each study has 2,542 centres, about 60% responding, and 100 site visits, and is analysed by the tutorial's two commands.
With --resume, each finished round of studies is added to the file, and those already there are not run again.
"""

import argparse
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import print_header, print_row
from study_job_centres import calibrated

import scalegauge as sg
from scalegauge.numerics.parallel import parallel_map, workers
from scalegauge.simulate.job_centres import CUT_SCORES, DOMAINS, LEVELS, true_values


def floor(rng, n):
    return np.where(rng.random(n) < 0.3, -4, rng.normal(0.5, 0.8, n))


def ceiling(rng, n):
    return np.where(rng.random(n) < 0.15, 4, rng.normal(-0.3, 0.9, n))


def two_groups(rng, n):
    return rng.normal(rng.choice([-1.0, 1.0], n), 0.5)


def heavy_tails(rng, n):
    return 0.75 * rng.standard_t(4, n)


BY_DOMAIN, WEAK, UNEVEN = (
    {"inflation": (1.0, 0.6, 0.2), "correlation": 0.6},
    {"inflation_slope": -0.3},
    {"inflation_sd": 0.7},
)
SCENARIOS = {
    "30% at the floor; the weak inflate more": {"shape": floor} | WEAK,
    "15% at the ceiling; inflation by domain": {"shape": ceiling} | BY_DOMAIN,
    "Two groups; uneven inflation": {"shape": two_groups} | UNEVEN,
    "Heavy tails; the weak inflate more": {"shape": heavy_tails} | WEAK,
    "All three faults of self-report": BY_DOMAIN | WEAK | UNEVEN,
}


def one_study(seed, scenario):
    frame = sg.simulate.job_centres(**SCENARIOS[scenario], seed=[list(SCENARIOS).index(scenario), seed])
    start = time.process_time()
    result = sg.estimate(frame, calibration=calibrated(frame), census=True, cut_scores=CUT_SCORES, labels=LEVELS)
    rows = result.tables["headline"].query("name != 'expected_score'").assign(seconds=time.process_time() - start)
    truths = {domain or "all items": true_values(frame, domain=domain) for domain in ("", *DOMAINS)}
    truth = [truths[row.scale][row.name] for row in rows.itertuples()]
    return rows.drop(columns="score").assign(truth=truth, scenario=scenario, seed=seed)


def study(studies, file=None, scenarios=tuple(SCENARIOS)):
    """For each scenario and share: the number of studies, the bias, the RMSE, the mean SE, and coverage."""
    done = [pd.read_csv(file)] if file and file.exists() else []
    for seed in range(done[0]["seed"].nunique() if done else 0, studies):
        done.append(pd.concat(parallel_map(partial(one_study, seed), scenarios, "Studies")))
        if file:
            done[-1].to_csv(file, mode="a", header=not file.exists(), index=False)
    rows = pd.concat(done)
    rows = rows.assign(miss=rows["estimate"] - rows["truth"], hit=rows["truth"].between(rows["lower"], rows["upper"]))
    return rows.groupby(["scenario", "scale", "name"], sort=False).agg(
        studies=("seed", "size"),
        bias=("miss", "mean"),
        error=("miss", lambda misses: (misses**2).mean() ** 0.5),
        se=("se", lambda errors: (errors**2).mean() ** 0.5),
        coverage=("hit", "mean"),
        seconds=("seconds", "mean"),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--studies", type=int, default=300)
    parser.add_argument("--resume", type=Path)
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    with workers(arguments.jobs):
        results = study(arguments.studies, arguments.resume)
    print_header("The truth", "Studies", "Largest bias", "RMSE", "SE", "Mean coverage", "Its range", "CPU time")
    for scenario, own in results.groupby("scenario", sort=False):
        coverage = f"{own['coverage'].mean():.1%}", f"{own['coverage'].min():.1%} to {own['coverage'].max():.1%}"
        errors = own["bias"].abs().max(), *(own[["error", "se"]] ** 2).mean() ** 0.5
        accuracy = (f"{100 * each:.1f}" for each in errors)
        print_row(scenario, own["studies"].min(), *accuracy, *coverage, f"{own['seconds'].mean():.1f} s")


if __name__ == "__main__":
    main()
