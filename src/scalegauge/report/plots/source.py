"""What a plot may read of a result."""

import pandas as pd

from scalegauge.contents import Contents
from scalegauge.report.tables import interval_name


class Source:
    """A result's curves and tables by name. Each curve is computed once."""

    def __init__(self, result: Contents) -> None:
        self._curves = result.curves
        self._frames = {section.name: section.frame for section in result.sections if section.name not in self._curves}
        self.interval = interval_name(result)

    def __getitem__(self, name: str) -> pd.DataFrame:
        """An empty frame if the result has nothing of this name."""
        if name not in self._frames:
            self._frames[name] = self._curves[name]() if name in self._curves else pd.DataFrame()
        return self._frames[name]

    def has(self, name: str, *columns: str) -> bool:
        frame = self[name]
        return all(column in frame and frame[column].notna().any() for column in columns)
