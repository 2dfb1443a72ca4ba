"""From a model's name, data and options to its graph."""

from collections.abc import Mapping
from dataclasses import dataclass
from inspect import signature
from typing import Any, Self

import pandas as pd
import pymc as pm
from pymc.model.core import MODEL_MANAGER

from bayeszoo.datasets.columns import as_table, label_columns, named_columns
from bayeszoo.inference.priors import with_priors
from bayeszoo.registry import Entry, Options, lookup


@dataclass(frozen=True)
class Recipe:
    """All that it takes to build one graph again."""

    entry: Entry
    data: pd.DataFrame
    options: Options
    priors: Mapping[str, Any]

    @classmethod
    def of(cls, name: str, data: Any, priors: Mapping[str, Any] | None, options: Options) -> Self:
        """Check a user's request, and make its automatic choices."""
        entry = lookup(name)
        options = entry.complete(options)
        table = as_table(entry.written(data), named_columns(options), label_columns(options))
        if entry.resolve:
            asked, offered = signature(entry.resolve).parameters, {"priors": priors, "source": data}
            extras = {key: value for key, value in offered.items() if key in asked}
            table, options = entry.resolve(table, options, **extras)
        return cls(entry, table.copy(deep=False), options, priors or {})

    def build(self) -> pm.Model:
        """The graph."""
        # Inside a caller's `with pm.Model()`, the builder's model would become part of theirs.
        callers, MODEL_MANAGER.active_contexts = MODEL_MANAGER.active_contexts, []
        try:
            model = self.entry.builder(self.data, **self.options)
        finally:
            MODEL_MANAGER.active_contexts = callers
        return with_priors(model, self.priors) if self.priors else model


def build(
    name: str, data: Any, *, priors: Mapping[str, Any] | None = None, **options: Any
) -> pm.Model:
    """The named model on `data`, as a plain PyMC model with nothing sampled.

    Parameters
    ----------
    data
        A DataFrame, an array or a file's path.
    priors
        By variable name, a new prior such as `"LogNormal(mu=0, sigma=1)"` or a value to fix.
    **options
        The model's own; `bayeszoo show NAME` lists them.
    """
    return Recipe.of(name, data, priors, options).build()
