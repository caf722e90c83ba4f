"""The density that the sampler sees, against finite differences and SciPy's own distributions."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from scalegauge.composite.analysis import Analysis
from scalegauge.composite.bayes.density import Density, Position
from scalegauge.composite.bayes.guide import Whitened
from scalegauge.composite.bayes.settings import Priors
from scalegauge.composite.bayes.transforms import CorrelationPattern, Correlations, PositiveVariances, VarianceScale
from scalegauge.composite.layouts import Clusters
from scalegauge.composite.likelihoods.contrasts import Wishart
from scalegauge.composite.likelihoods.two_level import TwoLevel
from scalegauge.composite.models import Model
from scalegauge.composite.sample import Sample
from scalegauge.composite.uncertainty import Intervals
from scalegauge.simulate import schools

PRIORS = Priors(mean=1.5, factor=np.array([0.4, 1.2]), residual=np.array([0.2, 0.9]), correlation=2.0)
MODELS = {
    "individual": {},
    "within": {"construct": "within"},
    "shared": {"construct": "shared"},
    "configural": {"construct": "shared-configural", "nuisance_icc": 0.1},
    "equal loadings": {"equal_loadings": (1, 0.9, 0.8, 0.9, 1)},
    "correlated": {"correlated": ((1, 0, 3),)},
}
quick = settings(derandomize=True, max_examples=15, deadline=None)


def fitted(**model):
    frame = schools(20, (2, 6), loadings=[0.8] * 5, icc=0.3, residual_between=0.2, missing=0.05)
    sample = Sample.of(frame.iloc[:, 1:].to_numpy())
    likelihood = TwoLevel(sample, Clusters(frame["school"].to_numpy() - 1))
    return Analysis(likelihood, Model(2, 5, **model), np.ones(5), Intervals()).fit.point


def jacobian(function, point, step=1e-6):
    return np.array([function(point + each) - function(point - each) for each in step * np.eye(len(point))]) / (
        2 * step
    )


def near_start(density, seed):
    return density.start + 0.2 * np.random.default_rng(seed).standard_normal(len(density.start))


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_the_gradient_is_the_derivative(model):
    density = Density(fitted(**model), PRIORS)
    point = near_start(density, 1)
    differences = jacobian(lambda each: Position(density, each).value, point)
    np.testing.assert_allclose(Position(density, point).gradient, differences, atol=1e-5)


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_the_guide_has_its_own_derivative_and_the_posteriors_near_the_mode(model):
    fit = fitted(**model)
    target = Whitened(Density(fit, PRIORS), Wishart(fit.problem.likelihood.anova(np.ones(2)), fit.matrices))
    points = np.random.default_rng(1).standard_normal((2, len(target.mode))) * [[1], [1e-3]]
    differences = jacobian(lambda each: target.guide(each[None])[0][0], points[0])
    np.testing.assert_allclose(target.guide(points)[1][0], differences, atol=1e-5)
    np.testing.assert_allclose(target.guide(points)[1][1], target.exact(points)[1][1], atol=2e-5)


@pytest.mark.parametrize("name", ["individual", "configural", "equal loadings", "correlated"])
def test_the_start_is_the_fit(name):
    fit = fitted(**MODELS[name])
    density = Density(fit, PRIORS)
    np.testing.assert_allclose(Position(density, density.start).levels.matrices, fit.matrices, atol=0.03)


def test_the_density_is_the_likelihood_times_the_documented_priors():
    density = Density(fitted(), PRIORS)
    sample, cluster = density.likelihood.sample, density.likelihood.cluster

    def natural(point):
        position = Position(density, point)
        return np.concatenate([position.means.value, np.sqrt(position.levels.variances.value), point[-5:]])

    def textbook(point):
        mean, between_sd, within_sd, factor_sd, direction = np.split(natural(point), [5, 10, 15, 17])
        length = np.linalg.norm(direction)
        shape = 5 * np.outer(direction, direction) / length**2
        between = factor_sd[0] ** 2 * shape + np.diag(between_sd**2)
        within = factor_sd[1] ** 2 * shape + np.diag(within_sd**2)
        covariance = np.kron(cluster[:, None] == cluster, between) + np.kron(np.eye(len(cluster)), within)
        seen = ~sample.missing.ravel()
        residuals = (sample.values - mean).ravel()[seen]
        return (
            stats.multivariate_normal.logpdf(residuals, cov=covariance[seen][:, seen])
            + stats.norm.logpdf(mean, scale=1.5).sum()
            + stats.t.logpdf(between_sd, 3, scale=0.2).sum()
            + stats.t.logpdf(within_sd, 3, scale=0.9).sum()
            + stats.t.logpdf(factor_sd, 3, scale=[0.4, 1.2]).sum()
            + stats.norm.logpdf(length, 1, density.slacks[0])
            + np.linalg.slogdet(jacobian(natural, point))[1]
        )

    gaps = [Position(density, point).value - textbook(point) for point in (near_start(density, k) for k in range(3))]
    assert np.ptp(gaps) < 1e-6


@quick
@given(st.integers(0, 1000), st.floats(1, 5))
def test_correlations_have_the_lkj_prior_in_each_block(seed, shape):
    block = np.array([0, 1, 0, 2, 0, 1, 0])
    pattern = CorrelationPattern((block[:, None] == block)[None], shape)
    gaps = []
    for point in np.random.default_rng(seed).normal(0, 0.7, (2, 7)):
        mapped = Correlations(point, pattern)
        change = jacobian(lambda each: Correlations(each, pattern).value[pattern.below], point)
        gaps.append(
            mapped.log_density - (shape - 1) * np.linalg.slogdet(mapped.value[0])[1] - np.linalg.slogdet(change)[1]
        )
        assert not mapped.value[0][block[:, None] != block].any()
        np.testing.assert_allclose(mapped.value[0].diagonal(), 1)
        np.testing.assert_allclose(pattern.coordinates(mapped.value), point, atol=1e-8)
    assert gaps[0] == pytest.approx(gaps[1], abs=1e-5)


@quick
@given(st.floats(1e-4, 2), st.floats(0.02, 1.4), st.floats(0.05, 3))
def test_a_standard_deviation_has_its_half_t_prior_on_any_scale(noise, width, prior):
    scale = VarianceScale(*np.array([[noise], [width], [prior]]))
    gaps = []
    for point in np.array([[-4.0], [0.0], [6.0]]):
        mapped = PositiveVariances(point, scale)
        slope = jacobian(lambda each: np.sqrt(PositiveVariances(each, scale).value), point).item()
        gaps.append(mapped.log_density - stats.t.logpdf(np.sqrt(mapped.value[0]), 3, scale=prior) - np.log(slope))
    assert np.ptp(gaps) < 1e-6
