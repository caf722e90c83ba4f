"""What one cell means: a number, a word, or a blank."""

import math
import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from scalegauge.arrays import Floats
from scalegauge.options import as_list

Codes = str | float | Sequence[str | float] | None  # the type of `missing_codes`: numbers or words
Key = float | str  # the form in which answers and codes are compared

# What R, SPSS, Stata, SAS, spreadsheets and databases write for a missing number.
BLANKS = frozenset({"", ".", "-", "–", "—", "na", "n/a", "#n/a", "#na", "<na>", "nan", "null", "#null!", "\\n"})

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?")
_NUMBERED = (  # '5 - Fully true', '(5) Fully true', 'Fully true (5)'
    re.compile(r"[(\[]?(?P<number>[+-]?\d+) ?[-–—=:.)\]] ?(?P<words>[^\W\d].*)"),
    re.compile(r"(?P<words>[^\W\d].*?) ?(?:[(\[]|[-–—=:] )(?P<number>[+-]?\d+)[)\]]?"),
)
_TIMESTAMP = re.compile(r"\s*\d+[-/.]\d+[-/.]\d+[ T]")


def folded(text: object) -> str:
    """The form in which names and words are compared: case, spacing and Unicode spelling do not count."""
    plain = unicodedata.normalize("NFKC", str(text)).replace("’", "'").replace("−", "-")
    return " ".join(plain.casefold().split())


def number(cell: object) -> float | None:
    """The number in a cell, NaN for a blank, or None for anything else."""
    if isinstance(cell, int | float | np.integer | np.floating):
        return float(cell)
    text = folded(cell)
    if text in BLANKS:
        return math.nan
    if _NUMBER.fullmatch(text):
        return float(text)
    return {"true": 1.0, "false": 0.0}.get(text)


def answer_key(cell: object) -> Key:
    """The number that a cell holds, or else its words. Quotation marks round them do not count."""
    if isinstance(cell, str) and len(bare := cell.strip()) > 1 and bare[0] in "\"'“„«" and bare[-1] in "\"'”“»":
        cell = bare[1:-1]
    value = number(cell)
    return folded(cell) if value is None or math.isnan(value) else value


def numbered(cell: object) -> tuple[float, str] | None:
    """The number and the words of an answer that has both."""
    found = next(filter(None, (form.fullmatch(str(answer_key(cell))) for form in _NUMBERED)), None)
    return (float(found["number"]), found["words"]) if found and isinstance(cell, str) else None


def answer_keys(cell: object) -> list[Key]:
    """All that a cell answers to: '9 - Refused' is also 9, and 'refused'."""
    return [answer_key(cell), *(numbered(cell) or ())]


def listed_codes(codes: Codes) -> list[str | float]:
    """Missing codes one by one, also where numbers were typed in one string, as '98 99' or '5, 6'."""
    found: list[str | float] = []
    for code in as_list(codes):
        parts = re.split(r"[\s,;]+(?:and |or )?", code.strip()) if isinstance(code, str) else [code]
        found += parts if all(re.fullmatch(r"[-−]?\d+", str(part)) for part in parts) else [code]
    return found


def is_word(cell: str) -> bool:
    """Whether a cell holds words, and not a blank or some spelling of a number, a date or a time."""
    return any(map(str.isalpha, cell)) and number(cell) is None and not _TIMESTAMP.match(cell)


def written(value: object) -> str:
    """A value as the user would write it: 7, not 7.0."""
    return f"{value + 0.0:.15g}" if isinstance(value, float) else str(value)


def sound_text(text: str) -> str:
    """Text that UTF-8 can hold. Half of a surrogate pair, as a cut emoji leaves, is spelt out: \\ud83d."""
    return text.encode(errors="backslashreplace").decode()


def exact_zeros(values: Floats) -> Floats:
    """Some readers of SAS transport files give the format's smallest number, 5.4e-79, for zero."""
    is_zero = (values > 0) & (values < 1e-78)
    return np.where(is_zero, 0.0, values) if is_zero.any() else values
