"""A trial's table: its two arms, its outcome and its event flag."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo.datasets import labels
from bayeszoo.datasets.columns import (
    as_list,
    check_length,
    check_rows,
    column,
    first_row,
    refuse_gaps,
)
from bayeszoo.errors import InputError, check_count, unknown
from bayeszoo.models.features._columns import Columns, resolve_columns
from bayeszoo.models.features._columns_cells import plain
from bayeszoo.models.features._graph import MAX_CELLS, MAX_FEATURES
from bayeszoo.registry import Options

_CONTROLS = ("placebo", "control", "untreated", "sham", "vehicle", "none", "no", "0", "false")
_CENSORING = re.compile("cens(?!us)|cnsr", re.IGNORECASE)
_EVENT = re.compile(r"((os|pfs|rfs|dfs|vital)[\W_]?)?(status|event)|dead|death|died", re.IGNORECASE)


def arms(table: pd.DataFrame, group: str, control: Any) -> list[Any]:
    """The labels of the control arm and of the treated one."""
    found, cells = labels.levels(table, group), column(table, group)
    if len(found) > 2:
        listed = ", ".join(map(repr, found[:6])) + ", ..." * (len(found) > 6)
        raise InputError(
            f"Column {group!r} must hold two arms, but has {len(found):,}: {listed}; keep the rows "
            "of two, or merge some."
        )
    if len(found) == 1:
        declared = [*getattr(cells.dtype, "categories", ()), *as_list(control)]
        empty = [label for label in declared if labels.places([label], found)[0] < 0]
        raise InputError(
            f"Nobody is in {f'the arm {empty[0]!r}' if empty else 'the second arm'}: every row of "
            f"column {group!r} has {found[0]!r}. For one arm alone, use glfm."
        )
    is_control = labels.places(found, _CONTROLS if control is None else [control]) >= 0
    if is_control.sum() == 1:
        return [plain(found[i]) for i in np.argsort(~is_control)]
    if control is not None:
        raise unknown(f"arm in column {group!r} called", control, found)
    raise InputError(
        f"Column {group!r} has the arms {found[0]!r} and {found[1]!r}; say in the option 'control' "
        "which one is the control."
    )


def _censored(rows: pd.DataFrame, event: str, known: np.ndarray) -> np.ndarray:
    """Which of the `known` outcomes are censored. The others need no flag."""
    if not known.any():
        return known
    cells = column(rows, event)
    refuse_gaps(labels.gaps(cells) & known, cells)
    places, found = labels.distinct(cells)
    flags = labels.places(found, labels.YES_NO)[places]
    if (strange := (flags < 0) & known).any():
        as_in_r = (labels.places(found, ("1", "2")) >= 0).all()
        raise InputError(
            f"Column {event!r} must be 1 where the event was seen and 0 where the time is "
            f"censored, but {first_row(strange, cells)}"
            + ("; if 2 is the event, as in R's survival, subtract 1." if as_in_r else ".")
        )
    return known & (flags % 2 == 0)


def trial_inputs(
    rows: pd.DataFrame, columns: Columns, options: Mapping[str, Any]
) -> dict[str, np.ndarray]:
    """The rows' "cells", whether each is "treated" and, given an event flag, what is "censored"."""
    cells, outcome = columns.encode(rows), columns.position(options["outcome"])
    treated = labels.codes(rows, options["group"], [options["control"]]) != 0
    inputs = {"cells": cells, "treated": treated.astype(np.int8)}
    if options["event"] is not None:
        inputs["censored"] = censored = np.zeros(cells.shape, np.int8)
        censored[:, outcome] = _censored(rows, options["event"], ~np.isnan(cells[:, outcome]))
    return inputs


