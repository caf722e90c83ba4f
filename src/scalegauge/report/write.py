"""A report, in the format that its ending names."""

import re
from pathlib import Path

from scalegauge.contents import Contents
from scalegauge.files import FilePath, checked_target, whole_file, whole_folder
from scalegauge.report.blocks import Block, Figure
from scalegauge.report.document import blocks_of
from scalegauge.report.latex import latex
from scalegauge.report.markdown import markdown
from scalegauge.report.targets import PICTURES, inputs_of, report_ending


def _write_with_figures(blocks: list[Block], target: Path, draft: Path, inputs: list[Path]) -> None:
    """Markdown and LaTeX keep their figures in a folder beside the text."""
    render, ending = markdown if target.suffix.lower() == ".md" else latex, PICTURES[target.suffix.lower()]
    folder = re.sub(r"[^\w-]+", "-", target.stem) + "-figures"
    draft.write_text(render(blocks, folder), encoding="utf-8", newline="\n")
    if figures := [block for block in blocks if isinstance(block, Figure)]:
        with whole_folder(target.parent / folder, inputs) as draft_of:
            for figure in figures:
                draft_of(figure.file_name(ending)).write_bytes(figure.plot.picture(ending))


def _write(result: Contents, blocks: list[Block], target: Path, draft: Path) -> None:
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


def write_report(result: Contents, *paths: FilePath) -> None:
    """Write a report in the format that each ending names. The plots are drawn once for all of them."""
    pictures = {PICTURES[report_ending(path)] for path in paths}
    targets = [checked_target(path, inputs_of(result)) for path in paths]
    blocks = blocks_of(result, pictures)
    for target in targets:
        with whole_file(target) as draft:
            _write(result, blocks, target, draft)
