"""A plant's log: its checks, and its transitions."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from bayeszoo.datasets.clock import counted, times
from bayeszoo.datasets.columns import column, complete_numbers, first_row, numbers, refuse_gaps
from bayeszoo.datasets.labels import identifiers
from bayeszoo.errors import InputError

_JITTER = 0.05  # of a step
_MONTH = 365.25 / 12 * 86_400  # seconds


def names(options: Mapping[str, Any]) -> list[str]:
    """Of the state's axes and then the input, as they bear on the output at t + 1."""

    def back(name: Any, steps: int) -> str:
        return f"{name}(t-{steps})" if steps else f"{name}(t)"

    y, u, delay = options["outcome"], options["action"], options["delay"]
    outputs = [back(y, k) for k in range(options["lags"])]
    earlier = [back(u, delay + k) for k in range(options["action_lags"])]
    return [*outputs, *earlier, back(u, delay - 1)]


def _episodes(table: pd.DataFrame, options: Mapping[str, Any]) -> np.ndarray:
    name = options["episode"]
    return np.zeros(len(table), int) if name is None else identifiers(column(table, name))[0]


def _counts(episode: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How many rows of its episode come before each row, and after it."""
    groups = pd.Series(episode).groupby(episode)
    return groups.cumcount().to_numpy(), groups.cumcount(ascending=False).to_numpy()


class Transitions(NamedTuple):
    """Each output that is modelled, with the state and the input before it."""

    points: np.ndarray  # (axis, transition): outputs and earlier inputs, latest first; the input
    outputs: np.ndarray
    rows: np.ndarray  # the outputs' positions in the log

    @classmethod
    def of(cls, table: pd.DataFrame, options: Mapping[str, Any]) -> Self:
        """Of a log that is `in_order`."""
        y, u = (table[options[key]].to_numpy(float) for key in ("outcome", "action"))
        rows = np.flatnonzero(_counts(_episodes(table, options))[0] >= options["lead"])
        acting = rows - options["delay"]
        outputs = [y[rows - 1 - k] for k in range(options["lags"])]
        earlier = [u[acting - 1 - k] for k in range(options["action_lags"])]
        return cls(np.array([*outputs, *earlier, u[acting]]), y[rows], rows)

    @property
    def edges(self) -> np.ndarray:
        """Each episode's first transition, and the end of the last."""
        return np.append(np.flatnonzero(np.diff(self.rows, prepend=-2) != 1), len(self.rows))

    def take(self, which: slice) -> "Transitions":
        """Some of them."""
        return Transitions(self.points[:, which], self.outputs[which], self.rows[which])

    def then(self, later: "Transitions") -> "Transitions":
        """These and the `later` ones, whose rows are counted apart."""
        moved = later._replace(rows=later.rows + self.rows[-1] + 1)
        return Transitions(*(np.concatenate(both, -1) for both in zip(self, moved, strict=True)))


def _elapsed(cells: pd.Series) -> np.ndarray:
    if cells.dtype.kind == "M":
        months, unit = counted(cells, weekdays=False)
        if unit == "month":  # which differ in length by more than the jitter
            return (months - months.min()) * _MONTH
    since = cells - cells.min()
    return (since.dt.total_seconds() if since.dtype.kind == "m" else since).to_numpy(float)


def _spacings(table: pd.DataFrame, options: Mapping[str, Any]) -> np.ndarray:
    """Each row's time since the one before it; NaN for an episode's first."""
    spacing = np.diff(_elapsed(table[options["time"]]), prepend=np.nan)
    return np.where(np.diff(_episodes(table, options), prepend=-1) == 0, spacing, np.nan)


def _check_even(table: pd.DataFrame, options: Mapping[str, Any], like: pd.DataFrame) -> None:
    name, spacing = options["time"], _spacings(table, options)
    if (twice := spacing == 0).any():
        raise InputError(
            f"Column {name!r} must hold each time once in an episode, but "
            f"{first_row(twice, table[name])} again; name a column of separate runs as 'episode'."
        )
    usual = np.nanquantile(_spacings(like, options), 0.5, method="lower")
    if (uneven := abs(spacing / usual - 1) > _JITTER).any():
        raise InputError(
            f"Column {name!r} must be evenly spaced, but {first_row(uneven, table[name])}, "
            f"{spacing[uneven][0] / usual:.3g} of the fitted log's steps after the time before; "
            "resample the log, or start a new 'episode' at each gap."
        )


def in_order(
    data: pd.DataFrame,
    options: Mapping[str, Any],
    fitted: pd.DataFrame | None = None,
    outcomes: bool = True,
) -> pd.DataFrame:
    """The model's columns, checked, by episode and time. The step is that of the `fitted` log.

    Without `outcomes`, each episode's last output may be missing.
    """
    y, u, time, name = (options[key] for key in ("outcome", "action", "time", "episode"))
    found = {
        key: read(data, key) for key, read in ((name, column), (time, times)) if key is not None
    }
    found |= {y: (complete_numbers if outcomes else numbers)(data, y), u: numbers(data, u)}
    table = pd.DataFrame({key: getattr(v, "array", v) for key, v in found.items()}, data.index)
    episode = _episodes(table, options)
    clock = np.arange(len(table)) if time is None else _elapsed(table[time])
    start = pd.Series(clock).groupby(episode).transform("min").to_numpy()
    order = np.lexsort((clock, episode, start))
    table, (before, after) = table.iloc[order], _counts(episode[order])
    if (short := before + after < options["lead"]).any():
        where = "" if name is None else f" in the episode where {first_row(short, table[name])}"
        raise InputError(
            f"A transition takes {options['lead'] + 1} rows in succession, but the log has only "
            f"{(before + after)[short][0] + 1}{where}."
        )
    if time is not None:
        _check_even(table, options, table if fitted is None else fitted)
    # The last inputs of an episode act on nothing that was logged.
    refuse_gaps(table[u].isna().to_numpy() & (after >= options["delay"]), table[u])
    refuse_gaps(table[y].isna().to_numpy() & (after > 0), table[y])
    return table
