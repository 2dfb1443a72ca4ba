"""`method=`: one of ours, or one that the model declares, with its settings."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import pymc as pm
import xarray as xr

from bayeszoo.errors import InputError, unknown
from bayeszoo.inference.advi import ADVI
from bayeszoo.inference.calls import Call, parse
from bayeszoo.inference.recipe import Recipe
from bayeszoo.inference.result import result_class
from bayeszoo.inference.sampling import METHODS, InitialValues, Sampler, Settings, with_data
from bayeszoo.inference.steps import find_steps
from bayeszoo.registry import Entry, Method, StepMethod, settings_of, spelt


def methods_of(entry: Entry) -> dict[str, Method | StepMethod]:
    """The methods that a model declares, and then "advi", which every model has."""
    return {**entry.methods, "advi": entry.methods.get("advi", ADVI)}


class Direct(NamedTuple):
    """A `Method`, with the verbs of a `Sampler`."""

    function: Callable[..., xr.DataTree | None]
    model: pm.Model
    draws: int
    chains: int

    def compile(self) -> None:
        """There is nothing to prepare."""

    def run(self, rng: np.random.Generator) -> xr.DataTree | None:
        """The method's draws, with the model's data; None if it gives up."""
        tree = self.function(self.model, draws=self.draws, chains=self.chains, random_seed=rng)
        if tree is None:
            return None
        return with_data(
            self.model, {name: own.to_dataset() for name, own in tree.children.items()}
        )


class Choice(NamedTuple):
    """A method with all its settings. `str` gives text that `of` reads back."""

    name: str
    settings: dict[str, Any]
    declared: Method | StepMethod | None

    @classmethod
    def of(cls, recipe: Recipe, text: Any) -> Self:
        """Check a user's `method`, and fill in its defaults."""
        methods, call = methods_of(recipe.entry), _call(text)
        if call.name not in (*METHODS, *methods):
            raise unknown("method", call.name, (*METHODS, *methods))
        for name in recipe.entry.methods:
            # An option may stand for the method of its name.
            if recipe.options.get(name) is True:
                if call.name not in ("auto", name):
                    raise InputError(f"Option {name!r} cannot be used with method {text!r}.")
                call = call._replace(name=name)
        declared = methods.get(call.name)
        defaults = settings_of(declared) if declared else {}
        if call.arguments:
            raise InputError(
                f"A method's settings need their names, as in {spelt(call.name, defaults)!r}."
            )
        for setting, value in call.keywords.items():
            if setting not in defaults:
                raise unknown(f"{call.name} setting", setting, defaults)
            if _is_number(defaults[setting]) and not _is_number(value):
                raise InputError(f"Setting {setting!r} must be a number, not {value!r}.")
        return cls(call.name, defaults | call.keywords, declared)

    def settled(self, recipe: Recipe, model: pm.Model) -> "Choice":
        """This choice or, for "auto", the model's own exact method if one suits the graph."""
        for name, own in recipe.entry.methods.items() if self.name == "auto" else ():
            if isinstance(own, Method) and own.exact and own.suits(model):
                return Choice.of(recipe, name)
        return self

    def sampler(
        self, recipe: Recipe, model: pm.Model, settings: Settings, starts: InitialValues = None
    ) -> Sampler | Direct:
        """What samples `model`, the recipe's graph, by this method."""
        method, find = self.name, find_steps
        if isinstance(self.declared, Method):
            run = partial(self.declared.run, **self.settings)
            if self.declared is ADVI:
                large = result_class(recipe).large_in(model)
                run = partial(run, initvals=starts, large=large, progressbar=settings.progressbar)
            return Direct(run, model, settings.draws or self.declared.draws, settings.chains)
        if self.declared:
            method, find = "auto", partial(self.declared.steps, **self.settings)
        kind, ours = result_class(recipe), recipe.entry.shipped
        unset: dict[str, Any] = {
            key: count for key, count in kind.first_run.items() if getattr(settings, key) is None
        }
        settings = replace(settings, **unset)
        large, least = kind.large_in(model), kind.least_acceptance(model)
        return Sampler(model, settings, method, starts, ours, large, find, kind.correlated, least)

    def __str__(self) -> str:
        return spelt(self.name, self.settings)


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)


def _call(text: Any) -> Call:
    if isinstance(text, str):
        if "(" not in text:
            return Call(text.strip(), [], {})
        try:
            if isinstance(call := parse(text), Call):
                return call
        except ValueError:
            pass
    raise InputError(
        "Option 'method' must be a name, or a name with plain values for its settings, as in "
        f"'subset(share=0.1)', not {text!r}."
    )


def is_exact(entry: Entry, method: str) -> bool:
    """Whether a fit's method samples the posterior; not if the model no longer declares it."""
    name = _call(method).name
    return name in METHODS or (name in entry.methods and entry.methods[name].exact)
