"""The reference values come from tests/reference/irt/make.R."""

import json
from pathlib import Path

import numpy as np
import pytest

import scalegauge as sg

FOLDER = Path(__file__).parents[1] / "reference" / "irt"
PEERS = json.loads((FOLDER / "peers.json").read_text())


def tables(file="answers.csv", **options):
    found = sg.calibrate(FOLDER / file, **{"items": "q*"} | options).tables
    return found, found["summary"].set_index("name")["value"]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("pcm", {}),
        ("weighted", {"weights": "weight"}),
        ("regression", {"covariates": "x"}),
        ("rsm", {"model": "rsm", "items": "q1:q4"}),
    ],
)
def test_rasch_models_agree_with_tam(name, options):
    (found, summary), tam = tables(**options), PEERS[name]
    assert summary["loglik"] == pytest.approx(tam["loglik"], abs=0.01)
    assert summary["variance"] == pytest.approx(tam["variance"], abs=5e-4)
    if "steps" in tam:
        np.testing.assert_allclose(found["steps"]["estimate"], tam["steps"], atol=5e-4)
    if "coefficient" in tam:
        assert found["regression"]["estimate"].item() == pytest.approx(tam["coefficient"], abs=5e-4)


@pytest.mark.parametrize("measure", ["ml", "wle", "eap"])
def test_person_measures_agree_with_tam(measure):
    persons = tables(measure=measure)[0]["persons"][:40]
    np.testing.assert_allclose(persons["estimate"], PEERS["pcm"][measure], atol=5e-4)
    if measure == "ml":
        np.testing.assert_allclose(persons["se"], PEERS["pcm"]["ml_se"], atol=5e-4)


def test_raters_agree_with_tam():
    found, summary = tables("ratings.csv", person="person", facets="rater")
    assert summary["loglik"] == pytest.approx(PEERS["facets"]["loglik"], abs=0.01)
    np.testing.assert_allclose(found["facets"]["estimate"], PEERS["facets"]["raters"], atol=5e-4)


@pytest.mark.parametrize("model", ["gpcm", "grm"])
def test_slopes_and_their_errors_agree_with_mirt(model):
    found, summary = tables(model=model)
    assert summary["loglik"] == pytest.approx(PEERS[model]["loglik"], abs=0.01)
    np.testing.assert_allclose(found["items"]["slope"], PEERS[model]["slopes"], atol=5e-4)
    np.testing.assert_allclose(found["items"]["slope_se"], PEERS[model]["slope_errors"], atol=5e-4)
