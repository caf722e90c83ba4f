"""The posterior of one factor model and of its coefficients. A run that fails its diagnostics gives no result."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from scalegauge.arrays import Floats
from scalegauge.composite.analysis import Target
from scalegauge.composite.bayes.chains import Chains, Tuning, Whitened, run_chains
from scalegauge.composite.bayes.density import Density, Position
from scalegauge.composite.bayes.diagnostics import Diagnostics
from scalegauge.composite.bayes.settings import Priors, Sampling
from scalegauge.composite.coefficients import Variances, optimal_weights, variances_at
from scalegauge.composite.constructs import saturated
from scalegauge.composite.fitting import Point, Problem
from scalegauge.composite.structure import Structure
from scalegauge.errors import FitError
from scalegauge.inference.intervals import Estimate, percentiles
from scalegauge.words import listing

# The second is tried if the first diverges at all, or fails: it takes shorter steps, and about three times as long.
TUNINGS = (Tuning(warmup=200, acceptance=0.8), Tuning(warmup=500, acceptance=0.97))


@dataclass(frozen=True)
class Posterior:
    """Every array starts with the axes (chains, draws), and is on the scale of the fit.

    Attributes:
        parameters: The item means, then the parameters of `structure`. Loadings have the sign of the sum score.
    """

    structure: Structure
    parameters: Floats
    coefficients: dict[str, Floats]
    chains: Chains
    diagnostics: Diagnostics

    def estimate(self, name: str, confidence: float) -> Estimate:
        """The median, the standard deviation and the equal-tailed interval."""
        draws = self.coefficients[name].ravel()
        lower, median, upper = percentiles(draws, confidence)
        return Estimate(name, median, float(draws.std(ddof=1)), lower, upper)


def sample_posterior(targets: Sequence[Target], priors: Priors, sampling: Sampling, seed: int) -> Posterior:
    """Sample the first target's model. A saturated target, such as alpha, takes the covariances that a draw implies."""
    density = Density(targets[0].fit.point, priors)
    whitened = Whitened(density, *density.normal_approximation())
    for tuning in TUNINGS:
        chains = run_chains(whitened, sampling.chains, sampling.draws, tuning, seed)
        posterior = _summarise(density, chains, targets)
        faults = posterior.diagnostics.faults()
        if not faults and not posterior.diagnostics.divergences:
            break
    if faults:
        fix = "narrow the priors with --priors" if posterior.diagnostics.diverged else "raise --draws"
        raise FitError(
            f"The Bayesian run failed, also with shorter steps: {listing(faults, quote=False)}.\nThis happens when the "
            f"items share little or the data are few. Check that the items belong to one scale, {fix}, or leave out "
            "--bayes."
        )
    return posterior


def _summarise(density: Density, chains: Chains, targets: Sequence[Target]) -> Posterior:
    structure, shape = density.structure, chains.coordinates.shape[:2]
    unstructured = saturated(structure.n_levels, structure.n_items)
    parameters, variances = [], []
    for coordinates in chains.coordinates.reshape(-1, chains.coordinates.shape[2]):
        position = Position(density, coordinates)
        point = _point(structure, position.means.value, position.own)
        parameters.append(point.parameters)
        variances.append([_variances(point, target, unstructured).stack() for target in targets])
    coefficients = {
        name: formula(Variances.unstack(stacked)).reshape(shape)
        for target, stacked in zip(targets, np.array(variances).transpose(1, 2, 0), strict=True)
        for name, formula in target.formulas.items()
    }
    drawn = np.array(parameters).reshape(*shape, -1)
    weights = next((each.weights for each in targets if each.weights is not None), np.ones(structure.n_items))
    for factor in density.layout.directions:
        loadings = drawn[:, :, structure.n_items :][:, :, structure.loading_places(factor)]
        loadings *= np.copysign(1, loadings @ weights)[:, :, None]
    varying = drawn[:, :, drawn.any(axis=(0, 1))]
    diagnostics = Diagnostics.of(coefficients, varying, chains.statistics["diverging"])
    return Posterior(structure, drawn, coefficients, chains, diagnostics)


def _point(structure: Structure, mean: Floats, own: Floats) -> Point:
    """A draw in the form that the coefficients take. They have no use for its likelihood."""
    return Point(Problem(lambda mean, matrices: None, structure), np.concatenate([mean, own]))


def _variances(draw: Point, target: Target, unstructured: Structure) -> Variances:
    if not target.fit.point.structure.factors:
        draw = _point(unstructured, draw.mean, unstructured.pack(draw.matrices))
    return variances_at(draw, optimal_weights(draw) if target.weights is None else target.weights)
