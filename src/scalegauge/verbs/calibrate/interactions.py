"""The tables and sentences of --dif and --bias."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from scalegauge.arrays import Ints
from scalegauge.data import limits
from scalegauge.data.cells import written
from scalegauge.data.names import NameIndex
from scalegauge.errors import FitError, InputError
from scalegauge.inference.significance import holm
from scalegauge.irt.diagnostics import interactions as engine
from scalegauge.irt.estimator import NoMaximum
from scalegauge.results import Section
from scalegauge.verbs.calibrate.fitting import Calibrated
from scalegauge.verbs.calibrate.request import Request
from scalegauge.verbs.part import Part
from scalegauge.words import count, listing

MOST_GROUPS, MOST_PAIRS = 100, 10_000
SIZES, SIZE_LIMITS = np.array(["negligible", "moderate", "large"]), (0.43, 0.64)  # 1 and 1.5 on the ETS delta scale
MOST_NAMED = 5
METHOD = (
    "{} was tested with score tests on the marginal likelihood{}, with p values adjusted for multiple tests "
    "(Holm, 1979). Significant differences were set free one at a time, and the rest tested again."
)


def dif(calibrated: Calibrated, request: Request) -> Part:
    frames, findings = [], []
    cautions: list[str] = []
    for column in dict.fromkeys(map(calibrated.units.table.name, request.dif)):
        groups, labels = _groups(calibrated, column)
        _within_limit(calibrated, len(labels), "--dif")
        found = _found(partial(engine.dif, calibrated.fit, calibrated.wanted, groups, calibrated.sampling), column)
        frame = _frame(calibrated, found, request.confidence)
        frame.insert(1, "group", np.array([f"{column}={label}" for label in labels])[found.level])
        frames.append(frame)
        versus = f"{column}={labels[0]}" if len(labels) == 2 else "the other groups"
        where = ("for " + frame["group"].astype(str)).tolist()
        findings.append(_finding(frame, f"DIF by '{column}', against {versus} at the same measure", where))
        cautions += _cautions(found, column)
        if blank := int((groups < 0).sum()):
            cautions.append(f"The DIF tests leave out {count(blank, 'person')} for whom '{column}' is blank.")
    if not frames:
        return Part()
    caption = "Differential item functioning: how much harder the item is for the group, in logits"
    method = METHOD.format("Differential item functioning", ", allowing the groups' means and SDs to differ")
    return Part(sections=_sections("dif", caption, frames), findings=findings, cautions=cautions, methods=[method])


def bias(calibrated: Calibrated, request: Request) -> Part:
    frames, findings, names = [], [], [facet.name for facet in calibrated.coding.facets]
    cautions: list[str] = []
    for name in dict.fromkeys(NameIndex(names, "facet").one(each) for each in request.bias):
        number = names.index(name)
        facet = calibrated.coding.facets[number]
        _within_limit(calibrated, len(facet.levels), "--bias")
        reference = 0 if facet.reference is None else facet.levels.index(facet.reference)
        fit, wanted, sampling = calibrated.fit, calibrated.wanted, calibrated.sampling
        found = _found(partial(engine.facet_bias, fit, wanted, number, reference, sampling), name)
        frame = _frame(calibrated, found, request.confidence)
        frame.insert(1, "facet", name)
        frame.insert(2, "level", np.array(facet.levels)[found.level])
        frames.append(frame)
        where = (f"under {name} '" + frame["level"].astype(str) + "'").tolist()
        findings.append(_finding(frame, f"Bias of single items by '{name}', beyond each level's overall effect", where))
        cautions += _cautions(found, name)
    if not frames:
        return Part()
    caption = "Bias: how much harder the item is at this level than its overall effect explains, in logits"
    method = METHOD.format("The interaction of items with facet levels", "")
    return Part(sections=_sections("bias", caption, frames), findings=findings, cautions=cautions, methods=[method])


def _groups(calibrated: Calibrated, column: str) -> tuple[Ints, list[str]]:
    """Each person's group, or -1, and the labels of the groups that have persons."""
    units, groups = calibrated.units, calibrated.units.table.groups(column)
    fix = "If it belongs to the answers, name it in --facets and --bias."
    own = units.persons.own_codes(groups, column, fix)[units.answered]
    present = np.unique(own[own >= 0])
    if len(present) < 2:
        raise InputError(f"'{column}' does not vary among the persons who answered. Name another column in --dif.")
    limits.at_most(MOST_GROUPS, len(present), f"groups in '{column}'", "For --dif, recode it into a few groups.")
    labels = list(map(written, groups.labels[present]))
    return np.where(own < 0, -1, np.searchsorted(present, own)), labels


