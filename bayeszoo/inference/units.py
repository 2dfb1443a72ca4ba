"""A model's units (rows, by default): its inputs for new ones, and their likelihood and draws."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from pymc.model.fgraph import clone_model
from pytensor.graph.basic import Variable
from pytensor.graph.replace import clone_replace, graph_replace

from bayeszoo.datasets.columns import as_list, column, numbers
from bayeszoo.errors import InputError
from bayeszoo.inference.graph import (
    LIGHTLY_REWRITTEN,
    labelled,
    named_draws,
    over_draws,
    plain_labels,
    point_function,
)
from bayeszoo.inference.record import ARRAY_BYTES

BLOCK_CELLS = 2_000_000
"""Draws times units in one block of pointwise log likelihoods."""

FORWARD = {"mode": LIGHTLY_REWRITTEN}
"""For drawing forward, where Numba would take longer to compile than to run."""


def unit_dim(model: pm.Model) -> str | None:
    """The dimension that all the observed variables run along first."""
    dims = {(model.named_vars_to_dims.get(rv.name) or [None])[0] for rv in model.observed_RVs}
    return dims.pop() if len(dims) == 1 else None


def unit_data(model: pm.Model) -> list[Variable]:
    """The `pm.Data` with one entry a unit."""
    unit = unit_dim(model)
    return [
        d for d in model.data_vars if unit and unit in model.named_vars_to_dims.get(d.name, ())[:1]
    ]


def source_columns(data: Variable, table: pd.DataFrame, options: Mapping[str, Any]) -> list[Any]:
    """The columns behind a `pm.Data`: the one of its name, or those that its option names."""
    names = [data.name] if data.name in table.columns else as_list(options.get(data.name))
    if not names or not all(name in table.columns for name in names):
        raise InputError(
            f"New rows cannot be matched to this model's data {data.name!r}; name it after a "
            "column or an option, or override `Fit.inputs`."
        )
    return names


def as_values(data: Variable, rows: pd.DataFrame, names: list[Any]) -> np.ndarray:
    """The columns `names` in the shape and type of a `pm.Data`."""
    values = np.column_stack([numbers(rows, name) for name in names])
    if data.dtype.startswith(("int", "uint", "bool")):
        for row, i in np.argwhere(values != np.round(values))[:1]:
            raise InputError(
                f"Column {names[i]!r} must hold whole numbers, but row {rows.index[row]!r} has "
                f"{column(rows, names[i]).iloc[row]}."
            )
    return values.reshape(len(rows), *data.get_value(borrow=True).shape[1:]).astype(data.dtype)


def with_units(model: pm.Model, inputs: Mapping[str, np.ndarray], labels: Any) -> pm.Model:
    """A copy of `model` on other units."""
    if not unit_data(model):
        raise InputError(
            "To take new rows, a model must hold its data in pm.Data along one named dimension."
        )
    copy = clone_model(model)
    copy.set_dim(unit_dim(model), len(labels), coord_values=plain_labels(labels))
    for name, values in inputs.items():
        copy[name].set_value(values)
    return copy


def graph_log_likelihood(model: pm.Model, posterior: xr.Dataset) -> Iterator[np.ndarray]:
    """Blocks of (chain, draw, unit): each unit's density under the graph, over all its outcomes.

    A graph may couple its units, so every block evaluates them all, a few draws at a time.
    """
    observed = {rv: model.rvs_to_values[rv] for rv in model.observed_RVs}
    values = point_function(model, {rv.name: value for rv, value in observed.items()})({})
    if len(lengths := {value.shape[:1] for value in values.values()}) != 1 or lengths == {()}:
        raise InputError(
            "The observed variables share no first axis, so there is no unit to leave out."
        )
    (units,), shape = lengths.pop(), (posterior.sizes["chain"], posterior.sizes["draw"])
    terms = [pm.logp(rv, value) for rv, value in observed.items()]
    joint = sum(term.reshape((units, -1)).sum(-1) for term in terms)
    # An outcome that another one depends on is known.
    joint = graph_replace(joint, observed, strict=False)
    draws = {v: d for v, d in named_draws(model, posterior).items() if v in model.free_RVs}
    count = shape[0] * shape[1]
    size, batch = max(1, 16 * BLOCK_CELLS // count), max(1, BLOCK_CELLS // 8 // units)
    for start in range(0, units, size):
        (block,) = over_draws([joint[start : start + size]], draws, count, batch)
        yield block.reshape(*shape, -1)


def predictive(model: pm.Model, posterior: xr.Dataset, rng: np.random.Generator) -> xr.Dataset:
    """One draw of every observed variable under each posterior draw."""
    shape, draws = (
        (posterior.sizes["chain"], posterior.sizes["draw"]),
        named_draws(model, posterior),
    )
    given = {rv: rv.type(name=rv.name) for rv in model.free_RVs}
    outputs = clone_replace(model.observed_RVs, given)
    function = pm.compile(
        list(given.values()),
        outputs,
        random_seed=int(rng.integers(2**62)),
        on_unused_input="ignore",
        **FORWARD,
    )
    drawn = zip(
        *(function(*values) for values in zip(*(draws[rv] for rv in given), strict=True)),
        strict=True,
    )
    arrays = {
        rv.name: np.reshape(values, (*shape, *values[0].shape))
        for rv, values in zip(model.observed_RVs, drawn, strict=True)
    }
    return labelled(model, arrays, ("chain", "draw"))


def check_size(what: str, posterior: xr.Dataset, cells: int) -> None:
    """Refuse an array of `cells` numbers for every draw if it would not fit in memory."""
    size = 8 * cells * posterior.sizes["chain"] * posterior.sizes["draw"]
    if size > ARRAY_BYTES:
        raise InputError(
            f"{what} would take {size / 1e9:.1f} GB, and the limit is {ARRAY_BYTES / 1e9:g} GB; "
            "work on fewer rows at a time."
        )
