"""The reference values come from tests/reference/reliability/make.R."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import scalegauge as sg
from scalegauge.composite.analysis import Analysis
from scalegauge.composite.influence import influence
from scalegauge.composite.layouts import Clusters
from scalegauge.composite.likelihoods.two_level import TwoLevel
from scalegauge.composite.models import Model
from scalegauge.composite.sample import Sample
from scalegauge.composite.uncertainty import Intervals, estimates

FOLDER = Path(__file__).parents[1] / "reference" / "reliability"
LAVAAN = json.loads((FOLDER / "lavaan.json").read_text())
DATA = pd.read_csv(FOLDER / "schools.csv")
NESTED = {"items": "y*", "cluster": "school"}

# The options, lavaan's group of fits, and those of its models that they reproduce; the factor model is last.
CASES = [
    (NESTED, "two_level", ["saturated", "individual"]),
    (NESTED | {"items": "g*"}, "two_level_gaps", ["saturated", "individual"]),
    (NESTED | {"correlated": "y1,y2"}, "two_level", ["correlated"]),
    (NESTED | {"construct": "within"}, "two_level", ["within"]),
    (NESTED | {"construct": "shared"}, "two_level", ["shared"]),
    (NESTED | {"construct": "shared-configural", "nuisance_icc": 0.1}, "two_level", ["shared-configural"]),
    ({"items": "y*"}, "one_level", ["saturated", "equal", "congeneric"]),
    ({"items": "g*"}, "one_level_gaps", ["saturated", "equal", "congeneric"]),
    ({"items": "y*", "weights": "weight"}, "one_level_weighted", ["saturated", "equal", "congeneric"]),
]
FIT_NAMES = {
    "chisq": "chi_square",
    "chisq.scaling.factor": "scaling",
    "cfi.robust": "robust_cfi",
    "rmsea.robust": "robust_rmsea",
}


@pytest.mark.parametrize(("options", "group", "models"), CASES)
def test_coefficients_likelihood_and_fit(options, group, models):
    tables = sg.reliability(DATA, unbounded=True, checks=True, **options).tables
    coefficients = tables["coefficients"].set_index("name")
    for reference in (LAVAAN[group][model] for model in models):
        for name, value in reference["estimate"].items():
            assert coefficients["estimate"][name] == pytest.approx(value, abs=2e-5), name
            if "cluster" not in options:
                assert coefficients["se"][name] == pytest.approx(reference["se"][name], rel=0.01), name
    fit = dict(LAVAAN[group][models[-1]]["fit"])
    assert tables["summary"].set_index("name")["value"]["loglik"] == pytest.approx(fit.pop("logl"), abs=1e-4)
    for name, value in fit.items():
        # With gaps at one level, lavaan's robust indices estimate the same thing from other, equivalent matrices.
        tolerance = 1e-3 if group == "one_level_gaps" and name.endswith(".robust") else 1e-4
        assert tables["fit"].iloc[0][FIT_NAMES.get(name, name)] == pytest.approx(value, abs=tolerance), name


def test_free_loadings_and_the_test_of_equal_ones():
    result = sg.reliability(DATA, unbounded=True, checks=True, **NESTED)
    free = result.tables["free_coefficients"].set_index("name")["estimate"]
    assert free.to_dict() == pytest.approx(LAVAAN["two_level"]["free_loadings"]["estimate"], abs=2e-5)
    test = result.tables["equal_loadings"].iloc[0]
    assert test[["robust_chi_square", "df"]].to_dict() == pytest.approx(LAVAAN["equal_loadings"], abs=5e-3)
    # The data were made with a between loading of y5 that is out of line, and correlated residuals of y1 and y2.
    assert result.tables["free_loadings"].sort_values("p")["item"].iloc[0] == "y5"
    assert result.tables["residuals"].iloc[0][["item", "other_item"]].tolist() == ["y1", "y2"]


@pytest.mark.parametrize(("prefix", "group"), [("y", "two_level"), ("g", "two_level_gaps")])
def test_the_sandwich_before_its_small_sample_corrections(prefix, group):
    sample = Sample.of(DATA.filter(regex=f"^{prefix}").to_numpy())
    likelihood = TwoLevel(sample, Clusters(DATA["school"].to_numpy() - 1))
    analysis = Analysis(likelihood, Model(2, 5, bounded=False), np.ones(5), Intervals("delta"))
    target = analysis.one_factor[0]
    by_unit = influence(target.point, target.composite(target.point).gradients()).by_unit
    plain = replace(analysis.distributions[analysis.targets.index(target)], vcov=by_unit.T @ by_unit)
    errors = {each.name: each.se for each in estimates(target.formulas, plain, analysis.intervals)}
    reference = LAVAAN[group]["individual"]["se"]
    assert {name: errors[name] for name in reference} == pytest.approx(reference, rel=0.01)
