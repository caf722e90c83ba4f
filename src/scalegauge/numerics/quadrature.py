"""Evenly spaced nodes for integrals over a latent trait.

For a smooth density the trapezoid rule's error falls faster than any power of the spacing: it is about 1e-7 when the
spacing is 1.1 standard deviations. Its leading term changes sign when the nodes move by half a step.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from scalegauge.arrays import Floats, Ints

SPACING_PER_SD = 1.1
NEGLIGIBLE_LOG = -28  # of a density, against its peak


@dataclass(frozen=True)
class Grid:
    low: float
    high: float
    spacing: float
    margin: float = 0.0  # at each end, where there should be next to no mass

    @property
    def nodes(self) -> Floats:
        half = int(np.ceil((self.high - self.low) / 2 / self.spacing))
        return (self.low + self.high) / 2 + self.spacing * np.arange(-half, half + 1)

    @property
    def midpoints(self) -> Floats:
        """Without the margins. An integral that differs on these is off by at most about as much on the nodes."""
        nodes, skipped = self.nodes, int(self.margin / self.spacing)
        return nodes[skipped : -1 - skipped] + self.spacing / 2

    def serves_for(self, needed: "Grid") -> bool:
        """Is it nearly as fine and as wide?"""
        slack = 0.05 * (needed.high - needed.low)
        return self.spacing < 1.2 * needed.spacing and self.low < needed.low + slack and self.high > needed.high - slack


def powers_of(values: Floats, degree: int) -> Floats:
    """(degree + 1, values), by products: a general power takes many times as long."""
    found = np.empty((degree + 1, len(values)))
    found[0] = 1
    for power in range(degree):
        np.multiply(found[power], values, out=found[power + 1])
    return found


def row_peaks(values: Floats) -> Floats:
    """Each row's maximum. Where rows are contiguous and short, NumPy finds its place several times as fast."""
    if not values.flags.c_contiguous:
        return values.max(axis=1)
    return values.take(values.argmax(axis=1) + values.shape[1] * np.arange(len(values)))


def normalised(logs: Floats, kind: type[np.floating] = np.float64) -> tuple[slice, Floats, Floats]:
    """From log densities (rows, nodes), which are overwritten: the nodes that matter to any row, the rows' weights
    there, and the logs of their totals. Similar rows use few of the nodes, and the exponential is the main cost.
    """
    peaks = row_peaks(logs)
    logs = np.subtract(logs, peaks[:, None], out=logs if logs.dtype == kind else np.empty_like(logs, kind))
    window = slice(0, logs.shape[1])
    if min(logs[:, 0].max(), logs[:, -1].max()) < NEGLIGIBLE_LOG:
        used = np.flatnonzero(~(logs.max(axis=0) < NEGLIGIBLE_LOG))
        window = slice(used[0], used[-1] + 1)
    # The floor keeps clear of slow subnormal numbers.
    weights = (held := logs[:, window]).clip(-40, 0, out=logs if held.size == logs.size else None)
    totals = np.exp(weights, out=weights) @ np.ones(weights.shape[1], kind)
    weights *= 1 / totals[:, None]
    return window, weights, peaks + np.log(totals, dtype=float)


def draws_from(parts: Iterable[tuple[slice, float, Floats]], spacing: float, row: Ints, chances: Floats) -> Floats:
    """Draws (units, k) from each unit's `row`, at the uniform `chances`.

    A part holds some consecutive rows, the place of their first node, and their weights (rows, nodes).
    """
    order, draws = np.argsort(row), np.empty(chances.shape)
    for rows, first, weights in parts:
        units = order[slice(*np.searchsorted(row, [rows.start, rows.stop], sorter=order))]
        steps, own = np.arange(weights.shape[1]), row[units, None] - rows.start
        # With each distribution function raised by its row number, one search serves them all.
        below = np.concatenate([[0], (np.cumsum(weights, axis=1) + np.arange(len(weights))[:, None]).ravel()])
        places = np.interp(chances[units] + own, below, np.arange(len(below))) - own * len(steps) - 0.5
        # Spreading each node's weight over its interval adds variance, which is taken out again.
        means = weights @ steps
        variances = np.maximum(weights @ steps**2 - means**2, 0)
        shrunk = (places - means[own]) * np.sqrt(variances / (variances + 1 / 12))[own]
        draws[units] = first + spacing * (means[own] + shrunk)
    return draws
