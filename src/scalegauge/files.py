"""Writing a file whole or not at all, and never over an input."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from scalegauge.errors import InputError

FilePath = str | os.PathLike[str]


def checked_target(path: FilePath, inputs: Iterable[Path] = ()) -> Path:
    """Where to write, once it is clear that this destroys no input."""
    target = Path(path).expanduser()
    if target.is_dir():
        raise InputError(f"'{path}' is a folder. Give the name of a file to write.")
    if not target.parent.is_dir():
        raise InputError(f"Cannot write '{path}': the folder '{target.parent}' does not exist. Create it first.")
    if target.exists() and any(source.exists() and target.samefile(source) for source in inputs):
        raise InputError(f"'{path}' is an input of this analysis, and would be overwritten. Choose another name.")
    if target.exists() and not target.is_file():
        raise InputError(f"'{path}' is not an ordinary file. Choose another name.")
    return target


@contextmanager
def whole_file(path: FilePath, inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield a draft to write to, which takes the place of `path` only if the block ends well."""
    target = checked_target(path, inputs).resolve()
    try:
        with TemporaryDirectory(prefix=".scalegauge-", dir=target.parent) as folder:
            draft = Path(folder, target.name)
            yield draft
            if target.exists():
                draft.chmod(target.stat().st_mode)  # a private file stays private
            draft.replace(target)
    except OSError as error:
        raise InputError(
            f"Cannot write '{path}': {error.strerror or error}. Nothing was written. Choose another place."
        ) from error
