"""Which SNPs and exposures matter, alone and in pairs."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
import pymc as pm
from pytensor.tensor import TensorVariable as Tensor

from bayeszoo import datasets
from bayeszoo.distributions import Interactions
from bayeszoo.inference.graph import plain_labels
from bayeszoo.models.genetics._interactions.design import Design
from bayeszoo.models.genetics._interactions.fit import InteractionFit
from bayeszoo.models.genetics._interactions.resolve import resolve
from bayeszoo.registry import register


def _switches(name: str, dim: str, against: float) -> Tensor | np.ndarray:
    """On with a chance that is Beta(1, `against`)."""
    if not pm.modelcontext(None).coords[dim]:
        return np.zeros(0, int)
    return pm.Bernoulli(name, pm.Beta(f"{name}_chance", 1, against), dims=dim)


def _normals(name: str, dim: str, sd: Any) -> Tensor | np.ndarray:
    return pm.Normal(name, 0, sd, dims=dim) if pm.modelcontext(None).coords[dim] else np.zeros(0)


@register(
    result=InteractionFit,
    resolve=resolve,
    example=lambda: (
        datasets.load("cohort"),
        {"outcome": "case", "exposures": "smokes", "covariates": "age"},
    ),
)
def gene_environment(
    data: pd.DataFrame,
    *,
    outcome: str,
    columns: str | Sequence[str] | None = None,
    exposures: str | Sequence[str] | None = None,
    covariates: str | Sequence[str] | None = None,
    categorical: str | Sequence[str] | None = None,
    case: str | None = None,
    heredity: Literal["strong", "weak", "independent"] = "strong",
    coding: Literal["noia", "functional"] = "noia",
    dominance: bool = True,
    alleles: Mapping[str, Sequence[str]] | None = None,
) -> pm.Model:
    """A regression that selects main effects, and gene-gene and gene-environment interactions.

    The source gives the three heredities and the two codings; the priors are ours::

        main[j] ~ Bernoulli(Beta(1, 4)),  wanted[j, k] ~ Bernoulli(Beta(1, 9))
        pair[j, k] = wanted[j, k] if both, one or none of main[j] and main[k] are on, by heredity
        eta = intercept + covariates @ slopes + sum(main x effects) + sum(pair x x interactions)
        y ~ Bernoulli(expit(eta))  or  Normal(eta, sigma)

    Parameters
    ----------
    outcome
        A column with two classes, or of measurements.
    columns
        The SNPs; by default every other column that holds genotypes. Cells may be missing.
    exposures
        Columns that are selected like the SNPs, and may interact with them.
    covariates
        Columns that are always in, such as age, centre and ancestry.
    categorical
        Exposures and covariates whose numbers are labels.
    case
        The outcome's class that is modelled, unless it is plain, like 1, "yes" or "case".
    heredity
        A pair needs both its main effects ("strong"), one ("weak") or neither.
    coding
        "noia" makes a SNP's columns orthogonal in the sample. "functional" is 0, 1, 2 and 0, 1, 0.
    dominance
        Whether a SNP has that second column, if five people or more have each genotype.
    alleles
        By SNP, its alleles, of which the last is counted; by default the minor one.
    """
    roles = {"columns": columns, "exposures": exposures, "covariates": covariates}
    design = Design(data, roles | {"coding": coding, "dominance": dominance})
    binary = data[outcome].dtype == "category"
    y = (data[outcome].cat.codes if binary else data[outcome]).to_numpy(float)
    given, x = design.matrices(data)
    with pm.Model(coords=design.labels | {"row": plain_labels(data.index)}) as model:
        unit = 1.0 if binary else pm.Data("scale", y.std())
        switches = (
            _switches("main", "factor", 4),
            _switches("gene_pairs", "gene_pair", 9),
            _switches("exposure_pairs", "exposure_pair", 9),
        )
        coefficients = (
            pm.Normal("intercept", 0, 5 * unit),
            _normals("slopes", "covariate", 2.5 * unit),
            _normals("effects", "effect", pm.Data("effect_sd", 0.5) * unit),
            _normals("interactions", "interaction", pm.Data("interaction_sd", 0.35) * unit),
        )
        Interactions(
            "y",
            switches,
            coefficients,
            covariates=pm.Data("given", given, dims=("row", "covariate")),
            x=pm.Data("x", x, dims=("row", "effect")),
            terms=design.terms,
            heredity=heredity,
            sigma=None if binary else pm.HalfNormal("sigma", unit),
            offset=0.0 if binary else pm.Data("centre", y.mean()),
            observed=pm.Data("outcome", y, dims="row"),
            dims="row",
        )
    return model
