"""The tables and curves that are particular to persons crossed with occasions."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import partial

import numpy as np
import pandas as pd

from scalegauge.arrays import Floats, Ints
from scalegauge.composite.diary.analysis import Diary
from scalegauge.composite.diary.coefficients import cranford_formulas
from scalegauge.composite.diary.designs import OCCASION
from scalegauge.composite.diary.occasion_test import OccasionTest, occasion_test
from scalegauge.composite.planning import Components
from scalegauge.inference.intervals import Estimate
from scalegauge.results import Result, Section
from scalegauge.verbs.reliability import tables as shared
from scalegauge.verbs.reliability.diary import crossed_wording, tables
from scalegauge.verbs.reliability.request import Request
from scalegauge.verbs.reliability.scale import Scale

MEANINGS = {
    "omega_2l": "raw score",
    "omega_b": "person mean",
    "omega_w": "score centred on the person's mean",
    "omega_b_ar": "person mean, allowing for autocorrelation",
    "icc_latent": "share of the trait between persons",
    "autocorrelation": "within factor, one occasion apart",
    "RkF": "person mean, same occasions for all",
    "R1F": "one occasion, the same for all",
    "R1R": "one occasion, drawn for each person",
    "RkR": "person mean, occasions drawn for each",
    "Rc": "change within a person",
}
PLANNED_DAYS = (1, 2, 3, 5, 7, 10, 14, 21, 30, 60)


def describe(analysis: Diary, omegas: Sequence[Estimate], totals: Floats, scale: Scale, request: Request) -> Result:
    found = {each.name: each for each in (*analysis.autocorrelated, *analysis.g_coefficients, *omegas)}
    tests = {
        "occasion_variance": occasion_test(totals, *analysis.design.codes),
        "reliability_changes": analysis.by_occasion[1],
    }
    scores = shared.scores(scale, totals)
    occasions, components, size = (
        _occasions(analysis, scale, totals),
        analysis.g_components,
        analysis.design.harmonic_size,
    )
    counts = {"ncomp_between": analysis.base.screes[0].n_components, "n_repeated_keys": analysis.crossing.n_repeats}
    curves = {"decision_study": partial(_decision_curve, components, size)}
    if occasions.frame["estimate"].notna().any():
        curves["reliability_over_time"] = partial(pd.DataFrame.dropna, occasions.frame)
    return Result(
        title="Reliability in a diary",
        sections=(
            shared.coefficients([found[name] for name in MEANINGS if name in found], request.confidence, MEANINGS),
            tables.summary(analysis, "n_occasions", counts),
            _tests(tests),
            _variance_components(analysis),
            _decision_study(components, size),
            occasions,
            scores,
            _persons(analysis, scale, totals),
        ),
        findings=tuple(crossed_wording.findings(analysis, found, tests, request)),
        cautions=tuple(crossed_wording.cautions(analysis, scale, request)),
        methods=crossed_wording.methods(analysis, found, tests, request),
        provenance={"generalizability": analysis.g_study.record()},
        curves=curves,
    )


def _tests(tests: dict[str, OccasionTest | None]) -> Section:
    rows = [{"name": name} | asdict(test) for name, test in tests.items() if test]
    frame = pd.DataFrame(rows, columns=["name", "chi_square", "df", "p"])
    return Section("tests", "Tests of differences between occasions", frame, "detail")


def _variance_components(analysis: Diary) -> Section:
    components = analysis.g_components
    common, unique = components.common / components.n_items**2, components.unique / components.n_items
    variances = np.array([*common[:2], analysis.item_variance, common[2], *unique])
    sources = ["person", "time", "item", "person_by_time", "person_by_item", "time_by_item", "residual"]
    frame = pd.DataFrame({"name": sources, "variance": variances, "share": variances / variances.sum()})
    return Section("variance_components", "Generalizability study: REML variances of a single answer", frame, "detail")


def _planned(components: Components, days: Ints) -> pd.DataFrame:
    """Cranford's coefficients for each number of `days`, with half, as many and up to three times as many items."""
    lengths = np.unique(np.ceil(components.n_items * np.array([0.5, 1, 1.5, 2, 3])).astype(int))
    n_days, n_items = (each.ravel() for each in np.meshgrid(days, lengths, indexing="ij"))
    formulas, variances = cranford_formulas(n_days * 1.0), components.variances(n_items * 1.0)
    columns = {name: formulas[name](variances) for name in ("RkF", "RkR", "Rc")}
    return pd.DataFrame({"days": n_days, "items": n_items} | columns)


def _decision_study(components: Components, size: float) -> Section:
    frame = _planned(components, np.unique([*PLANNED_DAYS, round(size)]))
    return Section("decision_study", "Decision study: other numbers of occasions and items", frame, "detail")


def _decision_curve(components: Components, size: float) -> pd.DataFrame:
    days = np.unique(np.geomspace(1, max(30, 1.5 * size), 60).round().astype(int))
    return _planned(components, days).melt(["days", "items"], var_name="name", value_name="reliability")


def _occasions(analysis: Diary, scale: Scale, totals: Floats) -> Section:
    assert scale.time is not None
    sizes = analysis.design.sizes[OCCASION]
    columns = {"occasion": scale.time.labels, "n": sizes, "mean": np.bincount(scale.time.codes, totals) / sizes}
    frame = pd.DataFrame(columns | asdict(analysis.by_occasion[0]))
    return Section(
        "occasions", "Omega among the persons at each occasion", frame, "detail" if len(sizes) <= 60 else "rows"
    )


def _persons(analysis: Diary, scale: Scale, totals: Floats) -> Section:
    own = analysis.by_person
    within = {"omega_w": own.estimate, "omega_w_lower": own.lower, "omega_w_upper": own.upper}
    frame = pd.DataFrame(tables.cluster_columns(analysis, scale, totals) | within)
    caption = "Each person's mean score and its reliability, and the reliability of the person's own changes"
    return Section("clusters", caption, frame, "rows")
