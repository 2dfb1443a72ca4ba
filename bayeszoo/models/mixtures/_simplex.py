"""Multinomial and Dirichlet components, and the likelihoods of rows that divide a total."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pymc as pm
from pytensor.tensor import TensorVariable as Tensor

from bayeszoo.distributions import DirichletMixture, MultinomialMixture
from bayeszoo.inference.graph import data_with_gaps

_ROWS, _ATOMS = ("row", "column"), ("component", "column")


def last_mats(times: np.ndarray) -> np.ndarray:
    """The column of each row's last recorded time."""
    return times.shape[1] - 1 - np.isnan(times[:, ::-1]).argmin(1)


def totals(values: np.ndarray, distances: Sequence[float] | None) -> np.ndarray:
    """What each row divides: its sum, or its finish time (at constant pace if it stopped early)."""
    if distances is None:
        whole = np.nansum(values, axis=1)
        return np.where(np.isnan(values).all(1), 1.0, whole)
    last = last_mats(values)
    times = values[np.arange(len(values)), last]
    return np.nan_to_num(times * (distances[-1] / np.asarray(distances)[last]), nan=1.0)


def multinomial_rows(table: pd.DataFrame, weights: Tensor) -> Tensor:
    """Add multinomial components, and the rows of `table` as draws from their mixture."""
    p = pm.Dirichlet("p", pm.Data("shapes", np.ones(table.shape[1]), dims="column"), dims=_ATOMS)
    counts = table.to_numpy(np.int64)
    total = pm.Data("total", counts.sum(1), dims="row")
    observed = pm.Data("columns", counts, dims=_ROWS)
    return MultinomialMixture("x", weights, p, total, observed=observed, dims=_ROWS)


def _precision(table: pd.DataFrame) -> float:
    """The precision of the one Dirichlet whose shares vary as much as the table's."""
    shares = table.div(table.sum(axis=1), axis=0)
    spread = (shares.mean() * (1 - shares.mean())).sum()
    return float(np.clip(spread / max(shares.var(ddof=0).sum(), 1e-12) - 1, 1, 1e6))


def dirichlet_rows(
    table: pd.DataFrame, weights: Tensor, distances: Sequence[float] | None
) -> Tensor:
    """Add Dirichlet components, and the rows of `table`: amounts, or splits at `distances`."""
    if distances is None:
        shapes, typical = np.ones(table.shape[1]), 4 * _precision(table)
    else:
        shapes, typical = 200 * np.diff(distances, prepend=0) / distances[-1], 3000
    p = pm.Dirichlet("p", pm.Data("shapes", shapes, dims="column"), dims=_ATOMS)
    tau = pm.LogNormal("tau", np.log(typical), 1, dims="component")
    values = table.to_numpy(float, copy=True)
    whole, blank = totals(values, distances), np.isnan(values).all(1)
    total = pm.Data("total", np.where(blank, np.median(whole[~blank]), whole), dims="row")
    observed = data_with_gaps("columns", values, _ROWS)
    cumulative = distances is not None
    return DirichletMixture("x", weights, p, tau, total, cumulative, observed=observed, dims=_ROWS)
