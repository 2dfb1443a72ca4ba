"""Density estimation and clustering when the number of clusters is unknown."""

from collections.abc import Sequence

import pandas as pd
import pymc as pm

from bayeszoo import datasets
from bayeszoo.distributions import Sticks, stick_weights
from bayeszoo.models.mixtures._gaussian import Covariance, coords, gaussian_rows
from bayeszoo.models.mixtures._reduction import reduce
from bayeszoo.models.mixtures._table import Resolution, resolve, tally
from bayeszoo.models.mixtures._tallied_fit import process_fit
from bayeszoo.models.mixtures._variational import METHODS
from bayeszoo.registry import register


@register(
    result=process_fit,
    resolve=resolve,
    methods=METHODS,
    reduce=reduce,
    example=lambda: (datasets.load("faithful"), {"columns": "waiting"}),
)
def dp_mixture(
    data: pd.DataFrame,
    *,
    columns: str | Sequence[str] | None = None,
    weights: str | None = None,
    covariance: Covariance = "full",
    resolution: Resolution = None,
    truncation: int = 30,
) -> pm.Model:
    """A Dirichlet process mixture of Gaussians.

    ::

        alpha ~ Gamma(2, 2)
        v[k] ~ Beta(1, alpha),  weights[k] = v[k] prod(1 - v[:k])
        cov[k] ~ InverseWishart(nu, psi diag(scale^2)),  mu[k] ~ Normal(centre, cov[k] / kappa)
        x[i] ~ sum(weights[k] Normal(mu[k], cov[k]))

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
        The number of components in the graph. The last takes all the weight that is left.
    """
    table, counts = tally(data, columns, weights)
    with pm.Model(coords=coords(table, truncation)) as model:
        alpha = pm.Gamma("alpha", 2, 2)
        sticks = Sticks("sticks", alpha, dims="stick")
        shares = pm.Deterministic("weights", stick_weights(sticks), dims="component")
        gaussian_rows(table, shares, covariance, resolution, counts)
    return model
