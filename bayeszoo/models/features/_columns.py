"""A table as it comes: each column's type and link, and its cells as the model's numbers."""

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.types import is_float_dtype, is_list_like

from bayeszoo.datasets import labels
from bayeszoo.datasets.columns import as_list, check_names, check_rows, check_varies, column
from bayeszoo.distributions.links import KINDS, Link
from bayeszoo.errors import InputError, unknown
from bayeszoo.models.features import _columns_cells as cells
from bayeszoo.models.features import _columns_guess as guess
from bayeszoo.models.features._graph import check_table
from bayeszoo.registry import Options

type Types = Mapping[str, str] | None
type Levels = Mapping[str, Sequence[Any]] | None
type Logs = Mapping[str, bool] | Sequence[str] | bool | None
type Limits = Mapping[str, float] | None

MAX_LEVELS = 250

_TAKEN_BY = {
    "levels": ("ordinal", "categorical"),
    "log": ("positive", "count"),
    "limits": ("positive",),
}


def _unit(values: np.ndarray) -> float:
    """The sd; or 1, since a fold of a column that seldom varies may be constant."""
    known = values[~np.isnan(values)]
    return (float(known.std()) if len(known) else 0.0) or 1.0


@dataclass(frozen=True)
class Columns:
    """The modelled columns, in order. `levels` has the labels of ordinal and categorical ones."""

    names: list[Hashable]
    links: list[Link]
    levels: dict[Hashable, list[Any]]

    @classmethod
    def of(cls, table: pd.DataFrame, options: Mapping[str, Any]) -> Self:
        """From the fitted table and the options that `resolve_columns` gave."""
        kinds, levels, logs, limits = (options.get(key) or {} for key in ("types", *_TAKEN_BY))
        names, links = as_list(options["columns"]), []
        for name in names:
            kind = kinds.get(name, "real")
            if name in levels:
                codes = cells.coded(table, name, levels[name])
                counts = np.bincount(codes[codes >= 0].astype(int), minlength=1)
                usual = int(counts.argmax()) if kind == "categorical" else 0
                links.append(Link(kind, levels=len(levels[name]), reference=usual))
            else:
                unit = _unit(cells.floats(table, name))
                links.append(Link(kind, unit, logs.get(name, False), limits.get(name, 0.0)))
        return cls(names, links, {name: list(levels[name]) for name in names if name in levels})

    def position(self, name: Hashable) -> int:
        """A column's place among the modelled ones."""
        if name not in self.names:
            raise unknown("modelled column", name, self.names)
        return self.names.index(name)

    def positions(self, names: Any) -> list[int]:
        """The places of one or several columns; of all, if `names` is None."""
        check_names(names := self.names if names is None else as_list(names))
        return [self.position(name) for name in names]

    def encode_one(self, rows: pd.DataFrame, name: Hashable) -> np.ndarray:
        """A column as floats: its numbers, or the codes of levels; NaN where a cell is missing."""
        if name in self.levels:
            return cells.coded(rows, name, self.levels[name])
        return cells.measured(rows, name, self.links[self.position(name)])

    def encode(self, rows: pd.DataFrame) -> np.ndarray:
        """(row, column): `encode_one` of each column."""
        return np.column_stack([self.encode_one(rows, name) for name in self.names])

    def widened(self, rows: pd.DataFrame) -> pd.DataFrame:
        """`rows` with floats in its real and positive columns, to take values of any kind."""
        table = rows.copy(deep=False)
        for name, link in zip(self.names, self.links, strict=True):
            if link.kind in ("real", "positive") and not is_float_dtype(rows[name].dtype):
                table[name] = cells.floats(rows, name)
        return table

    def decode(
        self, values: np.ndarray, rows: pd.DataFrame, where: np.ndarray | None = None
    ) -> pd.DataFrame:
        """A copy of `rows`, with the encoded `values` written in its own dtypes and labels.

        Only the cells under `where` are written; by default all that have a value.
        """
        where, table = ~np.isnan(values) if where is None else where, rows.copy()
        for i in np.flatnonzero(where.any(0)):
            name, new = self.names[i], values[where[:, i], i]
            if self.links[i].labelled:
                new = cells.spelt(rows[name], self.levels[name])[new.astype(int)]
            table[name] = cells.written(rows[name], where[:, i], new)
        return table

    def describe(self, values: np.ndarray) -> pd.DataFrame:
        """By column: its type, what else was chosen for it, and how many `values` it lacks."""
        details = []
        for name, link in zip(self.names, self.links, strict=True):
            notes = ["log scale"] * link.log + [f"0 means below {link.limit:g}"] * (link.limit > 0)
            if link.labelled:
                shown = [str(level) for level in self.levels[name]]
                shown = shown if len(shown) <= 7 else [*shown[:3], "...", shown[-1]]
                notes = [(" < " if link.kind == "ordinal" else ", ").join(shown)]
            details.append("; ".join(notes))
        table = {
            "type": [link.kind for link in self.links],
            "levels": pd.array([link.levels or None for link in self.links], "Int64"),
            "missing": np.isnan(values).sum(0),
            "detail": details,
        }
        return pd.DataFrame(table, pd.Index(self.names, name="column", tupleize_cols=False))


def _by_column(table: pd.DataFrame, options: Options, key: str) -> dict[Hashable, Any]:
    """An option that says something about some of the columns."""
    given = {} if options.get(key) is None else options[key]
    if not isinstance(given, Mapping | pd.Series):
        raise InputError(f"Option {key!r} must be a dict by column name, not {given!r}.")
    for name in (given := dict(given.items())):
        column(table, name)
    return given


