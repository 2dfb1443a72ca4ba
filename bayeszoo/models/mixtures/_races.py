"""Running patterns and forecasts, as tables, from a fit to split times."""

from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayeszoo.datasets.columns import column
from bayeszoo.datasets.durations import clock_text
from bayeszoo.errors import InputError, unknown
from bayeszoo.models.mixtures._forecast import Forecaster
from bayeszoo.models.mixtures._grouped_table import SECONDS, read_values
from bayeszoo.models.mixtures._simplex import last_mats, totals

if TYPE_CHECKING:
    from bayeszoo.models.mixtures._grouped_fit import GroupedFit

_DRAWS = 100


def distances_of(fit: "GroupedFit") -> np.ndarray:
    """Where the splits were taken."""
    if fit.options["distances"] is None:
        raise InputError("This needs a fit to split times: kernel='dirichlet', with `distances`.")
    return np.array(fit.options["distances"])


def patterns(fit: "GroupedFit") -> pd.DataFrame:
    """See `GroupedFit.patterns`."""
    distances, table, clusters = distances_of(fit), fit.components(), fit.clusters().to_numpy()
    finish = fit.measured.iloc[:, -1].groupby(clusters).mean()
    # A pattern of runners who all stopped early has only their pace to go by.
    reckoned = pd.Series(totals(fit.measured.to_numpy(), distances.tolist()))
    finish = finish.fillna(reckoned.groupby(clusters).mean()).to_numpy()
    shares = table[[f"mean[{name}]" for name in fit.measured]].to_numpy()
    hours = shares * finish[:, None] * SECONDS[fit.options["time_unit"]] / 3600
    names = [f"speed[{distance:g}]" for distance in distances]
    speeds = pd.DataFrame(np.diff(distances, prepend=0) / hours, table.index, names)
    found = pd.DataFrame({"size": table["size"], "share": table["weight"], "finish": finish})
    return found.join(speeds).rename_axis("pattern")


def clock(fit: "GroupedFit", time: float) -> str:
    """A time in the fit's unit, as h:mm:ss."""
    return clock_text(time * SECONDS[fit.options["time_unit"]])


def shown(fit: "GroupedFit") -> pd.DataFrame:
    """`patterns`, for the fit's display."""
    table = patterns(fit)
    return table.assign(finish=[clock(fit, time) for time in table["finish"]])


def _quantiles(fit: "GroupedFit", times: np.ndarray, codes: np.ndarray, prob: float) -> np.ndarray:
    """The median and the interval's ends, (3, row)."""
    if not (isinstance(prob, Real) and 0 < prob < 1):
        raise InputError(f"Option 'prob' must be a probability between 0 and 1, not {prob!r}.")
    draws, labels = fit._some, fit._sample[1]
    some = np.linspace(0, len(draws) - 1, min(_DRAWS, len(draws))).astype(int)
    forecaster = Forecaster(draws[some], fit._values(None), np.ascontiguousarray(labels.T[some]))
    levels = 0.5 + np.array([0, -0.5, 0.5]) * prob
    return forecaster.quantiles(np.column_stack([times, codes]), levels).T


def forecast(fit: "GroupedFit", rows: pd.DataFrame, after: Any, prob: float) -> pd.DataFrame:
    """See `GroupedFit.forecast`."""
    distances, names = distances_of(fit), fit.options["columns"]
    if after is not None and after not in names:
        raise unknown("split", after, names)
    wanted = names if after is None else names[: names.index(after) + 1]
    given = [name for name in wanted if name in rows]
    if not given:
        column(rows, names[0])
    times = np.full((len(rows), len(names)), np.nan)
    times[:, [names.index(name) for name in given]] = read_values(rows, fit.options, given)
    for row in rows.index[np.isnan(times).all(1)][:1].tolist():
        raise InputError(f"Row {row!r} has no split yet, so there is nothing to forecast from.")
    finish, lower, upper = _quantiles(fit, times, fit._codes(rows), prob)
    table = {"distance": distances[last_mats(times)], "finish": finish, "lower": lower}
    table |= {"upper": upper, "constant_pace": totals(times, distances.tolist())}
    return pd.DataFrame(table, rows.index)


def forecast_errors(fit: "GroupedFit", rows: pd.DataFrame, prob: float) -> pd.DataFrame:
    """See `GroupedFit.forecast_errors`."""
    distances, names = distances_of(fit), fit.options["columns"]
    times, codes, table = read_values(rows, fit.options), fit._codes(rows), {}
    for mat, name in enumerate(names[:-1]):
        if (timed := ~np.isnan(times[:, [mat, -1]]).any(1)).any():
            known = np.where(np.arange(len(names)) <= mat, times[timed], np.nan)
            finish, lower, upper = _quantiles(fit, known, codes[timed], prob)
            truth, steady = times[timed, -1], totals(known, distances.tolist())
            table[name] = {
                "runners": timed.sum(),
                "error": np.abs(finish - truth).mean(),
                "constant_pace_error": np.abs(steady - truth).mean(),
                "bias": np.median(finish - truth),
                "coverage": ((lower <= truth) & (truth <= upper)).mean(),
                "width": (upper - lower).mean(),
            }
    if not table:
        raise InputError(f"No row has both a split and a finish time in column {names[-1]!r}.")
    return pd.DataFrame.from_dict(table, orient="index").rename_axis("split")
