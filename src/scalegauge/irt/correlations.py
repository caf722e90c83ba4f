"""The correlations of traits, pair by pair, by maximum likelihood with each trait's own fit held.

By Mehler's formula, a person's likelihood at the correlation r, over that at 0, is the sum of r^n a_n b_n. Here a_n and
b_n are the posterior means, for each trait alone, of the orthonormal Hermite polynomials of its standard score. So no
integral has more than one dimension.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy.special import stdtr, stdtrit

from scalegauge.arrays import Floats, Ints
from scalegauge.inference.sandwich import Sampling
from scalegauge.irt.influence import standard_errors, through_estimates
from scalegauge.irt.latent.clusters import ClusterEvaluation, through_variances
from scalegauge.irt.latent.normal import Normal
from scalegauge.irt.traits import FEWEST_PERSONS, Trait
from scalegauge.numerics.groups import group_sums
from scalegauge.numerics.newton import maximise

MOST_TERMS, REACH = 600, 8.5
LEAST_RATIO = 1e-5  # of a likelihood to that at 0; the series is not accurate below it
MEAN_STEP = 0.02  # SDs: persons whose predicted means lie this close share their polynomials


@dataclass(frozen=True)
class Correlation:
    """`p` tests that the two are one trait. `observed` is the correlation of the measures."""

    n: int
    observed: float
    estimate: float
    se: float
    lower: float
    upper: float
    p: float


def correlations(
    traits: Mapping[str, Trait],
    items: Mapping[str, Sequence[str]],
    weights: Floats,
    sampling: Sampling | None,
    confidence: float,
) -> dict[tuple[str, str], Correlation]:
    """For each pair of traits that were fitted, vary, and share enough persons but no `items`."""
    series = {name: _Series(own) for name, own in traits.items() if own.measurement.is_determined}
    df, found = sampling.degrees_of_freedom if sampling else np.inf, {}
    for (first, one), (second, other) in combinations(series.items(), 2):
        shared, *places = np.intersect1d(one.trait.persons, other.trait.persons, True, return_indices=True)
        if len(shared) < FEWEST_PERSONS or set(items[first]) & set(items[second]):
            continue
        estimate, influences = _without_halo(*_estimate((one, other), places, weights), (one.trait, other.trait))
        se = standard_errors(influences[:, None], weights, sampling)[0]
        measures = [own.trait.measurement.of_persons.estimate[at] for own, at in zip((one, other), places, strict=True)]
        covariance = np.cov(measures, aweights=weights[shared])
        observed = covariance[0, 1] / np.sqrt(covariance.diagonal().prod() + 1e-100)
        # Fisher's transformation suits the correlation that the errors leave.
        kept = np.sqrt(one.reliability * other.reliability) + 1e-9
        centre, error = np.arctanh(kept * estimate), kept * se / (1 - (kept * estimate) ** 2) + 1e-100
        margins = stdtrit(df, (1 + confidence) / 2) * error * np.array([-1, 1])
        lower, upper = np.clip(np.tanh(centre + margins) / kept, -1, 1)
        p = stdtr(df, (abs(centre) - np.arctanh(kept)) / error) if abs(estimate) < 1 else 1.0
        found[first, second] = Correlation(len(shared), observed, estimate, se, lower, upper, p)
    return found


class _Series:
    """One trait's a_n, as `coefficients` (patterns, terms)."""

    def __init__(self, trait: Trait) -> None:
        assert trait.measurement.fit
        self.trait, self.fit, self.evaluation = trait, trait.measurement.fit, trait.measurement.fine_evaluation
        parameters, patterns, nodes = self.fit.parameters, self.fit.sample.patterns, self.evaluation.nodes
        self.pattern, self.posteriors = patterns.of_person, self.evaluation.dense_posteriors
        self.prior = prior = Normal.of(parameters, patterns.responses.predictors)
        variances = self.evaluation.variances / prior.sds**2
        self.reliability = float(np.clip(1 - np.average(variances, weights=patterns.weights), 0, 0.999))
        shapes = np.array([(prior.means - parameters.mean) / prior.sds, np.log(prior.sds / parameters.sd)])
        steps, kind = np.unique(np.round(shapes / MEAN_STEP), axis=1, return_inverse=True)
        (means, log_sds), kind = MEAN_STEP * steps[..., None], kind.ravel()
        self._kinds = np.split(np.argsort(kind), np.cumsum(np.bincount(kind))[:-1])
        scores = (nodes - parameters.mean) / (parameters.sd * np.exp(log_sds)) - means
        self._polynomials = _hermite(scores, int(np.clip(20 / max(variances.min(), 1e-6), 24, MOST_TERMS)))
        self.coefficients = self._by_kind(self.posteriors, self._polynomials.swapaxes(1, 2))

    def _by_kind(self, rows: Floats, matrices: Floats) -> Floats:
        found = np.empty((len(rows), matrices.shape[2]))
        for patterns, matrix in zip(self._kinds, matrices, strict=True):
            found[patterns] = rows[patterns] @ matrix
        return found

    def influences(self, rates: Floats, persons: Ints) -> Floats:
        """Through the trait's own estimates, on a sum with these derivatives (`persons`, terms) by the a_n."""
        parameters, evaluation, n_terms = self.fit.parameters, self.evaluation, rates.shape[1]
        rates, own = group_sums(self.pattern[persons], rates, len(self.posteriors)), self.coefficients[:, :n_terms]
        values = self._by_kind(rates, self._polynomials[:, :n_terms]) - np.einsum("pn,pn->p", rates, own)[:, None]
        parts = evaluation.posteriors()
        mixes = [replace(part, weights=part.weights * values[part.chunk.patterns, part.window]) for part in parts]
        gradient, n = evaluation.gradient_of(mixes), np.arange(n_terms)
        # The mean and the SD also move the standard score itself.
        by_mean = (rates[:, 1:] * own[:, :-1]) @ np.sqrt(n[1:]) / self.prior.sds
        by_sd = (rates * own) @ n + (rates[:, 2:] * own[:, :-2]) @ np.sqrt(n * (n - 1))[2:]
        predictors = self.fit.sample.patterns.responses.predictors
        gradient[parameters.places.mean :] -= predictors.by_parameters(np.array([by_mean, by_sd])).sum(axis=0)
        return through_estimates(self.fit, gradient[:, None])[:, 0]


