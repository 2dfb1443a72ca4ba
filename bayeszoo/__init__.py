"""A zoo of Bayesian models, nonparametric at heart. Start with `list_models()` and `fit()`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bayeszoo.errors import FitWarning, InputError, InputWarning
from bayeszoo.registry import Method, StepMethod, example, list_models, register

if TYPE_CHECKING:
    from bayeszoo import approximate, datasets, distributions
    from bayeszoo.inference.comparison import compare
    from bayeszoo.inference.fitting import fit, load
    from bayeszoo.inference.many import fit_many
    from bayeszoo.inference.recipe import build
    from bayeszoo.inference.result import Fit
    from bayeszoo.inference.sampling import sample
    from bayeszoo.inference.simulation import simulate
    from bayeszoo.inference.steps import steps_for

__all__ = [
    "Fit",
    "FitWarning",
    "InputError",
    "InputWarning",
    "Method",
    "StepMethod",
    "approximate",
    "build",
    "compare",
    "datasets",
    "distributions",
    "example",
    "fit",
    "fit_many",
    "list_models",
    "load",
    "register",
    "sample",
    "simulate",
    "steps_for",
]

# Imported on first use, so that listing the models does not wait for PyMC.
_HOMES = {
    "Fit": "result",
    "build": "recipe",
    "compare": "comparison",
    "fit": "fitting",
    "fit_many": "many",
    "load": "fitting",
    "sample": "sampling",
    "simulate": "simulation",
    "steps_for": "steps",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"bayeszoo.inference.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"bayeszoo.{name}")
    raise AttributeError(f"module 'bayeszoo' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
