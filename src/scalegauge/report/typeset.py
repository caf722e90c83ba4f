"""Statistical symbols in our own sentences and headings: Greek letters, subscripts and italics."""

import re
from typing import Literal, NamedTuple


class Span(NamedTuple):
    text: str
    style: Literal["plain", "italic", "subscript"] = "plain"


_GREEK = {"omega": "ω", "alpha": "α"}
_QUOTED = r"(?<!\w)'(?P<quoted>.+?)'(?!\w)"  # a user's name, which stays as it is
_INDEX = r"(?:_(?:total|hierarchical|unrestricted|middle|centred|latent|2l|3l|ar|adj|b|w|tau))+"
_COEFFICIENT = rf"\b(?P<greek>omega|alpha)(?P<index>{_INDEX})\b|\bR(?P<design>[k1][FR]|c)\b"
_SHORT = {"total": "t", "hierarchical": "h", "unrestricted": "u", "tau": "τ", "ar": "AR"}
_SPELT = {"chi-square": "χ²", "p_holm": "Holm p", "-": "−"}
_TO_SPELL = r"(?P<spelt>chi-square(?=\()|\bp_holm\b|(?<=[ (])-(?=\d*\.\d))"
_IN_PROSE = re.compile(rf"{_QUOTED}|{_COEFFICIENT}|{_TO_SPELL}|\b(?P<symbol>[npztr]|df|SE|SD)(?= [=<>] )")
_IN_HEADING = re.compile(rf"{_COEFFICIENT}|(?<!\S)(?P<symbol>[npztr]|df|SE|SD)(?!\S)")


def _set(match: re.Match[str]) -> list[Span]:
    if match.lastgroup == "quoted":
        return [Span(f"‘{match['quoted']}’")]
    if match.lastgroup == "design":  # Cranford's coefficients
        return [Span("R", "italic"), Span(match["design"], "subscript")]
    if match.lastgroup == "index":
        return [
            Span(_GREEK[match["greek"]]),
            Span(",".join(_SHORT.get(word, word) for word in match["index"].split("_")[1:]), "subscript"),
        ]
    return [Span(_SPELT[match[0]]) if match.lastgroup == "spelt" else Span(match[0], "italic")]


def spans(text: str, heading: bool = False) -> list[Span]:
    """The text in stretches of one style."""
    found, end = [], 0
    for match in (_IN_HEADING if heading else _IN_PROSE).finditer(text):
        found += [Span(text[end : match.start()]), *_set(match)]
        end = match.end()
    return [span for span in (*found, Span(text[end:])) if span.text]