def _markers(table: pd.DataFrame, options: Options) -> list[Any]:
    roles: dict[Any, str] = {}
    for role in ("group", "outcome", "event"):
        name = options[role]
        if name is None and role == "event":
            continue
        if pd.api.types.is_list_like(name):
            raise InputError(f"Option {role!r} must name one column, not {name!r}.")
        column(table, name)
        if roles.setdefault(name, role) != role:
            raise InputError(f"Column {name!r} cannot be both the {roles[name]} and the {role}.")
    for name in as_list(options["columns"]):
        if roles.get(name, "outcome") != "outcome":
            raise InputError(f"Column {name!r} is the {roles[name]}; leave it out of `columns`.")
    names = table.columns if options["columns"] is None else as_list(options["columns"])
    return [name for name in names if name not in roles]


def _with_outcome(table: pd.DataFrame, options: Options) -> Options:
    """Resolved columns, the outcome first. A time is positive, and a positive outcome is logged."""
    outcome, types, log = options["outcome"], options["types"], options["log"]
    options = options | {"columns": [outcome, *_markers(table, options)]}
    if options["event"] is not None and isinstance(types, Mapping | None):
        options["types"] = {outcome: "positive", **(types or {})}
    options = resolve_columns(table, options)[1]
    kind = options["types"].get(outcome, "ignore")
    if kind == "ignore":
        raise InputError(f"Column {outcome!r} is the outcome, so it cannot be ignored.")
    if len(options["columns"]) < 2:
        raise InputError(f"There is no marker to model beside the outcome {outcome!r}.")
    if levels := options["levels"].get(outcome):
        if options["event"] is not None:
            raise InputError(f"Column {outcome!r} is {kind}, so it cannot be censored.")
        if kind == "categorical" and len(levels) > 2:
            raise InputError(
                f"The outcome {outcome!r} must be numbers or ordered levels; list its labels in "
                "`levels`, lowest first."
            )
        options["types"][outcome] = "ordinal"
    asked = log is False or (isinstance(log, Mapping) and outcome in log)
    if kind == "positive" and not asked:
        options["log"][outcome] = True
    return options


def _refuse_forgotten_event(options: Options) -> None:
    """Taken for a marker, an event flag would leave censored times counted as events."""
    if options["types"][options["outcome"]] not in ("positive", "count"):
        return
    for name, levels in options["levels"].items():
        if len(levels) <= 3 and (_EVENT.fullmatch(str(name)) or _CENSORING.search(str(name))):
            raise InputError(
                f"Column {name!r} looks like the event flag of {options['outcome']!r}; pass it as "
                "`event`, or, if it is a marker, list the markers in `columns`."
            )


def resolve(table: pd.DataFrame, options: Options) -> tuple[pd.DataFrame, Options]:
    """The checked table, and options that name the control and every column's type."""
    check_length(table, MAX_CELLS // 2)  # an outcome and one marker
    check_rows(table)
    if options["treatment_truncation"] is None:
        # In a cut fit, treatment features also make up for errors in the global ones' weights.
        options = options | {"treatment_truncation": 20 if options["cut"] else 10}
    check_count("treatment_truncation", options["treatment_truncation"], 0, MAX_FEATURES)
    _markers(table, options)
    both, event = arms(table, options["group"], options["control"]), options["event"]
    if event is not None and _CENSORING.search(str(event)):
        raise InputError(
            f"Column {event!r} is named like a censoring flag, but `event` must be 1 where the "
            "event was seen; invert it if need be, and rename it."
        )
    unasked = event is None and options["columns"] is None
    options = _with_outcome(table, options) | {"control": both[0]}
    if unasked:
        _refuse_forgotten_event(options)
    inputs = trial_inputs(table, Columns.of(table, options), options)
    seen = ~np.isnan(inputs["cells"][:, 0])
    if event is not None:
        seen &= inputs["censored"][:, 0] == 0
    for arm, label in enumerate(both):
        if not seen[inputs["treated"] == arm].any():
            how = "missing" if event is None else f"missing, or censored by column {event!r}"
            raise InputError(f"In the arm {label!r}, every {options['outcome']!r} is {how}.")
    return table, options
