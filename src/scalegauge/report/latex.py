"""A report as a LaTeX document that pdfLaTeX, XeLaTeX and LuaLaTeX all accept."""

import re
from collections.abc import Iterator

from scalegauge.report.cells import Column
from scalegauge.report.document import (
    WIDEST_TEXT,
    Block,
    Bullets,
    Figure,
    Heading,
    Paragraph,
    Reference,
    Table,
    printed_width,
    rows_of,
)
from scalegauge.report.typeset import Span, spans

CHARACTERS_A_LINE = 100

_MATHS = {
    **dict(zip("αβγδεηθλμ", "alpha beta gamma delta epsilon eta theta lambda mu".split(), strict=True)),  # noqa: SIM905
    **{"ρ": "rho", "σ": "sigma", "τ": "tau", "χ": "chi", "ω": "omega", "Δ": "Delta", "Σ": "Sigma"},
    **{"≤": "leq", "≥": "geq", "≈": "approx", "∞": "infty", "√": "surd"},
}
_ESCAPES = str.maketrans(
    {
        **{character: "\\" + character for character in "&%$#_{}"},
        **{character: f"$\\{name}$" for character, name in _MATHS.items()},
        # After \item or a line break, these would be read as part of the command.
        **{character: "{" + character + "}" for character in "[]*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "`": r"\textasciigrave{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "−": "$-$",
    }
)

PREAMBLE = r"""\documentclass[11pt]{article}
\usepackage[margin=1in]{geometry}
\usepackage{array,booktabs,graphicx,iftex,longtable}
\ifPDFTeX
  \usepackage[T1]{fontenc}
  \usepackage{lmodern}
  % pdfLaTeX prints the code of a letter that it lacks. To print the letter, use XeLaTeX with \setmainfont.
  \newcommand{\ifmissing}[2]{\ifcsname u8:\detokenize{#1}\endcsname\else\DeclareUnicodeCharacter{#2}{[U+#2]}\fi}
@LETTERS@\else
  \usepackage{fontspec}
\fi
\setlength{\parindent}{0pt}
\setlength{\parskip}{6pt}
\setlength{\tabcolsep}{4pt}
\setlength{\LTleft}{0pt}
\setlength{\emergencystretch}{3em}
\begin{document}
"""


def _escaped(text: str) -> str:
    return re.sub(r"-(?=-)", "-{}", text.translate(_ESCAPES))  # two hyphens would become a dash


def _styled(pieces: list[Span]) -> str:
    commands = {"italic": r"\textit", "subscript": r"\textsubscript"}
    return "".join(
        f"{commands[style]}{{{_escaped(text)}}}" if style in commands else _escaped(text) for text, style in pieces
    )


def _heading_cell(column: Column, stacked: bool) -> str:
    text = _styled(spans(column.name, heading=True))
    if not stacked or len(column.name) <= printed_width(column) - 3:
        return text
    side = "r" if column.numeric else "l"
    return rf"\begin{{tabular}}[b]{{@{{}}{side}@{{}}}}" + text.replace(" ", r"\\ ") + r"\end{tabular}"


def _alignment(column: Column, width: float) -> str:
    if max(map(len, column.cells)) > WIDEST_TEXT:
        return rf">{{\raggedright\arraybackslash}}p{{{width / CHARACTERS_A_LINE:.2f}\linewidth}}"
    return "r" if column.numeric else "l"


def _table(table: Table) -> Iterator[str]:
    for position, columns in enumerate(table.on_paper(CHARACTERS_A_LINE)):
        full = sum(max(printed_width(column), len(column.name) + 3) for column in columns)
        spare = max(0, CHARACTERS_A_LINE - full) / (sum(max(map(len, c.cells)) > WIDEST_TEXT for c in columns) or 1)
        number = f"Table {table.number}" + " (continued)" * (position > 0)
        headings = " & ".join(_heading_cell(column, full > CHARACTERS_A_LINE) for column in columns)
        title = rf"\parbox{{\linewidth}}{{\normalsize\textbf{{{number}}}\\\textit{{{_styled(spans(table.caption))}}}}}"
        yield r"{\footnotesize"
        yield r"\begin{longtable}{" + "".join(_alignment(column, WIDEST_TEXT + spare) for column in columns) + "}"
        yield rf"\multicolumn{{{len(columns)}}}{{@{{}}l}}{{\rlap{{{title}}}}}\\ \addlinespace"
        yield rf"\toprule {headings} \\ \midrule \endfirsthead"
        yield rf"\toprule {headings} \\ \midrule \endhead \bottomrule \endfoot"
        yield from (" & ".join(map(_styled, row)) + r" \\" for row in rows_of(columns))
        yield r"\end{longtable}}"
    if table.note:
        yield _note(table.note)


def _note(text: str) -> str:
    return rf"{{\footnotesize\textit{{Note.}} {_escaped(text)}\par}}"


def _block(block: Block, folder: str) -> str:
    match block:
        case Heading(text, level):
            return rf"\{'sub' * (level - 1)}section*{{{_escaped(text)}}}"
        case Paragraph(text):
            return _styled(spans(text))
        case Bullets(texts):
            return "\n".join(
                [r"\begin{itemize}", *(rf"\item {_styled(spans(text))}" for text in texts), r"\end{itemize}"]
            )
        case Reference(before, italic, after):
            return rf"\hangindent=2em {_escaped(before)}\textit{{{_escaped(italic)}}}{_escaped(after)}"
        case Table():
            return "\n".join(_table(block))
        case Figure(number, plot):
            size = rf"width={plot.inches[0]:.2f}in,height=0.8\textheight,keepaspectratio"
            return "\n".join(
                [
                    r"\medskip\begin{minipage}{\linewidth}",
                    rf"\textbf{{Figure {number}}}\\\textit{{{_styled(spans(plot.title))}}}\par\smallskip",
                    rf"\includegraphics[{size}]{{{folder}/{block.file_name('pdf')}}}\par",
                    _note(plot.note),
                    r"\end{minipage}",
                ]
            )


def latex(blocks: list[Block], folder: str) -> str:
    """The report's text. Its figures are PDF files in `folder`."""
    body = "\n\n".join(_block(block, folder) for block in blocks)
    letters = "".join(f"  \\ifmissing{{{each}}}{{{ord(each):04X}}}\n" for each in sorted(set(body)) if ord(each) > 255)
    return PREAMBLE.replace("@LETTERS@", letters) + "\n" + body + "\n\n\\end{document}\n"
