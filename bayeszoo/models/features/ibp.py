"""Each row of a numeric table as a sum of features that are on or off."""

from collections.abc import Sequence
from typing import Literal

import pandas as pd
import pymc as pm

from bayeszoo.datasets.images import images
from bayeszoo.distributions import Buffet
from bayeszoo.models.features._columns import Columns, resolve_columns
from bayeszoo.models.features._completion import CompletingFit
from bayeszoo.models.features._graph import Cells, coords
from bayeszoo.registry import register


@register(result=CompletingFit, resolve=resolve_columns, example=lambda: (images(), {}))
def ibp(
    data: pd.DataFrame,
    *,
    columns: str | Sequence[str] | None = None,
    noise: Literal["column", "shared"] = "column",
    bias: bool = True,
    truncation: int = 30,
) -> pm.Model:
    """The linear Gaussian Indian buffet process.

    ::

        alpha ~ Gamma(2, 1),  z ~ Buffet(alpha)
        sigma[d]^2 ~ InverseGamma(2, 0.5 var(x[:, d])),  weight_sd^2 ~ InverseGamma(3, 8)
        weights[k, d] ~ Normal(0, weight_sd sigma[d]),  bias[d] ~ Normal(mean(x[:, d]), 5 sigma[d])
        x[i, d] ~ Normal(bias[d] + z[i] @ weights[:, d], sigma[d])

    The priors, and tying the weights' sd to the noise, are ours.

    Parameters
    ----------
    columns
        The columns to model; by default all. Cells may be missing.
    noise
        A noise sd for each "column", or one "shared" by columns in the same units, such as pixels.
    bias
        Whether a row with no features has a mean of its own, or else 0.
    truncation
        The number of features in the graph.
    """
    table = Columns.of(data, {"columns": columns})
    with pm.Model(coords=coords(data.index, table.names, table.links, {}, truncation)) as model:
        cells = Cells(table.encode(data), table.links, shared=noise == "shared")
        alpha = pm.Gamma("alpha", 2, 1)
        z = Buffet("z", alpha, dims=("row", "feature"))
        mu = cells.features(z, "feature")
        cells.observe(cells.bias("bias") + mu if bias else mu)
    return model
