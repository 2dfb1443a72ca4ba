"""The matrix that a factor model is fitted to."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from bayeszoo.datasets import labels
from bayeszoo.datasets.columns import as_list, as_table, named_columns
from bayeszoo.registry import Options

KEYS = ("row", "item", "outcome", "columns", "exposure", "group", "time")


def _wide(table: pd.DataFrame, options: Mapping[str, Any]) -> pd.DataFrame:
    row, item, outcome, columns, exposure, group, time = map(options.get, KEYS)
    beside = [*as_list(exposure), *as_list(group)]
    keys = [*as_list(row), *as_list(time)]
    if item is not None and item in table and table.columns.name != item:
        wide = table.set_index([*keys, item])[outcome].unstack(fill_value=0)
        table = wide.join(table.groupby(keys)[beside].first()).rename_axis(columns=item)
    elif keys and all(key in table for key in keys):
        table = table.set_index(keys)
    names = as_list(columns) or [name for name in table.columns if name not in beside]
    wide = table[names].astype(float)
    for name in beside:
        wide = pd.concat([wide, table[name]], axis=1).rename_axis(columns=table.columns.name)
    if time is not None:
        series, years = wide.index.unique(0).sort_values(), wide.index.unique(1)
        grid = [series, range(years.min(), years.max() + 1)]
        wide = wide.reindex(pd.MultiIndex.from_product(grid, names=wide.index.names))
    return wide


def resolve_matrix(table: pd.DataFrame, options: Options) -> tuple[pd.DataFrame, Options]:
    """Counts as a wide table of floats, NaN where hidden, with any exposure and group last."""
    return _wide(table, options), options


def resolve_values(table: pd.DataFrame, options: Options) -> tuple[pd.DataFrame, Options]:
    """As `resolve_matrix`, for cells that may be any real numbers."""
    return _wide(table, options), options


@dataclass(frozen=True, eq=False)
class Matrix:
    """A resolved table as arrays and labels."""

    values: np.ndarray  # (row, column), NaN where hidden
    rows: pd.Index
    columns: pd.Index
    exposure: np.ndarray  # (row,)
    group: np.ndarray | None  # (row,) places in `groups`; -1 for a new row's unseen group
    groups: pd.Index | None
    options: Mapping[str, Any]
    beside: pd.DataFrame  # the exposure and group columns, as the table has them

    @classmethod
    def of(cls, data: pd.DataFrame, options: Mapping[str, Any]) -> Self:
        """From what `resolve_matrix` or `resolve_values` gave."""
        options = {key: options.get(key) for key in KEYS}
        exposure, group = options["exposure"], options["group"]
        beside = data[[*as_list(exposure), *as_list(group)]]
        cells = data.drop(columns=beside.columns)
        groups = None if group is None else labels.levels(data, group)
        return cls(
            np.array(cells.to_numpy(float), order="C"),
            data.index,
            pd.Index(cells.columns.tolist(), name=cells.columns.name),
            np.ones(len(data)) if exposure is None else np.array(data[exposure], float),
            None if groups is None else labels.codes(data, group, groups),
            None if groups is None else pd.Index(groups, name=group),
            options,
            beside,
        )

    @property
    def mean(self) -> float:
        """The mean of the known cells, for a unit of exposure."""
        return float(np.nansum(self.values) / (self.exposure @ ~np.isnan(self.values)).sum())

    def like(self, new_rows: Any) -> Self:
        """New rows, in any form that a fit takes, on these columns and groups."""
        table = as_table(new_rows, named_columns(self.options))
        new = self.of(_wide(table, self.options), self.options)
        values = pd.DataFrame(new.values, columns=new.columns).reindex(
            columns=self.columns, fill_value=0.0
        )
        new = replace(new, values=np.array(values, order="C"), columns=self.columns)
        if self.groups is None:
            return new
        group = labels.codes(new.beside, self.options["group"], self.groups.tolist())
        return replace(new, group=group, groups=self.groups)

    def table(self, values: np.ndarray) -> pd.DataFrame:
        """A table in the resolved form, with these cells."""
        cells = pd.DataFrame(np.asarray(values, float), self.rows, self.columns)
        if self.beside.columns.empty:
            return cells
        return pd.concat([cells, self.beside], axis=1).rename_axis(columns=self.columns.name)
