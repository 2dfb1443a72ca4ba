"""Layers of hidden causes behind numeric columns, with their number and depth unknown."""

from collections.abc import Sequence

import pandas as pd
import pymc as pm

from bayeszoo.distributions import CascadingIBP
from bayeszoo.errors import check_count
from bayeszoo.models.hidden._belief.cascade_fit import CascadeFit
from bayeszoo.models.hidden._belief.graph import (
    MOST_UNITS,
    Activation,
    belief_rows,
    chinstraps,
    coords,
    resolve,
)
from bayeszoo.registry import register


@register(result=CascadeFit, resolve=resolve, example=chinstraps)
def cascading_ibp(
    data: pd.DataFrame,
    *,
    columns: str | Sequence[str] | None = None,
    extended: bool = True,
    activation: Activation = "tanh",
    layers: int = 3,
    truncation: int = 15,
) -> pm.Model:
    """A belief network whose graph is a cascade of Indian buffets, with edges that skip layers.

    The source gives no equations. The finite form, the skipping and the priors' scales are ours::

        alpha, beta ~ Gamma(2, 2),  skip ~ Beta(1, 3),  share[k] ~ Beta(alpha beta / K, beta)
        edges[k, i] ~ Bernoulli(share[k] skip^(layer[k] - layer[i] - 1))  if layer[k] > layer[i]
        h[n, i] ~ Normal(bias[i] + sum(edges[k, i] weights[k, i] tanh(h[n, k] / 2)), precision[i])

    The standardised columns are the values h of layer 0.

    Parameters
    ----------
    columns
        The columns to model; by default every numeric one. Cells may be missing.
    extended
        Whether edges may skip layers; if not, it is the plain cascade.
    activation
        With "linear", a unit passes on h itself, and the rows are Gaussian.
    layers
        The most hidden layers.
    truncation
        K, the slots in each.
    """
    check_count("layers", layers, 1, 10)
    check_count("truncation", truncation, 1, MOST_UNITS)
    slots = [f"hidden {layer + 1}.{k}" for layer in range(layers) for k in range(truncation)]
    with pm.Model(coords=coords(data, slots)) as model:
        edges = CascadingIBP(
            "edges",
            pm.Gamma("alpha", 2, 2),
            pm.Gamma("beta", 2, 2),
            pm.Beta("skip", 1, 3) if extended and layers > 1 else 0.0,
            visible=data.shape[1],
            layers=layers,
            slots=truncation,
            dims=("parent", "child"),
        )
        belief_rows(data, edges, activation)
    return model
