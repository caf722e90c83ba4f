"""What every verb does around its own work: help texts, checks of the options, references and provenance."""

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import wraps
from numbers import Integral, Real
from typing import Any, Literal, ParamSpec, TypeVar, get_args, get_origin

import numpy as np

from scalegauge.errors import InputError
from scalegauge.numerics.blocks import keep_freed_memory
from scalegauge.numerics.threads import one_thread
from scalegauge.options import Option, as_list, options_of
from scalegauge.references import cited_in
from scalegauge.results import Result
from scalegauge.version import __version__
from scalegauge.words import did_you_mean, flag, listing

SHARED_HELP = {
    "data": "The data: a CSV, TSV, Excel, SPSS, Stata, SAS, R or Parquet file, or - for standard input. "
    "In Python, also a pandas, Polars or Arrow table.",
    "items": 'The item columns: names, patterns such as "q*", or ranges such as first:last.',
    "long": "For one answer a row: the column that names the item, then the column that holds the answer.",
    "reverse": "Items that are worded in the opposite direction, and are turned round before the analysis.",
    "levels": "The worded answers, lowest first.",
    "missing_codes": "Values that mean 'no answer', such as 99 or -9. COLUMN=CODE holds for one column.",
    "measure": "The persons' measures: maximum likelihood, Warm's weighted likelihood, or the posterior mean.",
    "plausible_values": "The number of draws from each person's posterior to add to the table of persons.",
    "weights": "The column of sampling weights.",
    "confidence": "The coverage of the intervals.",
    "seed": "The seed of everything that is simulated.",
    "jobs": "The number of processes for repeated work; -1 uses every core. Results do not depend on it.",
    "scheduler": "The address of a Dask scheduler that runs the repeated work. Needs the extra 'cluster'.",
    "key": "For a multiple-choice test: the right answer of each item, in the items' order.",
    "recode": "Answers to score anew, all at once: OLD=NEW in every item, or ITEM:OLD=NEW in one.",
    "where": 'The rows to use: COLUMN=A,B or COLUMN!=A, or a limit such as "age>=18". A row must meet all of them.',
    "sheet": "The sheet of an Excel workbook, or the data frame of an R file.",
    "separator": "The character between the columns of a text file.",
    "decimal": "The decimal mark of a text file: point or comma.",
    "encoding": "The encoding of a text file, such as utf-8 or cp1252.",
    "header_row": "The row that holds the column names, counted from 1. With 0 the columns are V1, V2 and so on.",
}
SHARED_RANGES: dict[str, tuple[Callable[[float], bool], str]] = {
    "confidence": (lambda value: 0 < value < 1, "lies between 0 and 1, such as 0.95"),
    "target": (lambda value: 0 < value < 1, "must be a reliability between 0 and 1"),
    "seed": (lambda value: value >= 0, "is a whole number from 0 up"),
    "plausible_values": (lambda value: 0 <= value <= 200, "runs from 0 to 200, such as 10"),
}
P = ParamSpec("P")
R = TypeVar("R", bound=Result)
_KINDS: dict[Any, tuple[Any, str]] = {
    int: (Integral, "a whole number"),
    float: (Real, "a number"),
    bool: (bool | np.bool_, "true or false"),
}


def checked_value(option: Option, value: Any) -> Any:
    """The value, if it is of the option's kind."""
    if option.kind is int and isinstance(value, float) and value.is_integer():  # as R writes them
        value = int(value)
    if option.shape == "pairs" and as_list(value) and not isinstance(value, Mapping):
        raise InputError(f"{flag(option.name)} takes NAME=VALUE, which in Python is a dict; it is {value!r}.")
    if option.shape == "pairs" or value is option.default:
        return value
    for each in as_list(value) if option.shape == "several" else [value]:
        if get_origin(option.kind) is Literal and each not in get_args(option.kind):
            raise InputError(f"{flag(option.name)} is {listing(get_args(option.kind), last='or')}, not {each!r}.")
        if option.kind in _KINDS and (not isinstance(each, _KINDS[option.kind][0]) or each != each):
            raise InputError(f"{flag(option.name)} takes {_KINDS[option.kind][1]}, not {each!r}.")
    if option.name in SHARED_RANGES and not SHARED_RANGES[option.name][0](value):
        raise InputError(f"{flag(option.name)} {SHARED_RANGES[option.name][1]}; it is {value}.")
    return value


def _recorded(value: Any) -> Any:
    if isinstance(value, (np.generic, np.ndarray)):
        return value.tolist()
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, Result):
        return value.title
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return {str(key): _recorded(each) for key, each in value.items()}
    if isinstance(value, Sequence) or getattr(value, "ndim", None) == 1:
        return [_recorded(each) for each in value]
    return f"<{type(value).__name__}>"


def verb(function: Callable[P, R]) -> Callable[P, R]:
    """Complete a verb: shared help texts, checked options, its references, and the options in its provenance.

    The docstring must end with its Google-style `Args:` section.
    """
    options = options_of(function)
    own_help = inspect.getdoc(function) or ""
    shared = [name for name in options if name in SHARED_HELP and f"\n    {name}:" not in own_help]
    function.__doc__ = own_help + "".join(f"\n    {name}: {SHARED_HELP[name]}" for name in shared)

    @wraps(function)
    def checked(*args: P.args, **keywords: P.kwargs) -> R:
        for name, value in keywords.items():
            if name not in options:
                raise InputError(f"{function.__name__} has no option '{name}'. {did_you_mean(name, options)}")
            keywords[name] = checked_value(options[name], value)
        keep_freed_memory()
        with one_thread:
            result = function(*args, **keywords)
        given = dict(zip(options, args, strict=False)) | keywords
        used = {name: _recorded(given.get(name, option.default)) for name, option in options.items()}
        record = {"version": __version__, "verb": function.__name__, "options": used, **result.provenance}
        return replace(result, provenance=record, references=result.references or cited_in(result.methods))

    return checked
