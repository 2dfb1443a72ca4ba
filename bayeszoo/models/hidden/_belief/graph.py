"""The table, the dimensions and the likelihood of a belief network."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
import pymc as pm
from pytensor.tensor import TensorVariable as Tensor

from bayeszoo import datasets
from bayeszoo.datasets.columns import check_length, measurements, moments
from bayeszoo.distributions import BeliefRows
from bayeszoo.errors import InputError
from bayeszoo.inference.graph import data_with_gaps, plain_labels
from bayeszoo.registry import Options

Activation = Literal["tanh", "linear"]

MOST_ROWS, MOST_COLUMNS, MOST_UNITS = 20_000, 40, 250


def chinstraps() -> tuple[pd.DataFrame, Options]:
    """The example: four measurements of 68 penguins of one species."""
    penguins = datasets.load("penguins").query("species == 'Chinstrap'")
    return penguins.iloc[:, 2:6].reset_index(drop=True), {}


def resolve(data: pd.DataFrame, options: Options) -> tuple[pd.DataFrame, Options]:
    """The modelled columns alone, and options that name them."""
    check_length(data, MOST_ROWS)
    table = measurements(data, options["columns"])
    if table.shape[1] > MOST_COLUMNS:
        raise InputError(
            f"The data have {table.shape[1]:,} columns, past a belief network's limit of "
            f"{MOST_COLUMNS} columns."
        )
    return table, options | {"columns": list(table.columns)}


def coords(table: pd.DataFrame, slots: Sequence[str]) -> dict[str, Any]:
    """The dimensions of a network with these hidden `slots`."""
    if len(units := [*map(str, table.columns), *slots]) > MOST_UNITS:
        raise InputError(
            f"The columns and the slots make {len(units):,} units, and the limit is {MOST_UNITS}; "
            "lower 'truncation'."
        )
    by_unit = dict.fromkeys(("unit", "parent", "child"), units)
    return {
        "row": plain_labels(table.index),
        "column": plain_labels(table.columns),
        "slot": slots,
    } | by_unit


def belief_rows(table: pd.DataFrame, edges: Tensor, activation: Activation) -> Tensor:
    """Add the units' parameters, and the table's rows as draws from their network."""
    slots, (centre, scale) = len(pm.modelcontext(None).coords["slot"]), moments(table)
    return BeliefRows(
        "x",
        edges,
        pm.Normal("weights", 0, pm.Data("weight_sd", 2.0), dims=("parent", "child")),
        pm.Normal("bias", 0, 1, dims="unit"),
        pm.Gamma("precision", 2, 0.5, dims="column"),
        pm.Gamma("hidden_precision", 1, 1, dims="slot") if slots else np.zeros(0),
        pm.Normal("noise", dims=("row", "unit")),
        centre=pm.Data("centre", centre, dims="column"),
        scale=pm.Data("scale", scale, dims="column"),
        linear=activation == "linear",
        observed=data_with_gaps("columns", table.to_numpy(float, copy=True), ("row", "column")),
        dims=("row", "column"),
    )
