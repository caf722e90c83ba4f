"""Chains of the no-U-turn sampler, run by nutpie."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from types import ModuleType

import numpy as np

from scalegauge import progress
from scalegauge.arrays import Floats
from scalegauge.composite.bayes.density import Density, Position
from scalegauge.errors import FitError
from scalegauge.numerics.parallel import parallel_map

DISPERSION = 1.5  # of the starting points, against the approximate posterior, so that R-hat can show a fault
# Our names for the sampler's statistics, which are those that ArviZ looks for, and nutpie's.
STATISTICS = {
    "diverging": "diverging",
    "energy": "energy",
    "lp": "logp",
    "n_steps": "n_steps",
    "step_size": "step_size",
    "tree_depth": "depth",
}


def library(name: str) -> ModuleType:
    """nutpie or ArviZ, without the notice of coming changes that ArviZ 0.23 gives on import."""
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        return import_module(name)


@dataclass(frozen=True)
class Tuning:
    warmup: int
    acceptance: float


@dataclass(frozen=True)
class Chains:
    """`coordinates` are (chains, draws, coordinates), and each of the `statistics` is (chains, draws)."""

    coordinates: Floats
    statistics: dict[str, Floats]
    tuning: Tuning


@dataclass(frozen=True)
class Whitened:
    """The density of z, where the coordinates are mode + root z."""

    density: Density
    mode: Floats
    root: Floats

    def __call__(self, point: Floats) -> tuple[float, Floats]:
        # A trajectory may overflow. The sampler counts that as a divergence.
        with np.errstate(all="ignore"):
            try:
                value, gradient = Position(self.density, self.mode + self.root @ point).evaluate()
            except np.linalg.LinAlgError:
                return -np.inf, np.zeros(len(point))
            return value, gradient @ self.root

    def start(self, seed: int) -> Floats:
        """A dispersed point, drawn in toward the mode while it lies far up a tail that is steeper than normal."""
        point = DISPERSION * np.random.default_rng(seed).standard_normal(len(self.mode))
        lowest = self(np.zeros(len(point)))[0] - 3 * len(point)
        while not self(point)[0] > lowest:
            point *= 0.8
        return point


class _LocalProgress:
    """Counts the draws made in this process. A worker's copy counts nothing: its chain is counted when it ends."""

    def __init__(self, advance: progress.Advance = lambda: None) -> None:
        self.advance = advance

    def __reduce__(self) -> tuple[Callable[[], "_LocalProgress"], tuple[()]]:
        return _LocalProgress, ()


def run_chains(density: Whitened, n_chains: int, draws: int, tuning: Tuning, seed: int) -> Chains:
    """Each chain is a task of its own: threads would only wait for each other on a density written in Python."""
    seeds = np.random.SeedSequence(seed).generate_state(n_chains).tolist()
    with progress.steps("Drawing from the posterior", n_chains * (tuning.warmup + draws)) as advance:
        chains = parallel_map(partial(_chain, density, draws, tuning, _LocalProgress(advance)), seeds, "Chains")
    statistics = {name: np.array([chain[1][name] for chain in chains]) for name in STATISTICS}
    return Chains(density.mode + np.array([chain[0] for chain in chains]) @ density.root.T, statistics, tuning)


def _chain(
    density: Whitened, draws: int, tuning: Tuning, counter: _LocalProgress, seed: int
) -> tuple[Floats, dict[str, Floats]]:
    def keep(point: Floats) -> dict[str, Floats]:
        counter.advance()
        return {"point": np.array(point)}

    size = len(density.mode)
    model = library("nutpie.compiled_pyfunc").from_pyfunc(
        size,
        lambda: density,
        lambda *_: keep,
        [np.dtype(float)],
        [(size,)],
        ["point"],
        make_initial_point_fn=density.start,
    )
    # Left to block, nutpie answers an interrupt by returning the draws so far, as if the run were complete.
    sampler = library("nutpie").sample(
        model,
        draws=draws,
        tune=tuning.warmup,
        target_accept=tuning.acceptance,
        chains=1,
        cores=1,
        seed=seed,
        save_warmup=False,
        progress_bar=False,
        blocking=False,
    )
    try:
        trace = sampler.wait()
    except KeyboardInterrupt:
        sampler.cancel()
        raise
    except RuntimeError as error:
        raise FitError(f"The sampler stopped: {str(error).splitlines()[0]}\nLeave out --bayes.") from error
    statistics = {ours: trace.sample_stats[theirs].to_numpy()[0] for ours, theirs in STATISTICS.items()}
    return trace.posterior["point"].to_numpy()[0], statistics
