"""A mixture of normal distributions of theta, which can take a skewed shape, heavy tails or a floor.

Predictors move and stretch all components alike, and shift the odds of the second. Each component has three
coordinates: its mean, its log SD and its log odds.
"""

from dataclasses import dataclass

import numpy as np

from scalegauge.arrays import Floats
from scalegauge.irt.latent.normal import Normal

LEAST_SD = 0.2  # of one of several components: a narrower one cannot be told from a point, but needs a finer grid


def density_derivatives(powers: Floats | list[Floats], sds: Floats | float, least: float) -> tuple[Floats, ...]:
    """A normal density's derivatives by m, s, mm, ms and ss, where its mean is m and its variance least^2 + exp(2s).

    `powers` hold the density times the standardised value to the powers 0 to 4, or any sums of those.
    """
    one, first, second, third, fourth = powers
    rate, bend = 1 - (least / sds) ** 2, second - one
    twice = (fourth - 4 * second + one) * rate**2 + 2 * bend * rate * (1 - rate)
    return first / sds, bend * rate, bend / sds**2, (third - 3 * first) * rate / sds, twice


@dataclass(frozen=True)
class Mixture:
    """`log_shares` are (components, persons)."""

    components: list[Normal]
    log_shares: Floats
    least: float

    @classmethod
    def of(cls, first: Normal, others: Floats, leanings: Floats | float) -> "Mixture":
        """`others` (components - 1, 3) are differences from the first. `leanings` add to the second's log odds."""
        least, coordinates = LEAST_SD * bool(len(others)), np.vstack([np.zeros(3), others])
        components = [Normal(first.means + m, np.hypot(first.sds * np.exp(s), least)) for m, s, _ in coordinates]
        odds = np.repeat(coordinates[:, 2:], len(first.means), axis=1)
        odds[1:2] += leanings
        return cls(components, odds - np.logaddexp.reduce(odds), least)

    @property
    def pooled(self) -> Normal:
        """Every component as a person of its own, for laying a grid."""
        return Normal(*np.hstack([[each.means, each.sds] for each in self.components]))

    def logs(self, nodes: Floats, answers: Floats) -> Floats:
        """(components, persons, nodes): the log of each node's mass, plus the log-likelihood of the `answers`."""
        found = np.empty((len(self.components), *answers.shape))
        for own, component, share in zip(found, self.components, self.log_shares, strict=True):
            varying, constant = component.joint(nodes)
            np.add(varying, answers, out=own)
            own += (constant + share)[:, None]
        return found

    def moments(self, nodes: Floats, mix: Floats) -> list[Floats]:
        """For each component (5, persons), from weights (components, persons, nodes)."""
        return [each.moments(nodes, own, 4) for each, own in zip(self.components, mix, strict=True)]

    def derivatives(self, moments: list[Floats]) -> tuple[Floats, Floats]:
        """The density's, over the density, by the coordinates: first (k, persons) and second (k, k, persons).

        The odds are not normalised here: see `normaliser`.
        """
        second = np.zeros((3 * len(moments), 3 * len(moments), moments[0].shape[1]))
        for start, component, powers in zip(range(0, len(second), 3), self.components, moments, strict=True):
            m, s, mm, ms, ss = density_derivatives(powers, component.sds, self.least)
            second[start : start + 3, start : start + 3] = [[mm, ms, m], [ms, ss, s], [m, s, powers[0]]]
        return second[2::3].sum(axis=0), second

    def normaliser(self) -> tuple[Floats, Floats]:
        """The first and second derivatives of the log of the summed odds."""
        shares = np.zeros((3 * len(self.components), self.log_shares.shape[1]))
        shares[2::3] = np.exp(self.log_shares)
        return shares, shares * (np.eye(len(shares))[:, :, None] - shares[:, None])

    def roles(self, before: int) -> Floats:
        """From `before` other coordinates and these, to the shared mean and log SD, those others, and the rest."""
        same = np.eye(before + 3 * len(self.components))
        return np.vstack(
            [same[before::3].sum(axis=0), same[before + 1 :: 3].sum(axis=0), same[:before], same[before + 3 :]]
        )
