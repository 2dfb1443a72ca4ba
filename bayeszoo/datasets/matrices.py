"""A labelled matrix, from a wide table or a long one."""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from bayeszoo.datasets import guesses
from bayeszoo.datasets.columns import (
    all_numbers,
    as_list,
    check_names,
    check_size,
    column,
    first_row,
    numbers,
)
from bayeszoo.datasets.labels import distinct, identifiers, spelling
from bayeszoo.datasets.years import whole_years
from bayeszoo.errors import InputError, notify, unknown


class Layout(NamedTuple):
    """The options that say where a table keeps its matrix."""

    row: Any = None
    item: Any = None
    outcome: Any = None
    columns: Any = None
    exposure: Any = None
    group: Any = None
    time: Any = None

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        """Those among a model's options."""
        roles: dict[Hashable, str] = {}
        for key in cls._fields:
            if key == "columns" or (name := options.get(key)) is None:
                continue
            if pd.api.types.is_list_like(name):
                raise InputError(f"Option {key!r} must name one column, not {name!r}.")
            if (other := roles.setdefault(name, key)) != key:
                raise InputError(f"Column {name!r} cannot be both {other!r} and {key!r}.")
        return cls(*map(options.get, cls._fields))

    @property
    def keys(self) -> list[Hashable]:
        """The columns that label a row."""
        return [*as_list(self.row), *as_list(self.time)]

    @property
    def beside(self) -> list[Hashable]:
        """The columns that describe a row, and are not among its cells."""
        return [*as_list(self.exposure), *as_list(self.group)]

    def is_long(self, table: pd.DataFrame) -> bool:
        """Whether a table is to be pivoted. One that was has `item` as its header's name."""
        named = self.item is not None or self.outcome is not None
        return named and (self.item is None or table.columns.name != self.item)


