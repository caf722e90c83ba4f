"""Times `estimate` beside R's survey package, times one whole job centre study, and shows how both grow.

    python benchmarks/speed_estimate.py [peer] [study] [growth]

Beside the peer, both sides give the mean, SD and total with design effects, overall and in each subgroup.
"""

import sys
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
from harness import print_header, print_row, run_r, timed
from study_job_centres import analyse

import scalegauge as sg

CLUSTERED = {"strata": "stratum", "psu": "psu"}
MARGINS = {"sex": dict.fromkeys(range(2), 5e5), "age": dict.fromkeys(range(5), 2e5)}
DESIGNS = {
    "design": ("strata and PSUs", CLUSTERED),
    "fay": ("80 Fay replicates", {"replicate_weights": "rep*", "replication": "fay"}),
    "raked": ("strata, PSUs and raking", CLUSTERED | {"rake": MARGINS}),
}


def survey(rows, groups, replicates=0):
    rng = np.random.default_rng(1)
    sizes = {"stratum": 50, "psu": 8, "group": groups, "sex": 2, "age": 5}
    columns = {name: rng.integers(0, size, rows) for name, size in sizes.items()}
    cluster = columns["stratum"] * 8 + columns["psu"]
    columns |= {"weight": rng.lognormal(3, 0.5, rows), "y": rng.normal(size=rows) + rng.normal(0, 0.3, 400)[cluster]}
    columns |= {f"rep{k}": columns["weight"] * rng.choice([0.5, 1.5], 400)[cluster] for k in range(replicates)}
    return pd.DataFrame(columns)


def observed(frame, **options):
    return sg.estimate(frame, outcome="y", weights="weight", by="group", **options)


def peer():
    print_header("Rows", "Subgroups", "Design", "scalegauge", "survey", "Ratio", "Largest gap in SE")
    cases = [(6_000, 5, "design"), (100_000, 50, "design"), (20_000, 20, "fay"), (50_000, 20, "raked")]
    for rows, groups, design in cases:
        frame, (name, options) = survey(rows, groups, 80 * (design == "fay")), DESIGNS[design]
        seconds, result = timed(partial(observed, frame, **options))
        means, theirs = result.tables["estimates"].query("name == 'mean'"), run_r("speed_estimate.R", frame, design)
        np.testing.assert_allclose(means["estimate"], theirs["means"], atol=1e-7)
        gap = np.abs(means["se"] / theirs["errors"] - 1).max()
        assert gap < 0.005  # after raking, survey takes residuals under the design's weights, and we under the final
        times = f"{seconds:.3f} s", f"{theirs['seconds']:.2f} s", f"{theirs['seconds'] / seconds:.0f}×"
        print_row(f"{rows:,}", groups, name, *times, f"{gap:.0e}")


def study():
    print_header("One job centre study", "Time")
    seconds, _ = timed(partial(analyse, sg.simulate.job_centres()))
    print_row("Calibration, then estimates by subgroup and subscale, and the correction", f"{seconds:.2f} s")


def growth():
    def adjusted(rows):
        frame = survey(rows, 20)
        frame = frame.assign(y=frame["y"].where(frame["weight"] > 12))
        return partial(observed, frame, cells="age", rake=MARGINS, trim=3, **CLUSTERED)

    def latent(rows, groups):
        calibration, _ = analyse(sg.simulate.job_centres())
        frame = sg.simulate.job_centres(rows, rows // 25).assign(group=lambda each: each["centre"] % groups)
        return partial(sg.estimate, frame, calibration=calibration, by="group", cut_scores=[24, 42])

    jobs = {
        "Observed, 20 subgroups": lambda rows: partial(observed, survey(rows, 20), **CLUSTERED),
        "Observed, a subgroup for each 100 rows": lambda rows: partial(
            observed, survey(rows, rows // 100), **CLUSTERED
        ),
        "Observed, with cells, raking and trimming": adjusted,
        "Latent, 3 subscales, 5 subgroups": partial(latent, groups=5),
    }
    print_header("Job", "100,000 rows", "1,000,000 rows")
    for name, job in jobs.items():
        print_row(name, *(cost(job(rows)) for rows in (100_000, 1_000_000)))


def cost(function):
    seconds, _ = timed(function, repeats=1)
    tracemalloc.start()
    function()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return f"{seconds:.2f} s, {peak / 2**20:,.0f} MiB"


if __name__ == "__main__":
    for part in (peer, study, growth):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
