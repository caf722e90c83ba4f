"""What a calibration remembers of its own data: the change from them, their design, and their name."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import norm, t

import scalegauge as sg
from scalegauge.survey.trend import Drift

LOCATIONS = np.linspace(-1.5, 1.5, 12)


def year(seed, n=3000, gain=0.0, drift=0.0):
    rng = np.random.default_rng(seed)
    chances = expit(rng.normal(gain, 1, (n, 1)) - LOCATIONS - drift)
    return pd.DataFrame(1 * (rng.random(chances.shape) < chances)).add_prefix("q")


@pytest.fixture(scope="module")
def first():
    return sg.calibrate(year(0), items="q*")


def row(result, name):
    return result.tables["estimates"].set_index("name").loc[name]


def test_without_drift_the_change_has_the_error_of_one_fit_to_both_years(first):
    second = year(3, gain=0.4)
    result = sg.estimate(second, calibration=first)
    both = pd.concat([year(0).assign(later=0), second.assign(later=1)])
    joint = sg.calibrate(both, items="q*", covariates="later").tables["regression"].set_index("term").loc["later"]
    link = result.tables["summary"].set_index("name")["value"]["link_error"]
    assert row(result, "change")["estimate"] == pytest.approx(joint["estimate"], abs=0.005)
    assert np.sqrt(row(result, "change")["se"] ** 2 - link**2) == pytest.approx(joint["se"], rel=0.03)
    assert link < 0.015
    assert "None clearly drifted" in result.findings[1]


def test_drifted_items_are_named_and_widen_the_change_by_the_link_error(first):
    drift = np.zeros(12)
    drift[[3, 8]] = 0.6, -0.5
    second = year(1, gain=0.4, drift=drift)
    result, own = sg.estimate(second, calibration=first), sg.calibrate(second, items="q*").tables["items"]
    table, link = result.tables["drift"], result.tables["summary"].set_index("name")["value"]["link_error"]
    moved = own["estimate"] - first.tables["items"]["estimate"]
    assert list(table.query("flagged")["item"]) == ["q3", "q8"]
    assert "'q3' (+0." in result.findings[1]
    np.testing.assert_allclose(table["estimate"], moved - moved.mean(), atol=0.04)
    # PISA's formula, less the part that the two samples' errors explain.
    assert link == pytest.approx(np.sqrt((moved.var() - (table["se"] ** 2).mean()) / 12), rel=0.08)
    change, steady = row(result, "change"), row(sg.estimate(year(1, gain=0.4), calibration=first), "change")
    assert change["se"] ** 2 - link**2 == pytest.approx(steady["se"] ** 2, rel=0.15)
    share = link**2 / change["se"] ** 2
    assert change["df"] == pytest.approx(1 / (share**2 / 11 + (1 - share) ** 2 / row(result, "mean")["df"]))
    assert change["upper"] == pytest.approx(change["estimate"] + t.ppf(0.975, change["df"]) * change["se"])


def test_a_subgroups_change_allows_for_its_own_drift(first, monkeypatch):
    drift = 0.7 * (-1) ** np.arange(12)
    years = {"steady": year(5), "drifted": year(6, 600, drift=drift), "few": year(7, 29), "enough": year(8, 30)}
    frame = pd.concat(own.assign(g=name) for name, own in years.items())

    def changes():
        found = row(sg.estimate(frame, calibration=first, by="g"), "change")
        return found.set_index(found["group"].str.removeprefix("g="))[["se", "df"]]

    found = changes()
    monkeypatch.setattr(Drift, "link_error", 0.0)
    links = found["se"] ** 2 - changes()["se"] ** 2
    monkeypatch.undo()
    for name in ("steady", "drifted"):
        alone = row(sg.estimate(frame, calibration=first, where=f"g={name}"), "change")
        assert list(found.loc[name]) == pytest.approx(list(alone[["se", "df"]]), rel=0.02)
    assert np.sqrt(links[["steady", "drifted"]]).tolist() == pytest.approx([0, 0.7 / np.sqrt(11)], abs=0.025)
    assert links["few"] == pytest.approx(links[["steady", "drifted", "enough"]].mean(), rel=0.03)
    monkeypatch.setattr("scalegauge.survey.trend.MOST_FITS", 1)
    assert changes().loc["drifted", "se"] < found.loc["drifted", "se"] / 2


def test_the_errors_of_the_drift_hold_when_nothing_drifts():
    pairs = ((sg.calibrate(year(seed, 500), items="q*"), year(100 + seed, 700, 0.5)) for seed in range(30))
    table = pd.concat(sg.estimate(new, calibration=old).tables["drift"] for old, new in pairs)
    assert (table["estimate"] / table["se"]).std() == pytest.approx(1, abs=0.08)


def test_the_calibrations_own_data_have_no_change(first, tmp_path):
    first.save(tmp_path / "first.json")
    both = pd.concat([year(0).assign(year=1), year(1, 500).assign(year=2)]).sample(frac=1, random_state=0)
    names = {
        k: sg.estimate(both, calibration=tmp_path / "first.json", where=f"year={k}").tables["headline"] for k in (1, 2)
    }
    assert ["change" in list(names[k]["name"]) for k in (1, 2)] == [False, True]


def test_the_earlier_population_includes_its_non_respondents():
    model = {"items": "physical_*", "person": "centre", "facets": "mode", "reference": {"mode": "visit"}}
    study = sg.simulate.job_centres(800, 300, respondent_gap=1.5, seed=1)
    fitted = sg.calibrate(study, covariates="responded", rescale=[500, 100], **model)
    result = sg.estimate(pd.concat([study, study.assign(centre=-study["centre"])]), calibration=fitted)
    assert row(result, "mean")["estimate"] < -0.3
    assert row(result, "change")["estimate"] == pytest.approx(0, abs=0.01)
    assert list(row(result, "scaled_change")[["estimate", "se"]]) == pytest.approx(
        list(100 * row(result, "change")[["estimate", "se"]])
    )


def test_the_design_carries_over_and_the_result_names_the_calibration(tmp_path):
    frame = year(2, 600).assign(stratum=np.arange(600) % 3, school=np.arange(600) // 20, one=1)
    frame = frame.assign(w=1 + frame["q5"] + frame["q6"])
    frame.to_csv(tmp_path / "pupils.csv", index=False)
    design = {"weights": "w", "strata": "stratum", "psu": "school"}
    fitted = sg.calibrate(tmp_path / "pupils.csv", items="q*", save=tmp_path / "scale.json", **design)
    result = sg.estimate(tmp_path / "pupils.csv", calibration=tmp_path / "scale.json")
    forgetful = replace(
        fitted, calibration=replace(fitted.calibration, source=replace(fitted.calibration.source, design={}))
    )
    expected = sg.estimate(frame, calibration=forgetful, **design).tables["estimates"]
    pd.testing.assert_frame_equal(result.tables["estimates"], expected)
    assert "The design is the calibration's: --weights w --strata stratum --psu school." in result.cautions
    named = dict(result.tables["calibration"].to_numpy())
    assert (named["file"], named["data"], named["persons"]) == ("scale.json", "pupils.csv", "600")
    assert row(sg.estimate(frame, calibration=fitted, weights="one"), "mean")["estimate"] < -0.1
    assert any(
        "has 'w', which these data lack" in each
        for each in sg.estimate(frame.drop(columns="w"), calibration=fitted).cautions
    )


def test_a_calibration_in_format_1_knows_its_own_data_and_a_damaged_source_is_refused(first, tmp_path):
    first.save(path := tmp_path / "first.json")
    document = json.loads(path.read_text())
    source = document.pop("source")
    path.write_text(json.dumps(document | {"format_version": 1}))
    assert ["drift" in sg.estimate(year(seed), calibration=path).tables for seed in (0, 1)] == [False, True]
    for damage in ({"covariate_means": [1]}, {"design": {"fpc": "n"}}, {"self_report": {"mode": 0, "values": [0] * 3}}):
        path.write_text(json.dumps(document | {"source": source | damage}))
        with pytest.raises(sg.ScalegaugeError, match="damaged"):
            sg.estimate(year(0), calibration=path)


def test_drift_under_a_clustered_design_has_the_errors_of_the_clusters(first):
    once = year(4, 300)
    copies = pd.concat([once.assign(school=range(300))] * 4)
    plain, clustered = sg.estimate(once, calibration=first), sg.estimate(copies, calibration=first, psu="school")
    np.testing.assert_allclose(clustered.tables["drift"]["se"], plain.tables["drift"]["se"], rtol=0.08)


def test_a_drift_is_named_if_it_is_both_clear_and_large():
    drift = Drift(
        np.arange(4), np.array([0.3, -0.29, 0.5, -0.5]), np.array([0.01, 0.01, 0.3, 0.2]), np.full(4, 0.25), 0.16
    )
    assert list(drift.flagged) == [True, False, False, True]
    assert (drift.p_holm[3], drift.link_error) == pytest.approx((2 * 2 * norm.cdf(-2.5), 0.2))
