"""Checks of the data and the options, and the choices that the user left open."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo.datasets.columns import as_list, as_table, check_length, check_rows, complete_numbers
from bayeszoo.errors import InputError, notify, some, unknown
from bayeszoo.inference.kernels.odes.course import BEGIN, MOST_STEPS, SET
from bayeszoo.inference.odes.functions import Function
from bayeszoo.inference.odes.system import MOST_LINEAR, TIME
from bayeszoo.inference.odes.terms import evaluated
from bayeszoo.models.dynamics._ode.equations import Equations, mapping
from bayeszoo.models.dynamics._ode.problem import HALF_RANGE, Problem, size_of
from bayeszoo.models.dynamics._ode.record import Record
from bayeszoo.registry import Options

MOST_ROWS = 500_000
MOST_READINGS, MOST_EXPERIMENTS, MOST_UNKNOWNS = 100_000, 200, 1000


def _check_options(options: Options) -> None:
    tolerance = options["tolerance"]
    if tolerance is not None and not (
        isinstance(tolerance, Real) and 1e-12 <= float(tolerance) <= 1e-3
    ):
        raise InputError(f"Option 'tolerance' must be from 1e-12 to 1e-3, not {tolerance!r}.")
    if options["varying"] and options["experiment"] is None:
        raise InputError("Option 'varying' needs the column that names each 'experiment'.")
    if options["noisy_states"] and not options["process_noise"]:
        raise InputError("Option 'noisy_states' needs process_noise=True.")
    if options["process_noise"]:
        check_gaussian(options)


def check_gaussian(options: Options) -> None:
    """Refuse noise that a filter cannot take in."""
    if options["noise"] not in ("normal", "lognormal") or as_list(options["limit"]):
        raise InputError("A filter needs normal or lognormal noise, and no detection 'limit'.")


def _outcomes(table: pd.DataFrame, options: Options, quantities: list[str]) -> list[Any]:
    names = as_list(options["outcome"])
    if options["variable"] is not None:
        if len(names) > 1:
            raise InputError("With a 'variable' column, 'outcome' names the one column of values.")
        return names or ["value"]
    for name in names:
        if name not in quantities:
            raise unknown("state or observed quantity", name, quantities)
    if len(set(names)) < len(names):
        raise InputError(f"Option 'outcome' must name each column once, not {names}.")
    spelt = as_table(table, quantities).columns
    if not (names := names or [name for name in quantities if name in spelt]):
        raise InputError(
            f"No column is named after a state or an observed quantity ({some(quantities)}); say "
            "what a column measures in 'observe', or name the 'variable' column of a long table."
        )
    return names


def _start(table: pd.DataFrame, options: Options) -> float:
    first, start = float(complete_numbers(table, options["time"]).min()), options["start"]
    if start is None:
        if options["initial"] and first != 0:
            raise InputError(
                f"Give the time of the 'initial' states as the option 'start': 0, perhaps, or the "
                f"first time in the data, {first:g}."
            )
        return first
    if isinstance(start, bool) or not (isinstance(start, Real) and np.isfinite(float(start))):
        raise InputError(f"Option 'start' must be a time as a number, not {start!r}.")
    return float(start)


def _initial_range(name: str, place: int, record: Record, noise: str) -> list[float]:
    """About each experiment's first reading of this state."""
    own = record.only(record.quantity == place)
    if not len(own.row):
        raise InputError(
            f"State {name!r} is not measured, so give its value in 'initial', or a guess as "
            f"'{name}_0' in 'parameters'."
        )
    own = own.only(np.argsort(own.time, kind="stable"))
    firsts, size = own.value[np.unique(own.run, return_index=True)[1]], size_of(own.value)
    ends = HALF_RANGE * np.array([-1, 1])
    if noise in ("normal", "student_t") and (own.value.min() < 0 or firsts.min() < size / 4):
        low, high = firsts.mean() + ends * np.hypot(size, firsts.std())
        return [float(min(low, -size / 4)), float(high)]
    logs = np.log(np.maximum(firsts, 0.5) if noise == "negative_binomial" else firsts)
    return np.exp(logs.mean() + ends * np.hypot(1, logs.std())).tolist()


def _check_sizes(record: Record, equations: Equations, options: Options) -> None:
    own = len(equations.unknown) + len(as_list(options["varying"]))
    sizes = {
        "readings": (len(record.row), MOST_READINGS),
        "experiments": (len(record.labels), MOST_EXPERIMENTS),
        "unknowns of the experiments' own": (own * len(record.labels), MOST_UNKNOWNS),
    }
    for name, (size, most) in sizes.items():
        if size > most:
            raise InputError(f"There are {size:,} {name}, and the limit is {most:,}.")
    if not (record.time > options["start"]).any():
        raise InputError(f"The data have no reading after the start at {options['start']:g}.")
    if not (equations.free or np.isnan(record.sd).any() or options["process_noise"]):
        raise InputError("Nothing is unknown, so there is nothing to calibrate.")


