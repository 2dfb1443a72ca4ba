"""The checks of a table of revisions, and of the options."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from bayeszoo.datasets import labels
from bayeszoo.datasets.columns import check_rows, column, complete_numbers, first_row, numbers
from bayeszoo.errors import InputError, check_count, check_positive, notify
from bayeszoo.models.dynamics._opinions.minds import TERMS
from bayeszoo.models.dynamics._opinions.talks import Layout
from bayeszoo.registry import Options

MOST_ROWS, MOST_LISTENERS = 100_000, 5_000

_FINEST = 1e-6  # of the span: answers that are not rounded are taken to be rounded to this
_FEW_LEVELS = 7
_OPTIONAL = ("group", "topic", "speaker", "sd")


def checked_bounds(bounds: Any) -> list[float]:
    """The scale's two ends."""
    try:
        ends = np.asarray(bounds, float)
    except (TypeError, ValueError):
        ends = np.empty(0)
    if ends.shape != (2,) or not 1e-30 < ends[1] - ends[0] < 1e30:
        raise InputError(f"Option 'bounds' must be the scale's low and high ends, not {bounds!r}.")
    return ends.tolist()


def _off_grid(values: np.ndarray, step: float) -> np.ndarray:
    return abs(values / step - np.round(values / step)) > 1e-4


def _resolution(answers: np.ndarray, span: float) -> float:
    """The largest step of which all the answers' differences are multiples."""
    values, finest = np.unique(answers), _FINEST * span
    gaps = np.diff(values)
    least = gaps[gaps > finest].min(initial=span)
    for step in sorted([*least / np.arange(1, 11), *10.0 ** np.arange(-36, 31)], reverse=True):
        if finest < step <= least and not _off_grid(values - values[0], step).any():
            return float(f"{step:.12g}")
    return finest


def check_cells(table: pd.DataFrame, options: Options) -> None:
    """Refuse opinions that the scale cannot hold, and listeners who hear themselves."""

    def refuse(bad: np.ndarray, name: Hashable, wanted: str) -> None:
        if bad.any():
            raise InputError(f"Column {name!r} must {wanted}, but {first_row(bad, table[name])}.")

    (low, high), step = options["bounds"], options["resolution"]
    cells = {role: complete_numbers(table, options[role]) for role in ("before", "heard", "after")}
    for role, values in cells.items():
        wanted = f"lie within the `bounds`, {low:g} to {high:g}"
        refuse((values < low) | (values > high), options[role], wanted)
    if step is not None and step > 1.001 * _FINEST * (high - low):
        wanted = f"differ from {options['before']!r} by multiples of the `resolution`, {step:g}"
        refuse(_off_grid(cells["after"] - cells["before"], step), options["after"], wanted)
    if options["sd"] is not None:
        refuse(numbers(table, options["sd"]) <= 0, options["sd"], "be positive or empty")
    if options["speaker"] in table.columns:
        known = labels.levels(table, options["listener"])
        rows, found = labels.distinct(column(table, options["speaker"]))
        spoke = np.append(labels.places(found, known), -1)[rows]
        same = spoke == labels.codes(table, options["listener"], known)
        refuse(same, options["speaker"], "name someone other than the listener")


def _used(table: pd.DataFrame, options: Options) -> list[Hashable]:
    roles: dict[Hashable, str] = {}
    for role in (*Layout._fields, "speaker"):
        if (name := options[role]) is None and role in _OPTIONAL:
            continue
        if types.is_list_like(name):
            raise InputError(f"Option {role!r} must name one column, not {name!r}.")
        column(table, name)
        if roles.setdefault(name, role) != role:
            raise InputError(f"Column {name!r} is named as {roles[name]!r} and as {role!r}.")
    return list(roles)


def _check_priors(priors: Any, rule: str) -> None:
    """LOO, new listeners and societies take the population to be normal, and reread the table."""
    *terms, shape = TERMS[rule]
    known = [*terms, *(f"{term}_sd" for term in terms if term), shape, "tau", "stay"]
    for name in priors if isinstance(priors, Mapping) else ():
        if not name or name not in known:
            raise InputError(
                f"Option 'priors' cannot replace {name!r}; with rule={rule!r} it takes "
                f"{', '.join(map(repr, filter(None, known)))}."
            )


def resolve(
    table: pd.DataFrame, options: Options, priors: Mapping[str, Any] | None
) -> tuple[pd.DataFrame, Options]:
    """The columns in use, and the options with the scale settled."""
    _check_priors(priors, options["rule"])
    low, high = checked_bounds(options["bounds"])
    check_count("moments", options["moments"], 1, 2)
    if options["rule"] != "bayesian" and options["moments"] != 2:
        raise InputError(f"Option 'moments' has no meaning with rule={options['rule']!r}.")
    if (step := options["resolution"]) is not None:
        check_positive("resolution", step)
        if not 0.999 * _FINEST <= step / (high - low) <= 1:
            raise InputError(
                f"Option 'resolution' must be from {_FINEST:g} of the span to all of it."
            )
    check_rows(table)
    if len(table) > MOST_ROWS:
        raise InputError(f"There are {len(table):,} rows, and the limit is {MOST_ROWS:,}.")
    data, options = table[_used(table, options)], options | {"bounds": [low, high]}
    check_cells(data, options)
    layout = Layout.of(options)
    if len(people := layout.people(data)) > MOST_LISTENERS:
        raise InputError(
            f"There are {len(people):,} listeners, and the limit is {MOST_LISTENERS:,}."
        )
    talks = layout.read(data, people)
    if not talks.gap.any():
        raise InputError(
            f"Column {layout.heard!r} always equals {layout.before!r}, so nothing pulls."
        )
    answers = np.r_[talks.before, talks.after]
    step = float(step or _resolution(answers, high - low))
    if (levels := min(len(np.unique(answers)), int((high - low) / step + 1.001))) < _FEW_LEVELS:
        notify(f"The answers have only {levels} levels, too few to show how the pull varies.")
    return data, options | {"resolution": step}
