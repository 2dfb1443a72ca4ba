"""The probability that a treatment helps, under three priors, and whether to go on."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, Literal

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from scipy.special import logit

from bayeszoo.datasets import load
from bayeszoo.distributions import CensoredWeibull
from bayeszoo.inference.held import held
from bayeszoo.inference.recipe import Recipe
from bayeszoo.models.clinical._trials.arms import Direction
from bayeszoo.models.clinical._trials.beliefs import REFERENCE_SD
from bayeszoo.models.clinical._trials.binary_fit import BinaryFit
from bayeszoo.models.clinical._trials.hazards import Traits, tallies
from bayeszoo.models.clinical._trials.methods import METHODS
from bayeszoo.models.clinical._trials.patients import Trial
from bayeszoo.models.clinical._trials.published import estimate_and_error
from bayeszoo.models.clinical._trials.summary_fit import SummaryFit
from bayeszoo.models.clinical._trials.survival_fit import SurvivalFit
from bayeszoo.models.clinical._trials.table import form_of, resolve
from bayeszoo.models.regression._design import sums
from bayeszoo.registry import Options, register

_INSTANT = 1e-12  # of the mean time: what a patient who is followed for no time is at risk for


def _example() -> tuple[pd.DataFrame, Options]:
    columns = {"time": "weeks", "event": "relapsed", "time_unit": "weeks"}
    question = {"control": "placebo", "outcome_is": "bad", "planned_ratio": 0.5}
    return load("remission"), columns | question


def _result(recipe: Recipe) -> type:
    fits = {"binary": BinaryFit, "survival": SurvivalFit, "summary": SummaryFit}
    return fits[form_of(recipe.options)]


@register(result=_result, resolve=resolve, example=_example, methods=METHODS)
def two_arm_trial(
    data: pd.DataFrame,
    *,
    outcome_is: Direction | None = None,
    control: str | int | None = None,
    treatment: str | int | None = None,
    planned_ratio: float | None = None,
    group: str | None = None,
    outcome: str | None = None,
    trials: str | None = None,
    time: str | None = None,
    event: str | None = None,
    event_label: str | int | None = None,
    ratio: str | None = None,
    covariates: str | Sequence[str] | None = None,
    categorical: str | Sequence[str] | None = None,
    strata: str | Sequence[str] | None = None,
    entry: str | None = None,
    fixed_rate: float | None = None,
    logistic: bool | None = None,
    hazard: Literal["piecewise", "exponential", "weibull", "varying"] | None = None,
    cuts: Sequence[float] | None = None,
    time_unit: Literal["days", "weeks", "months", "years"] | None = None,
    confidence: float | None = None,
    allocation: float | None = None,
) -> pm.Model:
    """A treatment against a control, from binary outcomes, survival times or a published ratio.

    `delta` is the log of the treatment's odds or hazard ratio to the control::

        binary     p_control, p_treatment ~ Beta(1, 1); or, with covariates or a prior on delta,
                   logit p = baseline + delta * arm + x @ coefficients,  baseline ~ Normal(0, 2.5)
        survival   log hazard = log_hazard[k] + delta * arm + x @ coefficients, in interval k
                   log_hazard[1] = baseline ~ Normal(log crude rate, 2)
                   log_hazard[k + 1] ~ Normal(log_hazard[k], wander),  wander ~ HalfNormal(0.5)
        summary    log ratio ~ Normal(delta, se)

        delta ~ Normal(0, 2);  coefficients[j] = slopes[j] / sd(x[j]),  slopes[j] ~ Normal(0, 1)
        with strata, baselines = baseline + offsets,  offsets ~ ZeroSumNormal(2)

    Every fit also reports delta under a reference, a sceptical and an enthusiastic prior. The
    analysis is the standard one; the other priors and the intervals are ours.

    Parameters
    ----------
    outcome_is
        Whether an event is "good", like a response, or "bad", like a death. Required.
    control
        The control arm's label. Required for two arms.
    treatment
        The other arm's label, if there are more than two.
    planned_ratio
        The odds or hazard ratio that the trial was designed to find. It sets the sceptical and
        enthusiastic priors.
    group
        The column of arms; by default `arm`, `group` or `treatment`.
    outcome
        The column of binary outcomes, or of counts of events; by default `response` or `events`.
    trials
        For counts, the column of numbers of patients; by default `n`.
    time
        The column of times to the event or to censoring; by default `time`.
    event
        The column that says whether the event was seen; by default `event` or `status`.
    event_label
        What marks an event in `outcome` or `event`, unless it is 1, true or yes.
    ratio
        The column of a published ratio of treatment to control; by default `hazard_ratio` or
        `odds_ratio`. Beside it go `lower` and `upper`, or `se` of its log, or `events`.
    covariates
        Columns of numbers or labels to adjust for.
    categorical
        Those of the covariates whose numbers are labels.
    strata
        The column, or columns, whose labels each get their own baseline.
    entry
        The column of dates of entry, or of times in the unit of `time`; for monitoring.
    fixed_rate
        For a single arm, the chance of an event that it is compared with.
    logistic
        Whether a binary outcome gets the logistic model; by default only if it needs it.
    hazard
        "piecewise" (the default), "exponential", "weibull", or "varying": piecewise, with a log
        hazard ratio in each interval, which walks like `log_hazard` and averages delta.
    cuts
        The times between intervals; by default up to seven, at quantiles of the events' times.
    time_unit
        Of `time`. Required if `entry` holds dates.
    confidence
        Of a published interval; by default 0.95.
    allocation
        The share of patients who get the treatment; by default as so far, or half for a ratio.
    """
    options = dict(locals())
    with pm.Model() as model:
        if ratio is not None:
            _summary(data, options)
        else:
            trial = Trial(data, options)
            model.add_coords({"term": trial.terms} if trial.terms else {})
            model.add_coords({"stratum": trial.strata} if trial.strata else {})
            (_binary if time is None else _survival)(trial, model)
    return model


def _summary(data: pd.DataFrame, options: Mapping[str, Any]) -> None:
    estimate, error = estimate_and_error(data, options)
    delta = pm.Normal("delta", 0, REFERENCE_SD)
    pm.Normal("estimate", delta, pm.Data("se", error), observed=pm.Data("log_ratio", estimate))


def _adjustment(trial: Trial, who: Traits, dim: str) -> Any:
    """What the covariates add to the log odds or the log hazard."""
    if not trial.terms:
        return 0.0
    slopes = pm.Normal("slopes", 0, 1, dims="term")
    coefficients = pm.Deterministic("coefficients", slopes / trial.scale, dims="term")
    return pm.Data("centred", who.x, dims=(dim, "term")) @ coefficients


def _by_stratum(trial: Trial, baseline: Any) -> Any:
    """Each stratum's baseline, about their average."""
    if not trial.strata:
        return baseline
    # Were each drawn towards a fixed value, the pulls would add up, and delta would take them up.
    offsets = pm.ZeroSumNormal("offsets", 2, dims="stratum")
    return pm.Deterministic("baselines", baseline + offsets, dims="stratum")


