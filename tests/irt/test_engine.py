from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from irt_dense import category_probabilities, conditional_logliks, marginal_logliks, small_problem
from scipy import sparse

import scalegauge as sg
from scalegauge.data import load
from scalegauge.irt import categories, estimator, information, kernel, sheets, starts
from scalegauge.irt.families import FAMILIES
from scalegauge.irt.latent import independent
from scalegauge.irt.latent.independent import IndependentEvaluation as Evaluation
from scalegauge.irt.latent.independent import evaluate
from scalegauge.irt.likelihood import Sample
from scalegauge.irt.parameters import Parameters
from scalegauge.irt.scoring import likelihood_measures
from scalegauge.numerics import blocks
from scalegauge.numerics.constrained import constrained_inverse, constrained_solver
from scalegauge.numerics.matrices import gram
from scalegauge.responses.new_answers import units_under

NODES = np.linspace(-8, 8, 81)
MODELS = ["pcm", "gpcm", "grm"]
LAYOUTS = ["dense", "matrix", "sparse", "facets", "ratings"]


def allowed_direction(rng, parameters):
    direction, places = rng.normal(size=parameters.places.size), parameters.places
    direction[places.slopes] *= parameters.has_slopes
    direction[places.steps[0, 0]] = direction[places.steps[0, 1]] * (parameters.model == "grm")
    return direction


def moved(parameters, change):
    return parameters.with_vector(parameters.vector() + change)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("model", MODELS)
@settings(max_examples=3, deadline=None, derandomize=True)
@given(seed=st.integers(0, 10_000))
def test_value_gradient_and_person_scores_equal_the_textbook_likelihoods(model, layout, seed):
    rng, parameters, responses = small_problem(model, layout, seed)
    sample = Sample(responses, parameters)
    evaluation, direction = Evaluation(sample, parameters, NODES), allowed_direction(rng, parameters)
    above, below = (marginal_logliks(moved(parameters, h * direction), responses, NODES) for h in (1e-5, -1e-5))
    assert sample.chunks[0].is_dense == (layout in ("dense", "matrix"))
    assert evaluation.value == pytest.approx(responses.weights @ marginal_logliks(parameters, responses, NODES))
    assert evaluation.gradient @ direction == pytest.approx(responses.weights @ (above - below) / 2e-5, abs=1e-5)
    for n_directions in (1, 9):
        scores = evaluation.scores(np.tile(direction[:, None], n_directions))
        np.testing.assert_allclose(scores[:, -1], (above - below) / 2e-5, atol=1e-5)


@pytest.mark.parametrize("many", [None, "parameters", "levels"])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("model", MODELS)
def test_the_information_is_the_derivative_of_the_gradient(model, layout, many, monkeypatch):
    if many:
        monkeypatch.setattr(information, {"parameters": "MOST_DENSE", "levels": "FEW_EFFECTS"}[many], 0)
        monkeypatch.setattr(kernel, "DENSE_PATTERNS", 7)
        monkeypatch.setattr(kernel, "SPARSE_PATTERNS", 7)
    rng, parameters, responses = small_problem(model, layout)
    sample = Sample(responses, parameters)
    evaluation = Evaluation(sample, parameters, NODES)
    left, right = (allowed_direction(rng, parameters) for _ in range(2))
    above, below = (Evaluation(sample, moved(parameters, h * right), NODES).gradient for h in (1e-5, -1e-5))
    for accuracy, tolerance in ((1e-9, 1e-5), (5e-4, 5e-4)):
        observed = next(evaluation.information(accuracy, True))
        size = np.sqrt(abs(left @ observed @ left * right @ observed @ right))
        assert left @ observed @ right == pytest.approx(left @ (below - above) / 2e-5, abs=tolerance * size)


