"""The parts of a PyMC graph that the network models share."""

from typing import Any

import numpy as np
import pymc as pm
from pytensor.tensor import TensorVariable as Tensor

from bayeszoo.distributions import DAG, GappedRows, NetworkRows
from bayeszoo.errors import check_positive
from bayeszoo.models.networks._rows import Rows
from bayeszoo.models.tables._table import Patterns


def network_coords(patterns: Patterns) -> dict[str, Any]:
    """For `pm.Model`."""
    states = Rows.of(patterns).states
    coords = dict.fromkeys(("item", "parent", "child"), patterns.coords["item"])
    if gaps := (states < 0).sum():
        coords["gap"] = np.arange(gaps)
    return {"pattern": np.arange(len(states))} | coords


def structure(log_weights: np.ndarray, rules: np.ndarray, log_arcs: Any = 0.0) -> Tensor:
    """The variable 'dag'."""
    return DAG("dag", log_weights, rules, log_arcs, dims=("parent", "child"))


def observe(patterns: Patterns, dag: Tensor, ess: float) -> Tensor:
    """The variable 'y': the table's distinct rows, each counted as often as it occurs.

    Any missing cells are the variable 'gaps', and an individual that has one has its own row.
    """
    check_positive("ess", ess)
    dims, rows, sizes = ("pattern", "item"), Rows.of(patterns), patterns.sizes
    counts = pm.Data("repeats", rows.repeats.astype(float), dims="pattern")[:, None] * rows.seen
    given = dag, pm.Data("ess", float(ess)), sizes, counts
    observed = pm.Data("patterns", rows.states, dims=dims)
    if not len(nodes := np.nonzero(rows.states < 0)[1]):
        return NetworkRows("y", *given, observed=observed, dims=dims)
    gaps = pm.DiscreteUniform("gaps", 0, sizes[nodes] - 1, dims="gap", dtype="int16")
    return GappedRows("y", *given, gaps, observed=observed, dims=dims)
