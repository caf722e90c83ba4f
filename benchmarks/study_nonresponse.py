"""Bias and coverage of weighted means when non-response is simulated on a real population.

    python benchmarks/study_nonresponse.py api_population.csv [--samples 1000] [--jobs 1]

The file is `apipop` of R's survey package: all California schools, with the columns api00, stype, meals and dnum.
Schools with many subsidised meals respond less and score lower, so the respondents' own mean is too high.
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd
from harness import print_header, print_row
from scipy.special import expit

import scalegauge as sg
from scalegauge.numerics.parallel import parallel_map, workers

CELLS = ["elementary", "poverty"]


def prepared(population):
    """The population with its chances of responding: one constant within cells, one smooth in `meals`."""
    poverty, elementary = pd.qcut(population["meals"], 4, labels=False), population["stype"] == "E"
    by_cell = (0.85 + 0.15 * elementary) * (0.9 - 0.15 * poverty)
    smooth = expit(1.8 - 0.025 * population["meals"] - 0.5 * (population["stype"] == "H"))
    return population.assign(poverty=poverty, elementary=elementary, by_cell=by_cell, smooth=smooth)


def simple(population, rng, size):
    return population.sample(size, random_state=rng).assign(size=len(population))


def stratified(population, rng):
    strata = population.assign(size=population.groupby("stype")["stype"].transform("size")).groupby("stype")
    return strata.sample(250, random_state=rng)


def districts(population, rng):
    # The largest districts would swamp a simple sample of districts, so each is taken with certainty, as in practice.
    sizes = population["dnum"].value_counts().sort_index()
    band = pd.cut(sizes, [0, 4, 12, 40, np.inf], labels=False)
    chosen = [rng.choice(each.index, min(50, len(each)), replace=False) for _, each in band.groupby(band)]
    rows = population[population["dnum"].isin(np.concatenate(chosen))]
    return rows.assign(band=rows["dnum"].map(band), size=rows["dnum"].map(band.map(band.value_counts())))


def scenarios(population):
    """Name -> how to sample, the chance of responding, and the options of `estimate`."""
    margins = {column: population[column].value_counts().to_dict() for column in CELLS}
    small, large = partial(simple, size=300), partial(simple, size=1500)
    strata, clusters = {"strata": "stype", "fpc": "size"}, {"strata": "band", "psu": "dnum", "fpc": "size"}
    return {
        "300 schools, no adjustment": (small, "by_cell", {}),
        "300 schools, cells": (small, "by_cell", {"cells": CELLS}),
        "1,500 schools, fpc, cells": (large, "by_cell", {"fpc": "size", "cells": CELLS}),
        "Census, cells": (lambda everyone, _: everyone, "by_cell", {"census": True, "cells": CELLS}),
        "Stratified, cells": (stratified, "by_cell", strata | {"cells": CELLS}),
        "Stratified, cells, trimmed at 3.5": (stratified, "by_cell", strata | {"cells": CELLS, "trim": 3.5}),
        "Stratified, raking": (stratified, "by_cell", strata | {"rake": margins}),
        "Stratified, propensity": (stratified, "smooth", strata | {"propensity": ["meals", "stype"]}),
        "Districts, cells": (districts, "by_cell", clusters | {"cells": CELLS}),
        "Districts, cells, jackknife": (districts, "by_cell", clusters | {"cells": CELLS, "replication": "jkn"}),
    }


def one_sample(population, scenario, seed):
    draw, chance, options = scenario
    rng = np.random.default_rng(seed)
    rows = draw(population, rng)
    rows = rows.assign(score=rows["api00"].where(rng.random(len(rows)) < rows[chance]))
    try:
        return sg.estimate(rows, outcome="score", **options).tables["estimates"].iloc[0]
    except sg.InputError:  # a cell without respondents
        return None


def study(population, samples, names=None):
    """A row for each scenario: bias, its Monte Carlo error, the spread, the mean standard error, and coverage."""
    population, rows = prepared(population), {}
    truth = population["api00"].mean()
    for name, scenario in scenarios(population).items():
        if names is None or name in names:
            outcomes = parallel_map(partial(one_sample, population, scenario), range(samples), name)
            found = pd.DataFrame([each for each in outcomes if each is not None])
            rows[name] = {
                "bias": found["estimate"].mean() - truth,
                "error": found["estimate"].sem(),
                "sd": found["estimate"].std(),
                "se": (found["se"] ** 2).mean() ** 0.5,
                "coverage": ((found["lower"] <= truth) & (truth <= found["upper"])).mean(),
                "refused": samples - len(found),
            }
    return pd.DataFrame(rows).T


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("population")
    parser.add_argument("--samples", type=int, default=1000)
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    with workers(arguments.jobs):
        results = study(pd.read_csv(arguments.population), arguments.samples)
    print_header("Design", "Bias", "Monte Carlo error", "SD", "SE", "Coverage", "Refused")
    for name, row in results.iterrows():
        print_row(name, *(f"{value:.2f}" for value in row[:4]), f"{row['coverage']:.1%}", int(row["refused"]))


if __name__ == "__main__":
    main()
