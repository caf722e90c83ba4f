"""`compare`: which of several calibrations of the same answers fits best?"""

from collections.abc import Iterator, Sequence
from dataclasses import fields
from itertools import permutations
from pathlib import Path

import numpy as np
import pandas as pd

from scalegauge.contents import Section
from scalegauge.data import limits
from scalegauge.errors import InputError
from scalegauge.files import FilePath
from scalegauge.irt.comparison import ModelRecord
from scalegauge.options import Names, as_list
from scalegauge.results import Result
from scalegauge.verbs.calibrate.saved import document_of
from scalegauge.verbs.wrapper import verb
from scalegauge.version import __version__
from scalegauge.words import listing, p_value

MOST_MODELS = 30
MOST_NAMED_TESTS = 6


@verb
def compare(models: Sequence[Result | FilePath], *, names: Names = None) -> Result:
    """Which of several calibrations of the same answers fits best?

    Gives each model's AIC and BIC, and a likelihood-ratio test wherever one model is a special case of another.

    Args:
        models: Two or more files that calibrate wrote with --save or --json or, in Python, its results.
        names: A name for each model. Otherwise a file's own name is used, or a description.
    """
    sources = as_list(models)
    if len(sources) < 2:
        raise InputError("compare needs two or more calibrations. In Python, give them as one list.")
    limits.at_most(MOST_MODELS, len(sources), "models", "Compare fewer at a time.")
    records, paths = zip(*map(_opened, sources), strict=True)
    by_name = dict(zip(_names(as_list(names), sources, records), records, strict=True))
    _refuse_incomparable(by_name)
    has_halo = any(record.has_halo for record in records)
    table, tests = _models(by_name, has_halo), _tests(by_name)
    shown = tests if has_halo else tests.drop(columns="design_effect")
    if_halo = (
        " Under the halo, each parameter of a facet counted by its design effect: in the criteria, and in the tests by "
        "Rao and Scott's second-order correction."
    )
    return Result(
        title="Comparison of models",
        sections=(
            Section("models", "Models: a lower AIC or BIC is better", table),
            Section("tests", "Likelihood-ratio tests of nested models", shown),
        ),
        findings=tuple(_findings(table, tests)),
        cautions=tuple(_cautions(by_name, tests)),
        methods=(
            f"With scalegauge {__version__}, {len(records)} models of the answers of {records[0].n_persons:,} persons "
            "were compared on their marginal likelihood, by AIC (Akaike, 1974) and by BIC (Schwarz, 1978) with the "
            f"number of persons as the sample size{', and nested models by likelihood-ratio tests' * bool(len(tests))}."
            f"{if_halo * has_halo}"
        ),
        inputs=tuple(dict.fromkeys(path for own in paths for path in own)),
    )


def _opened(source: Result | FilePath) -> tuple[ModelRecord, tuple[Path, ...]]:
    fix = "Give results of calibrate, or the files that its --save or --json wrote."
    document, paths = document_of(source, fix)
    try:
        found = document.get("provenance", document)["fit"]
        record = ModelRecord(**{field.name: found[field.name] for field in fields(ModelRecord) if field.name in found})
        factors = np.array([[1, 1, 1], *record.design_effects.values()])
        is_whole = np.isfinite([record.loglik, record.n_parameters, *factors.flat]).all() and record.n_persons > 0
        if is_whole and factors[:, 1:].min() > 0 and _described(record) and record.is_within(record):
            return record, paths
    except (AttributeError, KeyError, TypeError, ValueError):
        pass
    name = source.title if isinstance(source, Result) else source
    raise InputError(f"'{name}' is not a fit of calibrate, or is damaged. {fix}")


def _described(record: ModelRecord) -> str:
    """'pcm + mode + responded (covariate)'."""
    scales = f" ({len(record.scales)} scales)" * (len(record.scales) > 1)
    extras = [
        *(f"{name} (covariate)" for name in record.covariates),
        *(f"{item} by {column}" for item, column in record.splits.items()),
        *[f"{record.cluster} (cluster)"] * bool(record.cluster),
    ]
    return " + ".join([record.model + scales, *record.facets, *extras]) + ", anchored" * bool(record.anchors)


def _names(given: Sequence[str], sources: Sequence[Result | FilePath], records: Sequence[ModelRecord]) -> list[str]:
    if given and not len(set(map(str, given))) == len(given) == len(sources):
        raise InputError(f"--names needs {len(sources)} different names, one for each model.")
    names = list(map(str, given)) or [
        _described(record) if isinstance(source, Result) else Path(source).stem
        for source, record in zip(sources, records, strict=True)
    ]
    return names if len(set(names)) == len(names) else [f"{number}: {name}" for number, name in enumerate(names, 1)]


