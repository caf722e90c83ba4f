"""What questionnaire scores mean, and how far to trust them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from scalegauge.errors import FitError, InputError, ScalegaugeError
from scalegauge.version import __version__

if TYPE_CHECKING:
    from scalegauge import simulate
    from scalegauge.results import Result
    from scalegauge.verbs.calibrate import calibrate
    from scalegauge.verbs.compare import compare
    from scalegauge.verbs.estimate import estimate
    from scalegauge.verbs.plan import plan
    from scalegauge.verbs.reliability import reliability
    from scalegauge.verbs.run import run
    from scalegauge.verbs.score import score

VERBS = ("reliability", "calibrate", "score", "estimate", "plan", "compare", "run")

__all__ = [
    "FitError",
    "InputError",
    "Result",
    "ScalegaugeError",
    "__version__",
    "calibrate",
    "compare",
    "estimate",
    "plan",
    "reliability",
    "run",
    "score",
    "simulate",
]


def __getattr__(name: str) -> Any:
    # Each name is imported on first use, so that a command loads only its own engine.
    if name in VERBS:
        return getattr(import_module(f"scalegauge.verbs.{name}"), name)
    if name == "Result":
        return import_module("scalegauge.results").Result
    if name == "simulate":
        return import_module("scalegauge.simulate")
    raise AttributeError(f"module 'scalegauge' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
