"""Simulated studies, for the examples and for your own power and planning studies."""

import sys
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from scalegauge.simulate.classrooms import classrooms
    from scalegauge.simulate.diary import diary
    from scalegauge.simulate.job_centres import job_centres
    from scalegauge.simulate.ordered import ordered
    from scalegauge.simulate.questionnaire import questionnaire
    from scalegauge.simulate.raters import raters
    from scalegauge.simulate.schools import schools
    from scalegauge.simulate.subscales import subscales

__all__ = ["classrooms", "diary", "job_centres", "ordered", "questionnaire", "raters", "schools", "subscales"]


class _Simulators(ModuleType):
    """Each name is the function, imported on first use, and not the module of the same name."""

    def __getattr__(self, name: str) -> Any:
        if name in __all__:
            return getattr(import_module(f"{__name__}.{name}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        # Importing a submodule sets it on its package, where it would hide the function.
        if not (name in __all__ and isinstance(value, ModuleType)):
            super().__setattr__(name, value)

    def __reduce__(self) -> tuple[Any, ...]:
        # A user's function that is sent to worker processes takes this module along.
        return import_module, (__name__,)

    def __dir__(self) -> list[str]:
        return __all__


sys.modules[__name__].__class__ = _Simulators
