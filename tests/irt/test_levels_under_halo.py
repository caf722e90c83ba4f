"""Essays in schools, marked by raters whose impressions colour all criteria."""

import numpy as np
import pandas as pd
import pytest

import scalegauge as sg


def test_the_two_levels_leave_out_the_impressions():
    rng, school, essay = np.random.default_rng(0), np.arange(1500) // 10, np.arange(3000) // 2
    between, within = rng.normal(0, 0.4, 150), rng.normal(0, 0.7, 1500)
    rated = 1.5 * ((between[school] + within)[essay] + rng.normal(0, 0.8, 3000))
    marks = np.digitize(rated[:, None] + rng.logistic(size=(3000, 6)), [-2, 0, 2])
    frame = pd.DataFrame(marks).add_prefix("c").assign(essay=essay, rater=np.arange(3000) % 7, school=school[essay])
    tables = sg.calibrate(frame, items="c*", person="essay", facets="rater", cluster="school").tables
    found, summary, persons = (
        tables["coefficients"].set_index("name"),
        tables["summary"].set_index("name"),
        tables["persons"],
    )
    actual = np.corrcoef(persons["within_estimate"], within)[0, 1] ** 2
    for name, truth in (("marginal_within", actual), ("icc_latent", between.var() / (between.var() + within.var()))):
        assert found["estimate"][name] == pytest.approx(truth, abs=0.05)
        assert found["lower"][name] < truth < found["upper"][name] < found["lower"][name] + 0.2
    parts = summary["value"][["variance_between", "variance_within"]].astype(float)
    assert parts.sum() == pytest.approx(summary["value"]["variance_persons"])
    assert parts.iloc[0] / parts.sum() == pytest.approx(found["estimate"]["icc_latent"])
    unexplained = (persons["within_se"] ** 2).mean() / parts.iloc[1]
    assert unexplained == pytest.approx(1 - actual, abs=0.05)
    assert persons["within_estimate"].var() / parts.iloc[1] == pytest.approx(1 - unexplained, abs=0.01)
