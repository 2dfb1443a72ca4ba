"""The checks of a site and its record."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo.datasets.columns import check_length, first_row
from bayeszoo.datasets.energy import DISPLACEMENT, ROUGHNESS
from bayeszoo.errors import InputError, check_positive, notify, unknown
from bayeszoo.inference.calls import Call, parse
from bayeszoo.models.environment._flux.weather import (
    DIM,
    TOWER,
    WEATHER,
    days_of,
    flags,
    informative,
    standard,
)
from bayeszoo.registry import Options

MOST_ROWS, MOST_DAYS = 6_000, 400
MOST_LOGGED = 600_000  # rows in all: one a minute
TERMS = ("ca", "cs", "bias", "sa", "ss", "light", "dryness", "phi", "daily_sd")
TOWER_TERMS = ("closure", "tower_sd")


def _check_site(options: Options) -> None:
    for name in ("height", "canopy", "emissivity", "sensor_error"):
        check_positive(name, options[name])
    if options["lai"] is not None:
        check_positive("lai", options["lai"])
    if not 0.8 <= options["emissivity"] <= 1:
        raise InputError(f"Option 'emissivity' must be from 0.8 to 1, not {options['emissivity']}.")
    if options["height"] <= (floor := (DISPLACEMENT + ROUGHNESS) * options["canopy"]):
        raise InputError(
            f"Option 'height' must exceed {floor:.3g} m, where the wind over a canopy of "
            f"{options['canopy']:g} m falls to 0, but is {options['height']:g}."
        )


def _check_priors(priors: Mapping[str, Any]) -> None:
    """The grid over each row's conductances follows the site's terms, and nothing else."""
    for name, prior in priors.items():
        if name not in (known := (*TERMS, *TOWER_TERMS)):
            raise unknown("site term", name, known)
        try:
            value = parse(prior) if isinstance(prior, str) else prior
        except ValueError:
            continue  # `build` words that fault
        if name in ("sa", "ss") and not isinstance(value, Call):
            check_positive(name, value)


def resolve(
    data: pd.DataFrame, options: Options, priors: Mapping[str, Any] | None
) -> tuple[pd.DataFrame, Options]:
    """The record in the model's names and units, with all its rows."""
    check_length(data, MOST_LOGGED, "fit a season at a time")
    _check_site(options)
    _check_priors(priors if isinstance(priors, Mapping) else {})
    if not len(data):
        raise InputError("The data have no rows.")
    table, time, outcome = standard(data, options), options["time"], options["outcome"]
    if (twice := table[time].duplicated()).any():
        raise InputError(
            f"Column {time!r} must hold each time once, but {first_row(twice, data[time])} again; "
            "fit one site, and give other pixels to `fluxes`."
        )
    if not ((flag := flags(table, outcome)) == "ok").any():
        raise InputError(
            f"No row is dry, has its weather and {outcome!r}, and has over {DIM:g} W/m2 of 'Rn' "
            "less 'G', so there is nothing to fit."
        )
    used, days = informative(table, outcome, options["tower"]), days_of(table[time])
    if options["tower"] and table.loc[used, TOWER].isna().all(axis=None):
        raise InputError("Option 'tower' needs a column 'H' or 'LE' with values on dry days.")
    span = (days.max() - days.min()).days + 1
    if used.sum() > MOST_ROWS or span > MOST_DAYS:
        raise InputError(
            f"There are {used.sum():,} dry daytime rows in {span:,} days, and the limits are "
            f"{MOST_ROWS:,} and {MOST_DAYS}; fit a season at a time."
        )
    if (lost := flag == "no weather").any():
        name = table[WEATHER].iloc[np.argmax(lost)].isna().idxmax()
        notify(
            f"Rows with a gap in the weather get no fluxes: in {name!r}, "
            f"{first_row(lost, table[name])} ({lost.sum():,} in all)."
        )
    return table, options
