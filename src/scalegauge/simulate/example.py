"""What `scalegauge example NAME` needs to know of a simulated study."""

from collections.abc import Callable
from dataclasses import dataclass

import pandas as pd

from scalegauge.contents import Section
from scalegauge.results import Result


@dataclass(frozen=True)
class Example:
    """A simulated data set and the commands that analyse it.

    In a command, `{data}` stands for the data file and `{stem}` for its path without the ending.
    """

    description: str
    simulate: Callable[[], pd.DataFrame]
    commands: tuple[str, ...]
    beside_truth: Callable[[pd.DataFrame, Result], Section] | None = None  # from the last command's result