def _within_limit(calibrated: Calibrated, n_levels: int, option: str) -> None:
    pairs = n_levels * len(calibrated.coding.items)
    limits.at_most(MOST_PAIRS, pairs, f"pairs of an item and a level for {option}", "Test a part of the data.")


def _found(test: Callable[[], engine.Interactions], column: str) -> engine.Interactions:
    try:
        return test()
    except NoMaximum:
        raise FitError(
            f"The model cannot be fitted with the groups of '{column}' apart.\nMerge its smallest groups, or fill in "
            "its blanks."
        ) from None


def _frame(calibrated: Calibrated, found: engine.Interactions, confidence: float) -> pd.DataFrame:
    margin, adjusted = stdtrit(calibrated.sandwich_freedom or np.inf, (1 + confidence) / 2) * found.se, holm(found.p)
    log_odds = np.abs(found.estimate * calibrated.fit.parameters.slopes[found.item])
    return pd.DataFrame(
        {
            "item": np.array(calibrated.coding.items)[found.item],
            "n": found.n,
            "estimate": found.estimate,
            "se": found.se,
            "lower": found.estimate - margin,
            "upper": found.estimate + margin,
            "z": found.z,
            "p": found.p,
            "p_holm": adjusted,
            "size": SIZES[np.searchsorted(SIZE_LIMITS, log_odds)],
            "flagged": adjusted < engine.SIGNIFICANCE,
            "refitted": found.freed,
        }
    )


def _sections(name: str, caption: str, frames: Sequence[pd.DataFrame]) -> list[Section]:
    frame = pd.concat(frames, ignore_index=True)
    brief = (*frame.columns[: list(frame).index("lower")], "p_holm", "size", "flagged")
    return [Section(name, caption, frame, "main" if len(frame) <= 40 else "detail", brief)]


def _finding(frame: pd.DataFrame, subject: str, where: Sequence[str]) -> str:
    if frame.empty:
        return f"{subject}: nothing could be tested."
    flagged = frame[frame["flagged"]].sort_values("estimate", key=abs, ascending=False)
    if flagged.empty:
        return f"{subject}: none of {count(len(frame), 'test')} is significant after Holm's correction."
    named = [
        f"'{row.item}' is {abs(row.estimate):.2f} logits {'harder' if row.estimate > 0 else 'easier'} "
        f"{where[row.Index]} ({row.size})"
        for row in flagged.itertuples()
    ]
    return (
        f"{subject}: {len(flagged):,} of {count(len(frame), 'test')} {'is' if len(flagged) == 1 else 'are'} "
        f"significant after Holm's correction. {listing(named, MOST_NAMED, quote=False)}."
    )


def _cautions(found: engine.Interactions, column: str) -> Iterator[str]:
    if found.n_untested:
        yield (
            f"No test was made for {count(found.n_untested, 'pair')} of an item and a level of '{column}': each needs "
            f"{engine.FEWEST_ANSWERS} answers there and elsewhere, and other items to be compared with."
        )
    if (2 * np.bincount(found.level, holm(found.p) < engine.SIGNIFICANCE) > np.bincount(found.level)).any():
        yield (
            f"Most items differ for some level of '{column}'. Each is measured against the others, so the data show "
            "which items part ways, but not which of them are at fault."
        )
