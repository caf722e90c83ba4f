"""Small, nasty data sets for --ordinal. Each must give an admissible result or a clear refusal.

    python benchmarks/study_strain_ordinal.py [DATA_SETS [FIRST_SEED]]

Every fifth data set's fit is also tried against restarts from random values.
"""

import sys
from unittest import mock

import numpy as np
from strain import attempt, coefficient_faults, report

import scalegauge as sg
from scalegauge.composite.fitting import fit_from
from scalegauge.numerics.parallel import parallel_map
from scalegauge.verbs.reliability import several

RESTARTS = 5


def nasty(seed):
    """A data set and its options."""
    rng = np.random.default_rng([7, seed])
    n_items, is_nested = rng.choice([2, 3, 3, 4, 5, 8]), rng.random() < 0.6
    evenness = rng.choice([0.3, 1, 10])
    frame = sg.simulate.ordered(
        rng.choice([5, 8, 15, 40]) if is_nested else rng.choice([12, 25, 60, 200]),
        [(1, 4), (2, 12), 2, (1, 60)][rng.integers(4)] if is_nested else 1,
        shares=[rng.dirichlet(np.full(rng.choice([2, 2, 3, 5, 11]), evenness)) + 0.02 for _ in range(n_items)],
        loadings=rng.choice([0, 0.3, 1, 1, 5]) * rng.uniform(rng.choice([-1, 0.3, 0.3]), 1, n_items),
        icc=rng.choice([0, 0.05, 0.3, 0.9]),
        residual_between=rng.choice([0, 0, 0.1, 2]),
        missing=rng.choice([0, 0, 0.1, 0.6]),
        seed=[8, seed],
    )
    options = {"items": "y*", "ordinal": True, "missing_codes": "none", "min_answered": 1}
    if rng.random() < 0.2:
        frame["y2"] = frame["y1"].where(rng.random(len(frame)) < 0.95, frame["y2"])
    if rng.random() < 0.2:
        frame["weight"], options["weights"] = rng.lognormal(0, rng.choice([0.3, 2]), len(frame)) * 1e6, "weight"
    if rng.random() < 0.1:
        options["item_weights"] = list(rng.choice([1e-6, 1, 1e6]) * rng.uniform(0.2, 2, n_items))
    if n_items > 3 and rng.random() < 0.2:
        options["correlated"] = ["y1,y2"]
    if rng.random() < 0.1:
        options["interval"] = "delta"
    if is_nested:
        construct = str(rng.choice(["individual", "individual", "within", "shared", "shared-configural"]))
        options |= {"cluster": "school", "construct": construct}
        options |= {"nuisance_icc": 0.05} if construct == "shared-configural" else {}
    return frame, options


def faults_of(result):
    yield from coefficient_faults(result, "omega|H|icc")
    if not np.isfinite(result.tables["scores"]["score"]).all():
        yield "a row without a score"


def is_beaten(fit, seed):
    """A restart finds a sum of squares that is lower by more than 0.1."""
    rng, point = np.random.default_rng([9, seed]), fit.point
    structure = point.structure
    for _ in range(RESTARTS):
        own = np.where(
            np.isfinite(structure.lower), rng.uniform(0.1, 0.6, structure.size), rng.normal(0, 0.5, structure.size)
        )
        start = np.concatenate([point.mean, np.where(structure.modelled, own, point.own)])
        other = fit_from(point.problem.likelihood, structure, start)
        if other.converged and other.point.value > point.value + 0.05:
            return True
    return False


def try_one(seed):
    frame, options = nasty(seed)
    with mock.patch.object(several, "described", wraps=several.described) as described:
        outcomes, seconds, _ = attempt(lambda: sg.reliability(frame, **options), faults_of)
    if outcomes == ["result"] and seed % 5 == 0 and described.call_args.args[0].ordinal:
        beaten = is_beaten(described.call_args.args[0].analysis.fit, seed)
        outcomes.append("FAULT: a restart fits better" if beaten else "restarts: none better")
    return outcomes, seconds


def main(n_sets=600, first=0):
    seeds = range(first, first + n_sets)
    report(seeds, parallel_map(try_one, seeds, "Data sets"))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
