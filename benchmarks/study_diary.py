"""Do the diary coefficients equal the squared correlation of a score with its true score, and do intervals cover?

    python benchmarks/study_diary.py [samples] [jobs] [drifts]

The squared correlations are computed from the simulated true scores, pooled over the samples, with none of the
product's formulas. A second part checks the two tests, and the reliabilities of single occasions and persons.
With `drifts`, the within factor has a slow part instead, and only the quoted reliability of person means is checked.
"""

import sys
from functools import partial

import numpy as np
import pandas as pd
from harness import print_header, print_row

import scalegauge as sg
from scalegauge.numerics.parallel import parallel_map, workers

LOADINGS = np.array([0.3, 0.33, 0.36, 0.39])
ITEMS = ["y1", "y2", "y3", "y4"]
NO_OCCASIONS = {"occasion": 0, "residual_occasion": 0}
STRONG_OCCASIONS = {"occasion": 0.4, "residual_occasion": 0.005}
USUAL = {"n_persons": 150, "n_days": 14, "person": 1.0, "residual_person": 0.04, "missed": 0.25}
DESIGNS = {
    "no occasion effects": NO_OCCASIONS,
    "occasion effects": STRONG_OCCASIONS,
    "autocorrelation .4": NO_OCCASIONS | {"autocorrelation": 0.4},
    "both": STRONG_OCCASIONS | {"autocorrelation": 0.4},
    "both, 60% of days missed, 10% of answers": STRONG_OCCASIONS
    | {"autocorrelation": 0.4, "missed": 0.6, "missing": 0.1},
    "30 persons, 8 days, occasion effects": STRONG_OCCASIONS | {"n_persons": 30, "n_days": 8},
    "30 persons, 60 days, autocorrelation .6": {"n_persons": 30, "n_days": 60, "person": 0.3, "autocorrelation": 0.6},
    "nested, 100 x 5 x 4": {"n_persons": 100, "n_days": 5, "n_prompts": 4, "nested": True} | STRONG_OCCASIONS,
    "nested, 30 x 3 x 8, ICC .1": {
        "n_persons": 30,
        "n_days": 3,
        "n_prompts": 8,
        "nested": True,
        "person": 0.12,
        "occasion": 0.1,
        "residual_person": 0,
    },
}


def analysed(frame):
    keys = {"cluster": ["person", "day"]} if "prompt" in frame else {"cluster": "person", "time": "day"}
    return sg.reliability(frame, items=ITEMS, **keys)


def scores_and_truths(frame, rng):
    """Each coefficient's observed and true score, as deviations from the mean that applies to them."""
    person, total = frame["person"], frame[ITEMS].sum(axis=1)
    true = frame["true_person"] + frame["true_occasion"] + frame["true_within"]
    both = pd.DataFrame({"score": total, "true": true})

    def means(score, truth):
        own = pd.DataFrame({"score": score, "true": truth}).groupby(person).mean()
        return own - own.mean()

    pairs = {"omega_b": means(total, frame["true_person"])}
    if "prompt" in frame:
        days = both.assign(true=true - frame["true_within"]).groupby([person, frame["day"]]).mean()
        return pairs | {
            "omega_3l": both,
            "omega_middle": days,
            "omega_middle_centred": days - days.groupby("person").transform("mean"),
            "omega_w": both - both.groupby([person, frame["day"]]).transform("mean"),
        }
    lasting, steady = frame["lasting"], total - true + frame["true_person"]
    own_occasions = total - frame["true_occasion"] + rng.permutation(frame["true_occasion"].to_numpy())
    return pairs | {
        "omega_2l": both,
        "omega_b_ar": pairs["omega_b"],
        "omega_w": both - both.groupby(person).transform("mean"),
        "RkF": means(steady, lasting),
        "R1F": pd.concat([steady, lasting], axis=1),
        "R1R": pd.concat([total, lasting], axis=1),
        "RkR": means(own_occasions, lasting),
        "Rc": pd.concat([total - lasting - frame["true_occasion"], frame["true_within"]], axis=1),
    }


def one_sample(options, seed):
    """The answers are deleted after the scores are made: a coefficient describes a complete set of answers."""
    rng = np.random.default_rng(seed)
    frame = sg.simulate.diary(**USUAL | options | {"missing": 0}, true_scores=True, seed=[*seed, 1])
    pairs, truth = scores_and_truths(frame, rng), frame.attrs["truth"]
    frame[ITEMS] = frame[ITEMS].mask(rng.random((len(frame), 4)) < options.get("missing", 0))
    table = analysed(frame).tables["coefficients"].set_index("name")
    table = table.rename({"omega_total_b_ar": "omega_b_ar"}).reindex(list(truth))
    table["covers"] = (table["lower"] <= pd.Series(truth)) & (pd.Series(truth) <= table["upper"])
    products = {name: (pair.to_numpy().T @ pair.to_numpy())[[0, 0, 1], [0, 1, 1]] for name, pair in pairs.items()}
    return table.assign(truth=truth).join(pd.DataFrame(products, ["score", "both", "true"]).T)


