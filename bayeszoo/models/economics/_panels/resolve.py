"""The checks of a panel."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayeszoo.datasets.clock import times
from bayeszoo.datasets.columns import as_list, check_varies, column, first_row, in_roles, numbers
from bayeszoo.datasets.labels import identifiers
from bayeszoo.errors import InputError, notify, some
from bayeszoo.models.economics._panels.layout import Panel
from bayeszoo.models.economics._panels.ridge import Directions
from bayeszoo.models.features._columns_guess import holds_numbers
from bayeszoo.models.regression._design import as_covariate
from bayeszoo.registry import Options

MOST_ROWS, MOST_TERMS, MOST_PERIODS = 500_000, 100, 500
_SHORT = 20  # periods, under which fixed effects bias rho
_LAGS, _FEWEST_PAIRS = 4, 5  # of the outcome, that are looked for among the covariates


def keyed(data: pd.DataFrame, options: Mapping[str, Any]) -> tuple[pd.DataFrame, np.ndarray]:
    """A table of the rows' groups and times, each pair once; and the groups' ranks."""
    group, time = options["group"], options["time"]
    codes, labels = identifiers(column(data, group))
    table = pd.DataFrame({group: labels[codes], time: times(data, time).array}, data.index)
    if table[time].dtype.kind == "f" and not (table[time] % 1).any():
        table[time] = table[time].astype(np.int64)
    if (twice := table.duplicated()).any():
        raise InputError(
            f"Each {group!r} may have one row for a {time!r}, but {first_row(twice, data[group])} "
            f"and {data[time].iloc[np.argmax(twice)]} again."
        )
    return table, codes


def _typed(data: pd.DataFrame, name: Hashable, labelled: bool) -> Any:
    if labelled or not holds_numbers(data, name):
        return as_covariate(data, name, labelled)
    check_varies(name, values := numbers(data, name))
    return values


def _without_strays(panel: Panel) -> Panel:
    """Without the groups that have nothing to model, and with a word on all that is not used."""
    data, spells, group = panel.data, panel.spells, panel.options["group"]
    if spells.lengths.max(initial=0) < 2:
        raise InputError(
            f"No {group!r} has three complete rows running, in steps of {panel.clock}, so a lag "
            "cannot be told from a lasting difference."
        )
    used = np.isin(np.arange(len(data)), [spells.rows, spells.previous])
    kept = data[group].isin(data[group].iloc[spells.rows]).to_numpy()
    if len(lost := data[group][~kept].unique()):
        notify(
            f"{len(lost):,} of the {group!r} labels have no two complete rows running, and are "
            f"left out: {some(lost.tolist())}."
        )
    if (idle := kept & ~used).any():
        notify(
            f"{idle.sum():,} rows lack a value, or a row next to them in time, and are not used: "
            f"{some(data.index[idle].tolist())}."
        )
    if restarts := len(spells.ends) - data[group][kept].nunique():
        notify(
            f"No lag crosses a gap, so {restarts:,} series start afresh after one; a step is "
            f"{panel.clock}."
        )
    data = data[kept].copy()
    for name in data.select_dtypes("category"):
        data[name] = data[name].cat.remove_unused_categories()
        data[name] = as_covariate(data, name, True)
    return Panel(data, panel.options)


def _check_not_outcome(panel: Panel) -> None:
    """No lag of it is strictly exogenous. The rows must be in the order of group and time."""
    covariates, groups, steps = panel.covariates(panel.data), panel.groups, panel.clock.steps
    for lag in range(_LAGS + 1):
        rows = panel.spells.rows[panel.spells.rows >= lag]
        paired = (groups[rows - lag] == groups[rows]) & (steps[rows - lag] == steps[rows] - lag)
        rows = rows[paired & ~np.isnan(panel.y[rows - lag])]
        if len(rows) < _FEWEST_PAIRS:
            continue
        x, y = (own - own.mean(0) for own in (covariates.to_numpy()[rows], panel.y[rows - lag]))
        same = (y @ x) ** 2 > (1 - 1e-7) * (x**2).sum(0) * (y @ y)  # but for rounding
        for name in covariates.columns[same]:
            raise InputError(
                f"Covariate {name!r} is {panel.options['outcome']!r} at lag {lag}; the model makes "
                "its own lag, and can have no other."
            )


def _check_terms(panel: Panel) -> None:
    for name in np.array(panel.terms)[np.ptp(panel.x, axis=0) == 0].tolist():
        raise InputError(f"The term {name!r} is constant after each series' first row.")
    _check_not_outcome(panel)
    free = Directions.of(panel).free
    squares, axes = np.linalg.eigh(free.T @ free / len(free))
    if (tied := abs(axes[:, squares < 1e-12]).max(1, initial=0) > 1e-4).any():
        notify(
            f"A combination of {some(np.array(panel.terms)[tied].tolist(), 10)} is constant, or "
            "the same for all in each period, so only the prior sets its coefficient."
        )


def resolve(data: pd.DataFrame, options: Options) -> tuple[pd.DataFrame, Options]:
    """The columns in use, in the order of group and time."""
    options = options | {"covariates": as_list(options["covariates"])}
    in_roles(data, options, ("outcome", "group", "time", "covariates", "slopes_by"))
    if not 3 <= len(data) <= MOST_ROWS:
        raise InputError(f"There must be from 3 to {MOST_ROWS:,} rows, not {len(data):,}.")
    if options["slopes_by"] and not options["covariates"]:
        raise InputError("Option 'slopes_by' needs 'covariates', whose slopes it splits.")
    (table, ranks), time, outcome = keyed(data, options), options["time"], options["outcome"]
    if not 3 <= (count := table[time].nunique()) <= MOST_PERIODS:
        raise InputError(
            f"Column {time!r} must have from 3 to {MOST_PERIODS} periods, not {count:,}."
        )
    check_varies(outcome, values := numbers(data, outcome))
    table[outcome] = values
    for name in (*options["covariates"], *as_list(options["slopes_by"])):
        table[name] = _typed(data, name, name == options["slopes_by"])
    panel = Panel(table.iloc[np.lexsort((table[time].rank(), ranks))], options)
    if (size := len(panel.slopes) * max(len(panel.classes), 1)) > MOST_TERMS:
        raise InputError(f"There would be {size:,} slopes, and the limit is {MOST_TERMS}.")
    panel = _without_strays(panel)
    if panel.terms:
        _check_terms(panel)
    if options["effects"] == "fixed" and (length := panel.spells.lengths.mean()) < _SHORT:
        notify(
            f"With {length:.1f} periods a series, fixed effects bias rho down by about (1 + rho) / "
            f"{length:.1f} (Nickell's bias); effects='correlated' does not."
        )
    return panel.data, options
