"""Saving a calibration as JSON, and opening it."""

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


def open_calibration(
    source: CalibrationResult | FilePath, model: str | None = None
) -> tuple[Calibration, tuple[Path, ...]]:
    """The calibration, and the files that it came from. `model` is that of published parameters which name none."""
    if isinstance(source, CalibrationResult):
        return source.calibration, source.inputs
    if isinstance(source, str | PathLike) and Path(source).suffix.lower() in SUFFIXES:
        return open_published(source, model)
    fix = "Give a result of calibrate, the file that its --save wrote, or a CSV file of item parameters."
    document, path = read_json(source, fix)
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(f"'{source}' is not a calibration. {fix}")
    try:
        return from_document(document), (path,)
    except (KeyError, TypeError, ValueError, IndexError, AttributeError) as error:
        what = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise InputError(
            f"The calibration '{source}' is damaged: {what}. Save it again with calibrate --save."
        ) from None


def is_calibration(source: Any) -> bool:
    """Without opening it whole."""
    if not isinstance(source, str | PathLike):
        return isinstance(source, CalibrationResult)
    if Path(source).suffix.lower() in SUFFIXES:
        return True
    try:
        with Path(source).expanduser().open("rb") as stream:
            return FORMAT.encode() in stream.read(200)
    except OSError:
        return False


def read_json(source: FilePath, fix: str) -> tuple[Any, Path]:
    """A file's content, unless it is a calibration in a later format."""
    try:
        path = Path(source).expanduser()
        with path.open("rb") as stream:
            document = orjson.loads(stream.read(MOST_BYTES).removeprefix(b"\xef\xbb\xbf"))
    except TypeError:
        raise InputError(f"A {type(source).__name__} is not a calibration. {fix}") from None
    except OSError as error:
        raise InputError(f"Cannot read the calibration '{source}': {error.strerror}. {fix}") from None
    except ValueError as error:
        raise InputError(f"The calibration '{source}' is damaged, or is not JSON ({error}). {fix}") from None
    version = document.get("format_version") if isinstance(document, dict) and document.get("format") == FORMAT else 0
    if isinstance(version, int) and version > VERSION:
        raise InputError(
            f"The calibration '{source}' has format {version}, and this scalegauge reads up to "
            f"{VERSION}. Upgrade scalegauge."
        )
    return document, path
