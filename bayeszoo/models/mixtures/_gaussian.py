"""The Gaussian components and likelihood that the mixtures share."""

from typing import Any, Literal

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import CholeskyCovTransform
from pytensor.tensor import TensorVariable as Tensor

from bayeszoo.distributions import GaussianMixture, RepeatedGaussianMixture
from bayeszoo.inference.graph import data_with_gaps, plain_labels
from bayeszoo.models.mixtures._table import Resolution, mean_and_variance, rounding_steps

Covariance = Literal["full", "diagonal", "shared"]


def coords(table: pd.DataFrame, components: int) -> dict[str, Any]:
    """The dimensions of a mixture over `table`."""
    columns = plain_labels(table.columns)
    return {
        "row": plain_labels(table.index),
        "column": columns,
        "other_column": columns,
        "component": range(components),
        "stick": range(components - 1),
    }


def _landmarks(table: pd.DataFrame, counts: np.ndarray | None) -> np.ndarray:
    """Each column's mean, its sd, and a value that it takes."""
    if counts is None:
        return np.array(
            [table.mean(), table.std(ddof=0), table.quantile(0.5, interpolation="nearest")]
        )
    columns = table.to_numpy(float).T
    means, variances = np.transpose([mean_and_variance(cells, counts) for cells in columns])
    commonest = [cells[(counts * ~np.isnan(cells)).argmax()] for cells in columns]
    return np.array([means, np.sqrt(variances), commonest])


def gaussian_rows(
    table: pd.DataFrame,
    weights: Tensor,
    covariance: Covariance,
    resolution: Resolution,
    counts: np.ndarray | None = None,
) -> Tensor:
    """Add components with priors scaled to `table`, and its rows as draws from their mixture.

    With `counts`, each row stands for so many equal ones.
    """
    means, sds, origin = _landmarks(table, counts)
    by_column = ("column",) if table.shape[1] > 1 else ()
    by_component = () if covariance == "shared" else ("component",)
    centre = pm.Data("centre", means.squeeze(), dims=by_column)
    scale = pm.Data("scale", sds.squeeze(), dims=by_column)
    psi = pm.Data("psi", 0.5)

    if covariance == "diagonal" or not by_column:
        nu, dims = pm.Data("nu", 4.0), (*by_component, *by_column)
        variance = pm.InverseGamma("variance", nu / 2, psi * scale**2 / 2, dims=dims)
        spread = {"sigma": pm.Deterministic("sigma", pt.sqrt(variance), dims=dims)}
    else:
        nu, dims = pm.Data("nu", table.shape[1] + 3), (*by_component, "column", "other_column")
        root = np.eye(table.shape[1]) / (pt.sqrt(psi) * scale)
        # PyMC's own choice of this transform holds a symbolic size, which copying a model breaks.
        transform = CholeskyCovTransform(table.shape[1])
        precision = pm.Wishart(
            "precision", nu, scale_chol=root, dims=dims, default_transform=transform
        )
        spread = {"cov": pm.Deterministic("cov", pt.linalg.inv(precision), dims=dims)}

    dims = ("component", *by_column)
    if covariance == "shared":
        mu = pm.Normal("mu", centre, 1.5 * scale, dims=dims)
    elif "sigma" in spread:
        mu = pm.Normal("mu", centre, spread["sigma"] / pt.sqrt(pm.Data("kappa", 0.1)), dims=dims)
    else:
        mu = pm.MvNormal("mu", centre, spread["cov"] / pm.Data("kappa", 0.1), dims=dims)

    values = data_with_gaps("columns", table.to_numpy(float, copy=True), ("row", "column"))
    steps = list(rounding_steps(table, resolution, counts).values())
    given = {"resolution": steps, "origin": origin, "observed": values, "dims": ("row", "column")}
    if counts is None:
        return GaussianMixture("x", weights, mu, **spread, **given)
    repeats = pm.Data("repeats", counts.astype(float), dims="row")
    return RepeatedGaussianMixture("x", weights, mu, repeats=repeats, **spread, **given)
