"""Where the table lies in a sheet: the row of names, the rows of labels under it, and the names themselves."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from scalegauge.data.cells import is_word, number, sound_text, written
from scalegauge.data.names import NameIndex
from scalegauge.errors import InputError
from scalegauge.words import count, listing

TOP_ROWS = 100  # the header is looked for in this many rows
Rows = Sequence[Sequence[str]]


@dataclass(frozen=True)
class Header:
    """The top of a table."""

    row: int
    names: list[str]
    labels: list[str]  # one for each name, or none at all
    first_data_row: int
    notes: tuple[str, ...]


def matches(row: Sequence[str], wanted: Iterable[str]) -> tuple[int, int]:
    """How many of the wanted patterns a row of cells holds, and in how many cells."""
    index = NameIndex(dict.fromkeys(cell.strip() for cell in row if cell.strip()))
    found = [names for pattern in wanted if (names := index.matching(pattern))]
    return len(found), len({name for names in found for name in names})


def header_row(rows: Rows, wanted: Sequence[str]) -> int:
    """The first row that holds the wanted columns; failing that, the first row that is about as full as any."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    widest = max(filled)
    full = [size >= widest - 1 and 2 * size > widest for size in filled]
    found = []
    for place, row in enumerate(rows):
        found.append(matches(row, wanted))
        if full[place] and found[place][0] == len(wanted):
            return place
    patterns, cells = max(found)
    if not patterns:
        return full.index(True) if widest else 0
    # A title such as 'Questionnaire' matches q* as well, but in fewer cells.
    return next(place for place, each in enumerate(found) if each[0] == patterns and 2 * each[1] > cells)


def find_header(rows: Rows, wanted: Sequence[str], given: int | None) -> Header:
    """Read the header off the top rows. `given` is the user's own choice, counted from 1; 0 for none."""
    if not any(cell.strip() for row in rows for cell in row):
        raise InputError("The file holds no table: it is empty. Export the data again.")
    if given is not None and not 0 <= given <= len(rows):
        raise InputError(f"--header-row is {given}, but rows count from 1 and the file has {count(len(rows), 'row')}.")
    row = header_row(rows, wanted) if given is None else max(given - 1, 0)
    if given == 0 or (given is None and _holds_answers(rows[row:], wanted)):
        names = [f"V{place + 1}" for place in range(max(map(len, rows[row:])))]
        note = f"Row {row + 1} holds numbers, not names, so the columns are called V1 to {names[-1]} (--header-row)."
        return Header(row, names, [], row, (note,) * (given is None))
    if given is None and row and not _names_all(rows[row], wanted) and _spans(rows[row - 1 :]):
        row -= 1
    notes = []
    if given is None and any(cell.strip() for above in rows[:row] for cell in above):
        notes.append(f"Row {row + 1} holds the column names, and the rows above it were skipped (--header-row).")
    if _spans(rows[row:]):
        note = f"The column names come from two rows, {row + 1} and {row + 2}."
        return Header(row, *_joined_names(rows[row], rows[row + 1], wanted), row + 2, (*notes, note))
    if extra := _label_rows(rows[row:]):
        some, example = "row" if extra == 1 else "two rows", max(rows[row + 1], key=len)[:40]
        notes.append(f"The {some} under the column names held labels ('{example}'), not answers.")
    labels = list(rows[row + 1]) if extra and "ImportId" not in "".join(rows[row + 1]) else []
    return Header(row, list(rows[row]), labels, row + 1 + extra, tuple(notes))


