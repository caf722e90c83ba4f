"""What the plots of a calibration draw, in logits. Nothing here is computed until a plot asks for it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import ndtri

from scalegauge.arrays import Floats, Ints
from scalegauge.irt import categories
from scalegauge.irt.calibration import Calibration
from scalegauge.irt.diagnostics.observed import observed_scores
from scalegauge.irt.measurement import Measurement
from scalegauge.irt.parameters import Parameters

N_POINTS, N_BARS = 61, 40
BAND = 0.95


@dataclass(frozen=True)
class Drawn:
    calibration: Calibration
    measurement: Measurement

    def curves(self) -> dict[str, Callable[[], pd.DataFrame]]:
        names = ("category_curves", "expected_scores", "observed_scores", "information", "person_distribution")
        return {name: getattr(self, name) for name in (*names, "thresholds")}

    @cached_property
    def grid(self) -> Floats:
        """Wide enough for the persons, and for the items' thresholds unless they lie far beyond them."""
        low, high = np.quantile(self.measurement.ml.estimate, [0.002, 0.998])
        placed = np.clip(self.thresholds()["measure"], low - 3, high + 3)
        return np.linspace(min(low, placed.min() - 1.5), max(high, placed.max() + 1.5), N_POINTS)

    def _at(self, grid: Floats) -> tuple[Parameters, Ints, Floats]:
        return categories.crossed(self.calibration.parameters, grid)

    def _frame(self, item: Ints, **columns: Floats | Ints) -> pd.DataFrame:
        return pd.DataFrame({"item": np.array(self.calibration.coding.items)[item]} | columns)

    def _by_item(self, name: str, values: Floats, grid: Floats) -> pd.DataFrame:
        item, node = np.indices(values.shape).reshape(2, -1)
        return self._frame(item, measure=grid[node], **{name: values.ravel()})

    def category_curves(self) -> pd.DataFrame:
        item, score, node = np.nonzero(self.calibration.parameters.possible[..., None].repeat(N_POINTS, axis=2))
        chances, codes = categories.probabilities(*self._at(self.grid)), self.calibration.coding.codes(item, score)
        return self._frame(item, category=codes, measure=self.grid[node], probability=chances[score, item, node])

    def expected_scores(self) -> pd.DataFrame:
        """Near the observed scores, which a wider range would crowd together."""
        points = self._observed["measure"]
        grid = np.linspace(points.min() - 1, points.max() + 1, N_POINTS) if len(points) else self.grid
        expected = categories.moments(*self._at(grid)).expected
        return self._by_item("expected", expected + self.calibration.coding.lowest[:, None], grid)

    def observed_scores(self) -> pd.DataFrame:
        return self._observed.copy()

    @cached_property
    def _observed(self) -> pd.DataFrame:
        item, found = observed_scores(self.measurement.predictions)
        lowest, reach = self.calibration.coding.lowest[item], ndtri((1 + BAND) / 2) * found["se"]
        lower, upper = (found["expected"] + [-reach, reach]).clip(0, self.calibration.parameters.tops[item])
        scores = {"observed": found["observed"] + lowest, "lower": lower + lowest, "upper": upper + lowest}
        return self._frame(item, measure=found["measure"], **scores, n=found["n"].round().astype(int))

    def item_information(self, grid: Floats) -> pd.DataFrame:
        return self._by_item("information", categories.information(*self._at(grid)), grid)

    def information(self, grid: Floats | None = None) -> pd.DataFrame:
        grid = self.grid if grid is None else grid
        total = categories.information(*self._at(grid))[self.calibration.coding.counted].sum(axis=0)
        return pd.DataFrame({"measure": grid, "information": total, "se": np.maximum(total, 1e-100) ** -0.5})

    def person_distribution(self) -> pd.DataFrame:
        counts, edges = np.histogram(self.measurement.of_persons.estimate, N_BARS)
        return pd.DataFrame({"lower": edges[:-1], "upper": edges[1:], "count": counts})

    def thresholds(self) -> pd.DataFrame:
        parameters, coding = self.calibration.parameters, self.calibration.coding
        item, boundary = np.nonzero(parameters.has_step & parameters.possible[:, 1:])
        measures = parameters.family.thresholds(parameters, item, boundary)
        return self._frame(item, category=coding.codes(item, boundary + 1), measure=measures)
