"""R's .rds and .rda files, with the labels that haven and factors keep."""

import warnings
import zlib
from collections.abc import Iterator, Mapping, Sequence
from lzma import LZMAError
from typing import Any

import numpy as np
import pandas as pd
from rdata.conversion import SimpleConverter, convert_attrs
from rdata.parser import RObject, RObjectType, parse_data

from scalegauge.data.cells import is_word, numbered
from scalegauge.data.declared_codes import without_user_missing
from scalegauge.data.header import matches, unique_names
from scalegauge.data.names import NameIndex
from scalegauge.data.table import Table
from scalegauge.errors import InputError
from scalegauge.options import FileOptions
from scalegauge.words import listing

_Column = tuple[np.ndarray, Mapping[str, Any]]  # its values and its attributes
_DAMAGE = (
    ValueError,
    NotImplementedError,
    EOFError,
    OSError,
    LZMAError,
    zlib.error,
    AssertionError,
    IndexError,
    KeyError,
    TypeError,
)


def read_r(raw: bytes, wanted: Sequence[str], file: FileOptions) -> Table:
    """The named data frame, or else the first that holds the wanted columns. No R code is run."""
    try:
        with warnings.catch_warnings(action="ignore"):  # of each class, since the attributes are read here
            convert = SimpleConverter({}, default_encoding=file.get("encoding") or "utf-8").convert
            objects = dict(_objects(parse_data(raw).object, convert))
            found = {name: columns for name, each in objects.items() if (columns := _columns(each, convert))}
    except _DAMAGE as error:
        raise InputError(f"The file cannot be read as R data ({error}). Save it again, or as CSV.") from None
    if not found:
        raise InputError("The file holds no data frame. In R, save one with saveRDS(as.data.frame(x), file).")
    best = max(found, key=lambda name: matches(list(found[name]), wanted))
    if (given := file.get("sheet")) is not None:
        best = NameIndex(found, "data frame").one(given)
    note = f"The data are '{best}', of the file's data frames {listing(found)} (--sheet)."
    return without_user_missing(_table(found[best]), wanted).noting(*[note] * (len(found) > 1 and given is None))


def _objects(top: RObject, convert: Any) -> Iterator[tuple[str, RObject]]:
    if top.info.type is not RObjectType.LIST:
        yield "", top
    while top.info.type is RObjectType.LIST:
        yield str(convert(top.tag)), top.value[0]
        top = top.value[1]


def _columns(each: RObject, convert: Any) -> dict[str, _Column]:
    """Those of a data frame or a matrix. Columns that are lists or matrices themselves cannot be analysed."""
    attributes = convert_attrs(each, convert)
    if "data.frame" in attributes.get("class", ()):
        plain = {
            name: own
            for name, own in zip(unique_names(attributes["names"])[0], each.value, strict=True)
            if own.info.type is not RObjectType.VEC
        }
        columns = {name: (_array(convert(own)), convert_attrs(own, convert)) for name, own in plain.items()}
        return {name: (values.ravel(), own) for name, (values, own) in columns.items() if values.size == len(values)}
    if len(attributes.get("dim", ())) != 2:
        return {}
    matrix, names = _array(convert(each)), attributes.get("dimnames", [None, None])[1]
    names = [f"V{place + 1}" for place in range(matrix.shape[1])] if names is None else unique_names(names)[0]
    return {name: (values, {}) for name, values in zip(names, matrix.T, strict=True)}


def _array(vector: Any) -> np.ndarray:
    return np.ma.filled(vector.astype(float), np.nan) if np.ma.is_masked(vector) else np.asarray(vector)


def _table(columns: Mapping[str, _Column]) -> Table:
    shown, coded, labels, value_labels, ranges = {}, {}, {}, {}, {}
    for name, (values, attributes) in columns.items():
        kinds, shown[name] = attributes.get("class", ()), pd.Series(values)
        if "factor" in kinds:
            levels = dict(enumerate(map(str, attributes["levels"]), 1))
            codes, shown[name], words = shown[name], shown[name].map(levels), list(levels.values())
            # R sorts the levels unless it is told their order, and that is no order of the answers.
            if words != sorted(words, key=str.casefold) and all(map(is_word, words)) and not any(map(numbered, words)):
                coded[name], value_labels[name] = codes, levels
        elif "Date" in kinds or "POSIXct" in kinds:
            shown[name] = pd.to_datetime(shown[name], unit="D" if "Date" in kinds else "s")
        if len(attributes.get("label", ())) == 1:
            labels[name] = str(attributes["label"][0])
        if hasattr(named := attributes.get("labels", ()), "coords"):
            value_labels[name] = dict(zip(named.to_numpy().tolist(), named["dim_0"].to_numpy().tolist(), strict=True))
        spans = [(code, code) for code in np.asarray(attributes.get("na_values", ())).tolist()]
        if spans := spans + [tuple(attributes.get("na_range", ()))] * ("na_range" in attributes):
            ranges[name] = spans
    table = Table(pd.DataFrame(shown), labels=labels, value_labels=value_labels, missing_ranges=ranges)
    return table.with_columns(coded)
