"""The whole analysis with --invariance, beside lavaan's four fits and their difference tests, without its indices.

python benchmarks/speed_invariance.py
"""

import numpy as np
import pandas as pd
from harness import print_header, print_row, run_r, timed

import scalegauge as sg

if __name__ == "__main__":
    rng, group = np.random.default_rng(2027), np.arange(3000) % 2
    answers = np.outer(rng.normal(0.3 * group), np.linspace(0.6, 0.9, 10)) + rng.normal(0, 0.7, (3000, 10))
    frame = pd.DataFrame(answers).mask(rng.random(answers.shape) < 0.015).add_prefix("y").assign(group=group)
    seconds, table = timed(lambda: sg.reliability(frame, items="y*", invariance="group").tables["invariance"], 21)
    peer = run_r("lavaan_invariance.R", frame)
    difference = np.abs(table["difference_chi_square"][1:4] - peer["differences"]).max()
    print_header("Data", "scalegauge", "lavaan", "Ratio", "Largest difference in a scaled difference test")
    times = f"{seconds * 1000:.0f} ms", f"{peer['seconds']:.2f} s", f"{peer['seconds'] / seconds:.0f}×"
    print_row("3,000 × 10 in two groups, 1.5% missing", *times, f"{difference:.0e}")
