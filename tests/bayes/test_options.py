"""What --bayes refuses. None of this runs the sampler."""

import sys

import pytest

import scalegauge as sg
from scalegauge.composite.bayes.settings import Sampler
from scalegauge.composite.models import Model, structure_of
from scalegauge.errors import InputError


def refusal(**options):
    frame = sg.simulate.schools(12, 5, loadings=[0.8] * 6).assign(weight=1.0)
    with pytest.raises(InputError) as caught:
        sg.reliability(frame, items="y*", cluster="school", **options)
    return str(caught.value)


@pytest.mark.parametrize("option", [{"draws": 500}, {"chains": 2}, {"priors": {"factor": 1}}, {"save_draws": "a.nc"}])
def test_an_option_of_the_sampler_is_never_ignored(option):
    assert "Add --bayes" in refusal(**option)


def test_without_the_extra_saving_draws_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "h5netcdf", None)
    assert 'pip install ".[bayes]"' in refusal(bayes=True, save_draws="draws.nc")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": "weight"}, "does not go with --weights"),
        ({"unbounded": True}, "does not go with --unbounded"),
        ({"ordinal": True}, "does not go with --ordinal"),
        ({"interval": "bootstrap"}, "does not go with --interval"),
        ({"chains": 1}, "--chains runs from 2"),
        ({"draws": 0}, "--draws runs from 250"),
        ({"draws": 10**9}, "to 50,000"),
        ({"priors": {"factor": 0}}, "--priors factor is a number"),
        ({"priors": {"factor": float("nan")}}, "--priors factor is a number"),
        ({"priors": {"factor": "wide"}}, "not 'wide'"),
        ({"priors": 0.5}, "--priors takes NAME=VALUE"),
        ({"priors": {"correlation": 0.5}}, "at least 1"),
        ({"priors": {"correlation": 2}}, "no free correlations"),
        ({"priors": {"factor_betwen": 0.5}}, "Did you mean 'factor_between'"),
        ({"priors": {"factor_between": 0.5}, "construct": "within"}, "no factor at the level 'between'"),
        ({"correlated": ["y1,y2", "y2,y3"]}, "paired with each other"),
        ({"save_draws": "draws.pkl"}, "Use .nc"),
        ({"save_draws": "nowhere/draws.nc"}, "does not exist"),
    ],
)
def test_refusals(options, message):
    pytest.importorskip("h5netcdf")
    assert message in refusal(bayes=True, **options)


def test_a_prior_for_one_level_goes_before_that_for_all():
    priors = Sampler(priors={"residual_between": 0.1, "residual": 0.5}).priors_for(
        structure_of(Model(2, 4)), ["between", "within"]
    )
    assert (priors.residual.tolist(), priors.factor.tolist()) == ([0.1, 0.5], [1, 1])


def test_only_a_bayesian_result_has_draws():
    pytest.importorskip("arviz")
    with pytest.raises(InputError, match="no posterior draws"):
        sg.reliability(sg.simulate.schools(12, 5), items="y*").to_arviz()
