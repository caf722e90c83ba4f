"""Time and memory of the command on five columns of a wide file.

python benchmarks/speed_wide_files.py [ANOTHER_PYTHON ...]

Each other interpreter is timed too, with the scalegauge that it has installed.
"""

import os
import subprocess
import sys
import tempfile
from multiprocessing import Process
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
from harness import print_header, print_row

FILES = {"wide.sav": 50_000, "wide.parquet": 100_000, "long.parquet": 500_000}
COLUMNS = 1001


def write(path, rows):
    random = np.random.default_rng(1)
    trait = random.integers(0, 3, (rows, 1), np.int8)
    frame = pd.DataFrame(1 + trait + random.integers(0, 3, (rows, COLUMNS), np.int8)).add_prefix("v")
    pyreadstat.write_sav(frame, path, row_compress=True) if path.suffix == ".sav" else frame.to_parquet(path)


def cost(python, path):
    command = [python, "-m", "scalegauge", "reliability", path, "--items", "v500:v504"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    return "refused" if status else f"{usage.ru_utime + usage.ru_stime:.1f} s, {usage.ru_maxrss / 2**20:.2f} GiB"


if __name__ == "__main__":
    print_header("File", "CPU time and peak memory", *sys.argv[1:])
    with tempfile.TemporaryDirectory() as folder:
        for name, rows in FILES.items():
            writer = Process(target=write, args=(path := Path(folder, name), rows))  # or the command inherits its peak
            writer.start()
            writer.join()
            costs = [cost(python, path) for python in (sys.executable, *sys.argv[1:])]
            print_row(f"{path.suffix}, {rows:,} × {COLUMNS:,}", *costs)
