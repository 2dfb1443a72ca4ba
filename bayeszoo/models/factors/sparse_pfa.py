"""Counts as a sum of capabilities, each of which loads on few columns."""

from collections.abc import Sequence
from typing import Literal

import pandas as pd
import pymc as pm

from bayeszoo.datasets import capabilities
from bayeszoo.distributions import Buffet
from bayeszoo.models.factors._fit import FactorFit
from bayeszoo.models.factors._graph import coords, observe
from bayeszoo.models.factors._matrix import Matrix, resolve_matrix
from bayeszoo.registry import register


@register(result=FactorFit, resolve=resolve_matrix, example=lambda: (capabilities(), {}))
def sparse_pfa(
    data: pd.DataFrame,
    *,
    row: str | None = None,
    item: str | None = None,
    outcome: str | None = None,
    columns: Sequence[str] | None = None,
    exposure: str | None = None,
    loading_shape: float = 0.1,
    link: Literal["poisson", "bernoulli"] = "poisson",
    truncation: int = 40,
) -> pm.Model:
    """Poisson factor analysis with sparse loadings.

    ::

        alpha ~ Gamma(2, 1),  z ~ Buffet(alpha)
        loading_mean ~ InverseGamma(2, mean(x) / 2)
        loadings[k, d] ~ Gamma(loading_shape, mean loading_mean)
        bias[d] ~ Exponential(mean mean(x) / 4)
        x[i, d] ~ Poisson(exposure[i] (bias[d] + z[i] @ loadings[:, d]))

    The priors' scales, the exposure and the Bernoulli link are ours.

    Parameters
    ----------
    row
        The column that labels the rows, such as countries; by default the index.
    item
        In a long table, the column that names what is counted, such as products.
    outcome
        In a long table, the column of counts. An absent pair is 0.
    columns
        In a wide table, the columns to model; by default all. NaN cells are hidden.
    exposure
        A column that multiplies each row's rates, such as a document's length.
    loading_shape
        The smaller, the fewer columns a feature loads on; 1 gives `bep_pfa`. To learn it, give it a
        prior such as "LogNormal(-2.3, 1)".
    link
        "poisson", or "bernoulli" for zeros and ones that say whether a count is above zero.
    truncation
        The number of features in the graph.
    """
    matrix = Matrix.of(data, {"columns": columns, "exposure": exposure})
    with pm.Model(coords=coords(matrix, truncation)) as model:
        alpha = pm.Gamma("alpha", 2, 1)
        z = Buffet("z", alpha, dims=("row", "feature"))
        observe(matrix, z, loading_shape, link)
    return model
