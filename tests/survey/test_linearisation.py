"""The sparse linearisation against numerical derivatives and the dense sandwich."""

import numpy as np
import pytest

from scalegauge.inference.sandwich import sampling
from scalegauge.survey import estimates, linearise
from scalegauge.survey.design import Design, Domains
from scalegauge.survey.linearise import Linearisation
from scalegauge.survey.observed import Statistic, estimate_observed
from scalegauge.survey.raking import Margin
from scalegauge.survey.weighting import Adjustments, adjust

UNITS = 90
rng = np.random.default_rng(0)
BASE, Y = rng.lognormal(1, 0.7, UNITS), rng.normal(5, 2, UNITS)
RESPONDED = rng.random(UNITS) < 0.75
CELLS, GROUPS = Domains(rng.integers(0, 3, UNITS), 3), Domains(rng.integers(0, 4, UNITS), 3)
CODES, SHARES = [rng.integers(0, 2, UNITS), rng.integers(0, 3, UNITS)], [np.array([0.4, 0.6]), np.ones(3) / 3]
LAYOUT = sampling(UNITS, np.arange(UNITS) % 3, np.arange(UNITS) // 9)
STATISTICS = [Statistic(kind, kind, Y) for kind in ("mean", "sd", "total")]


def margins(total):
    return [Margin("x", list("abc"[: len(own)]), codes, total * own) for codes, own in zip(CODES, SHARES, strict=True)]


PLANS = {
    "none": {},
    "cells": {"cells": CELLS},
    "counts": {"margins": margins(1000)},
    "shares": {"margins": margins(1)},
    "trim": {"trim": 1.8},
    "cells and trim": {"cells": CELLS, "trim": 1.8},
    "all, to counts": {"cells": CELLS, "margins": margins(1000), "trim": 2.1},
    "all, to shares": {"cells": CELLS, "margins": margins(1), "trim": 2.1},
}


def numerical_influence(plan):
    groups = GROUPS.within(RESPONDED)

    def values(times):
        weights = adjust(BASE, plan, times).final
        return np.array([each.value(weights, groups, groups.sums(RESPONDED)) for each in STATISTICS])

    return np.array([(values(1 + step) - values(1 - step)) / 2e-4 for step in 1e-4 * np.eye(UNITS)])


@pytest.mark.parametrize("name", PLANS)
def test_covariance_is_that_of_the_numerical_derivatives(name, monkeypatch):
    plan = Adjustments(RESPONDED, **PLANS[name])
    weighting, influence = adjust(BASE, plan), numerical_influence(plan)
    assert weighting.capped.any() == ("trim" in PLANS[name])
    expected = [LAYOUT.covariance(influence[:, index]) for index in range(len(STATISTICS))]

    def spreads():
        return [
            each.spread.values for each in estimate_observed(STATISTICS, [GROUPS], Design(BASE, LAYOUT), weighting)[0]
        ]

    np.testing.assert_allclose(spreads(), expected, rtol=1e-4, atol=1e-7)
    monkeypatch.setattr(linearise, "FEW_ROWS", 0)
    np.testing.assert_allclose(spreads(), expected, rtol=1e-4, atol=1e-7)
    monkeypatch.setattr(estimates, "MOST_COMPARED", 0)
    np.testing.assert_allclose(spreads(), [np.diag(each) for each in expected], rtol=1e-4)


def test_sandwich_is_the_textbook_sum():
    scores, strata, fraction = rng.normal(size=(UNITS, 2)), np.arange(UNITS) % 3, np.array([0, 0.2, 0.5])
    psu, expected = np.arange(UNITS) // 9, np.zeros((2, 2))
    for stratum in range(3):
        totals = np.array([scores[(strata == stratum) & (psu == each)].sum(axis=0) for each in range(10)])
        expected += (1 - fraction[stratum]) * 10 * np.cov(totals.T)
    np.testing.assert_allclose(sampling(UNITS, strata, psu, fraction).covariance(scores), expected)


def test_both_forms_treat_lonely_psus_alike():
    strata = np.minimum(np.arange(UNITS) // 5, 3)
    layout = sampling(UNITS, strata, np.where(strata < 3, 0, np.arange(UNITS)), np.array([0.1, 0.3, 1, 0.2]))
    linear = Linearisation(Design(BASE, layout, "adjust"), adjust(BASE, Adjustments(np.ones(UNITS, bool))))
    assert linear.spread(linear.influence(Y[:, None])).values == pytest.approx(layout.covariance(Y[:, None]))
