"""Which categorical columns interact, and how strongly, even in a table with empty cells."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
import pymc as pm

from bayeszoo import datasets
from bayeszoo.distributions import DiaconisYlvisaker, LogLinear
from bayeszoo.errors import InputError
from bayeszoo.inference.graph import Point
from bayeszoo.inference.steps.loglinear import MOST_DENSE, GaussianStep
from bayeszoo.models.tables._class_bound import ClassBound, class_bound
from bayeszoo.models.tables._loglinear_design import design_of, resolve_loglinear
from bayeszoo.models.tables._loglinear_fit import LogLinearFit
from bayeszoo.models.tables._reduction import reduce_table
from bayeszoo.models.tables._table import Levels, Patterns
from bayeszoo.models.tables._terms import Names
from bayeszoo.registry import StepMethod, register

__all__ = ["ClassBound", "class_bound", "loglinear"]

LEADING = 100
"""Of very many coefficients, how many are kept for every draw and judged."""


def _gaussian(model: pm.Model, point: Point) -> list[GaussianStep]:
    """The Gaussian that is closest to the saturated model's posterior in KL divergence."""
    if steps := GaussianStep.find(model, point)[0]:
        return steps
    raise InputError(
        "Method 'gaussian' is for the saturated model under its own prior: it takes no 'order', "
        "'formula', 'structural_zeros', 'priors' or missing values."
    )


@register(
    result=LogLinearFit,
    resolve=resolve_loglinear,
    reduce=reduce_table,
    methods={"gaussian": StepMethod(_gaussian, exact=False)},
    example=lambda: (datasets.load("autoworkers"), {"weights": "Freq", "order": 2}),
)
def loglinear(
    data: pd.DataFrame,
    *,
    columns: str | Sequence[str] | None = None,
    weights: str | None = None,
    levels: Levels = None,
    order: int | None = None,
    formula: str | None = None,
    baselines: Mapping[str, str] | None = None,
    structural_zeros: Sequence[str] | Sequence[Mapping[str, Any]] | None = None,
    pseudo_count: float | None = None,
) -> pm.Model:
    """A hierarchical log-linear model under its conjugate (Diaconis-Ylvisaker) prior.

    The model and the prior are standard; the default `pseudo_count` is ours. With X the
    corner-coded design, which is never formed::

        p = softmax(X @ coefficients)
        coefficients ~ prod(p ** pseudo_count)
        y[i] ~ Categorical(p)

    Parameters
    ----------
    columns
        The items; by default every column but `weights`. Cells may be missing.
    weights
        A column that counts the individuals in each row, if the rows are a table's cells.
    levels
        By column, all its labels in order, those that never occur included.
    order
        Fit every interaction of up to this many items. With no `formula` either, the model is
        saturated.
    formula
        Fit these interactions and all within them, as in "a*b + b*c*d", beside those of `order`.
    baselines
        By column, the level that the others are compared with; by default the first.
    structural_zeros
        Combinations of levels that cannot occur, each as {"a": 1, "b": "x"} or "a=1:b=x".
    pseudo_count
        The prior's, in each cell of the table. By default they add up to 1/2 in each cell of the
        largest margin that the model fits, but in all to at most a tenth of the individuals.
    """
    assert pseudo_count is not None  # once resolved
    patterns = Patterns.of(data, {"weights": weights})
    terms = {"order": order, "formula": formula, "structural_zeros": structural_zeros}
    design = design_of(patterns, terms | {"baselines": baselines})
    labels = Names.of(patterns).labels(design.levels(design.cells))
    with pm.Model(coords=patterns.coords | {"coefficient": labels}) as model:
        coefficients = DiaconisYlvisaker("coefficients", design, pseudo_count, dims="coefficient")
        if len(labels) > MOST_DENSE:
            model.add_coord("leading_coefficient", labels[:LEADING])
            pm.Deterministic("leading", coefficients[:LEADING], dims="leading_coefficient")
        LogLinear(
            "y",
            design,
            coefficients,
            repeats=pm.Data("repeats", patterns.counts.astype(float), dims="pattern"),
            observed=pm.Data("patterns", patterns.codes, dims=("pattern", "item")),
            dims=("pattern", "item"),
        )
    return model
