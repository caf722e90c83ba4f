"""Columns of text to columns of numbers, where that loses nothing: 4,5 and 1 234.5 are numbers, but 007 is a name."""

import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from typing import TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from scalegauge.data.cells import BLANKS, sound_text, written
from scalegauge.errors import InputError

Text: TypeAlias = pa.ChunkedArray
_SAMPLE = 200
_GAPS = " '’\u00a0\u202f"  # between thousands, whatever the decimal mark


def _number_pattern(mark: str) -> str:
    thousands = ("," if mark == "." else ".") + _GAPS
    return rf"^[-+−]?([1-9]\d{{0,2}}([{thousands}]\d{{3}})+|\d*)([{mark}]\d+([eE][-+]?\d+)?)?$"


_PATTERNS = {mark: _number_pattern(mark) for mark in ".,"}
_DECIMAL_COMMA = "A comma in a number was read as the decimal mark (--decimal)."
_ASSUMED = {  # by what a column shows, and the mark that it is read with
    (",", ","): _DECIMAL_COMMA,
    (",?", ","): _DECIMAL_COMMA,
    (",?", "."): "Numbers such as 1,234 were read as thousands, since other columns have decimal points (--decimal).",
    (".?", ","): "Numbers such as 1.234 were read as thousands, since other columns have decimal commas (--decimal).",
}


def typed_columns(
    columns: Mapping[str, Text], wanted: Collection[str], decimal: str | None, separator: str, pointed: Collection[str]
) -> tuple[dict[str, pd.Series], tuple[str, ...]]:
    """Each column as numbers if that is what it holds, and notes on the decimal mark that was assumed."""
    decimal = _given_mark(decimal)
    digits = {name: found for name, text in columns.items() if (found := _single_digits(text)) is not None}
    shown = {name: _marks_shown(text) for name, text in columns.items() if name not in digits}
    # Between commas, an unasked "1,3" is likelier a list of ticked boxes than a number.
    shown = {name: marks for name, marks in shown.items() if separator != "," or name in wanted or "," not in marks}
    sure = {marks for name, marks in shown.items() if marks in (".", ",") and name not in pointed}
    typed, notes = {}, []
    for name, text in columns.items():
        own = shown.get(name, "")
        mark = "." if name in pointed else decimal or _mark(own, sure, separator)
        if own == ".?" and name not in pointed and not (decimal or sure) and _may_be_thousands(text, separator):
            mark = ""
        if not mark and name in wanted:
            raise _undecided(name, text)
        typed[name] = digits[name] if name in digits else _typed(text, mark).to_pandas()
        if name in wanted and not decimal and (note := _ASSUMED.get((own, mark))):
            notes.append(note)
    return typed, tuple(dict.fromkeys(notes))


def amounts(columns: Mapping[str, pd.Series], decimal: str | None) -> dict[str, pd.Series]:
    """Those columns of text that hold sums of money in one currency, percentages or numbers with commas, as numbers."""
    typed = {}
    for name, column in columns.items():
        top = "".join(cell[:40] for cell in column.head(_SAMPLE).tolist() if isinstance(cell, str))
        signs = "".join(filter(_is_unit, set(top)))
        if len(signs) > 1 or not (signs or "," in top) or 2 * sum(map(str.isalpha, top)) > len(top):
            continue
        cells = column.astype(object).fillna("").tolist()
        text = text_column([sound_text(written(cell)).replace(signs, "").strip() for cell in cells])
        shown = _marks_shown(text)
        # Money has no third decimal, but a dollar price may; and no percentage runs into thousands.
        settled = {",?": "," if signs == "%" else "." * bool(signs), ".?": {"€": ",", "%": ".", "": "."}.get(signs, "")}
        if not (mark := _given_mark(decimal) or settled.get(shown, shown or ".")):
            raise _undecided(name, text)
        if (numbers := _typed(text, mark)).type != pa.string():
            typed[name] = numbers.to_pandas()
    return typed


def _is_unit(sign: str) -> bool:
    return sign == "%" or unicodedata.category(sign) == "Sc"


def _given_mark(decimal: str | None) -> str | None:
    if (mark := {"point": ".", "comma": ","}.get(decimal or "", decimal)) not in (None, ".", ","):
        raise InputError(f"--decimal is point or comma, not '{decimal}'.")
    return mark


def _may_be_thousands(text: Text, separator: str) -> bool:
    """Semicolons go with decimal commas; and 950 beside 24.377 is likelier the smaller of the two."""
    return separator == ";" or _any(pc.match_substring_regex(text, r"^[1-9]\d\d$"))


