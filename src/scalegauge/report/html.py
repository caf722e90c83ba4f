"""A result as a web page that needs no other file, and as a fragment for notebooks and the app."""

from base64 import b64encode

from scalegauge.contents import Contents
from scalegauge.report.blocks import Block, Figure
from scalegauge.report.document import blocks_of
from scalegauge.report.templating import template


def _address(figure: Figure) -> str:
    return "data:image/svg+xml;base64," + b64encode(figure.plot.picture("svg")).decode()


def page(blocks: list[Block]) -> bytes:
    """The whole report."""
    return template("page.html").render(blocks=blocks, address=_address, folded=()).encode()


def notebook_view(result: Contents, plots: bool = False) -> str:
    """The report with its later sections folded. Without plots it shows at once."""
    folded = ("Methods", "References", "Further tables", "Record")
    blocks = blocks_of(result, ["svg"] if plots else [])
    return template("report.html").render(blocks=blocks, address=_address, folded=folded)
