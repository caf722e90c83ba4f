"""The calibrations that a page holds, and the one in force."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path


@dataclass(frozen=True)
class Calibrations:
    held: Mapping[str, tuple[Path, str]] = field(default_factory=dict)  # name -> its file, and where it came from
    in_force: str | None = None

    @property
    def path(self) -> Path | None:
        return self.held[self.in_force][0] if self.in_force else None

    def free_name(self) -> str:
        names = (f"calibration{f'-{number}' * (number > 1)}.json" for number in count(1))
        return next(name for name in names if name not in self.held)

    def adding(self, path: Path, source: str) -> "Calibrations":
        return Calibrations({**self.held, path.name: (path, source)}, path.name)

    def choosing(self, name: str | None) -> "Calibrations":
        return replace(self, in_force=name if name in self.held else None)

    def removing(self) -> "Calibrations":
        return Calibrations({name: each for name, each in self.held.items() if name != self.in_force})
