"""Count features that go together, through a second layer of meta-features."""

from collections.abc import Sequence
from typing import Literal

import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from bayeszoo.datasets.layered import economies
from bayeszoo.distributions import Buffet, LogGamma, NoisyOr
from bayeszoo.errors import check_count
from bayeszoo.models.factors._deep_fit import DeepFit
from bayeszoo.models.factors._graph import coords, observe
from bayeszoo.models.factors._matrix import Matrix, resolve_matrix
from bayeszoo.models.factors._two_stage import two_stage
from bayeszoo.registry import register

__all__ = ["deep_pfa", "two_stage"]

MOST_META_FEATURES = 32


@register(result=DeepFit, resolve=resolve_matrix, example=lambda: (economies()[0].data, {}))
def deep_pfa(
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
    meta_truncation: int = 8,
) -> pm.Model:
    """Poisson factor analysis whose features are a noisy OR of meta-features.

    ::

        meta_alpha ~ Gamma(2, 1),  u ~ Buffet(meta_alpha),  weights[m, k] ~ Gamma(0.5, 0.5)
        alpha ~ Gamma(2, 1),  scale[k] ~ Gamma(alpha / K, 1)
        z[i, k] ~ Bernoulli(1 - exp(-scale[k] (weights[0, k] + u[i] @ weights[1:, k])))
        x[i, d] ~ Poisson(exposure[i] (bias[d] + z[i] @ loadings[:, d]))

    The loadings and the bias are those of `sparse_pfa`. The second layer is ours.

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
        The smaller, the fewer columns a feature loads on. To learn it, give it a
        prior such as "LogNormal(-2.3, 1)".
    link
        "poisson", or "bernoulli" for zeros and ones that say whether a count is above zero.
    truncation
        The number of features in the graph.
    meta_truncation
        The number of meta-features in the graph. With 0 the features are independent.
    """
    check_count("meta_truncation", meta_truncation, 0, MOST_META_FEATURES)
    matrix = Matrix.of(data, {"columns": columns, "exposure": exposure})
    with pm.Model(coords=coords(matrix, truncation)) as model:
        u = pt.zeros((model.dim_lengths["row"], 0), "int8")
        if meta_truncation:
            model.add_coord("meta_feature", range(1, meta_truncation + 1))
            u = Buffet("u", pm.Gamma("meta_alpha", 2, 1), dims=("row", "meta_feature"))
            pm.Deterministic("meta_size", u.sum(0), dims="meta_feature")
        model.add_coord("cause", range(meta_truncation + 1))
        weights = pm.Gamma("weights", 0.5, 0.5, dims=("cause", "feature"))
        log_scale = LogGamma("log_scale", pm.Gamma("alpha", 2, 1) / truncation, dims="feature")
        z = NoisyOr("z", u, weights, log_scale, dims=("row", "feature"))
        observe(matrix, z, loading_shape, link)
    return model
