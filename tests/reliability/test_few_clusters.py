"""The quoted reliability of cluster means, when the clusters are few."""

import numpy as np
import pytest
from scipy import stats

import scalegauge as sg
from scalegauge.composite.coefficients import SUM, Variances
from scalegauge.composite.few_clusters import adjusted
from scalegauge.composite.layouts import Anova
from scalegauge.composite.uncertainty import Intervals, SamplingDistribution, bootstrapped
from scalegauge.inference.intervals import Estimate

FRAME = sg.simulate.schools(30, 8, icc=0.25, residual_between=0.1, seed=3)
OPTIONS = {"items": "y*", "cluster": "school"}


def means(result):
    return result.tables["headline"].set_index("score").loc["cluster_mean"]


def test_balanced_clusters_have_the_textbook_correction():
    result = sg.reliability(FRAME, **OPTIONS, unbounded=True)
    between, within = result.tables["variances"].to_dict("records")
    total = (between["total"] + within["total"] / 8) * 30 / 29 * (1 + 2 / 29)
    error = (between["unique"] + within["unique"] / 8) * 30 / 29 + within["true"] / 8
    plain = result.tables["coefficients"].set_index("name").loc["omega_b"]
    assert means(result)["name"] == "omega_b_adj"
    assert means(result)["estimate"] == pytest.approx(1 - error / total, abs=1e-4)
    assert means(result)[["lower", "upper"]].tolist() == plain[["lower", "upper"]].tolist()
    assert means(result)["se"] == pytest.approx(plain["se"] * error / total / (1 - plain["estimate"]), rel=1e-3)
    assert f"raised it from {plain['estimate']:.2f}".replace("0.", ".") in result.methods


def test_it_removes_the_bias():
    """Data sets whose F ratios lie at equal steps of their sampling distribution, for a true reliability of .7."""
    school, item = FRAME["school"], FRAME["y1"]
    between, within = (
        item.groupby(school).transform("mean") - item.mean(),
        item - item.groupby(school).transform("mean"),
    )
    unit = np.sqrt((within @ within / 210) / (between @ between / 29))
    found = []
    for f in stats.f.ppf((np.arange(50) + 0.5) / 50, 29, 210) / 0.3:
        result = sg.reliability(FRAME.assign(y1=within + between * unit * np.sqrt(f)), items="y1", cluster="school")
        found.append([means(result)["estimate"], result.tables["coefficients"].set_index("name")["estimate"]["icc2"]])
    assert np.mean(found, axis=0) == pytest.approx([0.7, 1 - 0.3 * 30 / 27], abs=0.003)


def test_many_clusters_keep_the_coefficient_of_other_tools():
    result = sg.reliability(sg.simulate.schools(300, 8, icc=0.25), **OPTIONS)
    assert means(result)["name"] == "omega_b" and not result.tables["coefficients"]["name"].str.endswith("_adj").any()


def test_clusters_that_do_not_differ_are_not_flattered():
    frame = FRAME.filter(like="y")
    frame = frame - 0.8 * frame.groupby(FRAME["school"]).transform("mean")
    assert means(sg.reliability(frame.assign(school=FRAME["school"]), **OPTIONS))["estimate"] == pytest.approx(0)


@pytest.mark.parametrize("interval", [{"interval": "delta"}, {"interval": "bootstrap", "replicates": 100}])
def test_the_estimate_does_not_depend_on_the_interval(interval):
    assert means(sg.reliability(FRAME, **OPTIONS, **interval))["estimate"] == pytest.approx(
        means(sg.reliability(FRAME, **OPTIONS))["estimate"]
    )


def test_planning_and_each_cluster_follow_the_quoted_coefficient():
    result = sg.reliability(FRAME, **OPTIONS)
    quoted, designs = means(result)["estimate"], sg.plan(result).tables["designs"]
    assert designs.query("n_items == 4 and abs(size - 8) < 1e-9")["omega_b"].item() == pytest.approx(quoted)
    np.testing.assert_allclose(result.tables["clusters"]["reliability"], quoted)


def test_subscales_are_adjusted_as_scales_are():
    frame = sg.simulate.subscales(30, size=10, seed=1)
    named = sg.reliability(frame, subscales=frame.attrs["subscales"], cluster="school").tables["scales"]
    alone = sg.reliability(frame, scales=frame.attrs["subscales"], cluster="school").tables["scales"]
    np.testing.assert_allclose(named["omega_b"][:-1], alone["omega_b"], atol=0.012)


def test_delta_limits_move_with_the_estimate():
    delta = means(sg.reliability(FRAME, **OPTIONS, interval="delta"))
    assert delta[["lower", "upper"]].tolist() == pytest.approx(
        delta["estimate"] + np.array([-1.96, 1.96]) * delta["se"], abs=1e-4
    )


@pytest.mark.parametrize("df", [6, 12, 40])
def test_expanded_percentiles_cover_a_normal_variance(df):
    dfs, estimate = np.array([df, 500]), Variances(np.array([0.4, 0.5]), np.array([0.8, 1]))
    anova = Anova(dfs, np.array([[1, 0.2], [0, 1]]), np.empty((0, 2)), 1 / (dfs + 1))
    squares = (np.random.default_rng(1).chisquare(dfs, (100_000, 2)) / (dfs + 1)).T
    totals, plain = np.linalg.solve(anova.mixes, squares), SamplingDistribution(estimate, np.eye(4), estimate, estimate)
    expanded = anova.mixes[0] @ bootstrapped(plain, np.vstack([totals / 2, totals]), anova).draws.total
    limits = np.quantile([squares[0], expanded], [0.975, 0.025], axis=1)
    before, after = np.diff(stats.chi2.cdf((df + 1) / limits, df), axis=0)[0]
    assert before < 0.92 and 0.94 < after < 0.98


@pytest.mark.parametrize(("plain", "quoted"), [(0.1, 0.1), (0.22, 0.22), (0.24, 0.26), (0.6, 0.68), (0.93, 0.93)])
def test_the_adjustment_fades_out_toward_zero(plain, quoted):
    fitted, unbiased = (Variances(np.array([1 - share * (1 - plain)]), np.ones(1)) for share in (1, 0.8))
    distribution = SamplingDistribution(fitted, np.eye(2), fitted, unbiased)
    found = adjusted(Estimate("omega_b", plain, 0.1, 0, 1), SUM.reliability, distribution, Intervals())
    assert (found.estimate, found.name) == (pytest.approx(quoted), "omega_b" + "_adj" * (quoted > plain))


def test_a_true_model_is_not_rejected_for_its_bounds():
    frames = [sg.simulate.schools(30, 20, residual_between=0, seed=seed) for seed in (0, 1)]
    for frame in frames:
        bounded, free = (sg.reliability(frame, **OPTIONS, checks=True, unbounded=own).tables for own in (False, True))
        assert (bounded["items"]["residual_between"] == 0).any()
        columns = ["chi_square", "robust_chi_square", "cfi"]
        np.testing.assert_allclose(bounded["fit"][columns][:1], free["fit"][columns][:1], rtol=2e-3)