def _refuse_incomparable(records: dict[str, ModelRecord]) -> None:
    if weighted := [name for name, record in records.items() if record.is_design_based]:
        raise InputError(
            f"{listing(weighted)} was fitted with --weights, --strata or --psu, and then the likelihood-ratio test, "
            "AIC and BIC do not hold.\nUse the larger model's design-based tests, in its tables facet_summary and "
            "regression, or compare fits without those options."
        )
    (first, own), *others = records.items()
    for name, other in others:
        if (other.answers, other.n_persons) != (own.answers, own.n_persons):
            sizes = f": they have {own.n_persons:,} and {other.n_persons:,} persons"
            sizes *= other.n_persons != own.n_persons
            raise InputError(
                f"'{first}' and '{name}' are not fits of the same answers{sizes}.\nUse the same rows, --items and "
                "--person in both, and the same --testlets. A blank facet or --split column leaves out answers: remove "
                "such rows first."
            )


def _models(records: dict[str, ModelRecord], has_halo: bool) -> pd.DataFrame:
    frame = pd.DataFrame(
        {"model": name, "description": _described(own), "loglik": own.loglik, "n_parameters": own.n_parameters}
        | own.criteria()
        | {f"{name}_adj": value for name, value in own.criteria(records.values()).items() if has_halo}
        for name, own in records.items()
    )
    return frame.drop(columns="description") if frame["model"].equals(frame["description"]) else frame


def _tests(records: dict[str, ModelRecord]) -> pd.DataFrame:
    rows = [(*pair, *test) for pair in permutations(records, 2) if (test := records[pair[0]].against(records[pair[1]]))]
    return pd.DataFrame(rows, columns=["smaller", "larger", "chi_square", "df", "design_effect", "p"])


def _findings(table: pd.DataFrame, tests: pd.DataFrame) -> Iterator[str]:
    criteria = (table.get(f"{name}_adj", table[name]) for name in ("aic", "bic"))
    by_aic, by_bic = (listing(table["model"][own < own.min() + 0.05], last="or") for own in criteria)
    adjusted = "Adjusted for the halo, " * ("aic_adj" in table)
    if by_aic == by_bic:
        yield f"{adjusted}AIC and BIC both prefer {by_aic}."
    else:
        yield f"{adjusted}AIC prefers {by_aic}. BIC, which charges more for each parameter, prefers {by_bic}."
    steps = set(zip(tests["smaller"], tests["larger"], strict=True))
    direct = [
        row
        for row in tests.itertuples()
        if not any((row.smaller, name) in steps and (name, row.larger) in steps for name in table["model"])
    ]
    for row in direct[:MOST_NAMED_TESTS]:
        inflated = f", which the halo inflates {row.design_effect:.1f} times" * (row.design_effect >= 1.05)
        yield (
            f"'{row.larger}' fits {'better' if row.p < 0.05 else 'no better, beyond chance,'} than '{row.smaller}' "
            f"(chi-square({row.df:,}) = {row.chi_square:,.1f}{inflated}, {p_value(row.p)})."
        )


def _cautions(records: dict[str, ModelRecord], tests: pd.DataFrame) -> Iterator[str]:
    if tests.empty:
        yield "No model is a special case of another with more parameters, so there is no likelihood-ratio test."
    if old := [name for name, record in records.items() if record.facets and not record.design_effects]:
        yield f"An earlier version saved {listing(old)}, with no check for a halo. Calibrate again before you compare."
    swapped = {
        column
        for one, other in permutations(records.values(), 2)
        for column in set(one.facets) & set(other.covariates)
        if set(one.terms) == set(other.terms)
    }
    if swapped:
        yield (
            f"{listing(sorted(swapped))} fits alike as a facet and as a covariate. The data cannot choose between "
            "distorted answers and persons who really differ."
        )
    pairs = zip(tests["smaller"], tests["larger"], strict=True)
    added = {term for small, large in pairs for term in records[large].terms if term not in records[small].terms}
    if columns := sorted({own for each in records.values() for own in each.splits.values() if f"SD of {own}" in added}):
        yield (
            f"The first split by {listing(columns)} also gives its groups their own means and SDs, so its test is of "
            "those too, and is no evidence of DIF. To test the item alone, use calibrate --dif."
        )
    if len({record.cluster for record in records.values()}) > 1:
        yield "A test that adds a variance between clusters allows for its bound at zero."