def coefficients(samples):
    print_header("Design", "Coefficient", "Squared correlation", "Mean estimate", "Coverage")
    for place, (design, options) in enumerate(DESIGNS.items()):
        tables = parallel_map(partial(one_sample, options), [[place, seed] for seed in range(samples)], design)
        for name, mean in pd.concat(tables).groupby(level=0, sort=False).mean(numeric_only=True).iterrows():
            squared = mean["both"] ** 2 / (mean["score"] * mean["true"])
            target = f"{squared:.3f}" if squared == squared else f"({mean['truth']:.3f})"
            print_row(design, name, target, f"{mean['estimate']:.3f}", f"{mean['covers']:.1%}")


def slow(correlation, variance, rng, shape):
    lags = np.abs(np.subtract.outer(*[np.arange(shape[1])] * 2))
    return rng.standard_normal(shape) @ np.linalg.cholesky(variance * correlation**lags).T


def trend(origin, variance, rng, shape):
    """Slopes that add `variance` within persons, and are independent of the level at that share of the study."""
    times = np.arange(shape[1]) - origin * (shape[1] - 1)
    return np.outer(rng.normal(0, variance**0.5, shape[0]), times / times.std())


SHORT, LONG, FAST = {"n_days": 7}, {"n_persons": 100, "n_days": 60}, {"autocorrelation": 0.3}
NONE = partial(trend, 0, 0)
DRIFTS = {
    "Independent": ({}, NONE),
    "AR(1) .4": ({"autocorrelation": 0.4}, NONE),
    "AR(1) .4, 7 days": (SHORT | {"autocorrelation": 0.4}, NONE),
    "AR(1) .4, 30 persons": ({"autocorrelation": 0.4, "n_persons": 30}, NONE),
    "AR(1) .4, 60% of days missed": ({"autocorrelation": 0.4, "missed": 0.6}, NONE),
    "AR(1) .6, 60 days": (LONG | {"autocorrelation": 0.6}, NONE),
    "AR(1) .7 with noise, 7 days": (SHORT, partial(slow, 0.7, 1)),
    "AR(1) .7 with noise": ({}, partial(slow, 0.7, 1)),
    "AR(1) .8 with noise, 60 days": (LONG, partial(slow, 0.8, 1)),
    "Drift .9": (FAST, partial(slow, 0.9, 0.5)),
    "Drift .9, 60 days": (FAST | LONG, partial(slow, 0.9, 0.5)),
    "Drift .97, 90 days": (FAST | LONG | {"n_days": 90}, partial(slow, 0.97, 0.5)),
    "Trends about the middle": (FAST, partial(trend, 0.5, 0.2)),
    "Trends about the middle, 60 days": (FAST | LONG, partial(trend, 0.5, 0.2)),
    "Trends from the first day": (FAST, partial(trend, 0, 0.2)),
    "Trends from the first day, 60 days": (FAST | LONG, partial(trend, 0, 0.2)),
}


def one_drift(options, drift, seed):
    design = USUAL | options
    frame = sg.simulate.diary(**design, true_scores=True, seed=[*seed, 1])
    added = drift(np.random.default_rng(seed), (design["n_persons"], design["n_days"]))
    frame[ITEMS] += np.outer(added[frame["person"] - 1, frame["day"] - 1], LOADINGS)
    means = frame.assign(score=frame[ITEMS].sum(axis=1)).groupby("person")[["score", "true_person"]].mean()
    tables = analysed(frame).tables
    quoted = tables["headline"].set_index("score").loc["cluster_mean", ["estimate", "lower", "upper"]]
    return [*quoted, tables["coefficients"].set_index("name")["estimate"]["omega_b"], *means.cov().to_numpy().ravel()]


def drifts(samples):
    print_header("Within factor", "Squared correlation", "omega_b", "Quoted", "Coverage", "Width")
    for place, (name, design) in enumerate(DRIFTS.items()):
        seeds = [[300 + place, seed] for seed in range(samples)]
        estimate, lower, upper, plain, *moments = np.transpose(parallel_map(partial(one_drift, *design), seeds, name))
        score, both, _, true = np.mean(moments, axis=1)
        truth = both**2 / (score * true)
        covers, width = f"{np.mean((lower <= truth) & (truth <= upper)):.1%}", f"{np.mean(upper - lower):.2f}"
        print_row(name, *(f"{each:.3f}" for each in (truth, plain.mean(), estimate.mean())), covers, width)


