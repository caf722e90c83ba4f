"""What the plots of a calibration draw, in logits. Nothing here is computed until a plot asks for it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtri

from scalegauge.arrays import Floats, Ints
from scalegauge.irt import categories
from scalegauge.irt.calibration import Calibration
from scalegauge.irt.diagnostics.observed import observed_scores
from scalegauge.irt.measurement import Measurement
from scalegauge.irt.parameters import Parameters
from scalegauge.irt.scoring import inflated

N_POINTS, N_BARS = 61, 40
BAND = 0.95
Columns = dict[str, Any]


@dataclass(frozen=True)
class Drawn:
    calibration: Calibration
    measurement: Measurement

    @cached_property
    def grid(self) -> Floats:
        """Wide enough for the persons, and for the items' thresholds unless they lie far beyond them."""
        low, high = np.quantile(self.measurement.ml.estimate, [0.002, 0.998])
        placed = np.clip(self.thresholds()["measure"], low - 3, high + 3)
        return np.linspace(min(low, placed.min() - 1.5), max(high, placed.max() + 1.5), N_POINTS)

    def _at(self, grid: Floats) -> tuple[Parameters, Ints, Floats]:
        return categories.crossed(self.calibration.parameters, grid)

    def _rows(self, item: Ints, **columns: Floats | Ints) -> Columns:
        return {"item": np.array(self.calibration.coding.items)[item]} | columns

    def _by_item(self, name: str, values: Floats, grid: Floats) -> Columns:
        item, node = np.indices(values.shape).reshape(2, -1)
        return self._rows(item, measure=grid[node], **{name: values.ravel()})

    def category_curves(self) -> Columns:
        item, score, node = np.nonzero(self.calibration.parameters.possible[..., None].repeat(N_POINTS, axis=2))
        chances, codes = categories.probabilities(*self._at(self.grid)), self.calibration.coding.codes(item, score)
        return self._rows(item, category=codes, measure=self.grid[node], probability=chances[score, item, node])

    def expected_scores(self) -> Columns:
        """Near the observed scores, which a wider range would crowd together."""
        points = self._observed["measure"]
        grid = np.linspace(points.min() - 1, points.max() + 1, N_POINTS) if len(points) else self.grid
        expected = categories.moments(*self._at(grid)).expected
        return self._by_item("expected", expected + self.calibration.coding.lowest[:, None], grid)

    def observed_scores(self) -> Columns:
        return self._observed

    @cached_property
    def _observed(self) -> Columns:
        item, found = observed_scores(self.measurement.predictions)
        lowest, reach = self.calibration.coding.lowest[item], ndtri((1 + BAND) / 2) * found["se"]
        lower, upper = (found["expected"] + [-reach, reach]).clip(0, self.calibration.parameters.tops[item])
        scores = {"observed": found["observed"] + lowest, "lower": lower + lowest, "upper": upper + lowest}
        return self._rows(item, measure=found["measure"], **scores, n=found["n"].round().astype(int))

    def item_information(self, grid: Floats) -> Columns:
        return self._by_item("information", categories.information(*self._at(grid)), grid)

    def information(self, grid: Floats | None = None) -> Columns:
        grid = self.grid if grid is None else grid
        total = categories.information(*self._at(grid))[self.calibration.coding.counted].sum(axis=0)
        errors = inflated(
            1 / np.maximum(total, 1e-100), self.calibration.error_inflation, self.calibration.parameters.sd
        )
        return {"measure": grid, "information": 1 / errors, "se": np.sqrt(errors)}

    def person_distribution(self) -> Columns:
        counts, edges = np.histogram(self.measurement.of_persons.estimate, N_BARS)
        return {"lower": edges[:-1], "upper": edges[1:], "count": counts}

    def thresholds(self) -> Columns:
        parameters, coding = self.calibration.parameters, self.calibration.coding
        item, boundary = np.nonzero(parameters.has_step & parameters.possible[:, 1:])
        measures = parameters.family.thresholds(parameters, item, boundary)
        return self._rows(item, category=coding.codes(item, boundary + 1), measure=measures)
