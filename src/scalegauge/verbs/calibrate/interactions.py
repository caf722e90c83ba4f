"""Items and levels that part from the rest: DIF, bias, and the displacement of anchors.

These are tests on the one-level model. Any clusters are its sampling units.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from scalegauge.contents import Section
from scalegauge.data import limits
from scalegauge.data.cells import written
from scalegauge.data.names import NameIndex
from scalegauge.errors import FitError, InputError
from scalegauge.irt.diagnostics import interactions as engine
from scalegauge.irt.diagnostics.directions import DRIFTED, displacements
from scalegauge.irt.estimator import NoMaximum
from scalegauge.verbs.calibrate.analysis import Analysis
from scalegauge.verbs.part import Part
from scalegauge.words import command_line, count, listing

MOST_GROUPS, MOST_PAIRS = 100, 10_000
MOST_NAMED = 5
FEW_DF = 10
METHOD = (
    "{} was tested with score tests on the marginal likelihood{}, with p values adjusted for multiple tests "
    "(Holm, 1979). Significant differences were set free one at a time, and the rest tested again."
)


def dif(analysis: Analysis) -> Part:
    frames, findings, cautions = [], [], list[str]()
    for column in dict.fromkeys(map(analysis.units.table.name, analysis.request.dif)):
        groups = analysis.units.groups(column, "If it belongs to the answers, name it in --facets and --bias.")
        if len(labels := [f"{column}={written(label)}" for label in groups.labels]) < 2:
            raise InputError(f"'{column}' does not vary among the persons who answered. Name another column in --dif.")
        limits.at_most(MOST_GROUPS, len(labels), f"groups in '{column}'", "For --dif, recode it into a few groups.")
        found = _tested(analysis, column, len(labels), engine.dif, groups.codes)
        frames.append(frame := _frame(analysis, found, group=np.array(labels)[found.level]))
        against = labels[0] if len(labels) == 2 else "the other groups"
        subject, split = f"DIF by '{column}', against {against} at the same measure", ["--split", f"ITEM={column}"]
        remedy = f" To keep such an item, use {command_line(split)}." * int(found.flagged[0].any())
        findings.append(_finding(frame, subject, [f"for {labels[level]}" for level in found.level]) + remedy)
        cautions += _cautions(found, column)
        if blank := int((groups.codes < 0).sum()):
            cautions.append(f"The DIF tests leave out {count(blank, 'person')} for whom '{column}' is blank.")
    caption = (
        "Differential item functioning: how much harder the item is for the group, in logits, and how much steeper"
    )
    method = METHOD.format(
        "Differential item functioning in location and in slope", ", allowing the groups' means and SDs to differ"
    )
    return _part("dif", caption, frames, findings=findings, cautions=cautions, methods=[method])


def bias(analysis: Analysis) -> Part:
    frames, findings, cautions, names = [], [], list[str](), [facet.name for facet in analysis.coding.facets]
    for name in dict.fromkeys(NameIndex(names, "facet").one(each) for each in analysis.request.bias):
        facet = analysis.coding.facets[number := names.index(name)]
        reference = 0 if facet.reference is None else facet.levels.index(facet.reference)
        found = _tested(analysis, name, len(facet.levels), engine.facet_bias, number, reference)
        frames.append(frame := _frame(analysis, found, facet=name, level=np.array(facet.levels)[found.level]))
        where = [f"under {name} '{facet.levels[level]}'" for level in found.level]
        findings.append(_finding(frame, f"Bias of single items by '{name}', beyond each level's overall effect", where))
        cautions += _cautions(found, name)
    caption = "Bias: how much harder the item is at this level than its overall effect explains, in logits"
    method = METHOD.format("The interaction of items with facet levels", "")
    return _part("bias", caption, frames, findings=findings, cautions=cautions, methods=[method])


def _tested(
    analysis: Analysis, column: str, n_levels: int, test: Callable[..., engine.Interactions], *which: Any
) -> engine.Interactions:
    pairs = n_levels * len(analysis.coding.items)
    limits.at_most(MOST_PAIRS, pairs, f"pairs of an item and a level of '{column}'", "Test a part of the data.")
    try:
        return test(analysis.one_level, analysis.wanted, *which, analysis.sampling)
    except NoMaximum:
        raise FitError(
            f"The model cannot be fitted with the groups of '{column}' apart.\nMerge its smallest groups, or fill in "
            "its blanks."
        ) from None


def _frame(analysis: Analysis, found: engine.Interactions, **where: Any) -> pd.DataFrame:
    items = np.array(analysis.coding.items)[found.item]
    return pd.DataFrame({"item": items, **where, **found.columns(analysis.confidence)})


def _part(name: str, caption: str, frames: Sequence[pd.DataFrame], **words: Any) -> Part:
    if not frames:
        return Part()
    frame = pd.concat(frames, ignore_index=True)
    brief = (*frame.columns[: list(frame).index("lower")], "p_holm")
    brief += ("slope", "slope_p_holm") * ("slope" in frame) + ("size", "flagged")
    return Part(sections=[Section(name, caption, frame, "main" if len(frame) <= 40 else "detail", brief)], **words)


def _finding(frame: pd.DataFrame, subject: str, where: Sequence[str]) -> str:
    if frame.empty:
        return f"{subject}: nothing could be tested."
    flagged = frame[frame["flagged"]].sort_values("log_odds", key=abs, ascending=False)
    flagged, kinds = flagged.sort_values("size", kind="stable"), " in location and in slope" * ("slope" in frame)
    if flagged.empty:
        return f"{subject}: none of {count(len(frame), 'comparison')}{kinds} is significant after Holm's correction."
    named = [f"'{row.item}' {_difference(row)} {where[row.Index]} ({row.size})" for row in flagged.itertuples()]
    return (
        f"{subject}: {len(flagged):,} of {count(len(frame), 'comparison')} {'is' if len(flagged) == 1 else 'are'} "
        f"significant after Holm's correction. {listing(named, MOST_NAMED, quote=False)}."
    )


def _difference(row: Any) -> str:
    kind = getattr(row, "kind", "uniform")
    ways = [f"is {abs(row.estimate):.2f} logits {'harder' if row.estimate > 0 else 'easier'}"] * (kind != "slope")
    if kind != "uniform":
        ways.append(f"has a slope {abs(row.slope):.2f} {'higher' if row.slope > 0 else 'lower'}")
    return " and ".join(ways)


def _cautions(found: engine.Interactions, column: str) -> Iterator[str]:
    if found.df < FEW_DF:
        yield f"The tests by '{column}' rest on few clusters or sampling units, and can miss even large differences."
    if found.n_untested:
        yield (
            f"No test was made for {count(found.n_untested, 'pair')} of an item and a level of '{column}': each needs "
            f"{engine.FEWEST_ANSWERS} answers there and elsewhere, and other items to be compared with."
        )
    if unknown := int(np.isnan(found.kinds[-1].z).sum()):
        yield f"The answers do not determine the slopes in {count(unknown, 'comparison')} by '{column}'."
    if (2 * np.bincount(found.level, found.flagged[0]) > np.bincount(found.level)).any():
        yield (
            f"Most items differ for some level of '{column}'. Each is measured against the others, so the data show "
            "which items part ways, but not which of them are at fault."
        )


def displacement(analysis: Analysis) -> Part:
    coding = analysis.coding
    items, effects = np.flatnonzero(analysis.wanted.fixed_items), np.flatnonzero(analysis.anchored_effects)
    if not len(items) + len(effects):
        return Part()
    found = displacements(analysis.one_level, items, effects, analysis.sampling)
    names = [*(("item", coding.items[item]) for item in items), *(coding.effect_names[place] for place in effects)]
    frame = pd.DataFrame(names, columns=["facet", "level"]).assign(**found)
    drifted = [f"'{row.level}' ({row.displacement:+.2f} logits)" for row in frame[frame["flagged"]].itertuples()]
    finding = (
        f"The data would move {listing(drifted, quote=False)} from the anchored value. Consider leaving such anchors "
        "out, with --anchored."
        if drifted
        else f"None of the {count(len(frame), 'anchor')} is clearly displaced by {DRIFTED} logits or more."
    )
    if len(items):
        mean = analysis.calibration.errors[analysis.parameters.places.mean]
        finding = (
            f"On the anchors' scale the persons' mean is {analysis.parameters.mean:z.2f} (SE {mean:.2f}). {finding}"
        )
    cautions = ["Standard errors take the anchored values as exact, and leave out their own error."]
    cautions += [
        f"No level of '{facet.name}' is anchored, so {facet.reference or 'their average'} is set at 0. If that is not "
        "what 0 was in the earlier calibration, the difference is in the persons' measures. Anchor a shared level."
        for facet, places in zip(coding.facets, coding.effect_places, strict=True)
        if len(items) and not analysis.anchored_effects[places].any()
    ]
    if (lone := frame["z"].isna()).any():
        cautions.append(f"{listing(frame['level'][lone])} has no displacement: no other anchor can check it.")
    caption = "Anchors: how far the data would move each, in logits, if it alone were let go"
    section = Section("displacement", caption, frame, "main" if drifted else "detail")
    return Part(sections=[section], findings=[finding], cautions=cautions)
