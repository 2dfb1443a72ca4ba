"""What the table models are fitted to: rows or cells of labels, and their distinct patterns."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from bayeszoo.datasets.columns import as_list, as_table, check_names, column
from bayeszoo.datasets.labels import spelling
from bayeszoo.errors import InputError, notify, some, unknown
from bayeszoo.models._tally import row_keys
from bayeszoo.models.tables._counts import (
    counts,
    refuse_crosstab,
    refuse_forgotten_counts,
    refuse_shares,
    refuse_totals,
)
from bayeszoo.models.tables._genotypes import (
    alleles,
    as_genotypes,
    genotype_places,
    holds_genotypes,
)
from bayeszoo.models.tables._levels import as_labels, categories, coded, declared, label_places
from bayeszoo.registry import Options

type Levels = Mapping[str, Sequence[Any]] | None

MOST_ENTRIES = 50_000_000
"""Distinct patterns times items."""

TALLIED = "tallied"
"""In a table's `attrs`: its counts are of the user's rows, so none of them can be a total."""


def declared_levels(levels: Any, names: list[Hashable]) -> dict[Hashable, list[Any]]:
    """The option `levels`, checked."""
    if not isinstance(levels, Mapping | None):
        raise InputError(f"Option 'levels' must map columns to lists of labels, not {levels!r}.")
    items = set(names)
    for name in levels or ():
        if name not in items:
            raise unknown("modelled column", name, names)
    return {name: declared(name, labels) for name, labels in (levels or {}).items()}


def item_names(table: pd.DataFrame, options: Options) -> list[Hashable]:
    """The option `columns`, or its default."""
    weights = options.get("weights")
    if options.get("columns") is not None:
        check_names(names := as_list(options["columns"]))
        if weights is not None and weights in names:
            raise InputError(f"Column {weights!r} cannot be both in 'columns' and the 'weights'.")
        return names
    names = [name for name in table.columns if weights is None or name != weights]
    if names and len(table) and weights is None and not options.get("levels"):
        refuse_crosstab(table)
    if options.get("genotypes"):
        loci = {name: holds_genotypes(column(table, name)) for name in names}
        if any(loci.values()) and (others := [name for name in names if not loci[name]]):
            notify(f"Columns that hold no genotypes are left out: {some(others)}.")
            names = [name for name in names if loci[name]]
    if not names:
        raise InputError("The data have no columns of labels; if the index holds them, reset it.")
    return names


def _frame(columns: Mapping[Hashable, Any], index: pd.Index) -> pd.DataFrame:
    names = pd.Index(list(columns), tupleize_cols=False)
    by_place = dict(enumerate(columns.values()))
    return pd.DataFrame(by_place, index, copy=False).set_axis(names, axis=1)


def resolve_table(table: pd.DataFrame, options: Options) -> tuple[pd.DataFrame, Options]:
    """The items as Categoricals, with any counts after them; and options that name the items."""
    if not len(table):
        raise InputError("The data have no rows.")
    weights = options.get("weights")
    repeats = counts(table, weights)
    names = item_names(table, options)
    levels = declared_levels(options.get("levels"), names)
    if weights is None:
        refuse_forgotten_counts(table, levels)
    individuals, items = max(int(repeats.sum()), len(table)), {}
    alone = len(names) == 1 or bool(table.attrs.get(TALLIED))  # then no column labels the cells
    for name in names:
        cells, known = column(table, name), levels.get(name)
        if options.get("genotypes"):
            items[name] = as_genotypes(cells, known)
        else:
            items[name] = as_labels(cells, known, individuals, alone)
    if not any((item.codes[repeats > 0] >= 0).any() for item in items.values()):
        raise InputError(f"Every value is missing in the columns {some(names)}.")
    if empty := [name for name, item in items.items() if not len(item.categories)]:
        notify(f"Columns with no values and no declared levels are left out: {some(empty)}.")
        items = {name: item for name, item in items.items() if len(item.categories)}
    if weights is not None and not table.attrs.get(TALLIED):
        refuse_shares(items, repeats, levels)
        refuse_totals(items, pd.Series(repeats, table.index), levels)
    resolved = _frame(items if weights is None else items | {weights: repeats}, table.index)
    return resolved, options | {"columns": list(items)} | ({"levels": levels} if levels else {})


def _ranks(items: Sequence[np.ndarray] | np.ndarray) -> np.ndarray:
    """Each row's place among the sorted distinct rows, from each item's codes."""
    return pd.factorize(row_keys(items), sort=True)[0]


@dataclass(frozen=True, eq=False)
class Patterns:
    """A table as its distinct rows, sorted, so that rows and cells give the same graph."""

    codes: np.ndarray  # (pattern, item): places among the outcomes, -1 where missing
    counts: np.ndarray  # (pattern,), all positive
    place: np.ndarray  # (row,): its pattern; -1 for a cell of count 0 whose pattern no one has
    repeats: np.ndarray  # (row,): its count
    items: pd.Index
    dtypes: list[pd.CategoricalDtype]
    paired: bool  # whether outcomes are genotypes, and levels their alleles

    @classmethod
    def of(cls, data: pd.DataFrame, options: Mapping[str, Any]) -> Self:
        """The patterns of a table that `resolve_table` gave."""
        weights = options.get("weights")
        repeats = counts(data, weights)
        table = data if weights is None else data.drop(columns=weights)
        items: list[Any] = [cells.array for _, cells in table.items()]
        if not all(isinstance(item, pd.Categorical) for item in items):
            raise InputError("A table model's builder takes resolved data; use `bayeszoo.build`.")
        ranks = _ranks([item.codes for item in items])
        totals = np.bincount(ranks, repeats).astype(np.int64)
        held, example = totals > 0, np.empty(len(totals), np.intp)
        if (found := int(held.sum())) * len(items) > MOST_ENTRIES:
            raise InputError(
                f"The table has {found:,} different rows of {len(items):,} items, more than "
                f"{MOST_ENTRIES:,} entries; fit a sample of the rows, or fewer columns."
            )
        example[ranks] = np.arange(len(ranks))
        example = example[held]
        codes = np.array([item.codes[example] for item in items]).T.astype(np.int32, order="C")
        place = np.where(held, np.cumsum(held) - 1, -1)[ranks]
        dtypes, paired = [item.dtype for item in items], bool(options.get("genotypes"))
        return cls(codes, totals[held], place, repeats, table.columns, dtypes, paired)

    @cached_property
    def outcomes(self) -> list[pd.Index]:
        """By item, what a cell may hold."""
        return [dtype.categories for dtype in self.dtypes]

    @cached_property
    def levels(self) -> list[pd.Index]:
        """By item, what a class has probabilities for: the outcomes, or the alleles."""
        if not self.paired:
            return self.outcomes
        return [categories(*alleles(known.tolist())).categories for known in self.outcomes]

    @cached_property
    def sizes(self) -> np.ndarray:
        """Each item's number of levels."""
        return np.array([len(known) for known in self.levels], np.int64)

    @cached_property
    def alphabetical(self) -> tuple[np.ndarray, np.ndarray]:
        """The sorted codes, and each pattern's place among them, whatever order was declared.

        The items, and the outcomes that occur, go by their spelling.
        """
        columns = []
        for j in np.argsort([spelling(item) for item in self.items], kind="stable"):
            order = np.argsort([*map(spelling, self.outcomes[j].tolist())], kind="stable")
            occurs = np.bincount(self.codes[:, j] + 1, minlength=len(order) + 1)[1:] > 0
            recoded = np.full(len(order) + 1, -1, np.int16)
            recoded[order] = occurs[order].cumsum() - 1
            columns.append(recoded[self.codes[:, j]])
        places = _ranks(columns)
        return np.column_stack(columns)[places.argsort()], places

    @property
    def coords(self) -> dict[str, Any]:
        """For `pm.Model`. "level" has every item's levels, end to end."""
        by_item = zip(self.items, self.levels, strict=True)
        plain = self.items.inferred_type in ("string", "integer")  # a file holds no other labels
        return {
            "pattern": np.arange(len(self.counts)),
            "item": self.items.tolist() if plain else [str(item) for item in self.items],
            "level": [f"{item}={spelling(x)}" for item, known in by_item for x in known.tolist()],
        }

    def like(self, rows: Any) -> np.ndarray:
        """New rows as codes, (row, item)."""
        known = dict(zip(self.items, (labels.tolist() for labels in self.outcomes), strict=True))
        text = [name for name, labels in known.items() if any(isinstance(x, str) for x in labels)]
        table = as_table(rows, [name for name in known if isinstance(name, str)], text)
        match = genotype_places if self.paired else label_places
        codes = [coded(column(table, name), labels, match) for name, labels in known.items()]
        return np.array(codes).T.astype(np.int32, order="C")

    def table(self, codes: np.ndarray, index: Any = None) -> pd.DataFrame:
        """Codes, (row, item), as a table in the resolved form."""
        by_item = zip(self.items, np.asarray(codes, np.int16).T, self.dtypes, strict=True)
        items = {name: pd.Categorical.from_codes(at, dtype=dtype) for name, at, dtype in by_item}
        return _frame(items, pd.RangeIndex(len(codes)) if index is None else index)
