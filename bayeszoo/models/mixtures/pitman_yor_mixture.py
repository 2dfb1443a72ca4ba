"""Clustering with a few large clusters and a long tail of rare ones."""

from collections.abc import Sequence

import pandas as pd
import pymc as pm

from bayeszoo import datasets
from bayeszoo.distributions import Sticks, stick_weights
from bayeszoo.models.mixtures._classifier import MixtureClassifier
from bayeszoo.models.mixtures._gaussian import Covariance, coords, gaussian_rows
from bayeszoo.models.mixtures._reduction import reduce
from bayeszoo.models.mixtures._table import Resolution, resolve, tally
from bayeszoo.models.mixtures._tallied_fit import process_fit
from bayeszoo.models.mixtures._variational import METHODS
from bayeszoo.registry import register

__all__ = ["MixtureClassifier", "pitman_yor_mixture"]


@register(
    result=process_fit,
    resolve=resolve,
    methods=METHODS,
    reduce=reduce,
    example=lambda: (datasets.load("faithful"), {"columns": "eruptions"}),
)
def pitman_yor_mixture(
    data: pd.DataFrame,
    *,
    columns: str | Sequence[str] | None = None,
    weights: str | None = None,
    covariance: Covariance = "full",
    resolution: Resolution = None,
    truncation: int = 100,
) -> pm.Model:
    """A Pitman-Yor process mixture of Gaussians: `dp_mixture` with sizes that follow a power law.

    ::

        alpha ~ Gamma(2, 2),  discount ~ Beta(1, 4)
        v[k] ~ Beta(1 - discount, alpha + k discount),  weights[k] = v[k] prod(1 - v[:k])

    Parameters
    ----------
    columns
        The columns to model; by default every numeric one. Cells may be missing.
    weights
        A column of counts, if each row stands for so many equal ones.
    covariance
        Each component's own "full" or "diagonal" covariance, or one "shared" by all.
    resolution
        The step that values were rounded to, for all columns or by column; 0 for exact values.
        By default it is found from the ties, wherever it would change the result.
    truncation
        The number of components in the graph. The weight left for the last falls only as a power
        of it.
    """
    table, counts = tally(data, columns, weights)
    with pm.Model(coords=coords(table, truncation)) as model:
        alpha = pm.Gamma("alpha", 2, 2)
        discount = pm.Beta("discount", 1, 4)
        sticks = Sticks("sticks", alpha, discount, dims="stick")
        shares = pm.Deterministic("weights", stick_weights(sticks), dims="component")
        gaussian_rows(table, shares, covariance, resolution, counts)
    return model
