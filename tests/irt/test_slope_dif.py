"""DIF in slope, against a two-group likelihood that is written out here; and the size of DIF."""

import numpy as np
import pandas as pd
import pytest
from calibration_tools import says
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import log_softmax, logsumexp
from scipy.stats import norm

import scalegauge as sg
from scalegauge.irt.diagnostics import interactions

NODES = np.linspace(-5, 5, 25)


def two_groups(n, *slopes, **options):
    halves = [
        sg.simulate.questionnaire(n, len(own), slopes=own, seed=seed, **options) for seed, own in enumerate(slopes)
    ]
    return pd.concat([half.assign(group=name) for half, name in zip(halves, "ab", strict=True)], ignore_index=True)


def test_the_estimate_is_that_of_the_two_group_likelihood_and_z_is_that_of_the_likelihood_ratio():
    frame = two_groups(1500, [1, 1, 1, 1], [1, 0.6, 1, 1], categories=3)
    counts = frame.assign(group=frame["group"] == "b").value_counts(["group", "q1", "q2", "q3", "q4"])
    group, *scores = np.array(counts.index.tolist()).T

    def deviance(vector):
        """Each item's slope and two steps; group b's mean and log SD; what it adds to the steps and slope of q2."""
        items = np.array([vector[:12].reshape(4, 3)] * 2)
        items[1, 1] += np.append(vector[16:] if len(vector) > 16 else 0, vector[14:16])
        thetas = np.array([NODES, vector[12] + np.exp(vector[13]) * NODES])
        logits = (items[..., 0, None, None] * thetas[:, None, None] - items[..., 1:, None]).cumsum(axis=2)
        logs = log_softmax(np.pad(logits, ((0, 0), (0, 0), (1, 0), (0, 0))), axis=2)
        total = sum(logs[group, item, own - 1] for item, own in enumerate(scores))
        return -2 * counts.to_numpy() @ logsumexp(total + norm.logpdf(NODES), axis=1)

    tied = minimize(deviance, np.r_[[1, -1, 1] * 4, np.zeros(4)], tol=1e-2)
    free = minimize(deviance, np.append(tied.x, 0), tol=1e-2)
    result = sg.calibrate(frame, items="q*", model="gpcm", dif="group")
    row = result.tables["dif"].set_index("item").loc["q2"]
    steps = 1e-3 * np.eye(17)
    hessian = [
        [sum(s * t * deviance(free.x + s * a + t * b) for s in (1, -1) for t in (1, -1)) for a in steps] for b in steps
    ]
    assert row["slope"] / row["slope_se"] == pytest.approx(
        free.x[16] / np.sqrt(8e-6 * np.linalg.inv(hessian)[16, 16]), rel=0.01
    )
    assert row["slope"] == pytest.approx(free.x[16], rel=0.01)
    assert -row["slope_z"] == pytest.approx(np.sqrt(tied.fun - free.fun), rel=0.005)
    assert says(result, "'q2'", "lower for group=b")


@pytest.mark.parametrize("model", ["pcm", "rsm", "grm"])
def test_a_weaker_slope_is_found_and_one_that_is_weak_everywhere_is_no_dif(model):
    frame = two_groups(1200, [1, 1, 0.4, 1, 1, 1], [1, 0.4, 0.4, 1, 1, 1], steps=[[-1, 1]] * 6, graded=model == "grm")
    table = sg.calibrate(frame, items="q*", model=model, dif="group").tables["dif"]
    assert table.query("flagged")[["item", "kind"]].to_numpy().tolist() == [["q2", "slope"]]
    assert table["slope_p_holm"][1] == pytest.approx(12 * table["slope_p"][1])
    assert table["slope_log_odds"][1] < -0.43


def test_the_size_reads_the_same_in_every_model():
    frame = sg.simulate.questionnaire(4000, 6, categories=5, dif={"q3": 0.4})
    rows = [
        sg.calibrate(frame, items="q*", model=own, dif="group").tables["dif"].iloc[2] for own in ("pcm", "gpcm", "grm")
    ]
    assert_allclose([row["log_odds"] for row in rows], rows[2]["log_odds"], rtol=0.08)
    assert {row["size"] for row in rows} == {"moderate"}
    binary = sg.calibrate(sg.simulate.questionnaire(500, 6, categories=2), items="q*", dif="group").tables["dif"]
    assert_allclose(binary["log_odds"], binary["estimate"])


@pytest.mark.parametrize(
    ("log_odds", "se", "is_significant", "size"),
    [
        (0.42, 0.01, True, 0),
        (-0.44, 0.01, True, 1),
        (0.63, 0.01, True, 1),
        (0.65, 0.13, True, 2),
        (0.65, 0.14, True, 1),
        (2, 1, False, 0),
    ],
)
def test_the_sizes_are_etss_classes(log_odds, se, is_significant, size):
    tests = interactions.Tests(*np.c_[[2 * log_odds, 2 * se, np.nan, np.nan, log_odds, 0]])
    assert tests.sizes(np.array([is_significant]), np.inf) == size


def test_unequal_slopes_and_unequal_groups_make_no_dif_in_the_rasch_model():
    frame = sg.simulate.questionnaire(3000, 6, slopes=np.linspace(0.5, 1.5, 6), group_gap=1, dif={"q3": 0.5})
    table = sg.calibrate(frame, items="q*", dif="group").tables["dif"]
    free = sg.calibrate(frame, items="q*", dif="group", model="gpcm").tables["dif"]
    assert table.query("flagged")[["item", "kind"]].to_numpy().tolist() == [["q3", "uniform"]]
    assert_allclose(table[["z", "slope_z"]], free[["z", "slope_z"]], atol=0.07)
    assert_allclose(table["log_odds"], free["log_odds"], atol=0.01)
