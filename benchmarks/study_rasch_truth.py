"""Is calibrate's default output right where the textbook model is not?

python benchmarks/study_rasch_truth.py [SAMPLES] [fit] [halo] [traits] [slopes] [testlets]
"""

import re
import sys
from functools import partial

import numpy as np
import pandas as pd
from harness import print_header, print_row

import scalegauge as sg
from scalegauge.numerics.parallel import parallel_map
from scalegauge.simulate.questionnaire import draw_scores

RATED = {"person": "person", "items": "c*", "facets": "rater"}
FLOOR = [[1, 2, 3]] * 9
HOLISTIC = {"n_persons": 1000, "n_items": 1, "steps": [[-3, -1, 1, 3]], "sd": 2}


def idle(frame, rng):
    return frame.assign(c1=frame["c1"].mask((frame["rater"] == "r1") & (rng.random(len(frame)) < 0.9), 3))


def mixed_up(frame, rng):
    own, items = frame["rater"] == "r1", list(frame.filter(regex=r"c\d"))
    frame.loc[own, items] = rng.permutation(frame.loc[own, items].to_numpy())
    return frame


def shuffled(frame, rng):
    return frame.assign(q1=rng.permutation(frame["q1"]))


FIT = {
    "2,000 × 9, a floor": (partial(sg.simulate.questionnaire, 2000, steps=FLOOR, sd=1.5), shuffled),
    "100 × 5": (partial(sg.simulate.questionnaire, 100, 5), shuffled),
    "300 × 20, binary": (partial(sg.simulate.questionnaire, 300, 20, categories=2), shuffled),
    "1,000 essays, one score from 2 of 10 raters": (partial(sg.simulate.raters, **HOLISTIC), idle),
    "300 essays × 5, 2 of 20 raters, halo 0.7": (partial(sg.simulate.raters, 300, 20, halo_sd=0.7), mixed_up),
}
HALOS = {
    "300 × 6, 2 of 8 raters, none": {"halo_sd": 0},
    "The same, halo 0.3": {"halo_sd": 0.3},
    "The same, halo 0.7": {"halo_sd": 0.7},
    "The same, binary criteria": {"halo_sd": 0.7, "categories": 2},
    "250 × 9, 3 of 24 raters, halo 1.5": {
        "n_persons": 250,
        "n_items": 9,
        "per_person": 3,
        "n_raters": 24,
        "halo_sd": 1.5,
    },
}
TRAITS = {
    "800 × 6 + 6": (800, 6, 0.6, 0),
    "200 × 4 + 4": (200, 4, 0.9, 0),
    "The same, one trait": (200, 4, 1, 0),
    "800 × 6 + 6, a floor": (800, 6, 0.6, 2),
}
SLOPES = {
    "None": ([1] * 8, [1] * 8, 0),
    "None; slopes of 0.5 to 1.5, means 1 logit apart": (np.linspace(0.5, 1.5, 8), np.linspace(0.5, 1.5, 8), 1),
    "One slope is 0.4 in one group": ([1] * 8, [1, 1, 1, 0.4, 1, 1, 1, 1], 0),
}


def answers(rng, thetas, slopes, prefix="q"):
    steps = np.add.outer(np.linspace(-1, 1, len(slopes)), [-1.0, 0, 1])
    return pd.DataFrame(
        np.transpose([draw_scores(rng, thetas, *own, False) for own in zip(steps, slopes, strict=True)])
    ).add_prefix(prefix)


def flags(name, seed):
    simulate, spoil = FIT[name]
    frame = simulate(seed=[4, seed])
    options, table = (RATED, "facets") if "rater" in frame else ({"items": "q*"}, "items")
    sound, spoilt = (
        sg.calibrate(own, **options).tables for own in (frame, spoil(frame.copy(), np.random.default_rng(seed)))
    )
    persons, after = sound["persons"].query("extreme == ''")["misfit"], spoilt[table]["misfit"]
    return sound[table]["misfit"].any(), persons.mean(), after.iloc[0], after[1:].mean()


def study_fit(samples):
    print_header(
        "Design", "Sound samples with a flag", "Persons flagged", "The spoilt one found", "Others flagged beside it"
    )
    for name in FIT:
        print_row(
            name, *map("{:.1%}".format, np.mean(parallel_map(partial(flags, name), range(samples), name), axis=0))
        )


def rated(name, seed):
    design = {"n_persons": 300, "n_raters": 8, "n_items": 6, "categories": 4, "sd": 1, "severity_sd": 0} | HALOS[name]
    frame = sg.simulate.raters(**design, seed=[5, seed])
    tables, truth = sg.calibrate(frame, bias="rater", **RATED).tables, frame.groupby("person")["true_measure"].first()
    persons, headline = tables["persons"].set_index("person"), tables["headline"].iloc[0]
    return {
        **headline[["estimate", "lower", "upper"]],
        "truth": persons["estimate"].corr(truth) ** 2,
        "marginal": tables["coefficients"].set_index("name")["estimate"]["marginal"],
        "persons": np.mean(abs(persons["estimate"] - truth) < 1.96 * persons["se"]),
        "differ": tables["facet_summary"]["p"].item() < 0.05,
        "bias": np.mean(tables["bias"]["p"] < 0.05),
    }


