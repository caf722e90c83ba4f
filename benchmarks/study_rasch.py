"""Do calibrate's standard errors match the spread of its estimates, and do its tests hold their level?

    python benchmarks/study_rasch.py [SAMPLES] [errors] [tests] [effects]

The weighted designs keep each person with a chance that rises with their raw score, and weigh them by its inverse.
"""

import sys
from functools import partial

import numpy as np
import pandas as pd
from harness import print_header, print_row
from scipy.special import expit

import scalegauge as sg
from scalegauge.numerics.parallel import parallel_map

SEVERITIES = np.linspace(-0.8, 0.8, 8)
SLOPES = np.linspace(0.7, 1.8, 8)
RATED = {"person": "person", "items": "c*", "facets": "rater"}


def questionnaire(seed, n=500, **options):
    return sg.simulate.questionnaire(n, 8, seed=seed, **options)


def selected(seed, n=1000, **options):
    frame = questionnaire(seed, n, **options)
    chance = 0.15 + 0.7 * expit((frame.filter(regex=r"q\d").sum(axis=1) - 20) / 3)
    return frame.assign(weight=1 / chance)[np.random.default_rng([*seed, 1]).random(n) < chance]


def rated(seed, n=300, **options):
    return sg.simulate.raters(n, **{"severities": SEVERITIES, "categories": 4, "seed": seed} | options)


def unequal_groups(seed, n=1000):
    halves = [questionnaire([*seed, half], n // 2, sd=sd) for half, sd in enumerate((1.0, 1.5))]
    return pd.concat([half.assign(group=name) for half, name in zip(halves, "ab", strict=True)], ignore_index=True)


ERRORS = {
    "PCM, 500 x 8, a covariate": (
        partial(questionnaire, group_gap=0.5),
        {"items": "q*", "covariates": "group", "subscales": {"half": ["q1:q4"]}},
    ),
    "PCM, about 500 x 8, weighted": (selected, {"items": "q*", "weights": "weight"}),
    "Binary, 500 x 8": (partial(questionnaire, categories=2), {"items": "q*"}),
    "PCM, 500 x 8, a floor": (partial(questionnaire, steps=[[2.5, 3]] * 8, sd=1.5), {"items": "q*"}),
    "PCM, 300 x 5, 2 of 8 raters": (rated, RATED),
    "GRM, 300 x 5, 2 of 8 raters": (partial(rated, slopes=SLOPES[2:7], graded=True, sd=1), RATED | {"model": "grm"}),
}
DIF = {"items": "q*", "dif": "group"}
TESTS = {
    "DIF, 500 x 8, means 1 logit apart": (partial(questionnaire, group_gap=1), DIF, "dif"),
    "DIF, 1,000 x 8, SDs 1 and 1.5": (unequal_groups, DIF, "dif"),
    "DIF, weighted, means 1 logit apart": (partial(selected, group_gap=1), DIF | {"weights": "weight"}, "dif"),
    "Bias, 300 x 5, 2 of 8 equal raters": (partial(rated, severities=[0] * 8), RATED | {"bias": "rater"}, "bias"),
}
EFFECTS = {
    "DIF of 0.6 in one of 8 items": (partial(questionnaire, group_gap=1, dif={"q3": 0.6}), DIF, "dif", 2, 0.6),
    "Bias of 1 in one of 40 pairs": (partial(rated, bias={("c1", "r3"): 1}), RATED | {"bias": "rater"}, "bias", 2, 1),
}


def estimates(name, seed):
    """Rows of a kind of parameter, its estimate, its standard error, its truth and, for reliabilities, its limits."""
    simulate, options = ERRORS[name]
    frame = simulate([1, seed])
    tables, truth = sg.calibrate(frame, **options).tables, frame.attrs["truth"]
    summary = tables["summary"].set_index("name")["value"]
    parts = {
        "steps": (*tables["steps"][["estimate", "se"]].to_numpy().T, np.concatenate(list(truth["steps"].values())))
    }
    if "facets" in tables:
        parts["severities"] = (*tables["facets"][["estimate", "se"]].to_numpy().T, SEVERITIES)
    if "regression" in tables:
        parts["regression"] = (*tables["regression"][["estimate", "se"]].to_numpy().T, [0.5])
    if "model" in options:
        parts["slopes"] = (*tables["items"][["slope", "slope_se"]].to_numpy().T, list(truth["slopes"].values()))
    else:
        parts["variance"] = [summary["variance"]], [summary["variance_se"]], [truth["variance"]]
    return parts, reliabilities(tables)[["estimate", "se", "lower", "upper"]].to_numpy()


def reliabilities(tables):
    parts = [tables["subscales"].assign(name=lambda each: "subscale " + each["name"])] if "subscales" in tables else []
    return pd.concat([tables["coefficients"], *parts])


def study_errors(samples):
    print_header("Design", "Parameters", "Mean SE / SD of estimates", "Coverage of 95% intervals")
    for name, (simulate, options) in ERRORS.items():
        found = parallel_map(partial(estimates, name), range(samples), name)
        for kind in found[0][0]:
            estimate, se, truth = np.array([parts[kind] for parts, _ in found]).swapaxes(0, 1)
            ratio = np.mean(se.mean(axis=0) / estimate.std(axis=0, ddof=1))
            print_row(name, kind, f"{ratio:.2f}", f"{np.mean(np.abs(estimate - truth) < 1.96 * se):.1%}")
        population = reliabilities(sg.calibrate(simulate([2, 0], 100_000), **options).tables)
        estimate, se, lower, upper = np.array([own for _, own in found]).T
        for place, row in enumerate(population.itertuples()):
            covered = (lower[place] < row.estimate) & (row.estimate < upper[place])
            print_row(name, row.name, f"{se[place].mean() / estimate[place].std(ddof=1):.2f}", f"{covered.mean():.1%}")


def tested(design, seed):
    simulate, options, table = design[:3]
    tables = sg.calibrate(simulate([3, seed]), **options).tables
    return tables[table], tables["facet_summary"]["p"].item() if "facets" in tables else np.nan


def study_tests(samples):
    print_header("No true effect", "Tests with p < .05", "Samples with any flag", "Raters' equality rejected")
    for name, design in TESTS.items():
        frames, equal = zip(*parallel_map(partial(tested, design), range(samples), name), strict=True)
        single, flagged = (pd.concat(frames)["p"] < 0.05).mean(), np.mean([each["flagged"].any() for each in frames])
        print_row(name, f"{single:.1%}", f"{flagged:.1%}", f"{np.mean(np.less(equal, 0.05)):.1%}" * (equal[0] >= 0))


def study_effects(samples):
    print_header("One true effect", "Flagged", "Mean estimate", "Coverage", "Other tests with p < .05")
    for name, design in EFFECTS.items():
        frame = pd.concat(each for each, _ in parallel_map(partial(tested, design), range(samples // 3), name))
        (row, truth), own = design[3:], frame.loc[design[3]]
        shares = own["flagged"], (own["lower"] < truth) & (truth < own["upper"]), frame.drop(row)["p"] < 0.05
        flagged, covered, others = (f"{each.mean():.1%}" for each in shares)
        print_row(name, flagged, f"{own['estimate'].mean():.2f}", covered, others)


if __name__ == "__main__":
    STUDIES = {"errors": study_errors, "tests": study_tests, "effects": study_effects}
    for study in sys.argv[2:] or STUDIES:
        STUDIES[study](int(sys.argv[1]) if sys.argv[1:] else 400)