def _holds_answers(rows: Rows, wanted: Sequence[str]) -> bool:
    """Whether the first row is one of data. Columns may be named by numbers too, but those rise."""
    cells = [cell.strip() for cell in rows[0] if cell.strip()]
    numbers = [value for cell in cells if (value := number(cell.replace(",", "."))) is not None]
    if 2 * len(numbers) <= len(cells) or matches(cells, [name for name in wanted if name.strip("*")])[0]:
        return False
    steps = np.diff(numbers)
    if (steps <= 0).any() or not all(value.is_integer() for value in numbers):
        return True
    below = [value for row in rows[1:] for cell in row if (value := number(cell)) is not None and value == value]
    if (len(steps) > 2 and (steps == 1).all()) or not below or numbers[-1] > max(below) or numbers[0] < min(below):
        return False
    raise InputError(
        f"The first row, {listing(cells, quote=False)}, could hold the columns' names or somebody's answers.\n"
        "Give --header-row 1 for names. Without names, give --header-row 0: the columns are then V1, V2 and so on."
    )


def _names_all(row: Sequence[str], wanted: Sequence[str]) -> bool:
    names = [cell.strip() for cell in row]
    return (
        matches(row, wanted)[0] == len(wanted) and (bool(wanted) or all(names)) and len(set(names)) > 0.9 * len(names)
    )


def _spans(rows: Rows) -> bool:
    """Whether a name stands over several columns, which the next row tells apart, as SurveyMonkey writes a matrix."""
    upper, lower = ([bool(cell.strip()) for cell in row] for row in (*rows[:2], ())[:2])
    spanned = [below and not above and any(upper[:place]) for place, (above, below) in enumerate(zip(upper, lower))]  # noqa: B905
    return sum(upper) > 1 and any(spanned) and _label_rows(rows) == 1


def _joined_names(upper: Sequence[str], lower: Sequence[str], wanted: Sequence[str]) -> tuple[list[str], list[str]]:
    """Names and labels. A spanned column takes its lower cell, after the upper one if it would not be unique."""
    tops, subs = zip(*((a.strip(), b.strip()) for a, b in zip_longest(upper, lower, fillvalue="")), strict=True)
    names, labels, group, uses = [], [], "", Counter(subs)
    for top, sub, after in zip(tops, subs, (*tops[1:], "end"), strict=True):
        group = top or group
        labels.append(" - ".join(filter(None, (group, sub))) if top or sub else "")
        is_own = sub and (not (top and after) or matches([sub], wanted) > matches([top], wanted))
        names.append(top if not is_own else sub if uses[sub] == 1 else labels[-1])
    return names, labels


def _label_rows(rows: Rows) -> int:
    """How many rows under the names hold the questions' wording or units, as survey tools write them."""
    for place, row in enumerate(rows[1:3], 1):
        if any(cell.startswith('{"ImportId"') for cell in row):
            return place
    if len(rows) < 3 or any(cell.strip() and not is_word(cell) for cell in rows[1]):
        return 0
    above_numbers, foreign, familiar = [], 0, 0
    for name, top, *cells in zip_longest(*rows[:TOP_ROWS], fillvalue=""):
        below = [cell for cell in cells if cell.strip()]
        if are_numbers := bool(below) and not any(map(is_word, below[:20])):
            above_numbers.append(is_word(top))
        # Answers recur down a column, and its label does not.
        is_closed = are_numbers or 3 * len(set(below)) <= len(below)
        foreign += bool(top.strip()) and (not name.strip() or (bool(below) and is_closed and top not in below))
        familiar += bool(name.strip()) and top in below
    return int((2 * sum(above_numbers) > len(above_numbers) and not familiar) or foreign > max(2 * familiar, 1))


def unique_names(cells: Iterable[object]) -> tuple[list[str], list[tuple[str, ...]]]:
    """A name of its own for each column, and the sets of columns that shared one: ('q1', 'q1 (2)')."""
    given = [sound_text(written(cell)).strip() or f"column {place}" for place, cell in enumerate(cells, 1)]
    taken, names = set(given), []
    copies: dict[str, list[str]] = {}
    for name in given:
        own = copies.setdefault(name, [])
        new, number = name, len(own)
        while own and new in taken:
            number += 1
            new = f"{name} ({number})"
        own.append(new)
        taken.add(new)
        names.append(new)
    return names, [tuple(own) for own in copies.values() if len(own) > 1]
