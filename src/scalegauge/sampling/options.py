"""The options of the design and of the weighting, checked against each other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from scalegauge.errors import InputError, refuse_any
from scalegauge.survey.design import Lonely


@dataclass(frozen=True)
class WeightOptions:
    cells: list[str]
    propensity: list[str]
    classes: int | None
    rake: Mapping[str, Sequence[str] | Mapping[Any, float]]
    trim: float | None

    def __post_init__(self) -> None:
        if self.cells and self.propensity:
            raise InputError("--cells and --propensity are two ways to make the non-response cells. Give one of them.")
        if self.classes is not None and (not self.propensity or self.classes < 2):
            raise InputError("--classes is the number of --propensity classes. Give 2 or more, with --propensity.")
        if self.trim is not None and not 1 < self.trim < np.inf:
            raise InputError(f"--trim is a multiple of the mean weight, above 1, such as 5; it is {self.trim}.")

    @property
    def columns(self) -> list[str]:
        return [*self.cells, *self.propensity, *self.rake]


@dataclass(frozen=True)
class DesignOptions:
    weights: str | None
    strata: list[str]
    psu: str | None
    fpc: str | None
    census: bool
    lonely_psu: Lonely
    replication: str | None
    replicate_weights: list[str]
    replicate_scale: list[float]
    jackknife_zones: list[str]
    fay: float | None

    def __post_init__(self) -> None:
        finite = self.fpc is not None or self.census
        faults = {
            "--census says that every unit was sampled, so --fpc has no place. Give one of them.": (
                self.census and self.fpc is not None
            ),
            "Give the replicates once: --replicate-weights or --jackknife-zones.": (
                self.replicate_weights and self.jackknife_zones
            ),
            "--fpc and --census cannot be applied to these replicates. Leave them out, or give --strata and --psu "
            "with --replication jkn or with no replication.": finite
            and (self.is_shipped or self.method in ("brr", "fay")),
            "--fay belongs to --replication fay. Add that, or leave --fay out.": (
                self.fay is not None and self.method != "fay"
            ),
            f"--fay lies from 0 up to, but not including, 1; it is {self.fay}.": not 0 <= self.fay_factor < 1,
            "--replicate-scale belongs to --replicate-weights. Name those columns, or leave it out.": (
                self.replicate_scale and not self.replicate_weights
            ),
        }
        refuse_any(faults)

    @property
    def columns(self) -> list[str]:
        single = [name for name in (self.weights, self.psu, self.fpc) if name is not None]
        return [*single, *self.strata, *self.replicate_weights, *self.jackknife_zones]

    @property
    def is_shipped(self) -> bool:
        """Whether the file itself holds the replicates."""
        return bool(self.replicate_weights or self.jackknife_zones)

    @property
    def method(self) -> str | None:
        return self.replication or ("jk2-full" if self.jackknife_zones else None)

    @property
    def fay_factor(self) -> float:
        return 0.0 if self.method != "fay" else 0.5 if self.fay is None else self.fay

    @property
    def counts_population(self) -> bool:
        """Whether the weights can add up to the population, so that a total means something."""
        return self.weights is not None or self.fpc is not None or self.census
