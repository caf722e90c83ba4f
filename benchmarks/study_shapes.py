"""Population estimates when the trait lies beyond the items' reach, or the answers follow another model.

    python benchmarks/study_shapes.py [--samples 100] [--persons 2000] [DESIGN ...]

The true measure of a person is the one at which the calibration expects that person's true total.
"""

import argparse
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

import scalegauge as sg

NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(15)


@dataclass(frozen=True)
class Truth:
    """Twelve binary items in four passages, and two subgroups. `tail` stretches the trait below -1."""

    means: tuple[float, float] = (-0.3, 0.3)
    sds: tuple[float, float] = (1.2, 1.2)
    tail: float = 1
    hardness: float = 0
    passage_sd: float = 0
    guessing: float = 0
    summed: bool = False

    def traits(self, normal, group):
        traits = np.take(self.means, group) + np.take(self.sds, group) * normal
        return traits + (self.tail - 1) * np.minimum(traits + 1, 0)

    def chances(self, traits):
        locations = np.linspace(-1.2, 1.2, 12).reshape(3, 4).T.ravel() + self.hardness
        return self.guessing + (1 - self.guessing) * expit(traits - locations)


FLOOR = {"means": (-1.5, 0.5), "sds": (2.2, 2.2), "hardness": 3}
DESIGNS = {
    "textbook": Truth(),
    "floor": Truth(**FLOOR),
    "floor-short": Truth(**FLOOR, tail=0.3),
    "floor-long": Truth(**FLOOR, tail=2),
    "spreads": Truth(sds=(0.7, 1.8)),
    "guessing": Truth(guessing=0.25),
    "passages": Truth(passage_sd=1),
    "passages-summed": Truth(passage_sd=1, summed=True),
}


def study(truth, samples, persons):
    rng, rows, cuts = np.random.default_rng(0), [], [4, 9]
    normal = np.quantile(rng.normal(size=10**6), (np.arange(2000) + 0.5) / 2000)
    traits = np.array([truth.traits(normal, group) for group in (0, 1)])
    totals = truth.chances((traits[..., None] + truth.passage_sd * NODES)[..., None]).sum(-1) @ WEIGHTS / WEIGHTS.sum()
    testlets = {f"p{k}": [f"q{3 * k + j}" for j in range(3)] for k in range(4)} if truth.summed else None
    for _ in range(samples):
        group, passages = rng.integers(2, size=persons), rng.normal(size=(persons, 4)).repeat(3, axis=1)
        chances = truth.chances(truth.traits(rng.normal(size=persons), group)[:, None] + truth.passage_sd * passages)
        frame = pd.DataFrame(1 * (rng.random(chances.shape) < chances)).add_prefix("q").assign(g=group)
        fitted, probes = sg.calibrate(frame, items="q*", testlets=testlets), np.linspace(-25, 25, 2001)
        items = np.arange(len(fitted.tables["items"]))
        measures = np.interp(totals, fitted.calibration.expected_total(items, probes)[0], probes)
        for by in (None, "g"):
            result = sg.estimate(frame, calibration=fitted, by=by, cut_scores=cuts, labels=list("012"), quantiles=0.25)
            for row in result.tables["estimates"].itertuples():
                own = {"all": np.s_[:], "g=0": 0, "g=1": 1}[row.group]
                true = {f"share={k}": np.mean(np.digitize(totals[own], cuts) == k) for k in range(3)}
                true |= {"mean": measures[own].mean(), "sd": measures[own].std(), "expected_score": totals[own].mean()}
                value = true.get(row.name, np.quantile(measures[own], 0.25))
                place = row.group if by else "without by"
                rows.append((row.name, place, value, row.estimate - value, row.se, row.lower <= value <= row.upper))
    found = pd.DataFrame(rows, columns=["name", "group", "true", "bias", "se", "covered"]).groupby(["name", "group"])
    return found.mean().assign(sd=found["bias"].std())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("designs", nargs="*", default=list(DESIGNS))
    parser.add_argument("--samples", type=int, default=100)
    parser.add_argument("--persons", type=int, default=2000)
    options = parser.parse_args()
    for name in options.designs:
        print(name, study(DESIGNS[name], options.samples, options.persons).round(3).to_string(), sep="\n", flush=True)
