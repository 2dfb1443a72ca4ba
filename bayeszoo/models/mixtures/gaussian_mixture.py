"""A fixed number of Gaussian components: the baseline for the nonparametric mixtures."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pymc as pm

from bayeszoo import datasets
from bayeszoo.models.mixtures._gaussian import Covariance, coords, gaussian_rows
from bayeszoo.models.mixtures._reduction import reduce
from bayeszoo.models.mixtures._table import Resolution, resolve, tally
from bayeszoo.models.mixtures._tallied_fit import finite_fit
from bayeszoo.models.mixtures._variational import METHODS
from bayeszoo.registry import register


@register(
    result=finite_fit,
    resolve=resolve,
    methods=METHODS,
    reduce=reduce,
    example=lambda: (datasets.load("faithful"), {"columns": ["eruptions", "waiting"]}),
)
def gaussian_mixture(
    data: pd.DataFrame,
    *,
    columns: str | Sequence[str] | None = None,
    weights: str | None = None,
    covariance: Covariance = "full",
    resolution: Resolution = None,
    components: int = 2,
) -> pm.Model:
    """A finite mixture of Gaussians, with the components of `dp_mixture`.

    ::

        weights ~ Dirichlet(1, ..., 1)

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
    components
        How many there are.
    """
    table, counts = tally(data, columns, weights)
    with pm.Model(coords=coords(table, components)) as model:
        if components == 1:
            shares = pm.Data("weights", np.ones(1), dims="component")
        else:
            shares = pm.Dirichlet("weights", np.ones(components), dims="component")
        gaussian_rows(table, shares, covariance, resolution, counts)
    return model