@pytest.mark.parametrize(("model", "sd"), [("pcm", 1), ("gpcm", 2.5), ("grm", 1)])
def test_degrees_that_share_a_product_keep_the_standard_errors(model, sd, monkeypatch):
    frame = sg.simulate.questionnaire(6000, 16, sd=sd, missing=0.25, seed=3)
    products, cross_product = [], information._cross_product
    monkeypatch.setattr(information, "_cross_product", lambda *given: products.append(1) or cross_product(*given))
    monkeypatch.setattr(estimator, "CHEAP", 0)
    merged, few = sg.calibrate(frame, items="q*", model=model).tables["steps"]["se"], len(products)
    monkeypatch.setattr(estimator, "CHEAP", np.inf)
    exact = sg.calibrate(frame, items="q*", model=model).tables["steps"]["se"]
    assert few < len(products) - few
    np.testing.assert_allclose(merged, exact, rtol=1e-4)


@pytest.mark.parametrize(("model", "n_categories"), [("pcm", 6), ("gpcm", 2), ("grm", 4)])
def test_a_list_a_matrix_and_interpolation_give_the_same_measures_and_fit(model, n_categories, monkeypatch):
    frame = sg.simulate.questionnaire(1200, 20, categories=n_categories, missing=0.3, seed=4)
    interpolated, start = [], sheets.Interpolated.__init__
    monkeypatch.setattr(sheets.Interpolated, "__init__", lambda *given: interpolated.append(start(*given)))
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 4_000)
    found = []
    for share, fewest in ((1, 0), (0.4, np.inf), (0.4, 0)):
        assert not interpolated
        monkeypatch.setattr(sheets, "MATRIX_SHARE", share)
        monkeypatch.setattr(sheets, "FEW_ANSWERS", fewest)
        found.append(sg.calibrate(frame, items="q*", model=model).tables)
    assert interpolated
    for tables in found[1:]:
        for name in ("persons", "items"):
            pd.testing.assert_frame_equal(tables[name], found[0][name], rtol=0, atol=1e-7)


def test_pooled_posteriors_give_the_exact_information_of_complete_answers():
    frame = sg.simulate.questionnaire(60, 7, sd=2, seed=5)
    calibration = sg.calibrate(frame, items="q*").calibration
    parameters, responses = calibration.parameters, units_under(calibration, load(frame)).responses
    evaluation, rng = Evaluation(Sample(responses, parameters), parameters, NODES), np.random.default_rng(1)
    assert information.pooled_information(evaluation, 1e-9) is not None
    direction = allowed_direction(rng, parameters)
    values = [marginal_logliks(moved(parameters, h * direction), responses, NODES).sum() for h in (-1e-4, 0, 1e-4)]
    observed = next(evaluation.information(1e-9, True))
    assert direction @ observed @ direction == pytest.approx(-np.diff(values, 2)[0] / 1e-8, rel=1e-5)


@pytest.mark.parametrize(("model", "sd"), [("pcm", 0), ("pcm", 0.2), ("pcm", 3), ("gpcm", 1), ("grm", 1)])
def test_a_first_climb_in_single_precision_ends_at_the_same_maximum(model, sd, monkeypatch):
    frame = sg.simulate.questionnaire(2500, 14, sd=sd, missing=0.4, seed=6)
    kinds, normalised = [], independent.normalised
    monkeypatch.setattr(independent, "normalised", lambda logs, kind: kinds.append(kind) or normalised(logs, kind))
    quick = sg.calibrate(frame, items="q*", model=model).tables["steps"]
    assert (kinds[0], kinds[-1]) == (np.float32, np.float64)
    monkeypatch.setattr(starts, "MOST_SINGLE", 0)
    exact = sg.calibrate(frame, items="q*", model=model).tables["steps"]
    assert (np.abs(quick["estimate"] - exact["estimate"]) < 1e-3 * exact["se"]).all()
    np.testing.assert_allclose(quick["se"], exact["se"], rtol=1e-4)


def test_errors_hold_where_the_persons_hardly_differ(monkeypatch):
    frame = sg.simulate.questionnaire(12_000, 6, sd=0.15, categories=3, missing=0.1, seed=1)
    frame["x"], errors = np.random.default_rng(0).integers(2, size=len(frame)), []
    for cheap in (0, np.inf):
        monkeypatch.setattr(estimator, "CHEAP", cheap)
        errors.append(sg.calibrate(frame, items="q*", covariates="x").calibration.errors)
    np.testing.assert_allclose(*errors, rtol=1e-4)


