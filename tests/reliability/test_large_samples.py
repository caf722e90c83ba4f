"""The shortcuts that large data take must give what the long way gives."""

import numpy as np
import pytest

import scalegauge as sg
from scalegauge.composite import estimation, influence
from scalegauge.composite.likelihoods import Likelihood

FRAME = sg.simulate.schools(1500, 8, loadings=np.linspace(0.5, 0.9, 6), missing=0.08, seed=2)


def coefficients(frame):
    return sg.reliability(frame, items="y*", cluster="school").tables["coefficients"].set_index("name")


def with_gaps_that_depend_on_answers():
    frame = FRAME.copy()
    frame.loc[frame["y1"] > 0.3, ["y2", "y3", "y4"]] = np.nan
    return frame


@pytest.mark.parametrize("frame", [FRAME, with_gaps_that_depend_on_answers()])
def test_estimates_and_errors_are_those_of_the_long_way(frame, monkeypatch):
    quick = coefficients(frame)
    monkeypatch.setattr(influence, "MANY_UNITS", np.inf)
    monkeypatch.setattr(estimation, "MANY_GAPS", np.inf)
    monkeypatch.setattr(Likelihood, "accuracy", 0)
    long = coefficients(frame)
    np.testing.assert_allclose(quick["estimate"], long["estimate"], atol=1e-5)
    np.testing.assert_allclose(quick["se"], long["se"], rtol=influence.SOLVED)
