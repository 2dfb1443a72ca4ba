"""A long table of visits, laid on each subject's grid of time."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from bayeszoo.datasets import clock, labels
from bayeszoo.datasets.columns import as_list, column, first_row, numbers
from bayeszoo.errors import InputError, check_positive
from bayeszoo.inference.kernels.layers.stack import Series

MOST_SLICES = 2_000_000

_MONTH = 365.25 / 12


def _in_steps(when: pd.Series, step: Any) -> np.ndarray:
    """Times since the earliest, as fractions of a `step`; that of dates is a number of days."""
    since = when - when.min()
    if when.dtype.kind not in "Mm" or isinstance(step, Real):
        check_positive("step", step)
        return (since / (pd.Timedelta(days=step) if when.dtype.kind in "Mm" else step)).to_numpy()
    try:
        length = pd.Timedelta(step)
    except ValueError:
        length = pd.Timedelta(0)
    if not length > pd.Timedelta(0):
        raise InputError(f"Option 'step' must be a number of days, or as in '6h', not {step!r}.")
    return (since / length).to_numpy()


def usual_step(when: pd.Series, subject: np.ndarray) -> float:
    """The step of which every wait is a whole number. The times are sorted within subjects."""
    waits = when.groupby(subject).diff()
    later, dated = when[waits.notna().to_numpy()], when.dtype.kind in "Mm"
    lengths = (waits / pd.Timedelta(days=1) if dated else waits).dropna().to_numpy(float)
    step, slack = np.quantile(lengths, 0.05, method="lower"), 0.02
    for months in (1, 3, 6, 12) if dated else ():
        if abs(step - months * _MONTH) < 2.5 and np.ptp(lengths % step):  # by the calendar
            step, slack = months * _MONTH, 0.1 / months**0.5
    jumps = np.maximum(np.rint(lengths / step), 1)
    if (stray := np.abs(lengths / step - jumps) > slack + 0.005 * jumps).any():
        raise InputError(
            f"The visits in column {when.name!r} are irregular: many are {step:g}"
            f"{' days' * dated} apart, but {first_row(stray, later)}. Give the option 'step', and "
            "each visit goes to the nearest step since its subject's first."
        )
    return float(f"{lengths.sum() / jumps.sum():.12g}")


def in_order(table: pd.DataFrame, options: Mapping[str, Any]) -> tuple[np.ndarray, pd.Index, Any]:
    """Each row's subject, the subjects' labels, and each row's time."""
    subject, names = np.zeros(len(table), np.int64), pd.Index([0], name="series")
    if options["subject"] is not None:
        subject, names = labels.identifiers(column(table, options["subject"]))
    if options["time"] is None:
        return subject, names, pd.Series(subject, table.index).groupby(subject).cumcount()
    when = clock.times(table, options["time"])
    if getattr(when.dtype, "tz", None) and when.dt.time.nunique() == 1:
        when = when.dt.tz_localize(None)  # a day is a day, also when the clocks change
    if (twice := pd.MultiIndex.from_arrays([subject, when]).duplicated()).any():
        whose = "subject's" if options["subject"] else "series' (see the option 'subject')"
        raise InputError(
            f"Column {when.name!r} must hold each of a {whose} times once, but "
            f"{first_row(twice, table[when.name])} again."
        )
    return subject, names, when


class Visits(NamedTuple):
    """The rows by subject and time.

    Attributes
    ----------
    cells
        (visit, column), as `HiddenLayers` has them.
    rows
        Each visit's position in the table.
    periods
        Each visit's step since the table's earliest time.
    """

    cells: np.ndarray
    sizes: np.ndarray
    slices: np.ndarray
    follows: np.ndarray
    subject: np.ndarray
    subjects: pd.Index
    rows: np.ndarray
    periods: np.ndarray

    @classmethod
    def of(cls, table: pd.DataFrame, options: Mapping[str, Any], ahead: int = 0) -> Self:
        """Under resolved options, with so many empty slices `ahead` of each subject's last."""
        subject, names, when = in_order(table, options)
        steps = _in_steps(when, options["step"])
        rows = np.lexsort((steps, subject))
        subject, steps = subject[rows], steps[rows]
        firsts = np.flatnonzero(np.diff(subject, prepend=-1))
        own = np.floor(steps - steps[firsts][subject] + 0.5)
        lengths = np.maximum.reduceat(own, firsts) + 1 + ahead
        if lengths.sum() > MOST_SLICES:
            raise InputError(
                f"The visits span {lengths.sum():,.0f} steps, and the limit is {MOST_SLICES:,}; "
                "take a longer 'step'."
            )
        starts = (lengths.cumsum() - lengths).astype(np.int64)
        follows = np.ones(int(lengths.sum()), np.int8)
        follows[starts] = 0
        levels = options["levels"]
        cells = [numbers(table, name) for name in normal_columns(options)]
        cells += [_codes(table, name, known) for name, known in levels.items()]
        sizes = np.array([len(known) for known in levels.values()], np.int64)
        slices, periods = starts[subject] + own, np.floor(steps[firsts] + 0.5)[subject] + own
        layout = slices.astype(np.int64), follows, subject, names, rows, periods.astype(np.int64)
        return cls(np.column_stack(cells)[rows], sizes, *layout)

    def series(self, hidden: int | None = None) -> Series:
        """For the kernels, without the column in place `hidden`."""
        shown = np.arange(self.cells.shape[1]) != hidden
        return Series.of(np.where(shown, self.cells, np.nan), self.sizes, self.slices, self.follows)

    def by_row(self, values: np.ndarray) -> np.ndarray:
        """Values by visit along their first axis, in the order of the table's rows."""
        return values[self.rows.argsort()]


def normal_columns(options: Mapping[str, Any]) -> list[Any]:
    """The modelled columns that are not categorical."""
    return [name for name in as_list(options["columns"]) if name not in options["levels"]]


def _codes(table: pd.DataFrame, name: Any, known: list[Any]) -> np.ndarray:
    cells = column(table, name)
    rows, found = labels.distinct(cells)
    codes = np.append(labels.places(found, known), -1)[rows]
    if (strange := (codes < 0) & ~labels.gaps(cells)).any():
        raise InputError(
            f"Column {name!r} has the levels {known}, but {first_row(strange, cells)}."
        )
    return np.where(codes < 0, np.nan, codes)
