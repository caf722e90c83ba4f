"""--bayes beside Stan, for the cross-classified model at the size of the talk's MIDUS study.

    python benchmarks/speed_bayes.py [--warmup 40] [--draws 800] [--chains 2] [--build FOLDER]

Needs the extra `bayes`, and CmdStan: activate conda-forge's `cmdstan`, or set CMDSTAN. As in MIDUS, the occasions have
no variance of their own. Both samplers run on one core, and are timed in CPU seconds. Ours is charged for the whole
analysis. Stan is not charged for compiling or for adaptation: it is handed a start, a mass matrix and a step size that
were tuned to these data beforehand. Our draws are not widened here, as Stan's are not.
"""

import argparse
import json
import os
import re
import subprocess
import tempfile
import time
from pathlib import Path

import arviz
import numpy as np
import pandas as pd
import xarray
from harness import print_header, print_row

import scalegauge as sg
from scalegauge.composite.bayes import posterior as sampling
from scalegauge.composite.three_levels import Crossing

MODEL = Path(__file__).with_name("cross_classified.stan")
ITEMS = ["y1", "y2", "y3", "y4"]
NAMES = ["omega_2l", "omega_b", "omega_w"]
LEVELS = ["person", "occasion", "within"]
STEP_SIZE = 0.14  # Stan then accepts about 0.8, which is its own target
MOST_APART = 4  # Monte Carlo standard errors


def compiled(folder):
    source = folder.resolve() / MODEL.name
    if not source.exists() or source.read_text() != MODEL.read_text():
        source.write_text(MODEL.read_text())
    command = ["make", "-C", os.environ["CMDSTAN"], source.with_suffix(""), "STANCFLAGS=--O1", "STAN_CPP_OPTIMS=true"]
    subprocess.run([*command, "STAN_NO_RANGE_CHECKS=true"], check=True, stdout=subprocess.DEVNULL)
    return source.with_suffix("")


def stan_inputs(frame):
    """The data, the starting values, and the diagonal of the inverse mass matrix."""
    person, occasion = (pd.factorize(frame[column], sort=True)[0] for column in ("person", "day"))
    design, deviations = Crossing(person, occasion), frame[ITEMS].std(ddof=0)
    answers = (frame[ITEMS] - frame[ITEMS].mean()) / deviations
    (n_persons, n_occasions), n_items = design.shape, len(ITEMS)
    data = {
        "n_rows": len(frame),
        "n_items": n_items,
        "n_persons": n_persons,
        "n_occasions": n_occasions,
        "answers": answers.to_numpy(),
        "person": person + 1,
        "occasion": occasion + 1,
        "item_sd": deviations.to_numpy(),
        "harmonic_size": design.harmonic_size,
        "occasion_share": design.surviving_share(),
    }
    ones = np.ones(n_items)
    starts_and_spreads = {  # in the order of the parameters; a positive one's spread is that of its logarithm
        "item_mean": (0 * ones, 0.02),
        "loading": (0.35 * ones, 0.007),
        "person_sd": (0.65, 0.02),
        "occasion_sd": (0.01, 1),
        "person_residual_sd": (0.4 * ones, 0.03),
        "occasion_residual_sd": (0.01 * ones, 1),
        "within_residual_sd": (0.5 * ones, 0.01),
        "of_person": (np.random.default_rng(1).normal(0.9 * answers.groupby(person).mean(), 0.2), 0.2),
        "occasion_factor": (np.zeros(n_occasions), 0.8),
        "occasion_residual": (np.zeros((n_occasions, n_items)), 0.8),
    }
    metric = np.concatenate([np.full(np.size(start), spread**2) for start, spread in starts_and_spreads.values()])
    return data, {name: start for name, (start, _) in starts_and_spreads.items()}, {"inv_metric": metric}


def run_stan(program, frame, options):
    """The draws (chain, draw) of each scalar, the CPU seconds, and the share of them spent after warm-up."""
    folder, chains, seconds = program.parent, [], np.zeros(2)
    for name, content in zip(("data", "start", "metric"), stan_inputs(frame), strict=True):
        (folder / f"{name}.json").write_text(json.dumps(content, default=np.ndarray.tolist))
    before = os.times()
    for chain in range(1, options.chains + 1):
        arguments = (
            f"sample num_warmup={options.warmup} num_samples={options.draws} adapt engaged=0 "
            f"algorithm=hmc stepsize={STEP_SIZE} metric_file=metric.json id={chain} data file=data.json "
            f"init=start.json random seed=1 output file=chain{chain}.csv"
        )
        log = subprocess.run([program, *arguments.split()], cwd=folder, check=True, capture_output=True, text=True)
        seconds += np.array(re.findall(r"([\d.]+) seconds \((?:Warm-up|Sampling)\)", log.stdout), float)
    after = os.times()
    for chain in range(1, options.chains + 1):
        chains.append(pd.read_csv(folder / f"chain{chain}.csv", comment="#", usecols=lambda name: name.count(".") < 2))
    draws = xarray.Dataset({name: (("chain", "draw"), [chain[name] for chain in chains]) for name in chains[0]})
    return draws, sum(after[2:4]) - sum(before[2:4]), seconds[1] / seconds.sum()


