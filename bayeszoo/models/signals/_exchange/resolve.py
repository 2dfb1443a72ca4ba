"""From the user's table and options to checked spectra, rates or coalescence points."""

import re
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo.datasets.columns import as_list, as_table, column, complete_numbers, first_row
from bayeszoo.errors import InputError, check_positive, notify
from bayeszoo.models.signals._exchange.survey import Sketch, Spectra, Survey, detrended, refined
from bayeszoo.registry import Options

MOST_SPECTRA, MOST_POINTS, LEAST_POINTS = 100, 100_000, 32

NARROW = 20.0
"""Over fewer kelvins than this, the entropy owes much to its prior."""

_OUTCOMES = {"spectra": "intensity", "rates": "rate", "coalescence": "splitting"}
_OF_SPECTRA = ("frequency", "window", "splitting", "width", "widths")
_COLDEST = 77.0  # K; no solution is liquid below it, so lower readings are Celsius
_KELVINS = f"in kelvins, from {_COLDEST:g} up (add 273.15 to Celsius)"
_COLD = 150.0  # K; few series stay below it
_OWN = ("rate_and_width", "log_rate", "log_width", "own_centre", "phase", "log_noise")


def check_kelvins(values: Any) -> np.ndarray:
    """Temperatures that a user asks about."""
    try:
        kelvin = np.array(values, float, ndmin=1)
    except (TypeError, ValueError):
        kelvin = np.array([np.nan])
    if kelvin.ndim > 1 or not (kelvin.size and (np.isfinite(kelvin) & (kelvin > 0)).all()):
        raise InputError(f"Temperatures must be positive numbers of kelvins, not {values!r}.")
    return kelvin


def checked(table: pd.DataFrame, options: Mapping[str, Any], outcomes: bool = True) -> pd.DataFrame:
    """The columns that the model uses, as numbers."""
    spectral = options["measured"] == "spectra"
    keys = ["temperature", *(["shift", "widths"] if spectral else ["sd"]), *["outcome"] * outcomes]
    names = {key: options[key] for key in keys if options[key] is not None}
    if len(set(names.values())) < len(names):
        raise InputError(f"Each option needs a column of its own, unlike {names}.")
    found = {name: complete_numbers(table, name) for name in names.values()}
    for key, name in names.items():
        signed = key == "shift" or (key == "outcome" and spectral)
        low, rule = found[name] <= 0, "positive"
        if key == "temperature":
            low, rule = found[name] < _COLDEST, _KELVINS
        if not signed and low.any():
            cell = first_row(low, column(table, name))
            raise InputError(f"Column {name!r} must be {rule}, but {cell}.")
    return pd.DataFrame(found, table.index)


def windowed(table: pd.DataFrame, options: Mapping[str, Any]) -> pd.DataFrame:
    """The rows within the window, which must make whole spectra."""
    kelvin, shift = options["temperature"], options["shift"]
    temperatures = np.unique(table[kelvin])
    if options["window"] is not None:
        table = table[table[shift].between(*options["window"])]
    if len(temperatures) > MOST_SPECTRA or len(table) > MOST_POINTS:
        raise InputError(
            f"There are {len(temperatures):,} temperatures and {len(table):,} points, and the "
            f"limits are {MOST_SPECTRA} and {MOST_POINTS:,}; give a `window` around the two lines."
        )
    counts = table[kelvin].value_counts().reindex(temperatures, fill_value=0)
    if counts.min() < LEAST_POINTS:
        where = " in the window" * (options["window"] is not None)
        raise InputError(
            f"The spectrum at {counts.idxmin():g} K has {counts.min()} points{where}, and needs "
            f"{LEAST_POINTS} or more."
        )
    if (twice := table.duplicated([kelvin, shift])).any():
        raise InputError(
            f"Column {shift!r} repeats within a temperature ({first_row(twice, table[shift])}); "
            "average repeated spectra, or state temperatures that differ slightly."
        )
    widths = options["widths"]
    if widths is not None and (kinds := table.groupby(kelvin)[widths].nunique()).max() > 1:
        raise InputError(
            f"Column {widths!r} must hold one width for each spectrum, unlike that at "
            f"{kinds.idxmax():g} K."
        )
    spectra = Spectra.of(table, options)
    for i, temperature in enumerate(spectra.temperature):
        v, y = spectra.one(i)
        if np.ptp(np.diff(y) / np.diff(v)) * np.ptp(v) <= 1e-9 * np.abs(y).max():
            raise InputError(f"The spectrum at {temperature:g} K is a straight line.")
        if (level := detrended(v, y)).min() < -2 * level.max():
            raise InputError(f"The spectrum at {temperature:g} K points down; phase it first.")
    return table


