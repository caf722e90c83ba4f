"""The fits that need more than scoring steps from the first start."""

import numpy as np
import pytest
from ordinal_tools import dwls
from result_tools import exactly, exactly_nested, one_factor, slopes, summary
from scipy import optimize

import scalegauge as sg
from scalegauge.composite import estimation, fitting
from scalegauge.composite.analysis import Analysis
from scalegauge.composite.layouts import Clusters, Layout
from scalegauge.composite.likelihoods.contrasts import Wishart
from scalegauge.composite.likelihoods.least_squares import Pairwise
from scalegauge.composite.likelihoods.one_level import OneLevel
from scalegauge.composite.likelihoods.two_level import TwoLevel
from scalegauge.composite.models import Model, saturated, structure_of
from scalegauge.composite.sample import Sample
from scalegauge.composite.uncertainty import Intervals

LOADINGS = np.array([0.5, 0.6, 0.7, 0.8])
WITHIN = one_factor(LOADINGS, 1 - LOADINGS**2)


@pytest.mark.parametrize("n", [150, 600])
def test_of_two_maxima_the_higher_is_found(n):
    """The first principal axis is that of six weak items, and the best factor that of three strong ones."""
    covariance = one_factor(np.repeat([0.62, 0], [6, 3]), 0) + one_factor(np.repeat([0, 0.88], [6, 3]), 0)
    np.fill_diagonal(covariance, 1)
    result = sg.reliability(exactly(covariance, n), items="y*")
    highest = -n / 2 * (9 * np.log(2 * np.pi) + np.linalg.slogdet(covariance[6:, 6:])[1] + 9)
    assert summary(result)["loglik"] == pytest.approx(highest, abs=1e-3)


@pytest.mark.parametrize(
    "structure", [saturated(2, 4), structure_of(Model(2, 4, "within"))], ids=["saturated", "within"]
)
def test_newtons_method_on_roots_finds_the_semidefinite_maximum(structure, monkeypatch):
    frame = exactly_nested(one_factor(LOADINGS / 2, np.array([0.1, 0.1, -0.06, -0.06])), WITHIN, 30, 5)
    sample = Sample.of(frame.iloc[:, :4].to_numpy())
    problem = fitting.Problem(TwoLevel(sample, Clusters(frame["school"].to_numpy())), structure, semidefinite=True)
    start = np.append(
        np.zeros(4), np.where(structure.modelled, 0.6, structure.pack(np.array([np.eye(4) / 5, np.eye(4)])))
    )
    by_scoring, maximise = fitting.climb(problem, start), fitting.maximise

    def impatient(*given, **options):
        return maximise(*given, **options | ({"max_iterations": 2} if "project" in options else {}))

    monkeypatch.setattr(fitting, "maximise", impatient)
    found = fitting.climb(problem, start)
    assert found.converged and found.iterations > 2
    assert np.linalg.eigvalsh(found.point.matrices[0])[0] == pytest.approx(0, abs=1e-6)
    np.testing.assert_allclose(found.point.matrices, by_scoring.point.matrices, atol=1e-3)


def test_the_stand_in_is_the_likelihood_of_balanced_clusters():
    frame = exactly_nested(one_factor(LOADINGS / 2, 0.1), WITHIN, 30, 5)
    values, layout = frame.iloc[:, :4].to_numpy(), Clusters(frame["school"].to_numpy())
    likelihood, best = (
        TwoLevel(Sample(values, values > 99, np.zeros(4), np.ones(4)), layout),
        np.array([one_factor(LOADINGS / 2, 0.1), WITHIN]),
    )
    anova = layout.anova(np.ones(2))
    anova.df[0] += 1
    stand_in, other = Wishart(anova, best), best + 0.2 * np.eye(4)
    rises = [own(np.zeros(4), other).value - own(np.zeros(4), best).value for own in (stand_in, likelihood)]
    assert rises[0] == pytest.approx(rises[1])
    np.testing.assert_allclose(
        stand_in(np.zeros(4), other).gradient, likelihood(np.zeros(4), other).gradient, atol=1e-9
    )


