"""Named subscales beside lavaan (FIML, MLR), in CPU time, with 1.5% of the answers missing.

python benchmarks/speed_subscales.py [RSCRIPT]
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import print_header, print_row

import scalegauge as sg

JOBS = {
    "3,000 × 25, five subscales": {"n": 3000, "n_subscales": 5, "n_items": 5},
    "200 clusters of 20 × 12, three subscales": {"n": 200, "size": 20, "n_subscales": 3, "n_items": 4},
}
LAVAAN = """
data <- read.csv("{path}")
model <- "{model}"
cat(system.time(lavaan::cfa(model, data, missing = "ml", estimator = "MLR"{cluster}))[["user.self"]])
"""


def seconds(frame, **options):
    times = []
    for _ in range(5):
        start = time.process_time()
        sg.reliability(frame, **options)
        times.append(time.process_time() - start)
    return min(times)


def lavaan(rscript, frame, parts):
    model = "\\n".join(f"{name} =~ " + " + ".join(f"l{item}*{item}" for item in own) for name, own in parts.items())
    is_nested = "school" in frame
    model = f"level: 1\\n{model}\\nlevel: 2\\n{model}" if is_nested else model
    with tempfile.TemporaryDirectory() as folder:
        data, script = Path(folder, "data.csv"), Path(folder, "fit.R")
        frame.to_csv(data, index=False)
        script.write_text(LAVAAN.format(path=data.as_posix(), model=model, cluster=', cluster = "school"' * is_nested))
        return float(subprocess.run([rscript, script], capture_output=True, text=True, check=True).stdout.split()[-1])


def main(rscript=None):
    print_header("Job", "`--subscales`", "With `--checks`", "Factors not named", "lavaan", "Ratio")
    for name, design in JOBS.items():
        frame = sg.simulate.subscales(**design, missing=0.015)
        parts, cluster = frame.attrs["subscales"], "school" if "school" in frame else None
        named = {"subscales": parts, "cluster": cluster}
        unnamed = {"items": [item for own in parts.values() for item in own], "cluster": cluster}
        ours = [seconds(frame, **options) for options in (named, named | {"checks": True}, unnamed)]
        peer = lavaan(rscript, frame, parts) if rscript else float("nan")
        print_row(name, *(f"{own:.2f} s" for own in ours), f"{peer:.0f} s", f"{peer / ours[0]:.0f}×")


if __name__ == "__main__":
    main(*sys.argv[1:])
