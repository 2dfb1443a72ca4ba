"""The likelihood that the Poisson factor models share. They differ in their prior on z."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from bayeszoo.distributions import Counts, LogLoadings
from bayeszoo.errors import InputError, check_count
from bayeszoo.inference.graph import data_with_gaps, plain_labels
from bayeszoo.models.factors._matrix import Matrix

MOST_FEATURES = 200
MOST_LOADINGS = 2_000_000
"""Features and baselines, times columns."""


def coords(matrix: Matrix, truncation: int) -> dict[str, Any]:
    """The dimensions that all the models have."""
    check_count("truncation", truncation, 1, MOST_FEATURES)
    _check_loadings(truncation, "features", matrix)
    # PyMC's own functions would take tuples for a second dimension.
    rows = plain_labels(matrix.rows) if matrix.rows.nlevels > 1 else matrix.rows
    return {"row": rows, "column": matrix.columns, "feature": range(truncation)}


def _check_loadings(count: int, what: str, matrix: Matrix) -> None:
    if count * len(matrix.columns) > MOST_LOADINGS:
        raise InputError(
            f"{count} {what} on {len(matrix.columns):,} columns would have more than the "
            f"{MOST_LOADINGS:,} loadings that are allowed; use fewer of either."
        )


def _typical_rate(matrix: Matrix, link: str) -> float:
    """The rate, for each unit of exposure, that would give the cells their mean."""
    if link == "poisson":
        return matrix.mean
    for n, d in np.argwhere(matrix.values > 1)[:1]:
        (row,), (column,) = matrix.rows[[n]].tolist(), matrix.columns[[d]].tolist()
        raise InputError(
            f"The link 'bernoulli' needs zeros and ones, but row {row!r} has "
            f"{matrix.values[n, d]:g} in column {column!r}."
        )
    # The step draws the count behind each 1, in a time that grows with it.
    exposure = matrix.exposure[~np.isnan(matrix.values).all(1)]
    if (most := exposure.max()) > 1e4 * (least := exposure.min()):
        raise InputError(
            "Under the link 'bernoulli' no exposure may be over 10,000 times another, but they run "
            f"from {least:g} to {most:g}; fit the counts themselves, or use the exposures' roots."
        )
    share = min(float(np.nanmean(matrix.values)), 0.99)
    return matrix.mean * -math.log1p(-share) / share


def observe(
    matrix: Matrix,
    z: Tensor,
    loading_shape: float,
    link: str,
    views: tuple[np.ndarray, Sequence[Any]] | None = None,
    baselines: bool = False,
) -> None:
    """Add the loadings and the counts to the model. `views` are codes by column, and their labels.

    `baselines` adds one for each group, and needs the model to have the data "group".
    """
    if not (isinstance(loading_shape, Real) and 1e-3 <= loading_shape <= 1e3):
        raise InputError(
            f"Option 'loading_shape' must be a number from 0.001 to 1000, not {loading_shape!r}."
        )
    model, typical = pm.modelcontext(None), _typical_rate(matrix, link)
    view, labels = views or (None, None)
    if views:
        model.add_coord("view", labels)
    shape = pm.Data("loading_shape", float(loading_shape))
    mean = pm.InverseGamma("loading_mean", 2, typical / 2, dims="view" if views else None)
    loadings = pt.exp(LogLoadings("log_loadings", shape, mean, view, dims=("feature", "column")))
    rate = pm.Gamma("bias", 1, 4 / typical, dims="column") + z @ loadings
    if baselines:
        assert matrix.groups is not None
        _check_loadings(len(matrix.groups), "baselines", matrix)
        if "stratum" not in model.coords:
            model.add_coord("stratum", matrix.groups)
        rate += pm.Gamma("baselines", 0.1, 1 / typical, dims=("stratum", "column"))[model["group"]]
    pm.Deterministic("size", z.sum(0), dims="feature")
    exposure = pm.Data("exposure", matrix.exposure, dims="row")
    cells = data_with_gaps("cells", matrix.values, ("row", "column"))
    Counts("x", exposure[:, None] * rate, link, observed=cells, dims=("row", "column"))