def _predictor(trial: Trial, who: Traits, dim: str, baseline: Any, delta: Any) -> Any:
    if trial.strata:
        baseline = baseline[pm.Data("members", who.stratum, dims=dim)]
    return baseline + delta * pm.Data("arm", who.arm, dims=dim) + _adjustment(trial, who, dim)


def _binary(trial: Trial, model: pm.Model) -> None:
    rows, who, logistic = trial.rows, trial.rows.patterns, trial.options["logistic"]
    model.add_coord("pattern", range(len(who.arm)))
    if trial.single:
        baseline = pm.Data("baseline", logit(trial.options["fixed_rate"]))
    elif logistic:
        baseline = _by_stratum(trial, pm.Normal("baseline", 0, 2.5))
    else:
        baseline = pm.Deterministic("baseline", pm.math.logit(pm.Beta("p_control", 1, 1)))
    if logistic:
        delta = pm.Normal("delta", 0, REFERENCE_SD)
    else:
        delta = pm.Deterministic("delta", pm.math.logit(pm.Beta("p_treatment", 1, 1)) - baseline)
    eta = _predictor(trial, who, "pattern", baseline, delta)
    patients = pm.Data("patients", rows.by_pattern(rows.sizes).astype(int), dims="pattern")
    events = pm.Data("events", rows.by_pattern(rows.events).astype(int), dims="pattern")
    pm.Binomial("y", patients, logit_p=eta, observed=events, dims="pattern")