@pytest.mark.parametrize("seed", [2, 3, 4])
def test_a_covariate_may_explain_all_of_the_trait(seed):
    frame = sg.simulate.questionnaire(200, 6, sd=1.5, seed=seed)
    found = sg.calibrate(frame, items="q*", covariates="true_measure").tables["regression"].iloc[0]
    assert found["estimate"] == pytest.approx(1, abs=3 * found["se"])
    assert 0.04 < found["se"] < 0.08


@pytest.mark.parametrize("shift", [-3, 0.1, 3])
def test_an_evaluation_does_not_depend_on_where_the_last_posteriors_lay(shift):
    _, parameters, responses = small_problem("gpcm", "matrix")
    narrow, used = replace(parameters, sd=0.25), Sample(responses, parameters)
    Evaluation(used, replace(narrow, mean=narrow.mean + shift), NODES)
    assert np.ptp(used.chunks[0].span) < 6
    found = Evaluation(used, narrow, NODES)
    assert found.value == pytest.approx(responses.weights @ marginal_logliks(narrow, responses, NODES), abs=1e-9)


@pytest.mark.parametrize("layout", ["matrix", "facets"])
@pytest.mark.parametrize("model", MODELS)
def test_measures_maximise_the_likelihood_and_warms_weighted_one(model, layout):
    _, parameters, responses = small_problem(model, layout)
    thetas = np.linspace(-12, 12, 24_001)
    logliks, information_curves = conditional_logliks(parameters, responses, thetas), np.zeros((25, len(thetas)))
    corrections = np.zeros_like(information_curves)
    for person, cell in zip(responses.person, responses.cell, strict=True):
        location = thetas - responses.cells.shifts(parameters.effects)[cell]
        chances = category_probabilities(parameters, responses.cells.item[cell], location) + 1e-200
        rates = np.gradient(chances, thetas, axis=1)
        information_curves[person] += (rates**2 / chances).sum(axis=0)
        corrections[person] += (rates * np.gradient(rates, thetas, axis=1) / chances).sum(axis=0)
    ml, wle = likelihood_measures(parameters, responses), likelihood_measures(parameters, responses, warm=True)
    best, inner = logliks.argmax(axis=1), ml.extreme == 0
    np.testing.assert_array_equal(inner, np.abs(thetas[best]) < 11)
    np.testing.assert_allclose(ml.estimate[inner], thetas[best][inner], atol=1e-3)
    np.testing.assert_allclose(ml.se[inner], information_curves[np.arange(25), best][inner] ** -0.5, rtol=1e-3)
    equations = np.gradient(logliks, thetas, axis=1) + corrections / (2 * information_curves)
    np.testing.assert_allclose(
        [np.interp(at, thetas, own) for at, own in zip(wle.estimate, equations, strict=True)], 0, atol=1e-4
    )


def test_probabilities_do_not_overflow_with_many_categories():
    parameters = Parameters(FAMILIES["pcm"], np.ones((1, 101), bool), np.linspace(-9, 9, 100)[None], np.ones(1))
    thetas = np.array([[-30.0, 0.5, 30]])
    found = categories.probabilities(parameters, np.zeros((1, 1), int), thetas)[:, 0]
    np.testing.assert_allclose(found, category_probabilities(parameters, 0, thetas[0]), atol=1e-12)


@pytest.mark.parametrize("model", MODELS)
def test_the_expected_total_and_its_jacobian(model):
    rng, parameters, _ = small_problem(model, "dense")
    items, thetas, direction = np.array([0, 1, 3]), np.array([-1.0, 0.7]), allowed_direction(rng, parameters)

    def total(at):
        return sum(np.arange(at.tops[item] + 1) @ category_probabilities(at, item, thetas) for item in items)

    expected, jacobian = categories.expected_total(parameters, items, thetas)
    slopes = (total(moved(parameters, 1e-5 * direction)) - total(moved(parameters, -1e-5 * direction))) / 2e-5
    np.testing.assert_allclose([expected, jacobian @ direction], [total(parameters), slopes], atol=1e-6)


