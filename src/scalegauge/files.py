"""Writing a file or a folder whole or not at all, and never over an input."""

import hashlib
import json
import os
import secrets
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

from scalegauge.errors import InputError, missing_extra
from scalegauge.words import listing

CONTENTS = ".scalegauge"  # in a folder of tables or figures: the files that we wrote there, with their digests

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
    if target.exists() and not (os.access(target, os.W_OK) and target.stat().st_mode & 0o222):
        raise InputError(f"'{path}' is write-protected, and was left as it is. Choose another name, or unprotect it.")
    return target


def _spare_name(target: Path) -> Path:
    return target.with_name(f".scalegauge-{secrets.token_hex(8)}{target.suffix}")


@contextmanager
def _draft(target: Path) -> Iterator[Path]:
    """An ordinary new file beside the target: on Windows, those of `tempfile` would stay closed to other users."""
    draft = _spare_name(target)
    draft.touch(stat.S_IMODE(target.stat().st_mode) if target.exists() else 0o666, exist_ok=False)
    try:
        if target.exists():
            draft.chmod(target.stat().st_mode)  # a private file stays private, and a shared one shared
        yield draft
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def whole_file(path: FilePath, inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield a draft to write to, which takes the place of `path` only if the block ends well."""
    target = checked_target(path, inputs).resolve()
    try:
        with _draft(target) as draft:
            yield draft
            draft.replace(target)
    except OSError as error:
        raise _unwritable(path, error) from error


def _unwritable(path: FilePath, error: OSError) -> InputError:
    return InputError(
        f"Cannot write '{path}': {error.strerror or error}. Nothing was written there. Close any program that has it "
        "open, or choose another place."
    )


def checked_ending(path: FilePath, endings: tuple[str, ...], what: str) -> str:
    """The ending, in lower case."""
    ending = Path(path).suffix.lower()
    if ending not in endings:
        raise InputError(
            f"The ending of '{path}' names no format for {what}. Use {listing(endings, quote=False, last='or')}."
        )
    return ending


def checked_folder(folder: FilePath) -> Path:
    """A folder to write in, which need not exist yet."""
    target = Path(folder).expanduser()
    if target.exists() and not target.is_dir():
        raise InputError(f"'{folder}' is a file, where a folder is needed. Choose another name.")
    if not target.parent.is_dir():
        raise InputError(f"Cannot write '{folder}': the folder '{target.parent}' does not exist. Create it first.")
    return target


@contextmanager
def whole_folder(folder: FilePath, inputs: Iterable[Path]) -> Iterator[Callable[[str], Path]]:
    """Yield a function from a file's name to its draft.

    If the block ends well, the drafts together take the place of what we wrote in the folder before.
    """
    target, drafts = checked_folder(folder), dict[str, Path]()
    is_new = not target.exists()
    try:
        with ExitStack() as stack:
            target.mkdir(exist_ok=True)

            def draft_of(name: str) -> Path:
                drafts[name] = stack.enter_context(_draft(checked_target(target / name, inputs)))
                return drafts[name]

            yield draft_of
            stale = [checked_target(path, inputs) for path in _stale_files(target, drafts)]
            contents = json.dumps({name: _digest(draft) for name, draft in drafts.items()}, indent=0)
            draft_of(CONTENTS).write_text(contents, encoding="utf-8")
            _swap({target / name: draft for name, draft in drafts.items()}, stale)
    except BaseException as error:
        with suppress(OSError):
            if is_new:
                target.rmdir()
        if isinstance(error, OSError):
            is_named = error.filename and not Path(error.filename).name.startswith(".scalegauge")
            raise _unwritable(error.filename if is_named else folder, error) from error
        raise


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _opening(path: Path) -> bytes:
    """Enough of a table or a picture to tell its kind: a first heading, or a signature."""
    with path.open("rb") as file:
        return file.read(12).removeprefix(b"\xef\xbb\xbf")[:5]


def _stale_files(folder: Path, drafts: Mapping[str, Path]) -> list[Path]:
    """Those of an earlier analysis. A file that is not as we wrote it is the user's, and is never removed."""
    digests = {}
    with suppress(FileNotFoundError, ValueError, TypeError):
        digests = dict(json.loads((folder / CONTENTS).read_bytes()))
    endings = {draft.suffix for draft in drafts.values()}
    there = {
        path.name: path
        for path in folder.iterdir()
        if path.suffix in endings and path.is_file() and path.name[0] != "."
    }
    ours = {name for name in there.keys() & digests if _digest(there[name]) == digests[name]}
    in_the_way = (there.keys() & {*digests, *drafts}) - ours
    if not digests and in_the_way and all(_opening(there[name]) == _opening(drafts[name]) for name in in_the_way):
        # The same analysis, from before there was a list. The other files may then be left over from another.
        in_the_way = {name for name in there.keys() - drafts if _opening(there[name]).startswith(b'"')}
    if in_the_way:
        raise InputError(
            f"The folder '{folder}' holds {listing(sorted(in_the_way))}, which scalegauge did not write as it is now, "
            "and which would be lost or taken for part of this analysis.\nMove it away, or choose another folder."
        )
    return [there[name] for name in ours - drafts.keys()]


def _swap(drafts: Mapping[Path, Path], stale: Iterable[Path]) -> None:
    """All or none. The old files move aside first, which fails for one that another program holds open."""
    with ExitStack() as undo:
        old = {path: _spare_name(path) for path in (*drafts, *stale) if path.exists()}
        for path, aside in old.items():
            path.replace(aside)
            undo.callback(aside.replace, path)
        for path, draft in drafts.items():
            draft.replace(path)
            undo.callback(path.unlink)
        undo.pop_all()
    for aside in old.values():
        aside.unlink()


def check_draws_file(path: FilePath) -> None:
    """Refuse, before the sampling, what could not be written after it."""
    checked_ending(path, (".nc",), "posterior draws")
    checked_target(path)
    if not all(map(find_spec, ("xarray", "h5netcdf", "h5py"))):
        raise missing_extra("bayes", "Saving draws")
