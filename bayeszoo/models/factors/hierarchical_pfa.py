"""Count features that are common to all strata, or enriched in some."""

from collections.abc import Mapping, Sequence
from typing import Literal

import pandas as pd
import pymc as pm

from bayeszoo.datasets.layered import tumours
from bayeszoo.distributions import StratifiedBuffet
from bayeszoo.models.factors._graph import coords, observe
from bayeszoo.models.factors._matrix import Matrix
from bayeszoo.models.factors._strata_fit import StratifiedFit
from bayeszoo.models.factors._strata_table import resolve_strata, view_codes
from bayeszoo.registry import Options, register


def _example() -> tuple[pd.DataFrame, Options]:
    return tumours().data, {"group": "cancer", "views": {"words": ["word_*"], "genes": ["gene_*"]}}


@register(result=StratifiedFit, resolve=resolve_strata, example=_example)
def hierarchical_pfa(
    data: pd.DataFrame,
    *,
    group: str,
    row: str | None = None,
    item: str | None = None,
    outcome: str | None = None,
    columns: Sequence[str] | None = None,
    exposure: str | None = None,
    views: Mapping[str, Sequence[str]] | None = None,
    baselines: bool = True,
    loading_shape: float = 0.1,
    link: Literal["poisson", "bernoulli"] = "poisson",
    truncation: int = 40,
) -> pm.Model:
    """Poisson factor analysis under a hierarchical beta process.

    ::

        alpha ~ Gamma(2, 1),  share[k] ~ Beta(alpha / K, 1),  kappa ~ Gamma(2, 0.2)
        prevalence[g, k] ~ Beta(kappa share[k], kappa (1 - share[k]))
        z[i, k] ~ Bernoulli(prevalence[group[i], k])
        baselines[g, d] ~ Gamma(0.1, 1 / mean(x))
        x[i, d] ~ Poisson(exposure[i] (bias[d] + baselines[group[i], d] + z[i] @ loadings[:, d]))

    The graph holds `rarity = -log(share)`, and integrates the prevalences out. The loadings and
    the bias are those of `sparse_pfa`. The hierarchy and the baselines' prior are ours.

    Parameters
    ----------
    group
        The column that names each row's stratum.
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
    views
        Kinds of column, each with its own `loading_mean`. It maps a name to the view's columns, as
        labels or patterns: {"words": ["fever", "cough"], "genes": "gene_*"}.
    baselines
        Whether each stratum has rates of its own, which keep plain differences between the strata
        out of the features.
    loading_shape
        The smaller, the fewer columns a feature loads on. To learn it, give it a
        prior such as "LogNormal(-2.3, 1)".
    link
        "poisson", or "bernoulli" for zeros and ones that say whether a count is above zero.
    truncation
        The number of features in the graph.
    """
    matrix = Matrix.of(data, {"columns": columns, "exposure": exposure, "group": group})
    by_view = None if views is None else view_codes(matrix.columns, views)
    with pm.Model(coords=coords(matrix, truncation)) as model:
        alpha = pm.Gamma("alpha", 2, 1)
        rarity = pm.Exponential("rarity", alpha / truncation, dims="feature")
        kappa = pm.Gamma("kappa", 2, 0.2)
        stratum = pm.Data("group", matrix.group, dims="row")
        z = StratifiedBuffet("z", rarity, kappa, stratum, dims=("row", "feature"))
        observe(matrix, z, loading_shape, link, by_view, baselines)
    return model
