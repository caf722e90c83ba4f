"""The options of `calibrate`, checked against each other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from scalegauge.errors import refuse_any
from scalegauge.irt.calibration import Calibration
from scalegauge.irt.measurement import Measure
from scalegauge.irt.parameters import Model
from scalegauge.options import Names, as_list

FEWEST_SAMPLES, MOST_SAMPLES = 40, 10_000


@dataclass(frozen=True, kw_only=True)
class Request:
    items: Sequence[str]
    person: str | None
    long: Sequence[str]
    reverse: Sequence[str]
    key: Names | Mapping[str, Any]
    recode: Mapping[Any, Any]
    testlets: Mapping[str, Sequence[str]]
    split: Mapping[str, str]
    levels: Sequence[str]
    missing_codes: Sequence[str | float]
    model: Model
    rating_scales: Mapping[str, Sequence[str]]
    facets: Sequence[str]
    reference: Mapping[str, str]
    covariates: Sequence[str]
    categorical: Sequence[str]
    cluster: str | None
    weights: str | None
    strata: str | None
    psu: str | None
    anchor: Calibration | None
    anchored: Sequence[str]
    origin: str
    rescale: Sequence[float]
    subscales: Mapping[str, Sequence[str]]
    measure: Measure
    plausible_values: int
    checks: bool
    dif: Sequence[str]
    bias: Sequence[str]
    simulate_limits: int
    confidence: float
    seed: int

    def __post_init__(self) -> None:
        anchor_model = self.anchor.parameters.model if self.anchor else self.model
        faults = {
            "--long needs --person: the column that says whose answer a row holds.": self.long and not self.person,
            "--rating-scales belongs to --model rsm. Add that, or leave it out.": (
                self.rating_scales and self.model != "rsm"
            ),
            "--anchored needs --anchor: the saved calibration that holds the values.": (
                self.anchored and not self.anchor
            ),
            f"The calibration in --anchor is of another model. Add --model {anchor_model}.": anchor_model != self.model,
            "Anchors set the origin themselves. Leave out --origin items.": self.origin == "items" and self.anchor,
            "--origin items is for the Rasch family, --model pcm or rsm. Leave it out.": (
                self.origin == "items" and self.model in ("gpcm", "grm")
            ),
            "--rescale takes two numbers: the value of 0 logits, and the points for each logit, such as 500 100.": (
                self.rescale and (len(self.rescale) != 2 or self.rescale[1] <= 0 or not np.isfinite(self.rescale).all())
            ),
            "--bias names a facet. Name its column with --facets too; for groups of persons, use --dif.": (
                self.bias and not self.facets
            ),
            f"--simulate-limits is a number of samples from {FEWEST_SAMPLES} to {MOST_SAMPLES:,}, such as 200.": (
                self.simulate_limits and not FEWEST_SAMPLES <= self.simulate_limits <= MOST_SAMPLES
            ),
        }
        refuse_any(faults)

    @property
    def design(self) -> dict[str, str]:
        """The columns of the sampling design, by what they hold."""
        named = {"sampling weights": self.weights, "strata": self.strata, "primary sampling units": self.psu}
        return {what: column for what, column in named.items() if column}

    @property
    def keys(self) -> list[str]:
        """The columns that are never items."""
        return [*as_list(self.person), *as_list(self.cluster), *self.facets]

    @property
    def anchored_splits(self) -> list[str]:
        """The columns by which the anchoring calibration splits items."""
        return list(self.anchor.coding.regrouping.splits.values()) if self.anchor else []

    @property
    def columns(self) -> list[Names]:
        """Every column that the options name, option by option."""
        return [
            self.long or self.items,
            self.person,
            self.cluster,
            self.facets,
            self.covariates,
            self.dif,
            [*self.split.values(), *self.anchored_splits],
            *self.design.values(),
        ]
