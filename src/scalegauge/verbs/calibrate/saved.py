"""Saving a calibration as JSON, and opening it."""

import json
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import orjson

from scalegauge.errors import InputError
from scalegauge.files import FilePath, whole_file
from scalegauge.irt.calibration import Calibration
from scalegauge.irt.document import FORMAT, VERSION, from_document, to_document
from scalegauge.responses.published import SUFFIXES, open_published
from scalegauge.results import Result

MOST_BYTES = 500 * 2**20


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class CalibrationResult(Result):
    """The result of `calibrate`, which `score` and `estimate` can apply to other data."""

    calibration: Calibration

    def save(self, path: FilePath) -> None:
        """Write the calibration as JSON. It holds the parameters, and no person's answers or measure."""
        document = to_document(self.calibration) | {"fit": self.provenance["fit"]}
        text = orjson.dumps(document, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE)
        with whole_file(path, self.inputs) as draft:
            draft.write_bytes(text)


def open_calibration(source: Result | FilePath, model: str | None = None) -> tuple[Calibration, tuple[Path, ...]]:
    """The calibration, and the files that it came from."""
    fix = "Give a result of calibrate, the file that its --save wrote, or a CSV file of item parameters."
    found, paths = opened(source, fix, model)
    if not isinstance(found, Calibration):
        raise InputError(f"'{source.title if isinstance(source, Result) else source}' is not a calibration. {fix}")
    return found, paths


def opened(source: Result | FilePath, fix: str, model: str | None = None) -> tuple[Any, tuple[Path, ...]]:
    """As `document_of`, but a calibration comes as one. `model` is that of published parameters which name none."""
    if isinstance(source, CalibrationResult):
        return source.calibration, source.inputs
    if isinstance(source, str | PathLike) and Path(source).suffix.lower() in SUFFIXES:
        return open_published(source, model)
    document, paths = document_of(source, fix)
    try:
        return from_document(document) if document.get("format") == FORMAT else document, paths
    except (KeyError, TypeError, ValueError, IndexError, AttributeError) as error:
        what = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise InputError(
            f"The calibration '{source}' is damaged: {what}. Save it again with calibrate --save."
        ) from None


def document_of(source: Result | FilePath, fix: str) -> tuple[dict[str, Any], tuple[Path, ...]]:
    """What --json or --save wrote, or the same of a result; and the files that it came from."""
    if isinstance(source, Result):
        return {"tables": source.tables, "provenance": source.provenance}, source.inputs
    try:
        with (path := Path(source).expanduser()).open("rb") as stream:
            content = stream.read(MOST_BYTES)
        document = orjson.loads(content.decode(json.detect_encoding(content)))  # PowerShell's > writes UTF-16
    except TypeError:
        raise InputError(f"A {type(source).__name__} is not a calibration. {fix}") from None
    except OSError as error:
        raise InputError(f"Cannot read '{source}': {error.strerror}. {fix}") from None
    except ValueError as error:
        raise InputError(f"'{source}' is damaged, or is not JSON ({error}). {fix}") from None
    document = document if isinstance(document, dict) else {}
    if document.get("format") == FORMAT and isinstance(own := document.get("format_version"), int) and own > VERSION:
        raise InputError(
            f"The calibration '{source}' has format {own}, and this scalegauge reads up to {VERSION}. "
            "Upgrade scalegauge."
        )
    return document, (path,)
