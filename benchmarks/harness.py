"""What the benchmarks share: a stopwatch, a way to run R, and Markdown tables."""

import json
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median


def timed(function, repeats=5):
    """The median seconds of `function` after one warm-up call, and what it returned."""
    outcome, seconds = function(), []
    for _ in range(repeats):
        start = time.perf_counter()
        outcome = function()
        seconds.append(time.perf_counter() - start)
    return median(seconds), outcome


def in_turns(ours, peer_seconds, rounds=9, repeats=9):
    """Our median seconds, the peer's, and the rounds' ratios in order. Taking turns, both meet the same load."""
    pairs = [(timed(ours, repeats)[0], peer_seconds()) for _ in range(rounds)]
    return *map(median, zip(*pairs, strict=True)), sorted(peer / own for own, peer in pairs)


def ratio_cell(ratios):
    """The median, and the middle half."""
    low, high = ratios[len(ratios) // 4], ratios[-1 - len(ratios) // 4]
    return f"{median(ratios):.3g}× ({low:.3g} to {high:.3g})"


def run_r(script, frame, *arguments):
    """Run an R script of this folder on `frame`, passed as a CSV path. Its last line of output is JSON."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.csv")
        frame.to_csv(path, index=False)
        command = ["Rscript", Path(__file__).parent / script, path, *map(str, arguments)]
        output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    return json.loads(output.splitlines()[-1])


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*names):
    print()
    print_row(*names)
    print("|---" * len(names) + "|")