def test_pairwise_covariances_move_with_a_rows_weight_as_its_influence_says():
    rng = np.random.default_rng(1)
    answers, change = rng.normal(size=(8, 3)), np.array([[[[1, 2, 0], [2, 0, 1], [0, 1, 3.0]]]])
    likelihood = Pairwise(Sample.of(answers), Layout(8, rng.uniform(1, 2, 8)))
    expected = slopes(lambda counts: np.vdot(likelihood.reweighted(counts).targets, change), np.ones(8)) * 8
    np.testing.assert_allclose(likelihood.by_unit(change, np.empty(0))[:, 0], expected, atol=1e-7)
    np.testing.assert_allclose(likelihood.item_means(np.empty(0)), np.average(answers, 0, likelihood.row_weights))


def test_a_weighted_two_level_likelihood_has_the_maximum_of_its_scaled_weights():
    frame = sg.simulate.schools(25, 4, icc=0.4, seed=2).assign(w=lambda own: 1.0 + own.index % 3 + own["school"] % 4)
    weights, values = (frame[name].to_numpy().reshape(25, 4) for name in ("w", "y1"))
    outer, inner = (
        weights.mean(axis=1) / weights.mean(),
        weights * (weights.sum(axis=1) / (weights**2).sum(axis=1))[:, None],
    )
    sizes, means = inner.sum(axis=1), np.average(values, 1, inner)
    squares = (inner * (values - means[:, None]) ** 2).sum(axis=1)

    def deviance(at):
        of_means = np.exp(at[1]) + np.exp(at[2]) / sizes
        return outer @ (
            (sizes - 1) * at[2] + squares / np.exp(at[2]) + np.log(of_means) + (means - at[0]) ** 2 / of_means
        )

    _, between, within = np.exp(optimize.minimize(deviance, np.zeros(3)).x)
    result = sg.reliability(frame, items="y1", cluster="school", weights="w")
    assert summary(result)["sd"] ** 2 == pytest.approx(between + within, rel=1e-4)
    assert summary(result)["harmonic_n"] == pytest.approx(4)


def test_a_level_without_any_variance_has_one_spare_root():
    frame = exactly_nested(-0.1 * WITHIN, WITHIN, 30, 5)
    likelihood, structure = (
        TwoLevel(Sample.of(frame.iloc[:, :4].to_numpy()), Clusters(frame["school"].to_numpy())),
        saturated(2, 4),
    )
    matrices = np.array([0 * WITHIN, WITHIN])
    point = fitting.Point(fitting.Problem(likelihood, structure), np.append(np.zeros(4), structure.pack(matrices)))
    rooted = fitting.Point(*fitting._as_roots(point))
    assert rooted.structure.n_factors == 1
    np.testing.assert_allclose(rooted.matrices, matrices, atol=2e-6)


def test_each_item_is_standardised_by_the_answers_that_it_has():
    answers = np.array([[1, 5], [2, np.nan], [6, 7], [3, np.nan]])
    sample = Sample.of(answers)
    np.testing.assert_allclose([sample.centre, sample.scale], [np.nanmean(answers, axis=0), np.nanstd(answers, axis=0)])


@pytest.mark.parametrize(("n", "ordinal", "is_used"), [(200, False, False), (201, False, True), (201, True, False)])
def test_a_stand_in_screens_the_starts_only_for_many_rows_under_maximum_likelihood(n, ordinal, is_used, monkeypatch):
    frame, made = sg.simulate.ordered(n, 1).iloc[:, 1:], []
    sample, layout = Sample.of(frame.to_numpy(float)), Layout(n)
    monkeypatch.setattr(estimation, "Wishart", lambda *given: made.append(given) or Wishart(*given))
    Analysis(dwls(frame) if ordinal else OneLevel(sample, layout), Model(1, 4), np.ones(4), Intervals())
    assert bool(made) == is_used
