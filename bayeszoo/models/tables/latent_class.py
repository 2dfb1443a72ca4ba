"""How many subpopulations lie behind categorical answers or genotypes, and who is in which."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd
import pymc as pm
from pytensor.tensor import TensorVariable as Tensor
from scipy import stats

from bayeszoo import datasets
from bayeszoo.distributions import (
    LatentClasses,
    LogGamma,
    Profiles,
    Sticks,
    leading_weights,
    stick_weights,
)
from bayeszoo.errors import InputError, check_count
from bayeszoo.inference.steps.approximate import rounded
from bayeszoo.models.tables._class_fit import ClassFit
from bayeszoo.models.tables._reduction import reduce_table
from bayeszoo.models.tables._table import Levels, Patterns, resolve_table
from bayeszoo.registry import StepMethod, register

MOST_CLASSES = 100
MOST_CELLS = 50_000_000
"""Patterns times slots, which a chain holds twice."""


def _unknown_number(slots: int) -> Tensor:
    chances = stats.poisson.pmf(np.arange(slots + 1) - 1, 2)
    count = pm.Categorical("n_classes", chances / chances.sum())
    shares = LogGamma("log_shares", pm.Data("gamma", 1.0), dims="component")
    return pm.Deterministic("weights", leading_weights(shares, count), dims="component")


def _dirichlet_process(slots: int) -> Tensor:
    sticks = Sticks("sticks", pm.Gamma("alpha", 2, 2), dims="stick")
    return pm.Deterministic("weights", stick_weights(sticks), dims="component")


def _sparse(slots: int) -> Tensor:
    shares = LogGamma("log_shares", pm.Data("gamma", 0.01), dims="component")
    return pm.Deterministic("weights", leading_weights(shares, slots), dims="component")


def _known_number(slots: int) -> Tensor:
    if slots == 1:
        return pm.Data("weights", np.ones(1), dims="component")
    return pm.Dirichlet("weights", pm.Data("gamma", 1.0) * np.ones(slots), dims="component")


_PRIORS = {"mfm": _unknown_number, "dp": _dirichlet_process, "sparse": _sparse}


@register(
    result=ClassFit,
    resolve=resolve_table,
    reduce=reduce_table,
    example=lambda: (datasets.load("carcinoma"), {"weights": "Freq"}),
    methods={"rounded": StepMethod(rounded, exact=False)},
)
def latent_class(
    data: pd.DataFrame,
    *,
    columns: str | Sequence[str] | None = None,
    weights: str | None = None,
    levels: Levels = None,
    genotypes: bool = False,
    classes: int | None = None,
    prior: Literal["mfm", "dp", "sparse"] = "mfm",
    truncation: int = 20,
) -> pm.Model:
    """A mixture of classes within which the items are independent, with a prior on their number.

    Johndrow's thesis abstract sets this aim and gives no equations; the formulation is ours::

        n_classes ~ 1 + Poisson(2),  weights ~ Dirichlet(gamma, ..., gamma) of that length
        profiles[k, item] ~ Dirichlet(profile_shape, ..., profile_shape)
        y[i] ~ sum(weights[k] prod(profiles[k, item, y[i, item]]))

    Parameters
    ----------
    columns
        The items; by default every column but `weights`. Cells may be missing.
    weights
        A column that counts the individuals in each row, if the rows are a table's cells.
    levels
        By column, all its labels in order, those that never occur included.
    genotypes
        Whether each cell is two alleles from the same class: 0, 1 or 2, or a pair such as "A/G".
    classes
        Their number, if it is known.
    prior
        For an unknown number: "mfm", as above, estimates it. "dp" (a Dirichlet process) is for
        prediction only, and "sparse" (`gamma` = 0.01 on every slot) is a cross-check.
    truncation
        The most classes that there may be, if their number is unknown.
    """
    if classes is None:
        check_count("truncation", truncation, 2, MOST_CLASSES)
    else:
        check_count("classes", classes, 1, MOST_CLASSES)
        if prior != "mfm":
            raise InputError(
                f"Option 'classes' fixes their number, so prior={prior!r} cannot apply."
            )
    patterns = Patterns.of(data, {"weights": weights, "genotypes": genotypes})
    slots = classes or truncation
    if (size := max(len(patterns.counts), patterns.sizes.sum())) * slots > MOST_CELLS:
        raise InputError(
            f"{size:,} patterns or levels in {slots} classes are more than {MOST_CELLS:,} numbers; "
            f"lower {'classes' if classes else 'truncation'!r}, or fit a sample of the table."
        )
    coords = patterns.coords | {"component": range(slots), "stick": range(slots - 1)}
    with pm.Model(coords=coords) as model:
        shape = pm.Data("profile_shape", 1.0)
        LatentClasses(
            "y",
            (_known_number if classes else _PRIORS[prior])(slots),
            Profiles("profiles", shape, patterns.sizes, dims=("component", "level")),
            patterns.sizes,
            paired=genotypes,
            repeats=pm.Data("repeats", patterns.counts.astype(float), dims="pattern"),
            observed=pm.Data("patterns", patterns.codes, dims=("pattern", "item")),
            dims=("pattern", "item"),
        )
    return model
