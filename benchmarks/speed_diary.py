"""The whole default analysis of a diary, beside lme4's variance components alone.

    python benchmarks/speed_diary.py [FOLDER]

With a FOLDER that holds the public files rowland2020_esm.csv and fried2022_ema.csv, those are timed too.
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import print_header, print_row, run_r, timed

import scalegauge as sg

CROSSED = ["person", "day", "item", "person:day", "person:item", "day:item", "Residual"]
DIARIES = {
    "2,022 persons x 8 days x 4 items, 15% of days missed": {},
    "The same, and 3% of answers missing": {"missing": 0.03},
    "150 persons x 60 days x 6 items, 25% of days missed": {
        "n_persons": 150,
        "n_days": 60,
        "loadings": np.linspace(0.3, 0.5, 6),
        "missed": 0.25,
    },
}
PUBLIC = [
    ("rowland2020_esm.csv", {"items": "happy:satisfied"}),
    ("rowland2020_esm.csv", {"items": "happy:sad", "reverse": "angry:sad"}),
    ("fried2022_ema.csv", {"items": "hard_to_relax:nervous"}),
    ("fried2022_ema.csv", {"items": "hard_to_relax:angry"}),
]


def compare(name, seconds, ours, peer, order):
    theirs = np.array([peer["variances"][source] for source in order])
    difference = np.abs(ours - theirs).max() / theirs.sum()
    assert difference < 2e-3, f"{name}: {ours} against lme4's {theirs}"
    print_row(
        name, f"{seconds:.3f} s", f"{peer['seconds']:.1f} s", f"{peer['seconds'] / seconds:.0f}x", f"{difference:.0e}"
    )


def beside_lme4():
    print_header("Data", "scalegauge", "lme4", "Ratio", "Largest difference of a component, over their sum")
    for name, options in DIARIES.items():
        frame = sg.simulate.diary(**options, seed=11)
        frame["y1"] += 0.5  # so that the items' means differ
        seconds, result = timed(partial(sg.reliability, frame, items="y*", cluster="person", time="day"))
        ours = result.tables["variance_components"]["variance"].to_numpy()
        compare(name, seconds, ours, run_r("lme4_diary.R", frame, "crossed"), CROSSED)
    frame = sg.simulate.diary(500, 14, 6, nested=True, occasion=0.5, seed=11)
    seconds, result = timed(partial(sg.reliability, frame, items="y*", cluster=["person", "day"]))
    name = "Nested: 500 persons x 14 days x 6 prompts x 4 items (lme4 fits only the sum)"
    ours = result.tables["variances"]["reml"].to_numpy()
    compare(name, seconds, ours, run_r("lme4_diary.R", frame, "nested"), ["person", "person:day", "Residual"])


def public_files(folder):
    print_header("File, with --time day beep", "Persons", "Occasions", "Items", "scalegauge")
    for name, options in PUBLIC:
        frame = pd.read_csv(folder / name)
        seconds, result = timed(partial(sg.reliability, frame, cluster="person", time=["day", "beep"], **options), 3)
        summary = result.tables["summary"].set_index("name")["value"]
        print_row(name, *summary[["n_clusters", "n_occasions", "n_items"]], f"{seconds:.2f} s")


if __name__ == "__main__":
    beside_lme4()
    if sys.argv[1:]:
        public_files(Path(sys.argv[1]))