def study_halo(samples):
    print_header(
        "Equal raters",
        "Truth",
        "Quoted",
        "`marginal`",
        "Covered",
        "Persons covered",
        "Raters differ",
        "Bias tests with p < .05",
    )
    for name in HALOS:
        found = pd.DataFrame(parallel_map(partial(rated, name), range(samples), name))
        means = found.mean()
        rates = [found.eval("lower < @means.truth < upper").mean(), *means[["persons", "differ", "bias"]]]
        print_row(name, *map("{:.3f}".format, means[["truth", "estimate", "marginal"]]), *map("{:.1%}".format, rates))


def correlated(name, seed):
    (n, n_items, r, shift), rng = TRAITS[name], np.random.default_rng([6, seed])
    thetas = 1.2 * rng.multivariate_normal([0, 0], [[1, r], [r, 1]], n).T - shift
    frame = answers(rng, thetas[0], [1] * n_items, "a").join(answers(rng, thetas[1], [1] * n_items, "b"))
    return sg.calibrate(frame, items="*", subscales={"a": "a*", "b": "b*"}).tables["correlations"]


def study_traits(samples):
    print_header("Design", "Truth", "Observed", "Estimate", "Covered", "One trait rejected")
    for name, (_, _, r, _) in TRAITS.items():
        found = pd.concat(parallel_map(partial(correlated, name), range(samples), name))
        rates = ((found["lower"] <= r) & (r <= found["upper"])).mean(), (found["p"] < 0.05).mean()
        print_row(name, r, *map("{:.3f}".format, found[["observed", "estimate"]].mean()), *map("{:.1%}".format, rates))


def tilted(name, seed):
    (*slopes, gap), rng = SLOPES[name], np.random.default_rng([7, seed])
    halves = [
        answers(rng, rng.normal(gap * group, 1, 600), own).assign(group=group) for group, own in enumerate(slopes)
    ]
    table = sg.calibrate(pd.concat(halves), items="q*", dif="group").tables["dif"]
    return np.mean(table["slope_p"].drop(3) < 0.05), table["slope_p_holm"][3] < 0.05, table["flagged"].drop(3).any()


def study_slopes(samples):
    print_header(
        "DIF in slope, 1,200 × 8", "Other slopes with p < .05", "Item 4 flagged in slope", "Another item flagged"
    )
    for name in SLOPES:
        print_row(
            name, *map("{:.1%}".format, np.mean(parallel_map(partial(tilted, name), range(samples), name), axis=0))
        )


PASSAGES = {  # persons, the passages' lengths, their SD, the SD of the log slopes, and the share of blanks
    "1,000 × 20, no passage, unequal slopes": (1000, [1] * 20, 0, 0.4, 0),
    "1,000 × 3 passages of 10, SD 0.7": (1000, [10] * 3, 0.7, 0, 0),
    "300 × the same": (300, [10] * 3, 0.7, 0, 0),
    "2,000 × 10 + 6 + 6, SD 1, 15% blank": (2000, [10, 6, 6], 1, 0, 0.15),
    "2,000 × 4 + 4 + 10 single, SD 1.3, unequal slopes": (2000, [4, 4, *[1] * 10], 1.3, 0.4, 0),
}


def passages(name, seed):
    (n, lengths, sd, log_sd, blank), rng = PASSAGES[name], np.random.default_rng(seed)
    trait, size = rng.normal(size=n), sum(lengths)
    shared = (sd * np.greater(lengths, 1) * rng.normal(size=(n, len(lengths)))).repeat(lengths, axis=1)
    logits = rng.lognormal(0, log_sd, size) * (trait[:, None] + shared - rng.uniform(-1, 1, size))
    frame = pd.DataFrame(1.0 * (rng.logistic(size=logits.shape) < logits)).mask(rng.random(logits.shape) < blank)
    frame = frame.add_prefix("q").assign(person=range(n))
    result = first = sg.calibrate(frame, items="q*", person="person")
    if named := {name: own.split(",") for name, own in re.findall(r"(testlet\d+)=([\w,]+)", " ".join(first.findings))}:
        result = sg.calibrate(frame, items="q*", person="person", testlets=named)
    persons, quoted = result.tables["persons"], result.tables["headline"].iloc[0]
    truth = np.corrcoef(persons["estimate"], trait[persons["person"].astype(int)])[0, 1] ** 2
    return bool(named), first.tables["headline"]["estimate"][0], quoted["estimate"], truth


def study_testlets(samples):
    print_header("Binary items, PCM", "Passages named", "Quoted at first", "After the advice", "Its truth")
    for name in PASSAGES:
        named, *rest = np.mean(parallel_map(partial(passages, name), range(samples), name), axis=0)
        print_row(name, f"{named:.0%}", *(f"{own:.3f}"[1:] for own in rest))


if __name__ == "__main__":
    STUDIES = {"fit": study_fit, "halo": study_halo, "traits": study_traits, "slopes": study_slopes}
    STUDIES["testlets"] = study_testlets
    for study in sys.argv[2:] or STUDIES:
        STUDIES[study](int(sys.argv[1]) if sys.argv[1:] else 400)
