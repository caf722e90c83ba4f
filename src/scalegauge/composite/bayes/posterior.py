"""The posterior as a source of draws of the coefficients. A run that fails its diagnostics gives no result."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np

from scalegauge.arrays import Floats
from scalegauge.composite.bayes.chains import Chains, Tuning, run_chains
from scalegauge.composite.bayes.density import Density, Position
from scalegauge.composite.bayes.diagnostics import Diagnostics
from scalegauge.composite.bayes.guide import Whitened
from scalegauge.composite.bayes.settings import Priors, Sampler
from scalegauge.composite.bayes.widening import widened
from scalegauge.composite.coefficients import Variances
from scalegauge.composite.fitting import Point
from scalegauge.composite.items import parameters_by_level
from scalegauge.composite.layouts import Anova
from scalegauge.composite.likelihoods import Likelihood
from scalegauge.composite.likelihoods.contrasts import Wishart
from scalegauge.composite.targets import Target
from scalegauge.composite.uncertainty import Intervals
from scalegauge.data import limits
from scalegauge.errors import FitError, InputError
from scalegauge.inference.intervals import Estimate, percentiles
from scalegauge.words import listing

# The next is tried if one diverges at all, or fails. The second takes four times as long, and the third twenty.
TUNINGS = (Tuning(200, 0.85, 1, guided=True), Tuning(500, 0.95, 3, guided=True), Tuning(500, 0.97, 2, guided=False))
MOST_PARAMETERS = 1_000
MOST_NUMBERS = 30_000_000  # draws times parameters


@dataclass(frozen=True)
class Posterior:
    """Of one factor model. Every array starts with the axes (chains, draws).

    Attributes:
        items: The items' parameters in their own units, named as the columns of the table of items.
    """

    coefficients: dict[str, Floats]
    items: dict[str, Floats]
    chains: Chains
    diagnostics: Diagnostics


class Posteriors:
    """Of each factor model among `targets`. A draw of the first also gives the covariances for the saturated ones.

    Args:
        free, anova: The saturated fit, and its analysis of variance.

    Attributes:
        implied: The coefficients of those saturated targets.
    """

    def __init__(self, targets: Sequence[Target], free: Point, anova: Anova, sampler: Sampler, how: Intervals) -> None:
        saturated = [target for target in targets if not target.point.structure.n_factors]
        first, *others = dict.fromkeys(target.point for target in targets if target.point.structure.n_factors)
        size = len(first.parameters)
        limits.at_most(MOST_PARAMETERS, size, "parameters for --bayes", "Analyse fewer items, or leave out --bayes.")
        limits.at_most(MOST_NUMBERS // (size * sampler.chains), sampler.draws, "draws of this model", "Lower --draws.")
        self.sampler, self.levels = sampler, first.problem.likelihood.layout.levels
        self.priors = sampler.priors_for(first.structure, self.levels)
        by_model = [
            [own for own in targets if own.point is point] + saturated * (point is first) for point in (first, *others)
        ]
        self.models = [_sample(own, free, anova, self.priors, sampler, how.seed) for own in by_model]
        self.implied = [name for target in saturated for name in target.formulas]
        self.draws = {name: draws for model in self.models for name, draws in model.coefficients.items()}
        self.mixing = {name: own for model in self.models for name, own in model.diagnostics.coefficients.items()}
        self.divergences = sum(model.diagnostics.divergences for model in self.models)
        self.estimates = {name: _estimate(name, draws.ravel(), how.confidence) for name, draws in self.draws.items()}

    def record(self) -> dict[str, object]:
        """For the provenance."""
        by_level = {
            kind: dict(zip(self.levels, getattr(self.priors, kind).tolist(), strict=True))
            for kind in ("factor", "residual")
        }
        return {
            "chains": int(self.sampler.chains),
            "draws": int(self.sampler.draws),
            "priors": asdict(self.priors) | by_level,
            "divergences": self.divergences,
            "largest_parameter_r_hat": max(each.diagnostics.parameter_r_hat for each in self.models),
            "tuning": [asdict(each.chains.tuning) for each in self.models],
        }


def _estimate(name: str, draws: Floats, confidence: float) -> Estimate:
    """The median, the standard deviation and the equal-tailed interval."""
    lower, median, upper = percentiles(draws, confidence)
    return Estimate(name, median, float(draws.std(ddof=1)), lower, upper)


def _sample(
    targets: Sequence[Target], free: Point, anova: Anova, priors: Priors, sampler: Sampler, seed: int
) -> Posterior:
    point = targets[0].point
    is_paired = point.structure.unpack(np.ones(point.structure.size)).residuals != 0
    if ((is_paired @ is_paired) != is_paired).any():
        raise InputError(
            "With --bayes, items that share a partner in --correlated must be paired with each other too: q1,q2 and "
            "q2,q3 need q1,q3. Add the missing pairs, or leave out --bayes."
        )
    density = Density(point, priors)
    whitened = Whitened(density, Wishart(anova, free.matrices))
    for tuning in TUNINGS:
        chains = run_chains(whitened, sampler.chains, sampler.draws, tuning, seed)
        draws = widened(density, chains.coordinates.reshape(-1, len(whitened.mode)), targets[0], anova, seed)
        posterior = summarise(density, replace(chains, coordinates=draws.reshape(chains.coordinates.shape)), targets)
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


def summarise(density: Density, chains: Chains, targets: Sequence[Target]) -> Posterior:
    shape, problem = chains.coordinates.shape[:2], targets[0].point.problem
    parameters, variances = [], []
    for coordinates in chains.coordinates.reshape(-1, chains.coordinates.shape[2]):
        position = Position(density, coordinates)
        point = Point(problem, np.append(position.means.value, position.levels.own))
        variances.append([target.composite(point).values for target in targets])
        parameters.append(dict(_item_parameters(point, density.likelihood, targets[0].composite.weights)))
    coefficients = {
        name: formula(Variances.unstack(stacked)).reshape(shape)
        for target, stacked in zip(targets, np.array(variances).transpose(1, 2, 0), strict=True)
        for name, formula in target.formulas.items()
    }
    items = {
        name: np.reshape([own[name] for own in parameters], (*shape, *value.shape))
        for name, value in parameters[0].items()
    }
    drawn = np.concatenate([own.reshape(*shape, -1) for own in items.values()], axis=2)
    diagnostics = Diagnostics.of(coefficients, drawn[:, :, drawn.any(axis=(0, 1))], chains.statistics["diverging"])
    return Posterior(coefficients, items, chains, diagnostics)


def _item_parameters(draw: Point, likelihood: Likelihood, weights: Floats) -> Iterator[tuple[str, Floats]]:
    structure, units, levels = draw.structure, likelihood.sample.scale, likelihood.layout.levels
    yield "item_mean", likelihood.item_means(draw.mean)
    yield from parameters_by_level(draw, weights, units, levels)
    suffixes = [f"_{level}" * (len(levels) > 1) for level in levels]
    for level in structure.saturated:
        yield f"variance{suffixes[level]}", draw.matrices[level].diagonal() * units**2
    table = structure.table
    for line in np.flatnonzero(structure.is_covariance & ~structure.is_saturated[table.level]):
        level, row, column = table.level[line], table.row[line], table.column[line]
        yield (
            f"covariance{suffixes[level]}_{row + 1}_{column + 1}",
            draw.at.residuals[level, row, column] * units[row] * units[column],
        )
