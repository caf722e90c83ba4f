"""Results written by hand, which hold every table and curve that a renderer knows."""

from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from scalegauge.contents import Section, summary_section
from scalegauge.results import Result

AWKWARD = (
    "<script>alert(1)</script>",
    "=1+1",
    "$x_{$",
    "[bold]",
    "a|b *c* `d` &amp;",
    "_100% \\input{x} #1 ~^",
    "{=SUM(A1)}",
    "Größe 満足 ω",
)
CONTROL = "red\x1b[31m\x00\x07\u202e"
GRID = np.linspace(-4, 4, 41)


def crossing(**levels):
    return pd.DataFrame(list(product(*levels.values())), columns=list(levels))


def with_limits(frame, estimate):
    return frame.assign(estimate=estimate, se=0.02, lower=estimate - 0.04, upper=estimate + 0.04)


def plain(names=("q1", "q2", "q3"), **changes):
    """Tables and text, and nothing to plot."""
    items = pd.DataFrame({"item": names, "loading": np.linspace(-0.5, 0.9, len(names)), "n": 1200, "p": 0.0004})
    sections = (
        Section("items", f"Items such as {names[0]}", with_limits(items, items["loading"])),
        summary_section({"n_rows": 1200, "loglik": -12345.678, "variance": None}),
        Section("by_item", "Correlations", pd.DataFrame(np.eye(len(names))[:3] / 2, columns=names), "detail"),
        Section("persons", "Persons", pd.DataFrame({"person": names, "estimate": 0.1}), "rows"),
    )
    fields = {
        "title": f"Analysis of {names[0]}",
        "sections": sections,
        "findings": tuple(f"{name} is reliable." for name in names[:9]),
        "cautions": ("Twelve rows were left out.",),
        "methods": "Omega was estimated by maximum likelihood.",
        "references": (
            "Masters, G. N. (1982). A Rasch model for partial credit scoring. Psychometrika, 47(2), 149–174.",
        ),
        "labels": {names[0]: f"Wording of {names[-1]}"},
        "provenance": {"verb": "calibrate", "options": {"data": "/home/someone/file.csv", "items": list(names)}},
    }
    return Result(**fields | changes)


def _item_response_frames(names):
    location = np.linspace(-1.5, 1.5, len(names))
    steps = location[:, None] + np.array([-1.0, 0.1, 0.9])
    chances = softmax(np.insert(np.cumsum(GRID[:, None, None] - steps, axis=2), 0, 0, axis=2), axis=2)
    expected = (chances @ np.arange(4)).T
    noise = np.random.default_rng(0).normal
    size = len(names)
    return {
        "items": pd.DataFrame(
            {"item": names, "estimate": location, "infit": noise(1, 0.15, size), "outfit": noise(1, 0.25, size)}
        ),
        "thresholds": crossing(item=names, category=[1, 2, 3]).assign(measure=steps.ravel()),
        "category_curves": crossing(item=names, category=range(4), measure=GRID).assign(
            probability=chances.transpose(1, 2, 0).ravel()
        ),
        "expected_scores": crossing(item=names, measure=GRID).assign(expected=expected.ravel()),
        "observed_scores": crossing(item=names, measure=GRID[8:35:4]).assign(
            observed=(means := expected[:, 8:35:4].ravel()), lower=means - 0.1, upper=means + 0.1
        ),
        "information": pd.DataFrame(
            {"measure": GRID, "information": np.exp(-(GRID**2) / 8), "se": np.exp(GRID**2 / 16)}
        ),
        "person_distribution": pd.DataFrame({"lower": GRID, "upper": GRID + 0.2, "count": 99 * np.exp(-(GRID**2))}),
        "facets": with_limits(crossing(facet=names[:1], level=names), location / 2),
        "dif": with_limits(crossing(item=names, group=names[1:3]), noise(0, 0.1, 2 * size)).assign(
            flagged=lambda frame: frame["estimate"].abs() > 0.15
        ),
        "bias": with_limits(crossing(item=names, facet=names[:1], level=names[:5]), noise(0, 0.1, 5 * size)),
    }


def _reliability_frames(names):
    sizes = crossing(icc=[0.05, 0.1, 0.2], size=range(1, 51))
    design = crossing(name=["RkF", "Rc"], items=[2, 4], days=range(1, 15))
    return {
        "coefficients": with_limits(
            pd.DataFrame({"name": ["omega_2l", "omega_b", "omega_w"]}), np.array([0.8, 0.2, 0.7])
        ),
        "variance_by_level": crossing(item=names, level=["between", "within"]).assign(share=[0.2, 0.8] * len(names)),
        "parallel_analysis": crossing(level=["within", "between"], component=[1, 2, 3]).assign(
            observed=[2.0, 0.6, 0.4] * 2, threshold=[1.1, 1.0, 0.9] * 2
        ),
        "reliability_by_size": sizes.assign(
            reliability=expit(np.log(sizes["icc"] * sizes["size"])), current=sizes["icc"] == 0.1
        ),
        "design_point": pd.DataFrame({"size": [10], "reliability": [0.5]}),
        "reliability_by_items": pd.DataFrame({"items": [2, 4, 8], "reliability": [0.5, 0.67, 0.8]}),
        "nuisance_icc": with_limits(crossing(name=["omega_b"], nuisance_icc=[0, 0.1, 0.2]), np.array([0.8, 0.6, 0.4])),
        "reliability_over_time": with_limits(crossing(occasion=names), np.linspace(0.7, 0.8, len(names))),
        "decision_study": design.assign(reliability=expit(np.log(design["items"] * design["days"] / 4))),
    }


def _population_frames(names):
    return {
        "estimates": with_limits(crossing(name=["mean"], group=names[:3]), np.array([0.1, 0.3, 0.2])),
        "population": crossing(group=names[:2], measure=GRID).assign(
            density=np.exp(-np.r_[GRID**2, (GRID - 1) ** 2] / 2) / 2.5
        ),
        "cut_points": pd.DataFrame({"measure": [-1, 1], "label": names[1:3]}),
        "level_shares": with_limits(crossing(group=names[:2], level=names[2:5]), np.array([0.2, 0.5, 0.3] * 2)),
        "correction": with_limits(crossing(name=["mean", "expected_score"], step=names[:3]), np.arange(6) / 10),
    }


def with_curves(names, only=None):
    """A result with every plot, or with those that the curves in `only` give."""
    frames = _reliability_frames(names) | _item_response_frames(names) | _population_frames(names)
    return plain(names, curves={name: partial(frames[name].copy) for name in only or frames})
