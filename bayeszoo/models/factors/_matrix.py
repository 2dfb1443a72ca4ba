"""The matrix that a factor model is fitted to."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from bayeszoo.datasets import labels, years
from bayeszoo.datasets.columns import (
    all_numbers,
    as_table,
    check_rows,
    column,
    label_columns,
    named_columns,
)
from bayeszoo.datasets.matrices import Layout, labelled, pivoted, read_matrix
from bayeszoo.errors import InputError, notify, some
from bayeszoo.models.factors import _checks
from bayeszoo.registry import Options


def resolve_matrix(table: pd.DataFrame, options: Options) -> tuple[pd.DataFrame, Options]:
    """Counts as a wide table of floats, NaN where hidden, with any exposure and group last."""
    return _resolve(table, options, counts=True)


def resolve_values(table: pd.DataFrame, options: Options) -> tuple[pd.DataFrame, Options]:
    """As `resolve_matrix`, for cells that may be any real numbers."""
    return _resolve(table, options, counts=False)


def _resolve(table: pd.DataFrame, options: Options, counts: bool) -> tuple[pd.DataFrame, Options]:
    check_rows(table)
    if "time" in options and options["time"] is None and table.index.nlevels == 2:
        options = options | {"time": table.index.names[1]}
    layout = Layout.of(options)
    cells, beside = read_matrix(table, layout, additive=counts)
    check_rows(cells)
    if counts:
        _checks.check_counts(cells)
    beside = _checks.checked_beside(beside, layout)
    if layout.time is not None:
        grid = years.grid(cells.index, cells.shape[1])
        cells = cells.reindex(grid)
        beside = beside.reindex(grid).groupby(level=0).ffill().groupby(level=0).bfill()
        _checks.check_years(cells)
    _checks.check_content(cells, panel=layout.time is not None, counts=counts)
    return _joined(cells, beside), options


def _joined(cells: pd.DataFrame, beside: pd.DataFrame) -> pd.DataFrame:
    if beside.columns.empty:
        return cells
    for name in beside.columns.intersection(cells.columns):
        raise InputError(f"{name!r} is both an item and a column of the table; rename the column.")
    return pd.concat([cells, beside], axis=1).rename_axis(columns=cells.columns.name)


@dataclass(frozen=True, eq=False)
class Matrix:
    """A resolved table as arrays and labels."""

    values: np.ndarray  # (row, column), NaN where hidden
    rows: pd.Index
    columns: pd.Index
    exposure: np.ndarray  # (row,)
    group: np.ndarray | None  # (row,) places in `groups`; -1, -2, ... for new rows' unseen ones
    groups: pd.Index | None
    layout: Layout
    beside: pd.DataFrame  # the exposure and group columns, as the table has them

    @classmethod
    def of(cls, data: pd.DataFrame, options: Mapping[str, Any]) -> Self:
        """From what `resolve_matrix` or `resolve_values` gave."""
        layout = Layout.of(options)
        cells, beside = data.drop(columns=layout.beside), data[layout.beside]
        exposure, group = layout.exposure, layout.group
        groups = None if group is None else labels.levels(beside, group)
        return cls(
            np.array(cells.to_numpy(float), order="C"),
            data.index,
            pd.Index(cells.columns.tolist(), name=cells.columns.name),
            np.ones(len(data)) if exposure is None else np.array(beside[exposure], float),
            None if groups is None else labels.codes(beside, group, groups),
            None if groups is None else pd.Index(groups, name=group),
            layout,
            beside,
        )

    @property
    def mean(self) -> float:
        """The mean of the known cells, for a unit of exposure."""
        return float(np.nansum(self.values) / (self.exposure @ ~np.isnan(self.values)).sum())

    def table(self, values: np.ndarray) -> pd.DataFrame:
        """A table in the resolved form, with these cells."""
        cells = pd.DataFrame(np.asarray(values, float), self.rows, self.columns)
        return _joined(cells, self.beside)

    def like(self, new_rows: Any) -> Self:
        """New rows, in any form that a fit takes, on these columns and groups.

        A wide table's rows keep their order, and no years are added to a panel's.
        """
        layout, table = self.layout, self._as_table(new_rows)
        counts = _checks.are_counts(self.values)
        # Wide rows may have a column for the word 'word', but then the fit has one too.
        if layout.is_long(table) and layout.item in table and not self._are_wide(table):
            cells, beside = pivoted(table, layout, additive=counts)
            cells = self._on_columns(cells, absent=0.0)
        else:
            has_row = layout.row in table and layout.row not in self.columns
            table = labelled(table, layout._replace(row=layout.row if has_row else None))
            beside = pd.DataFrame({n: column(table, n) for n in layout.beside}, table.index)
            cells = self._on_columns(table.drop(columns=layout.beside), absent=np.nan)
        if counts:
            _checks.check_counts(cells)
        new = self.of(_joined(cells, _checks.checked_beside(beside, layout)), layout._asdict())
        if self.groups is None:
            return new
        places = labels.places(np.asarray(new.groups).tolist(), self.groups.tolist())
        places = np.where(places < 0, -np.cumsum(places < 0), places)
        return replace(new, group=places[new.group], groups=self.groups)

    def _are_wide(self, table: pd.DataFrame) -> bool:
        return bool(self.columns.isin(table.columns).all())

    def _as_table(self, rows: Any) -> pd.DataFrame:
        """A Series or a vector is one row; an array's columns are the fitted ones, in order."""
        if isinstance(rows, pd.Series) and rows.index.nlevels == 1:
            rows = pd.DataFrame([rows.to_dict()], [0 if rows.name is None else rows.name])
        options = self.layout._asdict()
        table = as_table(rows, named_columns(options), label_columns(options))
        if not len(table):
            raise InputError("There are no new rows.")
        if isinstance(rows, pd.DataFrame) or not isinstance(table.columns, pd.RangeIndex):
            return table
        table = table.T if table.shape[1] == 1 else table
        names = [*self.columns, *self.layout.beside]
        if table.shape[1] != len(names):
            raise InputError(
                f"The new rows need the {len(names):,} columns {some(names)}, but have "
                f"{table.shape[1]:,}."
            )
        return table.set_axis(names, axis=1)

    def _on_columns(self, table: pd.DataFrame, absent: float) -> pd.DataFrame:
        at = pd.Index([*map(labels.spelling, self.columns)]).get_indexer(
            [*map(labels.spelling, table.columns)]
        )
        found = at >= 0
        if not found.any():
            raise InputError(
                f"The new rows have none of the fitted columns, {some(self.columns)}; they have "
                f"{some(table.columns)}."
            )
        if not found.all() and self.layout.columns is None:
            notify(
                f"These columns were not fitted, and are left out: {some(table.columns[~found])}."
            )
        if np.isnan(absent) and len(lacking := self.columns.delete(at[found])):
            notify(f"The new rows lack these columns, which are taken as hidden: {some(lacking)}.")
        values = np.full((len(table), len(self.columns)), absent)
        values[:, at[found]] = all_numbers(table.loc[:, found])
        return pd.DataFrame(values, table.index, self.columns)
