"""The whole default two-level analysis from a data frame, beside lavaan's saturated and factor fit with robust errors.

python benchmarks/speed_reliability.py
"""

import time
from functools import partial

import numpy as np
from harness import in_turns, print_header, print_row, ratio_cell, run_r

import scalegauge as sg

# Name: clusters, sizes, items, share missing.
DESIGNS = {
    "515 clusters of about 15, 4 items": (515, (5, 25), 4, 0.0),
    "500 clusters of about 20, 12 items": (500, (10, 30), 12, 0.0),
    "200 clusters of about 30, 6 items, 10% missing": (200, (20, 40), 6, 0.1),
}


def simulated(n_clusters, size, n_items, missing):
    loadings = np.linspace(0.6, 0.9, n_items)
    return sg.simulate.schools(n_clusters, size, loadings=loadings, residual_between=0.05, missing=missing, seed=2027)


def coefficients(frame):
    return sg.reliability(frame, items="y*", cluster="school").tables["coefficients"]


def lavaan_seconds(frame):
    return run_r("lavaan.R", frame, 3)["seconds"]


def main():
    print_header("Data", "scalegauge", "lavaan", "Ratio", "Largest difference in alpha_b and omega_b")
    peers = []
    for name, design in DESIGNS.items():
        frame = simulated(*design)
        peers.append(peer := run_r("lavaan.R", frame, 3))
        rounds = 25 if peer["seconds"] < 2 else 9  # a short round is more at the mercy of the machine's load
        seconds, peer_seconds, ratios = in_turns(
            partial(coefficients, frame), partial(lavaan_seconds, frame), rounds, repeats=51
        )
        ours = coefficients(frame).set_index("name")["estimate"]
        difference = max(abs(ours[each] - peer[each]) for each in ("alpha_b", "omega_b"))
        assert difference < 5e-4, (name, ours, peer)
        print_row(name, f"{seconds * 1000:.0f} ms", f"{peer_seconds:.2f} s", ratio_cell(ratios), f"{difference:.0e}")

    frame = simulated(*next(iter(DESIGNS.values())))
    start = time.perf_counter()
    sg.reliability(frame, items="y*", cluster="school", interval="bootstrap", replicates=1000)
    print(f"\n1,000 bootstrap refits of both models on the first file: {time.perf_counter() - start:.2f} s.", end=" ")
    print(f"Three analyses in lavaan {peers[0]['version']}: {3 * peers[0]['seconds']:.2f} s.")


if __name__ == "__main__":
    main()
