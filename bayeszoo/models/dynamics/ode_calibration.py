"""Your own differential equations: calibrate them, choose the next experiment, optimise, track."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorVariable as Tensor

from bayeszoo.datasets.dynamical import PREDATION, lynx_hare
from bayeszoo.inference.steps.dram import dram
from bayeszoo.models.dynamics._ode.fit import OdeFit
from bayeszoo.models.dynamics._ode.likelihood import levels, observe_filtered, observe_levels
from bayeszoo.models.dynamics._ode.problem import Guess, Problem
from bayeszoo.models.dynamics._ode.resolve import resolve
from bayeszoo.models.dynamics._ode.steering import steered_normal
from bayeszoo.registry import StepMethod, register

_EXAMPLE = {
    "rhs": PREDATION,
    "parameters": {"a": 1.0, "b": 0.05, "c": 1.0, "d": 0.05},
    "time": "year",
    "noise": "lognormal",
}


def _parameter(name: str, guess: Guess) -> Tensor:
    if guess.positive:
        return pm.LogNormal(name, np.log(guess.median), guess.sd)
    return pm.Normal(name, guess.median, guess.sd)


def _by_experiment(problem: Problem, *parts: Tensor) -> Tensor:
    """Vectors and matrices side by side, as (experiment, parameter)."""
    runs = len(problem.record.labels)
    return pt.concatenate([pt.broadcast_to(own, (runs, own.shape[-1])) for own in parts], axis=1)


@register(
    result=OdeFit,
    resolve=resolve,
    example=lambda: (lynx_hare(), dict(_EXAMPLE)),
    methods={"dram": StepMethod(dram, exact=True)},
)
def ode_calibration(
    data: pd.DataFrame,
    *,
    rhs: Mapping[str, str] | Callable[..., Any],
    parameters: Mapping[str, str] | Mapping[str, Any] | None = None,
    state_names: Sequence[str] | None = None,
    initial: Mapping[str, str] | Mapping[str, Any] | None = None,
    start: float | None = None,
    observe: Mapping[str, str] | None = None,
    time: str = "time",
    outcome: str | Sequence[str] | None = None,
    variable: str | None = None,
    experiment: str | None = None,
    covariates: str | Sequence[str] | None = None,
    doses: Mapping[str, str] | None = None,
    noise: Literal["normal", "lognormal", "student_t", "negative_binomial"] = "normal",
    sd: str | Sequence[str] | None = None,
    limit: str | float | Sequence[str] | Sequence[float] | None = None,
    varying: str | Sequence[str] | None = None,
    process_noise: bool = False,
    noisy_states: str | Sequence[str] | None = None,
    solver: Literal["auto", "dormand_prince", "rosenbrock", "exponential"] = "auto",
    tolerance: float | None = None,
) -> pm.Model:
    """Noisy readings of the solution to your equations, stiff or not, in one experiment or many.

    The priors, and the forms of the noise and of the variation, are ours. In experiment e::

        dz/dt = rhs(t, z, theta_e, covariates),   z(start) = initial_e
        reading ~ noise(observe(z(t)), noise_sd)
        log theta ~ Normal(log guess, 1), or a range that holds 95%; likewise each unknown initial
        noise_sd ~ HalfNormal(sd(readings) / 2), or HalfNormal(0.5) if the noise is relative
        log theta_e ~ Normal(log theta, run_sd),   run_sd ~ HalfNormal(0.3),   if varying
        dz = rhs dt + process_sd dW,   under the extended Kalman filter,   with process noise

    Parameters
    ----------
    rhs
        Each state's rate as text, as in {"y": "k*(A - y)"}, or a function `rhs(t, state, params,
        inputs)` that returns the rates. One that branches in Python needs method="dram".
    parameters
        For each, a positive guess or a range (low, high), which is signed if it starts below 0.
        A state's name and _0 gives those of an unknown initial value.
    state_names
        In the order of a function's rates.
    initial
        The states whose initial values are known: numbers, or text in the parameters and
        covariates. Each experiment has its own value of any other.
    start
        The time of the initial values. By default the first, if none is known.
    observe
        Further quantities as text, as in {"conc": "amount/V"}, which text in `rhs` may use too.
    time
        The column of times, as numbers.
    outcome
        The columns of readings, by default those named after a state or an observed quantity.
        With `variable`, the one column of values, by default "value".
    variable
        In a long table, the column that says what each row measures.
    experiment
        The column that names each row's experiment.
    covariates
        Columns that the equations use by name. A value holds from its row's time until the next.
    doses
        By state, the column of amounts that are added to it, after any reading at that time.
    noise
        "student_t" has 4 degrees of freedom. "negative_binomial" has the variance
        level + (noise_sd level)^2.
    sd
        The column of known noise sds, or one for each outcome. They are relative if the noise is.
    limit
        A detection limit as a number or a column, or one for each outcome. A reading at or under
        it counts as below it.
    varying
        The parameters that differ between experiments.
    process_noise
        Add a diffusion to the states, or to their logs under lognormal noise.
    noisy_states
        The states that diffuse; by default all.
    solver
        "auto" begins each solve with "dormand_prince". If that proves stiff it goes on with
        "exponential" where the rates are linear, and else with "rosenbrock".
    tolerance
        The solver's relative one: by default 1e-8, or 1e-6 for a black box.
    """
    problem = Problem(data, {name: own for name, own in locals().items() if name != "data"})
    equations, record = problem.equations, problem.record
    with pm.Model(coords=problem.coords) as model:
        shared = [_parameter(name, problem.guesses[name]) for name in equations.parameters]
        theta = _by_experiment(problem, pt.as_tensor(shared, dtype="float64"))
        if problem.varying:
            places, guess = problem.varying_places, problem.varying_guess
            typical = guess.scaled(pt.stack([shared[place] for place in places]))
            run_sd, dims = pm.HalfNormal("run_sd", 0.3, dims="varying"), ("experiment", "varying")
            own = guess.unscaled(steered_normal("run_value", typical, run_sd, dims))
            theta = theta[:, places].set(pm.Deterministic("by_experiment", own, dims=dims))
        if equations.unknown:
            each = ("experiment", "state") if problem.grouped else ("state",)
            begun = problem.start_guess.at(pm.Normal("initial_z", dims=each))
            theta = _by_experiment(problem, theta, pm.Deterministic("initial", begun, dims=each))
        noise_sd = pt.zeros(0)
        if problem.variables:
            noise_sd = pm.HalfNormal("noise_sd", problem.noise_scales, dims="variable")
        if process_noise:
            process_sd = pm.HalfNormal("process_sd", problem.process_scales, dims="noisy")
            observe_filtered(problem, _by_experiment(problem, theta, process_sd, noise_sd))
        else:
            observe_levels(problem, levels(problem, theta), problem.sds(record, noise_sd))
    return model