def _walk(scale: str, steps: str, information: np.ndarray, each: tuple[str, ...] = ()) -> Any:
    """A random walk from 0 over the intervals, about each of which there is some `information`."""
    sd, variances = pm.HalfNormal(scale, 0.5), 1 / (information + 0.5)
    # Steps are Normal(0, sd), held in units of their posterior sd: neither a small sd nor a large
    # trial then makes a funnel.
    stretch = pt.sqrt(1 + sd**2 / (variances[..., 1:] + variances[..., :-1]))
    moves = pm.Normal(steps, 0, stretch, dims=(*each, "cut")) * sd / stretch
    return moves @ np.triu(np.ones((information.shape[-1] - 1, information.shape[-1])), 1)


def _survival(trial: Trial, model: pm.Model) -> None:
    crude = max(trial.rows.events.sum(), 0.5) / trial.rows.times.sum()
    baseline = _by_stratum(trial, pm.Normal("baseline", held(np.log(crude)), 2))
    delta = pm.Normal("delta", 0, REFERENCE_SD)
    likelihood = _weibull if trial.options["hazard"] == "weibull" else _piecewise
    likelihood(trial, model, baseline, delta)


def _weibull(trial: Trial, model: pm.Model, baseline: Any, delta: Any) -> None:
    rows, who, unit = trial.rows, trial.rows.traits, trial.rows.times.mean()
    model.add_coord("patient", range(len(rows.times)))
    eta = _predictor(trial, who, "patient", baseline, delta)
    # Whatever the shape, exp(eta) is the average hazard up to the mean time.
    shape = pm.LogNormal("shape", 0, 0.5)
    log_scale = (log_unit := held(np.log(unit))) - (eta + log_unit) / shape
    times = np.maximum(rows.times, _INSTANT * unit)
    seen = pm.Data("times", times, dims="patient")
    limit = pm.Data("censored_at", np.where(rows.events, np.inf, times), dims="patient")
    CensoredWeibull("y", shape, log_scale, limit, observed=seen, dims="patient")


def _piecewise(trial: Trial, model: pm.Model, baseline: Any, delta: Any) -> None:
    """The likelihood is that of Poisson counts, one for each pattern of patients and interval."""
    rows, who, cuts = trial.rows, trial.rows.patterns, trial.options["cuts"] or []
    by_row = tallies(rows.times, rows.events, cuts)
    events, exposure = (sums(rows.place, tally, len(who.arm)) for tally in by_row)
    pattern, interval = np.nonzero(events + exposure)
    model.add_coords({"pattern": range(len(events)), "cell": range(len(pattern))})
    log_hazard, effect = baseline[..., None], delta
    if cuts:
        spans = [f"{low:.6g} to {high:.6g}" for low, high in pairwise([0, *cuts, np.inf])]
        model.add_coords({"cut": cuts, "interval": spans})
        each: tuple[str, ...] = ()
        counts = events.sum(0)
        if trial.strata:
            each, counts = ("stratum",), sums(who.stratum, events, len(trial.strata))
        log_hazard += _walk("wander", "steps", counts, each)
        log_hazard = pm.Deterministic("log_hazard", log_hazard, dims=(*each, "interval"))
    if trial.options["hazard"] == "varying":
        walk = _walk("drift", "shifts", events.sum(0) / 4)
        effect = pm.Deterministic("deltas", delta + walk - walk.mean(), dims="interval")[interval]
    eta = log_hazard.ravel()[who.stratum[pattern] * (len(cuts) + 1) + interval]
    eta += effect * who.arm[pattern]
    if trial.terms:
        eta += _adjustment(trial, who, "pattern")[pattern]
    at_risk = np.maximum(exposure[pattern, interval], _INSTANT * rows.times.mean())
    seen = events[pattern, interval].astype(int)
    pm.Poisson("y", pt.exp(np.log(at_risk) + eta), observed=seen, dims="cell")
