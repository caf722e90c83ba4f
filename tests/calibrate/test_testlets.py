"""Items that share a passage are found by default, and their cost in reliability is told."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import scalegauge as sg
from scalegauge.irt.diagnostics import testlets


def passages(n_passages, length, sd, slopes=1.0, n=3000, missing=0.0):
    rng = np.random.default_rng(4)
    trait, size = rng.normal(size=(n, 1)), n_passages * length
    logits = slopes * (trait + sd * rng.normal(size=(n, n_passages)).repeat(length, 1) - rng.uniform(-1, 1, size))
    frame = pd.DataFrame((rng.random(logits.shape) < expit(logits)) * 1.0).add_prefix("q")
    return frame.mask(rng.random(frame.shape) < missing), trait[:, 0]


def told(result):
    return next((finding for finding in result.findings if "share more than the trait" in finding), "")


@pytest.mark.parametrize(("model", "missing"), [("pcm", 0), ("pcm", 0.2), ("gpcm", 0)])
def test_passages_are_named_with_the_true_reliability(model, missing):
    frame, trait = passages(6, 5, 1.2, missing=missing)
    result = sg.calibrate(frame, items="q*", model=model)
    truth = np.corrcoef(result.tables["persons"]["estimate"], trait)[0, 1] ** 2
    assert result.tables["headline"]["estimate"][0] > truth + 0.08
    assert float(re.search(r"about (\.\d+)", told(result))[1]) == pytest.approx(truth, abs=0.03)
    assert shlex.split(told(result).split("--testlets")[1].rstrip(".")) == [
        f"testlet{at + 1}=" + ",".join(f"q{5 * at + own}" for own in range(5)) for at in range(6)
    ]


def test_the_advice_gives_the_true_reliability_and_ends_the_finding():
    frame, trait = passages(6, 5, 1.2)
    finding = told(sg.calibrate(frame, items="q*"))
    named = dict(own.split("=") for own in shlex.split(finding.split("--testlets")[1].rstrip(".")))
    result = sg.calibrate(frame, items="q*", testlets={name: own.split(",") for name, own in named.items()})
    quoted = result.tables["headline"].iloc[0]
    assert quoted["lower"] < np.corrcoef(result.tables["persons"]["estimate"], trait)[0, 1] ** 2 < quoted["upper"]
    assert not told(result)


@pytest.mark.parametrize("slopes", [1.0, np.resize([1.0] * 7 + [3.0] * 3, 20)])
def test_independent_items_are_not_accused_whatever_their_slopes(slopes):
    assert not told(sg.calibrate(passages(4, 5, 0, slopes)[0], items="q*"))


def test_a_large_set_is_a_trait_and_no_testlet():
    assert not told(sg.calibrate(passages(2, 8, 1.5)[0], items="q*"))


def test_many_persons_are_sampled(monkeypatch):
    monkeypatch.setattr(testlets, "MOST_PERSONS", 1500)
    assert "testlet4=q12,q13,q14,q15" in told(sg.calibrate(passages(4, 4, 1.8)[0], items="q*"))