def test_plausible_values_have_the_posteriors_mean_and_variance():
    _, parameters, responses = small_problem("pcm", "dense")
    evaluation = evaluate(parameters, replace(responses, weights=None))
    draws, pattern = evaluation.draws(20_000, np.random.default_rng(1)), evaluation.sample.patterns.of_person
    np.testing.assert_allclose(draws.mean(axis=1), evaluation.means[pattern], atol=0.025)
    np.testing.assert_allclose(draws.var(axis=1), evaluation.variances[pattern], rtol=0.04)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_constraints_act_as_a_smaller_set_of_parameters(form):
    rng = np.random.default_rng(3)
    design, constraints, gradient = rng.normal(size=(40, 8)), rng.normal(size=(2, 8)), rng.normal(size=8)
    design[:, 0] = design[:, 1]
    singular, basis = design.T @ design, np.linalg.svd(constraints)[2][2:].T
    covariance = basis @ np.linalg.inv(basis.T @ singular @ basis) @ basis.T
    np.testing.assert_allclose(constrained_inverse(form(singular), constraints), covariance, atol=1e-9)
    np.testing.assert_allclose(
        constrained_solver(form(singular), constraints)(gradient), covariance @ gradient, atol=1e-5
    )
    assert constrained_inverse(form(singular), constraints[:0]) is None


def test_a_constant_covariate_is_refused_by_name():
    with pytest.raises(sg.InputError, match="covariate 'x' is the same for everybody"):
        sg.calibrate(sg.simulate.questionnaire(50, 4).assign(x=0.1), items="q*", covariates="x")


@pytest.mark.parametrize("seed", range(6))
def test_persons_who_do_not_differ_give_at_least_the_likelihood_of_independent_items(seed):
    answers = sg.simulate.questionnaire(60, 3, sd=0, seed=seed).filter(regex="^q")
    counts = [answers[item].value_counts() for item in answers]
    summary = sg.calibrate(answers, items="q*").tables["summary"].set_index("name")["value"]
    assert summary["loglik"] > sum(own @ np.log(own / 60) for own in counts) - 1e-4


def test_an_item_that_jumps_over_unused_categories_gets_a_grid_that_resolves_it():
    rows = [[1, 1, 1, 1]] * 9 + [[3, 11, 4, 4]] * 4 + [[1, 1, 2, 1], [1, 2, 1, 2]]
    frame = pd.DataFrame(rows, columns=list("abcd"))
    calibration = sg.calibrate(frame, items=list("abcd"), missing_codes="none").calibration
    fitted = calibration.parameters
    sample = Sample(units_under(calibration, load(frame)).responses, fitted)
    assert np.abs(Evaluation(sample, fitted, np.linspace(-100, 100, 20_001)).gradient).max() < 2e-3


@pytest.mark.parametrize("is_blocked", [True, False])
def test_the_sparse_cross_product_is_the_dense_one(is_blocked):
    rng = np.random.default_rng(1)
    used = np.eye(12)[rng.integers(12, size=300)].repeat(5, axis=1) if is_blocked else rng.random((300, 60)) < 0.02
    matrix = rng.normal(size=(300, 60)) * used
    np.testing.assert_allclose(gram(sparse.csr_array(matrix)).toarray(), matrix.T @ matrix, atol=1e-12)


@pytest.mark.parametrize("model", ["pcm", "grm"])
def test_the_short_cuts_for_large_samples_change_nothing(model, monkeypatch):
    frame = sg.simulate.questionnaire(900, 12, missing=0.3, graded=model == "grm").assign(
        w=lambda own: 1 + own.index % 3
    )
    plain = sg.calibrate(frame, items="q*", model=model, weights="w").tables
    for name in ("starts.PILOT_PATTERNS", "starts.PILOT_ANSWERS", "responses.MANY_PATTERNS"):
        monkeypatch.setattr(f"scalegauge.irt.{name}", 30)
    quick = sg.calibrate(frame, items="q*", model=model, weights="w").tables
    for name in ("coefficients", "items", "persons"):
        pd.testing.assert_frame_equal(quick[name], plain[name], atol=2e-3)