def unchanged(frame, rng):
    return frame


def floored(frame, rng):
    """Skewed whole numbers, most of them the lowest, as items of negative affect give."""
    return frame.assign(**{item: np.clip(np.round(1.5 * frame[item]), 0, 4) for item in ITEMS})


def tiring(frame, rng):
    """The error variance within persons grows by half from the first day to the last."""
    extra = np.sqrt(0.125 * (frame["day"] - 1) / 13).to_numpy()[:, None]
    frame[ITEMS] += extra * rng.standard_normal((len(frame), 4))
    return frame


def one_test(options, change, seed):
    frame = change(sg.simulate.diary(**USUAL | NO_OCCASIONS | options, seed=[*seed, 1]), np.random.default_rng(seed))
    tables = analysed(frame).tables
    occasions, truth = tables["occasions"].dropna(), frame.attrs["truth"]["omega_2l"]
    covers = ((occasions["lower"] <= truth) & (truth <= occasions["upper"])).mean()
    return (tables["tests"].set_index("name")["p"] < 0.05).to_dict() | {"covers": covers}


def tests(samples):
    print_header("Data", "Occasion variance found", "Change of omega found", "Coverage at single occasions")
    cases = {
        "no differences": ({}, unchanged),
        "no differences, autocorrelation .6": ({"autocorrelation": 0.6}, unchanged),
        "no differences, skewed whole numbers": ({"autocorrelation": 0.3}, floored),
        "no differences, 30 persons, 60 days": ({"n_persons": 30, "n_days": 60, "autocorrelation": 0.4}, unchanged),
        "occasions hold 0.7% of the variance": ({"occasion": 0.02}, unchanged),
        "error variance grows by half": ({}, tiring),
    }
    for place, (name, (options, change)) in enumerate(cases.items()):
        seeds = [[100 + place, seed] for seed in range(samples)]
        mean = pd.DataFrame(parallel_map(partial(one_test, options, change), seeds, name)).mean()
        covers = f"{mean['covers']:.1%}" if change is unchanged and "occasion" not in options else ""
        print_row(name, f"{mean['occasion_variance']:.1%}", f"{mean['reliability_changes']:.1%}", covers)


def one_population(n_days, spread, seed):
    """Persons differ in how much their factor varies: its log variance has standard deviation `spread`."""
    frame = sg.simulate.diary(**USUAL | NO_OCCASIONS | {"n_days": n_days}, true_scores=True, seed=[*seed, 1])
    variances = np.exp(spread * np.random.default_rng(seed).standard_normal(USUAL["n_persons"] + 1))
    frame[ITEMS] += np.outer(
        frame["true_within"] * (np.sqrt(variances[frame["person"]]) - 1), LOADINGS / LOADINGS.sum()
    )
    persons = analysed(frame).tables["clusters"].dropna().set_index("cluster")
    truth = 1 - 1 / (1 + variances[persons.index] * LOADINGS.sum() ** 2)
    by_person = (
        frame.assign(total=frame[ITEMS].sum(axis=1)).groupby("person")[[*ITEMS, "total"]].var().loc[persons.index]
    )
    alpha = (4 / 3 * (1 - by_person[ITEMS].sum(axis=1) / by_person["total"])).clip(lower=0)
    return {
        "shrunk": ((persons["omega_w"] - truth) ** 2).mean(),
        "own": ((alpha - truth) ** 2).mean(),
        "covers": ((persons["omega_w_lower"] <= truth) & (truth <= persons["omega_w_upper"])).mean(),
    }


def persons(samples):
    print_header("Days", "SD of log variance", "RMSE, shrunk", "RMSE, each person's own alpha", "Coverage")
    for place, (n_days, spread) in enumerate([(8, 0), (8, 0.8), (40, 0.8)]):
        seeds = [[200 + place, seed] for seed in range(samples)]
        mean = pd.DataFrame(parallel_map(partial(one_population, n_days, spread), seeds, "Persons")).mean()
        print_row(n_days, spread, f"{mean['shrunk'] ** 0.5:.3f}", f"{mean['own'] ** 0.5:.3f}", f"{mean['covers']:.1%}")


if __name__ == "__main__":
    numbers = [int(each) for each in sys.argv[1:] if each != "drifts"]
    samples, jobs = *numbers, *[300, 1][len(numbers) :]
    with workers(jobs):
        if "drifts" in sys.argv:
            drifts(samples)
        else:
            coefficients(samples)
            tests(samples // 2)
            persons(samples // 10)
