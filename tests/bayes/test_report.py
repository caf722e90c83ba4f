"""The limits at which a run fails, the sampler's own mechanics, and what a posterior reports."""

from types import SimpleNamespace

import numpy as np
import pytest
from result_tools import by_name, exactly, one_factor, prose, short
from scipy import stats

import scalegauge as sg
from scalegauge.composite.bayes.chains import Tuning, run_chains
from scalegauge.composite.bayes.diagnostics import Diagnostics, Mixing


@pytest.mark.parametrize(
    ("mixing", "parameter_r_hat", "divergences", "faults"),
    [
        ((1.01, 400, 400), 1.05, 4, []),
        ((1.011, 400, 400), 1.05, 4, ["R-hat of b is 1.011"]),
        ((1.01, 399, 900), 1.05, 4, ["b has 399 effective draws"]),
        ((1.01, 900, 399), 1.051, 5, ["5 draws of 4,000 diverged", "parameter is 1.051", "b has 399"]),
    ],
)
def test_the_limits_of_a_sound_run(mixing, parameter_r_hat, divergences, faults):
    found = Diagnostics({"a": Mixing(1, 2000, 2000, 0), "b": Mixing(*mixing, 0)}, parameter_r_hat, divergences, 4000)
    assert len(found.faults()) == len(faults) and all(map(str.__contains__, found.faults(), faults))


def test_the_chains_tune_themselves_to_a_normal_of_unequal_widths():
    sds = np.array([0.3, 1, 1, 2.5])

    def values(points):
        return -((points / sds) ** 2).sum(axis=1) / 2

    def exact(points):
        return values(points), -points / sds**2

    target = SimpleNamespace(mode=np.zeros(4), values=values, exact=exact, guide=exact, coordinates=np.asarray)
    chains = run_chains(target, 40, 150, Tuning(100, 0.85, 1, guided=True), 1)
    draws, statistics = chains.coordinates, chains.statistics
    np.testing.assert_allclose(draws.std(axis=(0, 1)), sds, rtol=0.04)
    np.testing.assert_allclose(statistics["lp"].ravel(), values(draws.reshape(-1, 4)))
    assert np.diff(draws, axis=1).any(axis=2).mean() == pytest.approx(0.85, abs=0.04)
    assert (statistics["energy"].mean(), statistics["energy"].var()) == pytest.approx(stats.gamma.stats(4), rel=0.08)
    assert min(Mixing.of(own).ess_bulk for own in np.moveaxis(draws, 2, 0)) > 0.5 * 6000
    assert not statistics["diverging"].any() and statistics["n_steps"].mean() < 3


def test_a_posterior_with_a_correlated_pair_reports_its_draws():
    covariance = one_factor([0.5, 0.6, 0.7, 0.8], 0.5)
    covariance[0, 1] = covariance[1, 0] = 0.5
    frame = exactly(covariance, 2000) * [2, 3, 1, 1]
    options = {"items": "y*", "correlated": "y0,y1", "confidence": 0.8}
    result = sg.reliability(frame, bayes=True, chains=2, draws=600, priors={"correlation": 2, "mean": 3}, **options)
    draws, table = result.draws[0].variables, by_name(result, "posterior")
    assert draws["covariance_1_2"].mean() == pytest.approx(6 * 0.2, abs=0.03)
    expected = [
        np.median(draws["omega"]),
        draws["omega"].std(ddof=1),
        *np.quantile(draws["omega"], [0.1, 0.9], method="weibull"),
    ]
    assert by_name(result).loc["omega"].iloc[:4].tolist() == pytest.approx(expected, abs=1e-4)
    likeliest = by_name(sg.reliability(frame, **options))[["estimate", "lower", "upper"]]
    np.testing.assert_allclose(table[["ml_estimate", "ml_lower", "ml_upper"]], likeliest.loc[table.index])
    assert table["mean"]["omega"] == pytest.approx(draws["omega"].mean())
    for sentence in (
        f"R-hat was at most {table['r_hat'].max():.3f}",
        f"at least {table[['ess_bulk', 'ess_tail']].to_numpy().min():,} effective draws, and no draw diverged",
        "from 2 chains of 600",
        "LKJ prior with shape 2",
        "scale 1 for factors and 1 for residuals; means had normal priors with SD 3",
        f"reliability {short(expected[0])} (omega, 80%",
    ):
        assert sentence in prose(result)
    assert "differs from the maximum likelihood" not in prose(result)
