"""The checks of a log and its options, and the choice of a form and a basis."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo.datasets.reader import folded
from bayeszoo.errors import InputError, check_count, notify, unknown
from bayeszoo.models.dynamics._control import pilot
from bayeszoo.models.dynamics._control.frame import Frame
from bayeszoo.models.dynamics._control.log import Transitions, in_order
from bayeszoo.models.dynamics._control.plant import VARIABLES
from bayeszoo.registry import Options

MOST_ROWS, MOST_LAGS, MOST_DELAY, MOST_FUNCTIONS = 10_000, 6, 50, 200
_SINE_AXES = 2
_LARGER, _SURFACE = 5.0, 10.0  # the log evidence that a larger basis must gain, and a surface
_LEAST_FREEDOM = 0.02
_CONTRARY = 4.0  # standard errors


def _completed(data: pd.DataFrame, given: Options) -> Options:
    options = dict(given)
    check_count("lags", options["lags"], 1, MOST_LAGS)
    check_count("action_lags", options["action_lags"], 0, MOST_LAGS)
    check_count("delay", options["delay"], 1, MOST_DELAY)
    least = max(options["lags"], options["delay"] + options["action_lags"])
    options["lead"] = least if options["lead"] is None else options["lead"]
    check_count("lead", options["lead"], least, MOST_ROWS)
    if options["functions"] is not None:
        check_count("functions", options["functions"], 4, MOST_FUNCTIONS)
    if options["affine"] not in (True, False, None):
        raise InputError(f"Option 'affine' must be True or False, not {options['affine']!r}.")
    if options["gain"] != "unknown" and options["affine"] not in (True, None):
        raise InputError("Option 'gain' needs an affine plant; no other has one gain in a state.")
    named = [options[key] for key in ("outcome", "action", "time", "episode")]
    if options["time"] is None:
        found = (name for name in data.columns if folded(name) == "time" and name not in named)
        options["time"] = next(found, None)
    for name in (name for name in named if name is not None and named.count(name) > 1):
        raise InputError(f"Column {name!r} is named by two options, but can play only one part.")
    return options


def _form(seen: Transitions, given: Options, affine: bool) -> tuple[Options, float]:
    """Options with the smallest basis that a larger does not clearly beat, and the evidence."""
    options, axes = given | {"affine": affine}, len(seen.points) - affine
    if options["basis"] == "auto":
        options["basis"] = "sines" if axes <= _SINE_AXES else "radial"
    if options["basis"] == "sines" and axes > _SINE_AXES:
        raise InputError(
            f"Option basis='sines' serves up to {_SINE_AXES} axes, and this plant has {axes}; use "
            "'radial'."
        )
    ladders: dict[Any, list[Any]] = {"sines": [30, 60, 120][axes - 1 :], "radial": [30, 60]}
    ladder = (
        ladders.get(options["basis"], [None])
        if given["functions"] is None
        else [given["functions"]]
    )
    forms = [options | {"functions": size} for size in ladder]
    evidence = np.array([pilot.plant(Frame.of(seen, form), seen)[0].evidence for form in forms])
    return forms[np.argmax(evidence > evidence.max() - _LARGER)], evidence.max()


def _chosen(seen: Transitions, given: Options) -> Options:
    if given["affine"] is not None or given["gain"] != "unknown":
        return _form(seen, given, given["affine"] in (True, None))[0]
    affine, evidence = _form(seen, given, True)
    if given["basis"] == "sines" and len(seen.points) > _SINE_AXES:
        return affine
    surface, rival = _form(seen, given, False)
    return surface if rival > evidence + _SURFACE else affine


def _check_input(seen: Transitions, options: Options) -> None:
    frame, name = Frame.of(seen, options | {"affine": True}), options["action"]
    if (free := pilot.freedom(frame, seen)) < _LEAST_FREEDOM:
        notify(
            f"The state explains {1 - free:.1%} of the variance of {name!r}, as under a fixed "
            "controller, so the log can hardly tell the input's effect from the plant's own "
            "drift; add noise to the input."
        )
    elif frame.sign:
        fit, gain = pilot.plant(frame, seen)
        if frame.sign * gain.mean() < -_CONTRARY * np.sqrt(fit.variance / free / len(gain)):
            notify(
                f"Option 'gain' is {options['gain']!r}, but in the log {name!r} pushes "
                f"{options['outcome']!r} the other way; check it, and the 'delay'."
            )


def resolve(
    data: pd.DataFrame, options: Options, priors: Mapping[str, Any] | None
) -> tuple[pd.DataFrame, Options]:
    """The log by episode and time, and options with the form and the basis chosen."""
    options = _completed(data, options)
    for name in priors if isinstance(priors, Mapping) else ():
        if name not in VARIABLES:  # the rest of the graph is the log, which the controller rereads
            raise unknown("variable", name, VARIABLES)
    if not 0 < len(data) <= MOST_ROWS:
        raise InputError(f"The log must have from 1 to {MOST_ROWS:,} rows, not {len(data):,}.")
    table = in_order(data, options)
    seen = Transitions.of(table, options)
    options = _chosen(seen, options)
    _check_input(seen, options)
    return table, options
