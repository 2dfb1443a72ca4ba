"""The choice of columns, and the checks of training pixels."""

import re
from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo.datasets import labels
from bayeszoo.datasets.columns import as_list, as_table, check_names, check_varies, column
from bayeszoo.errors import InputError, check_count, check_positive, notify, unknown
from bayeszoo.models.environment._rain.pixels import Pixels, log_rates
from bayeszoo.registry import Options

MOST_CHANNELS, MOST_PATTERNS, MOST_ROWS = 9, 12, 2_000_000
MOST_LABELLED, MOST_SUMMED = 50_000, 400_000  # pixels, and pixels of unknown rain times nodes
PLACES = (("x", "y"), ("lon", "lat"), ("longitude", "latitude"))

_NUMBER = r"\d+(?:\.\d+)?"
_TERMS = ("p", "m", "s", "sticks", "top", "floor", "b", "d", "noise", "noise_slope", "noise_bend")


def _channels(table: pd.DataFrame, options: Options) -> Options:
    columns = as_list(options["columns"])
    if options["columns"] is None:
        columns = [n for n in table.columns if re.fullmatch(rf"[Pp]_?{_NUMBER}", str(n).strip())]
        columns.sort(key=lambda name: float(re.findall(_NUMBER, str(name))[0]))
        if not columns:
            raise InputError(
                "No column is named like P10; name the channels in the option 'columns'."
            )
    check_names(columns)
    if len(columns) > MOST_CHANNELS:
        raise InputError(f"There are {len(columns)} channels, and the limit is {MOST_CHANNELS}.")
    for name in columns:
        column(table, name)
    if (frequencies := options["frequencies"]) is None:
        numbers = [re.search(_NUMBER, name) for name in columns if isinstance(name, str)]
        frequencies = [
            float(found[0]) for found in numbers if found and 5 <= float(found[0]) <= 100
        ]
    if len(frequencies := as_list(frequencies)) != len(columns):
        raise InputError(f"Option 'frequencies' must give the GHz of each of {columns}.")
    for frequency in frequencies:
        check_positive("frequencies", frequency)
        if not 5 <= frequency <= 100:  # type: ignore[operator]
            raise InputError(f"Option 'frequencies' must be from 5 to 100 GHz, not {frequency}.")
    return {"columns": columns, "frequencies": frequencies}


def _check_options(options: Options, priors: Mapping[str, Any]) -> None:
    check_count("components", options["components"], 1, 10)
    check_count("nodes", options["nodes"], 50, 2000)
    if (error := options["radar_error"]) != 0:
        check_positive("radar_error", error)
        if not (step := np.diff(log_rates(options["nodes"]))[0]) <= error <= 2:
            raise InputError(
                f"Option 'radar_error' is an sd of logs, and must be 0 or from {step:.3f} (the "
                f"step between the nodes) to 2, not {error}."
            )
    for name in set(priors) - set(known := (*_TERMS, "nu", "nu_excess", "vine")):
        raise unknown("variable", name, known)


def _check_training(pixels: Pixels, options: Options, priors: Mapping[str, Any]) -> None:
    rain, outcome = pixels.rain[pixels.labelled], options["outcome"]
    if not rain.any():
        raise InputError(
            f"Column {outcome!r} has no rain over the ocean, so there is nothing to learn."
        )
    if rain.all() and "p" not in priors:
        raise InputError(
            f"Column {outcome!r} has no dry pixel, so it cannot tell how often it rains; add dry "
            "pixels in their true share, or state the chance, as in priors={'p': 0.1}."
        )
    for name, values in zip(options["columns"], pixels.channels[pixels.labelled].T, strict=True):
        check_varies(name, values)
    fitted = pixels.take(pixels.fitted(options))
    summed = np.sum(~fitted.labelled | (fitted.rain > 0) & (options["radar_error"] > 0))
    limits = {
        "pixels with a radar rate": (len(rain), MOST_LABELLED),
        "fitted pixels whose true rain is unknown": (summed, MOST_SUMMED // options["nodes"]),
        "patterns of missing channels in the fit": (len(fitted.patterns()[0]), MOST_PATTERNS),
    }
    for what, (count, most) in limits.items():
        if count > most:
            raise InputError(
                f"There are {count:,} {what}, and the limit is {most:,}; fit a random sample, and "
                "give the rest to `retrieve`."
            )


def resolve(
    data: pd.DataFrame, options: Options, priors: Mapping[str, Any] | None
) -> tuple[pd.DataFrame, Options]:
    """The columns that the model reads, with all their rows; and the options that name them."""
    _check_options(options, priors := priors if isinstance(priors, Mapping) else {})
    if not 0 < len(data) <= MOST_ROWS:
        raise InputError(f"The data must have from 1 to {MOST_ROWS:,} rows, not {len(data):,}.")
    table = as_table(data, ["overpass", "surface", *chain(*PLACES), *as_list(options["columns"])])
    options = options | _channels(table, options)
    for option, name in {"group": "overpass", "surface": "surface"}.items():
        options[option] = name if options[option] is None and name in table else options[option]
    column(table, options["outcome"])
    if options["group"] is not None:
        labels.identifiers(column(table, options["group"]))
    named = [options[n] for n in ("outcome", "group", "surface", "freezing_height")]
    names = [name for name in named if name is not None] + options["columns"]
    if len(set(names)) < len(names):
        raise InputError(f"A column cannot have two roles, but the options name {names}.")
    _check_training(pixels := Pixels.under(table, options), options, priors)
    if masked := np.sum(~pixels.ocean):
        notify(f"{masked:,} pixels are not ocean, so they are masked.")
    places = [name for pair in PLACES for name in pair if name in table and name not in names]
    return table[names + places], options
