"""What a calibration remembers of its own data. It holds nothing of any one person."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Source:
    """Attributes:

    data: The file's name, if there was a file.
    answers: A digest of each item's counts of answers, which tells these data from others.
    design: The columns of the sampling design, by what they hold: weights, strata or psu.
    covariate_means: Of the centred terms over all the units, those without answers too. Empty if not known.
    """

    data: str = ""
    n_persons: int = 0
    answers: str = ""
    design: Mapping[str, str] = field(default_factory=dict)
    covariate_means: tuple[float, ...] = ()

    @classmethod
    def read(cls, saved: Mapping[str, Any], n_terms: int) -> "Source":
        """From its own record in a saved calibration, or from that of the fit."""
        design, means = dict(saved.get("design", {})), tuple(map(float, saved.get("covariate_means", ())))
        if len(means) not in (0, n_terms) or not set(design) <= {"weights", "strata", "psu"}:
            raise ValueError("the record of its data is wrong")
        return cls(
            data=str(saved.get("data", "")),
            n_persons=int(saved.get("n_persons", 0)),
            answers=str(saved.get("answers", "")),
            design={role: str(column) for role, column in design.items()},
            covariate_means=means,
        )
