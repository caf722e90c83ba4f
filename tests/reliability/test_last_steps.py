"""The steps that are taken without a check, against the full computation."""

import numpy as np
import pytest

import scalegauge as sg
from scalegauge.composite import uncertainty
from scalegauge.composite.analysis import Analysis
from scalegauge.composite.fitting import TOLERANCE, Point
from scalegauge.composite.influence import influence
from scalegauge.composite.layouts import Clusters
from scalegauge.composite.likelihoods.two_level import TwoLevel
from scalegauge.composite.models import Model
from scalegauge.composite.sample import Sample
from scalegauge.composite.uncertainty import Intervals


def analysed(seed, missing, noise=0.0):
    frame = sg.simulate.schools(
        200, (5, 25), loadings=[0.6, 0.7, 0.8, 0.9], residual_between=0.05, missing=missing, seed=seed
    )
    frame = frame.dropna(subset=["y1", "y2", "y3", "y4"], how="all")
    answers = np.exp(frame.filter(regex="^y").to_numpy() / 3)
    if noise:
        answers = answers.sum(axis=1, keepdims=True) + noise * answers
    layout = Clusters(np.unique(frame["school"], return_inverse=True)[1])
    return Analysis(TwoLevel(Sample.of(answers), layout), Model(2, 4), np.ones(4), Intervals())


@pytest.mark.parametrize("missing", [0, 0.1])
def test_a_foreseen_maximum_is_one(missing):
    fits = [fit for seed in range(6) for own in [analysed(seed, missing)] for fit in (own.saturated, own.fit)]
    foreseen = [fit.point for fit in fits if fit.point.evaluated is not fit.point]
    assert foreseen
    for point in foreseen:
        exact = Point(point.problem, point.parameters)
        step = exact.solve(exact.gradient, point.structure.lower - point.own)
        assert exact.gradient @ step < 10 * TOLERANCE
        assert point.value == pytest.approx(exact.value, abs=1e-6)


@pytest.mark.parametrize(("missing", "noise"), [(0, 0), (0.1, 0), (0, 0.5)])
def test_an_error_variance_has_the_dense_sandwichs_error_however_small_it_is(missing, noise):
    analysis = analysed(1, missing, noise)
    point = analysis.point.evaluated
    gradients = analysis.one_factor[0].composite(point).gradients()
    dense = point.scores(np.linalg.solve(point.information()[0], np.pad(gradients, ((0, 0), (4, 0))).T).T)
    ours, dense = (np.hstack([own, own[:, 2:] - own[:, :2]]) for own in (influence(point, gradients).by_unit, dense))
    np.testing.assert_allclose(np.linalg.norm(ours, axis=0), np.linalg.norm(dense, axis=0), rtol=0.01)


@pytest.mark.parametrize("seed", [1, 4])
def test_the_error_variance_of_a_few_occasions_has_the_dense_informations_error(seed, monkeypatch):
    calls = []
    monkeypatch.setattr(uncertainty, "influence", lambda *given: calls.append(given) or influence(*given))
    frame = sg.simulate.diary(150, 5, loadings=[0.4] * 3, occasion=0.3, missed=0, seed=seed)
    sg.reliability(frame, items="y*", cluster="person", time="day")
    point, gradients, *_ = calls[0]
    to_errors = np.hstack([-np.eye(3), np.eye(3)])
    of_errors = to_errors @ np.pad(gradients, ((0, 0), (3, 0)))
    dense = of_errors @ np.linalg.solve(point.information()[1], of_errors.T)
    ours = to_errors @ influence(point, gradients).model_vcov @ to_errors.T
    np.testing.assert_allclose(ours.diagonal(), dense.diagonal(), rtol=0.01)
