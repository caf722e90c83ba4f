"""The one form that every analysis returns. Its renderers are slow to import, so each loads on first use."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from scalegauge.contents import Contents
from scalegauge.files import FilePath

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Result(Contents):
    """Named tables, notes in plain words and a record of how they were made, with the ways to show and save them."""

    def report(self, path: FilePath) -> None:
        """Write a report. The ending chooses the format: .html, .docx, .xlsx, .md or .tex."""
        from scalegauge.report.write import write_report

        write_report(self, path)

    def plots(self) -> dict[str, Figure]:
        """The plots of this result by name, as Matplotlib figures."""
        from scalegauge.report.plots import figures

        return figures(self)

    def save_tables(self, folder: FilePath) -> None:
        """Write every table as a CSV file in `folder`."""
        from scalegauge.report.export import write_tables

        write_tables(self, folder)

    def save_scores(self, path: FilePath) -> None:
        """Write the data's own rows, in their order, with the scores beside them: .csv, .xlsx or .sav."""
        from scalegauge.report.export import write_scores

        write_scores(self, path)

    def to_arviz(self) -> Any:
        """The posterior draws of a Bayesian analysis, as ArviZ holds them."""
        from scalegauge.report.draws import to_arviz

        return to_arviz(self)

    def save_draws(self, path: FilePath) -> None:
        """Write the posterior draws of a Bayesian analysis as a netCDF file, which ArviZ opens."""
        from scalegauge.report.draws import write_draws

        write_draws(self, path)

    def to_json(self) -> str:
        """The tables, notes and provenance as JSON."""
        from scalegauge.report.json import to_json

        return to_json(self)

    def __repr__(self) -> str:
        from scalegauge.report.terminal import to_text

        return to_text(self)

    def _repr_html_(self) -> str:
        from scalegauge.report.html import notebook_view

        return notebook_view(self)
