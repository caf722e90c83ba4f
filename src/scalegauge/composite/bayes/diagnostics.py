"""Whether chains can be trusted: R-hat and effective sample sizes, as Vehtari et al. (2021) define and limit them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from scalegauge.arrays import Floats
from scalegauge.words import count

MOST_R_HAT = 1.01
FEWEST_EFFECTIVE = 400
# Among hundreds of parameters some pass 1.01 by chance, and none of them is reported with an interval.
MOST_PARAMETER_R_HAT = 1.05
MOST_DIVERGENT = 0.001


def _halves(draws: Floats) -> Floats:
    """Each of the chains (chains, draws) as two, so that a drift shows as a difference between chains."""
    half = draws.shape[1] // 2
    return np.concatenate([draws[:, :half], draws[:, -half:]])


def _normal_scores(draws: Floats) -> Floats:
    _, places, ties = np.unique(draws, return_inverse=True, return_counts=True)
    return ndtri((np.cumsum(ties) - (ties - 1) / 2 - 3 / 8) / (draws.size + 1 / 4))[places].reshape(draws.shape)


def r_hat(draws: Floats) -> float:
    """The larger of that of the ranks, and that of the ranks of the distances from the median."""
    halves = _halves(draws)
    scores = np.array([_normal_scores(own) for own in (halves, np.abs(halves - np.median(halves)))])
    between, within = scores.mean(axis=2).var(axis=1, ddof=1), scores.var(axis=2, ddof=1).mean(axis=1)
    return float(np.sqrt(1 - 1 / halves.shape[1] + between / within).max())


def _effective_size(chains: Floats) -> float:
    """The autocorrelations are summed in pairs for as long as those stay positive, and held to a falling sequence."""
    length, means = chains.shape[1], chains.mean(axis=1, keepdims=True)
    power = np.abs(np.fft.rfft(chains - means, 2 * length)) ** 2
    covariances = np.fft.irfft(power.mean(axis=0))[:length] / length
    correlations = 1 - (covariances[0] * length / (length - 1) - covariances) / (covariances[0] + means.var(ddof=1))
    correlations[0] = 1
    pairs = correlations[: length - 2 - length % 2].reshape(-1, 2).sum(axis=1)
    end = int(np.append(pairs <= 0, True).argmax())
    time = 2 * np.minimum.accumulate(pairs[:end]).sum() - 1 + np.maximum(correlations[2 * end], 0)
    return float(chains.size / np.maximum(time, 1 / np.log10(chains.size)))


@dataclass(frozen=True)
class Mixing:
    """Of one coefficient. `monte_carlo_se` is that of the posterior mean."""

    r_hat: float
    ess_bulk: float
    ess_tail: float
    monte_carlo_se: float

    @classmethod
    def of(cls, draws: Floats) -> "Mixing":
        halves = _halves(draws)
        tails = [_effective_size((halves <= limit) * 1.0) for limit in np.quantile(draws, [0.05, 0.95])]
        error = float(draws.std(ddof=1) / np.sqrt(_effective_size(halves)))
        # A tail has no size of its own if its draws all round to the coefficient's bound.
        return cls(r_hat(draws), _effective_size(_normal_scores(halves)), float(np.fmin.reduce(tails)), error)


@dataclass(frozen=True)
class Diagnostics:
    coefficients: Mapping[str, Mixing]
    parameter_r_hat: float  # the largest
    divergences: int
    n_draws: int

    @classmethod
    def of(cls, coefficients: Mapping[str, Floats], parameters: Floats, diverging: Floats) -> "Diagnostics":
        """Each array is (chains, draws), and `parameters` has a third axis."""
        with np.errstate(all="ignore"):  # a chain that never moves has no variance
            mixing = {name: Mixing.of(draws) for name, draws in coefficients.items()}
            largest = float(np.max([r_hat(draws) for draws in np.moveaxis(parameters, 2, 0)]))
        return cls(mixing, largest, int(diverging.sum()), diverging.size)

    @property
    def diverged(self) -> bool:
        return self.divergences > MOST_DIVERGENT * self.n_draws

    def faults(self) -> list[str]:
        """What makes this a failed run; nothing if it is sound. A diagnostic that is not a number is a fault."""
        names, found = list(self.coefficients), []
        r_hats = np.array([each.r_hat for each in self.coefficients.values()])
        sizes = np.array([(each.ess_bulk, each.ess_tail) for each in self.coefficients.values()]).min(axis=1)
        if self.diverged:
            found.append(f"{count(self.divergences, 'draw')} of {self.n_draws:,} diverged")
        if not r_hats.max() <= MOST_R_HAT:
            found.append(f"R-hat of {names[r_hats.argmax()]} is {r_hats.max():.3f} (the limit is {MOST_R_HAT})")
        if not self.parameter_r_hat <= MOST_PARAMETER_R_HAT:
            found.append(
                f"R-hat of an item's parameter is {self.parameter_r_hat:.3f} (the limit is {MOST_PARAMETER_R_HAT})"
            )
        if not sizes.min() >= FEWEST_EFFECTIVE:
            found.append(f"{names[sizes.argmin()]} has {sizes.min():.0f} effective draws (it needs {FEWEST_EFFECTIVE})")
        return found
