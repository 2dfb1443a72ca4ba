"""Binomial and multinomial regression that stays fast and finite when successes are rare."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import pandas as pd
import pymc as pm

from bayeszoo.datasets import adverts
from bayeszoo.distributions import LogitBinomial, LogitMultinomial, ProbitBinomial
from bayeszoo.errors import notify
from bayeszoo.models.regression._design import Design, resolve_design
from bayeszoo.models.regression._methods import METHODS
from bayeszoo.models.regression._reduction import fit_class, reduce_rows
from bayeszoo.models.regression._separation import cautions
from bayeszoo.registry import Options, register

_LINKS = {"logit": (LogitBinomial, 10.0), "probit": (ProbitBinomial, 4.0)}  # and the baseline's sd


def _resolve(table: pd.DataFrame, options: Options) -> tuple[pd.DataFrame, Options]:
    data, options = resolve_design(table, options)
    for caution in cautions(Design.of(data, options), data):
        notify(caution)
    return data, options


def _example() -> tuple[pd.DataFrame, Options]:
    counts = {"outcome": "clicks", "trials": "impressions"}
    return adverts(), counts | {"covariates": ["format", "seconds"], "group": "site"}


@register(result=fit_class, resolve=_resolve, reduce=reduce_rows, example=_example, methods=METHODS)
def rare_event_glm(
    data: pd.DataFrame,
    *,
    outcome: str | Sequence[str],
    trials: str | None = None,
    covariates: str | Sequence[str] | None = None,
    group: str | Sequence[str] | None = None,
    link: Literal["logit", "probit"] = "logit",
    categorical: str | Sequence[str] | None = None,
    success: str | int | None = None,
    reference: str | int | None = None,
    scaling: Mapping[str, Sequence[float]] | None = None,
) -> pm.Model:
    """Regression for rare events (the setting of Johndrow's thesis, chapter 7).

    Rows with the same covariates and group are added up into one pattern i::

        baseline ~ Normal(0, 10), or Normal(0, 4) for the probit link
        coefficients[j] = slopes[j] / sd(x[j]),  slopes[j] ~ Normal(0, 1)
        effects[g] = tau * z[g],  z[g] ~ Normal(0, 1),  tau ~ HalfNormal(1)
        eta[i] = baseline + (x[i] - mean(x)) @ coefficients + effects[group[i]]
        y[i] ~ Binomial(trials[i], F(eta[i])),  F the logistic or the normal cdf

    With more outcomes, each but the reference has its own `eta`, its log odds against the
    reference, and they share `tau`. The model is the standard one; the priors are ours.

    Parameters
    ----------
    outcome
        A column of labels, one trial a row; or one or several columns of counts.
    trials
        The column of trials, of which the outcome's columns count some.
    covariates
        Columns of numbers or labels. A label is compared with its column's first level.
    group
        The column, or columns, whose labels each get a shrunken effect.
    link
        More than two outcomes need "logit".
    categorical
        Those of the covariates whose numbers are labels.
    success
        Which of two labels is the event. By default 1, true or yes; else the rarer.
    reference
        The label, or column of counts, that the others are compared with; by default the commonest.
    scaling
        By term, the centre and the scale that the priors use in place of mean(x) and sd(x).
    """
    roles = {"outcome": outcome, "trials": trials, "covariates": covariates, "group": group}
    design = Design.of(data, roles | {"reference": reference, "scaling": scaling})
    patterns, labels = design.patterns(data), design.outcome.labels
    counts = patterns.total(design.outcome.fitted(data))
    centre, scale = design.standards(patterns.x, counts.sum(1))
    binomial, width = _LINKS[link]
    coords: dict[str, Any] = {"pattern": range(len(counts)), "term": design.terms}
    each = ("outcome",) if len(labels) > 2 else ()
    if each:
        coords |= {"outcome": labels[:-1], "count": labels}
    with pm.Model(coords=coords) as model:
        n = pm.Data("trials", counts.sum(1), dims="pattern")
        eta = pm.Normal("baseline", 0, width, dims=each or None)
        if design.terms:
            x = pm.Data("centred", patterns.x - centre, dims=("pattern", "term"))
            slopes = pm.Normal("slopes", 0, 1, dims=("term", *each))
            eta += x @ pm.Deterministic("coefficients", (slopes.T / scale).T, dims=("term", *each))
        if design.groups:
            model.add_coord("group", design.groups.index)
            tau, z = pm.HalfNormal("tau", 1), pm.Normal("z", 0, 1, dims=("group", *each))
            effects = pm.Deterministic("effects", tau * z, dims=("group", *each))
            eta += effects[pm.Data("members", patterns.members, dims="pattern")]
        if each:
            seen = pm.Data("counts", counts, dims=("pattern", "count"))
            LogitMultinomial("y", n, eta, observed=seen, dims=("pattern", "count"))
        else:
            seen = pm.Data("counts", counts[:, 0], dims="pattern")
            binomial("y", n, eta, observed=seen, dims="pattern")
    return model
