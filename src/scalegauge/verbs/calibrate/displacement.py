"""How far the data would move each anchor."""

import numpy as np
import pandas as pd
from scipy.special import ndtr

from scalegauge.inference.significance import holm
from scalegauge.irt.diagnostics.directions import displacements
from scalegauge.irt.diagnostics.interactions import SIGNIFICANCE
from scalegauge.results import Section
from scalegauge.verbs.calibrate.fitting import Calibrated
from scalegauge.verbs.part import Part
from scalegauge.words import count, listing

DRIFTED = 0.5  # logits


def displacement(calibrated: Calibrated) -> Part:
    coding = calibrated.coding
    items, effects = np.flatnonzero(calibrated.wanted.fixed_items), np.flatnonzero(calibrated.anchored_effects)
    if not len(items) + len(effects):
        return Part()
    found = displacements(calibrated.fit, items, effects, calibrated.sampling)
    names = [*(("item", coding.items[item]) for item in items), *(coding.effect_names[place] for place in effects)]
    frame, z = pd.DataFrame(names, columns=["facet", "level"]), found.change / found.se
    frame = frame.assign(displacement=found.change, se=found.se, z=z, p_holm=holm(2 * ndtr(-np.abs(z))))
    frame["flagged"] = (frame["displacement"].abs() >= DRIFTED) & (frame["p_holm"] < SIGNIFICANCE)
    drifted = [f"'{row.level}' ({row.displacement:+.2f} logits)" for row in frame[frame["flagged"]].itertuples()]
    finding = (
        f"The data would move {listing(drifted, quote=False)} from the anchored value. Consider leaving such anchors "
        "out, with --anchored."
        if drifted
        else f"None of the {count(len(frame), 'anchor')} is clearly displaced by {DRIFTED} logits or more."
    )
    if len(items):
        mean = calibrated.calibration.errors[calibrated.fit.parameters.places.mean]
        finding = (
            f"On the anchors' scale the persons' mean is {calibrated.fit.parameters.mean:z.2f} (SE {mean:.2f}). "
            f"{finding}"
        )
    cautions = ["Standard errors take the anchored values as exact, and leave out their own error."]
    cautions += [
        f"No level of '{facet.name}' is anchored, so {facet.reference or 'their average'} is set at 0. If that is not "
        "what 0 was in the earlier calibration, the difference is in the persons' measures. Anchor a shared level."
        for facet, places in zip(coding.facets, coding.effect_places, strict=True)
        if len(items) and not calibrated.anchored_effects[places].any()
    ]
    if np.isnan(z).any():
        cautions.append(f"{listing(frame['level'][np.isnan(z)])} has no displacement: no other anchor can check it.")
    caption = "Anchors: how far the data would move each, in logits, if it alone were let go"
    section = Section("displacement", caption, frame, "main" if drifted else "detail")
    return Part(sections=[section], findings=[finding], cautions=cautions)