def _misfit(sketch: Sketch) -> bool:
    """Whether the residuals under the lines are large, beside both the lines and the noise."""
    order = np.argsort(sketch.curve)
    quiet, loud = (
        sketch.residual[order[: len(order) // 2]],
        sketch.residual[order[-len(order) // 8 :]],
    )
    return bool(loud.std() > max(2.5 * quiet.std(), 0.03 * np.ptp(sketch.curve)))


def _review(spectra: Spectra, survey: Survey, options: Mapping[str, Any]) -> None:
    """Refuse or warn of what the line shape cannot describe."""
    (v, y), first = spectra.one(0), survey.sketches[0]
    if spectra.intensity.min() >= 0:
        sd = np.array([5, np.ptp(v), 1, 1, 1.3])
        if refined(v, y, first.terms, first.terms, sd, magnitude=True).cost < first.cost - 20:
            raise InputError(
                f"Column {options['outcome']!r} holds magnitude spectra, whose lines are too "
                "wide; give the real part of phased spectra."
            )
    poor = []
    for i, sketch in enumerate(survey.sketches):
        v, y = spectra.one(i)
        sd = np.array([2, np.ptp(v), 0.5, 0.3])  # frees the splitting, which may have drifted
        if _misfit(sketch) and _misfit(refined(v, y, sketch.terms, sketch.terms[:4], sd)):
            poor.append(f"{spectra.temperature[i]:g}")
        if sketch.residual.std() < 1e-5 * np.ptp(y):
            raise InputError(
                f"The spectrum at {spectra.temperature[i]:g} K has no noise, so the fit's error "
                "has no scale; add some to a simulated spectrum."
            )
        flat = y - np.polynomial.Polynomial.fit(v, y, 1)(v)
        if len(y) * np.log(flat.var() / sketch.residual.var()) < 30:
            raise InputError(
                f"The spectrum at {spectra.temperature[i]:g} K shows no line above its noise; "
                "check the window, or leave that spectrum out."
            )
    if not survey.resolved and options["populations"] == "fitted":
        raise InputError(
            f"Even the coldest spectrum, at {spectra.temperature[0]:g} K, shows only one line "
            "clearly. Fast exchange looks the same as slow exchange with a small, broad site, and "
            "their barriers differ widely. Add a colder spectrum that shows both lines, or give "
            "populations='equal' if the sites are alike by symmetry."
        )
    if poor:
        listed = ", ".join(poor[:5]) + ", ..." * (len(poor) > 5)
        notify(
            f"Two exchanging singlets do not describe the spectra at {listed} K, so the "
            "barrier may be wrong. J-coupled multiplets need another line shape, and other "
            "signals must lie outside the window."
        )
    if not survey.resolved:
        notify(
            "Even the coldest spectrum shows one line. Fast exchange tells only splitting^2 / "
            "rate, so the barrier leans on the splitting's prior; give `splitting` if it is known."
        )


def _spectral_options(options: Options) -> Options:
    if options["sd"] is not None:
        raise InputError("Option 'sd' is for rates or splittings; spectra show their own noise.")
    if options["axis"] == "ppm" and options["frequency"] is None:
        raise InputError(
            "Shifts in ppm need the spectrometer's `frequency` in MHz; for Hz, give axis='Hz'."
        )
    if (options["frequency"] or 0) > 1e4:
        raise InputError(f"Option 'frequency' must be in MHz, not {options['frequency']:g}.")
    other = "Hz" if options["axis"] == "ppm" else "ppm"
    if other.lower() in re.findall("[a-z]+", str(options["shift"]).lower()):
        raise InputError(
            f"Column {options['shift']!r} would be read in {options['axis']}; give axis={other!r}."
        )
    if (window := options["window"]) is not None:
        ends = as_list(window)
        if len(ends) != 2 or not all(isinstance(e, Real) and np.isfinite(float(e)) for e in ends):
            raise InputError(f"Option 'window' must be two shifts, not {window!r}.")
        window = sorted(float(end) for end in ends)  # type: ignore[arg-type]
    width = options["width"] or (2.0 if options["widths"] is None else 1.0)
    return options | {
        "window": window,
        "width": width,
        "shift": options["shift"] or options["axis"],
    }


def resolve(table: pd.DataFrame, options: Options, priors: Any) -> tuple[pd.DataFrame, Options]:
    """The checked columns, and the options with the reference temperature chosen."""
    if isinstance(priors, Mapping) and (own := [name for name in _OWN if name in priors]):
        raise InputError(
            f"Each spectrum draws its own {own[0]!r}, a new one too, so that takes no prior; set "
            "'phase_sd', 'shim_sd', 'wander' or 'temperature_sd' instead."
        )
    measured = options["measured"]
    options = options | {"outcome": options["outcome"] or _OUTCOMES[measured]}
    for name in ("frequency", "splitting", "width", "reference"):
        if options[name] is not None:
            check_positive(name, options[name])
    if (options["reference"] or _COLDEST) < _COLDEST:
        raise InputError(f"Option 'reference' must be {_KELVINS}, not {options['reference']:g}.")
    if measured == "spectra":
        options = _spectral_options(options)
    elif unused := [name for name in _OF_SPECTRA if options[name] is not None]:
        raise InputError(f"Option {unused[0]!r} is for spectra, not for measured={measured!r}.")
    if not len(table):
        raise InputError("The data have no rows.")
    wanted = [options[key] for key in ("outcome", "shift", "widths") if options[key]]
    table = checked(as_table(table, wanted), options)
    kelvin = table[options["temperature"]]
    if measured == "spectra":
        spectra = Spectra.of(table := windowed(table, options), options)
        _review(spectra, survey := Survey.of(spectra, options), options)
        middle = survey.broadest
    else:
        middle = float(kelvin.median())
    if measured == "coalescence":
        notify("The coalescence formula holds only for two equally populated, uncoupled sites.")
    if kelvin.max() <= _COLD:
        notify(f"The temperatures are read as kelvins, though none is above {kelvin.max():g}.")
    if (span := np.ptp(kelvin)) < NARROW:
        notify(
            f"The temperatures span only {span:g} K, so the entropy, the enthalpy and any "
            "extrapolation lean on the prior."
        )
    return table, options | {"reference": float(options["reference"] or middle)}
