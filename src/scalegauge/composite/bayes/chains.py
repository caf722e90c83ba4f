"""Hamiltonian Monte Carlo, with all chains in step.

A trajectory may follow any density. Its end must pass that density's Metropolis test, and then one of the true
posterior against it (Christen and Fox, 2005). So the draws are exact, at one evaluation of the likelihood for each.
"""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from scalegauge import progress
from scalegauge.arrays import Floats
from scalegauge.composite.bayes.guide import Whitened

DISPERSION = 1.5  # of the starting points, against the approximate posterior, so that R-hat can show a fault
DIVERGENT = 1000  # the error in the energy at which a trajectory has left the posterior
MOST_STEPS = 64
LENGTH = 1.7  # of a trajectory, in posterior SDs: about a quarter of a turn, after which a normal draw is independent


@dataclass(frozen=True)
class Tuning:
    """A draw is kept after every `thinning` trajectories. These follow the guide, or else the posterior itself."""

    warmup: int
    acceptance: float
    thinning: int
    guided: bool


@dataclass(frozen=True)
class Chains:
    """`coordinates` are (chains, draws, coordinates). The `statistics` are (chains, draws), named as ArviZ has them."""

    coordinates: Floats
    statistics: dict[str, Floats]
    tuning: Tuning


class _Walkers:
    """Where the chains are, the `heights` and `gradients` that they follow, and the posterior's `excess` over those."""

    def __init__(self, target: Whitened, n_chains: int, tuning: Tuning, seed: int) -> None:
        self.target, self.tuning, self.rng, size = target, tuning, np.random.default_rng(seed), len(target.mode)
        self.followed = target.guide if tuning.guided else target.exact
        self.points = DISPERSION * self.rng.standard_normal((n_chains, size))
        self.scales: Floats = np.ones(size)
        self.step, self.length = size**-0.25, LENGTH
        # A start is drawn in toward the mode while it lies far up a tail that is steeper than normal.
        lowest = target.values(np.zeros((1, size))) - 3 * size
        while (is_far := ~(target.values(self.points) > lowest)).any():
            self.points[is_far] *= 0.8
        self.heights, self.gradients = self.followed(self.points)
        self.excess = target.values(self.points) - self.heights

    def move(self) -> tuple[dict[str, Floats], float]:
        """One draw of each chain: their statistics, and the acceptance that the steps' own error would allow."""
        rng, n_chains = self.rng, len(self.points)
        n_steps = min(int(rng.uniform(1, 2 * self.length - 1) / self.step) + 1, MOST_STEPS)
        steps = self.step * rng.uniform(0.7, 1.1, n_chains)
        strides, first = steps[:, None] * self.scales, rng.standard_normal(self.points.shape)
        points, momenta, heights, gradients = self.points, first, np.full(n_chains, np.nan), self.gradients
        with suppress(np.linalg.LinAlgError):
            for number in range(n_steps):
                momenta = momenta + strides * gradients / (1 if number else 2)
                points = points + strides * momenta
                reached, gradients = self.followed(points)
            momenta, heights = momenta + strides * gradients / 2, reached
        energy = np.vecdot(first, first) / 2 - self.heights
        errors = np.vecdot(momenta, momenta) / 2 - heights - energy
        is_sound = np.abs(errors) < DIVERGENT
        rates = np.where(is_sound, np.exp(np.minimum(-errors, 0)), 0)
        moves, excess = rng.random(n_chains) < rates, np.zeros(n_chains)
        if self.tuning.guided:
            excess[moves] = self.target.values(points[moves]) - heights[moves]
            moves &= np.log(rng.random(n_chains)) < excess - self.excess
        statistics = {"diverging": ~is_sound, "energy": energy - self.excess, "step_size": steps}
        self.points[moves], self.excess[moves] = points[moves], excess[moves]
        self.heights[moves], self.gradients[moves] = heights[moves], gradients[moves]
        return statistics | {"lp": self.heights + self.excess, "n_steps": np.full(n_chains, n_steps)}, rates.mean()

    def tune(self, n_draws: int, advance: progress.Advance) -> tuple[Floats, Floats]:
        """Find the step that gives the wanted acceptance. Return the SDs of the points and of the gradients."""
        seen = []
        for number in range(n_draws):
            self.step *= np.exp(2 * (self.move()[1] - self.tuning.acceptance) / (number + 3) ** 0.7)
            seen.append(np.array([self.points, self.gradients]))
            advance()
        of_points, of_gradients = np.std(seen[n_draws // 4 :], axis=(0, 2)) + 0.03
        self.length = LENGTH * max(0.7 * (of_points / self.scales).max(), 1)
        return of_points, of_gradients


def run_chains(target: Whitened, n_chains: int, draws: int, tuning: Tuning, seed: int) -> Chains:
    # A trajectory may overflow. That counts as a divergence.
    with progress.steps("Drawing from the posterior", tuning.warmup + draws) as advance, np.errstate(all="ignore"):
        walkers, points, records = _Walkers(target, n_chains, tuning, seed), [], []
        walkers.scales = np.sqrt(np.divide(*walkers.tune(tuning.warmup // 2, advance)))
        walkers.tune(tuning.warmup - tuning.warmup // 2, advance)
        for _ in range(draws):
            moves = [walkers.move()[0] for _ in range(tuning.thinning)]
            records.append(moves[-1] | {"diverging": np.any([move["diverging"] for move in moves], axis=0)})
            points.append(walkers.points.copy())
            advance()
    statistics = {name: np.stack([record[name] for record in records], axis=1) for name in records[0]}
    return Chains(target.coordinates(np.stack(points, axis=1)), statistics, tuning)
