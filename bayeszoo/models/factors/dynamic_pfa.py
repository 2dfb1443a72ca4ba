"""When each row of a panel of counts gains and loses its features."""

from collections.abc import Sequence
from typing import Literal

import pandas as pd
import pymc as pm

from bayeszoo.datasets.trade import capabilities
from bayeszoo.distributions import MarkovBuffet
from bayeszoo.errors import InputError
from bayeszoo.models.factors._graph import coords, observe
from bayeszoo.models.factors._matrix import Matrix, resolve_matrix
from bayeszoo.models.factors._panel_fit import PanelFit
from bayeszoo.registry import Options, register


def _example() -> tuple[pd.DataFrame, Options]:
    panel = capabilities(12, 45, 3, years=10, strength=0.6, density=0.3, switching=0.45)
    return panel.reset_index(), {"row": "country", "time": "year"}


@register(result=PanelFit, resolve=resolve_matrix, example=_example)
def dynamic_pfa(
    data: pd.DataFrame,
    *,
    row: str | None = None,
    time: str | None = None,
    item: str | None = None,
    outcome: str | None = None,
    columns: Sequence[str] | None = None,
    exposure: str | None = None,
    initial: Literal["stationary", "off", "on"] = "stationary",
    link: Literal["poisson", "bernoulli"] = "poisson",
    truncation: int = 30,
) -> pm.Model:
    """Poisson factor analysis under the Markov Indian buffet process.

    ::

        alpha ~ Gamma(2, 1),  gain[k] ~ Beta(alpha / K, 1),  stay[k] ~ Beta(9, 1)
        z[n, t, k] ~ Bernoulli(stay[k] if z[n, t - 1, k] else gain[k])
        x[n, t, d] ~ Poisson(bias[d] + z[n, t] @ loadings[:, d])

    The loadings and the bias are those of `sparse_pfa`, and do not change over time. The graph
    holds `rarity = -log(gain)`, since an unused feature's gain underflows.

    Parameters
    ----------
    row
        The column that names each series, such as a country.
    time
        The column of years, or of other periods' numbers. A two-level index can give both.
    item
        In a long table, the column that names each product.
    outcome
        In a long table, the column of counts.
    columns
        In a wide table, the columns to model; by default all the others.
    exposure
        A column of known multipliers of a row's rates in each year.
    initial
        The features just before the first year: drawn from the "stationary" law, or all "off" or
        all "on".
    link
        "poisson" for counts, or "bernoulli" for zeros and ones.
    truncation
        The number of features in the graph.
    """
    if time is None:
        raise InputError("dynamic_pfa needs the option 'time', the column of years.")
    matrix = Matrix.of(data, {"columns": columns, "exposure": exposure, "time": time})
    years = matrix.rows.get_level_values(1)
    with pm.Model(coords=coords(matrix, truncation)) as model:
        follows = pm.Data("follows", years > years[0], dims="row")
        alpha = pm.Gamma("alpha", 2, 1)
        rarity = pm.Exponential("rarity", alpha / truncation, dims="feature")
        stay = pm.Beta("stay", 9, 1, dims="feature")
        z = MarkovBuffet("z", -rarity, stay, follows, initial, dims=("row", "feature"))
        observe(matrix, z, loading_shape=0.1, link=link)
    return model
