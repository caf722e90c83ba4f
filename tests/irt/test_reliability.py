"""The quoted reliability and the intervals, against plain integration and against refitting with moved weights."""

import numpy as np
import pytest
from calibration_tools import NODES, RATED, column, jackknifed, log_likelihoods, summary
from numpy.testing import assert_allclose
from scipy.special import softmax
from scipy.stats import t

import scalegauge as sg

FLOOR = sg.simulate.questionnaire(4000, steps=[[2, 2.5, 3]] * 6, sd=1.5)


@pytest.mark.parametrize("measure", ["ml", "wle", "eap"])
def test_the_headline_is_the_squared_correlation_of_the_saved_measures_with_the_trait(measure):
    result, items = sg.calibrate(FLOOR, items="q*", measure=measure), [f"q{number}" for number in range(1, 7)]
    nodes, measures, headline = 1.5 * NODES, column(result, "persons"), result.tables["headline"].iloc[0]
    logs = log_likelihoods(result, FLOOR, items, nodes).sum(axis=1) - nodes**2 / 2 / summary(result)["variance"]
    means, squares = np.array([nodes, nodes**2]) @ softmax(logs, axis=1).T
    explained = means.var(ddof=1) / (means.var(ddof=1) + np.mean(squares - means**2))
    assert headline[["score", "name"]].tolist() == ["measure", "squared_correlation"]
    assert headline["estimate"] == pytest.approx(explained * np.corrcoef(measures, means)[0, 1] ** 2, abs=1e-5)
    assert headline["estimate"] == pytest.approx(np.corrcoef(measures, FLOOR["true_measure"])[0, 1] ** 2, abs=0.02)
    assert next(iter(result.tables)) == "headline"


@pytest.mark.parametrize(
    ("frame", "options"),
    [
        (sg.simulate.questionnaire(40, steps=[[0.5, 1.5]] * 4, sd=1.5), {"items": "q*", "covariates": "group"}),
        (sg.simulate.questionnaire(60, 4, categories=3, sd=1.5, seed=3), {"items": "q*", "model": "gpcm"}),
        (sg.simulate.raters(30, 3, n_items=2, categories=3), RATED),
    ],
)
def test_the_errors_are_those_of_the_persons_influences(frame, options):
    frame = frame.assign(psu=frame["person"] % 10)
    table = sg.calibrate(frame, psu="psu", **options).tables["coefficients"]
    assert_allclose(table["se"], jackknifed(frame, "coefficients", **options), rtol=0.02)
    first = table.iloc[0]
    factor = np.exp(t.ppf(0.975, 9) * first["se"] / (1 - first["estimate"]))
    assert_allclose(1 - first[["lower", "upper"]].astype(float), (1 - first["estimate"]) * factor ** np.array([1, -1]))


def test_copies_in_one_psu_do_not_narrow_the_intervals():
    frame = sg.simulate.questionnaire(300, 5)
    once = column(sg.calibrate(frame, items="q*"), "coefficients", "se")
    thrice = sg.calibrate(frame.loc[frame.index.repeat(3)], items="q*", psu="person")
    assert_allclose(column(thrice, "coefficients", "se"), once, rtol=0.02)


def test_the_errors_of_both_levels_are_near_those_of_the_clusters_influences():
    frame, options = sg.simulate.classrooms(12, (12, 12), n_items=6, between=0.7), {"items": "q*", "cluster": "school"}
    headline = sg.calibrate(frame, **options).tables["headline"]
    errors = jackknifed(frame, "headline", "school", **options)
    assert headline["score"].tolist() == ["measure", "cluster_mean", "centred"]
    assert_allclose(headline["se"], errors, rtol=0.1)
