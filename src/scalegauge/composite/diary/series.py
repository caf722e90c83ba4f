"""A diary's rows in time: their order, their gaps, and the pairs that stand for each lag."""

from collections.abc import Sequence

import numpy as np

from scalegauge.arrays import Floats, Ints
from scalegauge.composite.three_levels import PERSON, Crossing

NEIGHBOURS = 1.5  # rows up to this many usual steps apart
OFFSETS, ENOUGH_PAIRS = (8, 24), 500_000


class NotEstimable(Exception):
    """The message says why, as the end of a sentence."""


class Series:
    """Each person's rows in order of time. Rows whose person and occasion are not their own have no place in it."""

    def __init__(self, layout: Crossing) -> None:
        if isinstance(times := layout.times, str):
            raise NotEstimable(times)
        (person, occasion), self.weights = layout.codes, layout.unit_weights
        position = _position(person, times)
        single = np.flatnonzero(layout.cells[person, occasion] == 1)
        if len(single) < len(person) / 2:
            raise NotEstimable("most rows share their person and occasion with another, so their order is not known")
        self.rows = single[np.lexsort((position[single], person[single]))]
        self.person, self.n_persons = person[self.rows], layout.shape[PERSON]
        self.sizes = np.bincount(self.person, minlength=self.n_persons)
        follows, self.starts = np.diff(self.person) == 0, np.cumsum(self.sizes) - self.sizes
        self.df = max(self.weights @ np.maximum(self.sizes - 1, 0), 1)
        self.elapsed = position[self.rows] - position[self.rows[self.starts[self.person]]]
        self.middles = np.bincount(self.person, self.elapsed, self.n_persons) / np.maximum(self.sizes, 1)
        self.gaps, self.gap = np.unique(np.where(follows, np.diff(position[self.rows]), np.inf), return_inverse=True)
        # A night is no step like those between prompts, so it does not enter the estimate.
        same_day = np.all([np.diff(larger[self.rows]) == 0 for larger in times[:-1]], axis=0)
        near = self.gaps[self.gap] <= NEIGHBOURS
        self.neighbours = np.flatnonzero(near & same_day if (near & same_day).any() else near)

    def pairs(self) -> tuple[Ints, Ints]:
        """The neighbours, and rows further apart at a spread of offsets."""
        n_offsets = np.clip(ENOUGH_PAIRS // len(self.person), *OFFSETS)
        offsets = np.unique(np.geomspace(1, max(self.sizes.max() - 1, 1), n_offsets).round().astype(int))
        later = (self.starts + self.sizes - 1)[self.person] - np.arange(len(self.person))
        first, place = np.nonzero(later[:, None] >= offsets)
        second = first + offsets[place]
        far = self.elapsed[second] - self.elapsed[first] > NEIGHBOURS
        return np.append(self.neighbours, first[far]), np.append(self.neighbours + 1, second[far])

    def added_variance(self, rho: Floats | float) -> Floats:
        """(..., persons): what the correlations between a person's rows add to the variance of the factor's mean."""
        correlations, longest = np.ascontiguousarray(correlations_at(self.gaps, rho).T), np.argsort(-self.sizes)
        earlier, totals = np.zeros((2, self.n_persons, *np.shape(rho)))
        starts = self.starts[longest]
        # A row's correlations with all earlier rows sum to (that with the last) * (1 + the last's sum).
        for step, n_going in enumerate(self.n_persons - np.cumsum(np.bincount(self.sizes))[1:-1]):
            earlier = correlations[self.gap[starts[:n_going] + step]] * (1 + earlier[:n_going])
            totals[:n_going] += earlier
        return 2 * totals[np.argsort(longest)].T / np.maximum(self.sizes, 1) ** 2

    def mean_correlation(self, added: Floats) -> Floats:
        """Between two rows of a person, from `added_variance`. Centring takes this share from the factor's variance."""
        return added @ (self.weights * self.sizes) / self.df

    def trend(self) -> tuple[float, Floats]:
        """The variance of time within persons; and (persons,) that of each one's mean, from trends with variance 1."""
        spread = self.weights[self.person] @ (self.elapsed - self.middles[self.person]) ** 2 / self.df
        return spread, (self.middles - np.average(self.middles, weights=self.weights * self.sizes)) ** 2 / spread


def correlations_at(lags: Floats, rho: Floats | float) -> Floats:
    """(..., lags), of an autoregression. A negative correlation changes sign with every whole step."""
    rho = np.asarray(rho)[..., None]
    return abs(rho) ** lags * np.where(rho < 0, np.cos(np.pi * np.minimum(lags, 1e6)), 1)


def _position(person: Ints, times: Sequence[Floats]) -> Floats:
    """Time in usual steps. A day's first prompt counts as one step after the last prompt of the day before."""
    position = np.zeros(len(person))
    for own in times:
        steps = (own - own.min()) / _usual_step(person, own)
        position = position * (steps.max() + 1) + steps
    return position / _usual_step(person, position)


def _usual_step(person: Ints, times: Floats) -> float:
    """The shortest gap that is common between a person's rows: the lowest decile of those gaps."""
    order = np.lexsort((times, person))
    gaps = np.diff(times[order])[np.diff(person[order]) == 0]
    gaps = gaps[gaps > 0]
    return float(np.quantile(gaps, 0.1, method="lower")) if len(gaps) else 1.0
