"""Checks, residual covariances, weights and the bootstrap at three levels, against the dense likelihood."""

import numpy as np
import pandas as pd
import pytest
from nested_dense import three_level_loglik
from scipy.optimize import minimize

import scalegauge as sg

ITEMS = ["y1", "y2", "y3", "y4"]
LARGE = {"person": 3, "occasion": 2, "residual_person": 0.5, "residual_occasion": 0.5, "loadings": (0.6, 0.7, 0.8, 0.7)}
KEYS = {"crossed": {"cluster": "person", "time": "day"}, "nested": {"cluster": ["person", "day"]}}


def simulated(layout, n_persons, **options):
    shape = (n_persons, 8) if layout == "crossed" else (n_persons, 3, 3)
    return sg.simulate.diary(*shape, nested=layout == "nested", **options)


def codes_of(frame, layout):
    return [frame.groupby(keys).ngroup().to_numpy() for keys in ("person", ["person", "day"][layout == "crossed" :])]


def highest(frame, layout, matrices_of, start):
    """The dense likelihood's maximum and the matrices there, by SciPy. The means are profiled out."""
    answers, codes = frame[ITEMS].to_numpy(), codes_of(frame, layout)

    def objective(own):
        value, gradient = three_level_loglik(answers, codes, matrices_of(own))
        changes = (matrices_of(own + step) - matrices_of(own - step) for step in 1e-6 * np.eye(len(own)))
        return -value, np.array([-np.vdot(gradient, change) / 2e-6 for change in changes])

    found = minimize(objective, start, jac=True, method="BFGS", options={"gtol": 1e-4})
    return -found.fun, matrices_of(found.x), found.x


@pytest.mark.parametrize("layout", KEYS)
def test_alpha_and_the_test_of_fit_are_those_of_the_dense_saturated_maximum(layout):
    frame = simulated(layout, 9, missing=0.05, seed=3, **LARGE)
    tables = sg.reliability(frame, items=ITEMS, checks=True, **KEYS[layout]).tables
    rows, columns = np.tril_indices(4)

    def saturated(own):
        roots = np.zeros((3, 4, 4))
        roots[:, rows, columns] = own.reshape(3, -1)
        return roots @ roots.swapaxes(1, 2)

    ceiling, free, _ = highest(frame, layout, saturated, np.tile(0.3 + 0.4 * (rows == columns), 3))
    loglik = tables["summary"].set_index("name")["value"]["loglik"]
    assert tables["fit"]["chi_square"][0] == pytest.approx(2 * (ceiling - loglik), abs=0.01)
    within = free[1:].sum(axis=0) if layout == "crossed" else free[2]
    alpha = tables["coefficients"].set_index("name")["estimate"]["alpha_w"]
    assert alpha == pytest.approx(4 / 3 * (1 - within.trace() / within.sum()), abs=2e-3)
    np.testing.assert_allclose(tables["items"]["icc"], free[0].diagonal() / free.sum(axis=0).diagonal(), atol=3e-3)


@pytest.mark.parametrize("layout", KEYS)
def test_a_residual_covariance_lies_at_every_level(layout):
    frame = simulated(layout, 14, seed=3, **LARGE)
    tables = sg.reliability(frame, items=ITEMS, correlated="y1,y2", unbounded=True, **KEYS[layout]).tables
    pair = np.zeros((4, 4))
    pair[0, 1] = pair[1, 0] = 1

    def model(own):
        factor = np.append(own[4:6], 1)[:, None, None] * np.outer(own[:4], own[:4])
        return factor + own[6:18].reshape(3, 4, 1) * np.eye(4) + own[18:, None, None] * pair

    loglik, matrices, own = highest(frame, layout, model, np.r_[[0.7] * 4, 3, 2, [0.5] * 12, [0] * 3])
    assert tables["summary"].set_index("name")["value"]["loglik"] == pytest.approx(loglik, abs=1e-3)
    np.testing.assert_allclose(tables["variances"]["total"], matrices.sum(axis=(1, 2)), rtol=2e-3)
    np.testing.assert_allclose(tables["variances"]["true"], np.append(own[4:6], 1) * own[:4].sum() ** 2, rtol=5e-3)


def test_a_weight_of_two_is_a_doubled_outer_cluster():
    frame = simulated("nested", 40, missing=0.05, **LARGE)
    twice = frame["person"] % 3 == 0
    doubled = pd.concat([frame, frame[twice].assign(person=lambda rows: -rows["person"])])
    weighted, expected = (
        sg.reliability(own, items=ITEMS, weights=weights, **KEYS["nested"]).tables["coefficients"]
        for own, weights in ((frame.assign(w=5 + 5 * twice), "w"), (doubled, None))
    )
    is_plain = ~weighted["name"].str.endswith("_adj")  # which depends on the number of clusters
    np.testing.assert_allclose(weighted["estimate"][is_plain], expected["estimate"][is_plain], atol=1e-3)


@pytest.mark.parametrize("layout", KEYS)
def test_weights_undo_the_oversampling_of_extreme_persons(layout):
    frame = simulated(layout, 3000, true_scores=True, autocorrelation=0.3 * (layout == "crossed"))
    chance = np.where(frame["true_person"].abs() > 2.5, 1, 0.25)
    sample = frame.assign(w=1 / chance)[np.random.default_rng(1).random(3001)[frame["person"]] < chance]
    whole, weighted, plain = (
        sg.reliability(own, items=ITEMS, weights=weights, **KEYS[layout]).tables["coefficients"].set_index("name")
        for own, weights in ((frame, None), (sample, "w"), (sample, None))
    )
    assert ((weighted["estimate"] - whole["estimate"]).abs() < 2.5 * weighted["se"]).all()
    assert plain["estimate"]["omega_b"] > whole["upper"]["omega_b"] + 0.03


@pytest.mark.parametrize("layout", KEYS)
def test_the_bootstrap_agrees_with_the_sandwich(layout):
    frame = simulated(layout, 70, loadings=(0.4, 0.5, 0.6), occasion=0.6, residual_occasion=0.05)
    default, resampled = (
        sg.reliability(frame, items="y*", interval=each, replicates=100, **KEYS[layout]).tables["coefficients"]
        for each in ("monte-carlo", "bootstrap")
    )
    np.testing.assert_allclose(resampled["estimate"], default["estimate"])
    np.testing.assert_allclose(resampled["se"], default["se"], rtol=0.35)
    assert default["estimate"].between(resampled["lower"], resampled["upper"]).all()


def test_few_occasions_do_not_inflate_the_robust_test():
    frame = sg.simulate.diary(80, 10, loadings=np.linspace(0.6, 0.9, 6), occasion=0.1, residual_occasion=0.01, seed=1)
    fit = sg.reliability(frame, items="y*", checks=True, **KEYS["crossed"]).tables["fit"].iloc[0]
    assert (fit["scaling"], fit["robust_chi_square"]) == (1, fit["chi_square"])
