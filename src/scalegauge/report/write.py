"""The formats by their endings, and writing several files all or not at all."""

import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from scalegauge.errors import InputError
from scalegauge.files import FilePath, checked_target, whole_file
from scalegauge.progress import steps
from scalegauge.report.document import Block, Figure, blocks_of
from scalegauge.report.latex import latex
from scalegauge.report.markdown import markdown
from scalegauge.results import Result
from scalegauge.words import listing

PICTURES = {".html": "svg", ".docx": "png", ".xlsx": "png", ".md": "png", ".tex": "pdf"}
REPORT_ENDINGS = tuple(PICTURES)
SCORE_ENDINGS = (".csv", ".xlsx", ".sav")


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
    """Yield a function from a file's name to its draft. No draft takes its place until the block ends well."""
    target = checked_folder(folder)
    is_new = not target.exists()
    try:
        with ExitStack() as drafts:
            target.mkdir(exist_ok=True)
            yield lambda name: drafts.enter_context(whole_file(target / name, inputs))
    except BaseException as error:
        if is_new:
            shutil.rmtree(target, ignore_errors=True)
        if isinstance(error, OSError):
            raise InputError(f"Cannot write in '{folder}': {error.strerror}. Choose another place.") from error
        raise


def inputs_of(result: Result) -> list[Path]:
    """The files that an analysis, or any analysis of a study, has read."""
    return [path for each in (result, *result.parts) for path in each.inputs]


def _write_with_figures(blocks: list[Block], target: Path, draft: Path, inputs: list[Path]) -> None:
    """Markdown and LaTeX keep their figures in a folder beside the text."""
    render, ending = markdown if target.suffix.lower() == ".md" else latex, PICTURES[target.suffix.lower()]
    folder = re.sub(r"[^\w-]+", "-", target.stem) + "-figures"
    draft.write_text(render(blocks, folder), encoding="utf-8", newline="\n")
    if figures := [block for block in blocks if isinstance(block, Figure)]:
        with whole_folder(target.parent / folder, inputs) as draft_of:
            for figure in figures:
                draft_of(figure.file_name(ending)).write_bytes(figure.plot.picture(ending))


def _write(result: Result, blocks: list[Block], target: Path, draft: Path) -> None:
    match target.suffix.lower():
        case ".html":
            from scalegauge.report.html import page

            draft.write_bytes(page(blocks))
        case ".docx":
            from scalegauge.report.word import word_file

            draft.write_bytes(word_file(blocks))
        case ".xlsx":
            from scalegauge.report.excel import write_workbook

            write_workbook(result, blocks, draft)
        case _:
            _write_with_figures(blocks, target, draft, inputs_of(result))


def _draw(blocks: list[Block], kinds: set[str]) -> None:
    """The slow part of a report, done first so that it can show its progress. Each plot keeps its pictures."""
    plots = [block.plot for block in blocks if isinstance(block, Figure)]
    with steps("Drawing the figures", len(plots)) as advance:
        for plot in plots:
            for kind in kinds:
                plot.picture(kind)
            advance()


def write_report(result: Result, *paths: FilePath) -> None:
    """Write a report in the format that each ending names. The plots are drawn once for all of them."""
    for path in paths:
        checked_ending(path, REPORT_ENDINGS, "a report")
    targets = [checked_target(path, inputs_of(result)) for path in paths]
    blocks = blocks_of(result)
    _draw(blocks, {PICTURES[target.suffix.lower()] for target in targets})
    for target in targets:
        with whole_file(target) as draft:
            _write(result, blocks, target, draft)
