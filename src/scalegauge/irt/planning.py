"""The reliability of ML measures under designs that have not been run: other numbers of items and of ratings."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from scipy import fft

from scalegauge.arrays import Floats, Ints
from scalegauge.irt import categories
from scalegauge.irt.calibration import Calibration
from scalegauge.irt.design import EXTREME_ADJUSTMENT
from scalegauge.irt.parameters import Parameters

SLOPE_STEPS = 4  # whole weights for the mean slope, so that weighted scores lie on a lattice
N_NODES, N_HALO_NODES, REACH = 41, 9, 5.0
MOST_SCORES = 1_500  # past this many, three moments stand in for the total's distribution
MOST_ENUMERATED = 3  # ratings whose impressions are gone through one by one: a few leave the total far from normal


@dataclass(frozen=True)
class Projection:
    """Persons are normal about `mean`, less any facets' effects. Each rating adds an impression with SD `halo`.

    The distribution of the raw score is convolved exactly. With slopes, each answer is weighted by its item's.
    """

    parameters: Parameters
    mean: float
    sd: float
    halo: float = 0.0
    error_inflation: float = 1.0

    @classmethod
    def of(cls, calibration: Calibration) -> "Projection":
        """For the calibration's own population and one whole test, with the facets at their means."""
        parameters, coding = calibration.parameters, calibration.coding
        covariance, slopes = coding.term_covariance, parameters.regression
        sd, spreads = calibration.trait_sd, np.zeros(len(slopes))
        spreads[list(coding.spread_terms)] = parameters.spreads
        if covariance is not None:  # the groups' mean variance is that of a lognormal SD
            sd = float(np.hypot(sd * np.exp(spreads @ covariance @ spreads), np.sqrt(slopes @ covariance @ slopes)))
        mean, halo = parameters.mean - calibration.mean_effects.sum(), calibration.halo.sd if calibration.halo else 0
        return cls(parameters.of_items(np.flatnonzero(coding.counted)), mean, sd, halo, calibration.error_inflation)

    @cached_property
    def _weights(self) -> Ints:
        slopes = np.abs(self.parameters.slopes)
        return np.round(slopes / slopes.mean() * (SLOPE_STEPS if self.parameters.has_slopes else 1)).astype(int)

    def _copies(self, n_items: int) -> Ints:
        """(items,): whole copies of the test, and the rest evenly spaced in the order of the items' locations."""
        parameters, (whole, rest) = self.parameters, divmod(n_items, len(self._weights))
        order = np.argsort((parameters.steps * parameters.location_weights).sum(axis=1) / parameters.slopes)
        picked = order[((np.arange(rest) + 0.5) * len(order) / max(rest, 1)).astype(int)]
        return whole + np.bincount(picked, minlength=len(order))

    def _chances(self, items: Ints, thetas: Floats) -> tuple[Floats, Ints]:
        """(categories, items, thetas), and the weighted score (categories, items) of each, which rises with theta."""
        chances = categories.probabilities(*categories.crossed(self.parameters, thetas, items))
        scores = np.arange(len(chances))[:, None]
        scores = np.where(self.parameters.slopes[items] < 0, self.parameters.tops[items] - scores, scores)
        return chances, np.maximum(scores, 0) * self._weights[items]

    def reliability(self, n_items: int, n_ratings: int = 1) -> float:
        """The squared correlation of the measure with the trait."""
        copies, standard = self._copies(n_items), np.linspace(-REACH, REACH, N_NODES)
        items, mass = np.flatnonzero(copies), np.exp(-(standard**2) / 2) / np.exp(-(standard**2) / 2).sum()
        copies, most = copies[items], int(n_ratings * copies @ (self._weights * self.parameters.tops))
        if not most:
            return 0.0
        offsets, shares = np.polynomial.hermite_e.hermegauss(N_HALO_NODES if self.halo else 1)
        thetas = (self.mean + self.sd * standard[:, None] + self.halo * offsets).ravel()
        totals, chances = self._totals(items, copies, n_ratings, most, thetas, shares / shares.sum())
        grid = self.mean + np.linspace(-30, 30, 1201)
        by_category, scores = self._chances(items, grid)
        curve = n_ratings * np.einsum("kiq,ki->q", by_category, scores * copies)
        inward = EXTREME_ADJUSTMENT * copies @ self._weights[items] / copies.sum()
        measures = np.interp(np.clip(totals, inward, most - inward), curve, grid)
        first, second = (chances * measures).sum(axis=1), (chances * measures**2).sum(axis=1)
        true, total = (mass @ (first * standard)) ** 2 / (mass @ standard**2), mass @ second - (mass @ first) ** 2
        return float(true / (true + self.error_inflation * (total - true)))

    def _totals(
        self, items: Ints, copies: Ints, n_ratings: int, most: int, thetas: Floats, shares: Floats
    ) -> tuple[Floats, Floats]:
        """The weighted totals, and their chances at each node (nodes, totals)."""
        chances, scores = self._chances(items, thetas)
        if most > MOST_SCORES:
            means, squares = (np.einsum("kiq,ki->iq", chances, scores**power) for power in (1, 2))
            mean, variance = ((copies @ each).reshape(N_NODES, -1) for each in (means, squares - means**2))
            return _long_totals(mean, variance, shares, n_ratings)
        turns = np.exp(-2j * np.pi * fft.rfftfreq(most + 1))
        rating = np.ones((len(thetas), len(turns)), complex)
        for place, times in enumerate(copies.tolist()):
            rating *= (chances[:, place].T @ turns ** scores[:, place, None]) ** times
        whole = np.einsum("qhf,h->qf", rating.reshape(N_NODES, len(shares), -1), shares) ** n_ratings
        return np.arange(most + 1.0), fft.irfft(whole, most + 1)


def _long_totals(mean: Floats, variance: Floats, shares: Floats, n_ratings: int) -> tuple[Floats, Floats]:
    """As `Projection._totals`, from the `mean` and the `variance` (nodes, impressions) of one rating's total."""
    picks = np.array(list(product(range(len(shares)), repeat=min(n_ratings, MOST_ENUMERATED))))
    rest, centre = n_ratings - picks.shape[1], (mean @ shares)[:, None]
    apart = mean - centre
    second = variance[:, picks].sum(axis=2) + rest * (apart**2 + variance) @ shares[:, None]
    third = rest * (apart**3 + 3 * apart * variance) @ shares[:, None]
    points, weights = np.polynomial.hermite_e.hermegauss(N_HALO_NODES)
    second = np.maximum(second, 1e-12)
    # Cornish and Fisher's expansion, for the skew of the other impressions.
    errors = np.sqrt(second)[..., None] * points + (third / second / 6)[..., None] * (points**2 - 1)
    totals = (mean[:, picks].sum(axis=2) + rest * centre)[..., None] + errors
    return totals.reshape(len(mean), -1), np.outer(shares[picks].prod(axis=1), weights / weights.sum()).reshape(1, -1)


def least(reliability: Callable[[int], float], target: float, most: int) -> int | None:
    """The smallest number up to `most` that reaches the target, by bisection."""
    if reliability(most) < target:
        return None
    return 1 + bisect_left(range(1, most), target, key=reliability)
