"""With --key: the table of choices, their curves, and the items whose key is likely wrong."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

from scalegauge.arrays import Floats
from scalegauge.contents import Section
from scalegauge.data.cells import written
from scalegauge.irt.diagnostics.distractors import Choices, choice_table
from scalegauge.verbs.calibrate.analysis import Analysis
from scalegauge.verbs.part import Part
from scalegauge.words import count, decimal, listing


def distractors(analysis: Analysis) -> Part:
    if not (items := list(_choices(analysis))):
        return Part()
    measures = analysis.measurement.of_persons.estimate
    frame = pd.DataFrame(choice_table(items, measures))
    suspects = [
        f"'{row.item}' ('{row.choice}', r = {decimal(row.point_biserial)}, where the key is "
        f"{listing(analysis.units.keyed.scored.key[row.item], last='or')})"  # type: ignore[union-attr]
        for row in frame[frame["likely_key"]].itertuples()
    ]
    finding = (
        f"{count(len(suspects), 'item is', 'items are')} likely miskeyed, since those who do well on the others choose "
        f"a distractor: {listing(suspects, quote=False)}. Check the key."
    )
    caption = "Choices: who takes each, and its correlation with the score on the other items"
    return Part(
        sections=[Section("distractors", caption, frame, "detail")],
        findings=[finding] * bool(suspects),
        curves={"distractor_curves": partial(_curves, items, measures)},
    )


def _choices(analysis: Analysis) -> Iterator[Choices]:
    units, coding = analysis.units, analysis.coding
    if (read := units.keyed) is None:
        return
    totals, line = units.raw_scores(coding), units.line_of_row
    most = units.responses.item_sums(analysis.calibration.max_scores)
    for place, item in enumerate(read.items):
        if (groups := read.scored.choices.get(item)) is None:
            continue
        person = line if read.rows is None else line[read.rows[place]]
        if not (given := (groups.codes >= 0) & (person >= 0)).any():
            continue
        person, choice, right = person[given], groups.codes[given], read.columns[place][given]
        labels, is_key = list(map(written, groups.labels)), np.bincount(choice, right, len(groups.labels)) > 0
        if not is_key.any():
            unchosen = [key for key in read.scored.key[item] if key not in labels]
            labels, is_key = labels + unchosen, np.append(is_key, np.ones(len(unchosen), bool))
        own = item in coding.key  # an item that everybody answered alike is in no total
        rest = (totals[person] - own * right) / np.where(most[person] > own, most[person] - own, np.nan)
        yield Choices(item, labels, is_key, choice, person, rest)


def _curves(items: list[Choices], measures: Floats) -> pd.DataFrame:
    return pd.concat([pd.DataFrame(own.traces(measures)) for own in items], ignore_index=True)
