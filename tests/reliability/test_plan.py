import numpy as np
import pytest

import scalegauge as sg
from scalegauge.composite.coefficients import Variances, lai_scores, latent_between


def test_lais_worked_example():
    variances = Variances(np.array([0.25, 1]) * 2.5**2, np.array([0.25, 1]) * 2.5**2 + [0.5, 5])
    assert lai_scores(10)[1].reliability(variances) == pytest.approx(0.490196, abs=1e-6)
    assert latent_between(variances) == pytest.approx(0.757576, abs=1e-6)
    designs = sg.plan(omega=7.8125 / 13.3125, n_items=5, icc=0.2, residual_icc=1 / 11, size=10).tables["designs"]
    assert designs.query("n_items == 5 and size == 10")["omega_b"].item() == pytest.approx(0.490196, abs=1e-6)


def test_one_level_follows_spearman_and_brown():
    result = sg.plan(omega=0.6, n_items=[4, 12], target=0.9)
    assert result.tables["designs"].set_index("n_items")["omega"][12] == pytest.approx(3 * 0.6 / (1 + 2 * 0.6))
    assert "24 items" in result.findings[0]


def test_the_smallest_size_reaches_the_target_and_one_less_does_not():
    assumed = {"loadings": [0.6, 0.7, 0.8], "icc": 0.08, "residual_icc": 0.02}
    size = sg.plan(**assumed).tables["smallest"].set_index("n_items")["size"][3]
    reached = sg.plan(size=[size - 1, size], **assumed).tables["designs"].query("n_items == 3")["omega_b"]
    assert reached.iloc[0] < 0.7 <= reached.iloc[1]


def test_a_plan_from_a_fit_predicts_a_larger_study(tmp_path):
    fit = sg.reliability(sg.simulate.schools(5000, 8, seed=3), items="y*", cluster="school")
    (tmp_path / "fit.json").write_text(fit.to_json())
    truth = sg.simulate.schools(5, 30, loadings=(0.8, 0.85, 0.9, 0.7) * 2).attrs["truth"]
    for source in (fit, tmp_path / "fit.json"):
        line = sg.plan(source, n_items=8, size=30).tables["designs"].query("n_items == 8 and size == 30").iloc[0]
        for name in ("omega_2l", "omega_b", "omega_w"):
            assert line[name] == pytest.approx(truth[name], abs=0.02)


@pytest.mark.parametrize(
    ("options", "words"),
    [({}, "Start from one of"), ({"omega": 0.8}, "--n-items"), ({"omega": 80, "n_items": 4}, "between 0 and 1")],
)
def test_refusals(options, words):
    with pytest.raises(sg.InputError, match=words):
        sg.plan(**options)


def test_a_result_that_cannot_be_planned_from_is_refused_with_its_cause():
    diary = sg.simulate.diary(40, 5)
    with pytest.raises(sg.InputError, match=r"this result has three.*decision_study"):
        sg.plan(sg.reliability(diary, items="y*", cluster="person", time="day"))
    with pytest.raises(sg.InputError, match=r"has several.*--where"):
        sg.plan(sg.reliability(diary, items="y*", by="day"))
