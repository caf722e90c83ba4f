"""Codes next to the scale that are no answer, such as a 0 before 1 to 5, or a 6 for "don't know" in any language.

Those who give a real end of a scale lie further out on the other items than those who give its neighbour. Those who
give a missing code lie near the middle.
"""

import numpy as np

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.data.screening import ItemAnswers, standardised
from scalegauge.numerics.groups import rough_icc

CLEAR = 3.0  # standard errors
TREND = 4.0  # standard errors by which the neighbour lies outward; unrelated items show no trend to break
MOST_CATEGORIES = 15
MOST_CODES = 3  # at one end


def codes_off_the_trend(answers: ItemAnswers) -> dict[int, set[float]]:
    """For the place of each item that has them, the codes."""
    sample, found = answers.sample, dict[int, set[float]]()
    low, high = answers.low[: sample.shape[1]], answers.high[: sample.shape[1]]
    is_rating = (high - low >= 2) & (high - low < MOST_CATEGORIES) & (low % 1 == 0) & (high % 1 == 0)
    if len(sample) < 20 or is_rating.sum() < 2:
        return found
    predicted = _predicted(sample, ~np.isnan(sample))
    for side, ends in ((1, high), (-1, -low)):
        end = ends[is_rating].max()  # a code that other items pass is an answer
        is_suspect = side < 0 and end == 1 and high[is_rating].max() > 2  # hardly a scale runs from -1 to 3
        items = is_rating & (ends == end)
        first = _first_code(answers, side, side * predicted, items, end, 0 if is_suspect else CLEAR)
        if first is not None:
            for place in np.flatnonzero(items).tolist():
                column = answers.columns[place]
                found.setdefault(place, set()).update(np.unique(column[side * column >= first]).tolist())
    return found


def _first_code(
    answers: ItemAnswers, side: int, predicted: Floats, items: Mask, end: float, clear: float
) -> float | None:
    """The lowest of the missing codes at the upper end of these items, once they are multiplied by `side`."""
    values = side * answers.sample
    for first in end - np.arange(MOST_CODES):
        outer, inner = (values >= first) & items, (values == first - 1) & items
        z = _step_back(predicted, outer, inner)
        if z > clear:
            z = _step_back(predicted, outer, inner, answers.sample_clusters)
        # Those who give the code once often give it again, so where they lie is judged without it.
        if z > clear and _is_central(_predicted(values, ~np.isnan(values) & ~outer), outer, inner):
            return float(first)
        if z < -CLEAR / 2:
            break
    return None


def _predicted(values: Floats, kept: Mask) -> Floats:
    """Each answer's standing on the other items, which count as much as they correlate with its own."""
    scores = standardised(values, kept) * np.sqrt(np.count_nonzero(kept, axis=0), dtype=np.float32)
    weights = scores.T @ scores
    np.fill_diagonal(weights, 0)
    total = kept.astype(np.float32) @ np.abs(weights)
    return np.asfortranarray(scores @ weights / np.where(total > 0, total, np.nan))


def _mean_and_error(predicted: Floats, cells: Mask, clusters: Ints | None = None) -> tuple[float, float]:
    """A row's answers share their standing, so each row counts once. A cluster's rows share a part of it."""
    places = np.flatnonzero((cells & (predicted == predicted)).T)
    if not (size := len(places)):
        return 0.0, np.inf
    own, rows = predicted.T.take(places), places - places // len(cells) * len(cells)
    overlap, mean = np.square(np.bincount(rows)).sum() / size**2, float(own.sum()) / size
    if clusters is not None:
        shared = rough_icc(np.nan_to_num(predicted).mean(axis=1), clusters)
        overlap += shared * (np.square(np.bincount(clusters[rows]) / size).sum() - overlap)
    variance = np.square(own - mean).sum() / (size - 1) if 1 / overlap > 30 else np.nanvar(predicted)
    return mean, float(np.sqrt(variance * overlap)) + 1e-12


def _step_back(predicted: Floats, outer: Mask, inner: Mask, clusters: Ints | None = None) -> float:
    """By how many standard errors the outer code's givers fall behind the inner's."""
    (far, far_error), (near, near_error) = (_mean_and_error(predicted, each, clusters) for each in (outer, inner))
    return (near - far) / np.hypot(far_error, near_error)


def _is_central(predicted: Floats, outer: Mask, inner: Mask) -> bool:
    """Whether, on most items, the outer code's givers are less than halfway to where the inner's clearly lie."""
    near, error = _mean_and_error(predicted, inner)
    far = np.nansum(predicted * outer, axis=0) - near / 2 * outer.sum(axis=0)
    return near > TREND * error and far.sum() < 0 and np.mean(far[outer.any(axis=0)] < 0) > 0.5
