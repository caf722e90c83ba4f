"""What the strain runs share: how an attempt is judged, and the table of outcomes."""

import time
import warnings
from collections import Counter

import numpy as np
from harness import print_header, print_row

import scalegauge as sg


def attempt(analysis, faults_of):
    """The outcomes, the seconds of CPU, and the result if there is one. Any warning is a fault."""
    start, result = time.process_time(), None
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        try:
            result = analysis()
            faults = [*faults_of(result), *["nan in a note"] * (" nan" in " ".join(result.notes))]
            repr(result), result.to_json()
            outcomes = [f"FAULT: {fault}" for fault in faults] or ["result"]
        except sg.ScalegaugeError as error:
            outcomes = ["refused" if error.exit_status == 2 else "no trustworthy fit"]
        except Exception as error:
            outcomes = [f"FAULT: {error!r}"]
    return outcomes, time.process_time() - start, result


def report(seeds, found):
    """Print the counts of `found`, which holds each seed's outcomes and seconds. Returns the seeds with a result."""
    print_header("Outcome", "Data sets")
    for outcome, number in sorted(Counter(outcome for outcomes, _ in found for outcome in outcomes).items()):
        where = [seed for seed, (outcomes, _) in zip(seeds, found, strict=True) if outcome in outcomes]
        print_row(outcome + (f" (seeds {where[:6]})" if outcome.startswith("FAULT") else ""), number)
    seconds = np.array([each for _, each in found])
    slowest = f"{seconds.max():.1f} s (seed {seeds[seconds.argmax()]})"
    print(f"\nThe slowest took {slowest}, the median {np.median(seconds):.3f} s.")
    return [seed for seed, (outcomes, _) in zip(seeds, found, strict=True) if outcomes[0] == "result"]
