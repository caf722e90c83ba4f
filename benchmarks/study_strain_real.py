"""How often are subsamples of real files refused, and why?

python benchmarks/study_strain_real.py FOLDER [SUBSAMPLES_OF_EACH_SIZE]

The folder holds the public files that are named below. Each is also analysed whole.
"""

import re
import sys
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from harness import print_header, print_row

import scalegauge as sg

SIZES = (30, 60, 150, None)
BOTH, SUMS, RASCH = ("reliability", "calibrate"), ("reliability",), ("calibrate",)
RATED = {"long": ["item", "score"], "person": "person", "facets": "rater"}
DIARY = {"cluster": "person", "time": ["day", "beep"]}
# The file, the unit that is sampled (or the row), the verbs, and their options.
SCALES = [
    ("nhanes_phq9", None, BOTH, {"items": "phq_*", "missing_codes": [7, 9]}),
    ("anes2016_mode", None, BOTH, {"items": "rr_*", "reverse": ["rr_workway", "rr_tryharder"]}),
    ("cfpb_financial_wellbeing", None, BOTH, {"items": ["FWB1_1", "FWB1_2", "FWB1_4", "FWB2_2"]}),
    ("verbal_aggression", None, BOTH, {"items": "S*"}),
    ("timss_aus_twn", None, BOTH, {"items": "M0*"}),
    ("pisa2009_usa", "school", BOTH, {"items": "st27*", "cluster": "school"}),
    ("pisa2015_usa", "school", BOTH, {"items": "ST118*", "cluster": "school"}),
    ("pisa2015_usa", "school", SUMS, {"items": "ST097*", "cluster": "school", "construct": "shared"}),
    ("pisa2015_usa", "school", SUMS, {"items": "ST094*", "cluster": "school", "ordinal": True}),
    ("openplay_biweekly", "person", SUMS, {"items": "wemwbs*", "cluster": "person", "time": "wave"}),
    ("openplay_daily", "person", SUMS, {"items": ["bpnsfs_1", "bpnsfs_3", "bpnsfs_5"], "cluster": "person"}),
    ("fried2022_ema", "person", SUMS, {"items": "hard_to_relax:anhedonia", "cluster": "person"}),
    ("rowland2020_esm", "person", SUMS, {"items": "happy:satisfied", **DIARY}),
    ("sirt_ratings1_long", "person", RASCH, RATED),
    ("llm_rubric_long", "person", RASCH, RATED),
    ("convabuse_severity_long", "person", RASCH, {"items": "score", "person": "person", "facets": "rater"}),
]


def subsample(frame, unit, size, rng):
    units = frame[unit] if unit else frame.index.to_series()
    return frame[units.isin(rng.permutation(units.unique())[:size])]


def outcome(verb, frame, options):
    """'result', or the start of the refusal without its particulars."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        try:
            repr(getattr(sg, verb)(frame, **options))
        except sg.ScalegaugeError as error:
            return re.sub(r"'[^' ]+'(,? (and )?'[^' ]+')*|-?\d[\d.,]*", "…", str(error).split("\n")[0])[:110]
        except Exception as error:
            return f"FAULT: {error!r}"
    return "result"


def main(folder, repeats=10):
    rng, reasons = np.random.default_rng(1), Counter()
    print_header("Refused, of the subsamples of", "Verb", *(f"{size} units" if size else "all" for size in SIZES))
    for name, unit, verbs, options in SCALES:
        frame = pd.read_csv(Path(folder, f"{name}.csv"))
        samples = [[subsample(frame, unit, size, rng) for _ in range(int(repeats) if size else 1)] for size in SIZES]
        for verb in verbs:
            found = [[outcome(verb, each, options) for each in own] for own in samples]
            reasons.update((verb, each) for own in found for each in own)
            print_row(name, verb, *(f"{len(own) - own.count('result')} of {len(own)}" for own in found))
    print_header("Verb", "Outcome", "Analyses")
    for (verb, reason), number in sorted(reasons.items()):
        print_row(verb, reason, number)


if __name__ == "__main__":
    main(*sys.argv[1:])
