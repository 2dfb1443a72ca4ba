"""How age and gender shift a whole distribution of times, and a fair way to compare runners."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt

from bayeszoo import datasets
from bayeszoo.distributions import ShiftedMixture, Smooth, Sticks, stick_weights
from bayeszoo.inference.graph import plain_labels
from bayeszoo.inference.kernels.shifted.chain import mean_and_sd
from bayeszoo.models.mixtures._runner_reduction import reduce
from bayeszoo.models.mixtures._runners import drift_basis, repeats, resolve
from bayeszoo.models.mixtures._weighted_runner_fit import result_for
from bayeszoo.registry import register

_EXAMPLE = {"outcome": "seconds", "age": "age", "gender": "gender", "group": "year"}


@register(
    result=result_for,
    resolve=resolve,
    reduce=reduce,
    example=lambda: (datasets.load("marathon"), dict(_EXAMPLE)),
)
def addp(
    data: pd.DataFrame,
    *,
    outcome: str,
    age: str,
    gender: str | None = None,
    group: str | None = None,
    weights: str | None = None,
    speed_dependent: bool = False,
    scale: Literal["linear", "log"] = "linear",
    signed: bool = False,
    clock: bool | None = None,
    ages: Sequence[float] | None = None,
    genders: Sequence[str] | None = None,
    groups: Sequence[str] | None = None,
    truncation: int | None = None,
) -> pm.Model:
    """An atom-dependent Dirichlet process: one mixture, moved by age, gender and race.

    ::

        weights ~ GEM(alpha),  mu[k] ~ Normal(centre, 2 sd),  sigma^2 ~ InverseGamma(2, 0.1 sd^2)
        theta, omega ~ Gaussian processes over age,  delta ~ Normal(0, sd),  rho ~ Normal(0, rho_sd)
        shift[i] = theta[age] + (delta + omega[age] unless of the first gender) + rho[group]
        x[i] ~ sum(weights[k] Normal(mu[k] + shift[i], sigma))

    Parameters
    ----------
    outcome
        The column of times: numbers, or text like 3:41:07, which is read as seconds.
    age
        The column of ages, or of any other ordered stratum.
    gender
        The column of genders, if any.
    group
        The column of races or years, if any.
    weights
        The column of how many runners each row stands for, if any.
    speed_dependent
        Whether each component has an age curve of its own, around the common one.
    scale
        "log" models the times' logarithm, which makes every effect proportional.
    signed
        Whether the outcome may be any number. A time may not be 0, negative or wildly far out.
    clock
        Whether the outcome is in seconds, to be shown as h:mm:ss. By default it is if it was typed
        so, or if its column is named seconds.
    ages
        The ages to model; by default every whole one from the youngest to the oldest.
    genders
        The genders to model, the reference first; by default the fastest common one.
    groups
        The groups to model, which may include some without rows; by default those present.
    truncation
        The number of components in the graph; by default from 30 to 180, as the rows grow.
    """
    assert ages is not None and truncation is not None  # `resolve` has chosen them
    points, genders = np.asarray(ages, float), plain_labels(genders or ["all"]).tolist()
    values, counts = data[outcome].to_numpy(), repeats(data, weights)
    moments = mean_and_sd(np.log(values) if scale == "log" else values, counts)
    coords = {
        "row": plain_labels(data.index),
        "age": ages,
        "gender": genders,
        "other_gender": genders[1:],
        "component": range(truncation),
        "stick": range(truncation - 1),
    }
    with pm.Model(coords=coords) as model:
        centre, sd = pm.Data("centre", moments[0]), pm.Data("sd", moments[1])
        nugget, usual_length = pm.Data("kappa", 1e-4) * sd**2, np.log(np.ptp(points) / 4)

        def smooth(name: str, amplitude: float, dims: tuple[str, ...]) -> pt.TensorVariable:
            height = pm.HalfNormal(f"{name}_sd", amplitude * sd)
            length = pm.LogNormal(f"{name}_length", usual_length, 0.5)
            return Smooth(name, points, height, length, nugget, dims=dims)

        if truncation == 1:
            shares = pm.Data("weights", np.ones(1), dims="component")
        else:
            sticks = Sticks("sticks", pm.Gamma("alpha", 2, 2), dims="stick")
            shares = pm.Deterministic("weights", stick_weights(sticks), dims="component")
        mu = pm.Normal("mu", centre, 2 * sd, dims="component")
        sigma = pm.Deterministic("sigma", pt.sqrt(pm.InverseGamma("variance", 2, 0.1 * sd**2)))

        j = pm.Data("age_index", np.searchsorted(points, data[age]), dims="row")
        curves, g = smooth("theta", 1, ("age",))[None], 0
        if len(genders) > 1:
            g = pm.Data("gender_index", data[gender].cat.codes.astype(int), dims="row")
            delta = pm.Normal("delta", 0, sd, dims="other_gender")
            gaps = delta[:, None] + smooth("omega", 0.2, ("other_gender", "age"))
            curves = pt.concatenate([curves, curves + gaps])
        shift = pm.Deterministic("curves", curves, dims=("gender", "age"))[g, j]
        if group is not None:
            model.add_coord("group", plain_labels(data[group].cat.categories))
            rho = pm.Normal("rho", 0, pm.HalfNormal("rho_sd", 0.3 * sd), dims="group")
            shift += rho[pm.Data("group_index", data[group].cat.codes.astype(int), dims="row")]

        own_curves = {}
        if speed_dependent:
            terms = drift_basis(points, np.bincount(j.get_value(), counts, len(points)))
            model.add_coord("term", range(terms.shape[1]))
            spread = pm.HalfNormal("drift_sd", 0.2 * sd)
            own_curves["drift"] = pm.Normal("drift", 0, spread, dims=("component", "term"))
            own_curves["basis"] = pm.Data("basis", terms, dims=("age", "term"))[j]

        times = pm.Data("outcome", data[outcome], dims="row")
        ShiftedMixture(
            "x",
            shares,
            mu,
            sigma,
            shift,
            **own_curves,
            log=scale == "log",
            repeats=1 if weights is None else pm.Data("repeats", counts, dims="row"),
            observed=times,
            dims="row",
        )
    return model
