"""The checks and automatic choices of `deep_dynamic_network`."""

import math
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo.datasets import labels
from bayeszoo.datasets.columns import (
    as_list,
    check_length,
    check_names,
    check_rows,
    check_varies,
    column,
    first_row,
    looks_numeric,
    numbers,
)
from bayeszoo.errors import InputError, check_count, notify, unknown
from bayeszoo.models.hidden._layers.visits import MOST_SLICES, Visits, in_order, usual_step
from bayeszoo.registry import Options

MOST_STATES = 256
MOST_LEVELS = 50
MOST_WORK = 50_000_000
"""Slices times joint states, which a chain holds as numbers."""

_FEW_VALUES = 5  # numbers with no more are taken for levels


def _layers(layers: Any) -> list[int]:
    sizes: Any = as_list(layers)
    for size in sizes or [None]:
        check_count("layers", size, 2, MOST_STATES)
    if (states := math.prod(sizes)) > MOST_STATES:
        raise InputError(
            f"Option 'layers' gives {' x '.join(map(str, sizes))} = {states:,} joint states, and "
            f"the limit is {MOST_STATES}."
        )
    return [int(size) for size in sizes]


def _levels(table: pd.DataFrame, name: Any, options: Options) -> list[Any] | None:
    """Of a categorical column; None for a normal one."""
    if declared := (options["levels"] or {}).get(name):
        if len({labels.spelling(label).casefold() for label in declared}) < max(2, len(declared)):
            raise InputError(f"The 'levels' of {name!r} must be two or more, each once.")
        return list(declared)
    cells = column(table, name)
    if name not in as_list(options["categorical"]) and looks_numeric(table, name):
        cells = pd.Series(values := numbers(table, name), name=name)
        check_varies(name, values)
        if cells.nunique() > _FEW_VALUES:
            return None
    found = labels.levels(cells[~labels.gaps(cells)].to_frame(name), name)
    if len(found) < 2:
        fault = f"is constant ({found[0]!r})" if found else "has no values"
        raise InputError(f"Column {name!r} {fault}, so there is nothing to model.")
    if len(found) > MOST_LEVELS:
        raise InputError(
            f"Column {name!r} has {len(found):,} levels, and the limit is {MOST_LEVELS}; name the "
            "measurements in the option 'columns'."
        )
    return [int(x) if isinstance(x, float) and x.is_integer() else x for x in found]


def _columns(data: pd.DataFrame, options: Options) -> list[Any]:
    keys = as_list(options["subject"]) + as_list(options["time"])
    names = as_list(options["columns"])
    if options["columns"] is None:
        names = [name for name in data.columns if name not in keys]
    names += [name for name in as_list(options["outcome"]) if name not in names]
    check_names(names)
    for name in set(names) & set(keys):
        raise InputError(
            f"Column {name!r} says whose a visit is or when, so it cannot be modelled."
        )
    for name in [*as_list(options["categorical"]), *(options["levels"] or {})]:
        if name not in names:
            raise unknown("modelled column", name, names)
    return names


def _step(data: pd.DataFrame, options: Options) -> Any:
    subject, _, when = in_order(data, options)
    if np.bincount(subject).max() < 2:
        raise InputError("Every subject has only one visit, so nothing is seen to change.")
    waits = when.groupby(subject).diff()
    if (early := waits.notna() & (waits < waits.abs())).any():
        notify(
            f"The visits are not in order of {when.name!r} ({first_row(early, data[when.name])}), "
            "and have been sorted."
        )
    order = np.lexsort((when.to_numpy(), subject))
    return (
        usual_step(when.iloc[order], subject[order]) if options["step"] is None else options["step"]
    )


def resolve(data: pd.DataFrame, options: Options) -> tuple[pd.DataFrame, Options]:
    """The columns in use, and options that name them, their levels and the step."""
    check_length(data, MOST_SLICES)
    check_rows(data)
    for key in ("subject", "time", "outcome"):
        if pd.api.types.is_list_like(options[key]):
            raise InputError(f"Option {key!r} must name one column, not {options[key]!r}.")
    if isinstance(options["step"], timedelta | np.timedelta64):
        options = options | {"step": pd.Timedelta(options["step"])}
    layers, names = _layers(options["layers"]), _columns(data, options)
    found = {name: _levels(data, name, options) for name in names}
    levels = {name: own for name, own in found.items() if own is not None}
    marker = names[0] if options["marker"] is None else options["marker"]
    if marker not in names:
        raise unknown("modelled column", marker, names)
    options = options | {"columns": names, "levels": levels, "layers": layers, "marker": marker}
    options["step"] = _step(data, options)
    visits = Visits.of(data, options)
    if not visits.follows.any():
        raise InputError(f"Option 'step' is {options['step']!r}, so long that no subject moves on.")
    if len(visits.follows) * math.prod(layers) > MOST_WORK:
        raise InputError(
            f"{len(visits.follows):,} steps of {math.prod(layers)} joint states are more than "
            f"{MOST_WORK:,} numbers; take fewer 'layers' or a longer 'step'."
        )
    if (shared := visits.by_row(np.diff(visits.slices, prepend=-1) == 0)).any():
        notify(
            f"{shared.sum():,} visits fall in the same step as the one before, as where "
            f"{first_row(shared, data[options['time']])}; they are all kept, and share its state."
        )
    return data[as_list(options["subject"]) + as_list(options["time"]) + names], options
