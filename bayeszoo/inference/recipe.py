"""From a model's name, data and options to its graph."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from inspect import signature
from typing import Any, Self

import pandas as pd
import pymc as pm
from pymc.model.core import MODEL_MANAGER

from bayeszoo.datasets.columns import as_table, label_columns, named_columns
from bayeszoo.errors import InputError
from bayeszoo.inference.partitions import Partitions
from bayeszoo.inference.priors import with_priors
from bayeszoo.registry import Entry, Options, lookup


def _asked(hook: Callable[..., Any], **offered: Any) -> dict[str, Any]:
    return {key: value for key, value in offered.items() if key in signature(hook).parameters}


@dataclass(frozen=True)
class Recipe:
    """All that it takes to build one graph again."""

    entry: Entry
    data: pd.DataFrame
    options: Options
    priors: Mapping[str, Any]
    reduction: Mapping[str, Any] = field(default_factory=dict)  # see `Fit.reduction`

    @classmethod
    def of(
        cls,
        name: str,
        data: Any,
        priors: Mapping[str, Any] | None,
        options: Options,
        executor: Any = None,
    ) -> Self:
        """Check a user's request, and make its automatic choices."""
        entry = lookup(name)
        options, notes = entry.complete(options), dict[str, Any]()
        if partitions := Partitions.of(data, executor, named_columns(options)):
            if not entry.reduce:
                raise InputError(
                    f"{name} needs its table in memory, not as a folder or a Dask DataFrame; read "
                    "it with `pandas.read_parquet` or `compute`."
                )
            asked = _asked(entry.reduce, priors=priors)
            data, options, notes = entry.reduce(partitions, options, **asked)
            notes = {"rows": partitions.rows, "passes": partitions.passes} | notes
        table = as_table(entry.written(data), named_columns(options), label_columns(options))
        if entry.resolve:
            asked = _asked(entry.resolve, priors=priors, source=data)
            table, options = entry.resolve(table, options, **asked)
        return cls(entry, table.copy(deep=False), options, priors or {}, notes)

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
