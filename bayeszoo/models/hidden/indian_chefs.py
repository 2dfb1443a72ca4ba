"""Any acyclic graph over numeric columns and hidden causes; which columns are independent."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import pymc as pm

from bayeszoo.datasets.columns import as_list
from bayeszoo.distributions import IndianChefs
from bayeszoo.errors import InputError, check_count, unknown
from bayeszoo.models.hidden._belief.chefs_fit import ChefsFit
from bayeszoo.models.hidden._belief.graph import (
    MOST_UNITS,
    Activation,
    belief_rows,
    chinstraps,
    coords,
    resolve,
)
from bayeszoo.registry import register


def _pins(columns: pd.Index, inputs: list, outputs: list) -> np.ndarray:
    for name in inputs + outputs:
        if name not in columns:
            raise unknown("modelled column", name, columns)
        if name in inputs and name in outputs:
            raise InputError(
                f"Column {name!r} cannot be among both the 'inputs' and the 'outputs'."
            )
    return np.select([columns.isin(inputs), columns.isin(outputs)], [1.0, 0.0], np.nan)


@register(result=ChefsFit, resolve=resolve, example=chinstraps)
def indian_chefs(
    data: pd.DataFrame,
    *,
    columns: str | Sequence[str] | None = None,
    inputs: str | Sequence[str] | None = None,
    outputs: str | Sequence[str] | None = None,
    activation: Activation = "tanh",
    truncation: int = 30,
) -> pm.Model:
    """A belief network in which any unit, hidden or not, may be a parent of those of less repute.

    The source gives no equations. The finite form and the priors' scales are ours::

        gamma, alpha, phi ~ Gamma(2, 2),  reputation[k] ~ Uniform(0, 1)
        share[k] ~ Beta(phi, alpha) for a column,  Beta(alpha gamma / K, alpha) for a hidden unit
        edges[k, i] ~ Bernoulli(share[k])  if reputation[k] > reputation[i]
        h[n, i] ~ Normal(bias[i] + sum(edges[k, i] weights[k, i] tanh(h[n, k] / 2)), precision[i])

    The standardised columns are the values h of the visible units.

    Parameters
    ----------
    columns
        The columns to model; by default every numeric one. Cells may be missing.
    inputs
        Columns whose reputation is 1, so that they have no parents.
    outputs
        Columns whose reputation is 0, so that they have no children.
    activation
        With "linear", a unit passes on h itself, and the rows are Gaussian.
    truncation
        K, the slots for hidden units; with 0 there are none.
    """
    check_count("truncation", truncation, 0, MOST_UNITS)
    with pm.Model(coords=coords(data, [f"hidden {k}" for k in range(truncation)])) as model:
        edges = IndianChefs(
            "edges",
            pm.Gamma("gamma", 2, 2) if truncation else 1.0,
            pm.Gamma("alpha", 2, 2),
            pm.Gamma("phi", 2, 2),
            pm.Uniform("reputation", dims="unit"),
            _pins(data.columns, as_list(inputs), as_list(outputs)),
            dims=("parent", "child"),
        )
        belief_rows(data, edges, activation)
    return model
