"""Bias and coverage of the latent estimates over simulated job centre studies.

    python benchmarks/study_job_centres.py [--studies 400] [--jobs 1] [--plain]

Each study has 2,542 centres, about 60% responding, and 100 site visits. It is estimated twice: as a census, against
the truth in its own centres; and as a sample, against the truth in the process that made them.

With --plain, 400 centres all respond, without bias or visits. No mode effect then hides the rest of the error, so this
shows whether the calibration's part is counted once: from the same centres, and from 200 others.
"""

import argparse
from functools import partial

import pandas as pd
from harness import print_header, print_row

import scalegauge as sg
from scalegauge.numerics.parallel import parallel_map, workers
from scalegauge.simulate.job_centres import CUT_SCORES, DOMAINS, LEVELS, mean_item_location, true_values

KEYS = ["subscale", "group", "name"]
PLAIN = {"response_rate": 1, "inflation": 0}


def calibrated(frame):
    return sg.calibrate(
        frame,
        person="centre",
        items="physical_1:programmatic_10",
        facets="mode",
        reference={"mode": "visit"},
        covariates=["urban", "responded"],
        subscales={domain: [f"{domain}_*"] for domain in DOMAINS},
    )


def estimated(frame, calibration, census):
    return sg.estimate(frame, calibration=calibration, by="urban", cut_scores=CUT_SCORES, labels=LEVELS, census=census)


def analyse(frame):
    calibration = calibrated(frame)
    return calibration, estimated(frame, calibration, census=True)


def truth(frame):
    groups = {"all": frame} | {f"urban={urban}": rows for urban, rows in frame.groupby("urban")}
    values = {
        (domain or "all", group, name): value
        for domain in ("", *DOMAINS)
        for group, rows in groups.items()
        for name, value in true_values(rows, domain=domain).items()
    }
    return pd.Series(values, name="truth").rename_axis(KEYS)


def beside(tables, values, target):
    rows = pd.concat([tables["estimates"].assign(subscale="all"), tables["subscales"]])
    return rows.join(values, on=KEYS, how="inner").assign(target=target)


def one_study(process, seed):
    frame = sg.simulate.job_centres(seed=[7, seed])
    calibration, found = calibrated(frame), []
    for target, values in (("census", truth(frame)), ("sample", process)):
        tables = estimated(frame, calibration, census=target == "census").tables
        found.append(beside(tables, values, target))
    return pd.concat(found)


def one_plain_study(process, seed):
    frame, other = (sg.simulate.job_centres(size, 0, **PLAIN, seed=[size, seed]) for size in (400, 200))
    own, model = truth(frame), {"items": "physical_1:programmatic_10", "subscales": {"physical": ["physical_*"]}}
    same, found = sg.calibrate(frame, **model), []
    for target, calibration in (("census", same), ("sample", same), ("new sample", sg.calibrate(other, **model))):
        options = {"cut_scores": CUT_SCORES, "labels": LEVELS, "census": target == "census"}
        tables = sg.estimate(frame, calibration=calibration, **options).tables
        values, mean = (own.copy(), frame["true_measure"].mean()) if target == "census" else (process.copy(), 0)
        saved = calibration.calibration
        for scale, own in {"": saved, **saved.traits}.items():  # a mean in logits is told against the items
            location = (own.parameters.steps * own.parameters.location_weights).sum(axis=1).mean()
            values[scale or "all", "all", "mean"] = mean + location - mean_item_location(scale)
        found.append(beside(tables, values, target))
    return pd.concat(found)


def study(studies, plain=False, process_size=1_000_000):
    """For each estimate: its truth, bias, the bias's Monte Carlo error, the spread, the mean SE, and coverage."""
    process = truth(
        sg.simulate.job_centres(process_size, 0, **PLAIN if plain else {})[["centre", "urban", "true_measure"]]
    )
    rows = pd.concat(parallel_map(partial(one_plain_study if plain else one_study, process), range(studies), "Studies"))
    rows = rows.assign(miss=rows["estimate"] - rows["truth"], hit=rows["truth"].between(rows["lower"], rows["upper"]))
    return rows.groupby(["target", *KEYS], sort=False).agg(
        truth=("truth", "mean"),
        bias=("miss", "mean"),
        error=("miss", "sem"),
        sd=("miss", "std"),
        se=("se", lambda errors: (errors**2).mean() ** 0.5),
        coverage=("hit", "mean"),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--studies", type=int, default=400)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--plain", action="store_true")
    arguments = parser.parse_args()
    with workers(arguments.jobs):
        results = study(arguments.studies, arguments.plain)
    print_header("As a", "Subscale", "Group", "Estimate", "Truth", "Bias", "Monte Carlo error", "SD", "SE", "Coverage")
    for key, row in results.iterrows():
        print_row(*key, *(f"{value:.4f}" for value in row[:5]), f"{row['coverage']:.1%}")


if __name__ == "__main__":
    main()
