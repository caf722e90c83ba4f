"""Each stated limit is held against the size that its message names."""

import numpy as np
import pytest

import scalegauge as sg
from scalegauge.data import limits

RATINGS = sg.simulate.raters(60, 3, n_items=4, categories=3).assign(g=lambda own: own["person"] % 2)
ANSWERS = sg.simulate.questionnaire(80, 4, categories=3).assign(school=np.arange(80) // 8, half=np.arange(80) % 2)


@pytest.fixture
def checked(monkeypatch):
    """What was counted -> the limit, and the count."""
    found = {}
    monkeypatch.setattr(limits, "at_most", lambda limit, number, what, fix: found.update({what: (limit, number)}))
    return found


def test_those_of_a_calibration(checked):
    sg.calibrate(RATINGS, person="person", items="c*", facets="rater", bias="rater", dif="g", psu="person")
    assert checked["steps and facet levels"] == (20_000, 11)
    assert checked["combinations of categories and facet levels"] == (3_000_000, 36)
    assert checked["pairs of an item and a level of 'rater'"] == (10_000, 12)
    assert checked["persons x parameters for design-based errors"] == (200_000_000, 60 * 17)
    sg.calibrate(ANSWERS, items="q*", cluster="school", testlets={"both": ["q1", "q2"]})
    assert checked["categories in the testlet 'both'"][1] == 5


def test_those_of_a_sum_score(checked):
    sg.reliability(ANSWERS, items="q*", invariance="half", checks=True)
    assert (checked["groups of 'half' with these items"], checked["items for these --checks"]) == ((100, 2), (60, 4))
    sg.reliability(ANSWERS, items="q*", ordinal=True, checks=True)
    assert (checked["items in this ordinal analysis"], checked["items for these --checks"]) == ((200, 4), (30, 4))


def test_those_of_an_estimate(checked):
    options = {"cells": "group", "rake": {"half": {0: 0.4, 1: 0.6}}, "by": ["school", "half"], "cuts": [1.5, 2.5]}
    sg.estimate(ANSWERS, outcome="q1", jackknife_zones=["school", "half"], **options)
    assert (checked["jackknife zones"], checked["cut points"], checked["subgroups"][1]) == ((2000, 10), (199, 2), 12)
    assert checked["pairs of a subgroup and a cell or raking level"][1] == 40