def _hermite(scores: Floats, n_terms: int) -> Floats:
    """(rows, terms, nodes), orthonormal under the standard normal; 0 where it has no mass."""
    found = np.zeros((n_terms + 1, *scores.shape))
    found[0] = np.abs(scores) < REACH
    for n in range(n_terms - 1):
        found[n + 1] = (scores * found[n] - np.sqrt(n) * found[n - 1]) / np.sqrt(n + 1)
    return found[:-1].swapaxes(0, 1)


class _Point:
    """The log-likelihood at r = `sign` (1 - x), so that one trait is the bound x = 0."""

    def __init__(self, products: Floats, weights: Floats, sign: float, free: Floats) -> None:
        self.weights, self.sign, self.r, n = weights, sign, sign * (1 - free[0]), np.arange(products.shape[1])
        self.powers = np.array(
            [factor * self.r ** np.maximum(n - order, 0) for order, factor in enumerate((1, n, n * (n - 1)))]
        )
        ratios, first, second = self.powers @ products.T
        self.inverses = (ratios > LEAST_RATIO) / np.maximum(ratios, LEAST_RATIO)
        self.scores, self._second = first * self.inverses, second * self.inverses
        self.value = float(weights @ np.log(np.maximum(ratios, LEAST_RATIO))) if free[0] <= 2 else -np.inf
        self.gradient = np.array([-sign * weights @ self.scores])

    @cached_property
    def information(self) -> float:
        """The observed one, unless the log-likelihood is not concave here."""
        expected = self.weights @ self.scores**2 + 1e-12
        return float(observed if (observed := expected - self.weights @ self._second) > 0.2 * expected else expected)

    def curvatures(self) -> list[Floats]:
        return [np.array([[self.information]])]


def _estimate(pair: tuple[_Series, _Series], places: Sequence[Ints], weights: Floats) -> tuple[float, Floats]:
    """With each person's unweighted influence. `places` are those of the shared persons among each trait's."""
    n_terms, shared = min(own.coefficients.shape[1] for own in pair), pair[0].trait.persons[places[0]]
    a, b = (own.coefficients[own.pattern[at], :n_terms] for own, at in zip(pair, places, strict=True))
    products, kept = a * b, pair[0].reliability * pair[1].reliability + 1e-9
    start = np.clip(np.average(products[:, 1], weights=weights[shared]) / kept, -0.9, 0.9)
    sign = -1.0 if start < 0 else 1.0
    objective = lambda free: _Point(products, weights[shared], sign, free)  # noqa: E731
    point = maximise(objective, np.array([1 - abs(start)]), np.zeros(1), max_step=0.3).point
    influences = np.zeros(len(weights))
    influences[shared] = point.scores
    rates = (point.powers[1] - point.scores[:, None] * point.powers[0]) * (weights[shared] * point.inverses)[:, None]
    for own, at, other in zip(pair, places, (b, a), strict=True):
        influences[own.trait.persons] += own.influences(rates * other, at)
    return float(point.r), influences / point.information


def _without_halo(estimate: float, influences: Floats, pair: tuple[Trait, Trait]) -> tuple[float, Floats]:
    """One impression colours both traits, and what the ratings' mean keeps of it adds to their covariance."""
    shares, by_share = np.ones(2), np.zeros((2, len(influences)))
    for place, trait in enumerate(pair):
        if fitted := trait.measurement.fitted_halo:
            shares[place] = _own_share(fitted[1].evaluation)[0]
            by_share[place, trait.persons] = through_variances(fitted[1], _own_share)[:, 0]
    odds = np.maximum(1 / shares - 1, 1e-100)
    scaled, shared = estimate / np.sqrt(shares.prod()), np.sqrt(odds.prod())
    rates = (shared / (odds * shares) * (odds > 1e-9) - scaled) / 2
    return float(np.clip(scaled - shared, -1, 1)), influences / np.sqrt(shares.prod()) + rates @ by_share


def _own_share(nested: ClusterEvaluation) -> list[float]:
    """The persons' share of the variance of their ratings' mean."""
    impressions = nested.within**2 * np.mean(1 / np.bincount(nested.cluster))
    return [max(nested.between**2 / (nested.between**2 + impressions), 1e-6)]