def _undecided(name: str, text: Text) -> InputError:
    example = text.filter(pc.match_substring_regex(text, "[.,]"))[0].as_py()
    decimal, thousands = ("comma", "point") if "," in example else ("point", "comma")
    return InputError(
        f"In '{name}', numbers such as {example} could have a decimal {decimal}, or a {decimal} between thousands.\n"
        f"Give --decimal {decimal} for the first, or --decimal {thousands} for the second."
    )


def _single_digits(text: Text) -> pd.Series | None:
    """Most columns of a questionnaire hold one digit or nothing, and need no more thought."""
    sizes = pc.binary_length(text).to_numpy()
    if not len(sizes) or sizes.max() > 1:
        return None
    try:
        return (text if sizes.all() else pc.if_else(sizes > 0, text, None)).cast(pa.int64()).to_pandas()
    except pa.ArrowInvalid:
        return None


def _marks_shown(text: Text) -> str:
    """The decimal mark that a column's numbers prove: '.', ',', or '.?' and ',?' for 1.234 and 1,234, or none."""
    cells = [
        cell.strip() for mark in ",." for cell in text.filter(pc.match_substring(text, mark))[:_SAMPLE].to_pylist()
    ]
    fits = [(cell, {mark for mark in ".," if re.match(_PATTERNS[mark], cell)}) for cell in cells]
    numbers = [(cell, marks) for cell, marks in fits if marks]
    possible = {".", ","}.intersection(*(marks for _, marks in numbers))
    if not numbers or not possible:
        return ""
    return possible.pop() if len(possible) == 1 else ",?" if "," in numbers[0][0] else ".?"


def _mark(shown: str, sure: set[str], separator: str) -> str:
    """A column's decimal mark: its own evidence, then the other columns'. Empty when 1,234 could be either."""
    if shown in ("", ".", ","):
        return shown or "."
    if len(sure) == 1:
        return next(iter(sure))
    return "." if shown == ".?" else "," if separator == ";" else ""


def _typed(text: Text, mark: str) -> Text:
    if len(text) > _SAMPLE and pc.count_distinct(text[:_SAMPLE]).as_py() < _SAMPLE // 2:
        encoded = text.combine_chunks().dictionary_encode()  # answers repeat, so each spelling is read once
        return _typed_cells(pa.chunked_array([encoded.dictionary]), mark).take(encoded.indices)
    return _typed_cells(text, mark)


def _typed_cells(text: Text, mark: str) -> Text:
    trimmed = pc.utf8_trim_whitespace(text)
    cells = pc.if_else(pc.is_in(pc.utf8_lower(trimmed), pa.array(list(BLANKS))), None, trimmed)
    if mark == "." and (numbers := _numbers(cells)) is not None:
        return numbers
    if mark:
        spelt = pc.match_substring_regex(cells, _PATTERNS[mark])
        plain = pc.replace_substring_regex(cells, f"[{'.' if mark == ',' else ','}{_GAPS}]", "")
        plain = pc.replace_substring(pc.replace_substring(plain, ",", "."), "−", "-")
        if (numbers := _numbers(pc.if_else(spelt, plain, cells))) is not None:
            return numbers
        if mark == ",":  # numbers among words, such as "Don't know"
            text = pc.if_else(pc.fill_null(spelt, False), plain, text)
    return pc.if_else(pc.equal(text, ""), None, text)


def _numbers(cells: Text) -> Text | None:
    """The cells as numbers, unless they are not, or are identifiers that would change: 007, 1.10, 12E3, 18 digits."""
    try:
        numbers = cells.cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    if _any(pc.match_substring_regex(cells, r"^(0\d|\d{16,}$|\d+[eE]\d+$)")) or _any(pc.is_inf(numbers)):
        return None
    if not _any(pc.not_equal(pc.floor(numbers), numbers)):
        small = not _any(pc.greater(pc.abs(numbers), 2.0**53))
        return numbers.cast(pa.int64()) if small and not numbers.null_count else numbers
    padded = pc.and_not(pc.and_(pc.ends_with(cells, "0"), pc.match_substring(cells, ".")), pc.ends_with(cells, ".0"))
    if _any(padded) and _any(pc.is_in(numbers.filter(pc.invert(padded)), numbers.filter(padded).combine_chunks())):
        return None
    return numbers


def _any(mask: Text) -> bool:
    return bool(pc.any(mask).as_py())


def text_column(cells: Sequence[str | None]) -> Text:
    return pa.chunked_array([pa.array(cells, pa.string())])
