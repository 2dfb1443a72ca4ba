"""The automatic choices of `dropout_shrinkage`: the order of the visits, and the lag."""

import re
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo.datasets import labels
from bayeszoo.datasets.columns import as_list, check_length, check_rows, column, first_row
from bayeszoo.errors import InputError, check_count, notify, some
from bayeszoo.models.clinical._dropout.cells import Cells
from bayeszoo.models.clinical._dropout.study import Layout
from bayeszoo.models.clinical._trials.arms import control_arm
from bayeszoo.models.features._columns_cells import plain
from bayeszoo.models.regression._outcome import declared_levels
from bayeszoo.registry import Options

MOST_VISITS, MOST_LAG, MOST_ARMS = 50, 8, 10
MOST_ROWS, MOST_CELLS = 1_000_000, 2500
"""Over all arms."""


def _schedule(table: pd.DataFrame, time: Hashable) -> list[Any]:
    """The visits in a column, if it shows their order. The alphabet is no guide to that."""
    if getattr(table[time].dtype, "ordered", False):
        return declared_levels(table, time)
    found = [plain(label) for label in labels.levels(table, time)]
    if not any(isinstance(label, str) for label in found):
        found.sort()
        steps = np.diff(found) if all(isinstance(label, int) for label in found) else np.zeros(0)
        if (steps > 1).any() and (steps == 1).mean() > 0.5:
            notify(
                f"Column {time!r} skips from {found[steps.argmax()]} to "
                f"{found[steps.argmax() + 1]}; if nobody attended a visit between, list all the "
                "`visits`."
            )
        return found
    parts = [re.fullmatch(r"(\D*)(\d+)(\D*)", str(label).casefold()) for label in found]
    numbered = {int(p[2]): label for p, label in zip(parts, found, strict=True) if p}
    stems = {(p[1], p[3]) for p in parts if p}
    if len(numbered) < len(found) or len(stems) > 1 or "-" in stems.pop()[0]:
        raise InputError(
            f"The order of the visits in column {time!r} ({some(found)}) is not plain; list them "
            "in the option 'visits', the baseline first."
        )
    return [numbered[number] for number in sorted(numbered)]


def _with_visits(table: pd.DataFrame, options: Options) -> Options:
    names, visits = as_list(options["outcome"]), [plain(v) for v in as_list(options["visits"])]
    if not names or len(set(names)) < len(names):
        raise InputError(f"Option 'outcome' must name one column, or one a visit, not {names}.")
    if names[1:]:
        if visits or options["time"] not in ("visit", None):
            raise InputError("With a column for each visit, leave out 'time' and 'visits'.")
        unnamed = options["subject"] == "subject" and "subject" not in table
        return options | {"outcome": names, "time": None} | ({"subject": None} if unnamed else {})
    for name in (options["subject"], options["time"], names[0]):
        column(table, name)
    if len(set(labels.places(visits, visits))) < len(visits):
        raise InputError(f"Option 'visits' must list each visit once, not {visits}.")
    if visits and (stray := labels.codes(table, options["time"], visits) < 0).any():
        row = first_row(stray, table[options["time"]])
        raise InputError(f"Option 'visits' lists {some(visits)}, but {row}.")
    return options | {"outcome": names[0], "visits": visits or _schedule(table, options["time"])}


def _lag(follow_ups: int, arms: int, options: Options) -> int:
    lag = options["max_lag"]
    if not 1 <= follow_ups <= MOST_VISITS:
        raise InputError(
            f"There must be from 1 to {MOST_VISITS} visits after the baseline, not {follow_ups:,}; "
            "`time` names the column of scheduled visits, not of each subject's own times."
        )
    if lag is not None:
        check_count("max_lag", lag, 1, 1 if options["history"] == "markov" else MOST_LAG)
    lag = 1 if options["history"] == "markov" else min(lag or follow_ups, follow_ups)
    if lag > MOST_LAG or arms * len(Cells(follow_ups, lag)) > MOST_CELLS:
        raise InputError(
            f"{follow_ups} visits after the baseline in {arms} arms have too many histories (the "
            f"limits are {MOST_LAG} outcomes long, and {MOST_CELLS:,} in all); set 'max_lag' to "
            "how many past outcomes may matter, such as 3."
        )
    return int(lag)


def resolve(table: pd.DataFrame, options: Options) -> tuple[pd.DataFrame, Options]:
    """The columns in use, and options with the visits, the control and the lag spelt out."""
    check_length(table, MOST_ROWS)
    check_rows(table)
    options = _with_visits(table, options)
    used = [n for key in ("subject", "group", "time", "outcome") for n in as_list(options[key])]
    if len(set(used)) < len(used):
        raise InputError(f"Subject, group, time and outcome need a column each, unlike {used}.")
    layout, group = Layout.of(table, options), options["group"]
    if not 2 <= len(layout.arms) <= MOST_ARMS:
        raise InputError(
            f"Column {group!r} must hold from 2 to {MOST_ARMS} arms, but has {some(layout.arms)}."
        )
    options |= {
        "control": control_arm(layout.arms, group, options["control"]),
        "max_lag": _lag(len(layout.visits) - 1, len(layout.arms), options),
    }
    for caution in Layout(options, layout.arms, layout.words).read(table).cautions():
        notify(caution)
    return table[used], options
