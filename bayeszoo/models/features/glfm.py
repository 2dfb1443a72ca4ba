"""Explore and complete a table of mixed types, as a sum of features that are on or off."""

from collections.abc import Sequence

import pandas as pd
import pymc as pm

from bayeszoo import datasets
from bayeszoo.distributions import Buffet
from bayeszoo.models.features._columns import Columns, Levels, Limits, Logs, Types, resolve_columns
from bayeszoo.models.features._graph import Cells, coords
from bayeszoo.models.features._mixed_fit import MixedFit
from bayeszoo.registry import Options, register


def _example() -> tuple[pd.DataFrame, Options]:
    return datasets.load("penguins"), {"types": {"island": "ignore", "year": "ignore"}}


@register(result=MixedFit, resolve=resolve_columns, example=_example)
def glfm(
    data: pd.DataFrame,
    *,
    columns: str | Sequence[str] | None = None,
    types: Types = None,
    levels: Levels = None,
    log: Logs = None,
    limits: Limits = None,
    truncation: int = 30,
) -> pm.Model:
    """The general latent feature model: a buffet of features behind columns of any type.

    ::

        alpha ~ Gamma(2, 1),  z ~ Buffet(alpha),  weight_sd^2 ~ InverseGamma(3, 8)
        weights[k, d] ~ Normal(0, weight_sd sigma[d]),  bias[d] ~ Normal(centre[d], 5 sigma[d])
        y[i, d] ~ Normal(bias[d] + z[i] @ weights[:, d], sigma[d]),  x[i, d] = link[d](y[i, d])

    A real column is y itself, a positive one its softplus, and a count the floor of that. An
    ordinal one counts the thresholds below y, whose gaps are HalfNormal(1.5). A categorical one has
    a y for each level, and takes the largest. These two have sigma = 1.

    Parameters
    ----------
    columns
        The columns to model; by default all. Cells may be missing.
    types
        By column: "real", "positive", "count", "ordinal", "categorical" or "ignore". The others
        are guessed. In a shell: --types stage=ordinal id=ignore.
    levels
        By column, all its labels, lowest first. This makes it ordinal unless `types` says
        categorical. In a shell: --levels pain=none,mild,severe.
    log
        By positive or count column, whether features multiply it; by default where it has a long
        tail. Or a list of just those columns, or True or False for all. In a shell: --log pay=yes.
    limits
        By positive column, the value below which it is recorded as 0; by default, if it has zeros,
        half its smallest other value. In a shell: --limits dose=0.05.
    truncation
        The number of features in the graph.
    """
    chosen = {"columns": columns, "types": types, "levels": levels, "log": log, "limits": limits}
    table = Columns.of(data, chosen)
    dims = coords(data.index, table.names, table.links, table.levels, truncation)
    with pm.Model(coords=dims) as model:
        cells = Cells(table.encode(data), table.links)
        alpha = pm.Gamma("alpha", 2, 1)
        z = Buffet("z", alpha, dims=("row", "feature"))
        cells.observe(cells.bias("bias") + cells.features(z, "feature"))
    return model
