"""A short, wide panel in which the outcome follows its own past and collinear covariates."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from bayeszoo.datasets.firms import firms
from bayeszoo.inference.graph import plain_labels
from bayeszoo.inference.spells import DynamicSpells
from bayeszoo.models.economics._panels.collapsed import COLLAPSED
from bayeszoo.models.economics._panels.fit import PanelFit
from bayeszoo.models.economics._panels.layout import Panel
from bayeszoo.models.economics._panels.resolve import resolve
from bayeszoo.models.economics._panels.ridge import Directions, coefficients
from bayeszoo.registry import register

_EXAMPLE = {"outcome": "investment", "group": "firm", "time": "year"}
_FIXED_SD = 10.0  # sds of the outcome


def _coords(panel: Panel) -> dict[str, Any]:
    terms = np.array(panel.terms, object)
    return {
        "row": np.arange(len(panel.spells.rows)),
        "spell": np.arange(len(panel.spells.ends)),
        "period": plain_labels(panel.periods[2]),
        "term": terms,
        "direction": 1 + np.arange(len(terms)),
        "averaged": terms[panel.varying],
    }


def _on_means(name: str, means: Any) -> Any:
    """An intercept, and slopes on any `means`, both for a standardised outcome."""
    intercept = pm.Normal(f"{name}_intercept")
    if means is None:
        return intercept
    return intercept + means @ pm.Normal(f"{name}_slopes", dims="averaged")


@register(
    result=PanelFit,
    resolve=resolve,
    example=lambda: (firms(), _EXAMPLE | {"covariates": ["cash_flow", "sales", "debt"]}),
    methods={"collapsed": COLLAPSED},
)
def panel_ridge(
    data: pd.DataFrame,
    *,
    outcome: str,
    group: str,
    time: str,
    covariates: Sequence[str] | None = None,
    slopes_by: str | None = None,
    ridge: Literal["generalised", "single", "none"] = "generalised",
    effects: Literal["correlated", "random", "fixed"] = "correlated",
    errors: Literal["normal", "t"] = "normal",
    period_effects: bool = True,
) -> pm.Model:
    """A lag, ridged slopes, and for each firm an effect that depends on its initial value.

    The equations and priors are ours. For a firm whose covariates have the means m::

        y[0] ~ Normal(p0 + m p, initial_sd)
        a    ~ Normal(g0 + kappa y[0] + m g, effect_sd)
        y[t] = rho y[t - 1] + x[t] beta + a + period_effect[t] + error

    The covariates must be strictly exogenous: no error may move their later values.

    Parameters
    ----------
    outcome
        The column y. Its lag is made here, and never across a gap.
    group
        The column of firms, or of other units.
    time
        The column of years, quarters or dates.
    covariates
        Columns of numbers or of labels.
    slopes_by
        A column of classes, each of which gets its own slopes and its own shift.
    ridge
        "generalised" has a penalty for each principal direction of the covariates, and "single" one
        for all.
    effects
        "random" has g = 0. "fixed" frees each firm's effect, which biases rho in short panels.
    errors
        "t" has heavy tails.
    period_effects
        Whether all firms share a shift in each period.
    """
    roles = {"outcome": outcome, "group": group, "time": time, "covariates": covariates}
    choices = {"slopes_by": slopes_by, "effects": effects, "period_effects": period_effects}
    panel = Panel(data, roles | choices)
    spells, (place, steps, _) = panel.spells, panel.periods
    with pm.Model(coords=_coords(panel)) as model:
        centre, scale = pm.Data("y_mean", panel.y_moments[0]), pm.Data("y_sd", panel.y_moments[1])
        rho, sigma = pm.Normal("rho", 0.5, 0.5), pm.HalfNormal("sigma", scale)
        nu = pm.Deterministic("nu", 2 + pm.Gamma("nu_excess", 2, 0.1)) if errors == "t" else np.inf
        values = pm.Data("later_values", panel.y[spells.rows], dims="row")
        mu, means = pt.zeros(values.shape), None
        if panel.terms:
            x_sd = pm.Data("x_sd", panel.x_moments[1], dims="term")
            standard = coefficients(Directions.of(panel), ridge, sigma, scale)
            beta = pm.Deterministic("beta", standard / x_sd, dims="term")
            mu += pm.Data("x", panel.x, dims=("row", "term")) @ (beta * x_sd)
        if period_effects and len(steps) > 1:
            shifts = scale * pm.ZeroSumNormal("period_z", 0.5, dims="period")
            shifts = pm.Deterministic("period_effect", shifts, dims="period")
            mu += shifts[pm.Data("period_of", place, dims="row")]
        if panel.varying.any():
            means = spells.means(panel.x[:, panel.varying])
            means = pm.Data("means", means, dims=("spell", "averaged"))
        initial = pm.Normal(
            "initial",
            centre + scale * _on_means("initial", means),
            pm.HalfNormal("initial_sd", scale),
            observed=pm.Data("initial_values", panel.y[spells.first], dims="spell"),
            dims="spell",
        )
        effect = (1 - rho) * centre + pt.zeros(initial.shape)
        if effects == "fixed":
            spread = pm.Data("effect_sd", _FIXED_SD * panel.y_moments[1])
        else:
            spread = pm.HalfNormal("effect_sd", scale)
            effect += pm.Normal("kappa") * (initial - centre)
            effect += scale * _on_means("effect", means if effects == "correlated" else None)
        ends = pm.Data("ends", spells.ends, dims="spell")
        DynamicSpells(
            "y", mu, effect, rho, sigma, spread, nu, initial, ends, observed=values, dims="row"
        )
    return model