def _levels(table: pd.DataFrame, name: Hashable, kind: str, declared: Any) -> list[Any]:
    if declared is None:
        levels, dtype = guess.found_levels(table, name), table[name].dtype
        has_order = getattr(dtype, "ordered", False) or all(map(cells.is_number, levels))
        if kind == "ordinal" and len(levels) > 2 and not has_order:
            raise InputError(
                f"Column {name!r} is ordinal, but its labels have no order; list them in `levels`, "
                "lowest first."
            )
    else:
        ordered = is_list_like(declared, allow_sets=False)
        levels = list(map(cells.plain, declared)) if ordered else []
        if guess.holds_numbers(table, name):  # a shell gives text
            with suppress(ValueError):
                levels = [cells.plain(float(v)) if isinstance(v, str) else v for v in levels]
        once = len(np.unique(labels.places(levels, levels))) == len(levels)
        if len(levels) < 2 or not once or any(map(pd.isna, declared)):
            raise InputError(
                f"Option 'levels' must list two labels or more for column {name!r}, each once, not "
                f"{declared!r}."
            )
    if len(levels) > MAX_LEVELS:
        raise InputError(
            f"Column {name!r} has {len(levels):,} levels, past the limit of {MAX_LEVELS}; merge "
            "the rare ones, or leave it out."
        )
    codes = cells.coded(table, name, levels)
    if len(used := np.unique(codes[codes >= 0])) == 1:
        raise InputError(
            f"Column {name!r} is constant ({levels[int(used[0])]!r}), so there is nothing to model."
        )
    check_varies(name, codes)
    return levels


def _numeric_link(table: pd.DataFrame, name: Hashable, kind: str, log: Any, limit: Any) -> Link:
    if log is not None and not isinstance(log, bool | np.bool_):
        raise InputError(f"Option 'log' must be True or False for column {name!r}, not {log!r}.")
    if limit is not None and not (cells.is_number(limit) and 0 < limit < np.inf):
        raise InputError(f"Option 'limits' must be above 0 for column {name!r}, not {limit!r}.")
    values = cells.floats(table, name)
    check_varies(name, values)
    known = values[~np.isnan(values)]
    if kind == "positive" and limit is None and known.min() >= 0:
        limit = guess.guess_limit(known)
    link = Link(kind, _unit(values), limit=float(limit or 0))
    known = cells.measured(table, name, link)[~np.isnan(values)]
    if not known.any():
        raise InputError(f"Column {name!r} has no value as large as its limit of {limit:g}.")
    return link._replace(
        log=kind != "real" and bool(guess.log_helps(link, known) if log is None else log)
    )


def _all_real(table: pd.DataFrame, names: list[Hashable], chosen: bool) -> None:
    for name in names:
        values = cells.floats(table, name)
        check_varies(name, values)
        if not chosen:
            remedy = "list the columns to model in `columns`"
            guess.refuse_numbering(name, values[~np.isnan(values)], remedy)


def resolve_columns(table: pd.DataFrame, options: Options) -> tuple[pd.DataFrame, Options]:
    """The checked table, and options that leave nothing about its columns to be guessed.

    The table keeps its dtypes, and the columns that are not modelled. If the model has no option
    `types`, every column is real.
    """
    check_rows(table)
    kinds = _by_column(table, options, "types")
    for kind in kinds.values():
        if not isinstance(kind, str) or kind not in (*KINDS, "ignore"):
            raise unknown("column type", kind, (*KINDS, "ignore"))
    names = list(table.columns) if options["columns"] is None else as_list(options["columns"])
    for name in names:
        column(table, name)
    check_names(names := [name for name in names if kinds.get(name) != "ignore"])
    check_table(len(table), len(names))  # and again once the categories' levels are known
    if "types" not in options:
        _all_real(table, names, chosen=options["columns"] is not None)
        return table, options | {"columns": names}

    log, other_logs = options.get("log"), None
    if isinstance(log, bool | np.bool_):
        log, other_logs = None, log
    elif not (log is None or isinstance(log, Mapping | pd.Series)):
        log, other_logs = dict.fromkeys(as_list(log), True), False
    given = {key: _by_column(table, options | {"log": log}, key) for key in _TAKEN_BY}
    chosen: dict[str, dict[Hashable, Any]] = {key: {} for key in ("types", *_TAKEN_BY)}
    for name in names:
        levels, log, limit = (given[key].get(name) for key in _TAKEN_BY)
        implied = "ordinal" if levels is not None else "positive" if limit is not None else None
        chosen["types"][name] = kind = kinds.get(name) or implied or guess.guess_kind(table, name)
        for key, takers in _TAKEN_BY.items():
            if kind not in takers and given[key].get(name) is not None and (key != "log" or log):
                raise InputError(
                    f"Option {key!r} is for {' and '.join(takers)} columns, but {name!r} is "
                    f"{kind}; change its type with `types`."
                )
        if kind in _TAKEN_BY["levels"]:
            chosen["levels"][name] = _levels(table, name, kind, levels)
            continue
        link = _numeric_link(table, name, kind, other_logs if log is None else log, limit)
        if kind != "real":
            chosen["log"][name] = link.log
        if link.limit:
            chosen["limits"][name] = link.limit
    return table, options | {"columns": names} | chosen
