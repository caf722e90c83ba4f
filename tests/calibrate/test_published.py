"""Item parameters from a CSV file, to score with and to anchor on."""

import numpy as np
import pandas as pd
import pytest
from calibration_tools import column, says, summary
from numpy.testing import assert_allclose
from scipy.special import expit

import scalegauge as sg

ANSWERS = sg.simulate.questionnaire(400, 5, categories=[2, 2, 4, 4, 4]).filter(like="q")
AWKWARD = ANSWERS.assign(q1=3 - ANSWERS["q1"], q3=5 - ANSWERS["q3"], q5=ANSWERS["q5"].replace(2, 1))
GRADED = "item,category,estimate,slope,model\nsad,2,-0.5,2,grm\nsad,3,1,2,grm\nlow,2,0,1.5,grm\nlow,3,0.8,1.5,grm\n"
PLAIN = "item,category,estimate\nq3,2,-1\nq3,3,0\nq3,4,1\n"


@pytest.fixture
def written(tmp_path):
    def write(text):
        (path := tmp_path / "steps.csv").write_text(text)
        return path

    return write


@pytest.mark.parametrize("model", ["pcm", "gpcm", "grm"])
def test_the_table_of_steps_scores_and_anchors_as_its_calibration_does(model, written):
    options = {"items": "q*", "reverse": ["q1", "q3"], "model": model}
    result = sg.calibrate(AWKWARD, **options)
    path = written(result.tables["steps"].to_csv(index=False))
    for found in (sg.score(AWKWARD, calibration=path), sg.calibrate(AWKWARD, anchor=path, **options)):
        for name in ("estimate", "se", "raw_score"):
            assert_allclose(column(found, "persons", name), column(result, "persons", name), atol=1e-4)
    assert summary(found)["loglik"] == pytest.approx(summary(result)["loglik"], abs=0.01)


def test_published_graded_parameters_give_the_textbook_posterior(written):
    nodes = np.linspace(-8, 8, 2001)
    posterior = (
        np.exp(-(nodes**2) / 2) * (expit(2 * (nodes + 0.5)) - expit(2 * (nodes - 1))) * expit(1.5 * (nodes - 0.8))
    )
    mean = np.average(nodes, weights=posterior)
    result = sg.score(pd.DataFrame({"sad": [2], "low": [3]}), calibration=written(GRADED), measure="eap")
    expected = [mean, np.average((nodes - mean) ** 2, weights=posterior) ** 0.5]
    assert_allclose(result.tables["persons"][["estimate", "se"]].iloc[0], expected, atol=1e-4)
    assert says(result, "run from 1 to 3")
    turned = sg.score(pd.DataFrame({"sad": [2], "low": [1]}), calibration=written(GRADED), measure="eap", reverse="low")
    assert column(turned, "persons") == pytest.approx(mean, abs=1e-4)


def test_published_anchors_are_for_the_reversed_answers(written):
    plain = sg.calibrate(ANSWERS, items="q3:q5", anchor=written(PLAIN), model="rsm")
    turned = sg.calibrate(
        ANSWERS.assign(q3=AWKWARD["q3"]), items="q3:q5", anchor=written(PLAIN), model="rsm", reverse="q3"
    )
    assert_allclose(column(plain, "steps")[:3], [-1, 0, 1])
    assert_allclose(column(turned, "steps"), column(plain, "steps"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("item,b1,b2\nq3,0,1\n", "lack the column 'category' and 'estimate'"),
        (PLAIN.replace("q3,3", "q3,5"), "one row for each category"),
        (PLAIN.replace("4,1", "4,"), "no estimate for its last step"),
        (PLAIN.replace("4,1", "4,600"), "cannot be in logits"),
        (PLAIN.replace("q3,4", ",4"), "needs an item"),
        (GRADED.replace(",grm", "").replace(",model", ""), "gpcm or grm"),
        (GRADED.replace("grm", "3pl"), "must hold one of"),
        (GRADED.replace("slope", "other"), "needs a column 'slope'"),
        (GRADED.replace("grm", "pcm"), "has no column 'slope'"),
        (GRADED.replace("3,1,2", "3,-1,2"), "'sad' has thresholds that are out of order"),
        (GRADED.replace("3,1,2", "3,1,"), "'sad' needs one slope"),
    ],
)
def test_faulty_parameters_are_refused(text, message, written):
    with pytest.raises(sg.InputError, match=message):
        sg.score(ANSWERS, calibration=written(text))


def test_categories_that_are_listed_downward_are_reversed(written):
    upward = sg.score(ANSWERS[["q3"]], calibration=written(PLAIN))
    downward = sg.score(AWKWARD[["q3"]], calibration=written("item,category,estimate\nq3,3,-1\nq3,2,0\nq3,1,1\n"))
    assert_allclose(column(downward, "persons"), column(upward, "persons"))
    short = sg.score(pd.DataFrame({"a": [3, 1]}), calibration=written("item,category,estimate\na,2,0\na,1,1\n"))
    assert column(short, "persons", "raw_score").tolist() == [0, 2]
