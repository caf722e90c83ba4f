"""Time every output of a calibration of a million persons on 20 items.

python benchmarks/speed_reports.py [PERSONS]
"""

import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import print_header, print_row

import scalegauge as sg


def answers(persons, items=20):
    random = np.random.default_rng(1)
    trait = random.normal(size=(persons, 1)) - np.linspace(-1.5, 1.5, items)
    codes = np.digitize(trait + random.logistic(size=trait.shape), [-1.5, 0, 1.5])
    return pd.DataFrame(codes.astype("int8")).add_prefix("q")


def main(persons=1_000_000):
    result = sg.calibrate(answers(persons), items="q*")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        outputs = {"Terminal": result.__repr__, "JSON": result.to_json, "Tables": partial(result.save_tables, folder)}
        for ending in ("csv", "sav"):
            outputs[f"Scores, .{ending}"] = partial(result.save_scores, folder / f"scored.{ending}")
        for ending in ("html", "docx", "xlsx", "md", "tex"):
            outputs[f"Report, .{ending}"] = partial(result.report, folder / f"report.{ending}")
        print_header(f"Output for {persons:,} persons", "Seconds", "CPU seconds")
        for output, write in outputs.items():
            wall, cpu = time.perf_counter(), time.process_time()
            write()
            print_row(output, f"{time.perf_counter() - wall:.2f}", f"{time.process_time() - cpu:.2f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
