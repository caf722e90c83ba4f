"""--anchor: which items and facet levels keep the values of a saved calibration."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from scalegauge.arrays import Floats, Ints, Mask
from scalegauge.data.cells import folded
from scalegauge.data.names import NameIndex
from scalegauge.errors import InputError
from scalegauge.irt.calibration import Calibration, Coding
from scalegauge.irt.parameters import Parameters
from scalegauge.verbs.calibrate.new_answers import refuse_unknown_codes
from scalegauge.verbs.calibrate.request import Request
from scalegauge.words import listing


def anchored_items(items: Sequence[str], request: Request) -> Ints:
    """Each item's place in the anchoring calibration, or -1."""
    anchors = np.full(len(items), -1)
    if request.anchor is not None:
        saved, own = request.anchor.coding.items, NameIndex(items, "item")
        wanted = {item for pattern in request.anchored for item in own.matching(pattern)} if request.anchored else items
        for place, item in enumerate(saved):
            for name in set(own.matching(item)).intersection(wanted):
                anchors[items.index(name)] = place
    return anchors


def adopt_anchored_codes(
    coding: Coding, tops: Ints, anchors: Ints, answers: Sequence[Floats], anchor: Calibration
) -> None:
    """An anchored item is scored as it was in its calibration. Changes `coding.lowest` and `tops` in place."""
    for item in np.flatnonzero(anchors >= 0).tolist():
        saved, name, source = anchor.coding, coding.items[item], anchors[item]
        turned, was_turned = coding.reversed.get(name), saved.reversed.get(saved.items[source])
        if (turned is None) != (was_turned is None):
            fix = "Add it to --reverse" if turned is None else "Take it out of --reverse"
            raise InputError(
                f"Item '{name}' was {'' if turned is None else 'not '}reversed in the anchoring calibration. {fix}."
            )
        coding.lowest[item] = saved.lowest[source] + (turned or 0) - (was_turned or 0)
        tops[item] = anchor.parameters.tops[source]
        refuse_unknown_codes(coding, item, int(tops[item]), answers[item])


def with_anchors(
    plain: Parameters, coding: Coding, anchors: Ints, counts: Floats, request: Request
) -> tuple[Parameters, Mask]:
    """The parameters with the anchored values in place, and which effects those are."""
    assert request.anchor is not None
    given = plain.with_items_of(request.anchor.parameters, anchors)
    if (unknown := ((counts > 0) & ~given.possible).any(axis=1)).any():
        raise InputError(
            f"{listing(np.array(coding.items)[unknown])} now has answers in a category that the anchoring "
            "calibration never saw.\nAnchor only the other items, with --anchored."
        )
    effects, anchored = _anchored_effects(coding, request.anchor, request)
    _refuse_idle(coding, anchors, anchored, request)
    _refuse_second_origin(coding, effects, anchored)
    return replace(given, effects=effects), anchored


def _anchored_effects(coding: Coding, anchor: Calibration, request: Request) -> tuple[Floats, Mask]:
    names = (tuple(map(folded, pair)) for pair in anchor.coding.effect_names)
    saved, wanted = dict(zip(names, anchor.parameters.effects, strict=True)), set(map(folded, request.anchored))
    values = np.array([saved.get(tuple(map(folded, pair)), np.nan) for pair in coding.effect_names])
    if wanted:
        values[[not wanted & {folded(pair[0]), folded("=".join(pair))} for pair in coding.effect_names]] = np.nan
    return np.nan_to_num(values), ~np.isnan(values)


def _refuse_idle(coding: Coding, anchors: Ints, anchored: Mask, request: Request) -> None:
    levels = [pair for pair, is_anchored in zip(coding.effect_names, anchored, strict=True) if is_anchored]
    items = [item for item, source in zip(coding.items, anchors, strict=True) if source >= 0]
    held = NameIndex(dict.fromkeys([*items, *(facet for facet, _ in levels), *map("=".join, levels)]))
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
