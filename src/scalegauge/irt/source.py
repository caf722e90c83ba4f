"""What a calibration remembers of its own data. It holds nothing of any one person."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Link:
    """What is known of self-report: the `mode`'s place among the effects, and a normal prior on its three numbers.

    `root` is the lower Cholesky factor of their covariance.
    """

    mode: int
    values: list[float]
    root: list[list[float]]

    @classmethod
    def read(cls, saved: Mapping[str, Any], n_effects: int) -> "Link":
        values, root = np.array(saved["values"], float).reshape(3), np.array(saved["root"], float).reshape(3, 3)
        is_sound = (np.abs([values, *root]) < 50).all() and (root.diagonal() > 0).all()
        if not is_sound or saved["mode"] not in range(n_effects):
            raise ValueError("its record of self-report is wrong")
        return cls(int(saved["mode"]), values.tolist(), np.tril(root).tolist())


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
    self_report: Link | None = None

    @classmethod
    def read(cls, saved: Mapping[str, Any], n_terms: int, n_effects: int) -> "Source":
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
            self_report=Link.read(saved["self_report"], n_effects) if saved.get("self_report") else None,
        )
