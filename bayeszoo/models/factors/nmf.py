"""A matrix as a sum of non-negative parts, with normal noise."""

from collections.abc import Sequence
from functools import partial

import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from bayeszoo.datasets.images import images
from bayeszoo.models.factors import _low_rank as low_rank
from bayeszoo.models.factors._low_rank_fit import PartsFit
from bayeszoo.models.factors._matrix import Matrix
from bayeszoo.registry import register


@register(
    result=PartsFit,
    resolve=partial(low_rank.resolve_rank, "nmf"),
    example=lambda: (images(), {"rank": 4}),
)
def nmf(
    data: pd.DataFrame,
    *,
    row: str | None = None,
    item: str | None = None,
    outcome: str | None = None,
    columns: str | Sequence[str] | None = None,
    rank: int | Sequence[int] | None = None,
) -> pm.Model:
    """Bayesian non-negative matrix factorisation (Schmidt et al., 2009).

    With r the root mean square of the known cells, and v their mean variance within columns::

        scores[i, k] ~ Exponential(mean 1),  loadings[k, d] ~ Exponential(mean loading_mean)
        loading_mean ~ InverseGamma(2, 2 r / rank)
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
        scores = pm.Exponential("scores", scale=1, dims=("row", "feature"))
        mean = pm.InverseGamma("loading_mean", 2, 2 * size / rank)
        loadings = pm.Exponential("loadings", scale=mean, dims=("feature", "column"))
        pm.Deterministic("strength", -pt.sort(-scores.mean(0) * loadings.mean(1)), dims="feature")
        low_rank.observe(matrix, scores, loadings)
    return model