def _note_idle_rows(table: pd.DataFrame, record: Record, options: Options) -> None:
    acting = [*as_list(options["covariates"]), *mapping(options, "doses").values()]
    idle = ~np.isin(np.arange(len(table)), record.row) & table[acting].isna().all(axis=1).to_numpy()
    if idle.any():
        notify(f"There is no reading in {idle.sum():,} of the rows: {some(table.index[idle])}.")


def _check_rates(problem: Problem) -> None:
    """At the guess and at each experiment's start, without solving."""
    equations, stops = problem.equations, problem.stops(problem.record)
    medians = [problem.guesses[name].median for name in equations.parameters]
    given: dict[Any, Any] = {TIME: np.float64(problem.start)}
    given |= zip(equations.free, np.r_[medians, problem.start_guess.median], strict=True)
    conditions = list(equations.conditions.values())
    for _, kind, which, amount in stops[np.isin(stops[:, 1], (SET, BEGIN))]:
        if kind == SET:
            given[conditions[int(which)]] = amount
        if kind != BEGIN:
            continue
        states = np.array(evaluated(list(equations.initial.values()), given))
        given |= zip(equations.states.values(), states, strict=True)
        if isinstance(equations.rates, Function):
            inputs = [given[term] for term in conditions]
            try:
                with np.errstate(all="ignore"):
                    rates = list(
                        map(float, equations.rates(problem.start, states, medians, inputs))
                    )
            except InputError:
                raise
            except Exception as error:
                raise InputError(
                    f"'rhs' is called as rhs(t, state, params, inputs), and at the guess it raised "
                    f"{type(error).__name__}: {error}."
                ) from error
        else:
            rates = evaluated(equations.rates, given)
        for name, state, rate in zip(equations.states, states, rates, strict=True):
            if not np.isfinite([state, rate]).all():
                raise InputError(f"At the guess, {name!r} starts at {state:g} with rate {rate:g}.")
            if problem.logs and name in problem.noisy and state <= 0:
                raise InputError(
                    f"Under lognormal noise the diffusion acts on logs, but {name!r} starts at "
                    f"{state:g}; leave it out of 'noisy_states'."
                )


def _check_solution(table: pd.DataFrame, problem: Problem) -> None:
    record, options = problem.record, problem.options
    if options["solver"] == "exponential" and not problem.system.linear:
        raise InputError(
            f"The solver 'exponential' needs rates that are linear in at most {MOST_LINEAR} states."
        )
    if problem.noisy:  # the filter may follow data that the bare equations cannot
        problem.system  # noqa: B018
        record = record.only(record.time == problem.start)
    level = problem.at_guess(record) if len(record.row) else record.value

    def first(bad: np.ndarray) -> str:
        i = np.flatnonzero(bad)[np.argmin(record.time[bad])]
        (row,) = table.index[[record.row[i]]].tolist()
        return f"{problem.names[record.quantity[i]]!r} in row {row!r}, at time {record.time[i]:g}"

    if (bad := ~np.isfinite(level)).any():
        raise InputError(
            f"At the guess there is no solution for {first(bad)}: it is not finite, or takes over "
            f"{MOST_STEPS:,} steps. Check the equations and the guesses."
        )
    positive = options["noise"] in ("lognormal", "negative_binomial")
    if positive and (bad := (level == 0) & (record.value > np.maximum(record.limit, 0))).any():
        raise InputError(
            f"The equations give 0 for {first(bad)}, so {options['noise']} noise cannot explain "
            "the reading; a dose acts only after the readings at its own time."
        )


def resolve(table: pd.DataFrame, options: Options) -> tuple[pd.DataFrame, Options]:
    """Keep the columns in use, and fix the outcomes, the start and the initial states' priors."""
    check_length(table, MOST_ROWS)
    check_rows(table)
    _check_options(options)
    equations = Equations.of(options)
    outcomes = _outcomes(table, options, list(equations.quantities))
    used = [options[name] for name in ("experiment", "time", "variable")] + outcomes
    used += [name for option in ("sd", "limit", "covariates") for name in as_list(options[option])]
    used += mapping(options, "doses").values()
    table = as_table(table, [name for name in used if isinstance(name, str)])
    options = options | {"outcome": outcomes, "start": _start(table, options)}
    record = Record.of(table, options, equations)
    _check_sizes(record, equations, options)
    guesses = mapping(options, "parameters")
    for place, name in enumerate(equations.states):
        if name in equations.unknown and f"{name}_0" not in guesses:
            guesses[f"{name}_0"] = _initial_range(name, place, record, options["noise"])
    options |= {"parameters": guesses}
    table = table[[name for name in dict.fromkeys(used) if name in table.columns]]
    _check_rates(problem := Problem(table, options))
    _check_solution(table, problem)
    _note_idle_rows(table, record, options)
    return table, options
