"""--anchor: which items and facet levels keep the values of a saved calibration."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.data import Table
from scalegauge.data.cells import folded
from scalegauge.data.long_form import item_of_rows
from scalegauge.data.names import NameIndex
from scalegauge.errors import InputError
from scalegauge.irt.calibration import Calibration, Coding
from scalegauge.irt.parameters import Parameters
from scalegauge.irt.regrouping import Regrouping
from scalegauge.options import as_list
from scalegauge.responses.new_answers import refuse_unknown_codes, scale_of
from scalegauge.verbs.calibrate.request import Request
from scalegauge.words import flag, listing


def with_remembered(table: Table, request: Request, notes: list[str]) -> Request:
    """The anchors' own key, recoding, testlets and splits, as far as they fit these data and no others are given."""
    if request.anchor is None:
        return request
    saved, regrouping = request.anchor.coding, request.anchor.coding.regrouping
    names = item_of_rows(table, request.long[0], request.items)[0] if request.long else table.select(request.items)
    present = NameIndex(names)
    absent = {item for item in regrouping.sources(saved.items) if not present.matching(item)}
    testlets = request.testlets or {name: [*own] for name, own in regrouping.testlets.items() if absent.isdisjoint(own)}
    whole = NameIndex([*testlets, *(name for name in names if not any(name in own for own in testlets.values()))])
    remembered = {
        "key": {item: right for item, right in saved.key.items() if item not in absent},
        "recode": {old: new for old, new in saved.recode.items() if old.rpartition(":")[0] not in absent},
        "testlets": testlets,
        "split": {
            item: column
            for item, column in regrouping.splits.items()
            if whole.matching(item) and table.columns.matching(column)
        },
    }
    taken: dict[str, Any] = {
        name: own for name, own in remembered.items() if own and not as_list(getattr(request, name))
    }
    if taken:
        notes.append(f"The anchoring calibration's {listing(map(flag, taken), quote=False)} applied to these data too.")
    return replace(request, **taken)


def anchored_items(items: Sequence[str], regrouping: Regrouping, request: Request) -> Ints:
    """Each item's place in the anchoring calibration, or -1."""
    anchors = np.full(len(items), -1)
    if request.anchor is not None:
        own = NameIndex(items, "item")
        named = {*NameIndex(dict.fromkeys([*items, *map(regrouping.unsplit, items)])).matching_any(request.anchored)}
        for place, item in enumerate(request.anchor.coding.items):
            for name in own.matching(item):
                if not request.anchored or name in named or regrouping.unsplit(name) in named:
                    anchors[items.index(name)] = place
    return anchors


def with_anchored_codes(
    coding: Coding, tops: Ints, anchors: Ints, answers: Sequence[Floats], anchor: Calibration
) -> tuple[Coding, Ints]:
    """An anchored item is scored as it was in its calibration. Also the items' highest scores."""
    saved, held = anchor.coding, np.flatnonzero(anchors >= 0).tolist()
    lowest, tops, unchosen = coding.lowest.copy(), tops.copy(), dict(coding.unchosen)
    for item, source in zip(held, anchors[held], strict=True):
        name = coding.items[item]
        lowest[item] = saved.lowest[source] + _turned(coding, name, anchor, saved.items[source])
        tops[item], unchosen[name] = anchor.parameters.tops[source], saved.margins[:, source].tolist()
    coding, unseen = replace(coding, lowest=lowest, unchosen=unchosen), []
    for item in held:
        refuse_unknown_codes(coding.items[item], answers[item], *scale_of(coding, item, int(tops[item])))
        seen = lowest[item] + np.flatnonzero(anchor.parameters.possible[anchors[item]])
        if not (np.isin(answers[item], seen) | np.isnan(answers[item])).all():
            unseen.append(coding.items[item])
    if unseen:
        raise InputError(
            f"{listing(unseen)} now has answers in a category that the anchoring calibration never saw.\n"
            "Anchor only the other items, with --anchored."
        )
    return coding, tops


def _turned(coding: Coding, name: str, anchor: Calibration, saved_name: str) -> float:
    """How much higher than in the calibration the item's answers lie, for having been turned on another scale."""
    parts, were = (
        {folded(part): (part, each.reversed.get(part)) for part in each.regrouping.sources([own])}
        for each, own in ((coding, name), (anchor.coding, saved_name))
    )
    if anchor.is_published and anchor.coding.turning(saved_name) is None:
        return 0  # such parameters are for the answers as they are scored: after --reverse and --testlets
    if parts.keys() != were.keys():
        members = listing(part for part, _ in were.values())
        raise InputError(f"In the anchoring calibration '{name}' is made of {members}. Give it the same in --testlets.")
    for key, (part, turning) in parts.items():
        if (turning is None) != (were[key][1] is None):
            fix = "Add it to --reverse" if turning is None else "Take it out of --reverse"
            raise InputError(
                f"Item '{part}' was {'' if turning is None else 'not '}reversed in the anchoring calibration. {fix}."
            )
    return sum((turning or 0) - (were[key][1] or 0) for key, (_, turning) in parts.items())


def with_anchors(plain: Parameters, coding: Coding, anchors: Ints, request: Request) -> tuple[Parameters, Mask]:
    """The parameters with the anchored values in place, and which effects those are."""
    assert request.anchor is not None
    names = (tuple(map(folded, pair)) for pair in request.anchor.coding.effect_names)
    saved, wanted = dict(zip(names, request.anchor.parameters.effects, strict=True)), set(map(folded, request.anchored))
    values = np.array([saved.get(tuple(map(folded, pair)), np.nan) for pair in coding.effect_names])
    if wanted:
        values[[not wanted & {folded(pair[0]), folded("=".join(pair))} for pair in coding.effect_names]] = np.nan
    effects, anchored = np.nan_to_num(values), ~np.isnan(values)
    _refuse_idle(coding, anchors, anchored, request)
    _refuse_second_origin(coding, effects, anchored)
    return replace(plain.with_items_of(request.anchor.parameters, anchors), effects=effects), anchored


def _refuse_idle(coding: Coding, anchors: Ints, anchored: Mask, request: Request) -> None:
    levels = [pair for pair, is_anchored in zip(coding.effect_names, anchored, strict=True) if is_anchored]
    items = [item for item, source in zip(coding.items, anchors, strict=True) if source >= 0]
    names = [*items, *map(coding.regrouping.unsplit, items), *(facet for facet, _ in levels), *map("=".join, levels)]
    held = NameIndex(dict.fromkeys(names))
    idle = [name for name in request.anchored if not held.matching(name)]
    if idle or not (items or levels):
        raise InputError(
            "The data and the calibration in --anchor do not share "
            f"{listing(idle, last='or') or 'any item or facet level'}.\nCheck the names: a shared item or level must "
            "have the same name in both."
        )


def _refuse_second_origin(coding: Coding, effects: Floats, anchored: Mask) -> None:
    for facet, places in zip(coding.facets, coding.effect_places, strict=True):
        if facet.reference is not None and anchored[places].any():
            place = places[facet.levels.index(facet.reference)]
            if effects[place] or not anchored[place]:
                raise InputError(
                    f"--reference puts {facet.name} '{facet.reference}' at 0, but the anchors already set that facet's "
                    "origin.\nLeave --reference out, or leave the facet out of --anchored."
                )
