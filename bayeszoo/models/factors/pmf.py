"""A matrix as a product of two thin ones, with normal noise."""

from collections.abc import Sequence
from functools import partial

import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from bayeszoo.datasets.images import images
from bayeszoo.models.factors import _low_rank as low_rank
from bayeszoo.models.factors._low_rank_fit import SignedFit
from bayeszoo.models.factors._matrix import Matrix
from bayeszoo.registry import register


@register(
    result=SignedFit,
    resolve=partial(low_rank.resolve_rank, "pmf"),
    example=lambda: (images(), {"rank": 4}),
)
def pmf(
    data: pd.DataFrame,
    *,
    row: str | None = None,
    item: str | None = None,
    outcome: str | None = None,
    columns: str | Sequence[str] | None = None,
    rank: int | Sequence[int] | None = None,
) -> pm.Model:
    """Probabilistic matrix factorisation (Mnih et al., 2008). Its noise is normal.

    With r the root mean square of the known cells, and v their mean variance within columns::

        scores[i, k] ~ Normal(0, 1),  loadings[k, d] ~ Normal(0, loading_sd)
        loading_sd^2 ~ InverseGamma(2, r^2 / rank)
        sigma^2 ~ InverseGamma(2, v / 2)
        x[i, d] ~ Normal(scores[i] @ loadings[:, d], sigma)

    The priors' parameters are ours.

    Parameters
    ----------
    row
        The column of the rows' labels.
    item
        In a long table, the column of the columns' labels.
    outcome
        In a long table, the column of values.
    columns
        A wide table's columns to model; by default all. NaN cells are hidden.
    rank
        The number of features: by default 15, or the table's shorter side if that is less. Of
        several, the one that best predicts held-out cells is taken.
    """
    assert isinstance(rank, int)  # once resolved
    matrix = Matrix.of(data, {"columns": columns})
    size = low_rank.root_mean_square(matrix)
    with pm.Model(coords=low_rank.coords(matrix, rank)) as model:
        scores = pm.Normal("scores", 0, 1, dims=("row", "feature"))
        variance = pm.InverseGamma("loading_variance", 2, size**2 / rank)
        sd = pm.Deterministic("loading_sd", pt.sqrt(variance))
        loadings = pm.Normal("loadings", 0, sd, dims=("feature", "column"))
        values = low_rank.singular_values(scores, loadings)
        cells = scores.shape[0] * loadings.shape[1]
        pm.Deterministic("strength", values / pt.sqrt(cells), dims="feature")
        low_rank.observe(matrix, scores, loadings)
    return model
