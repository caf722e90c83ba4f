"""REML components against lme4, on an unbalanced diary with missing answers (tests/reference/diary/make.R)."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import scalegauge as sg
from scalegauge.composite.diary.generalizability import fit_components
from scalegauge.composite.likelihoods.crossed import Crossed
from scalegauge.composite.likelihoods.nested import Nested
from scalegauge.composite.sample import Sample
from scalegauge.composite.three_levels import Crossing, Nesting

FOLDER = Path(__file__).parents[1] / "reference" / "diary"
LME4 = json.loads((FOLDER / "values.json").read_text())
FRAME = pd.read_csv(FOLDER / "diary.csv")
CROSSED = {"cluster": "person", "time": ["day", "prompt"]}


def test_the_generalizability_study_equals_lme4s():
    tables = sg.reliability(FRAME, items="y*", **CROSSED).tables
    sources = ["person", "occasion", "item", "row", "person:item", "occasion:item", "Residual"]
    expected = [LME4["crossed_items"][source] for source in sources]
    assert tables["variance_components"]["variance"].tolist() == pytest.approx(expected, rel=1e-4)

    person, time, _, change, leaning, _, error = expected
    true, k = person + leaning / 4, 1 / (1 / FRAME.groupby("person").size()).mean()
    by_hand = {
        "RkF": true / (true + error / (4 * k)),
        "R1F": true / (true + error / 4),
        "R1R": true / (true + time + change + error / 4),
        "RkR": true / (true + (time + change) / k + error / (4 * k)),
        "Rc": change / (change + error / 4),
    }
    found = tables["coefficients"].set_index("name")["estimate"]
    assert found[list(by_hand)].to_dict() == pytest.approx(by_hand, abs=1e-5)

    true = person + leaning / 8
    planned = tables["decision_study"].set_index(["days", "items"]).loc[21, 8]
    assert planned["RkR"] == pytest.approx(true / (true + (time + change + error / 8) / 21), abs=1e-5)
    assert planned["Rc"] == pytest.approx(change / (change + error / 8), abs=1e-5)


@pytest.mark.parametrize(
    ("likelihood", "middle", "name", "source"),
    [(Crossed, ["occasion"], "crossed_items", "occasion"), (Nested, ["person", "day"], "nested_items", "person:day")],
)
def test_the_restricted_likelihood_reaches_lme4s_maximum(likelihood, middle, name, source):
    answers = FRAME.filter(regex="^y").to_numpy()
    sample = Sample(np.nan_to_num(answers - 3), np.isnan(answers), np.full(4, 3.0), np.ones(4))
    codes = [FRAME.groupby(keys).ngroup().to_numpy() for keys in (["person"], middle)]
    layout = (Crossing if likelihood is Crossed else Nesting)(*codes)
    fit = fit_components(likelihood(sample, layout), sample, np.array([np.eye(4) + 1] * 3))
    sources = ["person", source, "row", "person:item", f"{source}:item", "Residual"]
    assert fit.point.value == pytest.approx(LME4[name]["loglik"], abs=1e-6)
    assert fit.point.own == pytest.approx([LME4[name][each] for each in sources], abs=1e-4)


@pytest.mark.parametrize(
    ("keys", "name", "source"),
    [(CROSSED, "crossed_sum", "occasion"), ({"cluster": ["person", "day"]}, "nested_sum", "person:day")],
)
def test_the_sum_scores_components_equal_lme4s(keys, name, source):
    variances = sg.reliability(FRAME, items="y*", missing="listwise", **keys).tables["variances"]
    expected = [LME4[name][each] for each in ("person", source, "Residual")]
    assert variances["reml"].tolist() == pytest.approx(expected, rel=1e-4)
