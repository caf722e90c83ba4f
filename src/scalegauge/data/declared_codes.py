"""Missing codes that the file or the user declares. A 9 that is no answer to an item may be an age or an id."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from scalegauge.arrays import Floats, Mask
from scalegauge.data.cells import BLANKS, Codes, Key, answer_key, answer_keys, listed_codes, written
from scalegauge.data.table import Table
from scalegauge.words import command_line, count, listing

FEW_VALUES = 120  # a column with more is an id or a measurement, and a code among its values needs no note
MOST_TEXTS = 100_000  # a column with more is an id


def with_declared_codes(table: Table, used: Sequence[str], answers: Sequence[str], given: Codes, saved: Codes) -> Table:
    """Blank the codes that plainly are no values of a `used` column, and those declared for it as COLUMN=CODE."""
    if not (codes := (*listed_codes(saved), *listed_codes(given))):
        return table
    table = replace(table, missing_codes=codes)
    general, met = table.declared_codes(), set[Key]()
    blanked, notes = {}, []
    for name in used:
        own, is_answer = table.declared_codes(name), name in answers
        holding = rows_holding(table, name, (general - met if is_answer else general) | own)
        met |= holding.keys()
        missing, others = own & holding.keys(), holding.keys() - own
        if others and not is_answer and "none" not in own:
            rest = pd.to_numeric(table.frame[name][~np.any([*holding.values()], axis=0)], errors="coerce").dropna()
            values = np.unique(rest.to_numpy(float))
            missing |= {key for key in others if isinstance(key, str) or _stands_apart(key, values)}
            if (kept := sorted(map(written, others - missing))) and len(values) <= FEW_VALUES:
                notes.append(
                    f"In '{name}', {listing(kept, quote=False)} fits in with the other values, and counts as one. "
                    f"If it means 'no answer' there too, add {command_line([f'{name}={kept[0]}'])} to --missing-codes."
                )
        if missing:
            blank = np.any([holding[key] for key in missing], axis=0)
            blanked[name], spelt = table.frame[name].mask(blank), listing(sorted(map(written, missing)), quote=False)
            notes.append(f"In '{name}', {spelt} counts as blank in {count(int(blank.sum()), 'row')} (--missing-codes).")
    if idle := [code for code in listed_codes(given) if table.split_code(code)[1] not in {*met, *BLANKS, "none"}]:
        spelt = listing(map(written, idle), last="or")
        notes.append(f"No cell that the analysis uses holds {spelt}, which --missing-codes declares.")
    return table.with_columns(blanked).noting(*notes)


def without_user_missing(table: Table, wanted: Sequence[str]) -> Table:
    """Blank the values that the file itself declares missing."""
    declared = {name: table.user_missing(name) for name in table.missing_ranges if name in table.kinds}
    blanked = {name: table.frame[name].mask(rows).infer_objects() for name, rows in declared.items() if rows.any()}
    asked = [name for name in table.columns.matching_any(wanted) if name in blanked]
    total = count(sum(int(declared[name].sum()) for name in asked), "value")
    note = f"The file declares {total} in {listing(asked)} as missing, so they count as blank."
    return table.with_columns(blanked).noting(*[note] * bool(asked))


def rows_holding(table: Table, name: str, keys: set[Key]) -> dict[Key, Mask]:
    """For each code that the column holds, as itself or as a value label, where it does."""
    column, labels = table.frame[name], table.value_labels.get(name, {})
    spellings = [(code, answer_key(label)) for code, label in labels.items()]
    if table.kinds[name] in "iuf":
        spellings += [(key, key) for key in keys if isinstance(key, float)]
    elif table.kinds[name] == "O" and keys and len(table.groups(name).labels) <= MOST_TEXTS:
        spellings += [(cell, key) for cell in column.dropna().unique() for key in answer_keys(cell)]
    found = {key: column.isin([cell for cell, own in spellings if own == key]).to_numpy(bool) for key in keys}
    return {key: rows for key, rows in found.items() if rows.any()}


def _stands_apart(code: float, values: Floats) -> bool:
    """Whether a code lies beyond the sorted other values, by more than any step among them explains."""
    if not len(values) or code == 0:
        return False
    gap = max(code - values[-1], values[0] - code)
    return bool(code < 0 <= values[0] or gap > max(min(2 * np.diff(values).max(initial=0), np.ptp(values)), 1))
