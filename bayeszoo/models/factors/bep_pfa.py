"""Each row of a table of counts as a sum of capabilities that it has or lacks."""

from collections.abc import Sequence
from typing import Literal

import pandas as pd
import pymc as pm

from bayeszoo.datasets import capabilities
from bayeszoo.distributions import Buffet
from bayeszoo.models.factors._fit import FactorFit
from bayeszoo.models.factors._graph import coords, observe
from bayeszoo.models.factors._matrix import Matrix, resolve_matrix
from bayeszoo.models.factors._variational.method import VARIATIONAL
from bayeszoo.registry import register


@register(
    result=FactorFit,
    resolve=resolve_matrix,
    example=lambda: (capabilities(), {}),
    methods={"variational": VARIATIONAL},
)
def bep_pfa(
    data: pd.DataFrame,
    *,
    row: str | None = None,
    item: str | None = None,
    outcome: str | None = None,
    columns: Sequence[str] | None = None,
    exposure: str | None = None,
    link: Literal["poisson", "bernoulli"] = "poisson",
    truncation: int = 40,
) -> pm.Model:
    """Bernoulli process Poisson factor analysis.

    ::

        alpha ~ Gamma(2, 1),  z ~ Buffet(alpha)
        loading_mean ~ InverseGamma(2, mean(x) / 2)
        loadings[k, d] ~ Exponential(mean loading_mean),  bias[d] ~ Exponential(mean mean(x) / 4)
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
    link
        "poisson", or "bernoulli" for zeros and ones that say whether a count is above zero.
    truncation
        The number of features in the graph.
    """
    matrix = Matrix.of(data, {"columns": columns, "exposure": exposure})
    with pm.Model(coords=coords(matrix, truncation)) as model:
        alpha = pm.Gamma("alpha", 2, 1)
        z = Buffet("z", alpha, dims=("row", "feature"))
        observe(matrix, z, loading_shape=1.0, link=link)
    return model
