"""Experiments that have not been run, each under constant covariates and doses at the start."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bayeszoo.datasets.labels import number, spelling
from bayeszoo.errors import InputError, unknown
from bayeszoo.inference.kernels.odes.course import DOSE, SET
from bayeszoo.models.dynamics._ode.equations import mapping
from bayeszoo.models.dynamics._ode.problem import Problem
from bayeszoo.models.dynamics._ode.record import NO_EVENTS, Record, events_of


def controls(problem: Problem) -> list[tuple[str, int, int]]:
    """The columns that an experimenter sets, each with its stop's kind and place."""
    found = [(name, SET, i) for i, name in enumerate(problem.equations.conditions)]
    doses = mapping(problem.options, "doses")
    return found + [(name, DOSE, problem.names.index(state)) for state, name in doses.items()]


def planned(problem: Problem, settings: Mapping[str, Any], count: int = 1) -> Record:
    """So many runs after the fitted ones, with no readings. `settings` are by column and run."""
    known, fitted = controls(problem), problem.record
    for name in settings.keys() - {name for name, *_ in known}:
        raise unknown("covariate or dose column", name, [name for name, *_ in known])
    for name in problem.equations.conditions.keys() - settings.keys():
        raise InputError(f"A new experiment needs a value of the covariate {name!r}.")
    for name in (name for name, *_ in known if name not in settings):
        raise InputError(
            f"A new experiment needs its dose {name!r}, if only 0; or else name a fitted one."
        )
    runs = len(fitted.labels) + np.arange(count)
    events = [
        events_of(runs, problem.start, kind, which, settings[name]) for name, kind, which in known
    ]
    labels = [*fitted.labels, *["new"] * count]
    return fitted._replace(labels=labels, events=np.vstack([NO_EVENTS, *events]))


def one_run(problem: Problem, experiment: Any, settings: Mapping[str, Any]) -> tuple[Record, int]:
    """A fitted experiment if one is named or there is no other, and else a new one; its place."""
    labels = problem.record.labels
    for name, value in settings.items():
        if number(value) is None or not np.isfinite(float(value)):
            raise InputError(f"{name!r} must be set to a number, not {value!r}.")
    if experiment is None:
        if settings or len(labels) > 1:
            return planned(problem, {name: float(x) for name, x in settings.items()}), len(labels)
        return problem.record, 0
    if settings:
        raise InputError("Name a fitted experiment or give a new one's settings, but not both.")
    return problem.record, place_of(experiment, labels)


def place_of(experiment: Any, labels: Sequence[Any]) -> int:
    """Among these."""
    spelt = [spelling(label) for label in labels]
    if spelling(experiment) not in spelt:
        raise unknown("experiment", experiment, labels)
    return spelt.index(spelling(experiment))


def checked_times(problem: Problem, times: Any) -> np.ndarray:
    """As a vector of numbers from the start on."""
    try:
        found = np.array(times, float, ndmin=1)
    except (TypeError, ValueError):
        found = np.zeros(0)
    if found.ndim > 1 or not (len(found) and (np.isfinite(found) & (found >= problem.start)).all()):
        raise InputError(
            f"The times must be numbers, and none before the start, {problem.start:g}."
        )
    return found
