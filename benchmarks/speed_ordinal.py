"""The whole two-level ordinal analysis from a data frame, beside lavaan's two-level WLSMV fit of the same model.

    python benchmarks/speed_ordinal.py [FILE CLUSTER_COLUMN ITEM_PREFIX]

A CSV file, if given, is timed after the simulated ones. Both programs get its complete rows.
"""

import sys

import numpy as np
import pandas as pd
from harness import print_header, print_row, run_r, timed

import scalegauge as sg

# Name: clusters, sizes, items, the categories' shares.
DESIGNS = {
    "177 clusters of about 30, 5 items, 4 categories": (177, (20, 40), 5, (0.07, 0.16, 0.45, 0.32)),
    "300 clusters of about 10, 8 binary items": (300, (5, 15), 8, (0.7, 0.3)),
}


def data_sets(path=None, cluster=None, prefix=None):
    for name, (n_clusters, size, n_items, shares) in DESIGNS.items():
        design = {"loadings": np.linspace(0.6, 0.9, n_items), "shares": shares, "residual_between": 0.05}
        yield name, sg.simulate.ordered(n_clusters, size, seed=2027, **design)
    if path:
        frame = pd.read_csv(path)
        items = [column for column in frame if column.startswith(prefix)]
        yield f"{prefix}* of the file", frame[[cluster, *items]].dropna().rename(columns={cluster: "school"})


def main(*file):
    print_header(
        "Data", "scalegauge", "lavaan", "Ratio", "Largest difference in loadings", "Latent ICC, here and there"
    )
    for name, frame in data_sets(*file):
        options = {"items": list(frame.columns[1:]), "cluster": "school", "ordinal": True}
        seconds, result = timed(lambda frame=frame, options=options: sg.reliability(frame, **options), repeats=11)
        peer = run_r("lavaan_ordinal.R", frame, 3)
        # lavaan fixes the within residual variances at 1, and scalegauge the total variances.
        slopes = np.array(peer["loadings"])
        loadings = slopes / np.sqrt(slopes**2 * (1 + peer["factor"]) + 1 + np.array(peer["residuals"]))
        difference = np.abs(result.tables["items"]["loading_within"] - loadings).max()
        ours = result.tables["coefficients"].set_index("name").loc["icc_latent"]
        icc = peer["factor"] / (1 + peer["factor"])
        assert difference < 0.02 and abs(ours["estimate"] - icc) < ours["se"], (name, difference, ours, icc)
        times = f"{seconds * 1000:.0f} ms", f"{peer['seconds']:.2f} s", f"{peer['seconds'] / seconds:.0f}×"
        print_row(name, *times, f"{difference:.3f}", f"{ours['estimate']:.3f}, {icc:.3f}")
    print(f"\nlavaan {peer['version']}. scalegauge's time includes the intervals and the linear model.")


if __name__ == "__main__":
    main(*sys.argv[1:])
