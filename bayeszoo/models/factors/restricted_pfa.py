"""Counts as a sum of capabilities, of which some rows have many more than others."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
import pymc as pm

from bayeszoo.datasets import capabilities
from bayeszoo.distributions import (
    NegativeBinomialBuffet,
    RestrictedBuffet,
    StableBeta,
    ThreeParameterBuffet,
)
from bayeszoo.errors import InputError, choose
from bayeszoo.models.factors._graph import coords, observe
from bayeszoo.models.factors._matrix import Matrix, resolve_matrix
from bayeszoo.models.factors._restricted_fit import RestrictedFit
from bayeszoo.registry import Options, register

_NAMED = {"negative_binomial": "negative_binomial", "none": None}


def _law(f: Any) -> str | list[float] | None:
    """The option `f` as it is saved. The command line gives even a name as a list."""
    if f is None:
        return None
    try:
        given = np.ravel(f).tolist()
        if len(given) == 1 and isinstance(given[0], str):
            return choose("f", given[0].lower(), _NAMED)
        pmf = np.asarray(f, float)
    except InputError:
        raise
    except (TypeError, ValueError):
        pmf = np.empty(0)
    if pmf.ndim != 1 or not ((pmf >= 0).all() and pmf[1:].any()):
        raise InputError(
            "Option 'f' must be 'negative_binomial', None, or the probabilities that a row has "
            f"0, 1, 2, ... features, with some beyond 0; not {f!r}."
        )
    if not abs(pmf.sum() - 1) < 0.011:
        raise InputError(f"The probabilities in option 'f' must sum to 1, not {pmf.sum():g}.")
    # Rounded ones are rescaled, but only once: resolving again must change nothing.
    return np.trim_zeros(pmf if abs(pmf.sum() - 1) < 1e-9 else pmf / pmf.sum(), "b").tolist()


def _resolve(table: pd.DataFrame, options: Options) -> tuple[pd.DataFrame, Options]:
    return resolve_matrix(table, options | {"f": _law(options["f"])})


@register(result=RestrictedFit, resolve=_resolve, example=lambda: (capabilities(unequal=True), {}))
def restricted_pfa(
    data: pd.DataFrame,
    *,
    row: str | None = None,
    item: str | None = None,
    outcome: str | None = None,
    columns: Sequence[str] | None = None,
    exposure: str | None = None,
    f: Sequence[float | str] | str | None = "negative_binomial",
    loading_shape: float = 0.1,
    link: Literal["poisson", "bernoulli"] = "poisson",
    truncation: int = 40,
) -> pm.Model:
    """Poisson factor analysis with a free law for each row's number of features (3RBeP-PFA).

    ::

        alpha ~ Gamma(2, 1),  c = 1,  sigma = 0.25,  logits ~ StableBeta(alpha, c, sigma)
        f_mean ~ Gamma(2, 0.4),  f_dispersion = 2,  f = NegativeBinomial(f_mean, f_dispersion)
        sum(z[i]) ~ f,  and given that sum  p(z[i]) is proportional to exp(z[i] @ logits)
        loading_mean ~ InverseGamma(2, mean(x) / 2)
        loadings[k, d] ~ Gamma(loading_shape, mean loading_mean)
        bias[d] ~ Exponential(mean mean(x) / 4)
        x[i, d] ~ Poisson(exposure[i] (bias[d] + z[i] @ loadings[:, d]))

    Give c, sigma or f_dispersion another value, or a prior, through `priors`. The priors, and
    truncating to the largest atoms, are ours.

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
    f
        The law of a row's number of features: "negative_binomial"; the probabilities of 0, 1,
        2, ... features; or "none" or None, for the three-parameter buffet with no restriction.
    loading_shape
        The smaller, the fewer columns a feature loads on.
    link
        "poisson", or "bernoulli" for zeros and ones that say whether a count is above zero.
    truncation
        The number of features in the graph.
    """
    matrix, dims = Matrix.of(data, {"columns": columns, "exposure": exposure}), ("row", "feature")
    with pm.Model(coords=coords(matrix, truncation)) as model:
        alpha, c, sigma = pm.Gamma("alpha", 2, 1), pm.Data("c", 1.0), pm.Data("sigma", 0.25)
        logits = StableBeta("logits", alpha, c, sigma, dims="feature")
        if f is None:
            z = ThreeParameterBuffet("z", logits, dims=dims)
        elif f == "negative_binomial":
            mean, dispersion = pm.Gamma("f_mean", 2, 0.4), pm.Data("f_dispersion", 2.0)
            z = NegativeBinomialBuffet("z", logits, mean, dispersion, dims=dims)
        elif len(f) <= truncation + 1:
            z = RestrictedBuffet("z", logits, f, dims=dims)
        else:
            raise InputError(
                f"Option 'f' lets a row have {len(f) - 1} features, so 'truncation' must be at "
                f"least that, not {truncation}."
            )
        observe(matrix, z, loading_shape, link)
    return model