def read_matrix(
    table: pd.DataFrame, layout: Layout, *, additive: bool
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A table's cells as floats, labelled on both sides; and the columns beside them."""
    unnamed = layout.columns is None and layout.item is None
    if layout.is_long(table):
        cells, beside = pivoted(table, layout, additive=additive)
    else:
        if unnamed:
            guesses.refuse_long(table, [*layout.beside, *as_list(layout.time)])
        table = labelled(table, layout)
        beside = pd.DataFrame({name: column(table, name) for name in layout.beside}, table.index)
        cells = table.drop(columns=layout.beside)
        if unnamed:
            guesses.refuse_words(cells)
    if layout.columns is not None:
        check_names(names := as_list(layout.columns))
        for name in [name for name in names if name not in cells.columns]:
            if name in (*layout.keys, *layout.beside):
                raise InputError(f"Column {name!r} has a role, so cannot be among the 'columns'.")
            raise unknown("column", name, cells.columns)
        cells = cells[names]
    cells = pd.DataFrame(all_numbers(cells), cells.index, cells.columns, copy=False)
    if cells.size:
        if unnamed:
            guesses.refuse_labels_as_cells(cells)
        guesses.refuse_totals(cells)
    return cells, beside


def pivoted(
    table: pd.DataFrame, layout: Layout, *, additive: bool
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A long table's matrix, in which an absent pair is 0; and the columns beside it.

    The values of a repeated pair are summed if they are `additive`, and so may not be negative.
    """
    if absent := [key for key in ("row", "item", "outcome") if getattr(layout, key) is None]:
        raise InputError(
            f"A long table needs the options 'row', 'item' and 'outcome', but {absent[0]!r} is "
            "not given; a wide one needs none of them."
        )
    table = _out_of_index(table, [*layout.keys, layout.item])
    rows, index = _rows(table, layout)
    items, header = identifiers(column(table, layout.item))
    check_size(len(index), len(header))
    values = numbers(table, layout.outcome)
    if additive and (negative := values < 0).any():
        found = first_row(negative, table[layout.outcome])
        raise InputError(f"Column {layout.outcome!r} cannot be negative, but {found}.")
    cells = rows * len(header) + items
    _report_repeats(table, layout, cells, additive)
    matrix = np.bincount(cells, values, len(index) * len(header)).reshape(len(index), -1)
    beside = {name: _one_a_row(column(table, name), rows, index) for name in layout.beside}
    return pd.DataFrame(matrix, index, header), pd.DataFrame(beside, index)


def _out_of_index(table: pd.DataFrame, names: list[Hashable]) -> pd.DataFrame:
    levels = [name for name in names if name in table.index.names and name not in table.columns]
    return table.reset_index(levels) if levels else table


def _rows(table: pd.DataFrame, layout: Layout) -> tuple[np.ndarray, pd.Index]:
    rows, index = identifiers(column(table, layout.row))
    if layout.time is None:
        return rows, index
    times, years = pd.factorize(whole_years(table, layout.time), sort=True)
    rows, pairs = pd.factorize(rows * len(years) + times, sort=True)
    return rows, pd.MultiIndex([index, years], np.divmod(pairs, len(years)), names=layout.keys)


def _report_repeats(table: pd.DataFrame, layout: Layout, cells: np.ndarray, summed: bool) -> None:
    repeated = pd.Index(cells).duplicated()
    if not repeated.any():
        return
    lines = table[cells == cells[np.argmax(repeated)]]
    keys = [*layout.keys, layout.item]
    (pair,) = lines[keys].head(1).itertuples(index=False, name=None)
    others = lines.drop(columns=[*keys, layout.outcome]).astype(str)
    apart = [f" (its lines differ in {name!r})" for name in others.columns[others.nunique() > 1]]
    found = (
        f"{repeated.sum():,} of the table's lines repeat an earlier line's labels, such as "
        f"{pair}{''.join(apart[:1])}"
    )
    if not summed:
        raise InputError(f"{found}; keep one value for each.")
    notify(f"{found}; their values are summed.")


def _one_a_row(cells: pd.Series, rows: np.ndarray, index: pd.Index) -> Any:
    """A long table's column that describes rows: the value that each row's lines share."""
    by_row = pd.Series(distinct(cells)[0]).mask(lambda places: places < 0).groupby(rows)
    if (varies := by_row.nunique() > 1).any():
        (label,) = index[[varies.argmax()]].tolist()
        raise InputError(
            f"Column {cells.name!r} must have one value a row, but has several for {label!r}."
        )
    return cells.groupby(rows).first().array


def labelled(table: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    """A wide table with its rows' labels as the index, and their years as a second level."""
    check_size(*table.shape)
    if table.columns.nlevels > 1:
        raise InputError("The table's header has several levels; keep one, with `droplevel`.")
    _refuse_twins(table.columns, "columns")
    # A word that is counted may well be 'document' or 'year', but then it is not the index's name.
    row, time = (None if name in table.index.names else name for name in (layout.row, layout.time))
    if layout.row is None:
        row = guesses.row_labels(table, layout.columns, [*layout.beside, *as_list(time)])
        aside = row is not None and layout.columns is not None and layout.time is None
        if aside and (table[row].hasnans or not table[row].is_unique):
            row = None  # not labels after all, and the user has left it out
    if time is not None:
        years = pd.Index(whole_years(table, time), name=time)
        table = table.drop(columns=time).set_index(years, append=True)
    if row is not None:
        places, labels = identifiers(column(table, row))
        table = table.drop(columns=row).set_index(labels[places], append=True)
    wanted = layout.row if row is None else row
    if layout.time is not None:
        table = table.set_axis(_panel_index(table.index, wanted, layout.time))
    elif row is not None:
        table = table.set_axis(table.index.get_level_values(-1))
    _refuse_twins(table.index, "rows")
    return table


def _panel_index(index: pd.Index, row: Hashable, time: Hashable) -> pd.MultiIndex:
    others = [i for i, name in enumerate(index.names) if name != time and row in (None, name)]
    if len(others) != 1:
        raise InputError(f"Option 'row' must name the column that says whose {time!r} each row is.")
    series = index.get_level_values(others[0])
    places, labels = identifiers(series.to_series(name=series.name).reset_index(drop=True))
    years = whole_years(pd.DataFrame({time: index.get_level_values(time)}), time)
    return pd.MultiIndex.from_arrays([labels[places], years], names=[series.name, time])


def _refuse_twins(labels: pd.Index, kind: str) -> None:
    if labels.nlevels == 1 and labels.hasnans:
        raise InputError(f"One of the table's {kind} has no label.")
    spelt = labels if labels.dtype.kind in "iuf" else pd.Index([*map(spelling, labels)])
    if (twice := spelt.duplicated()).any():
        (label,) = labels[[np.argmax(twice)]].tolist()
        hint = "; add them up or relabel them, or give 'row', 'item' and 'outcome' if it is long"
        hint += ", or 'time' if it has years" if kind == "rows" else ""
        raise InputError(f"The table has two {kind} labelled {label!r}{hint}.")
