"""Starting values from the counts of the categories."""

from dataclasses import replace

import numpy as np

from scalegauge.arrays import Floats
from scalegauge.irt.design import Specification
from scalegauge.irt.parameters import Parameters
from scalegauge.irt.responses import Responses


def starting_values(given: Parameters, wanted: Specification, responses: Responses, by_cell: Floats) -> Parameters:
    """`given` holds the fixed values; the rest is replaced. `by_cell` (cells, categories) counts the answers."""
    counts = np.zeros(given.possible.shape)
    np.add.at(counts, responses.cells.item, by_cell)
    counts = (counts + 0.5) * given.possible
    steps = _cumulative_steps(counts) if given.is_graded else _adjacent_steps(counts, given)
    within = np.arange(steps.shape[1]) < given.tops[:, None]
    locations = (steps * within).sum(axis=1) / given.tops
    fixed, mean = wanted.fixed_items, 0.0
    if fixed.any():
        anchored = (given.steps * within).sum(axis=1) / given.tops
        mean = float(np.mean((anchored - locations)[fixed]))
    elif wanted.origin_at_items:
        mean = -float(locations.mean())
    if given.model == "rsm":
        for scale in np.unique(wanted.scale_of_item):
            own = wanted.scale_of_item == scale
            shared = given.steps[own & fixed][0] if (own & fixed).any() else steps[own].mean(axis=0)
            steps[own] = locations[own, None] + shared - shared[within[own][0]].mean()
    moved = within if given.is_graded or given.model == "rsm" else given.possible[:, 1:]
    steps = np.where(fixed[:, None], given.steps, (steps + mean) * moved)
    return replace(given, steps=steps, mean=mean)


def _adjacent_steps(counts: Floats, given: Parameters) -> Floats:
    """Theta's spread flattens the observed log odds, and fills the outer categories; this undoes some of both."""
    category = np.arange(counts.shape[1])
    shares = counts / counts.sum(axis=1, keepdims=True)
    means = shares @ category
    spread = shares @ category**2 - means**2
    last_seen = np.maximum.accumulate(np.where(given.possible, category, 0), axis=1)
    bend = (category - means[:, None]) ** 2 / (2 + spread[:, None]) / 2
    logs = np.take_along_axis(np.log(np.maximum(counts, 1e-300)) - bend, last_seen, axis=1)
    return -np.diff(logs, axis=1)


def _cumulative_steps(counts: Floats) -> Floats:
    below = np.cumsum(counts, axis=1)[:, :-1] / counts.sum(axis=1, keepdims=True)
    return 1.17 * np.log(below / np.maximum(1 - below, 1e-12))  # a unit normal theta flattens a logit by this much
