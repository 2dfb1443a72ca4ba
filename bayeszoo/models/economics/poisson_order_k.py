"""Claims that arrive in batches, and the chance that they ruin the insurer."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from bayeszoo.datasets.accidents import accidents
from bayeszoo.inference.batches import CompoundPoisson, PoissonOrderK, PoissonSomeOrder
from bayeszoo.inference.graph import plain_labels
from bayeszoo.inference.held import held
from bayeszoo.models.economics._batches.book import Book, centring
from bayeszoo.models.economics._batches.fit import BatchFit
from bayeszoo.models.economics._batches.resolve import check_work, resolve
from bayeszoo.registry import Options, register


def _example() -> tuple[pd.DataFrame, Options]:
    options = {"outcome": "count", "exposure": "years", "covariates": ["route", "age"]}
    return accidents(), options | {"claims": "paid"}


def _batch_weights() -> Tensor:
    """By stick-breaking. A stick v is held as -log(1 - v)."""
    sticks = pm.Exponential("sticks", pm.Data("concentration", 2.0), dims="stick")
    left = pt.exp(-pt.concatenate([[0.0], sticks.cumsum()]))
    taken = pt.concatenate([-pt.expm1(-sticks), [1.0]])
    return pm.Deterministic("weights", left * taken, dims="batch")


@register(result=BatchFit, resolve=resolve, example=_example)
def poisson_order_k(
    data: pd.DataFrame,
    *,
    outcome: str = "count",
    exposure: str | None = None,
    covariates: str | Sequence[str] | None = None,
    group: str | Sequence[str] | None = None,
    claims: str | None = None,
    law: Literal["order_k", "free", "poisson", "negative_binomial"] = "order_k",
    order: int | None = None,
    severity: Literal["exponential", "gamma"] = "exponential",
    truncation: int | None = None,
) -> pm.Model:
    """Batches arrive as a Poisson process, and each holds from 1 to k claims with equal chances.

    The process is the field's standard one; the regression, priors and inference are ours::

        log(mean[i] / exposure[i]) = baseline + (x[i] - mean(x)) @ coefficients + effects[group[i]]
        count[i] = sum(j * Poisson(2 mean[i] / (k (k + 1))) for j in 1..k),   P(k) ~ 1 / k
        paid[i] ~ Gamma(count[i] * claim_shape, claim_shape / mean_claim)
        baseline ~ Normal(log(all counts / all exposure), 1.5)
        coefficients[j] = slopes[j] / sd(x[j]),   slopes[j] ~ Normal(0, 1)
        effects[g] ~ Normal(0, tau),   tau ~ HalfNormal(0.5)
        mean_claim ~ LogNormal(log(all paid / all counts), 1),   claim_shape ~ LogNormal(0, 1)

    All rows share k, which is summed out of the graph and drawn afterwards.

    Parameters
    ----------
    outcome
        The column of counts, one row for each policy or period.
    exposure
        The column of times at risk; by default 1 for each row.
    covariates
        Columns of numbers or labels. A label is compared with its column's first level.
    group
        The column, or columns, whose labels each get a shrunken effect.
    claims
        The column of the total paid on each row's claims. It may be empty where not yet known.
    law
        "free" learns the chance of each batch size. "poisson" and "negative_binomial", of variance
        mean + heterogeneity * mean^2, are rivals under the same regression.
    order
        The order k, if it is known.
    severity
        The law of one claim's size. "exponential" has claim_shape = 1.
    truncation
        The largest k, or the largest free batch. By default 10, and more if that binds.
    """
    book = Book.of(data, outcome, exposure, covariates, group, claims)
    rows, sizes = book.read(data), np.arange(1, (truncation or 10) + 1)
    check_work(rows.counts, law, order, len(sizes))
    with pm.Model(coords={"row": plain_labels(data.index)}) as model:
        crude = max(rows.counts.sum(), 0.5) / rows.exposure.sum()
        eta = pm.Normal("baseline", held(np.log(crude)), 1.5)
        if book.terms:
            model.add_coord("term", book.terms)
            x = pm.Data("centred", rows.x - book.centre, dims=("row", "term"))
            slopes = pm.Normal("slopes", 0, 1, dims="term")
            eta += x @ pm.Deterministic("coefficients", slopes / book.scale, dims="term")
        if book.groups:
            model.add_coord("group", book.groups.index)
            tau, c = pm.HalfNormal("tau", 0.5), centring(rows, book)
            z = pm.Normal("z", 0, tau**c, dims="group")
            effects = pm.Deterministic("effects", tau ** (1 - c) * z, dims="group")
            eta += effects[pm.Data("members", rows.members, dims="row")]
        mean = pm.Data("exposure", rows.exposure, dims="row") * pt.exp(eta)
        seen = {"observed": pm.Data("counts", rows.counts, dims="row"), "dims": "row"}
        if law == "poisson":
            pm.Poisson("count", mean, **seen)
        elif law == "negative_binomial":
            alpha = 1 / pm.LogNormal("heterogeneity", -1, 1.5)
            pm.NegativeBinomial("count", mu=mean, alpha=alpha, **seen)
        elif law == "free":
            model.add_coords({"batch": sizes, "stick": sizes[:-1]})
            CompoundPoisson("count", mean, _batch_weights(), **seen)
        elif order:
            PoissonOrderK("count", order, mean, **seen)
        else:
            model.add_coord("order", sizes)
            PoissonSomeOrder("count", mean, pm.Data("order_prior", 1 / sizes, dims="order"), **seen)
        if claims is not None:
            model.add_coord("settled", plain_labels(data.index[known := rows.paid > 0]))
            n, paid = rows.counts[known], pm.Data("amounts", rows.paid[known], dims="settled")
            size = pm.LogNormal("mean_claim", held(np.log(rows.paid[known].sum() / n.sum())), 1)
            shape = pm.LogNormal("claim_shape", 0, 1) if severity == "gamma" else 1.0
            pm.Gamma("paid", n * shape, shape / size, observed=paid, dims="settled")
    return model