def in_common(ours, stan, deviations):
    """The coefficients and every parameter, from both samplers, on the same scale."""
    pairs = {name: (ours[name], stan[name]) for name in NAMES}
    sign = np.sign(sum(stan[f"loading.{place + 1}"] for place in range(len(ITEMS))))
    for place, item in enumerate(ITEMS, 1):
        own = ours.sel(item=item, drop=True)
        for level in LEVELS:
            loading = sign * stan[f"loading.{place}"] * stan[f"{level}_sd"] / stan["within_sd"]
            pairs[f"loading_{level} {item}"] = own[f"loading_{level}"] / deviations[item], loading
            residual = np.sqrt(own[f"residual_{level}"]) / deviations[item]
            pairs[f"residual_sd_{level} {item}"] = residual, stan[f"{level}_residual_sd.{place}"]
    return [xarray.Dataset({name: pair[side] for name, pair in pairs.items()}) for side in (0, 1)]


def largest_gap(ours, stan, statistic):
    errors = [arviz.mcse(draws, method=statistic) for draws in (ours, stan)]
    gaps = (ours.mean() - stan.mean()) if statistic == "mean" else (ours.std() - stan.std())
    return float(abs(gaps / np.hypot(*errors)).to_array().max())


def main(options):
    frame = sg.simulate.diary(occasion=0, residual_occasion=0).dropna()
    sampling.widened = lambda density, coordinates, *_: coordinates
    start = time.process_time()
    result = sg.reliability(frame, items=ITEMS, cluster="person", time="day", bayes=True)
    seconds = time.process_time() - start
    with tempfile.TemporaryDirectory() as folder:
        drawn, stan_seconds, sampling_share = run_stan(compiled(options.build or Path(folder)), frame, options)
    posterior = xarray.Dataset(dict(result.to_arviz().posterior.data_vars))
    ours, stan = in_common(posterior, drawn, frame[ITEMS].std(ddof=0))

    print_header("Coefficient", "scalegauge: median [95% interval]", "Stan")
    for name in NAMES:
        cells = [
            "{:.4f} [{:.4f}, {:.4f}]".format(*np.quantile(each[name], [0.5, 0.025, 0.975])) for each in (ours, stan)
        ]
        print_row(name, *cells)
    gaps = [largest_gap(ours, stan, statistic) for statistic in ("mean", "sd")]
    print(
        f"\nOf {len(ours)} quantities, means differ by at most {gaps[0]:.1f} Monte Carlo errors, SDs by {gaps[1]:.1f}."
    )

    print_header("omega_b", "CPU s", "Draws", "Divergent", "R-hat", "Bulk ESS", "Tail ESS", "Bulk ESS/s", "Our lead")
    our_rate = float(arviz.ess(ours)["omega_b"]) / seconds
    for label, draws, spent, divergent in (
        ("scalegauge, whole analysis", ours, seconds, result.provenance["sampler"]["divergences"]),
        ("Stan", stan, stan_seconds, int(drawn["divergent__"].sum())),
        ("Stan, without its warm-up", stan, stan_seconds * sampling_share, int(drawn["divergent__"].sum())),
    ):
        own = draws[["omega_b"]]
        r_hat, bulk, tail = (
            float(each["omega_b"])
            for each in (arviz.rhat(own), arviz.ess(own), arviz.ess(own, method="tail", prob=(0.05, 0.95)))
        )
        sizes = f"{bulk:,.0f}", f"{tail:,.0f}", f"{bulk / spent:.1f}", f"{our_rate * spent / bulk:.0f}×"
        print_row(label, f"{spent:.1f}", f"{own['omega_b'].size:,}", divergent, f"{r_hat:.3f}", *sizes)
    assert max(gaps) < MOST_APART, "the posteriors differ"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, default in (("warmup", 40), ("draws", 800), ("chains", 2)):
        parser.add_argument(f"--{name}", type=int, default=default, help="for Stan")
    parser.add_argument("--build", type=Path, help="a folder in which to keep the compiled model and its draws")
    main(parser.parse_args())
