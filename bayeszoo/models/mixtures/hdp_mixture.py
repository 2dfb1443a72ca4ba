"""Clusters that groups share, each group in its own proportions."""

from collections.abc import Sequence
from typing import Literal

import pandas as pd
import pymc as pm
from pytensor.tensor.special import softmax

from bayeszoo import datasets
from bayeszoo.distributions import LogGamma
from bayeszoo.inference.graph import plain_labels
from bayeszoo.models.mixtures._gaussian import Covariance, coords, gaussian_rows
from bayeszoo.models.mixtures._grouped_fit import GroupedFit
from bayeszoo.models.mixtures._grouped_table import check_weights, resolve
from bayeszoo.models.mixtures._groups import Groups
from bayeszoo.models.mixtures._simplex import dirichlet_rows, multinomial_rows
from bayeszoo.models.mixtures._table import Resolution
from bayeszoo.registry import Options, register


def _example() -> tuple[pd.DataFrame, Options]:
    columns = ["bill_length_mm", "body_mass_g"]
    measured = datasets.load("penguins").dropna(subset=columns).reset_index(drop=True)
    return measured, {"columns": columns, "group": "island"}


@register(result=GroupedFit, resolve=resolve, example=_example)
def hdp_mixture(
    data: pd.DataFrame,
    *,
    group: str | Sequence[str],
    columns: str | Sequence[str] | None = None,
    kernel: Literal["gaussian", "multinomial", "dirichlet"] = "gaussian",
    covariance: Covariance = "full",
    resolution: Resolution = None,
    distances: Sequence[float] | None = None,
    time_unit: Literal["seconds", "minutes", "hours"] = "seconds",
    truncation: int = 30,
) -> pm.Model:
    """A hierarchical Dirichlet process mixture.

    ::

        gamma ~ Gamma(2, 1),    weights ~ Dirichlet(gamma / K, ..., gamma / K)
        alpha ~ Gamma(2, 0.2),  group_weights[j] ~ Dirichlet(alpha weights)
        x[i] ~ sum(group_weights[group[i], k] kernel(atom[k]))

    Parameters
    ----------
    group
        The column, or columns, whose labels put each row in a group.
    columns
        The columns to model; by default every other numeric one.
    kernel
        "gaussian" for measurements, with the atoms of dp_mixture; "multinomial" for counts;
        "dirichlet" for the positive parts of a whole, or for split times.
    covariance
        Gaussian: each component's own "full" or "diagonal" covariance, or one "shared" by all.
    resolution
        Gaussian: the step that values were rounded to, for all columns or by column; 0 for exact
        values. By default it is found from the ties, wherever it would change the result.
    distances
        Dirichlet: where each column's time was taken. The columns are then cumulative splits,
        the last being the finish.
    time_unit
        The unit of splits that are plain numbers, and of all the times in the results.
    truncation
        K, the number of components in the graph.
    """
    table, groups = data[columns], Groups.of(data, group)
    check_weights(len(groups), truncation)
    labels = coords(table, truncation) | {"group": plain_labels(groups.index)}
    with pm.Model(coords=labels) as model:
        gamma = pm.Gamma("gamma", 2, 1)
        masses = LogGamma("log_masses", gamma / truncation, dims="component")
        beta = pm.Deterministic("weights", softmax(masses, axis=-1), dims="component")

        alpha = pm.Gamma("alpha", 2, 0.2)
        masses = LogGamma("group_log_masses", alpha * beta, dims=("group", "component"))
        pi = pm.Deterministic(
            "group_weights", softmax(masses, axis=-1), dims=("group", "component")
        )

        weights = pi[pm.Data("group_index", groups.codes, dims="row")]
        if kernel == "gaussian":
            gaussian_rows(table, weights, covariance, resolution)
        elif kernel == "multinomial":
            multinomial_rows(table, weights)
        else:
            dirichlet_rows(table, weights, distances)
    return model
